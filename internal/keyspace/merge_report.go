package keyspace

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
)

// Outcome says what was done with a key that was written on both sides.
type Outcome string

// The outcomes. Package rewrite describes them.
const (
	Merged   Outcome = "merged"
	Rebuilt  Outcome = "rebuilt"
	Replaced Outcome = "replaced"
	Deleted  Outcome = "deleted"
	Retyped  Outcome = "retyped"
	Expired  Outcome = "expired"
	KeptNew  Outcome = "kept-new"
	KeptOld  Outcome = "kept-old"
	Reverted Outcome = "reverted"
)

// Doubt says why the AOF cannot show that a key's result is right.
type Doubt string

// The doubts.
const (
	NoDoubt          Doubt = ""
	doubtFloat       Doubt = "a float increment is logged as a plain write, so the old number may be missing from it"
	doubtPop         Doubt = "an SPOP that empties a set is logged as a DEL, so the old members may still be wanted"
	doubtRemoval     Doubt = "a later command tried to remove it, or some of it, while it was gone; that part comes back"
	doubtRebuilt     Doubt = "the newer list holds all of the old one at one end, so those elements may now be there twice"
	doubtRedelivered Doubt = "a consumer group that had read some of the redelivered entries will get them again"
	doubtCounter     Doubt = "the base file does not show whether it counts on from zero, so the old number is not added"
	doubtUnstored    Doubt = "only a server can work out its old value, which is therefore not among the saved conflicts"
)

type clash struct {
	// old is nil if only a server knows it.
	old     *record
	outcome Outcome
	doubt   Doubt
	unread  int64
}

// noteClash keeps the earliest version of a key that is lost more than once, and the last outcome.
func (u *Undo) noteClash(g *lostKeys, key []byte, old *record, outcome Outcome, doubt Doubt) *clash {
	c, _ := g.clashes.insert(key)
	if c.old == nil || old != nil && u.expired(c.old) {
		c.old = old
	}
	c.outcome, c.doubt = outcome, cmp.Or(c.doubt, doubt)
	return c
}

// UndoReport says what an undo came to.
type UndoReport struct {
	Databases []UndoneDatabase
	// Expired counts the lost keys whose expiry time has passed, and Unwanted those that Wanted refused.
	Expired, Unwanted int64
	Notes             []KeyNote
	// Moved counts the keys that come back in another database or under another prefix, and Applied those that an
	// earlier undo has put back on the server.
	Moved, Applied int64
	Reused         []ReusedIDs
	// Changes and Restarts are for the live server: the keys that are not simply missing there, and the
	// counters that an earlier run has moved.
	Changes  []Change
	Restarts []Restart
	// Saved holds the old versions of the keys that were written on both sides.
	Saved *Keyspace
}

// UndoneDatabase counts the keys of a database, without those that have expired.
type UndoneDatabase struct {
	DB int
	// Restored came back untouched. Keys is all that the result holds.
	Restored, Keys int64
}

// KeyNote is about a key with an outcome, a doubt or both.
type KeyNote struct {
	Key
	Outcome Outcome
	Doubt   Doubt
	// Undecided says why an undo of writes needs a choice for the key.
	Undecided string
	// Unread counts the old entries of a stream that a group has passed and never got.
	Unread int64
}

// CountUnwanted returns a function that takes back the count of a streamed key if Wanted refuses it.
// Call it after the last command, with each key as the base has it.
func (u *Undo) CountUnwanted() func(e *rdb.Entry) error {
	byOrigin := map[int]*lostKeys{}
	for db, g := range u.lostByDB {
		byOrigin[db.origin] = g
	}
	return func(e *rdb.Entry) error {
		g := byOrigin[e.DB]
		wanted, err := u.wantsStreamed(g, e)
		if !wanted {
			g.streamed.add(e.Expired(u.rules.Now), -1)
			u.unwanted++
		}
		return err
	}
}

// WantsStreamed reports whether a streamed key, in the database that Survivors gave it, belongs to the result.
func (u *Undo) WantsStreamed(e *rdb.Entry) bool {
	wanted, err := u.wantsStreamed(u.lostByDB[u.ks.databases[e.DB]], e)
	return wanted || err != nil // CountUnwanted has asked about the same key, and reported any error
}

func (u *Undo) wantsStreamed(g *lostKeys, e *rdb.Entry) (bool, error) {
	if g.fate != undone {
		return true, nil
	}
	asLost := *e
	asLost.DB = g.lostAs
	return u.rules.Wanted(&asLost)
}

// Finish puts what comes back into the keyspace, after the last command. With onlyRestored the
// keyspace then holds nothing but the keys that come back untouched.
func (u *Undo) Finish(onlyRestored bool) (*UndoReport, error) {
	report := &u.report
	report.Saved, report.Expired, report.Unwanted, u.finishing = New(u.ks.table), u.stale, u.unwanted, true
	u.step.Order = math.MaxInt64
	u.leaveEvents()
	if err := u.catchUp(); err != nil {
		return nil, err
	}
	if u.writes != nil {
		if err := u.checkWidened(); err != nil {
			return nil, err
		}
	} else if err := u.placeLostKeys(); err != nil {
		return nil, err
	}
	if onlyRestored {
		u.ks.libraries = dict[string]{}
		u.keepOnlyLostHeld()
	}
	for _, number := range slices.Sorted(maps.Keys(u.ks.databases)) {
		if err := u.finishDatabase(u.lostKeys(u.ks.databases[number]), onlyRestored, report); err != nil {
			return nil, err
		}
	}
	return report, u.readFailure
}

