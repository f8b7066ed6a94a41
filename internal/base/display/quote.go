package display

import (
	"slices"
	"strconv"
	"unicode/utf8"
)

// quotedSize is how many bytes a printable ASCII byte takes between quotes, and 0 for any other.
var quotedSize = func() (sizes [256]uint8) {
	for c := ' '; c <= '~'; c++ {
		sizes[c] = 1
	}
	sizes['"'], sizes['\\'] = 2, 2
	return sizes
}()

// AppendQuoted is strconv.AppendQuote for bytes, at several times its speed.
func AppendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for len(text) > 0 {
		dst = slices.Grow(dst, 2*len(text))
		out, n, i := dst[:cap(dst)], len(dst), 0
		// No branch asks for a backslash, because in JSON the quotes come too unevenly to predict.
		for ; i < len(text) && quotedSize[text[i]] != 0; i++ {
			out[n] = '\\'
			n += int(quotedSize[text[i]])
			out[n-1] = text[i]
		}
		for dst, text = out[:n], text[i:]; len(text) > 0 && quotedSize[text[0]] == 0; text = text[i:] {
			var r rune
			if r, i = utf8.DecodeRune(text); i > 1 && isPrint(r) {
				dst = append(dst, text[:i]...)
			} else {
				quoted := strconv.AppendQuote(dst, string(text[:i]))
				dst = append(quoted[:len(dst)], quoted[len(dst)+1:len(quoted)-1]...)
			}
		}
	}
	return append(dst, '"')
}

// isPrint spares the letters of the commonest scripts a search of the tables.
func isPrint(r rune) bool {
	const firstLatin, lastLatin, firstCyrillic, lastCyrillic, firstHan, lastHan = 0xc0, 0x24f, 0x400, 0x52f, 0x4e00, 0x9fff
	return r >= firstLatin && r <= lastLatin || r >= firstCyrillic && r <= lastCyrillic || r >= firstHan && r <= lastHan || strconv.IsPrint(r)
}
