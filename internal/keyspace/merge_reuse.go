package keyspace

import (
	"bytes"
	"iter"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/base/glob"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
)

// A counter that is lost starts again, and new objects take the names of old ones. To merge two such keys
// would lose the older object, so an undo looks out for them: see package reuse.

// ReusedIDs is a counter that gave out some IDs twice.
type ReusedIDs struct {
	DB int
	reuse.Suspect
	// Objects counts the IDs that have an old object and a newer one.
	Objects int64
	// Globs match the keys that a renumbering needs.
	Globs []string
	// NewIDs is set if the old objects were renumbered, and has each old ID with its new one.
	NewIDs [][2]int64
}

// idWatch is what is known of a database's counters since its keys were lost.
type idWatch struct {
	reuse.Watcher
	// unselected has the numbers in the lost keys that do not come back, which may be counters all the same.
	unselected map[reuse.Counter]int64
	// lostAgain has the keys whose newer version was lost to a delete too.
	lostAgain Names
	name      []byte // scratch
}

// countersIn yields the positive integers of a string or a hash.
func countersIn(key []byte, r *record) iter.Seq2[reuse.Counter, int64] {
	return func(yield func(reuse.Counter, int64) bool) {
		const longestInteger = 32
		// A copy, since the record may be one that is only to be read. A damaged value shows when it is written.
		switch copied := *r; r.value.kind() {
		case rdb.TypeString:
			if sizeOf(r.value) <= longestInteger {
				copied.value = r.value.clone()
				if n := counterValue(&copied, reuse.Counter{}); n > 0 {
					yield(reuse.Counter{Key: string(key)}, n)
				}
			}
		case rdb.TypeHash:
			copied.value = r.value.clone()
			if h, err := valueOf[*hash](&copied); err == nil {
				for name, f := range h.all() {
					if n, err := parseInt(f.value); err == nil && n > 0 && !yield(reuse.Counter{Key: string(key), Field: string(name), InHash: true}, n) {
						return
					}
				}
			}
		}
	}
}

// counterValue returns 0 if the record, which may be nil, holds no such integer.
func counterValue(r *record, counter reuse.Counter) int64 {
	var text []byte
	if h, _ := valueOf[*hash](r); counter.InHash {
		text, _ = h.get([]byte(counter.Field))
	} else if s, _ := valueOf[*str](r); s != nil {
		text = s.data
	}
	n, _ := parseInt(text)
	return n
}

func (w *idWatch) noteUnselected(key []byte, r *record) {
	if r.value.kind() == rdb.TypeHash && (reuse.Counter{Key: string(key)}).IsNumbered() {
		return // one object of many
	}
	for counter, n := range countersIn(key, r) {
		if w.unselected == nil {
			w.unselected = map[reuse.Counter]int64{}
		}
		w.unselected[counter] = n
	}
}

// watchCounting sees a command before it runs.
func (u *Undo) watchCounting(c *call, command *Command) {
	counter, by := reuse.Counter{}, int64(1)
	switch command.Name {
	case "INCR":
	case "INCRBY":
		by, _ = parseInt(c.args[2])
	case "HINCRBY":
		counter.Field, counter.InHash = string(c.args[2]), true
		by, _ = parseInt(c.args[3])
	default:
		return
	}
	g, key := u.lostKeys(c.db), c.args[1]
	if len(u.seenKeys) == 0 && g.ids.unselected == nil {
		return
	}
	counter.Key = string(key)
	old := g.ids.unselected[counter]
	if lost := g.lost.pin(key); lost != nil && !u.expired(lost) {
		old = counterValue(lost, counter)
	}
	from := counterValue(c.db.find(key), counter)
	u.counted(g, counter, old, from, from+by)
}

// watchMaking sees each key of a command before it runs.
func (u *Undo) watchMaking(g *lostKeys, command *Command, args [][]byte, key []byte) {
	w, exists := &g.ids, g.db.keys.has(key)
	how := uint64(command.ID)
	if command.Name == "HSET" || command.Name == "HMSET" || command.Name == "HSETNX" {
		how = xxh3.HashSeed(args[2], how)
		if g.lost.has(key) {
			h, _ := valueOf[*hash](g.db.find(key))
			for i := 2; i < len(args); i += 2 {
				if !h.has(args[i]) && bytes.ContainsAny(args[i], "123456789") {
					w.name = reuse.FieldName(w.name[:0], key, args[i])
					u.made(g, w.name, key, uint64(command.ID))
				}
			}
		}
	}
	if !exists && !command.Deletes() {
		u.made(g, key, nil, how)
	}
}

