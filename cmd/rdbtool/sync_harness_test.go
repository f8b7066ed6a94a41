//go:build unix

package main

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A syncProcess is rdbtool sync in a process of its own, which can be killed.
type syncProcess struct {
	t     *testing.T
	cmd   *exec.Cmd
	ended chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

func startSync(t *testing.T, args ...string) *syncProcess {
	t.Helper()
	p := &syncProcess{t: t, cmd: exec.Command(os.Args[0], append([]string{"sync"}, args...)...), ended: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), asProgram+"=1"), p, p
	succeed(t, p.cmd.Start())
	go func() { _ = p.cmd.Wait(); close(p.ended) }()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("%q:\n%s", args, p.said())
		}
	})
	return p
}

func (p *syncProcess) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

func (p *syncProcess) said() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (p *syncProcess) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// until fails the test if the process ends first.
func (p *syncProcess) until(goal string, done func() bool) *syncProcess {
	p.t.Helper()
	testserver.Eventually(p.t, goal, func() bool {
		ended := p.hasEnded()
		isDone := done()
		if ended && !isDone {
			p.t.Fatalf("sync ended before %s", goal)
		}
		return isDone
	})
	return p
}

func (p *syncProcess) await(text string) *syncProcess {
	p.t.Helper()
	return p.until(text, func() bool { return strings.Contains(p.said(), text) })
}

// awaitValue waits until a key of database 0 has a value.
func (p *syncProcess) awaitValue(server *testserver.Server, key, value string) *syncProcess {
	p.t.Helper()
	return p.until(key+" = "+value, func() bool { return server.Do("GET", key).Text == value })
}

func (p *syncProcess) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

// exits waits for the end.
func (p *syncProcess) exits(code int) outcome {
	p.t.Helper()
	testserver.Eventually(p.t, "sync to end", p.hasEnded)
	return outcome{t: p.t, args: p.cmd.Args[1:], code: p.cmd.ProcessState.ExitCode(), stderr: p.said()}.exits(code)
}

func (p *syncProcess) stop() {
	p.t.Helper()
	succeed(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.exits(exitInterrupted).says("not ready for clients")
}

const (
	inSync = "in sync"
	// longBacklog lets a sync go on after any pause in these tests.
	longBacklog = "repl-backlog-size 64mb"
)

func startSource(t *testing.T, kind testserver.Kind, config ...string) *testserver.Server {
	t.Helper()
	return testserver.Start(t, kind, testserver.Options{Config: append([]string{syncAtOnce, longBacklog}, config...)})
}

// cutSyncLinks closes the connections that a sync has to a target.
func cutSyncLinks(target *testserver.Server) {
	for line := range strings.Lines(target.Do("CLIENT", "LIST").Text) {
		if strings.Contains(line, " name=rdbtool-sync-") {
			target.Do("CLIENT", "KILL", "ID", strings.TrimPrefix(strings.Fields(line)[0], "id="))
		}
	}
}

func hideCounts(replies string) string { return strings.ReplaceAll(replies, "cmdstat_", "unknown_") }

// hidingCounts returns a URL of a target at which its counts of commands do not show another client's writes.
func hidingCounts(target *testserver.Server) string { return "redis://" + target.Relay(hideCounts) }

func wantFullSyncs(t *testing.T, source *testserver.Server, want string) {
	t.Helper()
	if got := source.Info("sync_full"); got != want {
		t.Errorf("the source has made %s full syncs, want %s", got, want)
	}
}

// wantKeys compares the names in database 0, but for those of the sync.
func wantKeys(t *testing.T, server *testserver.Server, want string) {
	t.Helper()
	names := slices.DeleteFunc(server.Do("KEYS", "*").Strings(), func(name string) bool { return strings.Contains(name, "rdbtool") })
	slices.Sort(names)
	if strings.Join(names, " ") != want {
		t.Errorf("the target has %q, want %q", names, want)
	}
}
