package publish

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dev/simdisk"
)

type image = simdisk.Image

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func aofAt(dir, content string) image {
	return image{dir + "/": "", dir + "/a.manifest": content + " manifest", dir + "/a.1.incr.aof": content + " file"}
}

func fillAOF(f *Folder) error {
	if err := f.WriteFile("a.1.incr.aof", text("new file")); err != nil {
		return err
	}
	return f.WriteFile("a.manifest", text("new manifest"))
}

func union(images ...image) image {
	all := image{}
	for _, im := range images {
		maps.Copy(all, im)
	}
	return all
}

// under returns what an image has at name, with that name left out.
func under(im image, name string) image {
	sub := image{}
	for path, data := range im {
		if rest, ok := strings.CutPrefix(path, name); ok && (rest == "" || rest[0] == '/') {
			sub[rest] = data
		}
	}
	return sub
}

type scenario struct {
	before, after image
	write         func(ctx context.Context, path string, disk fsys.FS, verify Verify) error
}

func scenarios() map[string]scenario {
	file := func(plan func(string, fsys.FS) (*Output, error)) func(context.Context, string, fsys.FS, Verify) error {
		return func(ctx context.Context, path string, disk fsys.FS, verify Verify) error {
			f, err := plan(path, disk)
			if err != nil {
				return err
			}
			return f.WriteFile(ctx, text("new"), verify)
		}
	}
	dir := func(plan func(string, fsys.FS) (*Output, error)) func(context.Context, string, fsys.FS, Verify) error {
		return func(ctx context.Context, path string, disk fsys.FS, verify Verify) error {
			d, err := plan(path, disk)
			if err != nil {
				return err
			}
			return d.WriteDir(ctx, fillAOF, verify)
		}
	}
	newFile := file(func(path string, disk fsys.FS) (*Output, error) { return New(path, Options{Force: true, FS: disk}) })
	newDir := dir(func(path string, disk fsys.FS) (*Output, error) { return New(path, Options{Force: true, FS: disk}) })
	oldF, newF, oldD, newD := image{"x": "old"}, image{"x": "new"}, aofAt("x", "old"), aofAt("x", "new")
	return map[string]scenario{
		"new file":           {image{}, newF, newFile},
		"new directory":      {image{}, newD, newDir},
		"file over file":     {oldF, newF, newFile},
		"file over AOF":      {oldD, newF, newFile},
		"directory over AOF": {oldD, newD, newDir},
		"file in place": {
			image{"x": "old", "x.orig": "older"},
			image{"x": "new", "x.orig": "older", "x.orig.2": "old"},
			file(InPlace),
		},
		"directory in place": {
			union(oldD, image{"x/notes": "mine", "x.orig/": ""}),
			union(newD, aofAt("x.orig.2", "old"), image{"x/notes": "mine", "x.orig.2/notes": "mine", "x.orig/": ""}),
			dir(InPlace),
		},
	}
}

// judge says what is wrong with the state after a crash.
func (s scenario) judge(im image, finished, inPlace bool) error {
	got, old := under(im, "x"), under(s.before, "x")
	if !maps.Equal(got, under(s.after, "x")) && (finished || !maps.Equal(got, old)) {
		return fmt.Errorf("finished %t, but the disk holds %v", finished, im)
	}
	if !inPlace {
		return nil
	}
	for path := range im {
		if name, _, _ := strings.Cut(path, "/"); maps.Equal(under(im, name), old) && !IsTemporary(name) && (!finished || name == "x.orig.2") {
			return nil
		}
	}
	return fmt.Errorf("the original is lost: %v", im)
}

func TestCrashAtEveryCall(t *testing.T) {
	for name, s := range scenarios() {
		t.Run(name, func(t *testing.T) {
			simdisk.EverySyncMatters(t, func(forget func(simdisk.Call) bool) (fault error) {
				d := simdisk.New(t, s.before)
				crash := func(finished bool) {
					for _, im := range d.Crashes() {
						if fault == nil {
							fault = s.judge(im, finished, strings.HasSuffix(name, "in place"))
						}
					}
				}
				d.Forget, d.Before = forget, func(simdisk.Call) error { crash(false); return nil }
				if err := s.write(t.Context(), filepath.Join(d.Root, "x"), d, nil); err != nil {
					t.Fatal(err)
				}
				crash(true)
				if got := simdisk.Capture(t, d.Root); !maps.Equal(got, s.after) {
					t.Fatalf("got %v, want %v", got, s.after)
				}
				return fault
			})
		})
	}
}

