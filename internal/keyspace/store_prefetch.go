package keyspace

import (
	"github.com/rdbtool/rdbtool/internal/base/prefetch"
	"github.com/rdbtool/rdbtool/internal/command"
)

// A command on a large keyspace would spend most of its time waiting for memory: from the index to the
// block, and for a large key on to its record, its value and an element, each read depends on the one
// before. Warm takes each of those steps for many commands before the next step, so that the processor
// waits for them all at once.

// WarmWindow is how many commands Warm looks at.
const WarmWindow = 64

const (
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
	hint, element := Hint{db: int32(db), key: hashKey(args[1])}, args[min(2, len(args)-1)]
	if name := args[0]; len(name) > 0 && command.Upper(name[0]) == 'Z' {
		element = args[len(args)-1] // after its score
	}
	if len(element) <= longestElement {
		hint.element = hashName(element)
	}
	return hint
}

// trail is how far Warm has followed one key.
type trail struct {
	Hint
	keys   *keyTable
	block  block
	open   *openKey
	inside *dict[struct{}]
}

// Warm brings into the processor's cache what the next commands are likely to need. It changes no data,
// and a wrong guess costs only time.
func (ks *Keyspace) Warm(hints []Hint) {
	var room [WarmWindow]trail
	n, db := 0, ks.logged.db
	for _, hint := range hints[:min(len(hints), WarmWindow)] {
		if db == nil || db.number != int(hint.db) {
			db = ks.databases[int(hint.db)]
		}
		if db != nil && hint.key != 0 && db.keys.len() > fitsCache {
			room[n].Hint, room[n].keys = hint, db.keys
			prefetch.Value(&db.keys.index.slots[db.keys.index.home(hint.key)])
			n++
		}
	}
	for i := range room[:n] {
		t := &room[i]
		x := &t.keys.index
		if i := x.seek(t.key, x.home(t.key)); i >= 0 {
			t.startAt(x.slots[i].at)
		}
	}
	warmElements(warmRecords(warmBlocks(room[:n])))
}

func (t *trail) startAt(a address) {
	t.block = t.keys.blocks.at(a)
	prefetch.Slice(t.block[:blockHead])
}

// warmInTurn is Warm for one who reads at most WarmWindow keys whole.
func (t *keyTable) warmInTurn(blocks []numberedBlock) {
	var room [WarmWindow]trail
	for i, b := range blocks {
		room[i].keys = t
		room[i].startAt(b.at)
	}
	warmRecords(warmBlocks(room[:len(blocks)]))
}

// warmBlocks returns the trails that go on to a record.
func warmBlocks(trails []trail) []trail {
	open := trails[:0]
	for i := range trails {
		t := &trails[i]
		b := t.block
		if b == nil {
			continue
		}
		prefetch.Slice(b[:min(b.end(), warmBytes)])
		if b.form() == formOpen {
			t.open = &t.keys.open[b.word()]
			prefetch.Value(t.open)
			open = append(open, *t)
		}
	}
	return open
}

// warmRecords returns the trails that go on to an element.
func warmRecords(trails []trail) []trail {
	for i := range trails {
		prefetch.Value(trails[i].open.record)
	}
	large := trails[:0]
	for _, t := range trails {
		t.inside = warmValue(t.open.record.value)
		if t.inside != nil {
			large = append(large, t)
		}
	}
	return large
}

func warmElements(trails []trail) {
	for _, t := range trails {
		t.inside.warmIndex(t.element)
	}
	for _, t := range trails {
		prefetch.Value(t.inside.candidate(t.element))
	}
	for _, t := range trails {
		t.inside.warmName(t.element)
	}
}
