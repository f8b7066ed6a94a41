package keyspace

import (
	"bytes"
	"cmp"
	"slices"
)

// The old elements of a list go back as one block: what was pushed on the left since stands before
// it, and what was pushed on the right after it. The trace's head says where that is.

func (s *seenKey) length() int {
	if l := liveAs[*list](s); l != nil {
		return l.len()
	}
	return 0
}

func watchLeftPush(s *seenKey, _ *call, _ *Command) {
	if s.sideUnknown {
		s.head, s.sideUnknown = s.had, false
	}
	s.head += s.length() - s.had
}

// watchPop follows a command that takes elements from one end, or from one of several lists.
func watchPop(s *seenKey, _ *call, command *Command) {
	if popOf(command, s.args).from == left {
		s.head -= s.had - s.length()
	}
}

func watchMove(s *seenKey) {
	from, to, _ := parseMoveSides(s.args)
	if s.lostKeys.db.find(s.args[1]) == nil {
		return
	}
	if bytes.Equal(s.key, s.args[1]) {
		if from == left {
			s.head = max(s.head-1, 0)
		}
		s.head = min(s.head, max(s.had-1, 0))
	}
	if bytes.Equal(s.key, s.args[2]) && to == left {
		s.head++
	}
}

func watchInsert(s *seenKey) {
	l := liveAs[*list](s)
	for i := range s.head {
		if bytes.Equal(l.at(i), s.args[3]) {
			s.head++
			return
		}
	}
}

func watchListRemoval(s *seenKey) {
	if s.had == 0 {
		return
	}
	count, _ := parseInt(s.args[2])
	from, limit := removalOf(count)
	positions := liveAs[*list](s).positionsOf(s.args[3], from, limit)
	s.head -= len(slices.DeleteFunc(positions, func(i int) bool { return i >= s.head }))
}

func watchTrim(s *seenKey) {
	start, stop, _ := parseIntPair(s.args[2], s.args[3])
	from, _ := clampRange(start, stop, s.had)
	s.head -= from
}

// holdsAt reports whether l has all the elements of part from position at on.
func (l *list) holdsAt(part *list, at int) bool {
	if at < 0 || at+part.len() > l.len() {
		return false
	}
	for i := range part.len() {
		if !bytes.Equal(l.at(at+i), part.at(i)) {
			return false
		}
	}
	return true
}

func mergeLists(old *list, t *trace, newer *list) Outcome {
	if newer.holdsAt(old, 0) || newer.holdsAt(old, newer.len()-old.len()) {
		if newer.len() == old.len() {
			return Rebuilt
		}
		t.doubt = cmp.Or(t.doubt, doubtRebuilt)
	}
	for i := t.head - 1; i >= 0; i-- {
		old.push(newer.at(i), left)
	}
	for i := t.head; i < newer.len(); i++ {
		old.push(newer.at(i), right)
	}
	return Merged
}
