package aof

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

var fsyncPolicies = []FsyncPolicy{FsyncAlways, FsyncEverySec, FsyncNo}

func noErrors(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// A slowFile is a file whose every fsync ends when the test sends its result.
type slowFile struct {
	writes, syncs atomic.Int64
	results       chan error
}

func (f *slowFile) Write(p []byte) (int, error) {
	f.writes.Add(1)
	return len(p), nil
}

func (f *slowFile) Sync() error {
	f.syncs.Add(1)
	return <-f.results
}

func newSlowWriter(t *testing.T, policy FsyncPolicy) (*Writer, *slowFile) {
	f := &slowFile{results: make(chan error)}
	w, err := NewWriter(f, WriterOptions{Fsync: policy})
	noErrors(t, err)
	t.Cleanup(func() {
		close(f.results)
		_ = w.Close()
	})
	return w, f
}

func TestAlwaysSharesOneFsyncAndItsFailure(t *testing.T) {
	for _, result := range []error{nil, syscall.EIO} {
		synctest.Test(t, func(t *testing.T) {
			w, f := newSlowWriter(t, FsyncAlways)
			returned := make(chan error, 21)
			for range cap(returned) {
				go func() { returned <- w.Append(0, "INCR", "n") }()
				synctest.Wait()
			}
			if len(returned) != 0 {
				t.Fatal("an append returned before its fsync")
			}
			f.results <- nil
			synctest.Wait()
			if len(returned) != 1 || <-returned != nil || w.Durable() != 1 {
				t.Fatal("the first fsync must cover the first append alone")
			}
			f.results <- result
			for range 20 {
				if err := <-returned; !errors.Is(err, result) {
					t.Errorf("got %v, want %v", err, result)
				}
			}
			if f.syncs.Load() != 2 || (w.Durable() == 21) != (result == nil) {
				t.Errorf("%d fsyncs made %d appends durable", f.syncs.Load(), w.Durable())
			}
		})
	}
}

func TestEverySecSyncsWithoutBlocking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, f := newSlowWriter(t, FsyncEverySec)
		expect := func(after time.Duration, writes, syncs, durable int64) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if got, want := [...]int64{f.writes.Load(), f.syncs.Load(), w.Durable()}, [...]int64{writes, syncs, durable}; got != want {
				t.Fatalf("writes, fsyncs and durable appends are %v, want %v", got, want)
			}
		}
		expect(5*time.Second, 0, 0, 0)
		noErrors(t, w.Append(0, "INCR", "n"))
		expect(time.Second, 1, 1, 0)
		noErrors(t, w.Append(0, "INCR", "n"))
		f.results <- nil
		expect(time.Second, 2, 2, 1)
		f.results <- syscall.EIO
		expect(5*time.Second, 2, 2, 1)
		for _, err := range []error{w.Append(0, "INCR", "n"), w.Sync(), w.Close(), w.Close()} {
			if !errors.Is(err, syscall.EIO) {
				t.Errorf("after a failed fsync: %v", err)
			}
		}
		expect(0, 2, 2, 1)
	})
}

func TestNoSyncsOnlyAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, f := newSlowWriter(t, FsyncNo)
		noErrors(t, w.Append(0, "INCR", "n"))
		time.Sleep(time.Hour)
		if f.writes.Load() != 1 || f.syncs.Load() != 0 {
			t.Errorf("%d writes and %d fsyncs", f.writes.Load(), f.syncs.Load())
		}
		go func() { f.results <- nil }()
		noErrors(t, w.Close())
		if err := w.Append(0, "INCR", "n"); !errors.Is(err, ErrClosed) || w.Durable() != 1 {
			t.Errorf("after Close: %v, with %d durable", err, w.Durable())
		}
	})
}

func TestWriterRefusesAPromiseItCannotKeep(t *testing.T) {
	r, pipe, err := os.Pipe()
	noErrors(t, err)
	defer func() { noErrors(t, r.Close(), pipe.Close()) }()
	for _, out := range []io.Writer{new(bytes.Buffer), pipe} {
		for _, policy := range []FsyncPolicy{FsyncAlways, FsyncEverySec, 3} {
			if _, err := NewWriter(out, WriterOptions{Fsync: policy}); err == nil {
				t.Errorf("%v on a %T was accepted", policy, out)
			}
		}
		w, err := NewWriter(out, WriterOptions{Fsync: FsyncNo})
		noErrors(t, err)
		noErrors(t, w.Append(0, "INCR", "n"), w.Close())
	}
	for _, policy := range fsyncPolicies {
		if got, err := ParseFsyncPolicy(policy.String()); got != policy || err != nil {
			t.Errorf("%v parses as %v, %v", policy, got, err)
		}
	}
	if _, err := ParseFsyncPolicy("never"); err == nil {
		t.Error("never was accepted")
	}
}

