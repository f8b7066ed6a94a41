package keyspace

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/rdb"
)

// A watcher traces one kind of command. A command that has none either makes or removes whole keys,
// which shows in their records, or changes only what an earlier command has marked.
type watcher struct {
	// before sees the key before the command, whose arguments may still turn out to be wrong.
	before func(*seenKey)
	// after sees the key if it exists afterwards.
	after func(*seenKey, *call, *Command)
	// replaces is set if making or removing the key supersedes the old one. For the others that is
	// only the first element coming, or the last going.
	replaces bool
}

var (
	// wholeKeys stands in for a command that has no watcher.
	wholeKeys = &watcher{replaces: true}
	// needsNoMark is for one that makes or empties a key, but only touches what needs no mark or has one.
	needsNoMark = &watcher{}
)

func watchDelete(s *seenKey) {
	switch {
	case s.live == nil:
		s.suspect(doubtRemoval)
	case len(s.args) == 2 && s.live.value.kind() == rdb.TypeSet:
		s.suspect(doubtPop)
	}
}

// overwrite is for the commands that may reuse the record of a key that exists.
func overwrite(s *seenKey) { s.superseded = s.live != nil }

func watchSet(s *seenKey) {
	args := s.args
	if len(args) > 3 && isWord(args[3], "NX") {
		return
	}
	if len(args) == 4 && isWord(args[3], "KEEPTTL") && isNumber(args[2]) {
		watchFloat(s)
	}
	overwrite(s)
}

func watchFloat(s *seenKey) {
	if s.old.value.kind() == rdb.TypeString {
		s.suspect(doubtFloat)
	}
	overwrite(s)
}

func isNumber(text []byte) bool { return finiteText.Match(text) }

// usage is one way to build up a string. Two ways on one key do not add up to anything.
type usage uint8

const (
	unused usage = iota
	counting
	appending
	patching
	sketching
)

func usedFor(way usage) func(*seenKey) {
	return func(s *seenKey) {
		if s.position == 0 {
			s.undecided = s.undecided || s.usage != unused && s.usage != way
			s.usage = way
		}
	}
}

// patchOld repeats a command on the old string, which it writes at the same places whatever is there.
func patchOld(s *seenKey, c *call, command *Command) {
	if s.undecided {
		return
	}
	if s.patched == nil {
		s.patched = &record{value: c.ks.undo.workingCopy(s.lostKeys, s.key, s.old).changeable()}
	}
	scratch := call{ks: c.ks, db: &database{keys: &keyTable{}}, args: s.args}
	scratch.db.attach(s.key, s.patched)
	err := scratch.apply(command)
	if s.undecided = err != nil; !fault.Has[Failure](err) {
		s.err = err
	}
}

func markEvery(first, step int) func(*seenKey) {
	return func(s *seenKey) {
		for i := first; i < len(s.args); i += step {
			s.mark(s.args[i], written)
		}
	}
}

// has reports whether a sorted set has this member, or a hash this field.
func (s *seenKey) has(name []byte) bool {
	return liveAs[*zset](s).has(name) || liveAs[*hash](s).has(name)
}

func watchRemoval(s *seenKey) {
	for _, name := range s.args[2:] {
		s.mark(name, missed)
	}
}

func watchSetMove(s *seenKey) {
	source, _ := valueOf[*set](s.lostKeys.db.find(s.args[1]))
	if s.position == 1 && source.has(s.args[3]) {
		s.mark(s.args[3], written)
	}
}

// increment marks an element that is added to. One that was removed in between has started afresh.
func (s *seenKey) increment(name []byte) {
	if s.markOf(name) == incremented && !s.has(name) {
		s.mark(name, written)
	} else {
		s.mark(name, incremented)
	}
}

func watchFieldIncrement(s *seenKey) { s.increment(s.args[2]) }

func watchFields(s *seenKey) {
	switch lone := len(s.args) == 4; {
	case !lone || !isNumber(s.args[3]):
		markEvery(2, 2)(s)
	case bytes.ContainsRune(s.args[3], '.'):
		s.mark(s.args[2], setToNumber)
	default:
		s.mark(s.args[2], setToInteger)
	}
}

func watchNewField(s *seenKey) {
	if !s.has(s.args[2]) {
		s.mark(s.args[2], written)
	}
}

func watchTimedFields(s *seenKey) {
	var o hsetexOptions
	pairs, _ := parseFields(s.args[2:], 2, o.take)
	if len(pairs) == 2 && isNumber(pairs[1]) {
		s.mark(pairs[0], setToNumber)
		return
	}
	for i := 0; i < len(pairs); i += 2 {
		s.mark(pairs[i], written)
	}
}

func watchScores(s *seenKey) {
	o, pairs := parseZaddOptions(s.args[2:])
	z := liveAs[*zset](s)
	for ; len(pairs) > 1; pairs = pairs[2:] {
		member := pairs[1]
		present, exists := z.score(member)
		next, _ := parseFloat(pairs[0])
		switch {
		case !exists && o.xx, exists && o.nx:
		case o.incr:
			s.increment(member)
		case exists && (o.gt && next <= present || o.lt && next >= present):
		default:
			s.mark(member, written)
		}
	}
}

func watchPlaces(s *seenKey, _ *call, _ *Command) {
	for i := len(s.args) - 1; i >= 4; i -= 3 {
		if s.has(s.args[i]) {
			s.mark(s.args[i], written)
		}
	}
}

func entryMark(id rdb.StreamID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{'e'}, id.Ms), id.Seq)
}

func markedEntry(name []byte) (id rdb.StreamID, ok bool) {
	if name[0] != 'e' {
		return id, false
	}
	return rdb.StreamID{Ms: binary.BigEndian.Uint64(name[1:]), Seq: binary.BigEndian.Uint64(name[9:])}, true
}

func groupMark(name []byte) []byte { return append([]byte{'g'}, name...) }

func consumerMark(group, name []byte) []byte {
	return slices.Concat(binary.AppendUvarint([]byte{'c'}, uint64(len(group))), group, name)
}

// markedConsumer is the reverse of consumerMark.
func markedConsumer(mark []byte) (group, name []byte) {
	size, at := uvarintAt(mark, 1)
	return mark[at:][:size], mark[at:][size:]
}

func itemMark(index uint64) []byte { return binary.BigEndian.AppendUint64(nil, index) }

func watchEntry(s *seenKey, _ *call, _ *Command) {
	s.mark(entryMark(liveAs[*stream](s).lastID), written)
}

func watchItems(s *seenKey, _ *call, command *Command) {
	var first, count uint64
	switch command.Name {
	case "ARMSET":
		indexes, _ := parseIndexes(s.args[2:], 2)
		for _, index := range indexes {
			s.mark(itemMark(index), written)
		}
	case "ARSET":
		first, _ = parseUint(s.args[2])
		count = uint64(len(s.args) - 3)
	default:
		count = uint64(len(s.args) - 2)
		first = liveAs[*array](s).next - count
	}
	for i := range count {
		s.mark(itemMark(first+i), written)
	}
}

func watchFieldFloat(s *seenKey) { s.mark(s.args[2], setToNumber) }

func watchScoreIncrement(s *seenKey) { s.increment(s.args[3]) }

func watchGroupRemoval(s *seenKey) { s.mark(groupMark(s.args[3]), written) }

func watchConsumerRemoval(s *seenKey) { s.mark(consumerMark(s.args[3], s.args[4]), written) }

// watchRing gives up: a ring moves its items about, so their indexes say nothing of the old ones.
func watchRing(s *seenKey) { s.undecided = true }
