package unwrap

import (
	"bytes"
	"encoding/base64"
)

// The classes of a byte in base64, as a set. A byte outside both alphabets has none.
const (
	capital = 1 << iota
	small
	digit
	standardOnly
	urlOnly
	lineBreak
)

var classes = func() (classes [256]uint8) {
	for class, members := range map[uint8]string{
		capital: "ABCDEFGHIJKLMNOPQRSTUVWXYZ", small: "abcdefghijklmnopqrstuvwxyz", digit: "0123456789",
		standardOnly: "+/", urlOnly: "-_", lineBreak: "\r\n",
	} {
		for _, b := range []byte(members) {
			classes[b] = class
		}
	}
	return classes
}()

const (
	// ShortestBase64 is the length from which a whole string is taken for base64.
	ShortestBase64 = 8
	// ShortestRun is the same for a part of a string.
	ShortestRun = 24
)

// DecodeBase64 appends what text stands for, in either alphabet, with or without padding and line breaks.
// It reports false unless text is base64 and the result looks like more than noise, as that of a word or an ID does not.
func DecodeBase64(dst, text []byte) ([]byte, bool) {
	if len(text) < ShortestBase64 {
		return dst, false
	}
	var seen uint8
	end := 0
	for ; end < len(text) && classes[text[end]] != 0; end++ {
		seen |= classes[text[end]]
	}
	const mostAfterEnd = len("==\r\n")
	if seen&capital == 0 || len(text)-end > mostAfterEnd || len(bytes.TrimLeft(text[end:], "=\r\n")) > 0 {
		return dst, false
	}
	encoding := base64.RawStdEncoding
	if seen&urlOnly != 0 {
		encoding = base64.RawURLEncoding
	}
	// Text that was cut short may end in one character too many for whole bytes.
	digits := bytes.TrimRight(text[:end], "\r\n")
	count := len(digits)
	if seen&lineBreak != 0 {
		count -= bytes.Count(digits, []byte("\r")) + bytes.Count(digits, []byte("\n"))
	}
	if count%4 == 1 {
		digits = digits[:len(digits)-1]
	}
	out, err := encoding.AppendDecode(dst, digits)
	if err != nil || isNoise(out[len(dst):]) {
		return dst, false
	}
	return out, true
}

// isNoise reports whether data has no sign of structure: no known start, and no stretch of text.
func isNoise(data []byte) bool {
	const shortestText = 8
	if Compression(data) != "" || IsText(data) {
		return false
	}
	run := 0
	for _, b := range data {
		run++
		if b < ' ' || b > '~' {
			run = 0
		} else if run == shortestText {
			return false
		}
	}
	return true
}

// NextRun returns the bounds of the first run of at least ShortestRun base64 characters in text, or -1 and -1.
func NextRun(text []byte) (start, end int) {
	const inRun = 0xff &^ lineBreak
	// It looks backwards from where a run would have to reach, and so skips most of ordinary text.
	for checked := 0; start+ShortestRun <= len(text); {
		end = start + ShortestRun
		i := end
		for i > checked && classes[text[i-1]]&inRun != 0 {
			i--
		}
		if i > checked {
			start, checked = i, end
			continue
		}
		// Encoders break a line after 60, 64 or 76 characters.
		const shortestLine = 60
		for line := start; end < len(text) && classes[text[end]] != 0; end++ {
			if classes[text[end]] != lineBreak {
				continue
			} else if length := end - line; length > 0 && (length < shortestLine || length%4 != 0) {
				break
			}
			line = end + 1
		}
		return start, end
	}
	return -1, -1
}

// startsCompressedBase64 marks the first characters of compressed data in base64, and the line breaks that decoding skips.
var startsCompressedBase64 = func() [256]bool {
	starts := [256]bool{'\r': true, '\n': true}
	for first, is := range startsCompression {
		if is {
			starts[base64.StdEncoding.EncodeToString([]byte{byte(first)})[0]] = true
		}
	}
	return starts
}()

// mayBeCompressedBase64 looks at the first bytes only.
func mayBeCompressedBase64(text []byte) bool {
	var head [9]byte
	if len(text) < 12 || !startsCompressedBase64[text[0]] {
		return false
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		if _, err := encoding.Decode(head[:], text[:12]); err == nil {
			return Compression(head[:]) != ""
		}
	}
	return false
}
