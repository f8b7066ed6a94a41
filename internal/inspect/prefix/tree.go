// Package prefix groups keys into a tree of name patterns, such as user:*:cart, in bounded memory.
//
// Ids are recognised in two ways. Some look like ids: numbers, UUIDs, hashes. Others, such as user
// names, show by their number: where a prefix has many small children, they are folded into one.
package prefix

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"
)

// Totals are the sums over some keys.
type Totals struct {
	Keys    int64 `json:"keys"`
	Memory  int64 `json:"memory_bytes"`
	WithTTL int64 `json:"with_ttl"`
}

// Add adds other to t.
func (t *Totals) Add(other Totals) {
	t.Keys += other.Keys
	t.Memory += other.Memory
	t.WithTTL += other.WithTTL
}

const (
	mostNodes = 30000
	// A node is folded when it has more than firstFanOut children, or fewer once the tree has been full.
	firstFanOut = 512
	// Under a folded node, a name earns a node by this many keys or bytes.
	admitKeys, admitBytes = 32, 1 << 20
	// A child is small with up to smallKeys keys, and a group is that many small children.
	smallKeys, group = 8, 16
	mostShown        = 40
)

// Tree sums keys by prefix.
type Tree struct {
	rules  Rules
	root   node
	nodes  int
	fanOut int
	// numbersLeaves is set if leaves counts the numbers given out.
	numbersLeaves bool
	leaves        Leaf
	// candidates finds the frequent among names that have no node, by a majority vote in each cell.
	candidates [4096]struct {
		hash  uint64
		votes int64
	}
}

type node struct {
	Totals
	name      string // with the separator that ends it
	separator string
	children  map[string]*node
	// folded is set once named children have gone into a wildcard.
	folded bool
	// partial is set if some keys with this name may be under a wildcard.
	partial bool
	// leaves are the node's own number and those of the nodes that were merged into it.
	leaves []Leaf
}

// NewTree returns an empty tree.
func NewTree(rules Rules) *Tree { return &Tree{rules: rules, fanOut: firstFanOut} }

func (t *Tree) add(pattern []byte, totals Totals) (leaf Leaf) {
	separator, n := t.rules.separatorOf(pattern), &t.root
	n.Add(totals)
	for depth, read := 0, 0; depth < t.rules.Depth; depth++ {
		if len(n.children) > t.fanOut {
			t.fold(n, t.fanOut/4)
		}
		name, ending := pattern[read:], separator[:0]
		if i := bytes.Index(name, separator); i >= 0 {
			name, ending = name[:i+len(separator)], separator
		}
		read += len(name)
		child := n.children[string(name)]
		if child == nil && n.folded && !t.admits(pattern[:read], totals) {
			var room [8]byte
			name = append(append(room[:0], wildcard), ending...)
			child = n.children[string(name)]
		}
		if child == nil {
			child = t.newChild(n, string(name), string(ending))
		}
		child.Add(totals)
		n = child
		if len(ending) == 0 {
			break
		}
	}
	if t.numbersLeaves {
		leaf = t.leafOf(n)
	}
	for t.nodes > mostNodes {
		t.fanOut /= 2
		t.narrow(&t.root)
	}
	return leaf
}

func (t *Tree) admits(prefix []byte, totals Totals) bool {
	hash := xxh3.Hash(prefix)
	cell := &t.candidates[hash%uint64(len(t.candidates))]
	if cell.hash == hash {
		cell.votes += totals.Keys
	} else if cell.votes -= totals.Keys; cell.votes < 0 {
		cell.hash, cell.votes = hash, -cell.votes
	}
	if cell.hash == hash && cell.votes >= admitKeys {
		cell.votes = 0
		return true
	}
	return totals.Memory >= admitBytes
}

func (t *Tree) newChild(parent *node, name, separator string) *node {
	if parent.children == nil {
		parent.children = map[string]*node{}
	}
	child := &node{name: name, separator: separator}
	child.partial = parent.folded && !child.isWildcard()
	parent.children[name] = child
	t.nodes++
	return child
}

func (n *node) isWildcard() bool { return len(n.name) == 1+len(n.separator) && n.name[0] == wildcard }

// sorted returns the children, largest first.
func (n *node) sorted() []*node {
	return slices.SortedFunc(maps.Values(n.children), func(a, b *node) int {
		return cmp.Or(cmp.Compare(b.Memory, a.Memory), cmp.Compare(a.name, b.name))
	})
}

func (n *node) isSmallIn(parent *node) bool {
	return n.Keys <= smallKeys && n.Memory*20 < parent.Memory
}

// fold moves children into wildcards: the small ones if they are a group, and all but the largest keep.
func (t *Tree) fold(n *node, keep int) {
	children, small := n.sorted(), 0
	for _, child := range children {
		if child.isSmallIn(n) {
			small++
		}
	}
	for _, child := range children {
		switch {
		case child.isWildcard():
		case keep > 0 && (small < group && !n.folded || !child.isSmallIn(n)):
			keep--
		default:
			delete(n.children, child.name)
			child.name, child.partial, n.folded = string(wildcard)+child.separator, false, true
			t.adopt(n, child)
		}
	}
}

// adopt merges a node into the child of parent that has its name.
func (t *Tree) adopt(parent, from *node) {
	into := parent.children[from.name]
	if into == nil {
		parent.children[from.name] = from
		return
	}
	t.nodes--
	into.Add(from.Totals)
	if len(into.leaves) < len(from.leaves) {
		into.leaves, from.leaves = from.leaves, into.leaves
	}
	into.leaves = append(into.leaves, from.leaves...)
	into.partial = into.partial || from.partial
	into.doubtAgainst(from)
	from.doubtAgainst(into)
	into.folded = into.folded || from.folded
	if into.children == nil {
		into.children = from.children
		return
	}
	for _, child := range from.children {
		t.adopt(into, child)
	}
}

// doubtAgainst marks the children of n whose namesakes other may have folded.
func (n *node) doubtAgainst(other *node) {
	if !other.folded {
		return
	}
	for name, child := range n.children {
		child.partial = child.partial || other.children[name] == nil && !child.isWildcard()
	}
}

func (t *Tree) narrow(n *node) {
	if len(n.children) > t.fanOut {
		t.fold(n, t.fanOut/2)
	}
	for _, child := range n.children {
		t.narrow(child)
	}
}

// Group is a prefix with its sums. One that ends in a separator stands for all the keys that go on from there.
type Group struct {
	Prefix string
	Totals
	// Approximate is set if some keys of a named group may be counted under a wildcard beside it.
	Approximate bool
	// Children are ordered by memory, and add up to the group.
	Children []Group
	leaves   []Leaf
}

// Groups returns the top level of the tree, which must get no more keys.
func (t *Tree) Groups() []Group { return t.groups(&t.root, "", false, mostShown) }

func (t *Tree) groups(n *node, prefix string, approximate bool, most int) []Group {
	t.fold(n, most)
	children := n.sorted()
	anyPartial := slices.ContainsFunc(children, func(child *node) bool { return child.partial })
	groups := make([]Group, len(children))
	for i, child := range children {
		g := Group{Prefix: prefix + child.name, Totals: child.Totals, leaves: child.leaves}
		g.Approximate = approximate || child.partial || anyPartial && child.isWildcard()
		if g.Children = t.groups(child, g.Prefix, g.Approximate, most); len(g.Children) == 1 {
			g = g.Children[0]
		}
		groups[i] = g
	}
	return groups
}
