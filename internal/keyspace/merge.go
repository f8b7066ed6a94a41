package keyspace

import (
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/spool"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/rdb"
)

// Undoing a flush must not change what the commands after it did. So they run as they really ran, on
// an empty database, while the flushed keys are kept beside it. Each command that names a lost
// key leaves a trace of what it wrote, and at the end the traces say how to join the two versions.

// SeenFlush is a flush that a command carried out, perhaps from inside a script.
type SeenFlush struct {
	DB     int
	All    bool
	Keys   int64
	Undone bool
}

// Undo applies commands to a keyspace, and keeps what some of them destroy so that it can come back.
type Undo struct {
	// Flushes grows with each flush.
	Flushes []SeenFlush
	// Deleted counts the deletions of a key that were undone.
	Deleted int64
	// Reverted counts the chosen writes that were taken back.
	Reverted int64

	ks       *Keyspace
	rules    UndoRules
	step     UndoStep
	lostByDB map[*database]*lostKeys
	// watching is set once there is a lost key.
	watching bool
	// backup is nil, or stands in for what the flushes destroyed.
	backup *Keyspace
	// lostHeld has the lost keys that only a server can work out: see merge_module.go.
	lostHeld map[*heldKey]struct{}
	// unwanted and stale count the lost keys that were not kept: for Wanted, and for their expiry time.
	unwanted, stale int64

	// startsAfter is set if the backup counted as lost before the first command.
	startsAfter bool
	// finishing is set once the last command has run.
	finishing bool
	report    UndoReport
	// renumberMatches is set once a pattern to renumber has matched a lost key.
	renumberMatches bool

	// writes is nil unless chosen writes are undone.
	writes *writeUndo

	// exchange is nil unless this is one of several partitions, and events unless it is another than the lead.
	exchange    *Exchange
	events      *spool.Stream
	readFailure error

	builder  rdb.Builder
	keys     [][]byte // scratch
	seenKeys []seenKey
	// undidFlush is set once a flush is undone. Its search indexes then stay, as its keys do.
	undidFlush bool
}

// lostKeys holds what one database has lost. It follows the database through SWAPDB.
type lostKeys struct {
	db     *database
	lost   *keyTable
	traces dict[*trace]
	// clashes has the keys that were written on both sides.
	clashes dict[clash]
	ids     idWatch
	marks   lostMarks
	// counters has the keys from AddCounter.
	counters Names
	// tookBackup is set once the backup has stood in for this database.
	tookBackup bool

	// streamed counts the keys of the base that were not loaded, which all share one fate.
	streamed tally
	fate     fate
	// lostAs is the number that the database had when those were lost.
	lostAs int
}

type tally struct{ current, expired int64 }

func (t *tally) add(expired bool, n int64) {
	if expired {
		t.expired += n
	} else {
		t.current += n
	}
}

type fate uint8

const (
	inPlace fate = iota
	undone
	destroyed
)

// NewUndo prepares ks, which must be empty, for an undo. Commands must then go through Undo.Apply.
func NewUndo(ks *Keyspace, rules UndoRules) *Undo {
	ks.undo = &Undo{ks: ks, rules: rules, lostByDB: map[*database]*lostKeys{}, lostHeld: map[*heldKey]struct{}{}}
	if rules.Writes != nil {
		ks.undo.writes = newWriteUndo(ks.undo)
	}
	return ks.undo
}

func (u *Undo) lostKeys(db *database) *lostKeys {
	g := u.lostByDB[db]
	if g == nil {
		g = &lostKeys{db: db, lost: &keyTable{scratch: &u.ks.scratch}}
		u.lostByDB[db] = g
	}
	return g
}

func (u *Undo) expired(r *record) bool { return r.expires() && r.expiresAt() < u.rules.Now }

// CountStreamed counts a key of the base that is not loaded.
func (u *Undo) CountStreamed(e *rdb.Entry) {
	u.lostKeys(u.ks.database(e.DB)).streamed.add(e.Expired(u.rules.Now), 1)
}

