package keyspace

import (
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

type zsetOperation uint8

const (
	union zsetOperation = iota
	intersection
	difference
)

// zsetInput is a sorted set, or a plain set whose members all score 1. A missing key is an empty set.
type zsetInput struct {
	*members
	weight float64
}

func inputScore(payload []byte) float64 {
	if len(payload) == 0 {
		return 1
	}
	return readScore(payload)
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
		in := zsetInput{&members{}, 1}
		if r := c.db.find(key); r != nil {
			if kind := r.value.kind(); kind != rdb.TypeSet && kind != rdb.TypeSortedSet {
				return errWrongType
			}
			if err := r.decode(); err != nil {
				return err
			}
			in.members = membersOf(r.value)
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
			i := whichWord(args[0], aggregates...)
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

func (a *zsetAlgebra) weigh(in zsetInput, payload []byte) float64 {
	if a.aggregate == "COUNT" {
		return in.weight
	}
	// The conversion forbids a fused multiply-add, which would round differently.
	return float64(inputScore(payload) * in.weight)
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
		for member, payload := range in.all() {
			score := zeroIfNaN(a.weigh(in, payload))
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
	for member, payload := range a.inputs[0].all() {
		total := zeroIfNaN(a.weigh(a.inputs[0], payload))
		for _, in := range a.inputs[1:] {
			payload, found := in.find(member)
			if !found {
				continue members
			}
			total = a.fold(total, a.weigh(in, payload))
		}
		result.set(member, total)
	}
	return result
}

func (a *zsetAlgebra) subtract() *zset {
	result := &zset{}
	for member, payload := range a.inputs[0].all() {
		if !slices.ContainsFunc(a.inputs[1:], func(in zsetInput) bool { return in.seek(member).found }) {
			result.set(member, inputScore(payload))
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
		result := a.compute(operation)
		c.addRange(result, 0, result.len(), left, a.withScores)
		return nil
	}
}
