package keyspace

import (
	"slices"

	"github.com/rdbtool/rdbtool/internal/command"
)

// Short names for what nearly every command uses.

func isWord(arg []byte, word string) bool { return command.IsWord(arg, word) }
func parseInt(arg []byte) (int64, error)  { return command.ParseInt(arg) }
func parseIntIn(arg []byte, low, high int64) (int64, error) {
	return command.ParseIntIn(arg, low, high)
}
func parseCount(arg []byte) (int64, error)           { return command.ParseCount(arg) }
func parseIntPair(a, b []byte) (int64, int64, error) { return command.ParseIntPair(a, b) }
func parseDatabaseNumber(arg []byte) (int, error)    { return command.ParseDB(arg) }

// whichWord returns the position of an argument among words, or -1.
func whichWord(arg []byte, words ...string) int {
	return slices.IndexFunc(words, func(word string) bool { return isWord(arg, word) })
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
