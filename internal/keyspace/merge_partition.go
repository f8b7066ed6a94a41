package keyspace

import (
	"cmp"
	"container/heap"
	"errors"
	"io"
	"iter"
	"math"

	"github.com/rdbtool/rdbtool/internal/base/spool"
	"github.com/rdbtool/rdbtool/internal/keyspace/partition"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
)

// Most of an undo concerns one key at a time, and so works on a partition. The search for reused IDs does not,
// so only the lead makes it, and runs last. The others leave it what they have counted and made, and their lost
// keys. It only reads those, and claims any that it would have to change.

// An Exchange is what the other partitions of an undo leave for the lead.
type Exchange struct {
	file *spool.File
	// events has a stream for each partition, and pending the next event of each.
	events  []*spool.Stream
	pending eventQueue
	losses  map[judgement]*lostElsewhere
	// moving counts the keys that get another name or database, and those that an earlier undo has put back.
	moving  int64
	refusal writeRefusal
	record  []byte // scratch
}

// NewExchange returns an exchange that writes to file.
func NewExchange(file *spool.File) *Exchange {
	return &Exchange{file: file, losses: map[judgement]*lostElsewhere{}}
}

// A judgement is a moment at which the lost keys of a database meet newer ones.
type judgement struct {
	order  int64
	origin int
}

// lostElsewhere is what the other partitions had lost at one judgement. The zero value is nothing.
type lostElsewhere struct {
	keys, counters *spool.Stream
	// count is that of the keys, and unchanged as in checkWasFlushed.
	count, unchanged int
	// otherNames and owed are as in dropApplied.
	otherNames, owed bool
}

// Share makes the undo one of several, after the keyspace's HoldOnly.
func (u *Undo) Share(x *Exchange) {
	u.exchange = x
	if u.writes != nil {
		u.writes.refusal = &x.refusal
	}
	if u.ks.share.index != partition.Lead {
		u.events = x.file.NewStream()
		return
	}
	for _, events := range x.events {
		x.pending = append(x.pending, &nextEvent{reader: events.NewReader()})
	}
}

// isLead is also true for an undo of all keys.
func (u *Undo) isLead() bool { return u.events == nil }

// leaveEvents ends the work of a partition.
func (u *Undo) leaveEvents() {
	if !u.isLead() {
		u.events.Flush()
		u.exchange.events = append(u.exchange.events, u.events)
	}
}

// elsewhere returns what the other partitions have lost in a database, as of now. They add to it, and the lead reads it.
func (u *Undo) elsewhere(g *lostKeys) *lostElsewhere {
	if u.exchange == nil {
		return &lostElsewhere{}
	}
	at := judgement{u.step.Order, g.db.origin}
	if u.exchange.losses[at] == nil {
		u.exchange.losses[at] = &lostElsewhere{}
	}
	return u.exchange.losses[at]
}

func (u *Undo) beginEvent(g *lostKeys, counts bool) []byte {
	return spool.AppendBool(spool.AppendInt(spool.AppendInt(u.exchange.record[:0], u.step.Order), g.db.origin), counts)
}

func appendCounter(dst []byte, c reuse.Counter) []byte {
	return spool.AppendBool(spool.AppendBytes(spool.AppendBytes(dst, c.Key), c.Field), c.InHash)
}

func takeCounter(r *spool.Record) reuse.Counter {
	return reuse.Counter{Key: string(r.Bytes()), Field: string(r.Bytes()), InHash: r.Bool()}
}

// counted is [reuse.Watcher.Counted] for the lead's watcher.
func (u *Undo) counted(g *lostKeys, counter reuse.Counter, old, from, to int64) {
	if u.isLead() {
		g.ids.Counted(counter, old, from, to)
	} else if old > 0 {
		u.exchange.record = spool.AppendInt(spool.AppendInt(spool.AppendInt(appendCounter(u.beginEvent(g, true), counter), old), from), to)
		u.events.Add(u.exchange.record)
	}
}

