package reuse

import (
	"bytes"
	"iter"
	"maps"
	"math/bits"
	"slices"
	"strings"
)

// Objects indexes the lost objects by prefix and ID. The zero value is empty.
type Objects struct {
	ids      map[string]*idSet
	prefixes neighbours[string]
}

type idSet struct {
	// words has a bit for each ID, 64 to a word.
	words   map[int64]uint64
	highest int64
	// chosen is set if the prefix holds the first number of a name that the operator chose.
	chosen bool
}

// Add notes the name of an object.
func (o *Objects) Add(name []byte, chosen bool) {
	if o.ids == nil {
		o.ids, o.prefixes = map[string]*idSet{}, neighbours[string]{}
	}
	for n := range Numbers(name) {
		set := o.ids[string(name[:n.Start])]
		if set == nil {
			set = &idSet{words: map[int64]uint64{}}
			o.ids[string(name[:n.Start])] = set
			o.prefixes.add(string(name[:n.Start]), string(name[:n.Start]))
		}
		set.words[n.Value/64] |= 1 << (n.Value % 64)
		set.highest, set.chosen, chosen = max(set.highest, n.Value), set.chosen || chosen, false
	}
}

// Count returns how many objects of a suspect were lost.
func (o *Objects) Count(s Suspect) (n int64) {
	if set := o.ids[s.Prefix]; set != nil {
		for at, word := range set.words {
			for ; word != 0; word &= word - 1 {
				if id := 64*at + int64(bits.TrailingZeros64(word)); id > 0 && id <= s.Old {
					n++
				}
			}
		}
	}
	return n
}