// placeLostKeys gives each lost key the name and the database in which it comes back.
func (u *Undo) placeLostKeys() error {
	var lostByDB []*lostKeys
	for _, number := range slices.Sorted(maps.Keys(u.ks.databases)) {
		lostByDB = append(lostByDB, u.lostKeys(u.ks.databases[number]))
	}
	suspects := make([][]reuse.Suspect, len(lostByDB))
	for i, g := range lostByDB {
		err := u.checkWasFlushed(g)
		if err != nil {
			return err
		}
		if suspects[i], err = u.renumberIDs(g, g.db.keys); err != nil {
			return err
		}
	}
	if len(u.rules.Renumber) > 0 && !u.renumberMatches && u.isLead() {
		return errNothingMatches
	}
	if err := u.moveKeys(lostByDB); err != nil {
		return err
	}
	for i, g := range lostByDB {
		if err := u.reportReuse(g, g.db.keys, suspects[i]); err != nil {
			return err
		}
	}
	return nil
}

// checkWasFlushed refuses a backup of a database that still has most of its keys, which a merge would double.
func (u *Undo) checkWasFlushed(g *lostKeys) error {
	const fewKeys = 20
	if !u.startsAfter || u.rules.AllowLoss || u.rules.Policy != MergeBoth {
		return nil
	}
	all := u.elsewhere(g)
	for key, old := range g.lost.all() {
		if same, err := sameRecord(old, g.db.keys.peek(key)); err != nil {
			return err
		} else if same && g.marks.applied.find(key) == nil {
			all.unchanged++
		}
	}
	u.ks.scratch.clear()
	if lost := g.lost.len() + all.count; u.isLead() && lost >= fewKeys && 2*all.unchanged > lost {
		return Refusal(fmt.Sprintf("database %d still has most of the backup's keys as they were, so it does not look flushed: select only the databases that were", g.db.number))
	}
	return nil
}

func (u *Undo) finishDatabase(g *lostKeys, onlyRestored bool, report *UndoReport) error {
	db := g.db
	u.yieldToHeld(g)
	if u.writes != nil {
		if err := u.finishWrites(g, report); err != nil {
			return err
		}
	}
	restored, touched := u.survey(g, onlyRestored, report)
	if err := u.settleAll(g, db.keys); err != nil {
		return err
	}
	if !onlyRestored {
		g.absorb(db.keys)
	}
	for key := range touched.All() {
		g.lost.remove(key)
	}
	db.keys, db.bySlot = g.lost, nil
	for key, c := range g.clashes.all() {
		report.Notes = append(report.Notes, KeyNote{Key: Key{db.number, key}, Outcome: c.outcome, Doubt: c.doubt, Unread: c.unread})
		if c.old != nil {
			report.Saved.database(db.number).attach(key, c.old)
		}
	}

	counts := UndoneDatabase{DB: db.number, Restored: restored.current, Keys: int64(len(u.liveHeld(db)))}
	for _, r := range db.keys.all() {
		if !u.expired(r) {
			counts.Keys++
		}
	}
	for _, key := range db.held {
		if u.isLost(key) {
			counts.Restored, counts.Keys = counts.Restored+1, counts.Keys+1
		}
	}
	report.Expired += restored.expired
	if g.fate == undone {
		counts.Restored += g.streamed.current
		report.Expired += g.streamed.expired
	}
	if db.flushed = g.fate == destroyed || onlyRestored && g.fate == inPlace; !db.flushed {
		counts.Keys += g.streamed.current
	}
	if counts.Keys > 0 {
		report.Databases = append(report.Databases, counts)
	}
	return nil
}

// survey counts the lost keys that nothing has written since, and names the others if asked.
func (u *Undo) survey(g *lostKeys, collect bool, report *UndoReport) (count tally, touched Names) {
	for key, r := range g.lost.all() {
		t := g.traces.find(key)
		if t != nil && (*t).written || g.db.keys.has(key) {
			if collect {
				touched.Add(key)
			}
			continue
		}
		count.add(u.expired(r), 1)
		if t == nil || (*t).doubt == NoDoubt || u.expired(r) {
			continue
		}
		if c := g.clashes.find(key); c != nil {
			c.doubt = cmp.Or(c.doubt, (*t).doubt)
		} else {
			report.Notes = append(report.Notes, KeyNote{Key: Key{g.db.number, bytes.Clone(key)}, Doubt: (*t).doubt})
		}
	}
	return count, touched
}

// finishWrites gives each key that chosen writes changed the value that it would have without them.
func (u *Undo) finishWrites(g *lostKeys, report *UndoReport) error {
	keys, err := u.writes.finish(g.db)
	for _, k := range keys {
		had := g.db.keys.take(k.name)
		if had != nil {
			report.Saved.database(g.db.number).attach(k.name, had)
		}
		if u.rules.Live != nil && k.outcome != KeptNew {
			u.markReverted(g, k)
			err = cmp.Or(err, u.noteChange(Key{g.db.number, k.name}, had, k.result))
		}
		if k.result != nil {
			g.db.attach(k.name, k.result)
		}
		u.ks.scratch.clear()
		report.Notes = append(report.Notes, KeyNote{Key: Key{g.db.number, k.name}, Outcome: k.outcome, Undecided: k.undecided})
	}
	return err
}
