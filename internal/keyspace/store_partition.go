package keyspace

import (
	"bytes"

	"github.com/rdbtool/rdbtool/internal/base/spool"
	"github.com/rdbtool/rdbtool/internal/keyspace/partition"
	"github.com/rdbtool/rdbtool/rdb"
)

// A keyspace may hold only one partition of the keys. It then gets the commands on those, and the ones on
// whole databases. Where it finds that it needs a key of another, it claims that, and its result is void.

// errElsewhere stops a command, or an undo, that needs keys of another partition.
const errElsewhere Refusal = "it needs keys of another partition"

// share is the part of the keys that a keyspace holds. The zero value is all of them.
type share struct {
	plan  *partition.Plan
	index int
}

// HoldOnly says that the keyspace is one partition of a plan.
func (ks *Keyspace) HoldOnly(plan *partition.Plan, index int) { ks.share = share{plan, index} }

// confine comes before each command of a script, which may name any key.
func (s share) confine(command *Command, args, keys [][]byte) error {
	if s.plan == nil || s.plan.LeadHasAll() {
		return nil
	}
	var err error
	claim := func(prefix []byte) {
		s.plan.ClaimForScripts(prefix)
		err = errElsewhere
	}
	if reach, _ := partition.ReachOf(nil, command, args); reach == partition.EveryKey || len(keys) == 0 && command.ReachesUnnamed(args) {
		claim(nil)
	}
	for _, key := range keys {
		if s.plan.Of(key) != s.index {
			claim(partition.Family(key))
		}
	}
	for _, prefix := range partition.SortPrefixes(command, args) {
		if s.index != partition.Lead || !s.plan.LeadHas(prefix) {
			claim(prefix)
		}
	}
	return err
}

// needAll fails unless the keyspace has every key.
func (s share) needAll() error {
	if s.plan == nil || s.plan.LeadHasAll() {
		return nil
	}
	s.plan.ClaimForScripts(nil)
	return errElsewhere
}

// claimSetAside is given the keys that module commands concern. Only the lead may keep work for a server.
func (s share) claimSetAside(keys [][]byte) {
	for i := 0; s.plan != nil && i < len(keys); i++ {
		s.plan.ClaimSetAside(keys[i])
	}
}

// LaneOf divides names among partitions that are joined again, and so need not be the same in each process.
func LaneOf(name []byte, lanes int) int { return int(uint64(hashKey(name)) * uint64(lanes) >> 32) }

// SetOrder gives the place of the next new keys in the order of creation, so that Join can keep that. It must not descend.
func (ks *Keyspace) SetOrder(order int64) { ks.scratch.order = uint64(order) }

// Join takes the keys of another partition of a plain replay, which is of no use afterwards.
func (ks *Keyspace) Join(other *Keyspace) {
	for number, theirs := range other.databases {
		if theirs.keys.len() > 0 {
			db := ks.database(number)
			db.keys.interleave(theirs.keys)
			db.bySlot = nil
		}
	}
	ks.hasMemberTTLs = ks.hasMemberTTLs || other.hasMemberTTLs
	ks.scratch.clear()
}

// Forget drops the keys and libraries, and keeps what is known of the databases.
func (ks *Keyspace) Forget() {
	for _, db := range ks.databases {
		*db.keys, db.bySlot = keyTable{scratch: &ks.scratch}, nil
	}
	ks.libraries = dict[string]{}
}

// AppendEntry appends an entry to a record of a temporary file, as its last field.
func AppendEntry(dst []byte, e *rdb.Entry) ([]byte, error) {
	dst = spool.AppendInt(spool.AppendInt(spool.AppendInt(dst, e.Kind), e.DB), e.Offset)
	dst = spool.AppendInt(spool.AppendBool(dst, e.HasExpiry), e.ExpiresAt)
	dst = spool.AppendInt(spool.AppendBool(dst, e.HasIdle), e.Idle)
	dst = spool.AppendInt(spool.AppendBool(dst, e.HasFreq), e.Freq)
	return values.Pack(&e.Value, spool.AppendBytes(spool.AppendBytes(dst, e.Key), e.Meta))
}

// ParseEntry is the reverse of AppendEntry. The entry borrows from the record.
func ParseEntry(r spool.Record, e *rdb.Entry) {
	e.Kind, e.DB, e.Offset = rdb.Kind(r.Int()), int(r.Int()), r.Int()
	e.HasExpiry, e.ExpiresAt = r.Bool(), r.Int()
	e.HasIdle, e.Idle = r.Bool(), uint64(r.Int())
	e.HasFreq, e.Freq = r.Bool(), uint8(r.Int())
	e.Key, e.Meta = r.Bytes(), r.Bytes()
	if len(e.Meta) == 0 {
		e.Meta = nil
	}
	e.Value = values.Unpack(r)
}

// Heaviest returns the key that takes the most memory, lost keys included, and about how many bytes that is.
func (ks *Keyspace) Heaviest() (key Key, size int64) {
	weigh := func(db *database, keys *keyTable) {
		for name, r := range keys.all() {
			if weight := int64(len(name)) + sizeOf(r.value); weight > size {
				key, size = Key{db.number, bytes.Clone(name)}, weight
			}
		}
	}
	for _, db := range ks.databases {
		weigh(db, db.keys)
		if ks.undo != nil && ks.undo.lostByDB[db] != nil {
			weigh(db, ks.undo.lostByDB[db].lost)
		}
	}
	return key, size
}
