package keyspace

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/glob"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
)

func (u *Undo) renumbers(key []byte) bool {
	return slices.ContainsFunc(u.rules.Renumber, func(pattern []byte) bool { return glob.Match(pattern, key) })
}

func (u *Undo) indexObjects(g *lostKeys, suspects []reuse.Suspect) *reuse.Objects {
	objects := new(reuse.Objects)
	for key := range u.allLost(g, g.lost.all()) {
		objects.Add(key, u.renumbers(key))
	}
	for _, table := range tablesOf(suspects) {
		if h, _ := valueOf[*hash](g.lost.pin(table)); h != nil {
			for field := range h.all() {
				objects.Add(reuse.FieldName(nil, table, field), false)
			}
		}
	}
	return objects
}

// renumberIDs gives new IDs to the objects that the rules choose, and returns the other suspects. It also drops
// what earlier runs have applied, which it is the last to need.
func (u *Undo) renumberIDs(g *lostKeys, newer *keyTable) (others []reuse.Suspect, err error) {
	defer u.ks.scratch.clear()
	if u.rules.Live != nil && g.marks.applied.len() > 0 {
		for _, r := range u.lostCounters(g, newer) {
			if r.New > 0 && g.marks.applied.find([]byte(r.Key)) != nil {
				u.report.Restarts = append(u.report.Restarts, Restart{g.db.number, r})
			}
		}
	}
	if !u.isLead() {
		return nil, cmp.Or(u.leaveLost(g, newer), u.dropApplied(g))
	}
	others = u.suspects(g, newer)
	if err := u.gather(g, others, nil); err != nil {
		return nil, err
	}
	if len(u.rules.Renumber) == 0 || !u.finishing && !g.ids.Watching() {
		return others, u.dropApplied(g)
	}
	chosenPrefixes := map[string]bool{}
	for key := range u.allLost(g, g.lost.all()) {
		if u.renumbers(key) {
			u.renumberMatches = true
			for n := range reuse.Numbers(key) {
				chosenPrefixes[string(key[:n.Start])] = true
			}
		}
	}
	objects := u.indexObjects(g, others)
	chosen := objects.Kin(others, u.allCounters(g, newer))
	others = slices.DeleteFunc(others, func(s reuse.Suspect) bool {
		isChosen := chosenPrefixes[s.Prefix] || s.Hash != "" && u.renumbers([]byte(s.Hash))
		if isChosen && s.New > 0 {
			chosen = append(chosen, s)
		}
		return isChosen
	})
	if err := u.gather(g, chosen, objects); err != nil {
		return nil, err
	}
	r := renumbering{Undo: u, lostKeys: g, newer: newer, suspects: chosen, plan: objects.Renumber(chosen), ids: map[string]map[int64]int64{}}
	if err := r.run(); err != nil {
		return nil, err
	}
	return append(others, chosen...), nil // An ID that had to stay may still collide.
}

// A renumbering is the work on one database's lost keys.
type renumbering struct {
	*Undo
	lostKeys *lostKeys
	newer    *keyTable
	suspects []reuse.Suspect
	plan     *reuse.Renumbering
	// ids has the new ID of each object, by prefix.
	ids map[string]map[int64]int64
}

func (r *renumbering) refuse(key []byte, format string, args ...any) error {
	return &PlacementError{Key{r.lostKeys.db.number, bytes.Clone(key)}, fmt.Sprintf(format, args...)}
}

func (r *renumbering) moved(s reuse.Suspect, from, to int64) {
	if r.ids[s.Prefix] == nil {
		r.ids[s.Prefix] = map[int64]int64{}
	}
	r.ids[s.Prefix][from] = to
}

