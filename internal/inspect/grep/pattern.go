package grep

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Pattern is what is looked for.
type Pattern struct {
	// literal is in every match. It is in lower case if folds is set.
	literal []byte
	folds   bool
	// expression is nil if to find the literal is enough.
	expression *regexp.Regexp
}

// Compile takes a regular expression in Go's syntax, or a fixed string, which may be any bytes.
func Compile(text string, fixed, ignoreCase bool) (*Pattern, error) {
	if fixed && !ignoreCase {
		return &Pattern{literal: []byte(text)}, nil
	}
	if fixed {
		text = regexp.QuoteMeta(text)
	}
	if _, err := syntax.Parse(text, syntax.Perl); err != nil { // so that the error quotes what was typed
		return nil, err
	}
	if ignoreCase {
		text = "(?i)" + text
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	p := &Pattern{}
	if p.literal, p.folds = longestLiteral(tree); tree.Op == syntax.OpLiteral && !p.folds && len(p.literal) > 0 {
		return p, nil
	}
	p.expression, err = regexp.Compile(text)
	return p, err
}

// longestLiteral returns text that every match holds. To look for that first is many times as fast as the expression.
func longestLiteral(tree *syntax.Regexp) (longest []byte, folds bool) {
	switch tree.Op {
	case syntax.OpLiteral:
		text := string(tree.Rune)
		if folds = tree.Flags&syntax.FoldCase != 0; folds && isASCII([]byte(text)) {
			return []byte(strings.ToLower(text)), true
		} else if !folds && !strings.ContainsRune(text, unicode.ReplacementChar) { // which also matches invalid bytes
			return []byte(text), false
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, part := range tree.Sub {
			if literal, partFolds := longestLiteral(part); len(literal) > len(longest) {
				longest, folds = literal, partFolds
			}
		}
	}
	return longest, folds
}

func isASCII(text []byte) bool {
	return bytes.IndexFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) < 0
}

// A scanner is what one goroutine needs to look for a literal.
type scanner struct {
	folded []byte
	// rare is the position of a byte of the literal that the last texts lacked.
	rare int
}

// find returns the bounds of the first match, or -1 and -1.
func (p *Pattern) find(text []byte, s *scanner) (start, end int) {
	if p.folds {
		if !s.mayHoldFolded(text, p.literal) {
			return -1, -1
		}
	} else if start = s.index(text, p.literal); start < 0 {
		return -1, -1
	} else if p.expression == nil {
		return start, start + len(p.literal)
	}
	if bounds := p.expression.FindIndex(text); bounds != nil {
		return bounds[0], bounds[1]
	}
	return -1, -1
}

// index is bytes.Index, and quicker on short text whose letters are common. It skips to the rare byte, which
// is fastest, and from there tests eight places at a time for the first and last byte.
func (s *scanner) index(text, literal []byte) int {
	const mostMisses, shortestSkipped = 8, 64
	last := len(literal) - 1
	if len(text) <= last {
		return -1
	}
	i := 0
	if last > 0 && len(text) >= shortestSkipped {
		if i = bytes.IndexByte(text[s.rare:], literal[s.rare]); i < 0 {
			return -1
		}
		s.rare = (s.rare + 1) % len(literal)
	}
	if last > 0 {
		firsts, lasts := uint64(literal[0])*eachByte, uint64(literal[last])*eachByte
		for misses := 0; i+last+8 <= len(text) && misses < mostMisses; i += 8 {
			differs := (binary.LittleEndian.Uint64(text[i:]) ^ firsts) | (binary.LittleEndian.Uint64(text[i+last:]) ^ lasts)
			if zeros(differs) == 0 {
				continue
			}
			if at := bytes.Index(text[i:i+last+8], literal); at >= 0 {
				return i + at
			}
			misses++
		}
	}
	if at := bytes.Index(text[i:], literal); at >= 0 {
		return i + at
	}
	return -1
}

func (s *scanner) mayHoldFolded(text, lower []byte) bool {
	// These fold to k and s, and no other character does to one in ASCII.
	const kelvin, longS = "\u212a", "\u017f"
	if len(text) < len(lower) {
		return false
	}
	const word = 8
	s.folded = append(append(s.folded[:0], text...), make([]byte, word)...)
	var all uint64
	for rest := s.folded; len(rest) >= word; rest = rest[word:] {
		letters := binary.LittleEndian.Uint64(rest)
		all |= letters
		binary.LittleEndian.PutUint64(rest, letters|(fromCapitalA(letters, 'Z')&^letters)>>2)
	}
	return s.index(s.folded[:len(text)], lower) >= 0 || all&highBits != 0 && (bytes.Contains(text, []byte(kelvin)) || bytes.Contains(text, []byte(longS)))
}
