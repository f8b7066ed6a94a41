package keyspace

import (
	"cmp"
	"math"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	errNoGroup     Failure = "NOGROUP no such key or consumer group"
	errGroupExists Failure = "BUSYGROUP the consumer group exists"
)

// group returns the consumer group of a name, or nil. The stream may be nil.
func (s *stream) group(name []byte) *group {
	if s != nil {
		if g := s.groups.find(name); g != nil {
			return *g
		}
	}
	return nil
}

func lookupGroup(c *call, key, name []byte) (*stream, *group, error) {
	s, err := lookup[*stream](c, key)
	if g := s.group(name); g != nil {
		return s, g, nil
	}
	return nil, nil, cmp.Or[error](err, errNoGroup)
}

// groupPosition holds the arguments of XGROUP CREATE and SETID.
type groupPosition struct {
	id          rdb.StreamID
	atEnd       bool
	entriesRead int64
	makeStream  bool
}

func parseGroupPosition(args [][]byte, parse func([]byte) (rdb.StreamID, error)) (p groupPosition, err error) {
	if p.entriesRead, p.atEnd = unknownCount, string(args[0]) == "$"; !p.atEnd {
		p.id, err = parse(args[0])
	}
	for args = args[1:]; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case isWord(args[0], "MKSTREAM"):
			p.makeStream = true
		case isWord(args[0], "ENTRIESREAD") && len(args) > 1:
			p.entriesRead, err = parseIntIn(args[1], unknownCount, math.MaxInt64)
			args = args[1:]
		default:
			err = errSyntax
		}
	}
	return p, err
}

func (p groupPosition) move(c *call, s *stream, g *group) error {
	g.lastID, g.entriesRead = p.id, p.entriesRead
	if p.atEnd {
		g.lastID = s.lastID
	}
	// Only newer Redis caps the count. If the writer is not known, the command is taken at its word.
	if g.entriesRead > 0 && c.ks.Writer.Has(release.EntriesReadCap) {
		g.entriesRead = int64(min(uint64(g.entriesRead), s.entriesAdded))
	}
	return c.replyOK()
}

func xgroupCreate(c *call) error {
	p, err := parseGroupPosition(c.args[4:], parseID)
	if err != nil {
		return err
	}
	find := existingStream
	if p.makeStream {
		find = lookupOrCreate[stream]
	}
	s, err := find(c, c.args[2])
	if err != nil {
		return err
	}
	slot, added := s.groups.insert(c.args[3])
	if !added {
		return errGroupExists
	}
	*slot = &group{}
	return p.move(c, s, *slot)
}

func xgroupSetID(c *call) error {
	p, err := parseGroupPosition(c.args[4:], parseIDOrEnd)
	if err != nil || p.makeStream {
		return errSyntax
	}
	s, g, err := lookupGroup(c, c.args[2], c.args[3])
	if err != nil {
		return err
	}
	return p.move(c, s, g)
}

func xgroupDestroy(c *call) error {
	s, err := existingStream(c, c.args[2])
	if err != nil {
		return err
	}
	_, found := s.groups.remove(c.args[3])
	return c.replyBool(found)
}

func xgroupCreateConsumer(c *call) error {
	_, g, err := lookupGroup(c, c.args[2], c.args[3])
	if err != nil {
		return err
	}
	_, created := g.consumer(c.args[4], c.ks.Now)
	return c.replyBool(created)
}

func xgroupDeleteConsumer(c *call) error {
	_, g, err := lookupGroup(c, c.args[2], c.args[3])
	if err != nil {
		return err
	}
	return c.replyCount(g.removeConsumer(c.args[4]))
}

func xack(c *call) error {
	s, err := lookup[*stream](c, c.args[1])
	g := s.group(c.args[2])
	if g == nil {
		return c.replyZeroOr(err)
	}
	return c.countIDs(c.args[3:], g.acknowledge)
}

// nackOptions holds the arguments of XNACK.
type nackOptions struct {
	ids []rdb.StreamID
	// count replaces the number of deliveries, unless it is unknownCount.
	count         int64
	silent, force bool
}

func parseNack(args [][]byte) (r nackOptions, err error) {
	r = nackOptions{count: unknownCount, silent: isWord(args[0], "SILENT")}
	if isWord(args[0], "FATAL") {
		r.count = math.MaxInt64
	} else if !r.silent && !isWord(args[0], "FAIL") {
		return r, errSyntax
	}
	for args = args[1:]; len(args) > 0 && err == nil; {
		switch {
		case isWord(args[0], "FORCE"):
			r.force, args = true, args[1:]
		case len(args) > 1 && isWord(args[0], "IDS"):
			r.ids, args, err = parseCountedIDs(args[1:])
		case len(args) > 1 && isWord(args[0], "RETRYCOUNT"):
			r.count, err = parseCount(args[1])
			args = args[2:]
		default:
			err = errSyntax
		}
	}
	if err == nil && r.ids == nil {
		err = errSyntax
	}
	return r, err
}

func xnack(c *call) error {
	s, g, err := lookupGroup(c, c.args[1], c.args[2])
	if err != nil {
		return err
	}
	r, err := parseNack(c.args[3:])
	if err != nil {
		return err
	}
	for _, id := range r.ids {
		d, pending := g.pending.get(id)
		switch {
		case !pending && (!r.force || !s.entries.has(id)):
			continue
		case r.count != unknownCount:
			d.count = uint64(r.count)
		case r.silent && d.count > 0:
			d.count--
		}
		g.assign(id, delivery{count: d.count})
	}
	return nil
}
