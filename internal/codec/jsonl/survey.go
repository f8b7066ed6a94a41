package jsonl

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// needs is what the lines so far ask of a server.
type needs struct {
	features []rdb.Feature
	// activeTimes is set if a consumer has the clock that came with Redis 7.2.
	activeTimes bool
	// farExpiry is set if a field expires later than Redis allows.
	farExpiry bool
	// preferred holds the server that a stream's "layout" names, if any does.
	preferred []rdb.Target
}

func (p *parser) need(f rdb.Feature) {
	if p.needs != nil && !slices.Contains(p.needs.features, f) {
		p.needs.features = append(p.needs.features, f)
	}
}

// add takes on the needs of later lines, unless no server would meet them all.
func (n *needs) add(later *needs) bool {
	all := needs{slices.Concat(n.features, later.features), n.activeTimes || later.activeTimes, n.farExpiry || later.farExpiry, n.preferred}
	slices.Sort(all.features)
	all.features = slices.Compact(all.features)
	if later.preferred != nil {
		all.preferred = later.preferred
	}
	if !all.canBeMet() {
		return false
	}
	*n = all
	return true
}

func (n *needs) canBeMet() bool {
	if !n.farExpiry {
		return true
	}
	_, ok := n.target()
	return ok
}

// target returns the oldest server that meets the needs, preferring Redis.
func (n *needs) target() (rdb.Target, bool) {
	for _, t := range append(n.preferred, rdb.Targets()...) {
		lacks := func(f rdb.Feature) bool { return !t.Has(f) }
		switch {
		case slices.ContainsFunc(n.features, lacks):
		case n.activeTimes && !t.Version().Holds(rdb.EncodingStream3):
		case n.farExpiry && t.Fork() == rdb.Redis:
		default:
			return t, true
		}
	}
	return rdb.Target{}, false
}

// Survey reads all of r, and returns the oldest server that holds its data.
func Survey(r io.Reader) (rdb.Target, error) {
	guess, err := survey(r, math.MaxInt)
	return guess.Target, err
}

// A Guess is what the first lines say of the server that holds them all.
type Guess struct {
	Target rdb.Target
	// IsSure is set if there were no more lines.
	IsSure bool
	needs  needs
}

// ErrWrongGuess ends a reader whose lines are for another server than was guessed.
var ErrWrongGuess = errors.New("the lines are for another server than their start suggests")

// SurveyStart is [Survey] for a few megabytes.
func SurveyStart(r io.Reader) (Guess, error) {
	const batches = 16
	return survey(r, batches)
}

// NewReader returns a reader that comes to the end of the lines only if [Survey] would find the same target.
func (g Guess) NewReader(r io.Reader) *Reader {
	reader := NewReader(r, g.Target)
	if !g.IsSure {
		g.needs.features = slices.Clone(g.needs.features)
		reader.inOrder.needs = &g.needs
	}
	return reader
}

func survey(r io.Reader, batches int) (g Guess, err error) {
	// Only Valkey's far expiry times are beyond the newest Redis, and a survey does not build those.
	newest, _ := rdb.OldestTarget(rdb.Targets()[0].Version(), rdb.FeatureArrays)
	reader := NewReader(r, newest)
	reader.inOrder.needs, reader.inOrder.surveys = &g.needs, true
	for none := new(rdb.Batch); reader.err == nil && batches > 0; batches-- {
		reader.advance(none)
	}
	g.IsSure = errors.Is(reader.err, io.EOF)
	if reader.err != nil && !g.IsSure {
		return Guess{}, reader.err
	}
	g.Target, _ = g.needs.target()
	return g, nil
}
