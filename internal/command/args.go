package command

import (
	"bytes"
	"math"

	"github.com/rdbtool/rdbtool/internal/codec/packed"
	"github.com/rdbtool/rdbtool/rdb"
)

// Failure is the error reply of a command that a server would reject. Such a command changes nothing,
// and a loading server goes on with the next.
type Failure string

func (f Failure) Error() string { return string(f) }

// The failures of arguments.
const (
	ErrSyntax     Failure = "ERR syntax error"
	ErrNotInteger Failure = "ERR not an integer, or out of range"
	ErrOutOfRange Failure = "ERR out of range"
)

// Upper returns an ASCII letter in capitals.
func Upper(b byte) byte {
	if b-'a' < 26 {
		return b - ('a' - 'A')
	}
	return b
}

// IsWord reports whether arg is word, which is in capitals, in any letter case.
func IsWord(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, b := range arg {
		if Upper(b) != word[i] {
			return false
		}
	}
	return true
}

// IsAny is [IsWord] for several words.
func IsAny(arg []byte, words ...string) bool {
	for _, word := range words {
		if IsWord(arg, word) {
			return true
		}
	}
	return false
}

// ParseInt reads an integer as strictly as a server does: no plus sign, spaces or leading zeros.
func ParseInt(arg []byte) (int64, error) {
	if n, ok := packed.ParseInt(arg); ok {
		return n, nil
	}
	return 0, ErrNotInteger
}

// ParseIntIn reads an integer from low to high inclusive.
func ParseIntIn(arg []byte, low, high int64) (int64, error) {
	n, err := ParseInt(arg)
	if err == nil && (n < low || n > high) {
		return 0, ErrOutOfRange
	}
	return n, err
}

// ParseCount reads an integer that is not negative.
func ParseCount(arg []byte) (int64, error) { return ParseIntIn(arg, 0, math.MaxInt64) }

// ParseIntPair reads two integers, such as the ends of a range.
func ParseIntPair(first, second []byte) (a, b int64, err error) {
	if a, err = ParseInt(first); err == nil {
		b, err = ParseInt(second)
	}
	return a, b, err
}

// ParseDB reads the number of a database. It takes any that a server can be set to have,
// since the AOF does not say how many it had.
func ParseDB(arg []byte) (int, error) {
	number, err := ParseIntIn(arg, 0, rdb.MaxDB)
	return int(number), err
}

// IsFlushMode reports whether a flush takes these options.
func IsFlushMode(args [][]byte) bool {
	return len(args) == 0 || len(args) == 1 && (IsWord(args[0], "SYNC") || IsWord(args[0], "ASYNC"))
}

// ParseSwap reads a whole SWAPDB.
func ParseSwap(args [][]byte) (a, b int, ok bool) {
	if len(args) != 3 {
		return 0, 0, false
	}
	first, second, err := ParseIntPair(args[1], args[2])
	return int(first), int(second), err == nil && min(first, second) >= 0 && max(first, second) <= rdb.MaxDB
}

// ParseCopy reads the options of COPY. Without a database, to is rdb.NoDB.
func ParseCopy(args [][]byte) (to int, replace bool, err error) {
	for to = rdb.NoDB; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case IsWord(args[0], "REPLACE"):
			replace = true
		case IsWord(args[0], "DB") && len(args) > 1:
			args = args[1:]
			to, err = ParseDB(args[0])
		default:
			err = ErrSyntax
		}
	}
	return to, replace, err
}

// Sort holds the options of SORT.
type Sort struct {
	Descending, Alpha, Unsorted, Stores bool
	Offset, Count                       int64
	By, Destination                     []byte
	Gets                                [][]byte
}

// ParseSort reads the options of SORT.
func ParseSort(options [][]byte) (q Sort, err error) {
	q.Count = -1
	for used := 0; err == nil && len(options) > 0; options = options[used:] {
		used = 2
		switch word := options[0]; {
		case IsWord(word, "ASC"), IsWord(word, "DESC"):
			q.Descending, used = IsWord(word, "DESC"), 1
		case IsWord(word, "ALPHA"):
			q.Alpha, used = true, 1
		case IsWord(word, "LIMIT") && len(options) >= 3:
			q.Offset, q.Count, err = ParseIntPair(options[1], options[2])
			used = 3
		case IsWord(word, "STORE") && len(options) >= 2:
			q.Stores, q.Destination = true, options[1]
		case IsWord(word, "BY") && len(options) >= 2:
			q.By, q.Unsorted = options[1], q.Unsorted || !HasStar(options[1])
		case IsWord(word, "GET") && len(options) >= 2:
			q.Gets = append(q.Gets, options[1])
		default:
			return q, ErrSyntax
		}
	}
	return q, err
}

// HasStar reports whether a pattern of SORT names other keys.
func HasStar(pattern []byte) bool { return bytes.IndexByte(pattern, '*') >= 0 }

// GroupRead holds the arguments of XREADGROUP.
type GroupRead struct {
	Group, Consumer []byte
	Keys, Positions [][]byte
	Limit, MinIdle  int64
	NoAck, Claims   bool
}

// ParseGroupRead reads the arguments of XREAD or XREADGROUP.
func ParseGroupRead(args [][]byte) (q GroupRead, err error) {
	for used := 0; len(args) > 1 && err == nil; args = args[used:] {
		used = 2
		switch word := args[0]; {
		case IsWord(word, "STREAMS") && len(args)%2 == 1:
			q.Keys, q.Positions = args[1:1+len(args)/2], args[1+len(args)/2:]
			if q.Limit <= 0 {
				q.Limit = math.MaxInt64
			}
			return q, nil
		case IsWord(word, "GROUP") && len(args) > 2:
			q.Group, q.Consumer, used = args[1], args[2], 3
		case IsWord(word, "NOACK"):
			q.NoAck, used = true, 1
		case IsWord(word, "COUNT"):
			q.Limit, err = ParseInt(args[1])
		case IsWord(word, "BLOCK"):
			_, err = ParseCount(args[1])
		case IsWord(word, "CLAIM"):
			q.MinIdle, err = ParseCount(args[1])
			q.Claims = true
		default:
			err = ErrSyntax
		}
	}
	return q, ErrSyntax
}
