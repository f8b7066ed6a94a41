package keyspace

import (
	"math"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

// claim hands pending entries to a consumer.
type claim struct {
	ks       *Keyspace
	stream   *stream
	group    *group
	consumer []byte

	minIdle, at int64
	// count replaces the number of deliveries, unless it is negative.
	count          int64
	force, justIDs bool

	claimed []rdb.StreamID
	// dropped counts the pending entries that turned out to be deleted.
	dropped int
}

// newClaim reads "key group consumer min-idle-time".
func newClaim(c *call) (k claim, err error) {
	k = claim{ks: c.ks, consumer: c.args[3], at: c.ks.Now, count: unknownCount}
	if k.stream, k.group, err = lookupGroup(c, c.args[1], c.args[2]); err == nil {
		k.minIdle, err = parseInt(c.args[4])
	}
	return k, err
}

// begin notes that the consumer was seen. Before Redis 7.2 only a successful claim did that.
func (k *claim) begin() {
	if !k.ks.Writer.Lacks(release.ClaimCreatesConsumer) {
		k.member()
	}
}

func (k *claim) member() *consumer {
	member, _ := k.group.consumer(k.consumer, k.ks.Now)
	member.seenAt = k.ks.Now
	return member
}

func (k *claim) form() entryForm {
	if k.justIDs {
		return asIDs
	}
	return asEntries
}

func (k *claim) idle(d delivery) bool {
	return d.owner == nil || k.minIdle <= 0 || k.ks.Now-d.at >= k.minIdle
}

func (k *claim) take(id rdb.StreamID) {
	d, pending := k.group.pending.get(id)
	exists := k.stream.entries.has(id)
	switch {
	case pending && !exists && !k.ks.Writer.Lacks(release.ClaimDropsDeleted):
		k.group.acknowledge(id)
		k.dropped++
		return
	case !pending && exists && k.force:
		d.count = 1
	case !pending || !k.idle(d):
		return
	}
	if k.count >= 0 {
		d.count = uint64(k.count)
	} else if !k.justIDs && d.count < math.MaxInt64 {
		d.count++
	}
	k.deliver(id, d.count)
	k.claimed = append(k.claimed, id)
}

func (k *claim) deliver(id rdb.StreamID, count uint64) {
	member := k.member()
	member.activeAt = k.ks.Now
	k.group.deliveries++
	k.group.assign(id, delivery{at: k.at, count: count, turn: k.group.deliveries, owner: member})
}

// parseOptions reads the options of XCLAIM, and returns the LASTID among them.
func (k *claim) parseOptions(args [][]byte) (last rdb.StreamID, err error) {
	for used := 0; len(args) > 0 && err == nil; args = args[used:] {
		used = 2
		switch word := args[0]; {
		case isWord(word, "FORCE"):
			k.force, used = true, 1
		case isWord(word, "JUSTID"):
			k.justIDs, used = true, 1
		case len(args) < 2:
			return last, errSyntax
		case isWord(word, "IDLE"):
			k.at, err = parseInt(args[1])
			k.at = k.ks.Now - max(k.at, 0)
		case isWord(word, "TIME"):
			k.at, err = parseInt(args[1])
		case isWord(word, "RETRYCOUNT"):
			k.count, err = parseInt(args[1])
		case isWord(word, "LASTID"):
			last, err = parseID(args[1])
		default:
			err = errSyntax
		}
	}
	if k.at < 0 {
		k.at = k.ks.Now
	}
	return last, err
}

func xclaim(c *call) error {
	k, err := newClaim(c)
	if err != nil {
		return err
	}
	var few [4]rdb.StreamID
	ids, options := few[:0], c.args[5:]
	for ; len(options) > 0; options = options[1:] {
		id, err := parseID(options[0])
		if err != nil {
			break
		}
		ids = append(ids, id)
	}
	last, err := k.parseOptions(options)
	if err != nil {
		return err
	}
	if before(k.group.lastID, last) {
		k.group.lastID = last
	}
	k.begin()
	for _, id := range ids {
		k.take(id)
	}
	c.addEntries(k.stream, k.claimed, k.form())
	return nil
}

func xautoclaim(c *call) error {
	const defaultCount, triesPerEntry = 100, 10
	k, err := newClaim(c)
	if err != nil {
		return err
	}
	start, err := parseIDBound(c.args[5], left)
	count := int64(defaultCount)
	for args := c.args[6:]; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case isWord(args[0], "JUSTID"):
			k.justIDs = true
		case isWord(args[0], "COUNT") && len(args) > 1:
			count, err = parseIntIn(args[1], 1, math.MaxInt64/16)
			args = args[1:]
		default:
			err = errSyntax
		}
	}
	if err != nil {
		return err
	}
	k.begin()
	ids := k.group.pending.idsFrom(start, count*triesPerEntry+1)
	for tries := count * triesPerEntry; tries > 0 && len(ids) > 0 && int64(len(k.claimed)+k.dropped) < count; tries-- {
		k.take(ids[0])
		ids = ids[1:]
	}
	c.addArray(2)
	c.addID(append(ids, rdb.StreamID{})[0])
	c.addEntries(k.stream, k.claimed, k.form())
	return nil
}

