package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
)

// Growth is what has changed since an older data set. Its lists have the largest change of memory first.
type Growth struct {
	Against []*Source `json:"against"`
	Change
	NewKeys      int64 `json:"new_keys"`
	VanishedKeys int64 `json:"vanished_keys"`

	Prefixes []Change `json:"prefixes"`
	// NewPrefixes had no key, and VanishedPrefixes have none now. They may lie at any depth.
	NewPrefixes      []Change   `json:"new_prefixes"`
	VanishedPrefixes []Change   `json:"vanished_prefixes"`
	Types            []Change   `json:"types"`
	Groups           []Change   `json:"groups,omitempty"`
	Keys             []GrownKey `json:"keys_that_grew_most"`
}

// Change compares the sums over some keys.
type Change struct {
	Name         Name   `json:"name"`
	Old          Totals `json:"old"`
	New          Totals `json:"new"`
	KeysChange   int64  `json:"keys_change"`
	MemoryChange int64  `json:"memory_change_bytes"`
	// Approximate and Children are for a prefix.
	Approximate bool     `json:"approximate,omitempty"`
	Children    []Change `json:"children,omitempty"`
}

// GrownKey is a key that takes more memory than it did, or is new.
type GrownKey struct {
	Key
	OldMemory    int64 `json:"old_memory_bytes"`
	MemoryChange int64 `json:"memory_change_bytes"`
}

// NewChange compares two sums.
func NewChange(name Name, pair prefix.Pair) Change {
	old, now := pair[prefix.Old], pair[prefix.New]
	return Change{Name: name, Old: old, New: now, KeysChange: now.Keys - old.Keys, MemoryChange: now.Memory - old.Memory}
}

// Sum returns several changes as one, which is named by their number.
func Sum(changes []Change) Change {
	var sum prefix.Pair
	for _, c := range changes {
		sum.Add(prefix.Pair{c.Old, c.New})
	}
	return NewChange(Name(fmt.Sprintf("(%d more)", len(changes))), sum)
}

// Amount is the memory that was gained or lost. For a prefix it sums that of its children, which may cancel out.
func (c *Change) Amount() (amount int64) {
	for i := range c.Children {
		amount += c.Children[i].Amount()
	}
	return max(amount, c.MemoryChange, -c.MemoryChange)
}

// Percent formats the change of memory against what there was.
func (c *Change) Percent() string {
	percent := 100 * float64(c.MemoryChange) / float64(max(c.Old.Memory, 1))
	switch {
	case c.MemoryChange == 0:
		return "0%"
	case c.Old.Keys == 0 && c.Approximate:
		return "new?"
	case c.Old.Keys == 0:
		return "new"
	case c.New.Keys == 0 && !c.Approximate:
		return "gone"
	case percent >= 999.5:
		return "×" + display.Number(int64(math.Round(percent/100+1)))
	case math.Abs(percent) < 9.95:
		return fmt.Sprintf("%+.1f%%", percent)
	}
	return fmt.Sprintf("%+.0f%%", percent)
}

// Signed formats a change with its sign.
func Signed(n int64, format func(int64) string) string {
	switch {
	case n > 0:
		return "+" + format(n)
	case n < 0:
		return "-" + format(-n)
	}
	return "0"
}

func sortChanges(changes []Change) []Change {
	size := func(c Change) int64 { return max(c.MemoryChange, -c.MemoryChange) }
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(size(b), size(a)), cmp.Compare(b.New.Memory, a.New.Memory), cmp.Compare(a.Name, b.Name))
	})
	return changes
}

// changesOf pairs the rows of two reports by name.
func changesOf[Row any](old, now []Row, read func(Row) (Name, Totals)) []Change {
	pairs := map[Name]prefix.Pair{}
	for side, rows := range [...][]Row{prefix.Old: old, prefix.New: now} {
		for _, row := range rows {
			name, totals := read(row)
			pair := pairs[name]
			pair[side] = totals
			pairs[name] = pair
		}
	}
	changes := []Change{}
	for name, pair := range pairs {
		changes = append(changes, NewChange(name, pair))
	}
	return sortChanges(changes)
}

// prefixChanges also lists the shortest prefixes that are new or have vanished, if listed is set.
func (g *Growth) prefixChanges(groups []prefix.Compared, listed bool) []Change {
	changes := make([]Change, len(groups))
	for i, group := range groups {
		c := NewChange(Name(group.Prefix), group.Pair)
		c.Approximate = group.Approximate
		isListed := listed && !c.Approximate && (c.Old.Keys == 0 || c.New.Keys == 0)
		if isListed && c.Old.Keys == 0 {
			g.NewPrefixes = append(g.NewPrefixes, c)
		} else if isListed {
			g.VanishedPrefixes = append(g.VanishedPrefixes, c)
		}
		c.Children = g.prefixChanges(group.Children, listed && !isListed)
		changes[i] = c
	}
	return sortChanges(changes)
}

func (b *Builder) growth(r *Report) *Growth {
	c, old := b.comparison, b.comparison.old
	g := &Growth{
		Against: old.Sources, Change: NewChange("All keys", prefix.Pair{old.Totals, r.Totals}),
		NewKeys: r.Keys - b.total.kept, VanishedKeys: max(old.Keys-b.total.kept, 0),
		NewPrefixes: []Change{}, VanishedPrefixes: []Change{}, Keys: []GrownKey{},
		Types: changesOf(old.Types, r.Types, func(t Type) (Name, Totals) { return Name(t.Type), t.Totals }),
	}
	g.Prefixes = g.prefixChanges(c.prefixes.Groups(), true)
	sortChanges(g.NewPrefixes)
	sortChanges(g.VanishedPrefixes)
	if r.Grouping != nil {
		g.Groups = changesOf(old.Grouping.Groups, r.Grouping.Groups, func(g Group) (Name, Totals) { return g.Group, g.Totals })
	}
	for _, key := range b.total.byGrowth.keys {
		g.Keys = append(g.Keys, GrownKey{key.Key, key.Memory - key.score, key.score})
	}
	return g
}
