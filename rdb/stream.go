package rdb

import (
	"cmp"
	"strconv"
)

// StreamID identifies an entry of a stream.
type StreamID struct{ Ms, Seq uint64 }

// Compare orders IDs, as [cmp.Compare] does.
func (id StreamID) Compare(other StreamID) int {
	if id.Ms != other.Ms {
		return cmp.Compare(id.Ms, other.Ms)
	}
	return cmp.Compare(id.Seq, other.Seq)
}

// Append appends the ID as commands format it, such as 1526919030474-55.
func (id StreamID) Append(dst []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, id.Ms, 10), '-'), id.Seq, 10)
}

func (id StreamID) String() string { return string(id.Append(nil)) }

// StreamEntry is a live entry of a stream.
type StreamEntry struct {
	ID StreamID
	// Fields holds name, value, name, value and so on. A name may repeat.
	Fields [][]byte
}

// StreamInfo is all that a stream holds besides its entries. Where an old
// encoding lacks a field, it has what a server would assume on loading.
type StreamInfo struct {
	// Length is the stored number of live entries. Some old servers miscounted it.
	Length       uint64
	LastID       StreamID
	FirstID      StreamID
	MaxDeletedID StreamID
	EntriesAdded uint64
	Groups       []StreamGroup
	// Idempotency is nil if the encoding has no place for it.
	Idempotency *StreamIdempotency
}

// StreamGroup is a consumer group.
type StreamGroup struct {
	Name   []byte
	LastID StreamID
	// EntriesRead is -1 if it is not known.
	EntriesRead int64
	// Pending ascends by ID. Each ID also belongs to one consumer, or to Released.
	Pending   []PendingEntry
	Consumers []StreamConsumer
	// Released lists the pending IDs that XNACK gave back, oldest release first.
	Released []StreamID
}

// PendingEntry is an entry that was delivered and not yet acknowledged. The
// entry itself may have been deleted.
type PendingEntry struct {
	ID          StreamID
	DeliveredAt int64 // Unix milliseconds
	Deliveries  uint64
}

// StreamConsumer is a member of a group.
type StreamConsumer struct {
	Name []byte
	// SeenAt and ActiveAt are Unix milliseconds. ActiveAt is -1 for never.
	SeenAt, ActiveAt int64
	Pending          []StreamID
}

// StreamIdempotency is a stream's memory of what its producers already sent.
type StreamIdempotency struct {
	Duration   uint64 // seconds, from 1 to 86400
	MaxSize    uint64 // records per producer, from 1 to 10000
	Producers  []StreamProducer
	Added      uint64
	Duplicates uint64
}

// DefaultIdempotency is the duration and the size that servers give a new stream.
const DefaultIdempotency = 100

// StreamProducer lists what one producer sent, oldest first.
type StreamProducer struct {
	Name    []byte
	Records []IdempotencyRecord
}

// IdempotencyRecord ties a producer's own ID for a message to the entry that it made.
type IdempotencyRecord struct {
	IdempotencyID []byte
	ID            StreamID
}
