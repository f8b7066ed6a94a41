package migrate

import (
	"fmt"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/internal/server/restore"
)

// A sync with no ledger has started on an empty target, but another client may have made keys there since.
// So it asks whether a name is free before it first notes that.

// A nameFilter is a Bloom filter of the hashes that have been noted. It is safe for concurrent use.
type nameFilter []atomic.Uint64

// add reports whether the hash is new for certain.
func (f nameFilter) add(hash uint64) bool {
	var bits uint64
	for shift := 40; shift < 64; shift += 6 {
		bits |= 1 << (hash >> shift & 63)
	}
	return f[hash%uint64(len(f))].Or(bits)&bits != bits
}

// loadFilter reads the names that are on the target, once in a session.
func (s *session) loadFilter() error {
	const fewestWords, mostWords = 1 << 20, 4 << 20
	if s.hasLedger || s.notedNames != nil {
		return nil
	}
	count, err := s.control.countNames()
	if err != nil {
		return err
	}
	s.notedNames = make(nameFilter, min(max(count, fewestWords), mostWords))
	_, err = s.eachNoted(s.control, func(hash uint64) { s.notedNames.add(hash) })
	return err
}

// makeWay fails if the target has one of some keys that the sync has not written, unless that is to be replaced.
func (s *session) makeWay(t *target, keys []key) error {
	if s.OnConflict == restore.Replace {
		return t.byPlace(keys, unlink)
	}
	return t.byPlace(keys, func(c *conn, db int, names []string) error {
		if !t.inCluster() { // one command clears them all
			if r, err := c.do(db, append([]string{"EXISTS"}, names...)...); err != nil || r.Number == 0 {
				return err
			}
		}
		replies, err := c.each(db, "EXISTS", names)
		for i, r := range replies {
			if r.Number > 0 {
				return errWrittenOnBoth(key{db, names[i]})
			}
		}
		return err
	})
}

func errWrittenOnBoth(k key) error {
	return fmt.Errorf("the source has written to %v, and %w", k, ErrConflict)
}
