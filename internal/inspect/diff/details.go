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

// details fills in a change.
type details struct {
	*Change
	most int
}

// add reports whether there was room to list the detail, whose bytes it copies.
func (d *details) add(detail Detail) bool {
	if d.most > 0 && len(d.Details) >= d.most {
		d.Unlisted++
		return false
	}
	detail.Name, detail.Before, detail.After = bytes.Clone(detail.Name), bytes.Clone(detail.Before), bytes.Clone(detail.After)
	d.Details = append(d.Details, detail)
	return true
}

func (d *details) compare(a, b *rdb.Entry) error {
	attributes := func(s *splitter, e *rdb.Entry) error {
		s.attributes(e)
		return nil
	}
	switch {
	case a.Value.Type() != b.Value.Type():
		return d.compareParts(a, b, attributes)
	case a.Value.Type() == rdb.TypeList:
		return errors.Join(d.compareParts(a, b, attributes), d.compareLists(&a.Value, &b.Value))
	}
	return d.compareParts(a, b, (*splitter).split)
}

// compareParts holds hashes of the parts, and the parts themselves only once they are listed.
func (d *details) compareParts(a, b *rdb.Entry, split func(*splitter, *rdb.Entry) error) error {
	var err error
	each := func(e *rdb.Entry, yield func(id uint64, part Part, name, content []byte)) {
		err = errors.Join(err, split(&splitter{yield: func(part Part, name, content []byte) {
			yield(hashName(uint64(part), name), part, name, content)
		}}, e))
	}
	onlyInB := map[uint64]uint64{}
	each(b, func(id uint64, _ Part, _, content []byte) { onlyInB[id] = hashContent(content) })
	listedAt := map[uint64]int{}
	each(a, func(id uint64, part Part, name, content []byte) {
		switch after, inB := onlyInB[id]; {
		case !inB:
			d.add(Detail{Verb: Removed, Part: part, Name: name, Before: content})
		case after != hashContent(content) && d.add(Detail{Verb: Changed, Part: part, Name: name, Before: content}):
			listedAt[id] = len(d.Details) - 1
		}
		delete(onlyInB, id)
	})
	each(b, func(id uint64, part Part, name, content []byte) {
		if i, listed := listedAt[id]; listed {
			d.Details[i].After = bytes.Clone(content)
		} else if _, added := onlyInB[id]; added {
			d.add(Detail{Verb: Added, Part: part, Name: name, After: content})
		}
	})
	return err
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
