package keyspace

import (
	"bytes"
	"iter"
	"math"
	"strconv"

	"github.com/rdbtool/rdbtool/rdb"
)

const errStreamID Failure = "ERR invalid stream ID"

var highestID = rdb.StreamID{Ms: math.MaxUint64, Seq: math.MaxUint64}

// parseUint reads an unsigned integer as C's strtoull does, which allows more than parseInt.
func parseUint(arg []byte) (uint64, error) {
	switch n, ok := asInteger(arg); {
	case ok && n >= 0:
		return uint64(n), nil
	case len(arg) == 0 || arg[0] > '9': // XCLAIM finds the end of its IDs by trying the next word.
		return 0, errNotInteger
	}
	n, err := strconv.ParseUint(string(bytes.TrimPrefix(bytes.TrimLeft(arg, " \t\n\v\f\r"), []byte("+"))), 10, 64)
	if err != nil {
		return 0, errNotInteger
	}
	return n, nil
}

// parseID reads "ms-seq", or "ms" for sequence number 0.
func parseID(arg []byte) (id rdb.StreamID, err error) {
	ms, seq, hasSeq := bytes.Cut(arg, []byte("-"))
	if id.Ms, err = parseUint(ms); err == nil && hasSeq {
		id.Seq, err = parseUint(seq)
	}
	if err != nil {
		return id, errStreamID
	}
	return id, nil
}

func parseIDs(args [][]byte) ([]rdb.StreamID, error) { return appendIDs(nil, args) }

func appendIDs(ids []rdb.StreamID, args [][]byte) ([]rdb.StreamID, error) {
	for _, arg := range args {
		id, err := parseID(arg)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// parseCountedIDs reads "n id...", and returns the arguments that follow.
func parseCountedIDs(args [][]byte) (ids []rdb.StreamID, rest [][]byte, err error) {
	n, err := parseIntIn(args[0], 1, int64(len(args)-1))
	if err != nil {
		return nil, nil, err
	}
	ids, err = parseIDs(args[1 : 1+n])
	return ids, args[1+n:], err
}

// parseIDOrEnd is parseID that also takes "-" and "+".
func parseIDOrEnd(arg []byte) (rdb.StreamID, error) {
	switch string(arg) {
	case "-":
		return rdb.StreamID{}, nil
	case "+":
		return highestID, nil
	}
	return parseID(arg)
}

// parseIDBound returns the inclusive form of one end of a range, which a leading "(" makes exclusive.
func parseIDBound(arg []byte, end side) (rdb.StreamID, error) {
	arg, exclusive := bytes.CutPrefix(arg, []byte("("))
	parse := parseIDOrEnd
	if exclusive {
		parse = parseID
	}
	id, err := parse(arg)
	if end == right && !bytes.Contains(arg, []byte("-")) {
		id.Seq = math.MaxUint64
	}
	switch {
	case err != nil || !exclusive:
		return id, err
	case end == left && id != highestID:
		return nextID(id), nil
	case end == right && id != rdb.StreamID{}:
		if id.Seq--; id.Seq == math.MaxUint64 {
			id.Ms--
		}
		return id, nil
	}
	return id, errStreamID
}

// nextID wraps round after highestID.
func nextID(id rdb.StreamID) rdb.StreamID {
	if id.Seq++; id.Seq == 0 {
		id.Ms++
	}
	return id
}

// orderedIDs is the entries of a stream, or those that are pending.
type orderedIDs interface {
	from(start rdb.StreamID) iter.Seq[rdb.StreamID]
}

func firstIDs(all iter.Seq[rdb.StreamID], limit int64) (ids []rdb.StreamID) {
	for id := range all {
		if int64(len(ids)) >= limit {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

// idsAfter returns up to limit IDs of m that lie above id.
func idsAfter(m orderedIDs, id rdb.StreamID, limit int64) []rdb.StreamID {
	if id == highestID {
		return nil
	}
	return firstIDs(m.from(nextID(id)), limit)
}

func (c *call) addID(id rdb.StreamID) {
	if c.wantsReply {
		c.addBulk(id.Append(nil))
	}
}

// entryForm is how a reply shows entries.
type entryForm uint8

const (
	asIDs     entryForm = iota
	asEntries           // nil for a deleted one
	asHistory           // the ID and nil for a deleted one
)

// addEntries appends an array of entries.
func (c *call) addEntries(s *stream, ids []rdb.StreamID, form entryForm) {
	if !c.wantsReply {
		return
	}
	c.addArray(len(ids))
	for _, id := range ids {
		switch fields, found := s.entries.get(id); {
		case form == asIDs:
			c.addID(id)
		case found:
			c.addArray(2)
			c.addID(id)
			c.addArray(len(fields))
			for _, text := range fields {
				c.addBulk(text)
			}
		case form == asHistory:
			c.addArray(2)
			c.addID(id)
			c.addNil()
		default:
			c.addNil()
		}
	}
}