func xreadgroup(c *call) error {
	q, err := command.ParseGroupRead(c.args[1:])
	if err != nil || q.Group == nil {
		return errSyntax
	}
	if q.Claims && c.wantsReply {
		return errNoReplay
	}
	reads := make([]claim, len(q.Keys))
	for i, key := range q.Keys {
		k := &reads[i]
		*k = claim{ks: c.ks, consumer: q.Consumer, at: c.ks.Now, count: unknownCount, minIdle: q.MinIdle}
		if k.stream, k.group, err = lookupGroup(c, key, q.Group); err == nil && string(q.Positions[i]) != ">" {
			_, err = parseID(q.Positions[i])
		}
		if err != nil {
			return err
		}
	}
	var answered []int
	for i := range reads {
		after, err := parseID(q.Positions[i])
		if err == nil {
			reads[i].readHistory(after, q.Limit)
		} else {
			reads[i].readNew(&q)
		}
		if err == nil || len(reads[i].claimed) > 0 {
			answered = append(answered, i)
		}
	}
	if answered == nil {
		return c.replyNil()
	}
	c.addArray(len(answered))
	for _, i := range answered {
		c.addArray(2)
		c.addBulk(q.Keys[i])
		c.addEntries(reads[i].stream, reads[i].claimed, asHistory)
	}
	return nil
}

func (k *claim) readHistory(after rdb.StreamID, limit int64) {
	k.claimed = idsAfter(&k.member().pending, after, limit)
	for _, id := range k.claimed {
		if d, _ := k.group.pending.get(id); k.stream.entries.has(id) {
			k.group.deliveries++
			d.at, d.count, d.turn = k.at, min(d.count+1, math.MaxInt64), k.group.deliveries
			k.group.assign(id, d)
		}
	}
}

func (k *claim) readNew(q *command.GroupRead) {
	k.begin()
	if q.Claims {
		waiting := k.group.longestWaiting(k.idle)
		for _, id := range waiting {
			if int64(len(k.claimed)) < q.Limit && k.stream.entries.has(id) {
				k.take(id)
			}
		}
	}
	for _, id := range idsAfter(&k.stream.entries, k.group.lastID, q.Limit-int64(len(k.claimed))) {
		k.advance(id)
		k.claimed = append(k.claimed, id)
		if q.NoAck {
			k.member()
		} else {
			k.deliver(id, 1)
		}
	}
}

// advance moves the group on to the next entry. Its count of entries read stays known only while no
// deleted entry can lie in its way.
func (k *claim) advance(id rdb.StreamID) {
	s, g := k.stream, k.group
	first, _ := s.entries.ends()
	whole := before(s.maxDeleted, first)
	steady := !before(g.lastID, first) && before(s.maxDeleted, g.lastID)
	switch {
	case g.entriesRead != unknownCount && steady:
		g.entriesRead++
	case id == s.lastID:
		g.entriesRead = int64(s.entriesAdded)
	case id == first && whole:
		g.entriesRead = int64(s.entriesAdded) - int64(s.entries.len()) + 1
	default:
		g.entriesRead = unknownCount
	}
	g.lastID = id
}
