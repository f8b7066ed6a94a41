package module

import (
	"crypto/sha256"
	"fmt"
)

// tDigest is a t-digest of RedisBloom.
type tDigest struct {
	compression, min, max, weight float64
	centroids                     []centroid
}

type centroid struct{ mean, weight float64 }

func decodeTDigest(r *reader) Content {
	t := &tDigest{compression: r.float(), min: r.float(), max: r.float()}
	r.uint() // the capacity follows from the compression
	t.centroids = make([]centroid, r.count())
	unmerged := r.uint()
	r.uint() // how often it has merged
	t.weight = r.float() + r.float()
	for i := range t.centroids {
		t.centroids[i].mean = r.float()
	}
	for i := range t.centroids {
		t.centroids[i].weight = r.float()
	}
	// Saving merges all values but a lone one, which survives only as the minimum and maximum.
	if unmerged > 0 && r.require(unmerged == 1 && len(t.centroids) == 0) {
		t.centroids = []centroid{{t.min, t.weight}}
	}
	return t
}

// quantile interpolates between the centres of the centroids. One of weight 1 is an exact value.
func (t *tDigest) quantile(q float64) float64 {
	rank := q * t.weight
	switch {
	case rank < 1:
		return t.min
	case rank > t.weight-1:
		return t.max
	}
	// The rank lies between a known value that ends at from, and one that starts at to.
	from, value, before := 1.0, t.min, 0.0
	between := func(to, next float64) float64 { return value + (next-value)*(rank-from)/(to-from) }
	for _, c := range t.centroids {
		start, end := before+c.weight/2, before+c.weight/2
		if c.weight == 1 {
			start, end = before, before+1
		}
		if rank < start {
			return between(start, c.mean)
		} else if rank < end {
			return c.mean
		}
		from, value, before = end, c.mean, before+c.weight
	}
	if from >= t.weight-1 {
		return t.max
	}
	return between(t.weight-1, t.max)
}

func (t *tDigest) View() View {
	facts := []Fact{{"compression", floatCell(t.compression)}, {"observations", floatCell(t.weight)}}
	for _, point := range []struct {
		name string
		q    float64
	}{{"min", 0}, {"p10", 0.1}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}} {
		value := nullCell
		if len(t.centroids) > 0 {
			value = floatCell(t.quantile(point.q))
		}
		facts = append(facts, Fact{point.name, value})
	}
	return View{Title: "t-digest", Facts: facts, Tables: []Table{tableOf("centroids", []string{"mean", "weight"}, t.centroids, func(c centroid) []Cell {
		return []Cell{floatCell(c.mean), floatCell(c.weight)}
	})}}
}

func (t *tDigest) parts(yield PartFunc) error {
	sum := sha256.Sum256(fmt.Append(nil, t.compression, t.min, t.max, t.centroids))
	yield(PartValue, nil, fmt.Appendf(nil, "t-digest, observations %s, hash %.12x", floatCell(t.weight).Bytes, sum))
	return nil
}