func (r *renumbering) run() error {
	g := r.lostKeys
	if len(r.suspects) == 0 {
		return r.dropApplied(g)
	}
	for key, m := range g.marks.applied.all() {
		if m.Kind == marker.OwnName {
			r.plan.Keep(key)
		}
	}
	holders, err := r.findHolders(g, r.plan)
	if err != nil {
		return err
	}
	if err := r.checkFollowable(holders); err != nil {
		return err
	}
	for _, s := range r.suspects {
		r.joinCounter(s.Restart)
	}
	if err := r.renameKeys(); err != nil {
		return err
	}
	for _, table := range tablesOf(r.suspects) {
		err := r.edit(table, func(field []byte) []byte {
			if renamed := r.plan.Rename(reuse.FieldName(nil, table, field), r.moved); renamed != nil {
				return renamed[len(table)+1:]
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, h := range holders {
		if !r.renumbers(h.key) {
			continue
		}
		name := h.key
		if renamed := r.plan.Rename(name, r.moved); renamed != nil {
			name = renamed
		}
		if err := r.edit(name, func(member []byte) []byte { return r.plan.Member(h.Suspects[0], member) }); err != nil {
			return err
		}
	}
	for _, s := range r.suspects {
		report := ReusedIDs{DB: g.db.number, Suspect: s, Objects: int64(len(r.ids[s.Prefix]))}
		for _, from := range slices.Sorted(maps.Keys(r.ids[s.Prefix])) {
			report.NewIDs = append(report.NewIDs, [2]int64{from, r.ids[s.Prefix][from]})
		}
		if report.Objects > 0 {
			r.report.Reused = append(r.report.Reused, report)
		}
	}
	return nil
}

// checkFollowable refuses whatever would still lead to an old ID afterwards.
func (r *renumbering) checkFollowable(holders []holder) error {
	g := r.lostKeys
	for _, s := range r.suspects {
		switch key := []byte(s.Key); {
		case !g.lost.has(key):
			return r.refuse(key, "this counter gives out the IDs, and the selection leaves it out")
		case r.rules.Live != nil && !r.finishing:
			return r.refuse(key, "it restarted between two flushes, and on a live server the IDs of only one can be renumbered")
		}
	}
	for key, lost := range r.allLost(g, g.lost.inOrder()) {
		switch moves := r.plan.Rename(key, r.moved) != nil; {
		case moves && !r.renumbers(key):
			return r.refuse(key, "its name holds an ID that changes, and no pattern to renumber matches it")
		case moves && g.ids.lostAgain.Has(key):
			return r.refuse(key, "both the old object and the newer one were deleted in the span; end the span before the second delete")
		case r.renumbers(key):
			if err := r.checkMembers(key, lost); err != nil {
				return err
			}
		}
	}
	for _, h := range holders {
		switch chosen := r.renumbers(h.key); {
		case chosen && len(h.Suspects) > 1:
			return r.refuse(h.key, "it may hold the IDs of %.200q or those of %.200q", h.Suspects[0].Glob(), h.Suspects[1].Glob())
		case !chosen && h.isCertain() && !r.rules.AllowLoss:
			return r.refuse(h.key, "it holds IDs that change, and no pattern to renumber matches it")
		}
	}
	return r.findMention(g, r.allLost(g, g.lost.inOrder()), r.plan.Mentioned)
}

// checkMembers finds IDs in forms that a renumbering does not edit.
func (r *renumbering) checkMembers(key []byte, lost *record) error {
	var found []byte
	switch lost.value.kind() {
	case rdb.TypeList, rdb.TypeSet, rdb.TypeSortedSet:
		if err := r.eachText(lost, func(member []byte) {
			if found == nil && r.plan.Shortened(key, member, r.lostKeys.lost.has) != nil {
				found = bytes.Clone(member)
			}
		}); err != nil {
			return err
		}
	case rdb.TypeStream:
		s, err := valueOf[*stream](&record{value: lost.value.clone()})
		if err != nil {
			return err
		}
		found = r.owedID(s)
	}
	if found != nil {
		return r.refuse(key, "it refers to an object as %.200q, and values are never edited", found)
	}
	return nil
}

// owedID returns a moving ID from an entry that a group has still to handle. Other entries are history.
func (r *renumbering) owedID(s *stream) []byte {
	for _, g := range s.groups.all() {
		for _, id := range append((*g).pending.idsFrom(rdb.StreamID{}, math.MaxInt64), idsAfter(&s.entries, (*g).lastID, math.MaxInt64)...) {
			fields, _ := s.entries.get(id)
			for i, text := range fields {
				if n, isID := reuse.ParseID(text); i%2 == 1 && isID && slices.ContainsFunc(r.suspects, func(s reuse.Suspect) bool { return r.ids[s.Prefix][n] != 0 }) {
					return text
				}
			}
		}
	}
	return nil
}

// joinCounter makes a counter end at the sum of both runs, however the second began.
func (r *renumbering) joinCounter(c reuse.Restart) {
	g, key := r.lostKeys, []byte(c.Key)
	if g.marks.applied.find(key) != nil {
		return
	}
	t, newer := g.trace(key), r.newer.pin(key)
	t.superseded, t.undecided, t.usage, t.live, t.written, t.doubt = false, false, counting, newer, t.written || newer != nil, NoDoubt
	if c.InHash {
		m, _ := t.marks.insert([]byte(c.Field))
		*m = incremented
	}
	// A counter that has gone back since needs more than its old value.
	if now := counterValue(newer, c.Counter); now < c.New && r.rules.Live == nil {
		sum := strconv.AppendInt(nil, c.Old+c.New-now, 10)
		if h, _ := valueOf[*hash](g.lost.pin(key)); c.InHash {
			h.set([]byte(c.Field), sum, noExpiry)
			if live, _ := valueOf[*hash](newer); !live.has([]byte(c.Field)) {
				t.marks.remove([]byte(c.Field))
			}
		} else {
			g.lost.pin(key).value = &str{sum}
			if newer == nil {
				g.traces.remove(key)
			}
		}
	}
}

func (r *renumbering) renameKeys() error {
	g := r.lostKeys
	if err := r.dropApplied(g); err != nil {
		return err
	}
	var moving []displaced
	for key := range g.lost.inOrder() {
		if name := r.plan.Rename(key, r.moved); name != nil {
			moving = append(moving, r.displace(g, key, Key{g.db.number, name}))
		}
	}
	for _, d := range moving {
		if err := g.put(d, r.newer); err != nil {
			return err
		}
	}
	return nil
}

// edit renames the members for which rename returns a name.
func (r *renumbering) edit(key []byte, rename func(member []byte) []byte) error {
	g := r.lostKeys
	if !g.lost.has(key) {
		return nil // It is on the server already.
	}
	marks := g.marksOf(nil, key)
	for i := range marks {
		marks[i].Kind = r.rules.Renamed
	}
	g.setPlaced(key, marks)
	return r.editMembers(g, key, func(member []byte) []byte {
		if renamed := rename(member); renamed != nil {
			return renamed
		}
		return member
	})
}

// A holder is a lost list, set or sorted set of IDs.
type holder struct {
	key []byte
	reuse.Holding
	// inUse is set if it has been written since.
	inUse bool
}

// isCertain reports whether the IDs can only be those of one suspect.
func (h holder) isCertain() bool { return len(h.Suspects) == 1 && (!h.Other || h.inUse) }

func mayListIDs(r *record) bool {
	kind := r.value.kind()
	return kind == rdb.TypeList || kind == rdb.TypeSet || kind == rdb.TypeSortedSet
}

// holding says whose IDs a lost key lists, if any.
func (u *Undo) holding(plan *reuse.Renumbering, key []byte, r *record) (holding reuse.Holding, err error) {
	if mayListIDs(r) && !u.expired(r) {
		holding = plan.Holding(key, func(yield func([]byte) bool) {
			err = u.eachText(r, func(member []byte) { yield(member) })
		})
	}
	return holding, err
}

func (u *Undo) findHolders(g *lostKeys, plan *reuse.Renumbering) (holders []holder, err error) {
	for key, r := range g.lost.inOrder() {
		holding, err := u.holding(plan, key, r)
		if err != nil {
			return nil, err
		}
		if t := g.traces.find(key); len(holding.Suspects) > 0 {
			holders = append(holders, holder{bytes.Clone(key), holding, t != nil && (*t).written})
		}
	}
	return holders, nil
}

// editMembers gives each member or field of a lost key the name that edit returns, or with nil removes it.
func (u *Undo) editMembers(g *lostKeys, key []byte, edit func(member []byte) []byte) error {
	old := g.lost.pin(key)
	if err := old.decode(); err != nil {
		return err
	}
	var edited collection
	if from, isList := old.value.(*list); isList {
		to := new(list)
		for member := range from.all() {
			if name := edit(member); name != nil || len(member) == 0 {
				to.push(name, right)
			}
		}
		edited = to
	} else {
		edited = newCollection(old.value.kind())
		for member := range membersOf(old.value).all() {
			if name := edit(member); name != nil || len(member) == 0 {
				putElement(edited, name, elementOf(old.value, member))
			}
		}
	}
	if t := g.traces.find(key); t != nil && (*t).written {
		u.noteClash(g, key, old, Merged, NoDoubt) // The saved version is the one that was lost.
	}
	if edited.len() == 0 {
		g.trace(key).superseded = true
		return nil
	}
	slot, _ := g.lost.place(key)
	*slot = &record{value: edited, expiry: old.expiry, extras: old.extras}
	return nil
}
