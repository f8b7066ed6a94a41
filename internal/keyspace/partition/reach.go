// Package partition divides the keys of an AOF so that each part can be replayed without the others.
// A name has the same partition in every database, so MOVE and SWAPDB tie nothing.
package partition

import (
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/command"
)

// Lead is the partition that has whatever belongs to no key, and the keys that must be at hand for it.
const Lead = 0

// Reach says which partitions a command needs.
type Reach uint8

// The kinds of reach.
const (
	// NoKey is for a command that only the lead must see: it reads, fails, or changes functions or search indexes.
	NoKey Reach = iota
	// EveryKey is for one that all must see, such as a flush.
	EveryKey
	// KeysTogether is for one whose keys must lie in one partition.
	KeysTogether
	// KeysApart is for one that treats each of its keys alone, and so can be split.
	KeysApart
	// KeysAndMore is for one that may need other keys than those that it names, as a script may.
	KeysAndMore
	// KeysInLead is for one that is known to depend on more than its keys.
	KeysInLead
)

// ReachOf also appends the keys of the command. Row is nil if no server has it.
func ReachOf(keys [][]byte, row *command.Spec, args [][]byte) (Reach, [][]byte) {
	if row == nil || row.Is(command.ReadOnly) || !row.Accepts(len(args)) {
		return NoKey, keys
	}
	keys = row.AppendKeys(keys, args)
	switch mayNeedMore := row.Is(command.RunsScript | command.Module); {
	case mayNeedMore && row.HasKeys():
		return KeysAndMore, keys
	case len(keys) == 0 && !mayNeedMore && isForAll(row, args):
		return EveryKey, keys
	case len(keys) == 0:
		return NoKey, keys
	case row.ReachesUnnamed(args) || row.Name == "XADD" && slices.ContainsFunc(args[2:], isOpenID):
		return KeysInLead, keys
	case len(keys) > 1 && (row.Deletes() || row.Name == "MSET" && len(args)%2 == 1):
		return KeysApart, keys
	}
	return KeysTogether, keys
}

func isForAll(row *command.Spec, args [][]byte) bool {
	return row.Is(command.Flush) || row.Name == "SWAPDB" || row.ReachesUnnamed(args) || strings.HasPrefix(row.Name, "SCRIPT ")
}

// isOpenID finds the XADDs that no server would log, each of which changes how those on other streams are read.
func isOpenID(arg []byte) bool { return string(arg) == "*" }

// AppendPiece appends a command of the reach KeysApart for only the keys at some positions among its own.
// A DEL keeps a second key, which its partition lacks, since an undo tells a DEL of one key from others.
func AppendPiece(dst [][]byte, row *command.Spec, args [][]byte, positions []int) [][]byte {
	dst = append(dst, args[0])
	for _, i := range positions {
		if row.Deletes() {
			dst = append(dst, args[1+i])
		} else {
			dst = append(dst, args[1+2*i], args[2+2*i])
		}
	}
	if row.Deletes() && len(positions) == 1 {
		dst = append(dst, args[1+(positions[0]+1)%(len(args)-1)])
	}
	return dst
}
