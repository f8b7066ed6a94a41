package diff

import (
	"bytes"
	"errors"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/rdb"
)

// Detail is one difference inside an entry.
type Detail struct {
	Verb Verb
	Part Part
	// Name is that of the member, field or group, or an index or ID, where a key has many such parts.
	Name []byte
	// Before and After are nil where the part is absent or, like a member of a set, is only a name.
	Before, After []byte
}

// details fills in one change after another.
type details struct {
	*Change
	most int
	// list and text are blocks that many changes share, and never used again.
	list []Detail
	text []byte

	parts    splitter
	partsOfB map[uint64]partOfB
	// unfinished counts those that a last look at the second entry must list or fill in.
	unfinished int
	// These are methods, bound once since that allocates.
	indexPart, matchPart, finishPart func(part Part, name, content []byte)
}

func newDetails(most int) *details {
	d := &details{most: most}
	d.indexPart, d.matchPart, d.finishPart = d.index, d.match, d.finish
	return d
}

func (d *details) begin(c *Change) { d.Change, d.list = c, d.list[len(d.list):] }

// keep returns a copy of b, which is nil only if b is.
func (d *details) keep(b []byte) []byte {
	const blockSize = 32 << 10
	if len(b) == 0 || len(b) > blockSize/4 {
		return bytes.Clone(b)
	}
	if len(b) > cap(d.text)-len(d.text) {
		d.text = make([]byte, 0, blockSize)
	}
	d.text = append(d.text, b...)
	return slices.Clip(d.text[len(d.text)-len(b):])
}

// add reports whether there was room to list the detail, whose bytes it copies.
func (d *details) add(detail Detail) bool {
	const blockLen = 256
	if d.most > 0 && len(d.Details) >= d.most {
		d.Unlisted++
		return false
	}
	if len(d.list) == cap(d.list) {
		d.list = append(make([]Detail, 0, 2*len(d.list)+blockLen), d.list...)
	}
	d.list = append(d.list, Detail{detail.Verb, detail.Part, d.keep(detail.Name), d.keep(detail.Before), d.keep(detail.After)})
	d.Details = slices.Clip(d.list)
	return true
}

func (d *details) compareExpiry(a, b *outline) {
	var before, after [len("-9223372036854775808")]byte
	d.add(Detail{Verb: Changed, Part: PartExpiry})
	detail := &d.Details[0]
	if a.hasExpiry {
		detail.Before = d.keep(strconv.AppendInt(before[:0], a.expiresAt, 10))
	} else {
		detail.Verb = Added
	}
	if b.hasExpiry {
		detail.After = d.keep(strconv.AppendInt(after[:0], b.expiresAt, 10))
	} else {
		detail.Verb = Removed
	}
}

func splitAttributes(s *splitter, e *rdb.Entry) error {
	s.attributes(e)
	return nil
}

func (d *details) compare(a, b *rdb.Entry) error {
	switch {
	case a.Value.Type() != b.Value.Type():
		return d.compareParts(a, b, splitAttributes)
	case a.Value.Type() == rdb.TypeList:
		return errors.Join(d.compareParts(a, b, splitAttributes), d.compareLists(&a.Value, &b.Value))
	}
	return d.compareParts(a, b, (*splitter).split)
}

// The fate of a part of the second entry, unless it is the index of its detail.
const onlyInB, inBoth = -1, -2

type partOfB struct {
	content uint64
	fate    int
}

// compareParts holds hashes of the parts, and the parts themselves only once they are listed.
func (d *details) compareParts(a, b *rdb.Entry, split func(*splitter, *rdb.Entry) error) error {
	d.partsOfB = emptied(d.partsOfB)
	d.parts.yield = d.indexPart
	errB := split(&d.parts, b)
	d.unfinished, d.parts.yield = len(d.partsOfB), d.matchPart
	if err := errors.Join(errB, split(&d.parts, a)); err != nil || d.unfinished == 0 {
		return err
	}
	d.parts.yield = d.finishPart
	return split(&d.parts, b)
}

