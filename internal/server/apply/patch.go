package apply

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A patch is what step.lua does to one key: a verb, the type that the key must have if it exists, the records for
// the marker, the expiry that the AOF shows and the one that is wanted, and then the verb's own arguments.
type patch []byte

func (p patch) bytes(text []byte) patch {
	return append(binary.BigEndian.AppendUint32(p, uint32(len(text))), text...)
}

func (p patch) text(text string) patch { return p.bytes([]byte(text)) }

func (p patch) number(n int64) patch { return p.text(strconv.FormatInt(n, 10)) }

// optional writes nil as absent.
func (p patch) optional(text []byte) patch {
	if text == nil {
		return p.bytes(nil)
	}
	return append(append(binary.BigEndian.AppendUint32(p, uint32(1+len(text))), '='), text...)
}

func (p patch) list(items [][]byte) patch {
	p = p.number(int64(len(items)))
	for _, item := range items {
		p = p.bytes(item)
	}
	return p
}

func expiryOf(e *rdb.Entry) int64 {
	if e == nil || !e.HasExpiry {
		return 0
	}
	return max(e.ExpiresAt, 1)
}

func newPatch(verb, kind string, marks []byte, change Change) patch {
	var hadExpiry []byte
	if change.Had != nil {
		hadExpiry = strconv.AppendInt(nil, expiryOf(change.Had), 10)
	}
	return patch(nil).text(verb).text(kind).bytes(marks).optional(hadExpiry).number(expiryOf(change.Result))
}

// An element is a string, or a part of a collection. Its value is never nil.
type element struct {
	name, value []byte
	expiry      int64
}

// elementsOf returns none for a nil entry.
func elementsOf(e *rdb.Entry) (all []element, err error) {
	if e == nil {
		return nil, nil
	}
	own := func(text []byte) []byte { return append([]byte{}, text...) }
	err = e.Value.Elements(func(el *rdb.Element) error {
		next := element{value: own(el.Data)}
		switch e.Value.Type() {
		case rdb.TypeHash:
			next.name = own(el.Field)
			if el.HasExpiry {
				next.expiry = max(el.ExpiresAt, 1)
			}
		case rdb.TypeSet:
			next.name, next.value = next.value, []byte{}
		case rdb.TypeSortedSet:
			next.name, next.value = next.value, strconv.AppendFloat(nil, el.Score, 'g', -1, 64)
		case rdb.TypeArray:
			next.name = strconv.AppendUint(nil, el.Index, 10)
		}
		all = append(all, next)
		return nil
	})
	return all, err
}

func (e element) equal(other element) bool {
	return bytes.Equal(e.name, other.name) && bytes.Equal(e.value, other.value) && e.expiry == other.expiry
}

// pieceSize is how many elements one step may change, which holds the server up for some milliseconds.
const pieceSize = 4000

// A patcher makes the patches for one change.
type patcher struct {
	*run
	Change
	marks []byte
	// subject stands for the key in the marker, and mayCount is set if the values of its counters are wanted.
	subject  marker.Subject
	mayCount bool
}

// patches returns several for a large change. Only the last marks the key as done, and the others can be repeated.
func (p *patcher) patches() ([]patch, error) {
	had, want := p.Had, p.Result
	if had == want {
		return []patch{newPatch("same", "", p.marks, p.Change)}, nil
	}
	kind := want
	if kind == nil {
		kind = had
	}
	switch t := kind.Value.Type(); {
	case had != nil && had.Value.Type() != t, t == rdb.TypeArray, t == rdb.TypeModule:
		return p.whole()
	case t == rdb.TypeStream:
		return p.stream()
	}
	old, err := elementsOf(had)
	if err != nil {
		return nil, err
	}
	wanted, err := elementsOf(want)
	if err != nil {
		return nil, err
	}
	switch t := kind.Value.Type(); t {
	case rdb.TypeString:
		return []patch{p.string(slices.Concat(old, []element{{}})[0].value, slices.Concat(wanted, []element{{}})[0].value)}, nil
	case rdb.TypeList:
		return []patch{p.list(old, wanted)}, nil
	default:
		return p.collection(t, old, wanted), nil
	}
}

