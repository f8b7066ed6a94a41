package jsonl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/codec/packed"
	"github.com/rdbtool/rdbtool/internal/codec/score"
	"github.com/rdbtool/rdbtool/rdb"
)

// shape lists the fields of an object. The first required of them must be there.
type shape struct {
	what     string
	required int
	names    []string
}

// fields stops before each value of an object of the given shape. A field that
// is null counts as absent. An unknown one is refused, since it may be a misspelt expiry time.
func (lx *lexer) fields(s *shape, yield func(name string)) {
	var seen uint32
	i := -1
	lx.expect('{', "an object in { }")
	lx.sequence('}', func() bool {
		i = lx.fieldName(s, i+1)
		if lx.err != nil {
			return false
		}
		switch {
		case i < 0:
			lx.failf("%s has the unknown field %s: its fields are %s", s.what, quote(lx.nameRoom), strings.Join(s.names, ", "))
		case seen&(1<<i) != 0:
			lx.failf("%s has %q twice", s.what, s.names[i])
		case lx.peek() != 'n' || !lx.acceptText("null"):
			seen |= 1 << i
			yield(s.names[i])
		}
		return true
	})
	for i, name := range s.names[:s.required] {
		if seen&(1<<i) == 0 {
			lx.failf("%s has no %q", s.what, name)
		}
	}
}

// fieldName passes a name and its colon, and returns its place in the shape, or -1. Most names
// stand plain and in the order of the shape, so it first looks for those from likely on, where they lie.
func (lx *lexer) fieldName(s *shape, likely int) int {
	if rest := lx.buf[lx.pos:]; len(rest) > 1 && rest[0] == '"' {
		for i := likely; i < len(s.names); i++ {
			name := s.names[i]
			if end := 1 + len(name); end+1 < len(rest) && rest[end] == '"' && rest[end+1] == ':' && string(rest[1:end]) == name {
				lx.pos += end + 2
				return i
			}
		}
	}
	lx.name(&lx.nameRoom)
	return slices.Index(s.names, string(lx.nameRoom))
}

// scalar appends a string, or the exact text of a number, true or false.
func (lx *lexer) scalar(dst []byte) []byte {
	if lx.take('"') || lx.accept('"') {
		return lx.restOfString(dst)
	}
	start := len(dst)
	dst = lx.word(dst)
	switch word := dst[start:]; {
	case len(word) == 0:
		lx.unexpected("a string or a number")
	case string(word) == "null":
		lx.failf(`null is not a value that a server can hold: write "" or leave it out`)
	case !isInteger(word) && !json.Valid(word):
		lx.failf("%s is not a JSON number: put it in double quotes", quote(word))
	}
	return dst
}

func isInteger(word []byte) bool {
	_, ok := packed.ParseInt(word)
	return ok
}

// text appends the bytes that a scalar stands for.
func (lx *lexer) text(dst []byte) []byte {
	start := len(dst)
	dst = lx.scalar(dst)
	if !HasBase64Prefix(dst[start:]) {
		return dst
	}
	return lx.decodeBase64(dst, start)
}

// decodeBase64 replaces dst[start:] with the bytes that it stands for.
func (lx *lexer) decodeBase64(dst []byte, start int) []byte {
	encoded, ok := bytes.CutPrefix(dst[start:], []byte(Base64Prefix))
	if !ok {
		return dst
	}
	decoded, err := base64.StdEncoding.AppendDecode(lx.base64Room[:0], encoded)
	lx.base64Room = decoded
	if err != nil {
		lx.failf("%s starts with %s but is not standard base64: text that starts so must itself be encoded", quote(dst[start:]), Base64Prefix)
	}
	return append(dst[:start], decoded...)
}

// number returns the text of a number, which may stand in quotes. It is lent until the next call.
func (lx *lexer) number() []byte {
	lx.numberRoom = lx.scalar(lx.numberRoom[:0])
	return lx.numberRoom
}

// digits returns a number as an integer if it is one. Data tools that hold them as floats write 1.7e12 or 5.0.
func digits(text []byte) string {
	if bytes.ContainsAny(text, ".eE") {
		if f, ok := score.Parse(text); ok && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			return strconv.FormatInt(int64(f), 10)
		}
	}
	return string(text)
}

func (lx *lexer) int(name string) int64 {
	if n, ok := packed.ParseInt(lx.number()); ok {
		return n
	}
	n, err := strconv.ParseInt(digits(lx.numberRoom), 10, 64)
	if err != nil {
		lx.failf("%s is %s, not a whole number of up to 63 bits", name, quote(lx.numberRoom))
	}
	return n
}

func (lx *lexer) uint(name string, most uint64) uint64 {
	if n, ok := packed.ParseInt(lx.number()); ok && n >= 0 && uint64(n) <= most {
		return uint64(n)
	}
	n, err := strconv.ParseUint(digits(lx.numberRoom), 10, 64)
	if err != nil || n > most {
		lx.failf("%s is %s, not a whole number from 0 to %d", name, quote(lx.numberRoom), most)
	}
	return n
}

func (lx *lexer) score() float64 {
	// Python writes an infinity without quotes.
	if c := lx.peek(); c == '"' || c == '[' || c == '{' {
		lx.number()
	} else {
		lx.numberRoom = lx.word(lx.numberRoom[:0])
	}
	f, ok := score.Parse(lx.numberRoom)
	if !ok {
		lx.failf(`the score %s is not a number in range, "inf" or "-inf"`, quote(lx.numberRoom))
	}
	return f
}

func (lx *lexer) id() rdb.StreamID {
	msText, seqText, hasSeq := strings.Cut(string(lx.number()), "-")
	if !hasSeq {
		seqText = "0"
	}
	ms, msErr := strconv.ParseUint(msText, 10, 64)
	seq, seqErr := strconv.ParseUint(seqText, 10, 64)
	if msErr != nil || seqErr != nil {
		lx.failf("%s is not a stream ID such as 1526919030474-55", quote(lx.numberRoom))
	}
	return rdb.StreamID{Ms: ms, Seq: seq}
}

func (lx *lexer) ids() (ids []rdb.StreamID) {
	for range lx.items {
		ids = append(ids, lx.id())
	}
	return ids
}
