package rdb

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/simdisk"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A savedCounter is a program whose data is one number.
type savedCounter struct {
	*Saver
	n, saves atomic.Int64
	broken   atomic.Bool
	during   func() // runs in a save, after the number was read
}

func counterRDB(n int64) string {
	var buf bytes.Buffer
	w, _ := NewWriter(&buf, WriterOptions{})
	_ = w.WriteEntry(&Entry{Kind: KindKey, Key: []byte("n"), Value: StringValue([]byte(strconv.FormatInt(n, 10)))})
	_ = w.Close()
	return buf.String()
}

func newSavedCounter(t *testing.T, dir string, opts SaverOptions) *savedCounter {
	t.Helper()
	c := new(savedCounter)
	var err error
	c.Saver, err = NewSaver(filepath.Join(dir, "dump.rdb"), func(w io.Writer) error {
		c.saves.Add(1)
		snapshot := counterRDB(c.n.Load())
		if c.during != nil {
			c.during()
		}
		if c.broken.Load() {
			snapshot = snapshot[:len(snapshot)-1]
		}
		_, err := io.WriteString(w, snapshot)
		return err
	}, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (c *savedCounter) add(n int64) {
	c.n.Add(n)
	c.Changed(n)
}

func (c *savedCounter) wantSaved(t *testing.T, n int64) {
	t.Helper()
	if got, err := os.ReadFile(c.path); string(got) != counterRDB(n) {
		t.Fatalf("the file holds %q (%v), want the number %d", got, err, n)
	}
}

func TestParseSaveRules(t *testing.T) {
	got, err := ParseSaveRules(" 900 1\t300 0 ")
	if want := []SaveRule{{15 * time.Minute, 1}, {5 * time.Minute, 0}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := ParseSaveRules(""); got != nil || err != nil {
		t.Errorf("no rules: got %v, %v", got, err)
	}
	for _, text := range []string{"900", "900 1 300", "0 1", "-5 1", "5 -1", "1m 1", "1 x", "9999999999999 1"} {
		if _, err := ParseSaveRules(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestSaverCrashAtEveryCall(t *testing.T) {
	simdisk.EverySyncMatters(t, func(forget func(simdisk.Call) bool) (fault error) {
		d := simdisk.New(t, simdisk.Image{"dump.rdb": counterRDB(0)})
		c := newSavedCounter(t, d.Root, SaverOptions{fs: d})
		crash := func(simdisk.Call) error {
			for _, im := range d.Crashes() {
				if got := im["dump.rdb"]; got != counterRDB(c.n.Load()) && got != counterRDB(c.n.Load()-c.Unsaved()) {
					fault = fmt.Errorf("with %d of %d unsaved, a crash leaves %v", c.Unsaved(), c.n.Load(), im)
				}
			}
			return nil
		}
		d.Before, d.Forget = crash, forget
		for _, save := range []func() error{func() error { return c.Save(t.Context()) }, func() error { return <-c.SaveInBackground() }} {
			c.add(1)
			if err := errors.Join(save(), crash(simdisk.Call{})); err != nil || c.Unsaved() != 0 {
				t.Fatalf("%v, with %d unsaved", err, c.Unsaved())
			}
		}
		return fault
	})
}

func TestSaverStopsWritesAfterAnyFailedCall(t *testing.T) {
	for n := 0; ; n++ {
		d := simdisk.New(t, simdisk.Image{"dump.rdb": counterRDB(0)})
		d.Before = simdisk.FailAt(n, syscall.ENOSPC)
		allow := n%2 == 1
		c := newSavedCounter(t, d.Root, SaverOptions{fs: d, AllowWritesAfterFailure: allow})
		c.add(1)
		err := <-c.SaveInBackground()
		if err == nil && d.Calls() <= n {
			return
		}
		left := simdisk.Capture(t, d.Root)
		if got := left["dump.rdb"]; !errors.Is(err, syscall.ENOSPC) || c.Unsaved() != 1 || len(left) != 1 || got != counterRDB(0) && got != counterRDB(1) {
			t.Fatalf("call %d: %v left %v, with %d unsaved", n, err, left, c.Unsaved())
		}
		if err := c.Writable(); errors.Is(err, ErrWritesStopped) == allow || errors.Is(err, syscall.ENOSPC) == allow {
			t.Errorf("call %d: Writable = %v", n, err)
		}
		if err := errors.Join(c.Save(t.Context()), c.Writable()); err != nil {
			t.Errorf("call %d: after a good save: %v", n, err)
		}
	}
}

func TestSaverFollowsRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failures atomic.Int64
		c := newSavedCounter(t, t.TempDir(), SaverOptions{
			Rules: []SaveRule{{60 * time.Second, 1}, {10 * time.Second, 5}},
			OnSave: func(err error) {
				if err != nil {
					failures.Add(1)
				}
			},
		})
		after := func(seconds time.Duration, saves int64) {
			t.Helper()
			time.Sleep(seconds * time.Second)
			synctest.Wait()
			if got := c.saves.Load(); got != saves {
				t.Fatalf("%d saves, want %d", got, saves)
			}
		}
		c.add(4)
		after(59, 0)
		after(1, 1)
		c.add(5)
		after(9, 1)
		after(1, 2)
		after(100, 2)
		c.wantSaved(t, 9)

		c.broken.Store(true)
		c.add(1)
		after(4, 3)
		after(2, 4)
		c.wantSaved(t, 9)
		if err := c.Writable(); !errors.Is(err, ErrWritesStopped) || failures.Load() != 2 {
			t.Errorf("after %d RDBs that do not read back: %v", failures.Load(), err)
		}
		c.broken.Store(false)
		after(5, 5)

		c.add(1)
		if err := errors.Join(c.Writable(), c.Close()); err != nil {
			t.Error(err)
		}
		c.wantSaved(t, 11)
	})
}

func TestSaverKeepsCountOfChangesDuringASave(t *testing.T) {
	c := newSavedCounter(t, t.TempDir(), SaverOptions{})
	c.add(3)
	c.during = func() {
		c.add(2)
		if err := <-c.SaveInBackground(); !errors.Is(err, ErrSaving) {
			t.Errorf("a second save: %v", err)
		}
	}
	if err := <-c.SaveInBackground(); err != nil || c.Unsaved() != 2 {
		t.Fatalf("%v, with %d unsaved", err, c.Unsaved())
	}
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		if got := testserver.Start(t, kind, testserver.Options{Load: c.path}).Do("GET", "n").Text; got != "3" {
			t.Errorf("the server has n = %q", got)
		}
	})
}
