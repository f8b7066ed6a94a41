package jsondoc

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Path is a JSONPath, or the older form without "$", in the syntax that all the JSON modules read alike.
type Path struct {
	// Legacy is set for the older form, which here always names one place.
	Legacy bool
	steps  []step
}

type selector uint8

const (
	byName selector = iota
	byIndex
	bySlice
	byWildcard
)

type step struct {
	selector selector
	// descends is set after "..": the selector then applies at every depth.
	descends bool
	name     string
	// from is the index, or with to the ends of a slice.
	from, to int
	open     bool // the slice has no end
}

var (
	errFilter     = errors.New("its path has a filter")
	errPathSyntax = errors.New("its path has syntax that the JSON modules read in different ways")
	errPathIndex  = errors.New("its path has an index that the JSON modules read in different ways")
)

// ParsePath reads a path. It refuses filters, unions, escapes, steps in slices, and more than one "..".
func ParsePath(text string) (Path, error) {
	rest, modern := strings.CutPrefix(text, "$")
	path := Path{Legacy: !modern}
	switch {
	case text == ".":
		return path, nil
	case path.Legacy && !strings.HasPrefix(text, ".") && !strings.HasPrefix(text, "["):
		rest = "." + text
	}
	for rest != "" {
		s, after, ok := parseStep(rest)
		if !ok && strings.Contains(text, "[?") {
			return path, errFilter
		} else if !ok || s.descends && path.descends() || len(path.steps) == MaxDepth {
			return path, errPathSyntax
		}
		path.steps, rest = append(path.steps, s), after
	}
	if path.Legacy && !path.IsDefinite() || !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return path, errPathSyntax
	}
	return path, nil
}

func parseStep(text string) (s step, rest string, ok bool) {
	rest, dotted := strings.CutPrefix(text, ".")
	if dotted {
		rest, s.descends = strings.CutPrefix(rest, ".")
	}
	switch n := plainNameLength(rest); {
	case strings.HasPrefix(rest, "["):
		return parseBrackets(s, rest[1:])
	case strings.HasPrefix(rest, "*"):
		s.selector = byWildcard
		return s, rest[1:], dotted
	default:
		s.name = rest[:n]
		return s, rest[n:], dotted && n > 0
	}
}

// plainNameLength measures the name that text starts with, as far as it needs no quotes.
func plainNameLength(text string) int {
	return len(text) - len(strings.TrimLeftFunc(text, func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '-' || r >= utf8.RuneSelf
	}))
}

func parseBrackets(s step, text string) (_ step, rest string, ok bool) {
	if strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'") {
		s.name, rest, _ = strings.Cut(text[1:], text[:1])
		rest, ok = strings.CutPrefix(rest, "]")
		return s, rest, ok && !strings.Contains(s.name, `\`)
	}
	inside, rest, ok := strings.Cut(text, "]")
	index := func(text string) int {
		n, err := strconv.ParseInt(text, 10, 32)
		ok = ok && err == nil && strconv.FormatInt(n, 10) == text
		return int(n)
	}
	switch from, to, isSlice := strings.Cut(inside, ":"); {
	case inside == "*":
		s.selector = byWildcard
	case !isSlice:
		s.selector, s.from = byIndex, index(inside)
	default:
		s.selector, s.open = bySlice, to == ""
		if from != "" {
			s.from = index(from)
		}
		if !s.open {
			s.to = index(to)
		}
	}
	return s, rest, ok
}

func (p Path) descends() bool {
	return slices.ContainsFunc(p.steps, func(s step) bool { return s.descends })
}

// IsRoot reports whether the path names the whole document.
func (p Path) IsRoot() bool { return len(p.steps) == 0 }

// IsDefinite reports whether the path can match one place at most.
func (p Path) IsDefinite() bool {
	return !slices.ContainsFunc(p.steps, func(s step) bool { return s.descends || s.selector > byIndex })
}

// SplitName takes off the last step, if that is a plain name.
func (p Path) SplitName() (parent Path, name string, ok bool) {
	last := len(p.steps) - 1
	if last < 0 || p.steps[last].selector != byName || p.steps[last].descends {
		return p, "", false
	}
	return Path{p.Legacy, p.steps[:last]}, p.steps[last].name, true
}

// Match is a node that a path has found.
type Match struct {
	*Node
	// Parent is nil for the root. Index is the node's place in it, if that is an array.
	Parent *Node
	Index  int
	// Depth is how many containers the node lies in.
	Depth int
}

// Find returns the matches of the path. Those with one parent are neighbours, in their order.
func (p Path) Find(root *Node) (matches []Match, err error) {
	matches = []Match{{Node: root}}
	for i := range p.steps {
		var next []Match
		for _, m := range matches {
			if next, err = p.steps[i].find(next, m); err != nil {
				return nil, err
			}
		}
		matches = next
	}
	return matches, nil
}

func (s *step) find(dst []Match, in Match) (_ []Match, err error) {
	child := func(n *Node, i int) Match { return Match{n, in.Node, i, in.Depth + 1} }
	if s.descends || s.selector == byWildcard {
		in.closeGaps()
	}
	if member := in.Member(s.name); member != nil && s.selector == byName {
		dst = append(dst, child(member, 0))
	}
	from, to, err := s.span(in.Node)
	for i := from; i < to; i++ {
		dst = append(dst, child(in.Items[i], i))
	}
	for i := 0; s.descends && i < len(in.Items) && err == nil; i++ {
		dst, err = s.find(dst, child(in.Items[i], i))
	}
	return dst, err
}

// span returns the items that the step selects by their place.
func (s *step) span(n *Node) (from, to int, err error) {
	length := len(n.Items)
	switch {
	case s.selector == byWildcard:
		return 0, length, nil
	case n.Kind != Array || length == 0:
		return 0, 0, nil
	case s.selector == byName && strings.Trim(s.name, "-0123456789") != "":
		return 0, 0, nil
	case s.selector == byName || min(s.from, s.to) < -length:
		return 0, 0, errPathIndex
	}
	if from, to = s.from, s.to; from < 0 {
		from += length
	}
	switch {
	case s.selector == byIndex:
		to = from + 1
	case s.open:
		to = length
	case to < 0:
		to += length
	}
	return from, min(to, length), nil
}

// Nested reports whether one of the matches of the path lies inside another.
func (p Path) Nested(matches []Match) bool {
	if len(matches) < 2 || !p.descends() {
		return false
	}
	matched := make(map[*Node]bool, len(matches))
	for _, m := range matches {
		matched[m.Node] = true
	}
	var isOrHolds func(n *Node) bool
	isOrHolds = func(n *Node) bool { return n != nil && (matched[n] || slices.ContainsFunc(n.Items, isOrHolds)) }
	return slices.ContainsFunc(matches, func(m Match) bool { return slices.ContainsFunc(m.Items, isOrHolds) })
}
