package keyspace

import (
	"cmp"
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

func laterID(a, b rdb.StreamID) rdb.StreamID {
	if a.Compare(b) < 0 {
		return b
	}
	return a
}

// mergeStreams puts the entries of both in order of ID. An ID that was used again has only its newer state.
func mergeStreams(old *stream, t *trace, newer *stream) Outcome {
	var reused []rdb.StreamID
	for _, id := range old.entries.idsFrom(rdb.StreamID{}, math.MaxInt64) {
		if t.markOf(entryMark(id)) != unmarked {
			old.entries.remove(id)
			reused = append(reused, id)
		}
	}
	// Groups count what they have read from the first entry on, which holds only if the newer ones come last.
	firstNewer, _ := newer.entries.ends()
	continues := len(reused) == 0 && (newer.entries.len() == 0 || firstNewer.Compare(old.lastID) > 0)
	mergeGroups(old, t, newer, reused, continues)

	for id, fields := range newer.entries.all() {
		old.entries.set(id, fields)
	}
	old.lastID, old.maxDeleted = laterID(old.lastID, newer.lastID), laterID(old.maxDeleted, newer.maxDeleted)
	if newer.entriesAdded > uint64(newer.entries.len()) {
		// What was trimmed from the front of the newer stream is now a gap in the middle.
		old.maxDeleted = laterID(old.maxDeleted, lastRemoved(t, newer))
	}
	old.entriesAdded += newer.entriesAdded - min(newer.entriesAdded, uint64(len(reused)))
	old.idempotency = mergeIdempotency(old.idempotency, newer.idempotency)
	return Merged
}

// lastRemoved returns the highest ID that was added to the newer stream and is not there now.
func lastRemoved(t *trace, newer *stream) (last rdb.StreamID) {
	for name := range t.marks.all() {
		if id, isEntry := markedEntry(name); isEntry {
			if _, there := newer.entries.get(id); !there {
				last = laterID(last, id)
			}
		}
	}
	return last
}

func mergeGroups(old *stream, t *trace, newer *stream, reused []rdb.StreamID, continues bool) {
	for _, stored := range old.info().Groups {
		name := slices.Clone(stored.Name)
		if t.markOf(groupMark(name)) != unmarked {
			old.groups.remove(name)
			continue
		}
		g := *old.groups.find(name)
		for _, id := range reused {
			g.acknowledge(id)
		}
		for _, member := range stored.Consumers {
			if t.markOf(consumerMark(name, member.Name)) != unmarked {
				for _, id := range member.Pending {
					g.acknowledge(id)
				}
				g.consumers.remove(slices.Clone(member.Name))
			}
		}
		if !continues {
			g.entriesRead = unknownCount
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
			if unread := idsAfter(&old.entries, g.lastID, 1); len(unread) > 0 && unread[0].Compare(position) <= 0 {
				t.doubt = cmp.Or(t.doubt, doubtUnread)
			}
			g.lastID, g.entriesRead = position, unknownCount
		}
		g.adopt((*later).info(name))
	}
}

// adopt adds the consumers and pending entries of another group.
func (g *group) adopt(other rdb.StreamGroup) {
	deliveries := make(map[rdb.StreamID]delivery, len(other.Pending))
	for _, p := range other.Pending {
		deliveries[p.ID] = delivery{at: p.DeliveredAt, count: p.Deliveries}
	}
	give := func(ids []rdb.StreamID, owner *consumer) {
		for _, id := range ids {
			d := deliveries[id]
			d.owner = owner
			g.assign(id, d)
		}
	}
	for _, member := range other.Consumers {
		owner, _ := g.consumer(member.Name, member.SeenAt)
		owner.seenAt, owner.activeAt = max(owner.seenAt, member.SeenAt), max(owner.activeAt, member.ActiveAt)
		give(member.Pending, owner)
	}
	give(other.Released, nil)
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
