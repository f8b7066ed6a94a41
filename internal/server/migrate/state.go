package migrate

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// The keys that a sync keeps in database 0 of the target.
const (
	StateKey = "rdbtool:sync"
	// ledgerPrefix and a number name the ledger of a shard of the target, or its list of names.
	ledgerPrefix = StateKey + ":keys:"
)

func isBookkeeping[T string | []byte](db int, key T) bool {
	return db == 0 && (string(key) == StateKey || len(key) > len(ledgerPrefix) && string(key[:len(ledgerPrefix)]) == ledgerPrefix)
}

// The fields of StateKey.
const (
	fieldSource    = "source"    // its URL
	fieldHistories = "histories" // its replication IDs at the last copy
	fieldRoutes    = "selection" // a hash of the selection and the renames
	fieldLedger    = "ledger"    // whether there is one
	fieldLedgers   = "ledgers"   // the names of all that there have been
	fieldNames     = "names"     // how many are in the lists
	fieldShards    = "shards"    // the IDs of the source's
	fieldEvicted   = "evicted"   // the target's count before the copy
	fieldReleased  = "released"  // set once TTLs may be the real ones
	fieldWrites    = "writes"    // the target's count of write commands, if only the sync has sent any
	fieldProcesses = "processes" // the run IDs for which that holds
	fieldShared    = "shared"    // set once another client has written to the target
	fieldUncounted = "uncounted" // set once the counts could not show whether one has
	fieldFence     = "fence"     // what lifts a fence that may be up

	// The ID of a shard of the source follows these.
	positionPrefix = "position:"
	libraryPrefix  = "library:" // and then a colon and a name

	// swappedPrefix and a number mark a database that has been in a SWAPDB.
	swappedPrefix = "swapped:"
)

// A state is the fields of StateKey.
type state map[string]string

func (t *target) readState() (state, error) {
	r, err := t.onKey("HGETALL", StateKey)
	s := state{}
	for pair := range slices.Chunk(texts(r), 2) {
		s[pair[0]] = pair[len(pair)-1]
	}
	return s, err
}

func (t *target) setState(pairs ...string) error {
	_, err := t.onKey("HSET", StateKey, pairs...)
	return err
}

func (t *target) unsetState(fields ...string) (err error) {
	if len(fields) > 0 {
		_, err = t.onKey("HDEL", StateKey, fields...)
	}
	return err
}

// allLedgers includes those from before slots of the target moved.
func (s *session) allLedgers() []string {
	known := slices.DeleteFunc(strings.Fields(s.state[fieldLedgers]), func(name string) bool { return !strings.HasPrefix(name, ledgerPrefix) })
	return slices.Compact(slices.Sorted(slices.Values(append(known, s.control.ledgers...))))
}

// bookkeeping starts with the state: with that and no ledger, the keys would pass for another client's.
func (s *session) bookkeeping() []string { return append([]string{StateKey}, s.allLedgers()...) }

func (t *target) remove(keys []string) error {
	for _, key := range keys {
		if _, err := t.onKey("UNLINK", key); err != nil {
			return err
		}
	}
	return nil
}

func (s state) exists() bool { return s[fieldRoutes] != "" }

func (s state) fields(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(field string) bool { return !strings.HasPrefix(field, prefix) })
}

func (s state) swapped() (dbs []int) {
	for _, field := range s.fields(swappedPrefix) {
		db, _ := strconv.Atoi(strings.TrimPrefix(field, swappedPrefix)) // as swap wrote it
		dbs = append(dbs, db)
	}
	return dbs
}

// position returns how far a shard's writes are proven to be on the target. One that was noted apart
// from the writes ends in the incarnation of the target, for which alone it holds.
func (s state) position(shard, incarnation string) replica.Position {
	text := s[positionPrefix+shard]
	if words := strings.Fields(text); len(words) > 3 && words[3] != incarnation {
		return replica.Position{}
	}
	return replica.ParsePosition(text)
}

// evictedSince reports whether the target has evicted keys since the copy.
func (s state) evictedSince(evicted int64) bool {
	before, err := strconv.ParseInt(s[fieldEvicted], 10, 64)
	return err == nil && evicted > before
}

// A transaction commits in spite of an error reply, and sync may not live to hear that. So these two scripts stand at its
// ends: the first replaces the position by the server's count of error replies, and the last sets it only if that is still the same.
const (
	errorCount  = "string.match(redis.call('INFO', 'stats'), 'total_error_replies:%d+')"
	beginScript = "if redis.call('HEXISTS', KEYS[1], '" + fieldRoutes + "') == 0 then return redis.error_reply('ERR another client has deleted this key') end " +
		"redis.call('HSET', KEYS[1], ARGV[1], " + errorCount + ")"
	endScript = "if redis.call('HGET', KEYS[1], ARGV[1]) == " + errorCount + " then redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) end"
)

// provesPositions reports whether the position can be set in one transaction with the writes.
func (t *target) provesPositions() (bool, error) {
	if t.InCluster() {
		return false, nil
	}
	r, err := t.conns[0].Ask("EVAL", "return "+errorCount, "0")
	return len(r.Text) > 0, err
}
