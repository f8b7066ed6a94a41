package prefix

import (
	"cmp"
	"slices"
)

// Side is one of two data sets.
type Side uint8

// The sides.
const (
	Old Side = iota
	New
)

// Pair is the sums over some keys on each side.
type Pair [2]Totals

// Add adds other to p.
func (p *Pair) Add(other Pair) {
	p[Old].Add(other[Old])
	p[New].Add(other[New])
}

// A Comparison sums the keys of two data sets in one tree. Two trees would be folded in different ways, which would look like change.
type Comparison struct {
	tree *Tree
	// waiting keeps patterns out of the tree for as long as there is room, so that both sides of each go to one place.
	waiting     map[string]*Pair
	overflowed  bool
	waitingText int
	leaves      []Pair
}

// NewComparison returns an empty comparison.
func NewComparison(rules Rules) *Comparison {
	return &Comparison{tree: NewTreeWithLeaves(rules), waiting: map[string]*Pair{}}
}

// Add counts the keys of a batch, and leaves them in it.
func (c *Comparison) Add(b *Batch, side Side) {
	const mostWaiting, mostText = 200_000, 16 << 20
	for _, p := range b.patterns {
		pair := c.waiting[string(b.text[p.start:p.end])]
		if pair == nil {
			pair = new(Pair)
			c.waiting[string(b.text[p.start:p.end])], c.waitingText = pair, c.waitingText+p.end-p.start
		}
		pair[side].Add(p.Totals)
	}
	if len(c.waiting) > mostWaiting || c.waitingText > mostText {
		c.overflowed = true
		c.settle()
	}
}

// settle moves the patterns into the tree, the largest first.
func (c *Comparison) settle() {
	type sum struct {
		pattern string
		Totals
	}
	sums := make([]sum, 0, len(c.waiting))
	for pattern, pair := range c.waiting {
		both := pair[Old]
		both.Add(pair[New])
		sums = append(sums, sum{pattern, both})
	}
	slices.SortFunc(sums, func(a, b sum) int {
		if a.Memory != b.Memory {
			return cmp.Compare(b.Memory, a.Memory)
		}
		return cmp.Compare(a.pattern, b.pattern)
	})
	for _, s := range sums {
		leaf := c.tree.add([]byte(s.pattern), s.Totals)
		if int(leaf) == len(c.leaves) {
			c.leaves = append(c.leaves, Pair{})
		}
		c.leaves[leaf].Add(*c.waiting[s.pattern])
	}
	clear(c.waiting)
	c.waitingText = 0
}

// Compared is a group with its sums on each side.
type Compared struct {
	Prefix string
	Pair
	// Approximate is set if some keys of the prefix, on either side, may be counted elsewhere.
	Approximate bool
	Children    []Compared
}

// Groups returns the top level of the tree, which must get no more keys.
func (c *Comparison) Groups() []Compared {
	c.settle()
	return c.compared(c.tree.Root().Children)
}

func (c *Comparison) compared(groups []Group) []Compared {
	all := make([]Compared, len(groups))
	for i, g := range groups {
		all[i] = Compared{Prefix: g.Prefix, Approximate: g.Approximate && (c.overflowed || len(g.Children) > 0), Children: c.compared(g.Children)}
		g.EachLeaf(func(leaf Leaf) { all[i].Add(c.leaves[leaf]) })
	}
	return all
}
