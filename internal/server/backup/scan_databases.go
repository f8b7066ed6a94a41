package backup

import (
	"maps"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// maxProbedDatabases ends the search for the last database of a proxy that takes any SELECT.
const maxProbedDatabases = 1024

// A databaseStats is the state of a server's databases at the start or the end of a scan.
type databaseStats struct {
	// sizes has the keys of each database that has some.
	sizes map[int]int64
	// flushes and swaps count the server's calls of those commands.
	flushes, swaps int64
}

// databases always has 0, which costs nothing and does not depend on INFO.
func (d databaseStats) databases() []int {
	return slices.Compact(append([]int{0}, slices.Sorted(maps.Keys(d.sizes))...))
}

func (s *scanner) readDatabaseStats() (d databaseStats, err error) {
	if err := s.refresh(); err != nil {
		return d, err
	}
	d.sizes = map[int]int64{}
	for _, db := range s.info.Databases() {
		d.sizes[db] = s.info.Part("db"+strconv.Itoa(db), "keys")
	}
	if len(d.sizes) == 0 { // which a proxy may say of any server
		if err := s.probeDatabases(d.sizes); err != nil {
			return d, err
		}
	}
	calls, _ := s.link.Info("commandstats") // a proxy may lack it, and a broken connection shows later
	d.flushes = calls.Part("cmdstat_flushall", "calls") + calls.Part("cmdstat_flushdb", "calls")
	d.swaps = calls.Part("cmdstat_swapdb", "calls")
	return d, nil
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
func (d databaseStats) checkNotReplaced(end databaseStats) error {
	if end.swaps > d.swaps {
		return fault.Dataf("a client ran SWAPDB during the scan, which mixes two databases; try again")
	}
	// A server does not say which database it was, and sizes prove nothing, since a cache refills.
	if end.flushes > d.flushes {
		return fault.Dataf("a database was flushed during the scan, so the backup could hold only some of its keys; try again")
	}
	return nil
}
