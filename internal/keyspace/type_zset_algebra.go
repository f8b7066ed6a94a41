package keyspace

import (
	"errors"
	"iter"
	"math"
	"slices"
)

type zsetOperation uint8

const (
	union zsetOperation = iota
	intersection
	difference
)

// zsetInput is a sorted set, or a plain set whose members all score 1. A missing key is an empty set.
type zsetInput struct {
	sorted *zset
	plain  *set
	weight float64
}

func (in zsetInput) len() int {
	if in.sorted != nil {
		return in.sorted.len()
	}
	return in.plain.len()
}

func (in zsetInput) score(member []byte) (float64, bool) {
	if in.sorted != nil {
		return in.sorted.score(member)
	}
	return 1, in.plain.has(member)
}

func (in zsetInput) all() iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		if in.sorted != nil {
			in.sorted.all()(yield)
		} else {
			in.plain.all()(func(member, _ []byte) bool { return yield(member, 1) })
		}
	}
}

type zsetAlgebra struct {
	inputs []zsetInput
	// aggregate is SUM, MIN, MAX or COUNT.
	aggregate  string
	withScores bool
}

// parse reads "numkeys key... options".
func (a *zsetAlgebra) parse(c *call, args [][]byte, operation zsetOperation) error {
	n, err := parseIntIn(args[0], 1, int64(len(args)-1))
	if err != nil {
		return err
	}
	for _, key := range args[1 : 1+n] {
		in := zsetInput{weight: 1}
		if in.sorted, err = lookup[*zset](c, key); errors.Is(err, errWrongType) {
			in.plain, err = lookup[*set](c, key)
		} else if in.sorted == nil {
			in.plain = &set{}
		}
		if err != nil {
			return err
		}
		a.inputs = append(a.inputs, in)
	}
	aggregates := []string{"SUM", "MIN", "MAX", "COUNT"}
	for args = args[1+n:]; len(args) > 0; args = args[1:] {
		switch {
		case isWord(args[0], "WITHSCORES"):
			a.withScores = true
		case operation != difference && isWord(args[0], "WEIGHTS") && len(args) > len(a.inputs):
			for i := range a.inputs {
				args = args[1:]
				if a.inputs[i].weight, err = parseFloat(args[0]); err != nil {
					return err
				}
			}
		case operation != difference && isWord(args[0], "AGGREGATE") && len(args) > 1:
			args = args[1:]
			i := slices.IndexFunc(aggregates, func(word string) bool { return isWord(args[0], word) })
			if i < 0 {
				return errSyntax
			}
			a.aggregate = aggregates[i]
		default:
			return errSyntax
		}
	}
	return nil
}

func (a *zsetAlgebra) weigh(in zsetInput, score float64) float64 {
	if a.aggregate == "COUNT" {
		return in.weight
	}
	// The conversion forbids a fused multiply-add, which would round differently.
	return float64(score * in.weight)
}

func zeroIfNaN(f float64) float64 {
	if math.IsNaN(f) {
		return 0
	}
	return f
}

// fold combines two scores. The built-in min and max would treat NaN and negative zero differently.
func (a *zsetAlgebra) fold(total, score float64) float64 {
	switch {
	case a.aggregate != "MIN" && a.aggregate != "MAX":
		return zeroIfNaN(total + score)
	case a.aggregate == "MIN" && score < total, a.aggregate == "MAX" && score > total:
		return score
	}
	return total
}

func (a *zsetAlgebra) compute(operation zsetOperation) *zset {
	if operation == difference {
		return a.subtract()
	}
	// Servers go from the smallest input to the largest, and the order of a sum decides its rounding.
	slices.SortStableFunc(a.inputs, func(x, y zsetInput) int { return x.len() - y.len() })
	if operation == intersection {
		return a.intersect()
	}
	result := &zset{}
	for _, in := range a.inputs {
		for member, score := range in.all() {
			score = zeroIfNaN(a.weigh(in, score))
			if total, found := result.score(member); found {
				score = a.fold(total, score)
			}
			result.set(member, score)
		}
	}
	return result
}

func (a *zsetAlgebra) intersect() *zset {
	result := &zset{}
members:
	for member, score := range a.inputs[0].all() {
		total := zeroIfNaN(a.weigh(a.inputs[0], score))
		for _, in := range a.inputs[1:] {
			score, found := in.score(member)
			if !found {
				continue members
			}
			total = a.fold(total, a.weigh(in, score))
		}
		result.set(member, total)
	}
	return result
}

func (a *zsetAlgebra) subtract() *zset {
	result := &zset{}
	for member, score := range a.inputs[0].all() {
		holds := func(in zsetInput) bool {
			_, found := in.score(member)
			return found
		}
		if !slices.ContainsFunc(a.inputs[1:], holds) {
			result.set(member, score)
		}
	}
	return result
}

func storeZsets(operation zsetOperation) func(*call) error {
	return func(c *call) error {
		var a zsetAlgebra
		if err := a.parse(c, c.args[2:], operation); err != nil {
			return err
		}
		if a.withScores {
			return errSyntax
		}
		return c.storeZset(c.args[1], a.compute(operation))
	}
}

func showZsets(operation zsetOperation) func(*call) error {
	return func(c *call) error {
		var a zsetAlgebra
		if err := a.parse(c, c.args[1:], operation); err != nil {
			return err
		}
		return c.replyScored(a.compute(operation).appendSorted(nil), a.withScores)
	}
}
