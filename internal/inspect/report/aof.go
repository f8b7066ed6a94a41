package report

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// AOF describes the commands of an AOF, up to its cut. Its flushes include those of a follower's older generations.
type AOF struct {
	Parts    []Part    `json:"parts"`
	Commands int64     `json:"commands"`
	ByName   []Command `json:"commands_by_name"`
	Flushes  []Flush   `json:"flushes"`
	// TornBytes is the size of an unfinished command or transaction at the end.
	TornBytes int64 `json:"torn_bytes,omitempty"`

	// Writes is empty if the AOF has no timestamps.
	Writes      []Period     `json:"writes"`
	Period      int64        `json:"period_seconds,omitempty"`
	MostWritten []WrittenKey `json:"most_written"`
	// Rewritten is the size of the state as an RDB, or 0 if that was not measured.
	Rewritten int64 `json:"rewritten_bytes,omitempty"`

	memory int64 // of the whole state
	hot    map[keyID]int64
}

// Part is one file of an AOF. Its role is "base" or "incremental".
type Part struct {
	Name Name   `json:"name"`
	Role string `json:"role"`
	Size int64  `json:"size_bytes"`
}

// Command counts the commands of one name.
type Command struct {
	Name  Name  `json:"name"`
	Count int64 `json:"count"`
}

// Flush is a FLUSHALL, or a FLUSHDB of its database.
type Flush struct {
	Number  int64     `json:"number"`
	Command string    `json:"command"`
	DB      int       `json:"db"`
	Time    time.Time `json:"time,omitzero"`
	// Undoable is set if something was written there before it, and since any earlier flush.
	Undoable bool `json:"undoable"`

	examples []Name
}

const flushAll, flushDB = "FLUSHALL", "FLUSHDB"

// What says what the flush emptied, such as "FLUSHDB of db 3".
func (f Flush) What() string {
	if f.Command == flushAll {
		return flushAll
	}
	return fmt.Sprintf("%s of db %d", flushDB, f.DB)
}

func (f Flush) describe() string {
	if f.Time.IsZero() {
		return fmt.Sprintf("A %s (command %d)", f.What(), f.Number)
	}
	return fmt.Sprintf("A %s (command %d, at %s)", f.What(), f.Number, display.Time(f.Time))
}

// Period counts the writes from a moment on.
type Period struct {
	From   time.Time `json:"from"`
	Writes int64     `json:"writes"`
}

// WrittenKey counts the commands that name a key. An approximate count is a lower bound.
type WrittenKey struct {
	DB          int   `json:"db"`
	Name        Name  `json:"key"`
	Writes      int64 `json:"writes"`
	Approximate bool  `json:"approximate,omitempty"`
}

// ReadAOF makes a pass over the commands that a replay applied, and lists the top most written keys.
func ReadAOF(ctx context.Context, tree fsys.Tree, log *aof.Log, replayed *rewrite.Summary, renames map[string]string, top int) (*AOF, error) {
	l := &AOF{ByName: []Command{}, Flushes: []Flush{}, Writes: []Period{}}
	for _, part := range log.Parts {
		role := "incremental"
		if part.Type == aof.Base {
			role = "base"
		}
		l.Parts = append(l.Parts, Part{Name(part.Name), role, part.Size})
	}
	for name, count := range replayed.ByName {
		l.ByName = append(l.ByName, Command{Name(name), count})
	}
	slices.SortFunc(l.ByName, func(a, b Command) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) })
	if replayed.Torn != nil {
		l.TornBytes = replayed.Torn.Size
	}
	earlier, err := earlierFlushes(ctx, tree, log, renames)
	if err != nil {
		return nil, err
	}
	l.Flushes = append(l.Flushes, earlier...)
	return l, l.readActivity(ctx, log, replayed, renames, top)
}

func (l *AOF) undoable() []Flush {
	if l == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(l.Flushes), func(f Flush) bool { return !f.Undoable })
}

// MeasureRewrite returns a sink that learns what a rewrite would leave. It must get the whole state.
func (l *AOF) MeasureRewrite(replayed *rewrite.Result) (pipeline.Sink, error) {
	if replayed.Cut != nil || len(replayed.Modules) > 0 {
		return pipeline.Tee(), nil // the replay has only a part of the state
	}
	writer, err := rdb.NewWriter(io.Discard, rdb.WriterOptions{Version: replayed.Version})
	if err != nil {
		return nil, err
	}
	const headerAndEnd = 96 // as a server writes them
	l.Rewritten = headerAndEnd
	inMemory := pipeline.SinkFunc(func(*pipeline.Turn) pipeline.Worker {
		estimator, bytes := memory.New(replayed.Target), int64(0)
		return pipeline.Funcs{
			OnPut: func(e *rdb.Entry) error {
				if e.Kind != rdb.KindKey {
					return nil
				}
				size, err := estimator.Estimate(e)
				bytes += size.Bytes
				return err
			},
			OnCommit: func() error {
				l.memory, bytes = l.memory+bytes, 0
				return nil
			},
		}
	})
	newEncoder := func(out io.Writer) pipeline.RDBEncoder { return pipeline.Writers.NewEncoder(writer, out) }
	return pipeline.Tee(inMemory, pipeline.Encode(newEncoder, func(_ int, p []byte) error {
		l.Rewritten += int64(len(p))
		return nil
	})), nil
}