// reached returns how far a lost counter had counted again when its old value was added to it, or has by now.
func (u *Undo) reached(g *lostKeys, counter reuse.Counter, newer *keyTable) int64 {
	if m := g.marks.applied.find([]byte(counter.Key)); m != nil {
		return u.rules.Earlier.Reached(m.Subject.OfField(counter.Field), m.Number)
	}
	reached := g.ids.Reached(counter)
	if u.startsAfter { // The base does not show how its numbers came about.
		reached = max(reached, counterValue(newer.find([]byte(counter.Key)), counter))
	}
	if live := u.rules.Live; live != nil && u.finishing {
		reached = max(reached, live.Restarts[g.db.number][counter])
	}
	return reached
}

// lostCounters returns the integers among the lost keys, with how far each has counted again.
func (u *Undo) lostCounters(g *lostKeys, newer *keyTable) (counters []reuse.Restart) {
	for key, r := range g.lost.all() {
		isObject := r.value.kind() == rdb.TypeHash && (reuse.Counter{Key: string(key)}).IsNumbered()
		if u.expired(r) || isObject && !newer.has(key) {
			continue
		}
		for counter, n := range countersIn(key, r) {
			counters = append(counters, reuse.Restart{Counter: counter, Old: n, New: u.reached(g, counter, newer)})
		}
	}
	return counters
}

// unseenWrites returns the lost keys that exist again through writes that the AOF does not show.
func (u *Undo) unseenWrites(g *lostKeys, newer *keyTable) (keys [][]byte) {
	if live := u.rules.Live; live != nil && u.finishing {
		for _, key := range live.Again {
			if key.DB == g.db.number {
				keys = append(keys, key.Name)
			}
		}
	}
	if u.startsAfter {
		for key := range g.lost.all() {
			if newer.has(key) {
				keys = append(keys, bytes.Clone(key))
			}
		}
	}
	return keys
}

// suspects returns the restarted counters that name objects.
func (u *Undo) suspects(g *lostKeys, newer *keyTable) []reuse.Suspect {
	suspects := g.ids.Suspects(func(yield func([]byte) bool) {
		u.allLost(g, g.lost.all())(func(key []byte, _ *record) bool { return yield(key) })
	})
	for i := range suspects {
		suspects[i].New = u.reached(g, suspects[i].Counter, newer)
	}
	var census reuse.Census
	for _, key := range u.unseenWrites(g, newer) {
		census.Again(key)
	}
	if u.startsAfter {
		for key := range u.lostInOthers(g, true) {
			census.Again(key)
		}
	}
	if census.IsEmpty() {
		return suspects
	}
	for key := range u.allLost(g, g.lost.all()) {
		census.Lost(key)
	}
	known := byPrefix(suspects)
	return append(suspects, slices.DeleteFunc(census.Suspects(u.allCounters(g, newer)), func(s reuse.Suspect) bool { return known[s.Prefix] != nil })...)
}

func byPrefix(suspects []reuse.Suspect) map[string]*reuse.Suspect {
	found := map[string]*reuse.Suspect{}
	for i := range suspects {
		found[suspects[i].Prefix] = &suspects[i]
	}
	return found
}

// sortOutIDs comes before the lost keys meet those that another flush destroys.
func (u *Undo) sortOutIDs(g *lostKeys, newer *keyTable) error {
	defer func() { g.ids = idWatch{} }()
	if g.lost.len()+u.elsewhere(g).count == 0 {
		return nil
	}
	suspects, err := u.renumberIDs(g, newer)
	if err != nil {
		return err
	}
	return u.reportReuse(g, newer, suspects)
}

