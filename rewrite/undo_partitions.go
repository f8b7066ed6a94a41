package rewrite

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/spool"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/rdb"
)

// An undoTracker is the part of a [tracker] that only an undo needs.
type undoTracker struct {
	plan  *undoPlan
	marks factMarks
	// chosen counts the commands in the span that are of the kind to undo, and undated those that no timestamp precedes.
	chosen, undated int64
	sawMarker       bool
}

func (t *undoTracker) next(logged *aof.Command, row *keyspace.Command) factMarks {
	o := t.plan.options
	if t.plan.startsAfter {
		t.marks |= afterLoss
	}
	// An earlier undo writes its marker before and after each of its steps.
	if data := markerData(row, logged.Args); len(data) >= marker.Size {
		t.marks, t.sawMarker = t.marks&^byUndo, true
		if marker.Kind(data[len(data)-marker.Size]) == marker.Begin {
			t.marks |= byUndo
		}
		return t.marks | byUndo
	}
	span := o.span()
	if span == nil || t.marks&byUndo != 0 || row == nil {
		return t.marks
	}
	inSpan := span.holds(logged.Number, logged.Time)
	if inSpan && o.Deletes != nil && (row.Deletes() || row.Is(keyspace.RunsScript)) {
		t.marks |= afterLoss
	}
	if row.Deletes() || o.Writes != nil && !row.Is(keyspace.ReadOnly) {
		if inSpan {
			t.chosen++
		}
		if logged.Time == 0 {
			t.undated++
		}
	}
	return t.marks
}

// undoTotal adds up the partitions of an undo that are done. In memory there is only the lead.
type undoTotal struct {
	Rescue
	exchange *keyspace.Exchange
	// flushed counts the keys of each flush, by its order. reverted has the orders of the split commands that are counted.
	flushed  map[int64]int64
	reverted map[int64]bool
	widened  map[marker.Subject]int64
	// checks has, for the live server, the hash of each command that is undone, and marks an index for each partition.
	checks map[int64]uint32
	marks  map[int]keyspace.MarkIndex
	// refusal is the first reason why a partition could not be finished. It waits for those of the whole AOF.
	refusal error
}

func newUndoTotal() *undoTotal {
	return &undoTotal{
		flushed: map[int64]int64{}, reverted: map[int64]bool{}, widened: map[marker.Subject]int64{},
		checks: map[int64]uint32{}, marks: map[int]keyspace.MarkIndex{},
	}
}

// reportSize is about the memory that the lists of keys take, with the values for the live server.
func (t *undoTotal) reportSize() int64 {
	const bytesPerKey = 128
	size := bytesPerKey * int64(len(t.Conflicts)+len(t.Uncertain)+len(t.Undecided)+len(t.changes)+len(t.checks))
	for _, change := range t.changes {
		for _, e := range slices.Compact([]*rdb.Entry{change.Had, change.Result}) {
			if e != nil {
				size += bytesPerKey + e.Value.Size()
			}
		}
	}
	return size
}

func (u *undoing) startPartition(backup *spool.Stream) error {
	u.Share(u.total.exchange)
	return u.loadBackup(func(load func(*rdb.Entry) error) error { return eachStored(backup, load) })
}

// addCounts comes after the last command.
func (u *undoing) addCounts() error {
	uncovered, err := u.UnusedBackupKeys()
	t := u.total
	t.Uncovered, t.Deleted, t.Reverted = t.Uncovered+uncovered, t.Deleted+u.Deleted, t.Reverted+u.Reverted
	return err
}

// addReport returns the old versions of the conflicts.
func (u *undoing) addReport() (saved *replay, err error) {
	report, err := u.Finish(u.onlyRestored())
	if err != nil {
		return nil, placementError(err)
	}
	u.total.take(report)
	if u.options.live != nil {
		u.total.marks[u.replay.index] = u.Marks()
	}
	return &replay{walker: u.replay.walker, strategy: u.replay.strategy, ks: report.Saved}, nil
}

func (u *undoing) finishPartition(summary *Summary) error {
	s := u.replay.strategy
	maps.Copy(u.total.widened, u.Widened())
	if err := u.addCounts(); err != nil {
		return err
	}
	saved, err := u.addReport()
	if err == nil {
		err = saved.fit(summary, &s.saved)
	}
	if err == nil {
		err = u.replay.fit(summary, &s.data)
	}
	if errors.Is(err, errAgain) || errors.Is(err, keyspace.ErrOverBudget) {
		return err
	}
	u.total.refusal = cmp.Or(u.total.refusal, err)
	return nil
}

// sortLists puts what the partitions have added in the order of database and name.
func (r *Rescue) sortLists() {
	compare := func(a, b Key) int { return cmp.Or(a.DB-b.DB, bytes.Compare(a.Name, b.Name)) }
	slices.SortFunc(r.Conflicts, func(a, b Conflict) int { return compare(a.Key, b.Key) })
	slices.SortFunc(r.Unread, func(a, b Unread) int { return compare(a.Key, b.Key) })
	for _, doubts := range [][]Doubt{r.Uncertain, r.Undecided} {
		slices.SortFunc(doubts, func(a, b Doubt) int { return compare(a.Key, b.Key) })
	}
}
