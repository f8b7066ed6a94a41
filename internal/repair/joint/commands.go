package joint

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A cursor is at one command of a shard, from the accident on.
type cursor struct {
	shard  *Shard
	table  *command.Table
	reader *aof.Reader

	// logged is nil at the end, and spec for a command that no server has.
	logged *aof.Command
	spec   *command.Spec
	keys   [][]byte
	// continues is set if the command is in one transaction with the one before.
	continues bool
}

func (j *AOF) newCursor(shard *Shard) *cursor {
	return &cursor{shard: shard, table: j.table, reader: shard.Source.AOF.Commands()}
}

// advance goes to the next command that acts on data.
func (c *cursor) advance() (err error) {
	for began := false; ; {
		if c.logged, err = c.reader.Next(); err != nil {
			torn, isTorn := errors.AsType[*aof.TornError](err)
			c.shard.Torn = torn
			if isTorn || errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		began = began || c.logged.Kind == aof.KindMulti
		if c.logged.Kind != aof.KindPlain || c.logged.Number < c.shard.First {
			continue
		}
		c.keys, c.continues = c.keys[:0], c.logged.InTransaction && !began
		if c.spec = c.table.Lookup(c.logged.Args); c.spec != nil && !c.spec.Accepts(len(c.logged.Args)) {
			c.spec = nil // The replay says what is wrong with it.
		} else if c.spec != nil {
			c.keys = c.spec.AppendKeys(c.keys, c.logged.Args)
		}
		return nil
	}
}

func (c *cursor) atFlush() bool {
	return c.logged != nil && c.spec != nil && c.spec.Flushes(c.logged.Args)
}

func (c *cursor) atMarker() bool { return len(c.keys) == 1 && marker.IsKey(c.keys[0]) }

// isJoint reports whether the command goes into the joint AOF. Functions stay with their shards, which all have them.
func (c *cursor) isJoint() bool {
	if c.shard.Spared {
		return c.shard.First > 0 && c.atMarker()
	}
	return c.spec == nil || !strings.HasPrefix(c.spec.Name, "FUNCTION")
}

func (c *cursor) advanceToJoint() error {
	for {
		if err := c.advance(); err != nil || c.logged == nil || c.isJoint() {
			return source.InShard(c.shard.Source, err)
		}
	}
}

// survey learns what the commands of a shard name and count.
func (j *AOF) survey(ctx context.Context, index int, options Options) error {
	shard := j.shards[index]
	if shard.First > 0 { // A transaction is never cut in two.
		cut, err := source.Replays.FindCut(ctx, shard.Source.AOF, rewrite.Options{Before: shard.First, Renames: options.Replay.Renames})
		if err != nil {
			return err
		} else if cut != nil {
			shard.First = cut.Number
		}
	}
	var firstSecond int64
	for c := j.newCursor(shard); ; {
		if err := cmp.Or(c.advance(), ctx.Err()); err != nil || c.logged == nil {
			return err
		}
		if len(c.keys) > 0 && !c.spec.Deletes() {
			j.objects[shard.Spared].written(c.logged.DB, c.keys[0])
			// Nothing shows whether a write in the second of another shard's flush came before that.
			if firstSecond = cmp.Or(firstSecond, c.logged.Time); shard.Spared && shard.First > 0 && c.logged.Time == firstSecond {
				j.objects[true].held(c.logged.DB, c.keys[0])
			}
		}
		if shard.First == 0 || c.atMarker() {
			continue
		}
		if c.spec != nil && (c.spec.Name == "TRIMSLOTS" || c.spec.Name == "CLUSTER FLUSHSLOT") {
			return fault.Dataf("command %d gives up slots, so the cluster has been resharded since the accident began", c.logged.Number)
		}
		for _, key := range c.keys {
			if err := j.own(index, key); err != nil {
				return err
			}
		}
		j.hasOtherDatabases = j.hasOtherDatabases || c.logged.DB != 0
		if !shard.Spared {
			j.noteIncrement(c)
		}
	}
}

// An interleaving writes the commands of all shards as one run.
type interleaving struct {
	*AOF
	out     *bufio.Writer
	cursors []*cursor
	// paced has the counters that count most.
	paced []*counter
	db    int
	time  int64
}

func (j *AOF) writeCommands(ctx context.Context, out *bufio.Writer) error {
	w := &interleaving{AOF: j, out: out, paced: busiest(j.counters, mostPaced)}
	for _, shard := range j.shards {
		c := j.newCursor(shard)
		if err := c.advanceToJoint(); err != nil {
			return err
		}
		w.cursors = append(w.cursors, c)
	}
	var c *cursor
	for ctx.Err() == nil {
		if c == nil || c.logged == nil || !c.continues || c.atFlush() {
			c = w.next()
		}
		if c == nil {
			return nil
		}
		if err := w.take(c); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// mostPaced is as many counters as the search for reused IDs keeps in view.
const mostPaced = 16

// next returns the shard whose turn it is, or nil at the end. A flush waits for that of the other shards.
func (w *interleaving) next() (best *cursor) {
	var bestTime int64
	var bestWait float64
	for _, c := range w.cursors {
		if c.logged == nil {
			continue
		}
		time, wait := c.logged.Time, w.wait(c)
		if c.atFlush() {
			time = math.MaxInt64
		} else if c.shard.Spared && slices.ContainsFunc(w.cursors, func(o *cursor) bool { return o.atFlush() && o.logged.Time <= time }) {
			continue // An earlier undo wrote this marker after that flush.
		}
		if best == nil || cmp.Or(cmp.Compare(time, bestTime), cmp.Compare(wait, bestWait)) < 0 {
			best, bestTime, bestWait = c, time, wait
		}
	}
	return best
}

// wait orders the commands of one second, which nothing dates. An application takes an ID and then makes the
// object, and only in that order does an undo see that the one names the other. So an increment waits for what
// needs none and for counters that have come less far, and a key for the counter that is going to reach its number.
func (w *interleaving) wait(c *cursor) (wait float64) {
	if len(c.keys) == 0 || len(w.paced) == 0 {
		return 0
	}
	if name, by := incrementOf(c); by > 0 && slices.Contains(w.paced, w.counters[name]) {
		return 1 + float64(w.counters[name].reached)/float64(w.counters[name].New)
	}
	for n := range reuse.Numbers(c.keys[0]) {
		for _, paced := range w.paced {
			if ahead := float64(n.Value - paced.reached); ahead > 0 && n.Value <= paced.New && (wait == 0 || 2+ahead < wait) {
				wait = 2 + ahead
			}
		}
	}
	return wait
}

func (w *interleaving) take(c *cursor) error {
	if c.atFlush() {
		return w.takeFlush(c)
	}
	if name, by := incrementOf(c); by > 0 {
		w.counters[name].reached += by
	}
	if err := w.write(c); err != nil {
		return err
	}
	return c.advanceToJoint()
}

// takeFlush writes one flush for that of each shard.
func (w *interleaving) takeFlush(first *cursor) error {
	hit := slices.DeleteFunc(slices.Clone(w.cursors), func(c *cursor) bool { return c.shard.Spared })
	for _, c := range hit {
		if !c.atFlush() || w.hasOtherDatabases && (c.spec != first.spec || c.spec.Name != "FLUSHALL" && c.logged.DB != first.logged.DB) {
			return fault.Dataf("command %d of %q is a flush that %q does not have, and lies after the start of the accident: undo the last flush first",
				first.logged.Number, first.shard.Source.Path, c.shard.Source.Path)
		}
	}
	if err := w.write(first); err != nil {
		return err
	}
	for _, counter := range w.paced {
		counter.reached = 0
	}
	for _, c := range hit {
		if err := c.advanceToJoint(); err != nil {
			return err
		}
	}
	return nil
}

func (w *interleaving) write(c *cursor) error {
	logged, text := c.logged, w.out.AvailableBuffer()
	if logged.Time != w.time && logged.Time != 0 {
		text, w.time = aof.AppendTimestamp(text, logged.Time), logged.Time
	}
	if logged.DB != w.db {
		text, w.db = aof.AppendCommand(text, "SELECT", strconv.Itoa(logged.DB)), logged.DB
	}
	if c.atMarker() {
		// One key stands for the markers of all shards, so none may replace or remove it.
		if c.spec.Name == "APPEND" || c.spec.Name == "SET" {
			text = aof.AppendCommand(text, []byte("APPEND"), []byte(marker.Key), logged.Args[2])
		}
	} else {
		text = append(text, logged.Raw...)
	}
	_, err := w.out.Write(text)
	return err
}
