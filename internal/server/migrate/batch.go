package migrate

import (
	"cmp"
	"strconv"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	// A group of SETs goes as one MSET, which saves the target most of its work.
	maxGroupKeys  = 512
	maxGroupBytes = 64 << 10
	// noSlot is that of a command outside a cluster.
	noSlot = -1
)

// A batch is writes for the target. For a lone server it is one transaction.
type batch struct {
	lanes []lane // by shard
	size  int
	// keys has what the writes name, if there is a ledger.
	keys map[key]keyUse
	// flushed has the keys of the ledger that a flush in it removes.
	flushed []key
	// end is where the stream stands after the batch. It is unknown inside a transaction of the source.
	end replica.Position
}

type keyUse struct {
	origin
	// deleted is set if the last write deletes the key.
	deleted bool
}

// A lane is the part of a batch that goes to one shard.
type lane struct {
	request
	db int
	// inMulti is set after a MULTI, whose commands in a cluster are all for slot.
	inMulti bool
	slot    int
	// group holds the keys and values of SETs that are yet to be added.
	group     []byte
	groupKeys int
	// failure is the first error reply, which was to the command at failedAt.
	failure  string
	failedAt int
}

func newBatch(shards int) *batch {
	b := &batch{lanes: make([]lane, shards), keys: map[key]keyUse{}}
	b.reset()
	return b
}

func (b *batch) reset() {
	const mostKept = 4 << 20
	for i := range b.lanes {
		l := &b.lanes[i]
		if cap(l.wire) > mostKept {
			l.wire = nil
		}
		*l = lane{request: request{wire: l.wire[:0]}, group: l.group[:0], db: rdb.NoDB}
	}
	b.size, b.flushed = 0, nil
	clear(b.keys)
}

func (l *lane) use(db int) {
	if db != l.db {
		l.endGroup()
		l.add("SELECT", strconv.Itoa(db))
		l.db = db
	}
}

func (l *lane) write(args [][]byte) {
	l.endGroup()
	l.wire, l.count = aof.AppendCommand(l.wire, args...), l.count+1
}

func (l *lane) set(key, value []byte) {
	l.group, l.groupKeys = aof.AppendArg(aof.AppendArg(l.group, key), value), l.groupKeys+1
	if l.groupKeys == maxGroupKeys || len(l.group) >= maxGroupBytes {
		l.endGroup()
	}
}

func (l *lane) endGroup() {
	if l.groupKeys == 0 {
		return
	}
	name := "MSET"
	if l.groupKeys == 1 {
		name = "SET"
	}
	l.wire = append(aof.AppendArg(aof.AppendHeader(l.wire, 1+2*l.groupKeys), name), l.group...)
	l.count, l.group, l.groupKeys = l.count+1, l.group[:0], 0
}

func (l *lane) multi(slot int) {
	l.add("MULTI")
	l.inMulti, l.slot = true, slot
}

func (l *lane) exec() {
	l.endGroup()
	if l.inMulti {
		l.add("EXEC")
		l.inMulti = false
	}
}

// hear takes the reply to the command at an index.
func (l *lane) hear(index int, r live.Reply) {
	if l.failure != "" {
		return
	}
	l.failure, l.failedAt = r.Failure, index
	for i := range r.Items { // of an EXEC: no write has an error inside its own reply
		if r.Items[i].Failed() {
			l.failure, l.failedAt = r.Items[i].Failure, index-len(r.Items)+i
			return
		}
	}
}

func (b *batch) send(t *target) {
	for i := range b.lanes {
		if l := &b.lanes[i]; l.count > 0 {
			_ = t.conns[i].Send(l.wire, l.count, l.hear) // await returns its error
		}
	}
}

// await returns once the target has answered. An error reply comes before the broken link that may follow from it.
func (b *batch) await(t *target) error {
	var refused, broken error
	for i := range b.lanes {
		broken = cmp.Or(broken, t.conns[i].Drain())
		if l := &b.lanes[i]; l.failure != "" && refused == nil {
			refused = t.conns[i].replyError(l.describe(l.failedAt), l.failure)
		}
	}
	return cmp.Or(refused, broken)
}
