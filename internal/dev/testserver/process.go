package testserver

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	pollInterval = 2 * time.Millisecond
	timeout      = 5 * time.Minute // for loading or rewriting a benchmark's data set

	rdbName    = "dump.rdb"
	logName    = "appendonly.aof"
	aofDirName = "appendonlydir"
)

// Options says how to start a server. The zero value is an empty server that
// keeps no AOF and saves only when asked.
type Options struct {
	// Load is an RDB (a name that ends in .rdb), an AOF directory, or a single
	// AOF file (any other name). The server works on a copy. An AOF turns AppendOnly on.
	Load string
	// AppendOnly makes the server keep an AOF. Whatever it has answered is in the file.
	AppendOnly bool
	// Config holds further lines of configuration, such as "aof-use-rdb-preamble no".
	Config []string
	// Dir is a data directory to run in, as it is, and to leave behind.
	// By default the server gets a scratch directory that Stop removes.
	Dir string
	// TCP makes the server listen on a loopback port as well as on its socket.
	TCP bool
}

// RefusedError reports that a server exited instead of serving its data.
type RefusedError struct {
	Kind   Kind
	Output string // all that the server printed
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("%s refused to start:\n%s", e.Kind, e.Output)
}

// Process is a running server.
type Process struct {
	Kind   Kind
	Client *Client // a connection that Stop closes
	Dir    string  // the data directory
	Socket string  // the path of the Unix socket
	Addr   string  // host:port, with Options.TCP

	scratch string
	logName string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Launch starts a server and waits until it has loaded its data. If the server
// exits instead, the error is a *RefusedError. The caller must call Stop.
func Launch(kind Kind, opts Options) (*Process, error) {
	program, err := kind.Program("server")
	if err != nil {
		return nil, err
	}
	// A test's own temporary directory can be too long for the path of a socket.
	scratch, err := os.MkdirTemp("", "srv")
	if err != nil {
		return nil, err
	}
	p := &Process{Kind: kind, Dir: opts.Dir, Socket: filepath.Join(scratch, "sock"), scratch: scratch, logName: logName}
	if p.Dir == "" {
		p.Dir = filepath.Join(scratch, "data")
	}
	if err := p.start(program, opts); err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return p, nil
}

func (p *Process) start(program string, opts Options) error {
	if err := os.MkdirAll(p.Dir, 0o755); err != nil {
		return err
	}
	if opts.Load != "" {
		isAOF, err := p.copyIn(opts.Load)
		if err != nil {
			return err
		}
		opts.AppendOnly = opts.AppendOnly || isAOF
	}
	config, err := p.configuration(opts)
	if err != nil {
		return err
	}
	output, err := os.Create(filepath.Join(p.scratch, "output"))
	if err != nil {
		return err
	}
	cmd := exec.Command(program, "-")
	cmd.Dir, cmd.SysProcAttr = p.Dir, dieWithParent()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(config), output, output
	if err := cmd.Start(); err != nil {
		return errors.Join(err, output.Close())
	}
	p.cmd, p.exited = cmd, make(chan struct{})
	go func() {
		_ = cmd.Wait() // being killed is the usual end
		close(p.exited)
	}()
	return errors.Join(output.Close(), p.poll("load its data", p.serving))
}

// copyIn puts a copy of the RDB or AOF at path where the server looks for it.
func (p *Process) copyIn(path string) (isAOF bool, err error) {
	if entries, err := os.ReadDir(path); err == nil {
		if !p.Kind.HasAOFDir() {
			return false, fmt.Errorf("%s cannot load an AOF directory", p.Kind)
		}
		for _, entry := range entries {
			if prefix, ok := strings.CutSuffix(entry.Name(), ".manifest"); ok {
				p.logName = prefix
				return true, os.CopyFS(filepath.Join(p.Dir, aofDirName), os.DirFS(path))
			}
		}
		return false, fmt.Errorf("%s holds no manifest", path)
	}
	name := logName
	if filepath.Ext(path) == ".rdb" {
		name = rdbName
	}
	return name == logName, copyFile(filepath.Join(p.Dir, name), path)
}

func copyFile(to, from string) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	dst, err := os.Create(to)
	if err != nil {
		return errors.Join(err, src.Close())
	}
	_, err = io.Copy(dst, src)
	return errors.Join(err, dst.Close(), src.Close())
}

