package apply

import (
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A phase is the keys that are written together. A worker must never find an ID before what it stands for.
type phase int

const (
	counters phase = iota
	objects
	sets
	indexes // sorted sets that nothing pops
	queues
	phases
)

func (r *run) phaseOf(change Change) phase {
	e := change.Result
	if e == nil || e == change.Had {
		return queues // to remove a key, or only to mark it
	}
	switch e.Value.Type() {
	case rdb.TypeString:
		const longestInteger = 32
		if e.Value.Size() <= longestInteger {
			if text, err := e.Value.AppendString(nil); err == nil && isInteger(text) && r.mayCount(change.Key, r.job.Renumbers) {
				return counters
			}
		}
	case rdb.TypeHash:
		if r.mayCount(change.Key, true) {
			return counters
		}
	case rdb.TypeSet:
		return sets
	case rdb.TypeSortedSet:
		if !r.writeKinds.has(change.Name, popped) {
			return indexes
		}
		return queues
	case rdb.TypeList, rdb.TypeStream:
		return queues
	}
	return objects
}

// mayCount reports whether a key may hold a counter of IDs. One with a number in its name may be an object instead.
func (r *run) mayCount(key rewrite.Key, unlessNumbered bool) bool {
	isObject := unlessNumbered && (reuse.Counter{Key: string(key.Name)}).IsNumbered()
	return r.holdsCounter[placeOf(key)] || !isObject && !r.isRenamed(key)
}

// isRenamed reports whether a key comes back under another name, or with other IDs in it.
func (r *run) isRenamed(key rewrite.Key) bool {
	var room [2 * marker.Size]byte
	marks := undos.AppendMarks(r.plan.Rescue, room[:0], key.DB, key.Name)
	return !r.job.UndoesWrites && len(marks) > 0 && marker.Kind(marks[0]) > marker.OwnName
}
