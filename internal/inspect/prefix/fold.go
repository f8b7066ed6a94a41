package prefix

import (
	"bytes"
	"unicode/utf8"
)

// The classes of a byte, as a set. Punctuation has none.
const (
	digit = 1 << iota
	hexLetter
	otherLetter
	wide // part of a character outside ASCII, or of binary data
	foreign
)

var classes = func() (classes [256]uint8) {
	for b := range classes {
		switch lower := b | 0x20; {
		case b >= utf8.RuneSelf:
			classes[b] = wide
		case b < ' ' || b == 0x7F || b == '@': // binary data, or a mail address
			classes[b] = foreign
		case b >= '0' && b <= '9':
			classes[b] = digit
		case lower >= 'a' && lower <= 'f':
			classes[b] = hexLetter
		case lower >= 'g' && lower <= 'z':
			classes[b] = otherLetter
		}
	}
	return classes
}()

const (
	wildcard = '*'
	// A longer part, or a longer key with no separator, is not a name that someone chose.
	longestPart, longestWhole = 64, 256
	// otherSeparators serve in a key that has no colon.
	otherSeparators = "/|.#_-"
)

// javaString starts a name that Java serialized, as Spring's RedisTemplate does unless it is told otherwise. Two bytes of length follow.
const javaString = "\xac\xed\x00\x05t"

var colon = []byte{':'}

// Rules say how keys are split.
type Rules struct {
	// Separator ends each part. If it is empty, a key is split at colons or,
	// having none, at whichever of / | . # _ - it has first.
	Separator []byte
	// Depth is the number of parts that count.
	Depth int
}

// Pattern returns a whole key with a wildcard for each id.
func Pattern(key []byte) string { return string((&Rules{Depth: longestWhole}).appendPattern(nil, key)) }

// appendPattern appends the first parts of key, with a wildcard for each id.
func (r *Rules) appendPattern(dst, key []byte) []byte {
	if len(key) > len(javaString)+2 && key[0] == javaString[0] && string(key[:len(javaString)]) == javaString {
		dst, key = append(dst, javaString+"??"...), key[len(javaString)+2:]
	}
	separator := r.Separator
	if len(separator) == 0 {
		separator = colon
		if bytes.IndexByte(key, ':') < 0 {
			// Ids such as UUIDs and dates hold the other separators, so fold before splitting.
			return appendFolded(dst, key[:min(len(key), longestWhole)])
		}
	}
	for range r.Depth {
		part, rest, more := bytes.Cut(key, separator)
		if len(part) > longestPart {
			dst = append(dst, wildcard)
		} else {
			dst = appendFolded(dst, part)
		}
		if !more {
			break
		}
		dst, key = append(dst, separator...), rest
	}
	return dst
}

// separatorOf returns what splits a pattern.
func (r *Rules) separatorOf(pattern []byte) []byte {
	if len(r.Separator) > 0 {
		return r.Separator
	}
	if bytes.IndexByte(pattern, ':') < 0 {
		if i := bytes.IndexAny(pattern, otherSeparators); i >= 0 {
			return pattern[i : i+1]
		}
	}
	return colon
}

// appendFolded appends text with each id among its words replaced.
func appendFolded(dst, text []byte) []byte {
	start := len(dst)
	for i := 0; i < len(text); {
		end, seen := i, uint8(0)
		for ; end < len(text) && classes[text[end]] != 0; end++ {
			seen |= classes[text[end]]
		}
		if seen&wide != 0 && !utf8.Valid(text[i:end]) {
			end, seen = gbkWord(text, i)
		}
		switch word := text[i:end]; {
		case end == i:
			dst, end = append(dst, text[i]), i+1
		case seen&foreign != 0:
			return append(dst[:start], wildcard)
		case startsWithUUID(text[i:]):
			dst, end = appendWildcard(dst, start), i+uuidLength
		default:
			name := nameLength(word, seen)
			dst = append(dst, word[:name]...)
			if name < len(word) {
				dst = appendWildcard(dst, start)
			}
		}
		i = end
	}
	return dst
}

// gbkWord returns the end and the classes of a word in GBK, whose second bytes may look like punctuation.
// Half of its characters must be common ones, which is rare in binary data. If not, it is foreign.
func gbkWord(text []byte, start int) (end int, seen uint8) {
	var common, rare int
	for end = start; end < len(text) && classes[text[end]] != 0; end++ {
		first := text[end]
		seen |= classes[first]
		if first < utf8.RuneSelf {
			continue
		}
		if end++; end == len(text) || first == 0x80 || first == 0xff || text[end] < '@' || text[end] == 0x7f || text[end] == 0xff {
			return len(text), foreign
		} else if first >= 0xa1 && first <= 0xf7 && text[end] >= 0xa1 {
			common++
		} else {
			rare++
		}
	}
	if rare > common {
		return end, foreign
	}
	return end, seen
}

// appendWildcard joins the pieces of a date, an address or a decimal into one wildcard.
func appendWildcard(dst []byte, start int) []byte {
	if n := len(dst); n-start >= 2 && dst[n-2] == wildcard && (dst[n-1] == '-' || dst[n-1] == '.') {
		return dst[:n-1]
	}
	return append(dst, wildcard)
}

const uuidLength = 36

func startsWithUUID(text []byte) bool {
	if len(text) < uuidLength || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return false
	}
	var seen uint8
	for _, b := range text[:uuidLength] {
		seen |= classes[b]
	}
	return seen&^(digit|hexLetter) == 0
}

// nameLength returns how much of a word comes before its id: all of "cart", the letters of "user17", none of "9f3a07".
func nameLength(word []byte, seen uint8) int {
	const shortestHex, shortestToken, longestWord = 6, 8, 15
	isHex := seen&^(digit|hexLetter) == 0
	switch {
	case seen == digit, isHex && len(word) > longestWord:
		return 0
	case seen&digit == 0:
		return len(word)
	}
	letters := 0
	for classes[word[letters]] != digit {
		letters++
	}
	numbered := true
	for _, b := range word[letters:] {
		numbered = numbered && classes[b] == digit
	}
	switch {
	case isVersionedName(word):
		return len(word)
	case isHex && len(word) >= shortestHex:
		return 0
	case numbered:
		return letters
	case len(word) >= shortestToken && seen&wide == 0:
		return 0
	}
	return len(word)
}

func isVersionedName(word []byte) bool {
	switch string(word) {
	case "s3", "ec2", "h5", "md5", "sha1", "sha256", "utf8", "base64", "oauth2", "auth0", "ipv4", "ipv6":
		return true
	}
	return word[0] == 'v' && len(word) <= len("v10")
}
