package publish

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/simdisk"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, content string, perm fs.FileMode) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), perm), os.Chmod(path, perm))
}

func wantRefusal(t *testing.T, err error, reason string) {
	t.Helper()
	if refused, ok := errors.AsType[*RefusedError](err); !ok || !strings.Contains(refused.Reason, reason) {
		t.Errorf("got %v, want a refusal with %q", err, reason)
	}
}

func TestChecks(t *testing.T) {
	t.Chdir(union(aofAt("log", "source"), aofAt("other", "old"), aofAt("two", "old"), aofAt("busy", "old"), image{
		"in.rdb": "source", "out.rdb": "old", "empty/": "", "linked/": "", "log/sub/": "",
		"other/a": "upgraded", "other/a.2.base.rdb": "", "other/.rdbtool-X.tmp": "",
		"two/b.manifest": "", "busy/notes": "", "single/": "", "single/a.aof": "",
		"data/": "", "data/dump.rdb": "", "parts/": "", "parts/a.1.incr.aof": "",
	}).Restore(t))
	must(t, os.Symlink("in.rdb", "soft.rdb"), os.Link("in.rdb", "hard.rdb"), os.Link("in.rdb", "linked/a.aof"),
		os.Symlink("log", "door"), os.Symlink("log/sub", "deep"), os.Symlink("gone", "dangling"), os.Link("log/a.1.incr.aof", "part.aof"))
	for _, c := range []struct{ dest, source, refusal string }{
		{"new.rdb", "in.rdb", ""},
		{"out.rdb", "in.rdb", ""},
		{"empty", "in.rdb", ""},
		{"other", "log", ""},
		{"single", "log", ""},
		{"log2", "log", ""},
		{"", "in.rdb", "not a file name"},
		{"no/new.rdb", "in.rdb", "does not exist"},
		{"dangling", "in.rdb", "leads to no file"},
		{"two", "in.rdb", "other than one AOF"},
		{"busy", "in.rdb", "other than one AOF"},
		{"data", "in.rdb", "other than one AOF"},
		{"parts", "in.rdb", "other than one AOF"},
		{"./in.rdb", "in.rdb", "is the source"},
		{"soft.rdb", "in.rdb", "is the source"},
		{"in.rdb", "soft.rdb", "is the source"},
		{"hard.rdb", "in.rdb", "is the source"},
		{"part.aof", "log", "is the source"},
		{"door", "log", "is the source"},
		{"linked", "in.rdb", "holds the source"},
		{"log", "door/a.manifest", "holds the source"},
		{".", "log/a.manifest", "holds the source"},
		{"log/new.rdb", "log", "inside the source's AOF directory"},
		{"log/sub/new.rdb", "log/a.manifest", "inside the source's AOF directory"},
		{"door/new.rdb", "log/a.1.incr.aof", "inside the source's AOF directory"},
		{"deep/../new.rdb", "door", "inside the source's AOF directory"},
	} {
		t.Run(c.dest+" from "+c.source, func(t *testing.T) {
			opts := Options{Force: true, Sources: []string{c.source}}
			_, err := New(c.dest, opts)
			if c.refusal == "" {
				must(t, err)
				return
			}
			wantRefusal(t, err, c.refusal)
		})
	}
	for _, dest := range []string{"out.rdb", "empty/", "other"} {
		_, err := New(dest, Options{})
		wantRefusal(t, err, "--force")
	}
	_, err := InPlace("log", nil)
	wantRefusal(t, err, `holds "sub"`)
	_, err = InPlace("new.aof", nil)
	wantRefusal(t, err, "does not exist")
}

func TestSymbolicLinkIsWrittenThrough(t *testing.T) {
	root := image{"real/": "", "real/x": "old"}.Restore(t)
	link := filepath.Join(root, "link")
	must(t, os.Symlink("real/x", link))
	f, err := InPlace(link, nil)
	must(t, err)
	must(t, f.WriteFile(t.Context(), text("new"), nil))
	want := image{"link": "new", "real/": "", "real/x": "new", "real/x.orig": "old"}
	if got := simdisk.Capture(t, root); !maps.Equal(got, want) || f.Original() != filepath.Join(root, "real", "x.orig") {
		t.Errorf("got %v with the original at %s", got, f.Original())
	}
}

func TestFolderTakesOnlyPlainNames(t *testing.T) {
	for _, name := range []string{"../x", "a/b", "", ".."} {
		d, err := New(filepath.Join(t.TempDir(), "out")+"/", Options{})
		must(t, err)
		wantRefusal(t, d.WriteDir(t.Context(), func(f *Folder) error { return f.WriteFile(name, text("")) }, nil), "plain file name")
	}
}
