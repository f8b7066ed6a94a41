package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// A node is closed at the servers' default limits.
const (
	nodeEntries = 100
	nodeBytes   = 4096
)

type streamBuilder struct {
	live        uint64
	first, last StreamID

	// The open node.
	base          StreamID
	names         [][]byte
	nameRoom      []byte
	entries       int64
	body, encoded packed.ListpackBuilder
}

func (t Target) backLength() packed.BackLength {
	if t.Has(featureShortBackLength) {
		return packed.ShortBackLength
	}
	return packed.LongBackLength
}

func (b *Builder) beginStream() {
	b.encoding = EncodingStream1
	for _, e := range [...]Encoding{EncodingStream2, EncodingStream3, EncodingStream4, EncodingStream5} {
		if b.target.Version().Holds(e) {
			b.encoding = e
		}
	}
	s := &b.stream
	s.live, s.entries, s.first, s.last = 0, 0, StreamID{}, StreamID{}
}

// AddStreamEntry appends an entry to a stream. IDs must ascend.
func (b *Builder) AddStreamEntry(e *StreamEntry) {
	s := &b.stream
	switch {
	case b.err != nil:
	case b.encoding.Type() != TypeStream:
		b.err = errors.New("rdb: only a stream takes AddStreamEntry")
	case len(e.Fields) == 0 || len(e.Fields)%2 != 0:
		b.err = fmt.Errorf("stream entry %v needs one or more pairs of field and value", e.ID)
	case s.live > 0 && e.ID.Compare(s.last) <= 0:
		b.err = fmt.Errorf("stream entry %v comes after %v", e.ID, s.last)
	default:
		if s.entries == 0 {
			s.openNode(e, b.target.backLength())
		}
		s.add(e)
		if s.entries == nodeEntries || s.body.Size() >= nodeBytes {
			b.closeNode()
		}
	}
}

func (s *streamBuilder) openNode(first *StreamEntry, form packed.BackLength) {
	s.base, s.names, s.nameRoom = first.ID, s.names[:0], s.nameRoom[:0]
	for pair := range slices.Chunk(first.Fields, 2) {
		start := len(s.nameRoom)
		s.nameRoom = append(s.nameRoom, pair[0]...)
		s.names = append(s.names, s.nameRoom[start:])
	}
	s.body.Reset(form)
}

func (s *streamBuilder) add(e *StreamEntry) {
	same := len(e.Fields) == 2*len(s.names)
	for i := 0; same && i < len(s.names); i++ {
		same = bytes.Equal(s.names[i], e.Fields[2*i])
	}
	flags, items := int64(0), len(e.Fields)+4
	if same {
		flags, items = entrySameFields, len(s.names)+3
	}
	s.body.AddInt(flags)
	s.body.AddInt(int64(e.ID.Ms - s.base.Ms))
	s.body.AddInt(int64(e.ID.Seq - s.base.Seq))
	if !same {
		s.body.AddInt(int64(len(e.Fields) / 2))
	}
	for i, text := range e.Fields {
		if !same || i%2 == 1 {
			s.body.Add(text)
		}
	}
	s.body.AddInt(int64(items))
	if s.live == 0 {
		s.first = e.ID
	}
	s.last = e.ID
	s.live++
	s.entries++
}

func (b *Builder) closeNode() {
	s := &b.stream
	s.encoded.Reset(b.target.backLength())
	s.encoded.AddInt(s.entries)
	s.encoded.AddInt(0)
	s.encoded.AddInt(int64(len(s.names)))
	for _, name := range s.names {
		s.encoded.Add(name)
	}
	s.encoded.AddInt(0)
	s.encoded.AddAll(&s.body)
	b.buf = appendText(appendRawID(append(b.buf, rawIDSize), s.base), s.encoded.Finish())
	s.entries = 0
	b.count++
	b.spillIfLarge()
}

