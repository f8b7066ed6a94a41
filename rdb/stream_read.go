package rdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

const rawIDSize = 16

// The flags of an entry in a stream node.
const (
	entryDeleted    = 1
	entrySameFields = 2
)

// Stream calls yield for each live entry of a stream, in order, and returns
// the rest of the stream, which the caller may keep. An entry is lent until
// yield returns. With a nil yield the entries are skipped, not decoded.
func (v *Value) Stream(yield func(*StreamEntry) error) (*StreamInfo, error) {
	if v.Type() != TypeStream {
		return nil, v.wrongType("a stream")
	}
	s := streamDecoder{decoder: newDecoder(v), encoding: v.encoding, yield: yield}
	info := s.read()
	if err := s.close(); err != nil {
		return nil, err
	}
	return info, nil
}

type streamDecoder struct {
	*decoder
	encoding Encoding
	yield    func(*StreamEntry) error

	live        uint64
	first, last StreamID
	entry       StreamEntry
	names       [][]byte
	digits      []byte // the text of integers in names and entry
	backLengths packed.BackLength
}

func (s *streamDecoder) read() *StreamInfo {
	for range s.times {
		needsFirstID := s.encoding == EncodingStream1 && s.live == 0
		if s.yield != nil || needsFirstID {
			s.node()
		} else {
			s.skipString()
			s.skipString()
		}
	}
	return s.info()
}

// node reads a base ID and a listpack of: live count, deleted count, the
// number of shared field names, those names, 0, and the entries.
func (s *streamDecoder) node() {
	key := s.text(&s.fieldRoom)
	if len(key) != rawIDSize {
		s.fail(errors.New("a stream node's ID is not 16 bytes long"))
		return
	}
	base := parseRawID(key)
	s.openContainer(s.encoding)
	live, deleted := s.intItem(), s.intItem()
	s.names, s.digits = s.names[:0], s.digits[:0]
	for n := s.intItem(); n > 0 && s.err == nil; n-- {
		s.names = append(s.names, s.textItem())
	}
	if s.intItem() != 0 {
		s.fail(errors.New("a stream node's header does not end in 0"))
	}
	nameDigits := len(s.digits)
	for s.err == nil && s.items.Next() {
		s.digits = s.digits[:nameDigits]
		if s.nodeEntry(base) {
			live--
		} else {
			deleted--
		}
	}
	s.closeContainer()
	if live != 0 || deleted != 0 {
		s.fail(errors.New("a stream node's counts do not match its entries"))
	}
	s.backLengths |= s.items.BackLengths
}

// nodeEntry reads the entry whose flags are the current item, and reports whether it is live.
func (s *streamDecoder) nodeEntry(base StreamID) bool {
	if !s.items.IsInt {
		s.fail(errors.New("a stream entry's flags are not a number"))
	}
	flags := s.items.Int
	id := StreamID{Ms: base.Ms + uint64(s.intItem()), Seq: base.Seq + uint64(s.intItem())}
	fields := s.entry.Fields[:0]
	items := 3
	if flags&entrySameFields != 0 {
		for _, name := range s.names {
			fields = append(fields, name, s.textItem())
		}
		items += len(s.names)
	} else {
		for n := s.intItem(); n > 0 && s.err == nil; n-- {
			fields = append(fields, s.textItem(), s.textItem())
		}
		items += 1 + len(fields)
	}
	if s.intItem() != int64(items) {
		s.fail(fmt.Errorf("stream entry %v has the wrong number of parts", id))
	}
	s.entry = StreamEntry{ID: id, Fields: fields}
	if flags&entryDeleted != 0 {
		return false
	}
	if s.live == 0 {
		s.first = id
	} else if id.Compare(s.last) <= 0 {
		s.fail(fmt.Errorf("stream entry %v comes after %v", id, s.last))
	}
	s.last = id
	s.live++
	if s.err == nil && s.yield != nil {
		if err := s.yield(&s.entry); err != nil {
			s.stop(err)
		}
	}
	return true
}

func (s *streamDecoder) textItem() []byte {
	if !s.nextItem() {
		return nil
	}
	if !s.items.IsInt {
		return s.items.Text()
	}
	start := len(s.digits)
	s.digits = strconv.AppendInt(s.digits, s.items.Int, 10)
	return slices.Clip(s.digits[start:])
}

func (s *streamDecoder) info() *StreamInfo {
	info := &StreamInfo{Length: s.length(), LastID: s.id()}
	if s.encoding >= EncodingStream2 {
		info.FirstID, info.MaxDeletedID, info.EntriesAdded = s.id(), s.id(), s.length()
	} else {
		info.FirstID, info.EntriesAdded = s.first, info.Length
	}
	for range s.times {
		info.Groups = append(info.Groups, s.group(info))
	}
	if s.encoding >= EncodingStream4 {
		info.Idempotency = s.idempotency()
	}
	return info
}

func (s *streamDecoder) group(info *StreamInfo) StreamGroup {
	g := StreamGroup{Name: s.ownedText(), LastID: s.id()}
	if s.encoding >= EncodingStream2 {
		g.EntriesRead = int64(s.length())
	} else {
		g.EntriesRead = guessEntriesRead(info, g.LastID)
	}
	for range s.times {
		g.Pending = append(g.Pending, PendingEntry{ID: s.rawID(), DeliveredAt: s.int64(), Deliveries: s.length()})
	}
	for range s.times {
		consumer := StreamConsumer{Name: s.ownedText(), SeenAt: s.int64()}
		consumer.ActiveAt = consumer.SeenAt
		if s.encoding >= EncodingStream3 {
			consumer.ActiveAt = s.int64()
		}
		consumer.Pending = s.rawIDs()
		g.Consumers = append(g.Consumers, consumer)
	}
	if s.encoding >= EncodingStream5 {
		g.Released = s.rawIDs()
	}
	slices.SortFunc(g.Pending, func(a, b PendingEntry) int { return a.ID.Compare(b.ID) })
	if err := g.check(); err != nil {
		s.fail(err)
	}
	return g
}

// guessEntriesRead places a group in a stream that kept no counters. Only a
// position at either end of the stream is certain.
func guessEntriesRead(info *StreamInfo, delivered StreamID) int64 {
	switch {
	case info.Length == 0 || delivered == info.LastID:
		return int64(info.Length)
	case delivered.Compare(info.FirstID) < 0:
		return 0
	case delivered == info.FirstID:
		return 1
	}
	return -1
}

func (s *streamDecoder) idempotency() *StreamIdempotency {
	state := &StreamIdempotency{Duration: s.length(), MaxSize: s.length()}
	if err := state.check(); err != nil {
		s.fail(err)
	}
	for range s.times {
		producer := StreamProducer{Name: s.ownedText()}
		for range s.times {
			producer.Records = append(producer.Records, IdempotencyRecord{IdempotencyID: s.ownedText(), ID: s.id()})
		}
		state.Producers = append(state.Producers, producer)
	}
	state.Added, state.Duplicates = s.length(), s.length()
	return state
}

func (c *cursor) id() StreamID    { return StreamID{Ms: c.length(), Seq: c.length()} }
func (c *cursor) rawID() StreamID { return parseRawID(c.fixed(rawIDSize)) }

func (c *cursor) rawIDs() (ids []StreamID) {
	for range c.times {
		ids = append(ids, c.rawID())
	}
	return ids
}

func parseRawID(raw []byte) StreamID {
	return StreamID{Ms: binary.BigEndian.Uint64(raw), Seq: binary.BigEndian.Uint64(raw[8:])}
}