// Kin returns the chosen prefixes that no suspect has, each with the counter that most likely names it, if
// that has restarted. Counters has all that were lost, so that the keys of another queue keep to their own.
func (o *Objects) Kin(suspects []Suspect, counters []Restart) (kin []Suspect) {
	near, naming, taken := neighbours[Restart]{}, map[Counter]string{}, map[string]bool{}
	for _, s := range suspects {
		near.add(s.Key, s.Restart)
		naming[s.Counter], taken[s.Prefix] = s.Prefix, true
		for n := range Numbers([]byte(s.Prefix)) {
			taken[s.Prefix[:n.Start]] = true // the ID of whatever owns the counter
		}
	}
	for _, numbered := range []bool{false, true} {
		for _, r := range counters {
			if _, has := naming[r.Counter]; !has && r.IsNumbered() == numbered {
				near.add(r.Key, r)
			}
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(o.ids)) {
		set := o.ids[prefix]
		if !set.chosen || taken[prefix] {
			continue
		}
		r, found := closest(near, prefix, func(r Restart) bool {
			if known, names := naming[r.Counter]; names {
				return r.Old >= set.highest && endsAlike(known, prefix)
			}
			return r.Old >= set.highest && (r.isBeside(prefix) || r.Old <= 2*set.highest)
		})
		if found && r.New > 0 {
			kin = append(kin, Suspect{Restart: r, Prefix: prefix})
		}
	}
	return kin
}

// endsAlike tells "q:log:" from "q:order-", which beside "q:job:" starts an ID of the application's own.
func endsAlike(a, b string) bool {
	return a == "" || b == "" || a[len(a)-1] == b[len(b)-1] || IsWordByte(a[len(a)-1])
}

// A Renumbering gives new IDs to the objects of some suspects.
type Renumbering struct {
	objects  *Objects
	suspects map[string]Suspect // by prefix
	near     neighbours[string]
	// lengths has those of the prefixes, and stays the IDs that must not move.
	lengths []int
	stays   map[counted]bool
}

type counted struct {
	Counter
	id int64
}

// Renumber plans for the suspects. They come first wherever a name leaves a choice.
func (o *Objects) Renumber(suspects []Suspect) *Renumbering {
	r := &Renumbering{objects: o, suspects: map[string]Suspect{}, near: neighbours[string]{}, stays: map[counted]bool{}}
	for _, s := range suspects {
		r.suspects[s.Prefix], r.lengths = s, append(r.lengths, len(s.Prefix))
		r.near.add(s.Prefix, s.Prefix)
	}
	slices.Sort(r.lengths)
	r.lengths = slices.Compact(r.lengths)
	return r
}

// Keep leaves the IDs in a name as they are.
func (r *Renumbering) Keep(name []byte) {
	for n := range Numbers(name) {
		if s, found := r.suspects[string(name[:n.Start])]; found {
			r.stays[counted{s.Counter, n.Value}] = true
		}
	}
}

// NewID returns what an ID of the suspect becomes, if it moves.
func (r *Renumbering) NewID(s Suspect, id int64) (_ int64, moves bool) {
	return max(s.Old, s.New) + id, id > 0 && id <= s.Twice() && !r.stays[counted{s.Counter, id}]
}

// Rename returns the new name of an object, or nil if it keeps its own. It calls moved for each ID that changes.
func (r *Renumbering) Rename(name []byte, moved func(s Suspect, from, to int64)) (renamed []byte) {
	done := 0
	for n := range Numbers(name) {
		s := r.suspects[string(name[:n.Start])]
		if id, moves := r.NewID(s, n.Value); moves {
			renamed, done = appendID(append(renamed, name[done:n.Start]...), name[n.Start:n.End], id), n.End
			moved(s, n.Value, id)
		}
	}
	if renamed == nil {
		return nil
	}
	return append(renamed, name[done:]...)
}

// Member returns what a member of a collection that holds the suspect's IDs becomes, or nil if it stays.
func (r *Renumbering) Member(s Suspect, member []byte) []byte {
	old, isID := ParseID(member)
	if id, moves := r.NewID(s, old); isID && moves {
		return appendID(nil, member, id)
	}
	return nil
}

// Holding says whose IDs a list, set or sorted set holds.
type Holding struct {
	// Suspects has those that fit and lie closest to it by name. Other is set if objects that stay fit as well.
	Suspects []Suspect
	Other    bool
}

// Holding judges a collection. It holds IDs if at least half of its members are those of lost objects, and no
// number in it lies outside the counter's range.
func (r *Renumbering) Holding(name []byte, members iter.Seq[[]byte]) (h Holding) {
	var ids []int64
	total := 0
	for member := range members {
		if id, ok := ParseID(member); ok {
			ids = append(ids, id)
		}
		total++
	}
	if 2*len(ids) < total || len(ids) == 0 || slices.Min(ids) < 1 {
		return h
	}
	highest := slices.Max(ids)
	fits := func(prefix string) bool {
		set, found := r.objects.ids[prefix], 0
		for i := 0; set != nil && i < len(ids); i++ {
			if set.words[ids[i]/64]>>(ids[i]%64)&1 != 0 {
				found++
			}
		}
		return 2*found >= total
	}
	for _, space := range namespaces(string(name)) {
		for _, prefix := range r.near[space] {
			s := r.suspects[prefix]
			if highest <= s.Old && fits(prefix) && !slices.ContainsFunc(h.Suspects, func(known Suspect) bool { return known.Counter == s.Counter }) {
				h.Suspects = append(h.Suspects, s)
			}
		}
		h.Other = slices.ContainsFunc(r.objects.prefixes[space], func(prefix string) bool {
			_, moves := r.suspects[prefix]
			return !moves && fits(prefix)
		})
		if len(h.Suspects) > 0 || h.Other {
			break
		}
	}
	if len(h.Suspects) == 1 && slices.Min(ids) > h.Suspects[0].Twice() {
		return Holding{} // none of them moves
	}
	return h
}

// Mentioned returns the start of the name of a moving object, if a text holds one.
func (r *Renumbering) Mentioned(text []byte) []byte {
	for n := range Numbers(text) {
		for _, length := range r.lengths {
			start := n.Start - length
			if length == 0 || start < 0 || start > 0 && IsWordByte(text[start-1]) && IsWordByte(text[start]) {
				continue
			}
			if _, moves := r.NewID(r.suspects[string(text[start:n.Start])], n.Value); moves {
				return text[start:n.End]
			}
		}
	}
	return nil
}

// Shortened returns the name of a moving object if a member of a collection is that name without the
// collection's own namespace, as "job-7" is in "q:wait" for "q:job-7".
func (r *Renumbering) Shortened(collection, member []byte, isLost func(name []byte) bool) []byte {
	if _, bare := ParseID(member); bare || !bytes.ContainsAny(member, "0123456789") {
		return nil
	}
	for _, space := range namespaces(string(collection)) {
		if name := append([]byte(space), member...); isLost(name) && r.Rename(name, func(Suspect, int64, int64) {}) != nil {
			return name
		}
	}
	return nil
}

// Glob returns a pattern for the keys that hold the suspect's objects.
func (s Suspect) Glob() string {
	if s.Hash != "" {
		return Literal(s.Hash)
	}
	return Literal(s.Prefix) + "*"
}

var globEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// Literal returns a pattern that matches one name.
func Literal(name string) string { return globEscapes.Replace(name) }