func TestFailureOfEveryCall(t *testing.T) {
	for name, s := range scenarios() {
		t.Run(name, func(t *testing.T) {
			for n := 0; ; n++ {
				d := simdisk.New(t, s.before)
				d.Before = simdisk.FailAt(n, syscall.ENOSPC)
				err := s.write(t.Context(), filepath.Join(d.Root, "x"), d, nil)
				if err == nil && d.Calls() <= n {
					return
				}
				if !errors.Is(err, syscall.ENOSPC) {
					t.Fatalf("call %d failed, and Write returned %v", n, err)
				}
				got := simdisk.Capture(t, d.Root)
				if strings.Contains(err.Error(), "is in place") && maps.Equal(under(got, "x"), under(s.after, "x")) {
					continue
				}
				if !maps.Equal(got, s.before) {
					t.Errorf("%v left %v", err, got)
				}
			}
		})
	}
}

func TestRejectionAndCancellationLeaveNothing(t *testing.T) {
	for name, s := range scenarios() {
		t.Run(name, func(t *testing.T) {
			root, rejected := s.before.Restore(t), errors.New("rejected")
			err := s.write(t.Context(), filepath.Join(root, "x"), nil, func(temp string) error {
				if got := under(simdisk.Capture(t, root), filepath.Base(temp)); !maps.Equal(got, under(s.after, "x")) {
					t.Errorf("verify was given %v", got)
				}
				return rejected
			})
			if !errors.Is(err, rejected) {
				t.Errorf("rejected: %v", err)
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			for _, when := range []string{"while verifying", "while filling"} {
				if err := s.write(ctx, filepath.Join(root, "x"), nil, func(string) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
					t.Errorf("cancelled %s: %v", when, err)
				}
			}
			if got := simdisk.Capture(t, root); !maps.Equal(got, s.before) {
				t.Errorf("left %v", got)
			}
		})
	}
}

func TestChangeMeanwhileIsRefused(t *testing.T) {
	for name, s := range scenarios() {
		t.Run(name, func(t *testing.T) {
			root, grows := s.before.Restore(t), "x"
			if _, ok := s.before["x/"]; ok {
				grows = "x/a.1.incr.aof"
			}
			err := s.write(t.Context(), filepath.Join(root, "x"), nil, func(string) error {
				writeFile(t, filepath.Join(root, grows), "written by another", 0o600)
				return nil
			})
			wantRefusal(t, err, "was left as it is")
			if got := simdisk.Capture(t, root); !maps.Equal(got, union(s.before, image{grows: "written by another"})) {
				t.Errorf("left %v", got)
			}
		})
	}
}

type withoutExchange struct{ fsys.OS }

func (withoutExchange) Exchange(a, _ string) error {
	return &fs.PathError{Op: "exchange", Path: a, Err: errors.ErrUnsupported}
}

func TestFileSystemWithoutExchange(t *testing.T) {
	s := scenarios()["directory over AOF"]
	root := s.before.Restore(t)
	err := s.write(t.Context(), filepath.Join(root, "x"), withoutExchange{}, nil)
	if got := simdisk.Capture(t, root); err != nil || !maps.Equal(got, s.after) {
		t.Errorf("by force: %v, %v", got, err)
	}
	s = scenarios()["directory in place"]
	root = s.before.Restore(t)
	wantRefusal(t, s.write(t.Context(), filepath.Join(root, "x"), withoutExchange{}, nil), "cannot swap")
	if got := simdisk.Capture(t, root); !maps.Equal(got, s.before) {
		t.Errorf("in place left %v", got)
	}
}

// A system may report a lost write to one sync only, and then let the final one succeed.
func TestFailureOfAnEarlySyncPublishesNothing(t *testing.T) {
	for _, writes := range []int{2, 4} {
		d := simdisk.New(t, image{})
		var syncs atomic.Int32
		d.Before = func(c simdisk.Call) error {
			if c.Op == "Sync" && syncs.Add(1) == 1 {
				return syscall.EIO
			}
			return nil
		}
		f, err := New(filepath.Join(d.Root, "x"), Options{FS: d})
		if err != nil {
			t.Fatal(err)
		}
		var syncsWhileWriting int32
		err = f.WriteFile(t.Context(), func(w io.Writer) error {
			for i := range writes {
				_, _ = w.Write(make([]byte, syncEvery)) // the error must surface even if it is dropped here
				for start := time.Now(); i == 1 && syncs.Load() == 0 && time.Since(start) < time.Minute; {
					time.Sleep(time.Millisecond)
				}
			}
			syncsWhileWriting = syncs.Load()
			return nil
		}, nil)
		if left := simdisk.Capture(t, d.Root); !errors.Is(err, syscall.EIO) || len(left) > 0 || syncsWhileWriting != 1 {
			t.Errorf("%d writes: got %v after %d early syncs, and %d files are left", writes, err, syncsWhileWriting, len(left))
		}
	}
}