// StreamValue finishes a stream, as [Builder.Value] does other types. Length
// and FirstID are taken from the entries that were added, and LastID and
// EntriesAdded are raised to fit them. Counters and clocks that the target has
// no place for are left out; released entries and producers are an error.
func (b *Builder) StreamValue(info *StreamInfo) (Value, error) {
	s := &b.stream
	if b.err == nil && b.encoding.Type() != TypeStream {
		b.err = errors.New("rdb: only a stream takes StreamValue")
	}
	if b.err == nil {
		b.err = info.checkGroupNames()
	}
	if b.err != nil {
		return Value{}, b.err
	}
	if s.entries > 0 {
		b.closeNode()
	}
	last := info.LastID
	if last.Compare(s.last) < 0 {
		last = s.last
	}
	b.buf = appendID(appendLength(b.buf, s.live), last)
	if b.encoding >= EncodingStream2 {
		b.buf = appendLength(appendID(appendID(b.buf, s.first), info.MaxDeletedID), max(info.EntriesAdded, s.live))
	}
	b.buf = appendCount(b.buf, len(info.Groups))
	for i := range info.Groups {
		b.addGroup(&info.Groups[i])
	}
	b.addIdempotency(info.Idempotency)
	if b.err != nil {
		return Value{}, b.err
	}
	v := b.assemble(appendLength(nil, b.count))
	return v, b.err
}

func (b *Builder) addGroup(g *StreamGroup) {
	if err := g.check(); err != nil {
		b.err = err
	}
	buf := appendID(appendText(b.buf, g.Name), g.LastID)
	if b.encoding >= EncodingStream2 {
		buf = appendLength(buf, uint64(g.EntriesRead))
	}
	buf = appendCount(buf, len(g.Pending))
	for _, p := range g.Pending {
		buf = appendLength(appendInt64(appendRawID(buf, p.ID), p.DeliveredAt), p.Deliveries)
	}
	buf = appendCount(buf, len(g.Consumers))
	for _, consumer := range g.Consumers {
		buf = appendInt64(appendText(buf, consumer.Name), consumer.SeenAt)
		if b.encoding >= EncodingStream3 {
			buf = appendInt64(buf, consumer.ActiveAt)
		}
		buf = appendRawIDs(buf, consumer.Pending)
	}
	if b.encoding >= EncodingStream5 {
		buf = appendRawIDs(buf, g.Released)
	} else if len(g.Released) > 0 {
		b.err = b.target.unsupported("released stream entries")
	}
	b.buf = buf
}

func (b *Builder) addIdempotency(state *StreamIdempotency) {
	if state == nil {
		state = &StreamIdempotency{Duration: DefaultIdempotency, MaxSize: DefaultIdempotency}
	}
	if b.encoding < EncodingStream4 {
		if slices.ContainsFunc(state.Producers, func(p StreamProducer) bool { return len(p.Records) > 0 }) {
			b.err = b.target.unsupported("a stream's idempotency records")
		}
		return
	}
	if err := state.check(); err != nil {
		b.err = err
	}
	buf := appendCount(appendLength(appendLength(b.buf, state.Duration), state.MaxSize), len(state.Producers))
	for _, producer := range state.Producers {
		buf = appendCount(appendText(buf, producer.Name), len(producer.Records))
		for _, record := range producer.Records {
			buf = appendID(appendText(buf, record.IdempotencyID), record.ID)
		}
	}
	b.buf = appendLength(appendLength(buf, state.Added), state.Duplicates)
}

func appendID(dst []byte, id StreamID) []byte { return appendLength(appendLength(dst, id.Ms), id.Seq) }

func appendRawID(dst []byte, id StreamID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, id.Ms), id.Seq)
}

func appendRawIDs(dst []byte, ids []StreamID) []byte {
	dst = appendCount(dst, len(ids))
	for _, id := range ids {
		dst = appendRawID(dst, id)
	}
	return dst
}