func (p *Process) configuration(opts Options) (string, error) {
	port := "0"
	if opts.TCP {
		var err error
		if port, err = claimPort(); err != nil {
			return "", err
		}
		p.Addr = "127.0.0.1:" + port
	}
	lines := []string{
		"bind 127.0.0.1",
		"port " + port,
		"unixsocket " + strconv.Quote(p.Socket),
		"appendfilename " + strconv.Quote(p.logName),
		`save ""`,
		"appendfsync no",
		"auto-aof-rewrite-percentage 0",
		"hz 100", // a server notices a finished rewrite on its next tick
	}
	if p.Kind != Redis62 {
		lines = append(lines, "enable-debug-command yes")
	}
	if opts.AppendOnly {
		lines = append(lines, "appendonly yes")
	}
	return strings.Join(append(lines, opts.Config...), "\n") + "\n", nil
}

func (p *Process) serving() (bool, error) {
	client, err := Dial("unix", p.Socket)
	if err != nil {
		return false, nil // not listening yet, or gone: poll tells which
	}
	replies, err := client.Pipeline([][]string{{"DBSIZE"}})
	if err != nil || strings.HasPrefix(replies[0].Err, "LOADING") {
		return false, client.Close()
	}
	p.Client = client
	return true, nil
}

func (p *Process) poll(goal string, done func() (bool, error)) error {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-p.exited:
			return &RefusedError{Kind: p.Kind, Output: p.Output()}
		case <-time.After(pollInterval):
		}
	}
	return fmt.Errorf("%s did not %s in %s:\n%s", p.Kind, goal, timeout, p.Output())
}

// Stop kills the server, without letting it save, and removes its scratch
// directory. It may be called more than once.
func (p *Process) Stop() error {
	if p.Client != nil {
		_ = p.Client.Close() // may be closed already
	}
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // may have exited already
		<-p.exited
	}
	return os.RemoveAll(p.scratch)
}

// PID returns the server's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended returns, after Stop, how the process ended and what resources it used.
func (p *Process) Ended() *os.ProcessState { return p.cmd.ProcessState }

// Output returns what the server has printed so far.
func (p *Process) Output() string {
	text, err := os.ReadFile(filepath.Join(p.scratch, "output"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// AOFPath returns the server's live AOF: a directory, or on Redis 6.2 a file.
func (p *Process) AOFPath() string {
	if p.Kind.HasAOFDir() {
		return filepath.Join(p.Dir, aofDirName)
	}
	return filepath.Join(p.Dir, p.logName)
}

// Save has the server write an RDB and returns its path, which lies in Dir.
func (p *Process) Save() (string, error) {
	_, err := p.Client.Do("SAVE")
	return filepath.Join(p.Dir, rdbName), err
}

// Rewrite has the server rewrite its AOF and waits for the end.
func (p *Process) Rewrite() error {
	if _, err := p.Client.Do("BGREWRITEAOF"); err != nil {
		return err
	}
	return p.AwaitRewrite()
}

// AwaitRewrite waits for the end of a rewrite, such as the one that turning the AOF on starts.
func (p *Process) AwaitRewrite() error {
	return p.poll("rewrite its AOF", func() (bool, error) {
		info, err := p.Client.Info("persistence")
		if err != nil || info["aof_rewrite_in_progress"] != "0" || info["aof_rewrite_scheduled"] != "0" {
			return false, err
		}
		if info["aof_last_bgrewrite_status"] != "ok" {
			return false, fmt.Errorf("%s failed to rewrite its AOF:\n%s", p.Kind, p.Output())
		}
		return true, nil
	})
}

// Digest returns the answer to DEBUG DIGEST.
func (p *Process) Digest() (string, error) {
	reply, err := p.Client.Do("DEBUG", "DIGEST")
	return reply.Text, err
}
