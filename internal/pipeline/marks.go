package pipeline

import (
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/rdb"
)

const identityHead = 4

// AppendIdentity appends what tells an entry from all others. As bytes, identities sort by kind, database and name.
func AppendIdentity(dst []byte, kind rdb.Kind, db int, name []byte) []byte {
	_ = uint(1<<24 - 1 - rdb.MaxDB) // a database fits three bytes
	return append(binary.BigEndian.AppendUint32(dst, uint32(kind)<<24|uint32(db)), name...)
}

// ParseIdentity is the reverse of AppendIdentity.
func ParseIdentity(identity []byte) (kind rdb.Kind, db int, name []byte) {
	return rdb.Kind(identity[0]), int(binary.BigEndian.Uint32(identity) & (1<<24 - 1)), identity[identityHead:]
}

// ErrChanged says that a second pass over a source did not find what the first did.
var ErrChanged = errors.New("the source changed while it was being read")

// Marks picks entries of a source for a later pass, at one bit for each [Turn.Position].
type Marks struct {
	bits []atomic.Uint64
	// sum adds up the proofs of the marks.
	sum atomic.Uint64
}

// NewMarks returns no marks, with room for the positions below end.
func NewMarks(end int64) *Marks { return &Marks{bits: make([]atomic.Uint64, end/64+1)} }

// Proof is a hash of an entry's identity and position.
func Proof(position int64, identity []byte) uint64 { return xxh3.Hash(identity) * uint64(2*position+1) }

// Set marks an entry. Goroutines may call it at the same time.
func (m *Marks) Set(position int64, identity []byte) {
	m.bits[position/64].Or(1 << (position % 64))
	m.sum.Add(Proof(position, identity))
}

// Has reports whether an entry is marked.
func (m *Marks) Has(position int64) bool {
	return position/64 < int64(len(m.bits)) && m.bits[position/64].Load()>>(position%64)&1 != 0
}

// Verify takes the sum of the proofs of the marked entries that a pass has met. It fails unless they are the ones that were marked.
func (m *Marks) Verify(proofs uint64) error {
	if proofs != m.sum.Load() {
		return ErrChanged
	}
	return nil
}