// way says what to do if the application has written a value since, and amount what to join to it.
func (p *patcher) way(field, had, want []byte, t rdb.Type) (way string, amount []byte) {
	if want == nil {
		return "assign", nil
	}
	how := p.writeKinds.of(p.Name, field, t == rdb.TypeHash)
	if p.idCounters[counterKey{p.DB, reuse.Counter{Key: string(p.Name), Field: string(field), InHash: t == rdb.TypeHash}}] {
		how = counted
	}
	amount, isNumber := difference(had, want, t)
	switch {
	case isNumber && how == counted:
		return "add", amount
	case t == rdb.TypeString && how == appended && bytes.HasSuffix(want, had):
		return "prepend", want[:len(want)-len(had)]
	case t == rdb.TypeString && how == patched && newBits(had, want) != nil:
		return "bits", newBits(had, want)
	case t == rdb.TypeString && bytes.HasPrefix(want, []byte("HYLL")) && !p.job.UndoesWrites:
		return "unite", want
	case isNumber && how != assigned && !p.job.KeepsNewer:
		return "unknown", nil
	}
	return "assign", nil
}

// difference returns what must be added to one number, which may be absent, to give another.
func difference(from, to []byte, t rdb.Type) (_ []byte, ok bool) {
	if from == nil {
		from = []byte("0")
	}
	if t == rdb.TypeSortedSet {
		a, _ := strconv.ParseFloat(string(from), 64)
		b, _ := strconv.ParseFloat(string(to), 64)
		return strconv.AppendFloat(nil, b-a, 'g', -1, 64), !math.IsNaN(b - a)
	}
	a, okA := parseInteger(from)
	b, okB := parseInteger(to)
	return strconv.AppendInt(nil, b-a, 10), okA && okB && (b-a < b) == (a > 0)
}

// newBits returns the bits that one string has beyond another, or nil if it lacks some of that one's.
func newBits(had, want []byte) []byte {
	if len(had) > len(want) {
		return nil
	}
	bits := bytes.Clone(want)
	for i, b := range had {
		if b&^want[i] != 0 {
			return nil
		}
		bits[i] &^= b
	}
	return bits
}

// value appends what both a string and an element have.
func (p *patcher) value(to patch, field, had, want []byte, t rdb.Type) patch {
	way, amount := p.way(field, had, want, t)
	var head []byte
	if rise, isNumber := difference(had, want, t); p.mayCount && isNumber && rise[0] != '-' {
		old, _ := parseInteger(rise)
		subject := p.subject.OfField(string(field))
		head = marker.Record{Kind: marker.Counted, Subject: subject}.Append(nil)[:marker.Size/2]
		counter := rewrite.Counter{Key: p.Key, Old: old}
		if t == rdb.TypeHash {
			counter.Field = append([]byte{}, field...)
		}
		p.counters[subject] = &counter
		if _, seen := p.planned[keyOf(counter)]; !seen {
			p.planned[keyOf(counter)], _ = parseInteger(had)
		}
	}
	return to.optional(had).optional(want).text(way).bytes(amount).bytes(head)
}

func (p *patcher) string(had, want []byte) patch {
	if had != nil && bytes.Equal(had, want) && want != nil {
		return newPatch("same", "string", p.marks, p.Change)
	}
	return p.value(newPatch("string", "string", p.marks, p.Change), nil, had, want, rdb.TypeString)
}

func (p *patcher) collection(t rdb.Type, had, want []element) (patches []patch) {
	old := make(map[string]element, len(had))
	for _, e := range had {
		old[string(e.name)] = e
	}
	var edits []patch
	edit := func(name []byte, had, want element) {
		ifGone := "" // what to do if a TTL that is to be taken back may have removed the field
		switch {
		case had.expiry == 0 || had.expiry == want.expiry || want.value == nil:
		case p.job.Revives:
			ifGone = "set"
		case !p.job.KeepsNewer:
			ifGone = "unknown"
		}
		edits = append(edits, p.value(patch(nil).bytes(name), name, had.value, want.value, t).number(had.expiry).number(want.expiry).text(ifGone))
	}
	for _, e := range want {
		before, found := old[string(e.name)]
		delete(old, string(e.name))
		if !found || !before.equal(e) {
			edit(e.name, before, e)
		}
	}
	for _, e := range had {
		if _, unwanted := old[string(e.name)]; unwanted {
			edit(e.name, e, element{})
		}
	}
	for {
		size, marks := min(len(edits), pieceSize), p.marks
		if size < len(edits) {
			marks = marker.Record{Kind: marker.Piece, Subject: p.subject}.Append(nil)
		}
		patches = append(patches, slices.Concat(newPatch(t.String(), t.String(), marks, p.Change), slices.Concat(edits[:size]...)))
		if edits = edits[size:]; len(edits) == 0 {
			return patches
		}
	}
}

