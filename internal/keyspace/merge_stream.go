package keyspace

import (
	"cmp"
	"slices"
	"sort"

	"github.com/rdbtool/rdbtool/rdb"
)

func laterID(a, b rdb.StreamID) rdb.StreamID {
	if a.Compare(b) < 0 {
		return b
	}
	return a
}

// mergeStreams puts the entries of both in order of ID. An ID that was used again has only its newer state.
func (u *Undo) mergeStreams(old *stream, t *trace, newer *stream) Outcome {
	reused := dropMarkedGroups(old, t)
	unread := findUnread(old, newer, reused)
	for _, id := range reused {
		old.entries.remove(id)
		for _, g := range old.groups.all() {
			(*g).acknowledge(id)
		}
	}
	if old.entries.len()+old.groups.len()+len(unread.entries) == 0 {
		return Replaced
	}
	// Groups count what they have read from the first entry on, which holds only if the newer ones come last.
	firstNewer, _ := newer.entries.ends()
	mergeGroups(old, newer, len(reused) == 0 && (newer.entries.len() == 0 || firstNewer.Compare(old.lastID) > 0))

	for e := range newer.entries.whole() {
		old.entries.set(e.ID, e.Fields)
	}
	old.lastID, old.maxDeleted = laterID(old.lastID, newer.lastID), laterID(old.maxDeleted, newer.maxDeleted)
	if newer.entriesAdded > uint64(newer.entries.len()) {
		// What was trimmed from the front of the newer stream is now a gap in the middle.
		old.maxDeleted = laterID(old.maxDeleted, lastRemoved(t, newer))
	}
	old.entriesAdded += newer.entriesAdded - min(newer.entriesAdded, uint64(len(reused)))
	old.idempotency = mergeIdempotency(old.idempotency, newer.idempotency)
	if t.unread = int64(len(unread.entries)); u.rules.Redeliver && t.unread > 0 && !unread.redeliver(old, newer) {
		t.doubt = cmp.Or(t.doubt, doubtRedelivered)
	}
	return Merged
}

// lastRemoved returns the highest ID that was added to the newer stream and is not there now.
func lastRemoved(t *trace, newer *stream) (last rdb.StreamID) {
	for name := range t.marks.all() {
		if id, isEntry := markedEntry(name); isEntry && !newer.entries.has(id) {
			last = laterID(last, id)
		}
	}
	return last
}

// dropMarkedGroups removes the old groups and consumers that later commands removed. It returns, in order, the
// old entries whose IDs were used again.
func dropMarkedGroups(old *stream, t *trace) (reused []rdb.StreamID) {
	for mark := range t.marks.all() {
		switch id, isEntry := markedEntry(mark); {
		case isEntry:
			if old.entries.has(id) {
				reused = append(reused, id)
			}
		case mark[0] == 'g':
			old.groups.remove(mark[1:])
		default:
			name, member := markedConsumer(mark)
			if g := old.group(name); g != nil {
				g.removeConsumer(member)
			}
		}
	}
	slices.SortFunc(reused, rdb.StreamID.Compare)
	return reused
}

func mergeGroups(old, newer *stream, continues bool) {
	for _, g := range old.groups.all() {
		if !continues {
			(*g).entriesRead = unknownCount
		}
	}
	for name, later := range newer.groups.all() {
		slot, added := old.groups.insert(name)
		if added {
			*slot = &group{lastID: (*later).lastID, entriesRead: unknownCount}
		}
		g := *slot
		// A group that was made again and has read nothing yet goes on from where it was.
		if position := (*later).lastID; position.Compare(g.lastID) > 0 || !continues && position != (rdb.StreamID{}) {
			g.lastID, g.entriesRead = position, unknownCount
		}
		for id := range (*later).pending.all() {
			g.acknowledge(id)
		}
		g.load((*later).info(name))
	}
}

// unreadEntries are old entries that some group had not read, and now never would.
type unreadEntries struct {
	entries []rdb.StreamEntry
	// readTo has how far each group had read the old stream. One that it lacks wants none of it.
	readTo map[string]rdb.StreamID
}

func findUnread(old, newer *stream, reused []rdb.StreamID) unreadEntries {
	u := unreadEntries{readTo: map[string]rdb.StreamID{}}
	var ids []rdb.StreamID
	for name, g := range old.groups.all() {
		u.readTo[string(name)] = (*g).lastID
		at, isRead := slices.BinarySearchFunc(reused, (*g).lastID, rdb.StreamID.Compare)
		if isRead {
			at++
		}
		ids = append(ids, reused[at:]...)
	}
	for name, later := range newer.groups.all() {
		// If the old stream had no group, nobody has read any of it.
		from, known := u.readTo[string(name)]
		if !known && old.groups.len() > 0 {
			continue
		}
		u.readTo[string(name)] = from
		for id := range old.entries.from(nextID(from)) {
			if id.Compare((*later).lastID) > 0 || from == highestID {
				break
			}
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, rdb.StreamID.Compare)
	for _, id := range slices.Compact(ids) {
		fields, _ := old.entries.get(id)
		u.entries = append(u.entries, rdb.StreamEntry{ID: id, Fields: fields})
	}
	return u
}

// redeliver moves the entries to the end of the merged stream. It reports false if a group will get some twice.
func (u unreadEntries) redeliver(s, newer *stream) (once bool) {
	newIDs := make([]rdb.StreamID, len(u.entries))
	_, last := s.entries.ends()
	for i, e := range u.entries {
		pending := false
		for _, g := range s.groups.all() {
			pending = pending || (*g).pending.has(e.ID)
		}
		// Where the ID was used again, it now belongs to a newer entry.
		if !pending && !newer.entries.has(e.ID) && s.entries.remove(e.ID) > 0 {
			s.maxDeleted = laterID(s.maxDeleted, e.ID)
		}
		s.lastID, s.entriesAdded = nextID(s.lastID), s.entriesAdded+1
		newIDs[i] = s.lastID
		s.entries.set(s.lastID, e.Fields)
	}
	once = true
	for name, slot := range s.groups.all() {
		g, read := *slot, len(u.entries)
		if readTo, wants := u.readTo[string(name)]; wants {
			read = sort.Search(read, func(i int) bool { return u.entries[i].ID.Compare(readTo) > 0 })
		}
		g.entriesRead = unknownCount
		switch {
		case read == 0:
		case g.lastID.Compare(last) >= 0:
			g.lastID = newIDs[read-1]
		default:
			once = false
		}
	}
	return once
}

// mergeIdempotency has the newer settings, and the records of both as far as those allow.
func mergeIdempotency(old, newer *idempotency) *idempotency {
	if old == nil || newer == nil {
		return cmp.Or(old, newer)
	}
	info, before := newer.info(), old.info()
	info.Producers = append(before.Producers, info.Producers...)
	info.Added, info.Duplicates = info.Added+before.Added, info.Duplicates+before.Duplicates
	return newIdempotency(info)
}