func TestFaultyBatchWritesNothing(t *testing.T) {
	var out bytes.Buffer
	w, err := NewWriter(&out, WriterOptions{Fsync: FsyncNo})
	noErrors(t, err)
	for name, spoil := range map[string]func(*Batch){
		"no name":            func(b *Batch) { b.Add(0) },
		"negative database":  func(b *Batch) { b.AddStrings(-1, "INCR", "n") },
		"SELECT":             func(b *Batch) { b.AddStrings(0, "select", "1") },
		"MULTI":              func(b *Batch) { b.Add(0, []byte("MULTI")) },
		"DISCARD":            func(b *Batch) { b.AddStrings(0, "Discard") },
		"open transaction":   (*Batch).Multi,
		"stray Exec":         (*Batch).Exec,
		"nested transaction": func(b *Batch) { b.Multi(); b.Multi(); b.Exec() },
		"mark inside":        func(b *Batch) { b.Multi(); b.Mark("1"); b.Exec() },
		"mark of two lines":  func(b *Batch) { b.Mark("1\n*1") },
		"long mark":          func(b *Batch) { b.Mark(strings.Repeat("x", maxMark+1)) },
	} {
		var b Batch
		b.AddStrings(0, "INCR", "n")
		spoil(&b)
		if err := w.AppendBatch(&b); err == nil || out.Len() > 0 {
			t.Errorf("%s: %v, and %q was written", name, err, &out)
		}
	}
	noErrors(t, w.Append(0, "INCR", "n"))
}

func TestTimestampsFollowTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		w, err := NewWriter(&out, WriterOptions{Fsync: FsyncNo, Timestamps: true})
		noErrors(t, err)
		for range 3 {
			noErrors(t, w.Append(1, "PING"))
			time.Sleep(700 * time.Millisecond)
		}
		const ping = "*1\r\n$4\r\nPING\r\n"
		if want := "#TS:946684800\r\n*2\r\n$6\r\nSELECT\r\n$1\r\n1\r\n" + ping + ping + "#TS:946684801\r\n" + ping; out.String() != want {
			t.Errorf("got %q, want %q", &out, want)
		}
	})
}

func TestServersLoadWhatWritersAppended(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log.aof")
	huge := strings.Repeat("\r\n\x00", maxScratch/2)
	for range 2 { // the second Writer finds database 3 selected
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		noErrors(t, err)
		w, err := NewWriter(f, WriterOptions{Fsync: FsyncEverySec})
		noErrors(t, err)
		var b Batch
		b.Multi()
		b.AddStrings(0, "INCR", "n")
		b.Add(5, []byte("INCR"), []byte("n"))
		b.Exec()
		noErrors(t, w.Append(0, "INCR", "n"), w.AppendBatch(&b), w.AppendBatch(&b), w.Append(0, "INCR", "n"),
			w.Append(3, "APPEND", "n", huge), w.Close(), f.Close())
	}
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{Load: path})
		for db, want := range map[string]string{"0": "8", "5": "4", "3": huge + huge} {
			server.Do("SELECT", db)
			if got := server.Do("GET", "n").Text; got != want {
				t.Errorf("database %s has %.20q, want %.20q", db, got, want)
			}
		}
	})
}

func BenchmarkStoreAppend(b *testing.B) {
	value := strings.Repeat("v", 100)
	for _, policy := range fsyncPolicies {
		for _, writers := range []int{1, 64} {
			b.Run(fmt.Sprintf("%v/writers=%d", policy, writers), func(b *testing.B) {
				s, err := OpenStore(b.TempDir(), StoreOptions{WriterOptions: WriterOptions{Fsync: policy}})
				noErrors(b, err)
				var (
					started atomic.Int64
					wg      sync.WaitGroup
				)
				b.ReportAllocs()
				b.ResetTimer()
				for range writers {
					wg.Go(func() {
						for started.Add(1) <= int64(b.N) && s.Append(0, "SET", "user:1234", value) == nil {
						}
					})
				}
				wg.Wait()
				b.StopTimer()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "appends/s")
				noErrors(b, s.Close())
			})
		}
	}
}