// emptied returns an empty map, which is the same one unless that would be slow to clear.
func emptied[V any](m map[uint64]V) map[uint64]V {
	const small = 256
	if m == nil || len(m) > small {
		return map[uint64]V{}
	}
	clear(m)
	return m
}

func (d *details) index(part Part, name, content []byte) {
	d.partsOfB[hashName(uint64(part), name)] = partOfB{hashContent(content), onlyInB}
}

func (d *details) match(part Part, name, content []byte) {
	id := hashName(uint64(part), name)
	other, found := d.partsOfB[id]
	switch {
	case !found || other.fate != onlyInB:
		d.add(Detail{Verb: Removed, Part: part, Name: name, Before: content})
	case other.content != hashContent(content) && d.add(Detail{Verb: Changed, Part: part, Name: name, Before: content}):
		d.partsOfB[id] = partOfB{fate: len(d.Details) - 1}
	default:
		d.partsOfB[id] = partOfB{fate: inBoth}
		d.unfinished--
	}
}

func (d *details) finish(part Part, name, content []byte) {
	switch fate := d.partsOfB[hashName(uint64(part), name)].fate; fate {
	case inBoth:
	case onlyInB:
		d.add(Detail{Verb: Added, Part: part, Name: name, After: content})
	default:
		d.Details[fate].After = d.keep(content)
	}
}

// compareLists names the items that one list has more of, each by its index in
// that list, so that one push or pop is one detail and does not shift the rest.
func (d *details) compareLists(a, b *rdb.Value) error {
	inA, errA := hashItems(a)
	inB, errB := hashItems(b)
	start := 0
	for len(inA) > 0 && len(inB) > 0 && inA[0] == inB[0] {
		start, inA, inB = start+1, inA[1:], inB[1:]
	}
	for len(inA) > 0 && len(inB) > 0 && inA[len(inA)-1] == inB[len(inB)-1] {
		inA, inB = inA[:len(inA)-1], inB[:len(inB)-1]
	}
	surplus := map[uint64]int{}
	for _, h := range inA {
		surplus[h]++
	}
	for _, h := range inB {
		surplus[h]--
	}
	// A queue loses its first items and gains at the end, so among equal items blame those.
	removed, added := make([]bool, len(inA)), make([]bool, len(inB))
	for i, h := range inA {
		if removed[i] = surplus[h] > 0; removed[i] {
			surplus[h]--
		}
	}
	for i := len(inB) - 1; i >= 0; i-- {
		if added[i] = surplus[inB[i]] < 0; added[i] {
			surplus[inB[i]]++
		}
	}
	if !slices.Equal(without(inA, removed), without(inB, added)) {
		d.add(Detail{Verb: Changed, Part: PartOrder})
	}
	return errors.Join(errA, errB, d.listItems(a, Removed, start, removed), d.listItems(b, Added, start, added))
}

func hashItems(v *rdb.Value) (hashes []uint64, err error) {
	const usualItems = 32
	hashes = make([]uint64, 0, usualItems)
	err = v.Elements(func(el *rdb.Element) error {
		hashes = append(hashes, hashContent(el.Data))
		return nil
	})
	return hashes, err
}

// without drops the marked hashes, in place.
func without(hashes []uint64, marked []bool) []uint64 {
	kept := hashes[:0]
	for i, h := range hashes {
		if !marked[i] {
			kept = append(kept, h)
		}
	}
	return kept
}

// listItems adds a detail for each marked item. The marks begin at index start.
func (d *details) listItems(v *rdb.Value, verb Verb, start int, marked []bool) error {
	if !slices.Contains(marked, true) {
		return nil
	}
	index := -1
	return v.Elements(func(el *rdb.Element) error {
		if index++; index < start || index >= start+len(marked) || !marked[index-start] {
			return nil
		}
		detail := Detail{Verb: verb, Part: PartItem, Name: strconv.AppendInt(nil, int64(index), 10), Before: el.Data}
		if verb == Added {
			detail.Before, detail.After = nil, el.Data
		}
		d.add(detail)
		return nil
	})
}
