package diff

import (
	"context"

	"github.com/rdbtool/rdbtool/internal/base/spill"
	"github.com/rdbtool/rdbtool/internal/pipeline"
)

// A difference starts with its sort, and goes on with an outline.
const (
	// onOneSide has no more.
	onOneSide byte = iota
	// otherExpiry has the outline of the second source too.
	otherExpiry
	// otherValue has a value. There is one for each source.
	otherValue
)

// match compares the notes of each identity. It records what they tell in full, and marks the other entries as wanted.
func (c *comparison) match(ctx context.Context) (valuesDiffer bool, err error) {
	c.wanted = [2]*pipeline.Marks{pipeline.NewMarks(c.ends[first]), pipeline.NewMarks(c.ends[second])}
	var matchers []*matcher
	err = spill.Reduce(ctx, &c.notes, func() spill.Reducer[pairOfNotes] {
		m := &matcher{comparison: c, out: c.differences.NewWriter()}
		matchers = append(matchers, m)
		return m
	})
	if err != nil {
		return false, err
	}
	var earliest repeat
	for _, m := range matchers {
		c.totals.Same += m.same
		valuesDiffer = valuesDiffer || m.valuesDiffer
		if m.repeat.err != nil && earliest.follows(&m.repeat.note) {
			earliest = m.repeat
		}
	}
	if earliest.err != nil {
		return false, earliest.err
	}
	return valuesDiffer, c.differences.Flush()
}

type pairOfNotes struct {
	notes [2]note
	has   [2]bool
}

// A repeat is an entry whose identity its source has had before.
type repeat struct {
	note
	err *RepeatError
}

// follows reports whether there is no repeat yet, or it was read after n.
func (r *repeat) follows(n *note) bool {
	return r.err == nil || n.side < r.side || n.side == r.side && n.position < r.position
}

type matcher struct {
	*comparison
	out          *spill.Writer
	payload      []byte
	same         int64
	valuesDiffer bool
	repeat       repeat
}

func (m *matcher) Add(pair *pairOfNotes, identity, payload []byte) {
	var n note
	n.parse(payload)
	if pair.has[n.side] && m.repeat.follows(&n) {
		_, db, name := pipeline.ParseIdentity(identity)
		m.repeat = repeat{n, &RepeatError{Source: m.sources[n.side].Name, DB: db, Name: string(name)}}
	}
	pair.notes[n.side], pair.has[n.side] = n, true
}

func (m *matcher) End(pair *pairOfNotes, identity []byte) error {
	switch a, b := &pair.notes[first], &pair.notes[second]; {
	case !pair.has[second]:
		m.payload = a.outline.append(append(m.payload[:0], onOneSide))
	case !pair.has[first]:
		m.payload = b.outline.append(append(m.payload[:0], onOneSide))
	case a.content != b.content:
		m.wanted[first].Set(a.position, identity)
		m.wanted[second].Set(b.position, identity)
		m.valuesDiffer = true
		return nil
	case a.hasExpiry != b.hasExpiry || a.expiresAt != b.expiresAt:
		m.payload = b.outline.append(a.outline.append(append(m.payload[:0], otherExpiry)))
	default:
		m.same++
		return nil
	}
	return m.out.Add(identity, m.payload)
}
