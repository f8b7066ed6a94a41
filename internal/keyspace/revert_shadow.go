package keyspace

import (
	"iter"
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// Why the rule cannot decide.
const (
	undecidedExpiry    = "it was deleted while it had a bad TTL, and no timestamp shows whether it expired or a client deleted it"
	undecidedOldTTL    = "it was written again, and no timestamp shows whether its old TTL had run out by then"
	undecidedIncrement = "a later write may be an increment that was logged as its result, with the bad amount in it"
	undecidedMissed    = "a later command tried to remove what the chosen commands had removed already"
	undecidedPop       = "a later DEL may be an SPOP of the last members, which would have left those that come back"
	undecidedMisfit    = "a later command does not work on the old value"
	undecidedDerived   = "a later command filled it from what the chosen commands wrote"
	undecidedUnread    = "a consumer group has since read past entries that it would never get"
)

// A shadow is what a key would hold without the chosen commands. Where the rule cannot decide, it holds the
// old value.
type shadow struct {
	// The value may be nil or empty. The expiry then waits for what is added while the real key lasts.
	record
	// parted is set once the real value has been replaced, so that its list elements are none of the shadow's.
	parted bool
	// doubt is about the key. One about a field, a member or a string's value ends when that is overwritten.
	doubt  string
	doubts map[string]string
	// numbers has those of the chosen commands.
	numbers []int64
}

func (s *shadow) absent() bool {
	elements, ok := s.value.(collection)
	return s.value == nil || ok && elements.len() == 0
}

// current returns the key as a database would hold it, or nil. It may share the shadow's value.
func (s *shadow) current() *record {
	if s.absent() {
		return nil
	}
	r := s.record
	if l, ok := s.value.(*shadowList); ok {
		r.value = l.plain()
	}
	return &r
}

// open readies the shadow for a command on a type, and reports false if it holds another.
func (s *shadow) open(kind rdb.Type) bool {
	if s.value != nil && s.value.kind() == kind {
		return true
	}
	if !s.absent() {
		return false
	}
	s.value = newCollection(kind)
	return true
}

func (s *shadow) suspect(reason string) {
	if s.doubt == "" {
		s.doubt = reason
	}
}

func (s *shadow) suspectElement(name []byte, reason string) {
	if s.doubts == nil {
		s.doubts = map[string]string{}
	}
	s.doubts[string(name)] = reason
}

// reason says why the key is undecided, if it is.
func (s *shadow) reason() string {
	if s.doubt == "" && len(s.doubts) > 0 {
		return slices.Min(slices.Collect(maps.Values(s.doubts)))
	}
	if l, ok := s.value.(*shadowList); ok && s.doubt == "" && l.doubtful > 0 {
		return undecidedDerived
	}
	return s.doubt
}

func (s *shadow) noteNumber(number int64) {
	if len(s.numbers) == 0 || s.numbers[len(s.numbers)-1] != number {
		s.numbers = append(s.numbers, number)
	}
}

func (s *shadow) size() int64 {
	if l, ok := s.value.(*shadowList); ok {
		return l.size()
	}
	return sizeOf(s.value)
}

// copy returns a shadow for a copy of the key, which no chosen command has written.
func (s *shadow) copy() *shadow {
	twin := &shadow{record: s.record, parted: s.parted, doubt: s.doubt, doubts: maps.Clone(s.doubts)}
	if s.value != nil {
		twin.value = s.value.clone()
	}
	return twin
}

func copyOfRecord(r *record) *record {
	if r == nil {
		return nil
	}
	return &record{value: r.value.clone(), expiry: r.expiry, extras: r.extras}
}

// shadowTable has the shadows of one database. A nil one is empty.
type shadowTable struct {
	// flushed has those that no command has named since a flush, so that the next need not visit them.
	recent, flushed map[string]*shadow
}

func (t *shadowTable) len() int {
	if t == nil {
		return 0
	}
	return len(t.recent) + len(t.flushed)
}

func (t *shadowTable) find(name []byte) *shadow {
	if t == nil {
		return nil
	}
	if s := t.flushed[string(name)]; s != nil {
		delete(t.flushed, string(name))
		t.recent[string(name)] = s
	}
	return t.recent[string(name)]
}

func (t *shadowTable) all() iter.Seq2[string, *shadow] {
	return func(yield func(string, *shadow) bool) {
		if t == nil {
			return
		}
		for _, shadows := range []map[string]*shadow{t.recent, t.flushed} {
			for name, s := range shadows {
				if !yield(name, s) {
					return
				}
			}
		}
	}
}

// flush follows a flush that is about to empty db.
func (t *shadowTable) flush(db *database) {
	for name, s := range t.recent {
		if !db.keys.has([]byte(name)) {
			s.suspect(undecidedMissed)
			t.flushed[name] = s
		}
	}
	t.recent = map[string]*shadow{}
}

func (w *writeUndo) shadowOf(k *writtenKey) *shadow { return w.shadows[k.db].find(k.name) }

// setShadow gives a key a shadow. With nil, the real key is right as it is.
func (w *writeUndo) setShadow(k *writtenKey, s *shadow) {
	table := w.shadows[k.db]
	switch {
	case s == nil && table != nil:
		delete(table.recent, string(k.name))
	case s == nil:
	case table == nil:
		w.shadows[k.db] = &shadowTable{recent: map[string]*shadow{string(k.name): s}, flushed: map[string]*shadow{}}
	default:
		table.recent[string(k.name)] = s
	}
}

// shadowOfReal returns the shadow of a key, which starts as a copy of the real one.
func (w *writeUndo) shadowOfReal(k *writtenKey) (*shadow, error) {
	s := w.shadowOf(k)
	if s != nil {
		return s, nil
	}
	s = &shadow{}
	if r := k.real(); r != nil {
		if err := w.undo.ks.reserve(keyOverhead + sizeOf(r.value)); err != nil {
			return nil, err
		}
		s.record = *copyOfRecord(r)
	}
	w.setShadow(k, s)
	return s, nil
}

// An answer is what timestamps can tell.
type answer uint8

const (
	no answer = iota
	maybe
	yes
)

// provesRunOut tells whether a TTL had run out when the present command ran, which was within a second of its timestamp.
func (w *writeUndo) provesRunOut(ttl expiry) answer {
	switch earliest := w.undo.step.Time * 1000; {
	case !ttl.expires(), earliest != 0 && earliest+1000 <= ttl.expiresAt():
		return no
	case earliest != 0 && earliest >= ttl.expiresAt():
		return yes
	}
	return maybe
}

// hasRunOut is provesRunOut, but also knows that a TTL which still runs had not run out then.
func (w *writeUndo) hasRunOut(ttl expiry) answer {
	if proof := w.provesRunOut(ttl); proof != maybe || w.isPast(ttl) {
		return proof
	}
	return no
}

func (w *writeUndo) isPast(ttl expiry) bool {
	return ttl.expires() && ttl.expiresAt() < w.undo.rules.Now
}

// outlasts reports whether the first TTL ends after the second.
func outlasts(a, b expiry) bool {
	return b.expires() && (!a.expires() || a.expiresAt() > b.expiresAt())
}

// oldTTLHasRunOut tells whether a shadow's TTL had run out before the present command. No server has logged that.
func (w *writeUndo) oldTTLHasRunOut(old, actual expiry) answer {
	if old == actual || outlasts(old, actual) {
		return no // The real one had not.
	}
	return w.hasRunOut(old)
}

// age lets a shadow expire, or else what a later command writes to it would be lost with it.
func (e *write) age(k *writtenKey) {
	s := e.shadowOf(k)
	if s == nil {
		return
	}
	switch runOut := e.oldTTLHasRunOut(s.expiry, k.expiry); {
	case runOut == no:
	case runOut == yes || s.absent():
		*s = shadow{parted: true, numbers: s.numbers}
	default:
		s.suspect(undecidedOldTTL)
	}
}
