//go:build linux

package publish

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

const stranger = 4242 // a user and group that the test does not run as

func stat(t *testing.T, path string) fs.FileInfo {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info
}

func TestOutputIsNoMoreReadableThanItsSources(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	for name, c := range map[string]struct {
		files             []fs.FileMode
		around            fs.FileMode
		otherGroup, stdin bool
		file, dir         fs.FileMode
	}{
		"no source":           {around: 0o755, file: 0o600, dir: 0o700},
		"public":              {files: []fs.FileMode{0o777}, around: 0o755, file: 0o644, dir: 0o755},
		"read-only":           {files: []fs.FileMode{0o400}, around: 0o755, file: 0o600, dir: 0o700},
		"strictest of two":    {files: []fs.FileMode{0o644, 0o640}, around: 0o755, file: 0o640, dir: 0o750},
		"with standard input": {files: []fs.FileMode{0o644}, around: 0o755, stdin: true, file: 0o600, dir: 0o700},
		"guarded directory":   {files: []fs.FileMode{0o644}, around: 0o750, file: 0o640, dir: 0o750},
		"another group":       {files: []fs.FileMode{0o640}, around: 0o755, otherGroup: true, file: 0o600, dir: 0o700},
		"a group shut out":    {files: []fs.FileMode{0o604}, around: 0o755, otherGroup: true, file: 0o600, dir: 0o700},
	} {
		t.Run(name, func(t *testing.T) {
			if c.otherGroup && os.Geteuid() != 0 {
				t.Skip("giving a file away needs root")
			}
			t.Chdir(image{"in/": ""}.Restore(t))
			must(t, os.Chmod("in", c.around))
			var opts Options
			for _, mode := range c.files {
				path := "in/" + mode.String()
				writeFile(t, path, "", mode)
				if c.otherGroup {
					must(t, os.Chown(path, -1, stranger))
				}
				opts.Sources = append(opts.Sources, path)
			}
			if c.stdin {
				opts.Sources = append(opts.Sources, "-")
			}
			d, err := New("out", opts)
			must(t, err)
			must(t, d.WriteDir(t.Context(), fillAOF, nil))
			if file, dir := stat(t, "out/a.manifest").Mode().Perm(), stat(t, "out").Mode().Perm(); file != c.file || dir != c.dir {
				t.Errorf("got %v in %v, want %v in %v", file, dir, c.file, c.dir)
			}
		})
	}
}

func TestInPlaceKeepsOwnerAndMode(t *testing.T) {
	t.Chdir(union(aofAt("log", "old"), image{"x.aof": "old"}).Restore(t))
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 {
		uid, gid = stranger, stranger+1
	}
	modes := map[string]fs.FileMode{"x.aof": 0o664, "log": 0o770 | fs.ModeDir | fs.ModeSetgid, "log/a.manifest": 0o644, "log/a.1.incr.aof": 0o660}
	for path, mode := range modes {
		must(t, os.Chown(path, uid, gid), os.Chmod(path, mode))
	}
	f, fileErr := InPlace("x.aof", nil)
	d, dirErr := InPlace("log", nil)
	must(t, fileErr, dirErr)
	must(t, f.WriteFile(t.Context(), text("new"), nil), d.WriteDir(t.Context(), func(f *Folder) error {
		must(t, f.WriteFile("a.2.base.rdb", text("added")))
		return fillAOF(f)
	}, nil))
	modes["log/a.2.base.rdb"] = 0o660
	for path, mode := range modes {
		info := stat(t, path)
		if u, g := owner(info); u != uid || g != gid || info.Mode() != mode {
			t.Errorf("%s is %v %d:%d, want %v %d:%d", path, info.Mode(), u, g, mode, uid, gid)
		}
	}
}

func TestPipeIsNotReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	_, err := New(path, Options{Force: true})
	wantRefusal(t, err, "pipe")
}

func TestFileOpenedMeanwhileIsRefused(t *testing.T) {
	path := filepath.Join(image{"x": "old"}.Restore(t), "x")
	f, err := InPlace(path, nil)
	must(t, err)
	held, err := os.Open(path)
	must(t, err)
	holder := exec.CommandContext(t.Context(), "sleep", "60")
	holder.Stdin = held
	must(t, holder.Start(), held.Close())
	t.Cleanup(func() { _ = holder.Wait() })
	wantRefusal(t, f.WriteFile(t.Context(), text("new"), nil), "has it open")
}

func TestRunningServerIsSeen(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Dir: image{"idle.log": "", "keys.csv": ""}.Restore(t)})
		log, snapshot := server.AOFPath(), server.Save()
		check := func() []error {
			_, replaceAOF := New(log, Options{Force: true})
			_, replaceRDB := New(snapshot, Options{Force: true})
			_, repairIdle := InPlace(filepath.Join(server.Dir, "idle.log"), nil)
			_, repairAOF := InPlace(log, nil)
			if kind.HasAOFDir() {
				_, repairAOF = InPlace(log, nil)
			}
			return []error{replaceAOF, replaceRDB, repairIdle, repairAOF}
		}
		for _, err := range check() {
			wantRefusal(t, err, "is in use")
		}
		_, err := New(filepath.Join(server.Dir, "keys.csv"), Options{Force: true})
		must(t, err)
		server.Stop()
		must(t, check()...)
	})
}

// beforeExchange lets something happen after the last check.
type beforeExchange struct {
	fsys.OS
	happen func()
}

func (b beforeExchange) Exchange(from, to string) error {
	b.happen()
	return b.OS.Exchange(from, to)
}

func TestAServerThatStartsAfterTheLastCheckKeepsItsFiles(t *testing.T) {
	for _, kind := range []testserver.Kind{testserver.Redis62, testserver.Redis88} {
		for _, inPlace := range []bool{true, false} {
			t.Run(string(kind)+" "+strconv.FormatBool(inPlace), func(t *testing.T) {
				options := testserver.Options{AppendOnly: true, Dir: t.TempDir()}
				server := testserver.Start(t, kind, options)
				server.Do("SET", "before", "1")
				log := server.AOFPath()
				server.Stop()
				disk := beforeExchange{happen: sync.OnceFunc(func() { server = testserver.Start(t, kind, options) })}
				d, err := New(log, Options{Force: true, FS: disk})
				write := func() error { return d.WriteDir(t.Context(), fillAOF, nil) }
				if inPlace && kind.HasAOFDir() {
					d, err = InPlace(log, disk)
				} else if inPlace {
					var f *Output
					f, err = InPlace(log, disk)
					write = func() error { return f.WriteFile(t.Context(), text("new"), nil) }
				}
				must(t, err)
				wantRefusal(t, write(), "is in use")

				server.Do("SET", "after", "2")
				want := server.State()
				server.Stop()
				if diff := testserver.Diff(want, testserver.Start(t, kind, options).State()); diff != "" {
					t.Error(diff)
				}
				if entries, _ := os.ReadDir(options.Dir); len(entries) != 1 {
					t.Errorf("%v are left", entries)
				}
			})
		}
	}
}

func TestATemporaryFileThatIsASourceIsKept(t *testing.T) {
	t.Chdir(image{".rdbtool-A.tmp": "wanted", ".rdbtool-B.tmp": "litter"}.Restore(t))
	f, err := New("out", Options{Sources: []string{".rdbtool-A.tmp"}})
	must(t, err)
	must(t, f.WriteFile(t.Context(), text("new"), nil))
	if left, _ := filepath.Glob(".rdbtool-*"); len(left) != 1 || left[0] != ".rdbtool-A.tmp" {
		t.Errorf("%q are left", left)
	}
}
