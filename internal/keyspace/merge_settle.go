package keyspace

import "github.com/rdbtool/rdbtool/rdb"

// settleAll joins the lost keys with their newer versions, which it removes from newer. It leaves no
// traces, and clears the scratch buffer.
func (u *Undo) settleAll(g *lostKeys, newer *keyTable) error {
	defer func() {
		g.traces = dict[*trace]{}
		u.ks.scratch.clear()
	}()
	if g.lost.len() == 0 {
		return nil
	}
	for key, t := range g.traces.all() {
		if (*t).written && !newer.has(key) {
			if err := u.settle(g, key, nil); err != nil {
				return err
			}
		}
	}
	for key := range newer.inOrder() {
		if !g.lost.has(key) {
			continue
		}
		if err := u.settle(g, key, newer.take(key)); err != nil {
			return err
		}
	}
	return nil
}

// absorb adds the keys that settleAll has left to the lost ones.
func (g *lostKeys) absorb(newer *keyTable) {
	if g.lost.len() == 0 {
		g.lost = newer
	} else {
		g.lost.adopt(newer)
	}
}

// settle joins the lost version of a key with the newer one, which may be nil, and keeps the result as the lost one.
func (u *Undo) settle(g *lostKeys, key []byte, newer *record) error {
	if err := u.ks.Afford(keyOverhead); err != nil {
		return err
	}
	old := g.lost.pin(key)
	slot, added := g.lost.place(key)
	if added {
		*slot = newer
		return nil
	}
	t := g.trace(key)
	u.follow(g, key, old, newer)
	result, outcome, err := u.resolve(u.workingCopy(g, key, old), t, newer)
	if err == nil && u.finishing && u.rules.Live != nil && (outcome != KeptNew || u.rules.Policy != PreferNew) {
		err = u.noteChange(Key{g.db.number, key}, newer, result)
	}
	if err != nil {
		return err
	}
	*slot = result
	if result == nil {
		g.lost.remove(key)
	}
	if outcome == Expired || outcome != Merged && t.doubt == doubtRemoval {
		t.doubt = NoDoubt
	}
	c := u.noteClash(g, key, old, outcome, t.doubt)
	c.unread += t.unread
	return nil
}

// An oldVersion is a lost record that is about to meet a newer one.
type oldVersion struct {
	*record
	// isSaved is set if it is also the version for the file of conflicts, and so must not change.
	isSaved bool
}

// workingCopy says whether a lost record must be copied before it changes. Only the earliest version of a key is
// saved, so one that is lost again and again is copied once.
func (u *Undo) workingCopy(g *lostKeys, key []byte, old *record) oldVersion {
	c := g.clashes.find(key)
	return oldVersion{old, c == nil || c.old == nil || c.old == old || u.expired(c.old)}
}

// changeable returns a value that may be changed.
func (o oldVersion) changeable() object {
	if o.isSaved {
		return countUnforeseen(o.value.clone())
	}
	return o.value
}

func (g *lostKeys) trace(key []byte) *trace {
	slot, added := g.traces.insert(key)
	if added {
		*slot = &trace{}
	}
	return *slot
}

func (u *Undo) resolve(old oldVersion, t *trace, newer *record) (*record, Outcome, error) {
	switch {
	case u.expired(old.record):
		return newer, Expired, nil
	case t.byModule:
		return newer, Replaced, nil
	case u.rules.Policy == PreferOld:
		return old.record, KeptOld, nil
	case newer != nil && newer.value.kind() != old.value.kind():
		return newer, Retyped, nil
	case t.superseded && newer == nil:
		return nil, Deleted, nil
	case t.superseded:
		return newer, Replaced, nil
	case u.rules.Policy == PreferNew || t.undecided:
		return newer, KeptNew, nil
	case u.finishing && u.rules.Live != nil && old.value.kind() == rdb.TypeStream:
		return old.record, Merged, nil // A live stream takes no entry below its last, so only the server can join the two.
	}
	return u.merge(old, t, newer)
}