// LoadBackup adds a key to the data that stands in for what undone flushes destroyed, after UseBackup.
func (u *Undo) LoadBackup(e *rdb.Entry) error { return u.backup.Load(e) }

// UseBackup makes each database lose what its first undone flush destroys, and get the backup's keys instead.
func (u *Undo) UseBackup() {
	u.backup = New(u.ks.table)
	u.backup.Fits = u.ks.Fits
}

// AddCounter notes a key of the base that has only been built up since the flush.
func (u *Undo) AddCounter(key Key) { u.lostKeys(u.ks.database(key.DB)).counters.Add(key.Name) }

// KeepBackupAsLost is for an AOF that starts after the flush: all of the backup is lost before the first command.
func (u *Undo) KeepBackupAsLost() error {
	u.startsAfter, u.step.Number = true, beforeAOF
	for number := range u.backup.databases {
		if err := u.keepLostBackup(u.lostKeys(u.ks.database(number))); err != nil {
			return err
		}
	}
	return nil
}

// UnusedBackupKeys counts the wanted keys of the backup that no undone flush has taken.
func (u *Undo) UnusedBackupKeys() (n int64, err error) {
	if u.backup == nil {
		return 0, nil
	}
	for _, db := range u.backup.databases {
		for key, r := range db.keys.all() {
			if wanted, err := u.isWanted(db, key, r); err != nil {
				return 0, err
			} else if wanted && !isMarker(key) {
				n++
			}
		}
	}
	return n, nil
}

// HasLost reports whether a key is among the lost ones.
func (u *Undo) HasLost(db int, key []byte) bool {
	return u.watching && u.lostKeys(u.ks.database(db)).lost.has(key)
}

// Apply is ApplyModule, SetAside and Keyspace.Apply in one, and returns their errors.
func (u *Undo) Apply(step UndoStep, command *Command, args [][]byte) error {
	u.step, u.watching = step, u.watching || step.AfterLoss && u.exchange != nil
	if err := u.catchUp(); err != nil {
		return err
	}
	if done, err := u.ks.ApplyModule(step.DB, command, args); done {
		return err
	}
	if u.writes != nil {
		if err := u.writes.guard(command, args); err != nil {
			return err
		}
	}
	guarded, err := u.guardHeld(command, args)
	if err != nil {
		return err
	}
	if !guarded {
		if taken, err := u.ks.SetAside(step.Number, step.DB, command, args); taken || err != nil {
			u.yieldToModule(command, args)
			return err
		}
	}
	return u.ks.Apply(step.DB, command, args)
}

// run takes the place of a command's own apply function, inside scripts too.
func (u *Undo) run(c *call, command *Command) error {
	switch {
	case u.writes != nil:
		return u.writes.run(c, command)
	case command.Flushes(c.args):
		return u.flush(c, command.Name == "FLUSHALL")
	case u.step.Deletes && command.Deletes():
		return u.delete(c)
	case !u.watching || u.step.Restated || command.Is(ReadOnly) || command.Is(RunsScript):
		return c.apply(command)
	}
	return u.watch(c, command)
}

func (u *Undo) flush(c *call, all bool) error {
	seen := SeenFlush{DB: c.db.number, All: all, Undone: u.step.Flushes}
	databases := []*database{c.db}
	if all {
		if u.backup != nil {
			for number := range u.backup.databases {
				u.ks.database(number)
			}
		}
		databases = slices.Collect(maps.Values(u.ks.databases))
	}
	for _, db := range databases {
		g := u.lostKeys(db)
		seen.Keys += int64(db.keys.len() + len(u.liveHeld(db)))
		if g.fate == inPlace {
			seen.Keys += g.streamed.current + g.streamed.expired
		}
		if err := u.flushDatabase(g); err != nil {
			return err
		}
	}
	if !seen.Undone && len(u.lostHeld) == 0 {
		u.ks.aside.flush(u.step.Number, c.db, all)
	}
	if !seen.Undone && !u.undidFlush {
		u.ks.dropIndexes()
	}
	u.Flushes, u.undidFlush = append(u.Flushes, seen), u.undidFlush || seen.Undone
	return c.replyOK()
}

