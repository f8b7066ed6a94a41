package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/crash"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// counter is a source of the keys "0", "1", ... in batches of seven, ten keys to a database.
type counter struct {
	next, end int
	err       error
}

func (*counter) Version() rdb.Version { return rdb.Version{Number: 9} }

func (c *counter) ReadBatch(b *rdb.Batch) error {
	b.Reset()
	for ; c.next < c.end && len(b.Entries) < 7; c.next++ {
		b.Add(&rdb.Entry{DB: c.next / 10, Key: []byte(strconv.Itoa(c.next))})
	}
	if len(b.Entries) == 0 {
		return c.err
	}
	return nil
}

// lineEncoder writes a key a line, now and then before it is asked to.
type lineEncoder struct {
	out io.Writer
	buf []byte
}

func (l *lineEncoder) Encode(e *rdb.Entry) error {
	runtime.Gosched()
	l.buf = fmt.Appendf(l.buf, "%s\n", e.Key)
	if bytes.HasSuffix(e.Key, []byte("3")) {
		return l.Flush()
	}
	return nil
}

func (l *lineEncoder) Flush() error {
	_, err := l.out.Write(l.buf)
	l.buf = l.buf[:0]
	return err
}

func TestOutputIsInSourceOrderWithItsDatabase(t *testing.T) {
	for _, cores := range []int{1, 8} {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		next := 0
		sink := pipeline.Encode(func(w io.Writer) *lineEncoder { return &lineEncoder{out: w} }, func(db int, p []byte) error {
			for _, key := range bytes.Fields(p) {
				if string(key) != strconv.Itoa(next) || db != next/10 {
					return fmt.Errorf("got key %s in database %d, want key %d", key, db, next)
				}
				next++
			}
			return nil
		})
		if err := pipeline.Run(t.Context(), &counter{end: 5000, err: io.EOF}, sink); err != nil || next != 5000 {
			t.Errorf("%d cores: %d keys, %v", cores, next, err)
		}
	}
}

func TestEarliestErrorWinsAndNamesItsKey(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	sink := pipeline.SinkFunc(func(*pipeline.Turn) pipeline.Worker {
		return pipeline.Funcs{OnPut: func(e *rdb.Entry) error {
			runtime.Gosched()
			if len(e.Key) == 3 {
				return &rdb.FormatError{Err: rdb.ErrTruncated}
			}
			return nil
		}}
	})
	err := pipeline.Run(t.Context(), &counter{end: 120, err: io.ErrClosedPipe}, sink)
	if damage, ok := errors.AsType[*rdb.FormatError](err); !ok || string(damage.Key) != "100" {
		t.Errorf("got %v, want the error of key 100", err)
	}
}

func TestSourceErrorComesAfterItsEntries(t *testing.T) {
	keys := 0
	err := pipeline.Run(t.Context(), &counter{end: 50, err: io.ErrClosedPipe}, pipeline.Serial(func(*rdb.Entry) error {
		keys++
		return nil
	}))
	if !errors.Is(err, io.ErrClosedPipe) || keys != 50 {
		t.Errorf("%d keys, %v", keys, err)
	}
}

func TestCancelStopsAnEndlessSource(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := pipeline.Run(ctx, &counter{end: 1 << 30}, pipeline.Serial(func(*rdb.Entry) error {
		cancel()
		return nil
	}))
	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestAWorkersPanicReachesTheCaller(t *testing.T) {
	caught := crash.Catch(func() {
		err := pipeline.Run(t.Context(), &counter{end: 1000, err: io.EOF}, pipeline.Serial(func(e *rdb.Entry) error {
			if string(e.Key) == "500" {
				panic("at key 500")
			}
			return nil
		}))
		t.Errorf("Run returns %v", err)
	})
	if caught == nil || !strings.Contains(caught.Error(), "at key 500") || !strings.Contains(caught.Error(), "(*run).work") {
		t.Errorf("the panic is %v", caught)
	}
}