// made is [reuse.Watcher.Made] for the lead's watcher.
func (u *Undo) made(g *lostKeys, name, hash []byte, how uint64) {
	if u.isLead() {
		g.ids.Made(name, hash, how)
		return
	}
	u.exchange.record = spool.AppendInt(spool.AppendBytes(spool.AppendBytes(u.beginEvent(g, false), name), hash), how)
	u.events.Add(u.exchange.record)
}

// nextEvent is how far the events of one partition have been read. Before the first, its order is 0 and it has no record.
type nextEvent struct {
	reader *spool.Reader
	order  int64
	record spool.Record
}

type eventQueue []*nextEvent

func (q eventQueue) Len() int           { return len(q) }
func (q eventQueue) Less(i, j int) bool { return q[i].order < q[j].order }
func (q eventQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }

// Push and Pop are never called: a partition whose events have ended stays at the back.
func (*eventQueue) Push(any) {}
func (*eventQueue) Pop() any { return nil }

// catchUp shows the lead's watchers what the other partitions did before the present command.
func (u *Undo) catchUp() error {
	if u.exchange == nil || !u.isLead() {
		return nil
	}
	var g *lostKeys
	for queue := &u.exchange.pending; len(*queue) > 0 && (*queue)[0].order < u.step.Order; {
		next := (*queue)[0]
		if r := &next.record; *r != nil {
			if origin := int(r.Int()); g == nil || g.db.origin != origin {
				g = u.lostByOrigin(origin)
			}
			if r.Bool() {
				g.ids.Counted(takeCounter(r), r.Int(), r.Int(), r.Int())
			} else if g.ids.Watching() {
				g.ids.Made(r.Bytes(), r.Bytes(), uint64(r.Int()))
			}
		}
		if err := cmp.Or(next.advance(), u.ks.Afford(0)); err != nil {
			return err
		}
		heap.Fix(queue, 0)
	}
	return nil
}

func (e *nextEvent) advance() (err error) {
	e.record, err = e.reader.Next()
	if errors.Is(err, io.EOF) {
		e.order = math.MaxInt64
		return nil
	} else if err == nil {
		e.order = e.record.Int()
	}
	return err
}

func (u *Undo) lostByOrigin(origin int) *lostKeys {
	db := u.ks.database(origin)
	for db.origin != origin { // SWAPDB has only permuted the numbers.
		db = u.ks.database(db.origin)
	}
	return u.lostKeys(db)
}

// leaveLost shows the lead the lost keys of a partition, with the values that it may look at.
func (u *Undo) leaveLost(g *lostKeys, newer *keyTable) (err error) {
	if g.lost.len() == 0 {
		return nil
	}
	x, left := u.exchange, u.elsewhere(g)
	if left.keys == nil {
		left.keys, left.counters = x.file.NewStream(), x.file.NewStream()
	}
	defer left.keys.Flush()
	defer left.counters.Flush()
	for key, r := range g.lost.all() {
		e := rdb.Entry{Key: key, ExpiresAt: r.expiresAt(), HasExpiry: r.expires(), Value: values.BorrowString(nil)}
		if mayListIDs(r) || len(u.rules.Renumber) > 0 {
			if e.Value, err = r.value.encode(&u.builder, u.rules.Target); err != nil {
				return err
			}
		}
		if x.record, err = AppendEntry(spool.AppendBool(x.record[:0], u.startsAfter && newer.has(key)), &e); err != nil {
			return err
		}
		left.keys.Add(x.record)
		left.count++
	}
	if !u.startsAfter && u.rules.Live == nil && len(u.rules.Renumber) == 0 {
		return nil // The watcher knows the counters that matter.
	}
	for _, c := range u.lostCounters(g, newer) {
		x.record = spool.AppendInt(spool.AppendInt(appendCounter(x.record[:0], c.Counter), c.Old), c.New)
		left.counters.Add(spool.AppendBool(x.record, g.marks.applied.find([]byte(c.Key)) != nil))
	}
	return nil
}

