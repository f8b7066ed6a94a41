package keyspace

import "math"

func upper(b byte) byte {
	if b-'a' < 26 {
		return b - ('a' - 'A')
	}
	return b
}

// isWord reports whether arg spells word, which is in capitals, in any letter case.
func isWord(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, b := range arg {
		if upper(b) != word[i] {
			return false
		}
	}
	return true
}

// parseInt reads an integer as strictly as a server does: no plus sign, spaces or leading zeros.
func parseInt(arg []byte) (int64, error) {
	digits, limit := arg, uint64(math.MaxInt64)
	negative := len(arg) > 0 && arg[0] == '-'
	if negative {
		digits, limit = arg[1:], limit+1
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(arg) > 1 {
		return 0, errNotInteger
	}
	var n uint64
	for _, b := range digits {
		if b-'0' > 9 {
			return 0, errNotInteger
		}
		n = n*10 + uint64(b-'0')
	}
	if n > limit {
		return 0, errNotInteger
	}
	if negative {
		n = -n
	}
	return int64(n), nil
}

// parseIntIn reads an integer from low to high inclusive.
func parseIntIn(arg []byte, low, high int64) (int64, error) {
	n, err := parseInt(arg)
	if err == nil && (n < low || n > high) {
		return 0, errOutOfRange
	}
	return n, err
}

// parseCount reads an integer that is not negative.
func parseCount(arg []byte) (int64, error) { return parseIntIn(arg, 0, math.MaxInt64) }

// parseIntPair reads two integers, such as the ends of a range.
func parseIntPair(first, second []byte) (a, b int64, err error) {
	if a, err = parseInt(first); err == nil {
		b, err = parseInt(second)
	}
	return a, b, err
}

// clampRange turns inclusive ranks, negative from the end, into a half-open range within n elements.
func clampRange(start, stop int64, n int) (from, to int) {
	if start < 0 {
		start = max(start+int64(n), 0)
	}
	if stop < 0 {
		stop += int64(n)
	}
	stop = min(stop, int64(n)-1)
	if start > stop {
		return 0, 0
	}
	return int(start), int(stop) + 1
}

func addInts(a, b int64) (int64, error) {
	sum := a + b
	if (sum > a) != (b > 0) {
		return 0, errOverflow
	}
	return sum, nil
}
