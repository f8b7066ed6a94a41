package publish

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"time"
)

// access is how another process has a file open.
type access int

const (
	unused access = iota
	reading
	writing
)

const hiddenProcess = "a process of another container or user"

// An UnprovenError says that a server may be using an AOF, and that nothing here can tell.
type UnprovenError struct {
	Path string
	Err  error
}

func (e *UnprovenError) Error() string {
	return fmt.Sprintf("%q was left as it is: there is no way to tell whether a server is writing to it, since %v", e.Path, e.Err)
}

type serverStopped struct{}

// WithServerStopped records the operator's word that no server uses the outputs written under ctx.
// It stands in for proof where there is none, and never outweighs a server that can be seen.
func WithServerStopped(ctx context.Context) context.Context {
	return context.WithValue(ctx, serverStopped{}, true)
}

// FindServer describes a server that has a file of dir open, or returns "" if it
// can see none.
func FindServer(dir string) (server string, err error) {
	files, err := list(dir)
	if err != nil {
		return "", err
	}
	appended := maps.Clone(files)
	maps.DeleteFunc(appended, func(name string, _ fs.FileInfo) bool { return name != "" && filepath.Ext(name) != ".aof" })
	return lastingUser(func() (string, bool) {
		explained := self.writes(appended) // by a writer that is no server
		for p := range processes {
			if !p.hasOpen(files) {
				continue
			}
			if p.isServer() {
				return p.String(), true
			}
			explained = explained || p.writes(appended)
		}
		if how, _ := appended.access(dir); how == writing && !explained {
			return hiddenProcess, false
		}
		return "", false
	}), nil
}

// access returns the most that others do with the files of a listing that lies at path,
// and the reason if that is not known for all of them.
func (l listing) access(path string) (most access, unknown error) {
	for name, info := range l {
		if info.Mode().IsRegular() {
			how, err := askKernel(filepath.Join(path, name), info)
			most, unknown = max(most, how), cmp.Or(unknown, err)
		}
	}
	return most, unknown
}

// lastingUser waits a moment for a user that is not known to be a server, as it may only be taking a look.
func lastingUser(find func() (user string, isServer bool)) string {
	for pause := time.Millisecond; ; pause *= 2 {
		if user, isServer := find(); user == "" || isServer || pause > time.Second/2 {
			return user
		}
		time.Sleep(pause)
	}
}

// findUser describes another process that has the old files open, or a server that runs in their data directory.
func (o *Output) findUser() (user string, isServer bool) {
	for p := range processes {
		if p.hasOpen(o.old) {
			return p.String() + " has it open", p.isServer()
		}
		if p.runsIn(o.dataDirs()) && p.isServer() {
			return p.String() + " runs in that data directory", true
		}
	}
	if how, _ := o.old.access(o.path); how != unused {
		return hiddenProcess + " has it open", false
	}
	for _, path := range o.companions() {
		files, _ := list(path) // most are not there
		if how, _ := files.access(path); how == writing {
			return fmt.Sprintf("%s is writing to %q", hiddenProcess, path), false
		}
	}
	return "", false
}

// dataDirs returns the working directories from which a server would use the
// output's name without having to keep it open.
func (o *Output) dataDirs() []string {
	parent := filepath.Dir(o.path)
	switch {
	case o.isOwnKind:
		return []string{o.path}
	case o.old[""].IsDir():
		return []string{parent, o.path}
	case inAOFDir(o.path):
		return []string{parent, filepath.Dir(parent)}
	case o.replacesAOF() || filepath.Ext(o.path) == ".rdb":
		return []string{parent}
	}
	return nil
}

// companions returns the AOFs whose writer would also use the output's name.
func (o *Output) companions() []string {
	switch parent := filepath.Dir(o.path); {
	case inAOFDir(o.path):
		return []string{parent}
	case filepath.Base(o.path) == "dump.rdb":
		return []string{filepath.Join(parent, "appendonlydir"), filepath.Join(parent, "appendonly.aof")}
	}
	return nil
}

func (o *Output) replacesAOF() bool {
	return o.placement == inPlace || o.placement == forced && !o.isOwnKind && (o.old[""].IsDir() || filepath.Ext(o.path) == ".aof" || inAOFDir(o.path))
}

// checkProvable refuses to replace an AOF whose writer could not be seen.
func (o *Output) checkProvable(ctx context.Context) error {
	if !o.replacesAOF() || ctx.Value(serverStopped{}) != nil {
		return nil
	}
	if _, unknown := o.old.access(o.path); unknown != nil {
		return &UnprovenError{o.name, unknown}
	}
	return nil
}
