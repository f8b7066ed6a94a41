// Package marker is the format of the key in which an undo on a live server records what it has done.
//
// The key is a string, in each database that was written. Each step of the undo appends to it in the same
// script as its writes, so the server and its AOF both show which keys need nothing more. The string is a
// run of records of 16 bytes:
//
//	byte 0       the Kind
//	bytes 1-7    a hash of a key's database and name
//	bytes 8-12   the number of the command whose effect on the key is undone
//	bytes 13-15  a hash of that command, which tells whether an AOF gives it the same number
//
// In a record of the kind Counted, the hash covers a field too, and the last 8 bytes are the counter's value.
// Numbers are big-endian.
package marker

import (
	"encoding/binary"
	"iter"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/base/duphash"
)

// Key is the name of the marker. Another format would take another name.
const Key = "rdbtool:undo:v1"

// Size is that of a record.
const Size = 16

// A Kind says what a record stands for.
type Kind byte

// The kinds.
const (
	// Begin and End enclose the writes of a step, which no later undo takes for the application's.
	Begin Kind = iota
	End
	// Piece is for a step that wrote a part of a large key.
	Piece
	// Finished ends a run. Its subject is the kind that the run gave to keys, and its value tells it from others.
	Finished
	// Counted has the value that a restarted counter had reached when its old value was added.
	Counted
	// OwnName is for a key that is done, under its own name. Each higher kind is for one that got another,
	// or in an undo of writes for one field of it.
	OwnName
)

// Renamed returns the kind for keys that got other names by the options that a text describes, or for a field.
func Renamed(options string) Kind {
	return OwnName + 1 + Kind(xxh3.HashString(options)%uint64(255-OwnName))
}

// A Subject is the hash of a key, or of a field.
type Subject uint64

// OfKey takes the number that the key's database had at the start of the AOF, which no SWAPDB changes.
func OfKey(db int, key []byte) Subject { return Subject(duphash.OfKey(0, db, key) >> 8) }

// OfField returns the subject for a counter. That of a string has an empty field.
func (s Subject) OfField(field string) Subject {
	return Subject(xxh3.HashStringSeed(field, uint64(s)) >> 8)
}

// A Record is one fact in the marker.
type Record struct {
	Kind    Kind
	Subject Subject
	Value   uint64
}

const checkBits = 24

// Check returns the hash of a command. It is never 0, which stands for a command that the AOF does not hold.
func Check(args [][]byte) uint32 {
	var sum uint64
	for _, arg := range args {
		sum = xxh3.HashSeed(arg, sum)
	}
	return max(uint32(sum>>(64-checkBits)), 1)
}

// Done returns the record of a key.
func Done(kind Kind, key Subject, number int64, check uint32) Record {
	return Record{kind, key, uint64(number)<<checkBits | uint64(check)}
}

// Command returns the number and check in the record of a key.
func (r Record) Command() (number int64, check uint32) {
	return int64(r.Value >> checkBits), uint32(r.Value & (1<<checkBits - 1))
}

// Append appends the bytes of a record.
func (r Record) Append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(r.Kind)<<56|uint64(r.Subject)), r.Value)
}

// Records yields those of a marker, or of what one command appended to it.
func Records(data []byte) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for ; len(data) >= Size; data = data[Size:] {
			if !yield(Record{Kind(data[0]), Subject(binary.BigEndian.Uint64(data) << 8 >> 8), binary.BigEndian.Uint64(data[8:])}) {
				return
			}
		}
	}
}
