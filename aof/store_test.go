package aof

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dev/simdisk"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// ledgerFiles returns an AOF of three steps: one in the base and one in each of two files.
func ledgerFiles(t *testing.T) (files simdisk.Image, base, sealed, last string) {
	dir, l := t.TempDir(), new(ledger)
	noErrors(t, l.open(dir, StoreOptions{}))
	noErrors(t, l.step(), l.Rewrite(t.Context()), l.step(), l.Rotate(), l.step(), l.Close())
	return simdisk.Capture(t, dir), "appendonly.aof.1.base.rdb", "appendonly.aof.2.incr.aof", "appendonly.aof.3.incr.aof"
}

func TestStoreRepairsAnEndCutAtAnyByte(t *testing.T) {
	files, _, _, last := ledgerFiles(t)
	whole := files[last]
	committed := strings.Index(whole, "EXEC\r\n") + len("EXEC\r\n")
	for size := len("#MARK:2\r\n"); size <= len(whole); size++ {
		files[last] = whole[:size] + strings.Repeat("\x00", size%3*35_000)
		nested := simdisk.Image{"log/": ""}
		for name, data := range files {
			nested["log/"+name] = data
		}
		d, l := simdisk.New(t, nested), new(ledger)
		noErrors(t, l.open(filepath.Join(d.Root, "log"), StoreOptions{fs: d}))
		noErrors(t, l.Close())
		kept := simdisk.Capture(t, d.Root)["log/"+last]
		steps, want := int64(2), Recovery{Cut: int64(len(files[last]) - len(kept)), Mark: "2"}
		if size == len(whole) {
			steps, want.Mark = 3, "3"
		} else if size >= committed {
			steps, want.AfterMark = 3, 2
		}
		if l.steps != steps || l.Recovery() != want || !strings.HasPrefix(whole, kept) {
			t.Fatalf("cut at %d: %d steps and %+v, want %d and %+v", size, l.steps, l.Recovery(), steps, want)
		}
	}
}

func TestStoreRefusesDamage(t *testing.T) {
	files, base, sealed, last := ledgerFiles(t)
	const manifest = DefaultPrefix + ManifestSuffix
	for name, damage := range map[string]func(simdisk.Image){
		"flipped base":       func(im simdisk.Image) { im[base] = strings.Replace(im[base], "\x01b", "\x01c", 1) },
		"torn earlier file":  func(im simdisk.Image) { im[sealed] = im[sealed][:len(im[sealed])-15] },
		"NULs before others": func(im simdisk.Image) { im[last] = "\x00\x00\x00" + im[last] },
		"longer length":      func(im simdisk.Image) { im[last] = strings.Replace(im[last], "$1\r\n2", "$900\r\n2", 1) },
		"garbage at the end": func(im simdisk.Image) { im[last] += "oops" },
		"missing file":       func(im simdisk.Image) { delete(im, sealed) },
		"missing manifest":   func(im simdisk.Image) { delete(im, manifest) },
		"empty manifest":     func(im simdisk.Image) { im[manifest] = "" },
	} {
		damaged := maps.Clone(files)
		damage(damaged)
		dir := damaged.Restore(t)
		for range 2 {
			if _, err := OpenStore(dir, StoreOptions{}); err == nil || errors.Is(err, ErrLocked) {
				t.Errorf("%s: %v", name, err)
			}
		}
		if got := simdisk.Capture(t, dir); !maps.Equal(got, damaged) {
			t.Errorf("%s: the files became %v", name, got)
		}
		if _, err := ResetStore(t.Context(), dir, publish.Bytes([]byte("REDIS0009"), nil), "", StoreOptions{}); err == nil || !maps.Equal(simdisk.Capture(t, dir), damaged) {
			t.Errorf("%s: a reset from half an RDB: %v", name, err)
		}
		s, err := ResetStore(t.Context(), dir, ledgerRDB(9), "9", StoreOptions{})
		noErrors(t, err)
		noErrors(t, s.Close())
		if steps, err := readLedger(dir); steps != 9 || len(simdisk.Capture(t, dir)) != 3 {
			t.Errorf("%s: a reset left %d steps (%v) in %v", name, steps, err, simdisk.Capture(t, dir))
		}
	}
}

