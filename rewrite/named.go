package rewrite

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/base/prefetch"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

// A fingerprint stands for the name of a key, and is never zero. If two names share one, replay loads
// a key that it could have copied, which changes no data.
type fingerprint uint64

func fingerprintOf(name []byte) fingerprint { return fingerprint(max(xxh3.Hash(name), 1)) }

// lookAhead is how many fingerprints wait for their slots to reach the cache.
const lookAhead = 16

// namedKeys is the set of keys that an AOF names, at one read of memory for each question.
type namedKeys struct {
	// slots is an open-addressed table, whose length is a power of two.
	slots []fingerprint
	count int
	// scatter is odd and random, so that names cannot be chosen to crowd the table.
	scatter uint64

	waiting [lookAhead]fingerprint
	next    uint

	// overwritten has the keys, each after its database, whose values in the base no command can see.
	// Taking another key for one would lose data, so these are exact.
	overwritten keyspace.Names
	scratch     []byte
}

func newNamedKeys() *namedKeys {
	return &namedKeys{slots: make([]fingerprint, 1024), scatter: rand.Uint64() | 1}
}

func (n *namedKeys) home(f fingerprint) int {
	slot, _ := bits.Mul64(uint64(f)*n.scatter, uint64(len(n.slots)))
	return int(slot)
}

// slot returns the slot that holds f, or the empty one where it belongs.
func (n *namedKeys) slot(f fingerprint) *fingerprint {
	i := n.home(f)
	for n.slots[i] != 0 && n.slots[i] != f {
		i = (i + 1) & (len(n.slots) - 1)
	}
	return &n.slots[i]
}

// expect returns the fingerprint of a name, and asks for the memory that a question about it will read.
func (n *namedKeys) expect(name []byte) fingerprint {
	f := fingerprintOf(name)
	prefetch.Value(&n.slots[n.home(f)])
	return f
}

// add adds a name, which counts once settle has been called.
func (n *namedKeys) add(name []byte) {
	oldest := &n.waiting[n.next%lookAhead]
	n.insert(*oldest)
	*oldest, n.next = n.expect(name), n.next+1
}

// addOverwritten is add for a command that replaces a key of the base, unless an earlier one has named it.
func (n *namedKeys) addOverwritten(db int, name []byte) {
	if f := fingerprintOf(name); !n.has(f) && !slices.Contains(n.waiting[:], f) {
		n.scratch = appendPlace(n.scratch[:0], db, name)
		n.overwritten.Add(n.scratch)
		n.add(name)
	}
}

func appendPlace(dst []byte, db int, name []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(db)), name...)
}

func (n *namedKeys) settle() *namedKeys {
	for _, f := range n.waiting {
		n.insert(f)
	}
	return n
}

func (n *namedKeys) insert(f fingerprint) {
	if f == 0 || n.has(f) {
		return
	}
	*n.slot(f) = f
	if n.count++; 2*n.count > len(n.slots) {
		old := n.slots
		n.slots = make([]fingerprint, 2*len(old))
		for _, f := range old {
			if f != 0 {
				*n.slot(f) = f
			}
		}
	}
}

// growth returns the bytes that the table takes the next time that it grows.
func (n *namedKeys) growth() int64 { return 2 * 8 * int64(len(n.slots)) }

// has is safe for concurrent use.
func (n *namedKeys) has(f fingerprint) bool { return *n.slot(f) == f }
