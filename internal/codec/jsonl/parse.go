package jsonl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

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
	var (
		seen uint32
		room = lx.nameRoom
	)
	lx.members(&room, func() bool {
		i := slices.Index(s.names, string(room))
		lx.nameRoom = room
		switch {
		case i < 0:
			lx.failf("%s has the unknown field %s: its fields are %s", s.what, quote(room), strings.Join(s.names, ", "))
		case seen&(1<<i) != 0:
			lx.failf("%s has %q twice", s.what, s.names[i])
		case !lx.acceptText("null"):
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

// scalar appends a string, or the exact text of a number, true or false.
func (lx *lexer) scalar(dst []byte) []byte {
	if lx.accept('"') {
		return lx.restOfString(dst)
	}
	start := len(dst)
	dst = lx.word(dst)
	switch word := dst[start:]; {
	case len(word) == 0:
		lx.unexpected("a string or a number")
	case string(word) == "null":
		lx.failf(`null is not a value that a server can hold: write "" or leave it out`)
	case !json.Valid(word):
		lx.failf("%s is not a JSON number: put it in double quotes", quote(word))
	}
	return dst
}

// text appends the bytes that a scalar stands for.
func (lx *lexer) text(dst []byte) []byte { return lx.decodeBase64(lx.scalar(dst), len(dst)) }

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

// digits is number for integers. Data tools that hold them as floats write 1.7e12 or 5.0.
func (lx *lexer) digits() string {
	text := lx.number()
	if bytes.ContainsAny(text, ".eE") {
		if f, ok := score.Parse(text); ok && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			return strconv.FormatInt(int64(f), 10)
		}
	}
	return string(text)
}

func (lx *lexer) int(name string) int64 {
	n, err := strconv.ParseInt(lx.digits(), 10, 64)
	if err != nil {
		lx.failf("%s is %s, not a whole number of up to 63 bits", name, quote(lx.numberRoom))
	}
	return n
}

func (lx *lexer) uint(name string, most uint64) uint64 {
	n, err := strconv.ParseUint(lx.digits(), 10, 64)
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