// reusedIDs returns, by prefix, the IDs whose old object has met a newer one.
func (u *Undo) reusedIDs(g *lostKeys, newer *keyTable, suspects []reuse.Suspect) map[string]map[int64]bool {
	known, reused := byPrefix(suspects), map[string]map[int64]bool{}
	note := func(name []byte) {
		for n := range reuse.Numbers(name) {
			if s := known[string(name[:n.Start])]; s != nil && n.Value > 0 && n.Value <= s.Twice() {
				if reused[s.Prefix] == nil {
					reused[s.Prefix] = map[int64]bool{}
				}
				reused[s.Prefix][n.Value] = true
			}
		}
	}
	noteKey := func(key []byte) {
		if old := g.lost.pin(key); old != nil && !u.expired(old) && !sameString(old, newer.pin(key)) {
			note(key)
		}
	}
	for key, t := range g.traces.all() {
		if (*t).written {
			noteKey(key)
		}
	}
	for _, key := range u.unseenWrites(g, newer) {
		noteKey(key)
	}
	for key := range g.ids.lostAgain.All() {
		if g.lost.has(key) {
			note(key)
		}
	}
	for _, table := range tablesOf(suspects) {
		if old, _ := valueOf[*hash](g.lost.pin(table)); old != nil {
			t := g.trace(table)
			for field := range old.all() {
				if t.superseded || t.markOf(field) > incremented {
					note(reuse.FieldName(nil, table, field))
				}
			}
		}
	}
	return reused
}

// tablesOf returns the hashes whose fields are the objects of suspects.
func tablesOf(suspects []reuse.Suspect) (tables [][]byte) {
	names := map[string]bool{}
	for _, s := range suspects {
		if s.Hash != "" {
			names[s.Hash] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		tables = append(tables, []byte(name))
	}
	return tables
}

// sameString holds for a cache that was filled again, where nothing is lost.
func sameString(a, b *record) bool {
	x, _ := valueOf[*str](a)
	y, _ := valueOf[*str](b)
	return x != nil && y != nil && bytes.Equal(x.data, y.data)
}

// reportReuse adds the suspects whose objects still collide to the report.
func (u *Undo) reportReuse(g *lostKeys, newer *keyTable, suspects []reuse.Suspect) error {
	if len(suspects) == 0 {
		return nil
	}
	defer u.ks.scratch.clear()
	reused := u.reusedIDs(g, newer, suspects)
	if suspects = slices.DeleteFunc(suspects, func(s reuse.Suspect) bool { return reused[s.Prefix] == nil }); len(suspects) == 0 {
		return nil
	}
	objects := u.indexObjects(g, suspects)
	plan := objects.Renumber(suspects)
	if err := u.gather(g, suspects, objects); err != nil {
		return err
	}
	holders, err := u.findHolders(g, plan)
	if err != nil {
		return err
	}
	globs := map[reuse.Counter][]string{}
	for _, h := range holders {
		if s := h.Suspects[0]; h.isCertain() && !glob.Match([]byte(s.Glob()), h.key) {
			globs[s.Counter] = append(globs[s.Counter], reuse.Literal(string(h.key)))
		}
	}
	for _, s := range suspects {
		ids := ReusedIDs{DB: g.db.number, Suspect: s, Objects: int64(len(reused[s.Prefix])), Globs: append([]string{s.Glob()}, globs[s.Counter]...)}
		// The side that gives way loses its counter and its lists too, and so all of its objects.
		switch u.rules.Policy {
		case PreferNew:
			ids.Objects = max(ids.Objects, objects.Count(s))
		case PreferOld:
			ids.Objects = max(ids.Objects, s.New)
		case MergeBoth:
		}
		u.report.Reused = append(u.report.Reused, ids)
	}
	if u.rules.AllowLoss && u.rules.Policy == MergeBoth {
		return u.giveUp(g, plan, holders, reused)
	}
	return nil
}

// giveUp leaves the old objects with reused IDs out, and out of the collections that list them, so that no
// newer object is mixed with one, or handled twice.
func (u *Undo) giveUp(g *lostKeys, plan *reuse.Renumbering, holders []holder, reused map[string]map[int64]bool) error {
	for key := range g.lost.all() {
		plan.Rename(key, func(s reuse.Suspect, id, _ int64) {
			if reused[s.Prefix][id] {
				t := g.trace(key)
				t.written, t.superseded = true, true
			}
		})
	}
	for _, h := range holders {
		if !h.isCertain() {
			continue
		}
		g.trace(h.key).written = true
		err := u.editMembers(g, h.key, func(member []byte) []byte {
			if id, isID := reuse.ParseID(member); isID && reused[h.Suspects[0].Prefix][id] {
				return nil
			}
			return member
		})
		if err != nil {
			return err
		}
	}
	return nil
}
