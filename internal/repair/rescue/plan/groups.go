package plan

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A keyNote says one thing about a key.
type keyNote struct {
	rewrite.Key
	Text string
	// Matters puts it before the others.
	Matters bool
}

// A group is the keys of one pattern of which the same is said.
type group struct {
	DB int
	// Name is the pattern, or the name of the only key.
	Name, Text string
	Keys       int64
	matters    bool
}

// groupNotes folds notes by pattern. The few keys that stand alone, such as a counter or the list of a queue, come first.
func groupNotes(notes iter.Seq[keyNote]) []group {
	// Names that hold no ID, such as those of users, show by their number that they are many of one kind.
	const mostAlone = 12
	siblings := map[string]map[string]bool{}
	parentOf := func(pattern string) string { return pattern[:strings.LastIndexByte(pattern, ':')+1] }
	for note := range notes {
		pattern := prefix.Pattern(note.Name)
		parent := parentOf(pattern)
		if siblings[parent] == nil {
			siblings[parent] = map[string]bool{}
		}
		if len(siblings[parent]) <= mostAlone {
			siblings[parent][pattern] = true
		}
	}
	var groups []group
	at := map[group]int{}
	for note := range notes {
		like := group{DB: note.DB, Name: prefix.Pattern(note.Name), Text: note.Text}
		if parent := parentOf(like.Name); len(siblings[parent]) > mostAlone && (parent != "" || !note.Matters) {
			like.Name = parent + "*"
		}
		j, found := at[like]
		if !found {
			j, at[like], groups = len(groups), len(groups), append(groups, like)
		}
		g := &groups[j]
		if g.Keys++; g.Keys == 1 {
			g.Name = string(note.Name)
		} else {
			g.Name = like.Name
		}
		g.matters = g.matters || note.Matters
	}
	rank := func(g group) int {
		switch {
		case g.Keys == 1 && prefix.Pattern([]byte(g.Name)) == g.Name && g.matters:
			return 0
		case g.Keys == 1 && prefix.Pattern([]byte(g.Name)) == g.Name:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(b.Keys, a.Keys)) })
	return groups
}

// RenumberFlags returns those for reused IDs. It folds the patterns if there are many, as there are with a counter for each user.
func RenumberFlags(reused []rewrite.Reuse) (flags []string) {
	const mostLiteral = 8
	var globs []string
	for _, ids := range reused {
		globs = append(globs, ids.Globs...)
	}
	for i := 0; i < len(globs) && len(globs) > mostLiteral; i++ {
		globs[i] = prefix.Pattern([]byte(globs[i]))
	}
	slices.Sort(globs)
	for _, glob := range slices.Compact(globs) {
		flags = append(flags, "--renumber", glob)
	}
	return flags
}

// OtherPrefix returns OLD=NEW for the namespace that the counters share with their objects, such as q:=q-old:.
func OtherPrefix(reused []rewrite.Reuse) string {
	shared := string(reused[0].Counter.Name)
	for _, ids := range reused {
		for _, name := range append([]string{string(ids.Counter.Name)}, ids.Globs...) {
			for !strings.HasPrefix(name, shared) {
				shared = shared[:len(shared)-1]
			}
		}
	}
	end := strings.LastIndexAny(shared, ":/|.#_-")
	if end < 0 {
		return "=old:"
	}
	escaped := strings.ReplaceAll(shared[:end], "=", `\=`)
	return fmt.Sprintf("%[1]s%[2]c=%[1]s-old%[2]c", escaped, shared[end])
}
