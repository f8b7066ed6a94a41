package reuse

import (
	"cmp"
	"maps"
	"slices"
)

// A Census finds reused IDs by names alone, for the writes that no AOF shows. Give it the names that are
// in use again, and then all that were lost. The zero value is ready.
type Census struct{ prefixes map[string]*idRange }

// An idRange has the highest ID of a prefix among the lost names, and among those that are in use again.
type idRange struct{ lost, again int64 }

// Again notes a lost name that is in use again.
func (c *Census) Again(name []byte) {
	for n := range Numbers(name) {
		r := c.prefixes[string(name[:n.Start])]
		if r == nil {
			r = new(idRange)
			if c.prefixes == nil {
				c.prefixes = map[string]*idRange{}
			}
			c.prefixes[string(name[:n.Start])] = r
		}
		r.again = max(r.again, n.Value)
	}
}

// IsEmpty reports whether no name with a number is in use again.
func (c *Census) IsEmpty() bool { return len(c.prefixes) == 0 }

// Lost notes a lost name.
func (c *Census) Lost(name []byte) {
	for n := range Numbers(name) {
		if r := c.prefixes[string(name[:n.Start])]; r != nil {
			r.lost = max(r.lost, n.Value)
		}
	}
}

// Suspects returns the prefixes whose IDs reach about as far as one of the counters did, on both sides.
func (c *Census) Suspects(counters []Restart) (suspects []Suspect) {
	near := neighbours[Restart]{}
	for _, numbered := range []bool{false, true} {
		for _, counter := range counters {
			if counter.IsNumbered() == numbered {
				near.add(counter.Key, counter)
			}
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(c.prefixes)) {
		ids := c.prefixes[prefix]
		counter, found := closest(near, prefix, func(r Restart) bool {
			named := r.isBeside(prefix) || !r.IsNumbered() && r.Old <= 2*ids.lost
			return named && ids.lost <= r.Old && ids.again > 0 && ids.again <= r.New && 2*ids.again >= min(ids.lost, r.New)
		})
		if found {
			suspects = append(suspects, Suspect{Restart: counter, Prefix: prefix})
		}
	}
	return suspects
}

// closest returns the lowest of the counters that fit, from the narrowest namespace of a prefix that has any.
func closest(near neighbours[Restart], prefix string, fits func(Restart) bool) (_ Restart, found bool) {
	for _, space := range namespaces(prefix) {
		fitting := slices.DeleteFunc(slices.Clone(near[space]), func(r Restart) bool { return r.belongsToObject(prefix) || !fits(r) })
		if len(fitting) > 0 {
			return slices.MinFunc(fitting, func(a, b Restart) int { return cmp.Compare(a.Old, b.Old) }), true
		}
	}
	return Restart{}, false
}
