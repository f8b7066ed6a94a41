// Package score converts sorted-set scores to and from the text that servers use.
package score

import (
	"bytes"
	"math"
	"strconv"
)

// Append appends f as Redis 7.2 and later format it in a rewritten AOF and in
// DEBUG DIGEST. The digits are not always the shortest that identify f, so
// strconv cannot stand in for it.
func Append(dst []byte, f float64) []byte {
	// Multiples of 1e8 take an exponent, and zero may have a sign.
	if math.Abs(f) < 1<<53 {
		if whole := int64(f); float64(whole) == f && whole%1e8 != 0 {
			return strconv.AppendInt(dst, whole, 10)
		}
	}
	if math.IsNaN(f) {
		return append(dst, "nan"...)
	}
	if math.Signbit(f) {
		dst, f = append(dst, '-'), -f
	}
	switch {
	case f == 0:
		return append(dst, '0')
	case math.IsInf(f, 0):
		return append(dst, "inf"...)
	}
	var buf [24]byte
	digits, scale := grisu2(buf[:0], f)
	return appendDecimal(dst, digits, scale)
}

// appendDecimal lays out the number digits × 10^scale.
func appendDecimal(dst, digits []byte, scale int) []byte {
	const zeros = "0000000"
	point := len(digits) + scale
	exponent := point - 1
	switch {
	case scale >= 0 && scale <= len(zeros):
		return append(append(dst, digits...), zeros[:scale]...)
	case scale < 0 && (scale > -7 || (exponent > -4 && exponent < 4)):
		if point > 0 {
			return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
		}
		return append(append(append(dst, "0."...), zeros[:-point]...), digits...)
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'e')
	if exponent >= 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(exponent), 10)
}

// Parse reads a score as a server does: a decimal or hexadecimal number, or an
// infinity. It refuses NaN, surrounding space, and numbers so large or small
// that they would become infinite or zero.
func Parse(text []byte) (float64, bool) {
	if f, ok := parseShortDecimal(text); ok {
		return f, true
	}
	if bytes.IndexByte(text, '_') >= 0 { // Go's digit separator
		return 0, false
	}
	marks, suffix := "eE", ""
	if bytes.ContainsAny(text, "xX") {
		marks, suffix = "pP", "p0" // Go insists on the exponent of a hexadecimal number.
	}
	mantissa := text
	if i := bytes.IndexAny(text, marks); i >= 0 {
		mantissa, suffix = text[:i], ""
	}
	f, err := strconv.ParseFloat(string(text)+suffix, 64)
	if err != nil || math.IsNaN(f) || (f == 0 && len(bytes.Trim(mantissa, "+-.0xX")) > 0) {
		return 0, false
	}
	return f, true
}

// parseShortDecimal reads up to 15 digits with an optional point. Such digits
// and their power of ten are both exact doubles, so one division rounds correctly.
// A whole number needs no division, and may have 18 digits.
func parseShortDecimal(text []byte) (float64, bool) {
	sign := 1.0
	if len(text) > 0 && text[0] == '-' {
		sign, text = -1, text[1:]
	}
	if len(text) == 0 || len(text) > 18 {
		return 0, false
	}
	var digits int64
	decimals := 0
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			digits = digits*10 + int64(c-'0')
		case c == '.' && decimals == 0 && i < len(text)-1 && len(text) <= 15:
			decimals = len(text) - 1 - i
		default:
			return 0, false
		}
	}
	return sign * float64(digits) / math.Pow10(decimals), true
}
