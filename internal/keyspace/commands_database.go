package keyspace

import (
	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/command"
)

func selectCommand(c *call) error {
	db, err := c.ks.parseDatabase(c.args[1])
	if err != nil {
		return err
	}
	c.db = db
	return c.replyOK()
}

func dbsize(c *call) error { return c.replyCount(c.db.keys.len()) }

func swapdb(c *call) error {
	first, second, ok := command.ParseSwap(c.args)
	if !ok {
		return errOutOfRange
	}
	selected := c.db.number
	a, b := c.ks.database(first), c.ks.database(second)
	a.number, b.number = second, first
	c.ks.databases[first], c.ks.databases[second] = b, a
	c.db = c.ks.database(selected)
	return c.replyOK()
}

// flush returns the keys that it takes away.
func (db *database) flush() *keyTable {
	old := db.keys
	db.keys, db.bySlot, db.flushed = &keyTable{scratch: old.scratch}, nil, true
	return old
}

func flushCommand(all bool) func(*call) error {
	return func(c *call) error {
		if !command.IsFlushMode(c.args[1:]) {
			return errSyntax
		}
		if seen := c.ks.table.onFlush; seen != nil {
			seen(c.db.number, all)
		}
		c.ks.dropIndexes()
		if all {
			c.flushAll()
		} else {
			c.db.flush()
		}
		return c.replyOK()
	}
}

func (c *call) flushAll() {
	ks := c.ks
	for _, db := range ks.used {
		db.flush()
		db.used = false
	}
	ks.used, ks.flushedAll = ks.used[:0], true
	// These two are written to without being looked up again.
	c.db, ks.logged.db = ks.database(c.db.number), ks.database(ks.logged.db.number)
}

// Survivors returns a function that tells where the keys that were in a database before the first
// command, and that no command has named, are now: SWAPDB moves them, and a flush destroys them.
func (ks *Keyspace) Survivors() func(db int) (now int, alive bool) {
	byOrigin := make(map[int]*database, len(ks.databases))
	for _, db := range ks.databases {
		byOrigin[db.origin] = db
	}
	return func(origin int) (int, bool) {
		if db := byOrigin[origin]; db != nil {
			return db.number, !db.flushed && !ks.flushedAll
		}
		return origin, !ks.flushedAll
	}
}

const lastSlot = 16383

// dropSlots deletes the keys of a range of cluster slots. Only cluster nodes log the commands that
// ask for it, so they are applied as a cluster node applies them.
func (ks *Keyspace) dropSlots(first, last int64) {
	for _, db := range ks.used {
		if db.bySlot == nil {
			db.bySlot = map[int][]string{}
			for key := range db.keys.all() {
				db.fileBySlot(key)
			}
		}
		if int64(len(db.bySlot)) > last-first {
			for slot := first; slot <= last; slot++ {
				db.dropSlot(int(slot))
			}
			continue
		}
		for slot := range db.bySlot {
			if int64(slot) >= first && int64(slot) <= last {
				db.dropSlot(slot)
			}
		}
	}
}

func (db *database) dropSlot(slot int) {
	for _, key := range db.bySlot[slot] {
		db.remove([]byte(key))
	}
	delete(db.bySlot, slot)
}

func (db *database) fileBySlot(key []byte) {
	slot := checksum.Slot(key)
	db.bySlot[slot] = append(db.bySlot[slot], string(key))
}

func trimslots(c *call) error {
	n, err := parseIntIn(c.args[2], 1, lastSlot+1)
	if err != nil || !isWord(c.args[1], "RANGES") || int64(len(c.args)) != 3+2*n {
		return errSyntax
	}
	var ranges [][2]int64
	for i := 3; i < len(c.args); i += 2 {
		first, last, err := parseIntPair(c.args[i], c.args[i+1])
		if err != nil || first < 0 || first > last || last > lastSlot {
			return errOutOfRange
		}
		ranges = append(ranges, [2]int64{first, last})
	}
	for _, r := range ranges {
		c.ks.dropSlots(r[0], r[1])
	}
	return c.replyOK()
}

func flushslot(c *call) error {
	slot, err := parseIntIn(c.args[2], 0, lastSlot)
	if err != nil || !command.IsFlushMode(c.args[3:]) {
		return errSyntax
	}
	c.ks.dropSlots(slot, slot)
	return c.replyOK()
}

func ping(c *call) error {
	if len(c.args) == 1 {
		return c.replyStatus("PONG")
	}
	return c.replyBulk(c.args[1])
}

// publish answers as a loading server does, which has no subscribers.
func publish(c *call) error { return c.replyInt(0) }
