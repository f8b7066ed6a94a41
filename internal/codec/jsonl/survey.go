package jsonl

import (
	"errors"
	"io"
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

func (r *Reader) need(f rdb.Feature) {
	if r.needs != nil && !slices.Contains(r.needs.features, f) {
		r.needs.features = append(r.needs.features, f)
	}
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
	// Only Valkey's far expiry times are beyond the newest Redis, and a survey does not build those.
	newest, _ := rdb.OldestTarget(rdb.Targets()[0].Version(), rdb.FeatureArrays)
	reader := NewReader(r, newest)
	reader.needs = new(needs)
	for reader.err == nil {
		reader.err = reader.next()
		if !reader.needs.farExpiry {
			continue
		}
		if _, ok := reader.needs.target(); !ok {
			return rdb.Target{}, &LineError{Line: reader.line.number, Err: errors.New(
				"no server holds both a hash field that expires after the year 4199, which takes Valkey, and data that only Redis 8 has")}
		}
	}
	if !errors.Is(reader.err, io.EOF) {
		return rdb.Target{}, reader.err
	}
	target, _ := reader.needs.target()
	return target, nil
}