func TestStoreRemovesOnlyItsOwnLeftovers(t *testing.T) {
	files, _, sealed, _ := ledgerFiles(t)
	const manifest, unlisted = DefaultPrefix + ManifestSuffix, "appendonly.aof.4.incr.aof"
	files["notes"], files[unlisted] = "mine", "not listed"
	for _, name := range []string{"notes", sealed, manifest, "appendonly.aof.1.incr.aof"} {
		files[manifest] += "file " + name + " seq 1 type h\n"
	}
	littered := maps.Clone(files)
	littered["appendonly.aof.1.incr.aof"], littered[".rdbtool-X.tmp"] = "obsolete", "unfinished"
	dir, l := littered.Restore(t), new(ledger)
	noErrors(t, l.open(dir, StoreOptions{}))
	if got := simdisk.Capture(t, dir); !maps.Equal(got, files) {
		t.Errorf("got %v, want %v", got, files)
	}
	noErrors(t, l.Rewrite(t.Context()), l.Close())
	if got := simdisk.Capture(t, dir)[unlisted]; got != files[unlisted] {
		t.Errorf("the unlisted file became %q", got)
	}
}

func TestStoreAdmitsOneWriter(t *testing.T) {
	dir := t.TempDir()
	s, err := OpenStore(dir, StoreOptions{})
	noErrors(t, err)
	if _, err := OpenStore(dir, StoreOptions{}); !errors.Is(err, ErrLocked) {
		t.Errorf("a second Store: %v", err)
	}
	noErrors(t, s.Close())
	for _, err := range []error{s.Append(0, "PING"), s.Rotate(), s.Close()} {
		if !errors.Is(err, ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	}
}

func TestStoreAndServerTakeTurns(t *testing.T) {
	eachAOFDirServer(t, func(t *testing.T, kind testserver.Kind) {
		data := t.TempDir()
		dir, l := filepath.Join(data, "appendonlydir"), new(ledger)
		opts := StoreOptions{WriterOptions: WriterOptions{Timestamps: true}}
		noErrors(t, l.open(dir, opts))
		noErrors(t, l.step(), l.Rotate(), l.step(), l.Close())

		server := testserver.Start(t, kind, testserver.Options{Dir: data, AppendOnly: true})
		if _, err := os.Stat("/proc/self/fd"); err == nil {
			if _, err := OpenStore(dir, opts); !errors.Is(err, ErrLocked) {
				t.Errorf("beside a running server: %v", err)
			}
		}
		server.Rewrite()
		server.DoAll([][]string{{"SELECT", "2"}, {"INCR", "a"}, {"INCR", "b"}, {"SELECT", "4"}, {"SET", "c", "1"}})
		server.Stop()

		noErrors(t, l.open(dir, opts))
		noErrors(t, l.step())
		if got := serverLedger(t, kind, dir); got != 4 {
			t.Errorf("the server has %d steps, want 4", got)
		}
		noErrors(t, l.Rewrite(t.Context()), l.step(), l.Close())
		if got := serverLedger(t, kind, dir); got != 5 {
			t.Errorf("after a rewrite the server has %d steps, want 5", got)
		}
	})
}

func TestRewriteWhileAppending(t *testing.T) {
	for _, policy := range fsyncPolicies {
		dir, l := t.TempDir(), new(ledger)
		noErrors(t, l.open(dir, StoreOptions{WriterOptions: WriterOptions{Fsync: policy}}))
		var (
			done atomic.Bool
			wg   sync.WaitGroup
		)
		for range 8 {
			wg.Go(func() {
				for n := 0; n < 1000 && !done.Load() && l.step() == nil; n++ {
				}
			})
		}
		err := errors.Join(l.Rewrite(t.Context()), l.Rotate(), l.Rewrite(t.Context()))
		done.Store(true)
		wg.Wait()
		noErrors(t, err, l.step(), l.Rewrite(t.Context()), l.Close())
		steps := l.steps
		noErrors(t, l.open(dir, StoreOptions{}))
		noErrors(t, l.Close())
		if r := l.Recovery(); l.steps != steps || r.Mark == "" || r.AfterMark != 0 {
			t.Errorf("%v: %d of %d steps, and %+v", policy, l.steps, steps, r)
		}
	}
}

func TestFailedRewriteLosesNothing(t *testing.T) {
	files, _, _, _ := ledgerFiles(t)
	var good strings.Builder
	noErrors(t, ledgerRDB(99)(&good))
	writes := func(base string) StateFunc {
		return func(cut func() error) (func(io.Writer) error, error) { return publish.Bytes([]byte(base), nil), cut() }
	}
	for name, state := range map[string]StateFunc{
		"no StateFunc":   nil,
		"empty base":     writes(""),
		"short base":     writes(good.String()[:good.Len()-1]),
		"trailing bytes": writes(good.String() + "x"),
		"no cut":         func(func() error) (func(io.Writer) error, error) { return ledgerRDB(99), nil },
		"two cuts": func(cut func() error) (func(io.Writer) error, error) {
			_, _ = cut(), cut()
			return ledgerRDB(99), nil
		},
	} {
		dir := files.Restore(t)
		s, err := OpenStore(dir, StoreOptions{State: state})
		noErrors(t, err)
		if s.Rewrite(t.Context()) == nil {
			t.Errorf("%s: the rewrite succeeded", name)
		}
		noErrors(t, (&ledger{Store: s}).step(), s.Close())
		if steps, err := readLedger(dir); steps != 4 {
			t.Errorf("%s: %d steps, %v", name, steps, err)
		}
	}
}

func TestCloseStopsARewrite(t *testing.T) {
	started, result := make(chan struct{}), make(chan error)
	s, err := OpenStore(t.TempDir(), StoreOptions{State: func(cut func() error) (func(io.Writer) error, error) {
		return func(w io.Writer) (err error) {
			for close(started); err == nil; time.Sleep(time.Millisecond) {
				_, err = w.Write(make([]byte, 64<<10))
			}
			return err
		}, cut()
	}})
	noErrors(t, err)
	go func() { result <- s.Rewrite(t.Context()) }()
	<-started
	if err := s.Rewrite(t.Context()); !errors.Is(err, ErrRewriting) {
		t.Errorf("a second rewrite: %v", err)
	}
	noErrors(t, s.Close())
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("the rewrite ended with %v", err)
	}
}

func TestAutomaticRewrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			tries  atomic.Int64
			broken atomic.Bool
		)
		// A base file also has key counts, so only a store shows its size.
		first, err := ResetStore(t.Context(), t.TempDir(), ledgerRDB(1), "", StoreOptions{})
		noErrors(t, err)
		noErrors(t, first.Close())
		base, err := os.Stat(filepath.Join(first.dir, DefaultPrefix+".1.base.rdb"))
		noErrors(t, err)
		s, err := OpenStore(t.TempDir(), StoreOptions{
			RewriteMinSize: 1000, RewritePercentage: int(2000 * 100 / base.Size()),
			OnRewrite: func(error) { tries.Add(1) },
			State: func(cut func() error) (func(io.Writer) error, error) {
				if broken.Load() {
					return nil, io.ErrUnexpectedEOF
				}
				return ledgerRDB(1), cut()
			},
		})
		noErrors(t, err)
		defer func() { noErrors(t, s.Close()) }()
		grow := func(size int, wait time.Duration, want int64) {
			t.Helper()
			noErrors(t, s.Append(0, "SET", "k", strings.Repeat("x", size)))
			time.Sleep(wait)
			synctest.Wait()
			if tries.Load() != want {
				t.Fatalf("%d rewrites, want %d", tries.Load(), want)
			}
		}
		grow(900, time.Second, 0)
		grow(100, time.Second, 1) // past the minimum
		grow(1900, time.Second, 1)
		grow(100, time.Second, 2) // grown by the percentage
		broken.Store(true)
		grow(3000, 59*time.Second, 3)
		grow(0, 2*time.Second, 4)
		grow(0, 118*time.Second, 4)
		broken.Store(false)
		grow(0, 2*time.Second, 5)
		grow(0, 5*time.Minute, 5)
	})
}