// errEnough ends the reading of a stream.
var errEnough = errors.New("enough")

// read keeps a failure for Finish, since those who ask are iterators.
func (u *Undo) read(stream *spool.Stream, visit func(spool.Record) bool) {
	if stream == nil {
		return
	}
	err := stream.Each(func(r spool.Record) error {
		if !visit(r) {
			return errEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		u.readFailure = err
	}
}

// lostInOthers yields the lost keys of the other partitions, which are only to be read. With onlyAgain, it
// keeps to those that are in use again through writes that the AOF does not show.
func (u *Undo) lostInOthers(g *lostKeys, onlyAgain bool) iter.Seq2[[]byte, *record] {
	return func(yield func([]byte, *record) bool) {
		var e rdb.Entry
		var s shells
		var packed []byte
		u.read(u.elsewhere(g).keys, func(r spool.Record) bool {
			if again := r.Bool(); onlyAgain && !again {
				return true
			}
			ParseEntry(r, &e)
			packed, _ = values.Pack(&e.Value, packed[:0]) // It lies in memory.
			return yield(e.Key, s.around(formEncoded, packed, expiryAt(e.ExpiresAt, e.HasExpiry)))
		})
	}
}

// allLost yields the lead's own lost keys, from an iterator over them, and then those of the other partitions.
func (u *Undo) allLost(g *lostKeys, own iter.Seq2[[]byte, *record]) iter.Seq2[[]byte, *record] {
	return func(yield func([]byte, *record) bool) {
		for key, r := range own {
			if !yield(key, r) {
				return
			}
		}
		u.lostInOthers(g, false)(yield)
	}
}

// allCounters is lostCounters for all partitions.
func (u *Undo) allCounters(g *lostKeys, newer *keyTable) []reuse.Restart {
	counters := u.lostCounters(g, newer)
	u.read(u.elsewhere(g).counters, func(r spool.Record) bool {
		c := reuse.Restart{Counter: takeCounter(&r), Old: r.Int(), New: r.Int()}
		if applied := r.Bool(); !applied {
			c.New = max(c.New, g.ids.Reached(c.Counter))
		}
		counters = append(counters, c)
		return true
	})
	return counters
}

// gather fails unless the lead has all that it may change for the sake of the suspects: their counters, the
// objects whose IDs were given out twice, the names that those would get, and the collections that list them.
func (u *Undo) gather(g *lostKeys, suspects []reuse.Suspect, objects *reuse.Objects) error {
	if u.exchange == nil || len(suspects) == 0 {
		return nil
	}
	if objects == nil {
		objects = u.indexObjects(g, suspects)
	}
	partitions, renumbering := u.ks.share.plan, objects.Renumber(suspects)
	for _, s := range suspects {
		partitions.Claim([]byte(s.Key))
	}
	for _, table := range tablesOf(suspects) {
		partitions.Claim(table)
	}
	for key, r := range u.allLost(g, g.lost.all()) {
		if renamed := renumbering.Rename(key, func(reuse.Suspect, int64, int64) {}); renamed != nil {
			partitions.Claim(key)
			partitions.Claim(renamed)
		}
		holding, err := u.holding(renumbering, key, r)
		if err != nil {
			return err
		}
		if len(holding.Suspects) > 0 {
			partitions.Claim(key)
		}
	}
	if partitions.HasClaims() {
		return errElsewhere
	}
	return nil
}

// A MarkIndex has the marks of an undo's keys, and outlasts its data.
type MarkIndex map[int]*lostKeys

// Marks returns the index, after Finish.
func (u *Undo) Marks() MarkIndex {
	index := MarkIndex{}
	for db, g := range u.lostByDB {
		index[db.number] = &lostKeys{db: &database{origin: db.origin}, marks: g.marks}
	}
	return index
}

// Append appends the marks of a key of the result. It is safe for concurrent use.
func (m MarkIndex) Append(dst []Mark, db int, key []byte) []Mark { return m[db].marksOf(dst, key) }