func (u *Undo) flushDatabase(g *lostKeys) error {
	keys := g.db.flush()
	fromBackup := u.step.Flushes && u.backup != nil && !g.tookBackup
	if u.step.Flushes && !fromBackup {
		if g.fate == inPlace {
			g.fate, g.lostAs = undone, g.db.number
		}
		for _, key := range u.liveHeld(g.db) {
			if err := u.keepLostHeld(key); err != nil {
				return err
			}
		}
		return u.keepLost(g, keys)
	}
	if g.fate == inPlace {
		g.fate = destroyed
	}
	for _, key := range u.liveHeld(g.db) {
		u.dropHeld(key, duringCommand)
	}
	if fromBackup {
		return u.keepLostBackup(g)
	}
	return nil
}

func (u *Undo) keepLostBackup(g *lostKeys) error {
	g.tookBackup = true
	keys := u.backup.database(g.db.number).flush()
	keys.scratch = &u.ks.scratch
	return u.keepLost(g, keys)
}

// keepLost adds keys to the lost ones. They are the newer versions of any that are there already.
func (u *Undo) keepLost(g *lostKeys, keys *keyTable) error {
	u.watching = true
	keys.remove([]byte(marker.Key))
	if err := u.sortOutIDs(g, keys); err != nil {
		return err
	}
	if u.rules.Wanted != nil {
		for key, r := range keys.all() {
			if wanted, err := u.wants(g.db, key, r); err != nil {
				return err
			} else if !wanted {
				g.ids.noteUnselected(key, r)
				keys.remove(key)
			}
		}
	}
	u.markFlushed(g, keys)
	if err := u.settleAll(g, keys); err != nil {
		return err
	}
	g.absorb(keys)
	return nil
}

// wants is isWanted for a lost key, which it counts if that stays lost.
func (u *Undo) wants(db *database, key []byte, r *record) (bool, error) {
	wanted, err := u.isWanted(db, key, r)
	if !wanted {
		u.unwanted++
	}
	return wanted, err
}

func (u *Undo) isWanted(db *database, key []byte, r *record) (bool, error) {
	if u.rules.Wanted == nil {
		return true, nil
	}
	value, err := r.value.encode(&u.builder, u.rules.Target)
	if err != nil {
		return false, err
	}
	return u.rules.Wanted(&rdb.Entry{DB: db.number, Key: key, Value: value, ExpiresAt: r.expiresAt(), HasExpiry: r.expires()})
}

// delete is DEL, but keeps the keys that are wanted back.
func (u *Undo) delete(c *call) error {
	g, removed := u.lostKeys(c.db), 0
	for _, key := range c.args[1:] {
		r := c.db.keys.take(key)
		if r == nil {
			continue
		}
		removed++
		if err := u.keepDeleted(g, key, r); err != nil {
			return err
		}
	}
	return c.replyCount(removed)
}

func (u *Undo) keepDeleted(g *lostKeys, key []byte, r *record) error {
	if isMarker(key) {
		return nil
	}
	switch wanted, err := u.wants(g.db, key, r); {
	case !wanted:
		g.ids.noteUnselected(key, r)
		return err
	case u.expired(r):
		u.stale++
		return nil
	case !u.markDeleted(g, key):
		return nil
	}
	u.Deleted, u.watching = u.Deleted+1, true
	if g.lost.has(key) {
		g.ids.lostAgain.Add(key)
	}
	err := u.settle(g, key, r)
	g.traces.remove(key)
	return err
}

// size is what the lost keys add to the size of the keyspace. A nil Undo has none.
func (u *Undo) size() (size int64) {
	if u == nil {
		return 0
	}
	add := func(r *record) {
		if r != nil {
			size += keyOverhead + sizeOf(r.value)
		}
	}
	for _, g := range u.lostByDB {
		for _, r := range g.lost.all() {
			add(r)
		}
		for _, t := range g.traces.all() {
			add((*t).patched)
		}
		for _, c := range g.clashes.all() {
			add(c.old)
		}
	}
	if u.writes != nil {
		size += u.writes.size()
	}
	return size
}