// list finds what to remove, and the runs of elements to put in. Those at an end stay there, whatever has been
// pushed or popped since.
func (p *patcher) list(had, want []element) patch {
	surplus := map[string]int{}
	for _, e := range want {
		surplus[string(e.value)]++
	}
	for _, e := range had {
		surplus[string(e.value)]--
	}
	var places, removed [][]byte
	runs, kept := map[int][][]byte{}, 0 // by the number of kept elements before them
	for i, j := 0, 0; i < len(had) || j < len(want); {
		switch {
		case i < len(had) && j < len(want) && bytes.Equal(had[i].value, want[j].value):
			i, j, kept = i+1, j+1, kept+1
		case j < len(want) && (i == len(had) || surplus[string(want[j].value)] > 0):
			surplus[string(want[j].value)]--
			runs[kept], j = append(runs[kept], want[j].value), j+1
		default:
			surplus[string(had[i].value)]++
			places, removed, i = append(places, strconv.AppendInt(nil, int64(i), 10)), append(removed, had[i].value), i+1
		}
	}
	front, back := runs[0], runs[kept]
	if kept == 0 && p.writeKinds.has(p.Name, pushedLeft) {
		front = nil
	} else if kept == 0 {
		back = nil
	}
	out := newPatch("list", "list", p.marks, p.Change).list(places).list(removed).list(front).list(back)
	for after := 1; after < kept; after++ {
		if run := runs[after]; run != nil {
			out = out.number(int64(after)).list(run)
		}
	}
	return out
}

// whole replaces a key of a kind that is not changed element by element, if the server still has it as the AOF does.
func (p *patcher) whole() ([]patch, error) {
	if p.Had != nil && p.Had.Value.Type() == rdb.TypeStream {
		return nil, p.refuse("a live stream is never replaced")
	}
	dump, err := p.server.primaryOf(p.Name).ask(p.DB, "DUMP", string(p.Name))
	if err != nil {
		return nil, err
	}
	var live *rdb.Entry
	seen := ""
	if !dump.IsNull {
		entry, _, err := rdb.ParseDump(dump.Text)
		if err != nil {
			return nil, fmt.Errorf("the server's %.200q: %w", p.Name, err)
		}
		live, seen = &entry, fmt.Sprintf("%x", sha1.Sum(dump.Text)) // the only hash that a script has
	}
	switch same, err := sameValue(live, p.Had); {
	case err != nil:
		return nil, err
	case same:
	case live != nil && p.Result != nil && live.Value.Type() == rdb.TypeArray && p.Result.Value.Type() == rdb.TypeArray && !p.job.KeepsNewer:
		seen = "only a newer AOF shows how to join the two"
	default:
		return []patch{newPatch("keep", "", p.marks, p.Change)}, nil
	}
	payload, err := p.dump(p.Result)
	return []patch{newPatch("whole", "", p.marks, p.Change).text(seen).bytes(payload)}, err
}

func sameValue(a, b *rdb.Entry) (bool, error) {
	switch {
	case a == nil || b == nil || a.Value.Type() != b.Value.Type():
		return a == b, nil
	case a.Value.Type() == rdb.TypeModule:
		return module.Same(&a.Value, &b.Value)
	}
	x, errA := elementsOf(a)
	y, errB := elementsOf(b)
	if a.Value.Type() != rdb.TypeList {
		for _, all := range [][]element{x, y} {
			slices.SortFunc(all, func(a, b element) int { return bytes.Compare(a.name, b.name) })
		}
	}
	return slices.EqualFunc(x, y, element.equal), cmp.Or(errA, errB)
}

func (p *patcher) refuse(reason string) error {
	return fault.Dataf("%.200q (db %d): %s. Leave it out of the selection, or rescue it with the server stopped", p.Name, p.DB, reason)
}
