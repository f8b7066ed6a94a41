package glob

import (
	"bytes"
	"fmt"
)

const (
	// fewPatterns are quicker to try one by one.
	fewPatterns = 4
	// longestInner and longestSearched bound the search for text in the middle of a key.
	longestInner    = 32
	longestSearched = 256
)

// A Set matches a key against many patterns in a time that hardly depends on their number: it files each
// under some plain text in it, and tries only those whose text the key has. The zero value is empty.
type Set struct {
	all [][]byte
	// starts, ends and inners hold patterns by text at the start of a key, at its end (reversed), and anywhere.
	starts, ends, inners *trie
	// withInner are those in inners, and withoutText those that have no plain text.
	withInner, withoutText [][]byte
}

// String lists the patterns.
func (s Set) String() string { return fmt.Sprintf("%q", s.all) }

// Len returns the number of patterns.
func (s *Set) Len() int { return len(s.all) }

// Add files a pattern under the text of it that the fewest others share.
func (s *Set) Add(text string) {
	if s.starts == nil {
		s.starts, s.ends, s.inners = new(trie), new(trie), new(trie)
	}
	pattern := []byte(text)
	s.all = append(s.all, pattern)
	runs := plainRuns(pattern)
	var best *trie
	consider := func(root *trie, text []byte) bool {
		if len(text) == 0 {
			return false
		}
		node := root.reach(text)
		if best != nil && len(node.patterns) >= len(best.patterns) {
			return false
		}
		best = node
		return true
	}
	consider(s.starts, runs[0])
	if len(runs) > 1 {
		last := runs[len(runs)-1]
		reversed := make([]byte, len(last))
		for i, c := range last {
			reversed[len(last)-1-i] = c
		}
		consider(s.ends, reversed)
	}
	isInner := false
	for i := 1; i < len(runs)-1 && (best == nil || len(best.patterns) > 0); i++ {
		isInner = consider(s.inners, runs[i][:min(len(runs[i]), longestInner)]) || isInner
	}
	if best == nil {
		s.withoutText = append(s.withoutText, pattern)
		return
	}
	best.patterns = append(best.patterns, pattern)
	if isInner {
		s.withInner = append(s.withInner, pattern)
	}
}

// plainRuns returns the text before, between and after the wildcards and classes of a pattern.
func plainRuns(pattern []byte) [][]byte {
	runs := [][]byte{nil}
	for len(pattern) > 0 {
		width, _ := matchOne(pattern, 0)
		if c := pattern[0]; c == '*' || c == '?' || c == '[' {
			runs = append(runs, nil)
		} else {
			runs[len(runs)-1] = append(runs[len(runs)-1], pattern[width-1])
		}
		pattern = pattern[width:]
	}
	return runs
}

// Match reports whether any of the patterns matches key.
func (s *Set) Match(key []byte) bool {
	if len(s.all) <= fewPatterns {
		return matchesAny(s.all, key)
	}
	if s.starts.match(key, 0, 1) || s.ends.match(key, len(key)-1, -1) || matchesAny(s.withoutText, key) {
		return true
	}
	if len(s.withInner) <= fewPatterns || len(key) > longestSearched {
		return matchesAny(s.withInner, key)
	}
	for at := range key {
		if s.inners.match(key, at, 1) {
			return true
		}
	}
	return false
}

func matchesAny(patterns [][]byte, key []byte) bool {
	for _, pattern := range patterns {
		if Match(pattern, key) {
			return true
		}
	}
	return false
}

type trie struct {
	labels   []byte
	children []*trie
	patterns [][]byte
}

// reach returns the node of a text, which it adds if need be.
func (t *trie) reach(text []byte) *trie {
	for _, c := range text {
		i := bytes.IndexByte(t.labels, c)
		if i < 0 {
			i, t.labels, t.children = len(t.labels), append(t.labels, c), append(t.children, new(trie))
		}
		t = t.children[i]
	}
	return t
}

// match tries the patterns whose text the key has from a position on, in one direction.
func (t *trie) match(key []byte, at, step int) bool {
	for ; at >= 0 && at < len(key); at += step {
		i := bytes.IndexByte(t.labels, key[at])
		if i < 0 {
			return false
		}
		if t = t.children[i]; matchesAny(t.patterns, key) {
			return true
		}
	}
	return false
}
