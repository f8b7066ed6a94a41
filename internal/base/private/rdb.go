package private

import (
	"io"

	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// Values works on an rdb.Value as it is encoded.
type Values[Value any] interface {
	// Pack appends a value to dst, with its encoding and its offset for errors. The bytes are no format to store.
	Pack(v *Value, dst []byte) ([]byte, error)
	// Unpack returns the value that Pack appended. It borrows packed.
	Unpack(packed []byte) Value
	// BorrowString returns a string value that does not copy text, which must not change while the value is in use.
	BorrowString(text []byte) Value
	// Blocks calls yield for each block of a value without decompressing it.
	// Strings, and collections that are stored element by element, have none.
	Blocks(v *Value, yield func(Block)) error
}

// A Block is a run of bytes that a server keeps in one piece: a packed value, a node of a list or stream, or a string in module data.
type Block struct {
	// Size is the uncompressed length. Items is the count that a container's header states,
	// in which a hash field and its value are two, or negative if the header does not say.
	Size, Items int64
}

// Records finds and judges the records of an RDB.
type Records[Entry, Version any] interface {
	// NewProbe starts on a file of the given version. The zero version admits the records of both forks.
	NewProbe(v Version, e *Entry, r *Record) Probe
	// Hazards fails only on damage.
	Hazards(e *Entry) (Hazards, error)
}

// A Probe reads the record at offset in file, which must end by limit, into the entry and record that it was made with.
// They borrow from window, which holds the bytes from offset on, at least to the end of the key.
// After damage they hold as much as could be read.
type Probe func(file io.ReaderAt, window []byte, offset, limit int64) error

// A Role says what a [Record] does.
type Role uint8

// The roles of a record.
const (
	RoleEntry  Role = iota // it holds an Entry
	RoleSelect             // the keys after it belong to database DB
	RoleSize               // that database has Keys keys
	RoleNone               // it holds no data: a slot hint or an empty collection
	RoleEnd                // the end mark, without the checksum
)

// A Record is one record of an RDB, with the opcodes that describe its key.
type Record struct {
	Role Role
	Keys uint64
	// ValueOffset is where the value starts. It is 0 if a fault came before that.
	ValueOffset int64
	// End is where the next record starts, or how far reading got.
	End int64
	// Compressed is set if the record has a compressed string.
	Compressed bool
	// Rare is set if it has an expiry time in seconds or an opcode of Redis Enterprise.
	Rare bool
}

// Hazards are what makes some servers refuse an entry whose encoding they know, or crash on it.
type Hazards struct {
	BackLengths packed.BackLength
	// Miscounted is for a stream's stored length, ValkeyAPI for a function library, and NeedsModule for key metadata.
	Miscounted, ValkeyAPI, NeedsModule bool
}

// Writers spreads the work of an rdb.Writer over several cores.
type Writers[Writer, Entry any] interface {
	// NewEncoder returns an encoder with w's options that writes to out.
	NewEncoder(w *Writer, out io.Writer) Encoder[Writer, Entry]
	// WriteEncoded adds the next bytes from an encoder, whose keys belong to database db.
	WriteEncoded(w *Writer, db int, p []byte) error
	// DeclareKeys gives the key count of each database, before the first key is written. Close fails if they prove wrong.
	DeclareKeys(w *Writer, counts map[int]KeyCount)
}

// An Encoder turns entries into records, which name no database.
type Encoder[Writer, Entry any] interface {
	Encode(e *Entry) error
	Flush() error
	// CountFor says that the next keys go to w, and not to the writer that made the encoder.
	CountFor(w *Writer)
}

// KeyCount is the number of keys in a database, and of those that have a TTL.
type KeyCount struct{ Keys, Expiring int64 }

// Add counts a key.
func (c *KeyCount) Add(expires bool) {
	c.Keys++
	if expires {
		c.Expiring++
	}
}

// Plus returns the sum of two counts.
func (c KeyCount) Plus(other KeyCount) KeyCount {
	return KeyCount{c.Keys + other.Keys, c.Expiring + other.Expiring}
}

// An Overwriter is an output that can change what it has been given. An rdb.Writer fills in the key counts of one as it closes.
type Overwriter interface {
	// Overwrite replaces bytes, starting so many before the end.
	Overwrite(p []byte, beforeEnd int64) error
}

// FileValues makes values that stay in a file until they are decoded.
type FileValues[Value, Encoding any] interface {
	// ValueIn returns the value that WriteTo wrote to all of file.
	ValueIn(e Encoding, file *io.SectionReader) Value
}

// Readers sets an rdb.Reader up for a pass that has no use for values.
type Readers[Reader any] interface {
	// DropLarge keeps r from copying a large value to a temporary file, so that one cannot be read.
	// With check, r checks it as it passes. Either way, the value's own Check then finds nothing.
	DropLarge(r *Reader, check bool)
}
