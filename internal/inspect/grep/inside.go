package grep

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/codec/unwrap"
)

// A finder looks through one string after another, and through what is packed inside them.
type finder struct {
	pattern  *Pattern
	expander unwrap.Expander
	scanner  scanner
	rooms    [unwrap.MaxDepth][]byte
	budget   int

	// These describe a match: the formats around it, and where it lies in the innermost text.
	formats    []unwrap.Format
	text       []byte
	start, end int
	// err says why a part of the string could not be searched. The caller clears it.
	err error
}

// errCutInBase64 is for text such as a log line, which holds only the start of something compressed.
var errCutInBase64 = errors.New("base64")

var errTooDeep = fmt.Errorf("it is packed more than %d times over", unwrap.MaxDepth)

// search reports whether data holds a match. What describes that is lent until the next call.
func (f *finder) search(data []byte) bool {
	if f.shortLacksMatch(data) {
		return false
	}
	f.formats, f.budget = f.formats[:0], unwrap.MaxExpanded
	return f.searchAll(data)
}

const eachByte, highBits = 0x0101010101010101, 0x8080808080808080

// fromCapitalA sets the high bit of each byte that lies in ASCII from A up to another, or does without its own high bit.
func fromCapitalA(word uint64, to byte) uint64 {
	word &^= highBits
	return (word + uint64(0x80-'A')*eachByte) &^ (word + uint64(0x7f-to)*eachByte) & highBits
}

// zeros is 0 unless a byte of the word is.
func zeros(word uint64) uint64 { return (word - eachByte) &^ word & highBits }

// mayHaveCapital looks at a word at a time, so data must have one. Without a capital, nothing is taken for base64.
func mayHaveCapital(data []byte) bool {
	seen := fromCapitalA(binary.LittleEndian.Uint64(data[len(data)-8:]), 'Z')
	for ; len(data) > 32 && seen == 0; data = data[32:] {
		seen = fromCapitalA(binary.LittleEndian.Uint64(data), 'Z') | fromCapitalA(binary.LittleEndian.Uint64(data[8:]), 'Z') |
			fromCapitalA(binary.LittleEndian.Uint64(data[16:]), 'Z') | fromCapitalA(binary.LittleEndian.Uint64(data[24:]), 'Z')
	}
	for ; len(data) > 8 && seen == 0; data = data[8:] {
		seen |= fromCapitalA(binary.LittleEndian.Uint64(data), 'Z')
	}
	return seen != 0
}

// shortLacksMatch settles most elements of most collections: they lack the literal,
// and any capital or backslash that could encode it.
func (f *finder) shortLacksMatch(data []byte) bool {
	const longest = 24
	literal := f.pattern.literal
	if len(data) < 8 || len(literal) == 0 {
		return len(data) < len(literal)
	} else if len(data) > longest {
		return false
	}
	a, b, c := binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[(len(data)-8)/2:]), binary.LittleEndian.Uint64(data[len(data)-8:])
	if fromCapitalA(a, '\\')|fromCapitalA(b, '\\')|fromCapitalA(c, '\\') != 0 || unwrap.Compression(data) != "" || f.pattern.folds && (a|b|c)&highBits != 0 {
		return false
	}
	lacks := func(wanted byte) bool {
		all := uint64(wanted) * eachByte
		return zeros(a^all)|zeros(b^all)|zeros(c^all) == 0
	}
	return lacks(literal[len(literal)-1]) || lacks(literal[0]) || !bytes.Contains(data, literal)
}

func (f *finder) searchAll(data []byte) bool {
	if format := unwrap.Compression(data); format != "" && f.searchCompressed(data, format) {
		return true
	}
	if start, end := f.pattern.find(data, &f.scanner); start >= 0 {
		f.text, f.start, f.end = data, start, end
		return true
	}
	switch {
	case len(data) < unwrap.ShortestBase64 || len(f.formats) == unwrap.MaxDepth:
		return false
	case (data[0] == '"' || unwrap.StartsLikeDocument(data)) && bytes.IndexByte(data, '\\') >= 0:
		room := &f.rooms[len(f.formats)]
		*room = appendUnescaped((*room)[:0], data)
		return f.searchInside(unwrap.JSON, *room)
	}
	return mayHaveCapital(data) && f.searchBase64(data)
}

func (f *finder) searchBase64(data []byte) bool {
	room := &f.rooms[len(f.formats)]
	var isBase64 bool
	if *room, isBase64 = unwrap.DecodeBase64((*room)[:0], data); isBase64 {
		return f.searchInside(unwrap.Base64, *room)
	}
	for start, end := unwrap.NextRun(data); start >= 0; start, end = unwrap.NextRun(data) {
		if *room, isBase64 = unwrap.DecodeBase64((*room)[:0], data[start:end]); isBase64 && f.searchInside(unwrap.Base64, *room) {
			return true
		}
		data = data[end:]
	}
	return false
}

func (f *finder) searchCompressed(data []byte, format unwrap.Format) bool {
	if len(f.formats) == unwrap.MaxDepth {
		f.fail(errTooDeep)
		return false
	}
	room := &f.rooms[len(f.formats)]
	plain, err := f.expander.Expand((*room)[:0], data, format, f.budget)
	*room, f.budget = plain, f.budget-len(plain)
	switch {
	case err == nil:
	case unwrap.IsChance(err):
		// It may also be the start of the real thing, and noise seldom inflates to text.
		const shortestText = 16
		if len(plain) < shortestText || !unwrap.IsText(plain[:shortestText]) {
			return false
		}
	case unwrap.IsDamage(err) && slices.Contains(f.formats, unwrap.Base64):
		f.fail(fmt.Errorf("%w, %w", errCutInBase64, err))
	default:
		f.fail(err)
	}
	return f.searchInside(format, plain)
}

// fail keeps the first of the worst errors.
func (f *finder) fail(err error) {
	if f.err == nil || errors.Is(f.err, errCutInBase64) {
		f.err = err
	}
}

func (f *finder) searchInside(format unwrap.Format, plain []byte) bool {
	f.formats = append(f.formats, format)
	if f.searchAll(plain) {
		return true
	}
	f.formats = f.formats[:len(f.formats)-1]
	return false
}

// shrink lets go of what one large value needed.
func (f *finder) shrink() {
	const mostKept = 1 << 20
	for i := range f.rooms {
		if cap(f.rooms[i]) > mostKept {
			f.rooms[i] = nil
		}
	}
	f.text = nil
	if cap(f.scanner.folded) > mostKept {
		f.scanner.folded = nil
	}
}

// appendUnescaped appends JSON with each escape replaced by what it stands for. It needs no valid document.
func appendUnescaped(dst, text []byte) []byte {
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 || i+1 == len(text) {
			return append(dst, text...)
		}
		dst, text = append(dst, text[:i]...), text[i:]
		if r, ok := codeUnit(text); ok {
			if low, ok := codeUnit(text[6:]); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
				r, text = utf16.DecodeRune(r, low), text[6:]
			}
			dst, text = utf8.AppendRune(dst, r), text[6:]
		} else if letter := strings.IndexByte("bfnrt", text[1]); letter >= 0 {
			dst, text = append(dst, "\b\f\n\r\t"[letter]), text[2:]
		} else {
			dst, text = append(dst, text[1]), text[2:]
		}
	}
}

func codeUnit(text []byte) (rune, bool) {
	if len(text) < len(`\u0000`) || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(unit), err == nil
}
