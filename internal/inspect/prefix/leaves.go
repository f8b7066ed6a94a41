package prefix

import (
	"maps"
	"slices"
)

// A Leaf is the number of a place in a tree where keys were counted. However the tree is
// folded later, the keys of one leaf stay in one group.
type Leaf uint32

// NewTreeWithLeaves returns an empty tree that can say which keys a group has. It may take 4 more bytes a key.
func NewTreeWithLeaves(rules Rules) *Tree {
	t := NewTree(rules)
	t.numbersLeaves = true
	return t
}

func (t *Tree) leafOf(n *node) Leaf {
	if n.leaves == nil {
		n.leaves = []Leaf{t.leaves}
		t.leaves++
	}
	return n.leaves[0]
}

// Root returns the keys so far as one group, with more children to a group than Groups gives. The tree can get more keys.
func (t *Tree) Root() Group {
	frozen := &Tree{root: *t.root.clone()}
	return Group{Totals: t.root.Totals, Children: frozen.groups(&frozen.root, "", false, firstFanOut)}
}

func (n *node) clone() *node {
	clone := *n
	clone.leaves, clone.children = slices.Clip(n.leaves), maps.Clone(n.children)
	for name, child := range n.children {
		clone.children[name] = child.clone()
	}
	return &clone
}

// EachLeaf calls yield for the leaves that the group's keys were counted in.
func (g *Group) EachLeaf(yield func(Leaf)) {
	for _, leaf := range g.leaves {
		yield(leaf)
	}
	for i := range g.Children {
		g.Children[i].EachLeaf(yield)
	}
}
