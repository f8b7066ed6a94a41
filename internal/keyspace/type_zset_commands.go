package keyspace

import "math"

type zaddOptions struct {
	expiryCondition
	ch, incr bool
}

// parseZaddOptions also returns the arguments after the options.
func parseZaddOptions(args [][]byte) (o zaddOptions, rest [][]byte) {
	for ; len(args) > 0; args = args[1:] {
		switch word := args[0]; {
		case o.take(word):
		case isWord(word, "CH"):
			o.ch = true
		case isWord(word, "INCR"):
			o.incr = true
		default:
			return o, args
		}
	}
	return o, nil
}

func zaddCommand(c *call) error {
	o, pairs := parseZaddOptions(c.args[2:])
	if len(pairs) == 0 || len(pairs)%2 != 0 || o.contradictory() || o.incr && len(pairs) > 2 {
		return errSyntax
	}
	return c.addScored(pairs, o)
}

func zincrby(c *call) error { return c.addScored(c.args[2:], zaddOptions{incr: true}) }

func (c *call) addScored(pairs [][]byte, o zaddOptions) error {
	scores := make([]float64, 0, 8)
	for i := 0; i < len(pairs); i += 2 {
		score, err := parseFloat(pairs[i])
		if err != nil {
			return err
		}
		scores = append(scores, score)
	}
	z, err := lookupOrCreate[zset](c, c.args[1])
	if err != nil {
		return err
	}
	z.large = z.large || len(scores) > compactZsetLen
	counted, skipped := 0, false
	for i, score := range scores {
		member := pairs[2*i+1]
		s, old := z.scores.seek(member), 0.0
		exists := s.found
		if exists {
			old = readScore(s.payload)
		}
		if exists && o.incr && !o.nx {
			if score += old; math.IsNaN(score) {
				return errNotFloat
			}
		}
		scores[i] = score
		skipped = !exists && o.xx || exists && (o.nx || o.gt && score <= old || o.lt && score >= old)
		if skipped || exists && score == old {
			continue
		}
		z.setAt(&s, member, score)
		if score == 0 && math.Signbit(score) {
			z.set(member, c.storedScore(z, score))
		}
		if !exists || o.ch {
			counted++
		}
	}
	c.dropIfEmpty(c.args[1], z)
	switch {
	case !o.incr:
		return c.replyCount(counted)
	case skipped:
		return c.replyNil()
	}
	c.addScore(scores[0])
	return nil
}

func zpop(from side) func(*call) error {
	return func(c *call) error {
		count, err := popCount(c.args)
		if err != nil {
			return err
		}
		z, err := lookup[*zset](c, c.args[1])
		if z == nil {
			return c.replyEmptyOr(err)
		}
		first, last := from.span(int(min(count, int64(z.len()))), z.len())
		c.addRange(z, first, last, from, true)
		z.removeRanks(first, last)
		c.dropIfEmpty(c.args[1], z)
		return nil
	}
}

func zscore(c *call, z *zset, member []byte) {
	if score, found := z.score(member); found {
		c.addScore(score)
	} else {
		c.addNil()
	}
}

func zrank(from side) func(*call) error {
	return reading(func(c *call, z *zset) error {
		if len(c.args) > 3 { // WITHSCORE is newer than any server that logs scripts.
			return errArity
		}
		score, found := z.score(c.args[2])
		if !found {
			return c.replyNil()
		}
		rank := z.search(func(item scored) bool { return compareScored(item, scored{score, c.args[2]}) >= 0 })
		return c.replyCount(from.position(rank, z.len()))
	})
}
