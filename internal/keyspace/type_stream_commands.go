package keyspace

import (
	"bytes"
	"math"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

const errIDTooLow Failure = "ERR the ID is too low for the stream"

// existingStream is lookup for the commands that fail on a missing key.
func existingStream(c *call, key []byte) (*stream, error) {
	s, err := lookup[*stream](c, key)
	if s == nil && err == nil {
		return nil, errNoSuchKey
	}
	return s, err
}

// addition holds the options of XADD, or those of XTRIM, which are among them.
type addition struct {
	trim         trim
	mustExist    bool
	producer     []byte
	messageID    []byte // nil for IDMPAUTO
	limited      bool
	hasReference bool
}

// parseOptions returns the arguments from the first that is not an option.
func (a *addition) parseOptions(args [][]byte, adding bool) (rest [][]byte, err error) {
	for used := 0; len(args) > 0 && err == nil; args = args[used:] {
		word := args[0]
		switch mode, isMode := parseReferenceMode(word); {
		case isMode && !a.hasReference:
			a.trim.mode, a.hasReference, used = mode, true, 1
		case len(args) > 1 && (isWord(word, "MAXLEN") || isWord(word, "MINID")):
			used, err = a.trim.parse(args)
		case len(args) > 1 && isWord(word, "LIMIT"):
			// A server logs an approximate trim as an exact one, and leaves the limit in to be ignored.
			_, err = parseCount(args[1])
			a.limited, used = string(args[1]) != "0", 2
		case !adding:
			return nil, errSyntax
		case isWord(word, "NOMKSTREAM"):
			a.mustExist, used = true, 1
		case len(args) > 1 && isWord(word, "IDMPAUTO") && a.producer == nil && len(args[1]) > 0:
			a.producer, used = args[1], 2
		case len(args) > 2 && isWord(word, "IDMP") && a.producer == nil && len(args[1]) > 0 && len(args[2]) > 0:
			a.producer, a.messageID, used = args[1], args[2], 3
		default:
			return args, nil
		}
	}
	return args, err
}

// newID works out the ID that an argument of XADD asks for.
func (s *stream) newID(arg []byte, now int64) (id rdb.StreamID, err error) {
	ms, anySeq := bytes.CutSuffix(arg, []byte("-*"))
	switch {
	case string(arg) == "*":
		if id.Ms = uint64(max(now, 0)); id.Ms <= s.lastID.Ms {
			id = nextID(s.lastID)
		}
	case anySeq:
		if id.Ms, err = parseUint(ms); id.Ms == s.lastID.Ms {
			id.Seq = s.lastID.Seq + 1
		}
	default:
		id, err = parseID(arg)
	}
	if err == nil && (!before(s.lastID, id) || s.lastID == highestID) {
		err = errIDTooLow
	}
	return id, err
}

func xadd(c *call) error {
	var a addition
	rest, err := a.parseOptions(c.args[2:], true)
	switch {
	case err != nil:
		return err
	case len(rest) < 3 || len(rest)%2 == 0:
		return errArity
	case a.limited && !a.trim.given:
		return errSyntax
	}
	s, err := lookup[*stream](c, c.args[1])
	if err != nil || s == nil && a.mustExist {
		return c.replyNilOr(err)
	}
	isNew, fields, anyID := s == nil, rest[1:], string(rest[0]) == "*"
	if isNew {
		s = &stream{}
	}
	if a.producer != nil && a.messageID == nil {
		a.messageID = command.ContentID(fields)
	}
	if a.producer != nil && anyID && s.resent(a.producer, a.messageID, c.ks.handWritten) {
		return nil
	}
	id, err := s.newID(rest[0], c.ks.Now)
	if err != nil {
		return err
	}
	if isNew {
		c.db.put(c.args[1], s)
	}
	s.entries.set(id, fields)
	s.lastID = id
	s.entriesAdded++
	c.ks.handWritten = c.ks.handWritten || anyID
	if a.producer != nil {
		s.idempotent().record(a.producer, a.messageID, id)
	}
	c.addID(id)
	_, err = s.trim(a.trim)
	return err
}

func xtrim(c *call) error {
	var a addition
	if _, err := a.parseOptions(c.args[2:], false); err != nil || !a.trim.given {
		return errSyntax
	}
	s, err := lookup[*stream](c, c.args[1])
	if s == nil {
		return c.replyZeroOr(err)
	}
	removed, err := s.trim(a.trim)
	c.addInt(int64(removed))
	return err
}

func xsetid(c *call) error {
	id, err := parseID(c.args[2])
	added, maxDeleted := int64(unknownCount), rdb.StreamID{}
	for args := c.args[3:]; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) > 1 && isWord(args[0], "ENTRIESADDED"):
			added, err = parseCount(args[1])
		case len(args) > 1 && isWord(args[0], "MAXDELETEDID"):
			maxDeleted, err = parseID(args[1])
		default:
			return errSyntax
		}
	}
	if err != nil {
		return err
	}
	s, err := existingStream(c, c.args[1])
	if err != nil {
		return err
	}
	_, top := s.entries.ends()
	switch {
	case before(id, top), before(id, maxDeleted), before(id, s.maxDeleted) && !c.ks.Writer.Lacks(release.StreamCounters):
		return errIDTooLow
	case added != unknownCount && added < int64(s.entries.len()):
		return errOutOfRange
	case added != unknownCount:
		s.entriesAdded, s.rewritten = uint64(added), true
	}
	if maxDeleted != (rdb.StreamID{}) || before(id, s.maxDeleted) {
		s.maxDeleted = maxDeleted
	}
	s.lastID = id
	return c.replyOK()
}

func xlen(c *call) error {
	s, err := lookup[*stream](c, c.args[1])
	if s == nil {
		return c.replyZeroOr(err)
	}
	return c.replyCount(s.entries.len())
}

// xrange reads a range from one of its ends, which the arguments give first.
func xrange(from side) func(*call) error {
	return func(c *call) error {
		start, err := parseIDBound(c.args[2], from)
		if err != nil {
			return err
		}
		stop, err := parseIDBound(c.args[3], !from)
		limit := int64(math.MaxInt64)
		for args := c.args[4:]; len(args) > 0 && err == nil; args = args[2:] {
			if len(args) < 2 || !isWord(args[0], "COUNT") {
				return errSyntax
			}
			limit, err = parseInt(args[1])
		}
		if err != nil {
			return err
		}
		s, err := lookup[*stream](c, c.args[1])
		if s == nil {
			return c.replyEmptyOr(err)
		}
		if limit <= 0 {
			return c.replyNil()
		}
		entries, beyond := s.entries.from(start), 1
		if from == right {
			entries, beyond = s.entries.downFrom(start), -1
		}
		var ids []rdb.StreamID
		for id := range entries {
			if id.Compare(stop) == beyond || int64(len(ids)) == limit {
				break
			}
			ids = append(ids, id)
		}
		c.addEntries(s, ids, asEntries)
		return nil
	}
}
