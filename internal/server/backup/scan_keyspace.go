package backup

import (
	"maps"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// maxProbedDatabases ends the search for the last database of a proxy that takes any SELECT.
const maxProbedDatabases = 1024

// A keyspace is the state of a server's databases at the start or the end of a scan.
type keyspace struct {
	// sizes has the keys of each database that has some.
	sizes map[int]int64
	// flushes and swaps count the server's calls of those commands.
	flushes, swaps int64
}

// databases always has 0, which costs nothing and does not depend on INFO.
func (k keyspace) databases() []int {
	return slices.Compact(append([]int{0}, slices.Sorted(maps.Keys(k.sizes))...))
}

func (s *scanner) readKeyspace() (k keyspace, err error) {
	if err := s.refresh(); err != nil {
		return k, err
	}
	k.sizes = map[int]int64{}
	for _, db := range s.info.Databases() {
		k.sizes[db] = s.info.Part("db"+strconv.Itoa(db), "keys")
	}
	if len(k.sizes) == 0 { // which a proxy may say of any server
		if err := s.probeDatabases(k.sizes); err != nil {
			return k, err
		}
	}
	calls, _ := s.link.Info("commandstats") // a proxy may lack it, and a broken connection shows later
	k.flushes = calls.Part("cmdstat_flushall", "calls") + calls.Part("cmdstat_flushdb", "calls")
	k.swaps = calls.Part("cmdstat_swapdb", "calls")
	return k, nil
}

// probeDatabases asks each database for its size, until the server has no further one.
func (s *scanner) probeDatabases(sizes map[int]int64) error {
	for db := range maxProbedDatabases {
		if db != s.db {
			if r, err := s.link.Ask("SELECT", strconv.Itoa(db)); err != nil || db > 0 && r.FailedWith("ERR") {
				return err
			} else if r.Failed() {
				return r.Err()
			}
			s.db = db
		}
		size, err := s.must("DBSIZE")
		if err != nil {
			return err
		} else if size.Number > 0 {
			sizes[db] = size.Number
		}
	}
	if len(sizes) == 0 && s.info.ListsDatabases() {
		return nil
	}
	return fault.Dataf("its INFO lists no databases and it takes any SELECT, so they cannot be found; if this is a proxy, back up the servers behind it")
}

// checkNotReplaced fails if the scan has read a part of one data set and a part of another.
func (k keyspace) checkNotReplaced(end keyspace) error {
	if end.swaps > k.swaps {
		return fault.Dataf("a client ran SWAPDB during the scan, which mixes two databases; try again")
	}
	for _, db := range k.databases() {
		if end.flushes > k.flushes && 2*end.sizes[db] < k.sizes[db] {
			return fault.Dataf("database %d was flushed during the scan, so only some of its %d keys were read", db, k.sizes[db])
		}
	}
	return nil
}
