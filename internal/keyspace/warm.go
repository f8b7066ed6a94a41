package keyspace

import "github.com/rdbtool/rdbtool/internal/prefetch"

// A command on a large keyspace would spend most of its time waiting for memory: from the index to the
// key, its record, its value and an element, each read depends on the one before. So each of those steps
// is asked for some commands ahead, and the memory arrives while the commands between are applied.

const (
	// stride is the number of commands from one step to the next.
	stride    = 4
	warmSteps = 7
	// WarmAhead is how many commands before its turn a command should be shown to Warm.
	WarmAhead = stride * warmSteps

	// fitsCache is a number of keys that need no warming.
	fitsCache = 1000
	// warmBytes is how much of a value is asked for. Past that, the processor sees the pattern itself.
	warmBytes = 1024
	// longestElement keeps the hint of a command from hashing a long value.
	longestElement = 48
)

// Hint says what a command is likely to read. The zero value says nothing.
type Hint struct {
	db           int32
	key, element uint32
}

// NewHint returns the hint for a command in a database. It is safe for concurrent use.
func NewHint(db int, args [][]byte) Hint {
	if len(args) < 2 {
		return Hint{}
	}
	hint, element := Hint{db: int32(db), key: hashName(args[1])}, args[min(2, len(args)-1)]
	if name := args[0]; len(name) > 0 && upper(name[0]) == 'Z' {
		element = args[len(args)-1] // after its score
	}
	if len(element) <= longestElement {
		hint.element = hashName(element)
	}
	return hint
}

// warmer follows the commands that were last hinted at.
type warmer struct {
	trails [32]trail
	next   uint
}

// trail is how far Warm has followed one command. Commands run meanwhile, so any of it may be out of date.
type trail struct {
	Hint
	keys   *dict[*record]
	item   *dictItem[*record]
	record *record
	inside *dict[struct{}]
	queue  *deque
}

// ago returns the trail that is due for a step.
func (w *warmer) ago(steps uint) *trail { return &w.trails[(w.next-steps*stride)%uint(len(w.trails))] }

// Warm takes the hint of a command that will be applied after WarmAhead others. It changes no data,
// and a wrong guess costs only time.
func (ks *Keyspace) Warm(hint Hint) {
	w, db := &ks.warmer, ks.logged.db
	if db.number != int(hint.db) {
		db = ks.databases[int(hint.db)]
	}
	w.next++
	t := w.ago(0)
	*t = trail{Hint: hint}
	if db != nil && hint.key != 0 && db.keys.len() > fitsCache {
		t.keys = &db.keys
		t.keys.warmIndex(t.key)
	}
	if t = w.ago(1); t.keys != nil {
		t.item = t.keys.candidate(t.key)
		prefetch.Value(t.item)
	}
	if t = w.ago(2); t.item != nil {
		t.keys.names.warm(t.item.name)
		t.record = t.item.value
		prefetch.Value(t.record)
	}
	if t = w.ago(3); t.record != nil {
		t.warmValue()
	}
	if t = w.ago(4); t.inside != nil {
		t.inside.warmIndex(t.element)
	} else if q := t.queue; q != nil && q.n > 0 {
		prefetch.Value(q.slot(0))
		prefetch.Value(q.slot(q.n - 1))
		q.elements.warm(ref(len(q.elements.data) - 1))
	}
	if t = w.ago(5); t.inside != nil {
		prefetch.Value(t.inside.candidate(t.element))
	}
	if t = w.ago(6); t.inside != nil {
		if item := t.inside.candidate(t.element); item != nil {
			t.inside.names.warm(item.name)
		}
	}
}

func (t *trail) warmValue() {
	var data []byte
	switch value := t.record.value.(type) {
	case *str:
		data = value.data
	case *list:
		data, t.queue = value.packed, value.long
	case *set:
		data, t.inside = value.packed, value.indexed
	case *hash:
		data, t.inside = value.fields.packed, value.fields.indexed
	case *zset:
		data, t.inside = value.scores.packed, value.scores.indexed
	case *encoded:
		prefetch.Value(value)
	}
	switch {
	case t.inside != nil:
		prefetch.Value(t.inside)
	case t.queue != nil:
		prefetch.Value(t.queue)
	default:
		prefetch.Bytes(data[:min(cap(data), warmBytes)])
	}
}

func (d *dict[V]) warmIndex(hash uint32) {
	if d.index != nil {
		prefetch.Value(&d.index[hash&uint32(len(d.index)-1)])
	}
}

// candidate returns the item that the index most likely has for a hash, or nil. It reads no item.
func (d *dict[V]) candidate(hash uint32) *dictItem[V] {
	if d.index == nil {
		return nil
	}
	mask := uint32(len(d.index) - 1)
	for slot := hash & mask; d.index[slot] != 0; slot = (slot + 1) & mask {
		if entry := d.index[slot]; entry^hash <= mask {
			return &d.items[entry&mask-1]
		}
	}
	return nil
}

// warm asks for the start of a string, which may be gone.
func (a *arena) warm(at ref) {
	const usualString = 24
	if end := len(a.data); int(at) < end {
		prefetch.Bytes(a.data[at:min(int(at)+usualString, end)])
	}
}
