package grep

import (
	"bytes"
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

// find returns the bounds of the first match, or -1 and -1. Room is scratch space.
func (p *Pattern) find(text []byte, room *[]byte) (start, end int) {
	if p.folds {
		if !mayHoldFolded(text, p.literal, room) {
			return -1, -1
		}
	} else if start = bytes.Index(text, p.literal); start < 0 {
		return -1, -1
	} else if p.expression == nil {
		return start, start + len(p.literal)
	}
	if bounds := p.expression.FindIndex(text); bounds != nil {
		return bounds[0], bounds[1]
	}
	return -1, -1
}

func mayHoldFolded(text, lower []byte, room *[]byte) bool {
	// These fold to k and s, and no other character does to one in ASCII.
	const kelvin, longS = "\u212a", "\u017f"
	if len(text) < len(lower) {
		return false
	}
	*room = append((*room)[:0], text...)
	var all byte
	for i, b := range *room {
		if all |= b; b-'A' < 26 {
			(*room)[i] = b | 0x20
		}
	}
	return bytes.Contains(*room, lower) || all >= utf8.RuneSelf && (bytes.Contains(text, []byte(kelvin)) || bytes.Contains(text, []byte(longS)))
}
