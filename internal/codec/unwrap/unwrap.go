// Package unwrap opens what applications put inside strings: compressed data, base64, MessagePack and JSON.
// Each is recognised by its content.
package unwrap

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/codec/jsondoc"
)

// Format is a way to pack or encode bytes, under the name that a person knows it by.
type Format string

// The formats.
const (
	Gzip        Format = "gzip"
	Zlib        Format = "zlib"
	Zstd        Format = "zstd"
	LZ4         Format = "LZ4"
	Base64      Format = "base64"
	MessagePack Format = "MessagePack"
	JSON        Format = "JSON"
)

const (
	// MaxExpanded is the most bytes that all the compression in one string may expand to.
	MaxExpanded = 64 << 20
	// MaxDepth is the most formats that are opened, one inside another.
	MaxDepth = 8
)

// Kind says what is left when a string has been opened.
type Kind uint8

// The kinds.
const (
	Text Kind = iota
	Binary
	// Document is a valid JSON object or array.
	Document
)

// Content is what a string holds.
type Content struct {
	// Formats are those that were opened, outermost first.
	Formats []Format
	Kind    Kind
	Data    []byte
	// Err says why Data, which is compressed, could not be opened.
	Err error
}

// Open returns what is inside data, for showing it. It leaves base64 alone unless that holds compressed data,
// since many an ID looks like it. The content may borrow data, and the Expander until its next use.
func (x *Expander) Open(data []byte) Content {
	c := Content{Data: data}
	for budget := MaxExpanded; len(c.Formats) < MaxDepth; {
		packed, formats := c.Data, []Format(nil)
		if mayBeCompressedBase64(packed) {
			if decoded, ok := DecodeBase64(nil, packed); ok {
				packed, formats = decoded, []Format{Base64}
			}
		}
		format := Compression(packed)
		if format == "" {
			break
		}
		plain, err := x.Expand(nil, packed, format, budget)
		if err != nil {
			if !IsChance(err) {
				c.Err = err
			}
			break
		}
		c.Data, c.Formats, budget = plain, slices.Concat(c.Formats, formats, []Format{format}), budget-len(plain)
	}
	if document, ok := messagePackAsJSON(c.Data); ok {
		c.Data, c.Kind, c.Formats = document, Document, append(c.Formats, MessagePack)
	} else if StartsLikeDocument(c.Data) && jsondoc.Check(c.Data) == nil {
		c.Kind, c.Formats = Document, append(c.Formats, JSON)
	} else if !IsText(c.Data) {
		c.Kind = Binary
	}
	return c
}

// StartsLikeDocument reports whether data may be a JSON object or array.
func StartsLikeDocument(data []byte) bool {
	for _, b := range data {
		if b != ' ' && b != '\n' && b != '\r' && b != '\t' {
			return b == '{' || b == '['
		}
	}
	return false
}

// IsText reports whether data is UTF-8 with no control characters but those that text files have.
func IsText(data []byte) bool {
	isControl := func(b byte) bool { return b < ' ' && bytes.IndexByte([]byte("\t\n\r\f\x1b"), b) < 0 }
	return !slices.ContainsFunc(data, isControl) && utf8.Valid(data)
}

// Names lists formats for a person, as in "gzip, JSON".
func Names(formats []Format) (names string) {
	for i, format := range formats {
		if i > 0 {
			names += ", "
		}
		names += string(format)
	}
	return names
}
