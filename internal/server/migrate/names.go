package migrate

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/server/restore"
)

// A sync with no ledger notes only a hash of each name and database before it writes that, in a list on the key's shard. That costs the target
// 8 bytes a key and almost no time. It is enough to spare another client's keys when the sync's own are removed.

const (
	hashSize = 8
	// chunkNames is how many go in one item of a list.
	chunkNames = 16 << 10
	// spareNames is how many a list may have beyond twice the keys, before it is rewritten.
	spareNames = 1 << 20
	// rememberedNames bounds the memory in which all appliers keep names, to spare a look at the index.
	rememberedNames = 2 << 20
)

var errManyNames = errors.New("the list of names on the target has grown")

// hashOf never returns 0.
func hashOf(db int, name []byte) uint64 { return max(duphash.OfKey(0, db, name), 1) }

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
	*nameIndex
	// swapped are the databases whose keys may have been noted under another of them.
	swapped []int
	// items has the length of each list on the target.
	items map[string]int
}

// noted returns those of some names that the list has, and any that a killed copy has left behind.
func (l nameList) noted(db int, names []string) (found []string, err error) {
	dbs := []int{db}
	if slices.Contains(l.swapped, db) {
		dbs = l.swapped
	}
	for _, name := range names {
		isNoted := restore.IsPartial(name)
		for i := 0; i < len(dbs) && !isNoted; i++ {
			if isNoted, err = l.has(hashOf(dbs[i], []byte(name))); err != nil {
				return nil, err
			}
		}
		if isNoted {
			found = append(found, name)
		}
	}
	return found, nil
}

// readNames returns a list that the caller must close.
func (s *session) readNames(t *target) (nameList, error) {
	st, err := t.readState()
	names := nameList{newNameIndex(), st.swapped(), map[string]int{}}
	for _, list := range s.allLedgers() {
		if err == nil {
			names.items[list], err = t.loadNames(list, names.nameIndex)
		}
	}
	if err != nil {
		names.close()
	}
	return names, err
}

func (t *target) loadNames(list string, index *nameIndex) (items int, _ error) {
	const page = 32
	for more := true; more; {
		r, err := t.onKey("LRANGE", list, strconv.Itoa(items), strconv.Itoa(items+page-1))
		if err != nil {
			return 0, err
		}
		for _, item := range r.Items {
			for hashes := item.Text; len(hashes) >= hashSize; hashes = hashes[hashSize:] {
				if err := index.load(binary.LittleEndian.Uint64(hashes)); err != nil {
					return 0, err
				}
			}
		}
		items, more = items+len(r.Items), len(r.Items) == page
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
	names, err := s.readNames(t)
	if err != nil {
		return err
	}
	defer names.close()
	var mu sync.Mutex
	kept := make(newNames, len(t.conns))
	if err = t.unsetState(fieldNames); err != nil {
		return err
	}
	writer, err := t.connect(ctx) // the scan has the other connections
	if err != nil {
		return err
	}
	defer writer.close()
	err = s.eachSelected(ctx, t, everything, nil, func(c *conn, db int, page []string) error {
		page, err := names.noted(db, page)
		mu.Lock()
		defer mu.Unlock()
		shard := slices.Index(t.conns, c)
		for _, name := range page {
			kept.add(shard, hashOf(db, []byte(name)))
		}
		if err != nil || len(kept[shard]) < chunkNames*hashSize {
			return err
		}
		return writer.noteNames(kept)
	})
	if err == nil {
		err = t.noteNames(kept)
	}
	for list, old := range names.items {
		if err == nil {
			_, err = t.onKey("LTRIM", list, strconv.Itoa(old), "-1")
		}
	}
	return err
}
