package diff

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// identity returns the database and name under which an entry is matched with
// one of the other source, and a hash of them.
func identity(e *rdb.Entry) (db int, name []byte, hash uint64, err error) {
	switch e.Kind {
	case rdb.KindKey:
		db, name = e.DB, e.Key
	case rdb.KindFunction:
		name, err = e.Value.AppendString(nil)
		name = rdb.LibraryName(name)
	default:
		name, err = moduleAuxName(&e.Value)
	}
	return db, name, hashName(uint64(db)<<8|uint64(e.Kind), name), err
}

// moduleAuxName adds to the module's name its first item, which says whether the record comes before the keys or after.
func moduleAuxName(v *rdb.Value) ([]byte, error) {
	module, _, err := v.Module()
	if err != nil {
		return nil, err
	}
	name := []byte(module)
	err = v.ModuleItems(func(item rdb.ModuleItem) error {
		if len(name) == len(module) {
			name = strconv.AppendUint(append(name, ' '), item.Bits, 10)
		}
		return nil
	})
	return name, err
}

// record stands for an entry by two hashes.
type record struct{ identity, content uint64 }

func (r record) compare(other record) int {
	if r.identity != other.identity {
		return cmp.Compare(r.identity, other.identity)
	}
	return cmp.Compare(r.content, other.content)
}

const (
	bucketBits = 8
	blockLen   = 256
	// mostRepeats of one key end the first pass. Fewer are found in the second.
	mostRepeats = 1000
)

// ledger is a sink that keeps a record of each entry. It files them in blocks
// by their top bits, so that nothing is copied as it grows and each sort is small.
type ledger struct {
	source  string
	buckets [1 << bucketBits][][]record
}

func (l *ledger) NewWorker(*pipeline.Turn) pipeline.Worker {
	var (
		records []record
		sum     uint64
		flood   duphash.Flood
	)
	parts := splitter{yield: func(part Part, name, content []byte) {
		sum += fold(hashName(uint64(part), name), hashContent(content))
	}}
	return pipeline.Funcs{
		OnPut: func(e *rdb.Entry) error {
			if isBookkeeping(e) {
				return nil
			}
			db, name, hash, err := identity(e)
			if err == nil && e.Kind == rdb.KindKey && flood.Times(hash, db, name) > mostRepeats {
				return &RepeatError{Source: l.source, DB: db, Name: string(name)}
			}
			sum = 0
			if err == nil {
				err = parts.split(e)
			}
			records = append(records, record{hash, sum})
			return err
		},
		OnCommit: func() error {
			for _, r := range records {
				l.add(r)
			}
			records = records[:0]
			return nil
		},
	}
}

func (l *ledger) add(r record) {
	blocks := &l.buckets[r.identity>>(64-bucketBits)]
	if n := len(*blocks); n == 0 || len((*blocks)[n-1]) == blockLen {
		*blocks = append(*blocks, make([]record, 0, blockLen))
	}
	last := &(*blocks)[len(*blocks)-1]
	*last = append(*last, r)
}

// take removes a bucket, and returns it sorted in room.
func (l *ledger) take(bucket int, room []record) []record {
	room = room[:0]
	for _, block := range l.buckets[bucket] {
		room = append(room, block...)
	}
	l.buckets[bucket] = nil
	slices.SortFunc(room, record.compare)
	return room
}

// suspects maps the identities that need a closer look to whether both sources have them.
type suspects map[uint64]bool

// reconcile empties two ledgers. It counts the entries that are the same in
// both, and suspects the rest, along with any identity that is there twice.
func reconcile(a, b *ledger) (same int64, found suspects) {
	found = suspects{}
	var roomA, roomB []record
	for bucket := range a.buckets {
		roomA, roomB = a.take(bucket, roomA), b.take(bucket, roomB)
		for restA, restB := roomA, roomB; len(restA)+len(restB) > 0; {
			id := min(firstIdentity(restA), firstIdentity(restB))
			inA, inB := leading(restA, id), leading(restB, id)
			if inA == 1 && inB == 1 && restA[0] == restB[0] {
				same++
			} else {
				found[id] = inA > 0 && inB > 0
			}
			restA, restB = restA[inA:], restB[inB:]
		}
	}
	return same, found
}

func firstIdentity(records []record) uint64 {
	if len(records) == 0 {
		return 1<<64 - 1
	}
	return records[0].identity
}

func leading(records []record, identity uint64) (n int) {
	for n < len(records) && records[n].identity == identity {
		n++
	}
	return n
}
