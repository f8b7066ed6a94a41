package keyspace

import (
	"bytes"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// idempotency is a stream's memory of what producers have sent. Records never age here: a server
// drops the old ones when it loads them.
type idempotency struct {
	seconds, maxSize  uint64
	producers         dict[*producer]
	added, duplicates uint64
}

type producer struct {
	// sent maps the producer's own IDs to entries.
	sent dict[rdb.StreamID]
	// oldest is the position in sent.items before which all are removed.
	oldest int
}

func (s *stream) idempotent() *idempotency {
	if s.idempotency == nil {
		s.idempotency = &idempotency{seconds: rdb.DefaultIdempotency, maxSize: rdb.DefaultIdempotency}
	}
	return s.idempotency
}

func newIdempotency(stored *rdb.StreamIdempotency) *idempotency {
	if stored == nil {
		return nil
	}
	m := &idempotency{seconds: stored.Duration, maxSize: stored.MaxSize}
	for _, p := range stored.Producers {
		for _, r := range p.Records {
			m.record(p.Name, r.IdempotencyID, r.ID)
		}
	}
	m.added, m.duplicates = stored.Added, stored.Duplicates
	return m
}

func (m *idempotency) info() *rdb.StreamIdempotency {
	if m == nil {
		return nil
	}
	info := &rdb.StreamIdempotency{Duration: m.seconds, MaxSize: m.maxSize, Added: m.added, Duplicates: m.duplicates}
	for name, p := range m.producers.all() {
		stored := rdb.StreamProducer{Name: name}
		for messageID, id := range (*p).sent.all() {
			stored.Records = append(stored.Records, rdb.IdempotencyRecord{IdempotencyID: messageID, ID: *id})
		}
		info.Producers = append(info.Producers, stored)
	}
	slices.SortFunc(info.Producers, func(a, b rdb.StreamProducer) int { return bytes.Compare(a.Name, b.Name) })
	return info
}

// record notes a message as its producer's newest.
func (m *idempotency) record(name, messageID []byte, id rdb.StreamID) {
	slot, isNew := m.producers.insert(name)
	if isNew {
		*slot = &producer{}
	}
	p := *slot
	p.forget(messageID) // It had aged out on the server, or else that would not have added it again.
	entry, _ := p.sent.insert(messageID)
	*entry = id
	m.added++
	if uint64(p.sent.len()) > m.maxSize {
		for p.sent.items[p.oldest].removed() {
			p.oldest++
		}
		p.forget(p.sent.name(p.oldest))
	}
}

func (p *producer) forget(messageID []byte) {
	size := len(p.sent.items)
	p.sent.remove(messageID)
	if len(p.sent.items) != size {
		p.oldest = 0
	}
}

// find returns the entry that a message became, or nil. The receiver may be nil.
func (m *idempotency) find(name, messageID []byte) *rdb.StreamID {
	if m == nil {
		return nil
	}
	if p := m.producers.find(name); p != nil {
		return (*p).sent.find(messageID)
	}
	return nil
}

// resent judges an XADD that leaves its ID open, and counts it if it is a duplicate. A server logs
// only duplicates in that form, so unless a person wrote the command, the record need not be at hand.
func (s *stream) resent(name, messageID []byte, handWritten bool) bool {
	if s.idempotency.find(name, messageID) == nil && (handWritten || !s.mayLackRecords()) {
		return false
	}
	s.idempotent().duplicates++
	return true
}

// mayLackRecords reports whether the server may have had records that are not here. A rewrite to
// commands leaves out those of deleted entries, and the server's settings may keep more than the default.
func (s *stream) mayLackRecords() bool {
	if s.rewritten || s.idempotency == nil {
		return s.rewritten
	}
	var held uint64
	for _, p := range s.idempotency.producers.all() {
		held += uint64((*p).sent.len())
	}
	return held < s.idempotency.added
}

func xcfgset(c *call) error {
	const longest, largest = 86400, 10000
	s, err := existingStream(c, c.args[1])
	if err != nil {
		return err
	}
	var seconds, maxSize int64
	for args := c.args[2:]; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) > 1 && isWord(args[0], "IDMP-DURATION") && seconds == 0:
			seconds, err = parseIntIn(args[1], 1, longest)
		case len(args) > 1 && isWord(args[0], "IDMP-MAXSIZE") && maxSize == 0:
			maxSize, err = parseIntIn(args[1], 1, largest)
		default:
			return errSyntax
		}
	}
	if err != nil || len(c.args) == 2 {
		return errSyntax
	}
	m := s.idempotent()
	change := func(setting *uint64, to int64) {
		if to != 0 && uint64(to) != *setting {
			*setting, m.producers = uint64(to), dict[*producer]{}
		}
	}
	change(&m.seconds, seconds)
	change(&m.maxSize, maxSize)
	return c.replyOK()
}

func xidmprecord(c *call) error {
	name, messageID := c.args[2], c.args[3]
	s, err := existingStream(c, c.args[1])
	if err != nil {
		return err
	}
	id, err := parseID(c.args[4])
	if err != nil || len(name) == 0 || len(messageID) == 0 || !s.entries.has(id) {
		return errStreamID
	}
	// If the server logged this, any other record of the message had aged out.
	if known := s.idempotency.find(name, messageID); known == nil || *known != id {
		s.idempotent().record(name, messageID, id)
	}
	return c.replyOK()
}
