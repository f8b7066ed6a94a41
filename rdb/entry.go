package rdb

import "github.com/rdbtool/rdbtool/internal/base/poison"

// Kind says what an [Entry] stands for.
type Kind uint8

// The kinds of entry.
const (
	// KindKey is a key with its value.
	KindKey Kind = iota
	// KindFunction is a function library. Value is a string: its source.
	KindFunction
	// KindAux is an auxiliary field. Key is its name and Value is a string.
	KindAux
	// KindModuleAux is data that a module keeps outside any key. Value is module data.
	KindModuleAux
)

// MaxDB is the highest database number that is read. A server with that many
// databases would need gigabytes to hold them empty.
const MaxDB = 1<<24 - 1

// Entry is a key of a data set, or one of the few things stored beside the keys.
type Entry struct {
	Kind Kind
	// HasExpiry, HasIdle and HasFreq say whether ExpiresAt, Idle and Freq are set.
	HasExpiry, HasIdle, HasFreq bool
	// Freq is the access counter kept under an LFU eviction policy.
	Freq  uint8
	DB    int
	Key   []byte
	Value Value
	// ExpiresAt is the key's expiry time in Unix milliseconds.
	ExpiresAt int64
	// Idle is the seconds since the last access, kept under an LRU eviction policy.
	Idle uint64
	// Meta is what a server keeps beside the value: the metadata of modules as it is stored,
	// or what KeyDB and Dragonfly add. See [Entry.MemberTTLs].
	Meta []byte
	// Offset is where the entry's record starts in its RDB, or 0 if it comes from none.
	Offset int64
}

// Expired reports whether a server would see the key as gone at now, in Unix milliseconds.
func (e *Entry) Expired(now int64) bool { return e.HasExpiry && e.ExpiresAt < now }

// Source is a stream of entries. [Reader] is one.
type Source interface {
	// Version is an RDB version that holds all the entries.
	Version() Version
	// ReadBatch replaces the contents of b with the next entries, or returns
	// io.EOF after the last. It never returns both entries and an error.
	ReadBatch(b *Batch) error
}

// Batch is a run of entries and the memory that they borrow. It does not share
// that memory with its source, so one goroutine may work on it while another
// fills the next. Its user may change or remove Entries.
type Batch struct {
	Entries []Entry

	window []byte  // bytes of an RDB, as they were read
	copies []byte  // bytes that Add copied or a reader decoded
	blobs  []*blob // large values
}

const (
	batchEntries = 2048
	batchBytes   = 256 << 10
)

// Reset empties the batch, ending the loan of its entries.
func (b *Batch) Reset() {
	for _, held := range b.blobs {
		held.release()
	}
	if poison.Enabled {
		poison.Overwrite(b.window)
		poison.Overwrite(b.copies)
		clear(b.Entries)
		*b = Batch{}
	}
	b.Entries, b.copies, b.blobs = b.Entries[:0], b.copies[:0], nil
}

// Add appends a copy of e that stays valid until the batch is reset.
func (b *Batch) Add(e *Entry) {
	b.Entries = append(roomFor(b.Entries, 1), *e)
	added := &b.Entries[len(b.Entries)-1]
	added.Key, added.Meta, added.Value.data = b.keep(e.Key), b.keep(e.Meta), b.keep(e.Value.data)
	if e.Value.tail != nil {
		b.blobs = append(b.blobs, e.Value.tail.retain())
	}
}

// Full reports whether the batch has reached a good size to hand on.
func (b *Batch) Full() bool {
	return len(b.Entries) >= batchEntries || len(b.copies) >= batchBytes || len(b.blobs) > 0
}

// keep copies p. Earlier copies stay valid when the buffer grows, in the old one.
func (b *Batch) keep(p []byte) []byte {
	if len(p) == 0 {
		return p
	}
	start := len(b.copies)
	b.copies = append(roomFor(b.copies, len(p)), p...)
	return b.copies[start:len(b.copies):len(b.copies)]
}
