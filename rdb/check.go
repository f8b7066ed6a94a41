package rdb

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"math"
	"slices"
)

var memberSeed = maphash.MakeSeed()

// Check decodes the whole value and also looks for what makes a server refuse
// it: a member, field, group or consumer that is there twice.
func (v *Value) Check() error {
	if v.encoding == EncodingString && len(v.data) > 0 && v.data[0] != stringLZF && v.tail == nil {
		return nil // its outline is all that there is to check
	}
	if v.tail != nil && v.tail.at == (dropped{}) {
		return nil
	}
	if v.Type() == TypeStream {
		return v.checkStream()
	}
	d := newDecoder(v)
	switch {
	case v.encoding == EncodingString:
		d.writeText(io.Discard)
	case v.encoding == EncodingModule:
		d.onString = func() { d.writeText(io.Discard) }
		d.skipValue(v.encoding)
	case v.Type() == TypeSet && v.encoding != EncodingSetIntset, v.Type() == TypeSortedSet, v.Type() == TypeHash:
		d.checkDistinct(v)
	default:
		d.elements(v, func(*Element) error { return nil })
	}
	return d.close()
}

func (d *decoder) checkDistinct(v *Value) {
	isHash := v.Type() == TypeHash
	name := func(el *Element) []byte {
		if isHash {
			return el.Field
		}
		return el.Data
	}
	ordered, lastScore := encodings[v.encoding].isPacked, math.Inf(-1)
	d.elements(v, func(el *Element) error {
		if ordered && el.Score < lastScore {
			d.fail(errors.New("the scores of a packed sorted set do not ascend"))
		}
		lastScore = el.Score
		d.finder.Add(maphash.Bytes(memberSeed, name(el)))
		return nil
	})
	suspects := d.finder.Repeated()
	if d.err != nil || len(suspects) == 0 {
		return
	}
	if v.tail != nil && v.tail.once != nil { // With 10 million members, chance does this once in 370,000 passes.
		d.stop(&FormatError{Offset: v.offset, Err: fmt.Errorf("the %v holds a member twice, to judge by their hashes", v.Type())})
		return
	}
	slices.Sort(suspects)
	seen := map[string]bool{}
	err := v.Elements(func(el *Element) error {
		if _, suspect := slices.BinarySearch(suspects, maphash.Bytes(memberSeed, name(el))); !suspect {
			return nil
		}
		if seen[string(name(el))] {
			return &FormatError{Offset: v.offset, Err: fmt.Errorf("the %v holds %s twice", v.Type(), quoteKey(name(el)))}
		}
		seen[string(name(el))] = true
		return nil
	})
	if err != nil {
		d.stop(err)
	}
}

func (v *Value) checkStream() error {
	info, err := v.Stream(func(*StreamEntry) error { return nil })
	if err != nil {
		return err
	}
	if err := info.checkGroupNames(); err != nil {
		return &FormatError{Offset: v.offset, Err: err}
	}
	return nil
}

func (info *StreamInfo) checkGroupNames() error {
	seen := map[string]bool{}
	for _, g := range info.Groups {
		if seen[string(g.Name)] {
			return fmt.Errorf("the stream has group %s twice", quoteKey(g.Name))
		}
		seen[string(g.Name)] = true
	}
	return nil
}

// check verifies that each pending ID has exactly one owner. Pending must be sorted.
func (g *StreamGroup) check() error {
	owned := slices.Clone(g.Released)
	seen := map[string]bool{}
	for _, consumer := range g.Consumers {
		if seen[string(consumer.Name)] {
			return fmt.Errorf("group %s has consumer %s twice", quoteKey(g.Name), quoteKey(consumer.Name))
		}
		seen[string(consumer.Name)] = true
		owned = append(owned, consumer.Pending...)
	}
	slices.SortFunc(owned, StreamID.Compare)
	count := len(owned)
	owned = slices.Compact(owned)
	if len(owned) != count || !slices.EqualFunc(owned, g.Pending, func(id StreamID, p PendingEntry) bool { return id == p.ID }) {
		return fmt.Errorf("the pending entries of group %s do not match those of its consumers", quoteKey(g.Name))
	}
	return nil
}

func (s *StreamIdempotency) check() error {
	if s.Duration < 1 || s.Duration > 86400 || s.MaxSize < 1 || s.MaxSize > 10000 {
		return fmt.Errorf("a stream's idempotency duration (%d) or size (%d) is out of range", s.Duration, s.MaxSize)
	}
	return nil
}
