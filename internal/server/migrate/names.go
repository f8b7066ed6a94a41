package migrate

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/zeebo/xxh3"
)

// A sync with no ledger notes only a hash of each name and database before it writes that, in a list on the key's shard. That costs the target
// 8 bytes a key and almost no time. It is enough to spare another client's keys when the sync's own are removed.

const (
	hashSize = 8
	// chunkNames is how many go in one item of a list.
	chunkNames = 16 << 10
	// spareNames is how many a list may have beyond twice the keys, before it is rewritten.
	spareNames = 1 << 20
	// rememberedNames bounds the memory of all appliers for the names that they have noted.
	rememberedNames = 4 << 20
)

var errManyNames = errors.New("the list of names on the target has grown")

// hashOf never returns 0.
func hashOf(db int, name []byte) uint64 { return max(xxh3.HashSeed(name, uint64(db)), 1) }

// newNames holds, by shard of the target, the hashes that are yet to be noted.
type newNames [][]byte

func (n newNames) add(shard int, hash uint64) {
	n[shard] = binary.LittleEndian.AppendUint64(n[shard], hash)
}

// noteNames empties names.
func (t *target) noteNames(names newNames) error {
	var (
		commands []keyCommand
		count    int
	)
	for shard, hashes := range names {
		for chunk := range slices.Chunk(hashes, chunkNames*hashSize) {
			commands = append(commands, keyCommand{key{0, t.ledgers[shard]}, []string{"RPUSH", t.ledgers[shard], string(chunk)}})
		}
		count, names[shard] = count+len(hashes)/hashSize, hashes[:0]
	}
	if count == 0 {
		return nil
	}
	_, err := t.runEach(append(commands, keyCommand{key{0, StateKey}, []string{"HINCRBY", StateKey, fieldNames, strconv.Itoa(count)}}))
	return err
}

// A nameList is all that has been noted.
type nameList struct {
	hashes []uint64 // in order
	// swapped are the databases whose keys may have been noted under another of them.
	swapped []int
}

func (l nameList) has(db int, name string) bool {
	isNoted := func(db int) bool {
		_, found := slices.BinarySearch(l.hashes, hashOf(db, []byte(name)))
		return found
	}
	return isNoted(db) || slices.Contains(l.swapped, db) && slices.ContainsFunc(l.swapped, isNoted)
}

// readNames also returns how many items of each list it has read.
func (s *session) readNames(t *target) (names nameList, items map[string]int, err error) {
	st, err := t.readState()
	if err != nil {
		return names, nil, err
	}
	names.swapped = st.swapped()
	items, err = s.eachNoted(t, func(hash uint64) { names.hashes = append(names.hashes, hash) })
	slices.Sort(names.hashes)
	return names, items, err
}

func (s *session) eachNoted(t *target, visit func(hash uint64)) (items map[string]int, _ error) {
	const page = 64
	items = map[string]int{}
	for _, list := range s.allLedgers() {
		for more := true; more; {
			r, err := t.onKey("LRANGE", list, strconv.Itoa(items[list]), strconv.Itoa(items[list]+page-1))
			if err != nil {
				return nil, err
			}
			for _, item := range r.Items {
				for hashes := item.Text; len(hashes) >= hashSize; hashes = hashes[hashSize:] {
					visit(binary.LittleEndian.Uint64(hashes))
				}
			}
			items[list], more = items[list]+len(r.Items), len(r.Items) == page
		}
	}
	return items, nil
}

func (t *target) countNames() (int64, error) {
	r, err := t.onKey("HGET", StateKey, fieldNames)
	names, _ := strconv.ParseInt(string(r.Text), 10, 64) // there may be none
	return names, err
}

// hasManyNames reports whether most of the names that are noted are repeats, or of keys that are gone.
func (t *target) hasManyNames() (bool, error) {
	keys, _, err := t.totals()
	if err != nil {
		return false, err
	}
	names, err := t.countNames()
	return names > 2*keys+spareNames, err
}

// rewriteNames keeps those of keys that exist. No applier may run.
func (s *session) rewriteNames(ctx context.Context) error {
	t := s.control
	names, items, err := s.readNames(t)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	kept := make(newNames, len(t.conns))
	err = s.eachSelected(ctx, t, everything, nil, func(_ *conn, db int, page []string) error {
		mu.Lock()
		defer mu.Unlock()
		for _, name := range page {
			if names.has(db, name) {
				kept.add(t.shardOf([]byte(name)), hashOf(db, []byte(name)))
			}
		}
		return nil
	})
	if err == nil {
		err = t.unsetState(fieldNames)
	}
	if err == nil {
		err = t.noteNames(kept)
	}
	for list, old := range items {
		if err == nil {
			_, err = t.onKey("LTRIM", list, strconv.Itoa(old), "-1")
		}
	}
	return err
}

// A nameSet remembers hashes up to a limit, and then starts again.
type nameSet struct {
	slots       []uint64 // a power of two of them
	used, limit int
}

// add reports whether the hash is new.
func (s *nameSet) add(hash uint64) bool {
	if 4*s.used >= 3*len(s.slots) {
		s.makeRoom()
	}
	mask := uint64(len(s.slots) - 1)
	for i := hash & mask; s.slots[i] != hash; i = (i + 1) & mask {
		if s.slots[i] == 0 {
			s.slots[i] = hash
			s.used++
			return true
		}
	}
	return false
}

func (s *nameSet) makeRoom() {
	old := s.slots
	s.used = 0
	if len(old) > 0 && 2*len(old) > s.limit {
		clear(old)
		return
	}
	s.slots = make([]uint64, max(2*len(old), 1<<10))
	for _, hash := range old {
		if hash != 0 {
			s.add(hash)
		}
	}
}
