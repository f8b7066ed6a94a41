package migrate

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// INFO cannot count a selection, so there a cut-over compares the names of both sides while the source still takes
// writes. Behind the fence it looks again only at the keys that have been written since it began, or that differed.

// A comparison is that of one cut-over. It is safe for concurrent use.
type comparison struct {
	// names has the hash of the target's name for each key that was found on the source or written. keys counts them.
	names         *nameIndex
	keys, skipped atomic.Int64
	// hasValues is set if the keys whose values differed are unsettled too.
	hasValues bool
	// differs is set if only a count behind the fence can tell.
	differs atomic.Bool
	// unsettled has, once each and by their names on the source, the keys to look at again.
	unsettled map[*feed]*shortlist

	mu       sync.Mutex
	isClosed bool
}

func (s *session) newComparison() *comparison {
	c := &comparison{names: newNameIndex(), hasValues: s.writes.inDoubt(), unsettled: map[*feed]*shortlist{}}
	for _, f := range s.feeds {
		c.unsettled[f] = newShortlist()
	}
	return c
}

func (c *comparison) close() {
	c.names.close()
	for _, list := range c.unsettled {
		list.pages.close()
	}
}

func (c *comparison) count(k key) error {
	isNew, err := c.names.add(hashOf(k.db, []byte(k.name)))
	if isNew {
		c.keys.Add(1)
	}
	return err
}

// unsettle takes a key of the source, and what that is on the target.
func (c *comparison) unsettle(f *feed, db int, name string, onTarget key) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return nil
	}
	// No database has a negative number, so the one index can hold these too.
	if isNew, err := c.names.add(hashOf(-1-db, []byte(name))); !isNew || err != nil {
		return err
	}
	if err := c.count(onTarget); err != nil {
		return err
	}
	return c.unsettled[f].add(db, []string{name})
}

// compareSource counts the selected keys of a shard, and unsettles those that the target lacks, or has with an inexact TTL or another value.
func (s *session) compareSource(ctx context.Context, compared *comparison, f *feed, c *conn, t *target) error {
	return s.eachWritten(ctx, f, c, t, func(db int) bool { return !s.picksDB(db) }, func(db int, names []string, keys []key) error {
		onTarget, err := t.exist(keys)
		var expiries []int64
		if err == nil && sendsTTLs(c.line) {
			expiries, err = (&expiryReader{conn: c, db: db, namesExist: true}).read(names)
		}
		for i := 0; i < len(keys) && err == nil; i++ {
			if !onTarget[i] || expiries != nil && expiries[i] != never {
				err = compared.unsettle(f, db, names[i], keys[i])
			} else {
				err = compared.count(keys[i])
			}
		}
		if err != nil || !compared.hasValues {
			return err
		}
		return eachChanged(c, t, db, names, keys, func(i int, _ bool) error { return compared.unsettle(f, db, names[i], keys[i]) })
	})
}

// compareTarget takes names on the target, once that has caught up with the scan of the source.
func (c *comparison) compareTarget(db int, names []string, expiries []int64) error {
	for i, name := range names {
		if known, err := c.names.has(hashOf(db, []byte(name))); err != nil {
			return err
		} else if !known && expiries[i] != gone {
			c.differs.Store(true)
		}
	}
	return nil
}

// finishComparison is for a fenced source. It returns how many keys both sides have, if they have the same.
func (s *session) finishComparison(ctx context.Context, conns sourceConns, compared *comparison) (keys int64, same bool, err error) {
	compared.mu.Lock()
	compared.isClosed = true // what expires from now on is counted for both sides
	compared.mu.Unlock()
	if compared.differs.Load() {
		return 0, false, nil
	}
	err = s.onEachShard(ctx, conns, func(ctx context.Context, f *feed, c *conn, t *target) error {
		return compared.unsettled[f].each(ctx, func(db int, names []string) error {
			var err error
			for try := 0; len(names) > 0 && err == nil && !compared.differs.Load(); try++ {
				if try == countTries {
					compared.differs.Store(true)
				} else if names, err = s.compareAgain(compared, c, t, db, names); len(names) > 0 && err == nil {
					err = s.drainShard(ctx, slices.Index(s.feeds, f), c) // one may have expired just now
				}
			}
			return err
		})
	}).Wait()
	return compared.keys.Load(), err == nil && !compared.differs.Load(), err
}

// compareAgain returns the names on the source for which only one side has a key. It gives the others any expiry time that the stream did not.
func (s *session) compareAgain(compared *comparison, c *conn, t *target, db int, names []string) (differing []string, _ error) {
	keys := s.onTarget(db, names)
	expiries, err := (&expiryReader{conn: c, db: db}).keyExpiries(names)
	if err != nil {
		return nil, err
	}
	onTarget, err := t.exist(keys)
	for i, exists := range onTarget {
		if exists != (expiries[i] != gone) {
			differing = append(differing, names[i])
		} else if !exists {
			compared.keys.Add(-1)
		}
	}
	if err == nil && sendsTTLs(c.line) {
		err = t.setExpiries(keys, expiries)
	}
	return differing, err
}
