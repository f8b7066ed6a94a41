package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"unicode/utf8"
)

// MaxDepth is how deeply containers may nest. The modules' own limit is 128, unless it was raised.
const MaxDepth = 512

var (
	errSyntax    = errors.New("the JSON is not valid")
	errDepth     = errors.New("the JSON is nested too deeply")
	errRepeat    = errors.New("the JSON has one name twice in an object")
	errSurrogate = errors.New("the JSON has half of a surrogate pair")
)

// Check returns an error unless text is one JSON value in UTF-8, at most MaxDepth deep.
func Check(text []byte) error {
	if !utf8.Valid(text) || !json.Valid(text) {
		return errSyntax
	}
	for i, depth := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i += stringLength(text[i:]) - 1
		case '[', '{':
			if depth++; depth > MaxDepth {
				return errDepth
			}
		case ']', '}':
			depth--
		}
	}
	return nil
}

// stringLength measures the valid string, with its quotes, that text starts with.
func stringLength(text []byte) int {
	i := 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// Parse returns the document in text, which it does not keep. It refuses what parsers read in
// different ways: a repeated name, and half of a surrogate pair.
func Parse(text []byte) (*Node, error) {
	if err := Check(text); err != nil {
		return nil, err
	}
	p := parser{rest: bytes.Clone(text)}
	root := p.value()
	return root, p.err
}

// parser reads text that has passed Check.
type parser struct {
	rest []byte
	err  error
}

// peek returns the first byte of the next value, name or closing bracket.
func (p *parser) peek() byte {
	for c := p.rest[0]; c <= ' ' || c == ',' || c == ':'; c = p.rest[0] {
		p.rest = p.rest[1:]
	}
	return p.rest[0]
}

func (p *parser) take(n int) (token []byte) {
	token, p.rest = slices.Clip(p.rest[:n]), p.rest[n:]
	return token
}

func (p *parser) value() *Node {
	switch p.peek() {
	case '"':
		return &Node{Kind: String, Text: p.string()}
	case '[':
		array := &Node{Kind: Array}
		for p.take(1); p.peek() != ']'; {
			array.Items = append(array.Items, p.value())
		}
		p.take(1)
		return array
	case '{':
		return p.object()
	case 'n':
		return &Node{Kind: Null, Text: p.take(len("null"))}
	case 't':
		return &Node{Kind: Bool, Text: p.take(len("true"))}
	case 'f':
		return &Node{Kind: Bool, Text: p.take(len("false"))}
	}
	number := p.take(len(p.rest) - len(bytes.TrimLeft(p.rest, "0123456789+-.eE")))
	return &Node{Kind: Number, Text: number}
}

func (p *parser) object() *Node {
	object := &Node{Kind: Object}
	for p.take(1); p.peek() != '}'; {
		name := string(p.string())
		if object.Member(name) != nil {
			p.err = errRepeat
		}
		object.AddMember(name, p.value())
	}
	p.take(1)
	return object
}

func (p *parser) string() []byte {
	quoted := p.take(stringLength(p.rest))
	if bytes.IndexByte(quoted, '\\') < 0 {
		return slices.Clip(quoted[1 : len(quoted)-1])
	}
	var text string
	if err := json.Unmarshal(quoted, &text); err != nil {
		p.err = err
	}
	// Unmarshal puts U+FFFD in place of half a pair, so there must be no more of those than were written.
	const mark = "\uFFFD"
	if marks := bytes.Count([]byte(text), []byte(mark)); marks > 0 &&
		marks > bytes.Count(quoted, []byte(mark))+bytes.Count(bytes.ToLower(quoted), []byte(`\ufffd`)) {
		p.err = errSurrogate
	}
	return []byte(text)
}
