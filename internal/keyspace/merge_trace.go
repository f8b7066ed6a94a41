package keyspace

import (
	"cmp"

	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
)

// trace is what commands have done to the name of a lost key.
type trace struct {
	// live is what the key held after the last command that was seen to name it. It is pinned, so
	// that another record means another value.
	live *record
	// written is set once the key has existed again.
	written bool
	// superseded is set once the key was replaced or deleted as a whole, or given another type.
	superseded bool
	// undecided is set if its commands make no sense on top of the old value.
	undecided bool
	byModule  bool
	doubt     Doubt
	// unread counts the old entries of a stream that a group has passed and never got.
	unread int64

	// marks has the elements that commands named. One that is not there any more was removed.
	marks dict[mark]
	// sideUnknown is set while nothing shows at which end of a list its newer elements were pushed.
	sideUnknown bool
	// head is how many elements of a list stand to the left of the old ones.
	head int
	// usage is how a string has been written, and patched the old string with the same writes made to it.
	usage   usage
	patched *record
}

// follow notices that a key changed without being named: in a flush that is not undone, or before the AOF began.
func (u *Undo) follow(g *lostKeys, key []byte, old, live *record) {
	t := g.trace(key)
	if u.startsAfter && !t.written && live != nil && live.value.kind() == old.value.kind() {
		// The key was built up from nothing. A collection shows what was added to it, but a string does not.
		switch {
		case live.value.kind() != rdb.TypeString:
			t.live, t.sideUnknown = live, true
		case counterValue(old, reuse.Counter{}) == 0 || counterValue(live, reuse.Counter{}) == 0:
		case g.counters.Has(key):
			t.live, t.usage = live, counting
		default:
			t.doubt = doubtCounter
		}
	}
	t.superseded = t.superseded || t.live != live
	t.written, t.live = t.written || live != nil, live
}

// mark is what commands did to an element. A higher one overrides a lower.
type mark uint8

const (
	unmarked mark = iota
	// missed: it was to be removed, but was not there.
	missed
	// incremented: it was only ever added to.
	incremented
	// setToInteger and setToNumber: it was written in a shape that a float increment has in an AOF.
	// The first is the shape of most plain writes too.
	setToInteger
	setToNumber
	written
)

func (t *trace) markOf(name []byte) mark {
	if m := t.marks.find(name); m != nil {
		return *m
	}
	return unmarked
}

// seenKey is a lost key among the arguments of a command. Watchers change its copy of the trace,
// which counts only if the command succeeds.
type seenKey struct {
	trace
	lostKeys *lostKeys
	key      []byte
	// position is the key's place among those of the command.
	position int
	old      *record
	args     [][]byte
	// had is the length of a list before the command.
	had    int
	marked []markedName
	// err is what kept a watcher from its work, such as a lack of memory.
	err error
}

type markedName struct {
	name []byte
	mark mark
}

func (s *seenKey) mark(name []byte, m mark) { s.marked = append(s.marked, markedName{name, m}) }

func (s *seenKey) suspect(doubt Doubt) {
	if !s.superseded {
		s.doubt = cmp.Or(s.doubt, doubt)
	}
}

// liveAs returns the key's present value, or nil if it has none of that type.
func liveAs[T object](s *seenKey) T {
	value, _ := valueOf[T](s.live) // the command itself reports a value that it cannot use
	return value
}

// eachKey calls visit for each key of a command, with the database that it lies in.
func (u *Undo) eachKey(selected *database, command *Command, args [][]byte, visit func(db *database, key []byte, position int)) {
	u.keys = command.AppendKeys(u.keys[:0], args)
	if len(u.keys) > 0 && command.Name == "MOVE" {
		u.keys = append(u.keys, u.keys[0])
	}
	for i, key := range u.keys {
		if i == 1 {
			if to, leaves := command.Destination(args); leaves {
				selected = u.ks.database(to)
			}
		}
		visit(selected, key, i)
	}
}

// watch applies a command, and traces what it does to the names of lost keys.
func (u *Undo) watch(c *call, command *Command) error {
	u.seenKeys = u.seenKeys[:0]
	u.eachKey(c.db, command, c.args, func(db *database, key []byte, position int) {
		g := u.lostKeys(db)
		if (g.ids.Watching() || !u.isLead()) && !u.step.ByUndo {
			u.watchMaking(g, command, c.args, key)
		}
		if old := g.lost.pin(key); old != nil {
			t := g.trace(key)
			u.follow(g, key, old, db.keys.pin(key))
			u.seenKeys = append(u.seenKeys, seenKey{trace: *t, lostKeys: g, key: key, position: position, old: old, args: c.args})
		}
	})
	if !u.step.ByUndo {
		u.watchCounting(c, command)
	}
	if len(u.seenKeys) == 0 {
		return c.apply(command)
	}
	w := cmp.Or(c.ks.table.functions[command.ID].watch, wholeKeys)
	for i := range u.seenKeys {
		if s := &u.seenKeys[i]; !s.superseded {
			s.had = s.length()
			if w.before != nil {
				w.before(s)
			}
		}
	}
	if err := c.apply(command); err != nil {
		return err
	}
	for i := range u.seenKeys {
		s := &u.seenKeys[i]
		after := s.lostKeys.db.keys.pin(s.key)
		replaced := after != s.live && w.replaces
		s.superseded = s.superseded || replaced || after != nil && after.value.kind() != s.old.value.kind()
		s.written, s.live = s.written || after != nil, after
		if w.after != nil && after != nil && !s.superseded {
			w.after(s, c, command)
		}
		s.commit()
		if s.err != nil {
			return s.err
		}
	}
	return nil
}

func (s *seenKey) commit() {
	t := s.lostKeys.trace(s.key)
	// A command can name one key twice, and then its other place may have marked it already.
	s.marks, s.superseded = t.marks, s.superseded || t.superseded
	*t = s.trace
	if t.superseded {
		t.marks, t.patched = dict[mark]{}, nil
		return
	}
	t.head = max(min(t.head, s.length()), 0)
	for _, m := range s.marked {
		slot, _ := t.marks.insert(m.name)
		*slot = max(*slot, m.mark)
	}
}
