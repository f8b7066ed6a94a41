package keyspace

import "github.com/rdbtool/rdbtool/rdb"

// referenceMode says what deleting an entry does about the groups that still need it.
type referenceMode uint8

const (
	keepReferences referenceMode = iota
	deleteReferences
	onlyAcknowledged
)

func parseReferenceMode(arg []byte) (referenceMode, bool) {
	i := whichWord(arg, "KEEPREF", "DELREF", "ACKED")
	return referenceMode(i), i >= 0
}

// deliveredToAll returns the highest ID that no group has yet to read.
func (s *stream) deliveredToAll() rdb.StreamID {
	lowest := highestID
	for _, g := range s.groups.all() {
		if before((*g).lastID, lowest) {
			lowest = (*g).lastID
		}
	}
	return lowest
}

// letGo applies a mode to an entry that is about to be deleted, and reports whether it may be.
func (s *stream) letGo(id rdb.StreamID, mode referenceMode) bool {
	if mode == keepReferences {
		return true
	}
	for _, slot := range s.groups.all() {
		if g := *slot; mode == deleteReferences {
			g.acknowledge(id)
		} else if before(g.lastID, id) || g.pending.has(id) {
			return false
		}
	}
	return true
}

// trim is the trimming clause of XADD and XTRIM.
type trim struct {
	given, byID, approximate bool
	mode                     referenceMode
	maxLen                   int64
	minID                    rdb.StreamID
}

// parse reads "MAXLEN|MINID [=|~] threshold", and returns how many arguments that was.
func (t *trim) parse(args [][]byte) (used int, err error) {
	if t.given {
		return 0, errSyntax
	}
	t.given, t.byID, used = true, isWord(args[0], "MINID"), 2
	if len(args) > 2 && (string(args[1]) == "~" || string(args[1]) == "=") {
		t.approximate, used = args[1][0] == '~', 3
	}
	if t.byID {
		t.minID, err = parseID(args[used-1])
	} else {
		t.maxLen, err = parseCount(args[used-1])
	}
	return used, err
}

// errApproximateTrim never meets an AOF that a server wrote, which has the exact outcome instead.
const errApproximateTrim Unsupported = `where a trim with "~" stops depends on the server's memory layout: write "=" instead`

// trim returns the number of entries that it removed.
func (s *stream) trim(t trim) (int, error) {
	if !t.given || !t.byID && int64(s.entries.len()) <= t.maxLen {
		return 0, nil
	}
	last := highestID
	if t.mode == onlyAcknowledged {
		last = s.deliveredToAll()
	}
	var few [8]rdb.StreamID
	doomed := few[:0]
	for id := range s.entries.all() {
		if before(last, id) || t.byID && !before(id, t.minID) || !t.byID && int64(s.entries.len()-len(doomed)) <= t.maxLen {
			break
		}
		if s.letGo(id, t.mode) {
			doomed = append(doomed, id)
		}
	}
	if t.approximate && len(doomed) > 0 && len(doomed) < s.entries.len() {
		return 0, errApproximateTrim
	}
	return s.entries.remove(doomed...), nil
}

// delete reports whether the entry existed.
func (s *stream) delete(id rdb.StreamID) bool {
	found := s.entries.remove(id) > 0
	if found && before(s.maxDeleted, id) {
		s.maxDeleted = id
	}
	return found
}

func xdel(c *call) error {
	s, err := lookup[*stream](c, c.args[1])
	if s == nil {
		return c.replyZeroOr(err)
	}
	return c.countIDs(c.args[2:], s.delete)
}

// countIDs applies a change to each ID, and replies with the number for which it reported true.
func (c *call) countIDs(args [][]byte, change func(rdb.StreamID) bool) error {
	var few [8]rdb.StreamID
	ids, err := appendIDs(few[:0], args)
	if err != nil {
		return err
	}
	count := 0
	for _, id := range ids {
		if change(id) {
			count++
		}
	}
	return c.replyCount(count)
}

// parseDeletion reads a mode and "IDS n id...", in either order.
func parseDeletion(args [][]byte) (mode referenceMode, ids []rdb.StreamID, err error) {
	for hasMode := false; len(args) > 0 && err == nil; {
		if next, isMode := parseReferenceMode(args[0]); isMode && !hasMode {
			mode, hasMode, args = next, true, args[1:]
		} else if len(args) > 1 && isWord(args[0], "IDS") {
			ids, args, err = parseCountedIDs(args[1:])
		} else {
			err = errSyntax
		}
	}
	if err == nil && ids == nil {
		err = errSyntax
	}
	return mode, ids, err
}

func xdelex(c *call) error {
	return deleteEach(c, c.args[2:], func(*stream, rdb.StreamID) bool { return true })
}

func xackdel(c *call) error {
	return deleteEach(c, c.args[3:], func(s *stream, id rdb.StreamID) bool {
		g := s.group(c.args[2])
		return g != nil && g.acknowledge(id)
	})
}

// deleteEach deletes the entries that prepare accepts, as far as the mode allows.
func deleteEach(c *call, args [][]byte, prepare func(*stream, rdb.StreamID) bool) error {
	mode, ids, err := parseDeletion(args)
	if err != nil {
		return err
	}
	s, err := lookup[*stream](c, c.args[1])
	for _, id := range ids {
		if s != nil && prepare(s, id) && s.letGo(id, mode) {
			s.delete(id)
		}
	}
	return err
}
