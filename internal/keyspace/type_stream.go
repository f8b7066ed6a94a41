package keyspace

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// stream is a stream with its groups. Unlike a collection, it may be empty.
type stream struct {
	entries            entryLog
	lastID, maxDeleted rdb.StreamID
	entriesAdded       uint64
	groups             dict[*group]
	// idempotency is nil until something sets it.
	idempotency *idempotency
	// rewritten is set if an XSETID gave the counters, as it does in a rewrite to commands.
	rewritten bool
}

// unknownCount is a group's entriesRead when it is not known.
const unknownCount = -1

// group is a consumer group.
type group struct {
	lastID      rdb.StreamID
	entriesRead int64
	pending     idMap[delivery]
	consumers   dict[*consumer]
	// releases counts what XNACK has released, to keep it in order.
	releases uint64
	// deliveries counts those that commands have made, to keep them in order within a millisecond.
	deliveries uint64
}

// delivery is the state of a pending entry.
type delivery struct {
	at    int64
	count uint64
	// turn is the group's count of deliveries as of this one, or 0 for one that was loaded. A released
	// entry has firstRelease plus the count of releases.
	turn uint64
	// owner is nil for a released entry.
	owner *consumer
}

// firstRelease is a turn after that of any delivery.
const firstRelease = 1 << 63

type consumer struct {
	seenAt, activeAt int64
	pending          idMap[struct{}]
}

// assign makes an entry pending, taking it from any other owner. With no owner it is released.
func (g *group) assign(id rdb.StreamID, d delivery) {
	if d.owner == nil {
		g.releases++
		d.turn = firstRelease + g.releases
	}
	if old := g.pending.set(id, d); old.owner != d.owner {
		if old.owner != nil {
			old.owner.pending.remove(id)
		}
		if d.owner != nil {
			d.owner.pending.set(id, struct{}{})
		}
	}
}

// acknowledge reports whether the entry was pending.
func (g *group) acknowledge(id rdb.StreamID) bool {
	d, found := g.pending.remove(id)
	if d.owner != nil {
		d.owner.pending.remove(id)
	}
	return found
}

// removeConsumer removes a consumer with its pending entries, and returns how many those were.
func (g *group) removeConsumer(name []byte) int {
	member, found := g.consumers.remove(name)
	if !found {
		return 0
	}
	for id := range member.pending.all() {
		g.pending.remove(id)
	}
	return member.pending.len()
}

// consumer returns the consumer of a name, creating it if need be.
func (g *group) consumer(name []byte, now int64) (_ *consumer, created bool) {
	slot, created := g.consumers.insert(name)
	if created {
		*slot = &consumer{seenAt: now, activeAt: -1}
	}
	return *slot, created
}

func (*stream) kind() rdb.Type { return rdb.TypeStream }

func (s *stream) clone() object {
	twin := &stream{entries: s.entries.copy(), rewritten: s.rewritten}
	twin.setInfo(s.info())
	return twin
}

func decodeStream(v *rdb.Value) (object, error) {
	s := &stream{}
	info, err := v.Stream(func(e *rdb.StreamEntry) error {
		s.entries.set(e.ID, e.Fields)
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.setInfo(info)
	return s, nil
}

func (s *stream) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeStream, target)
	for e := range s.entries.whole() {
		b.AddStreamEntry(e)
	}
	return b.StreamValue(s.info())
}

// setInfo replaces all but the entries.
func (s *stream) setInfo(info *rdb.StreamInfo) {
	s.lastID, s.maxDeleted, s.entriesAdded = info.LastID, info.MaxDeletedID, info.EntriesAdded
	s.groups, s.idempotency = dict[*group]{}, newIdempotency(info.Idempotency)
	for _, stored := range info.Groups {
		slot, _ := s.groups.insert(stored.Name)
		*slot = &group{lastID: stored.LastID, entriesRead: stored.EntriesRead}
		(*slot).load(stored)
	}
}

// load adds the consumers and pending entries of a stored group. None of the entries may be pending already.
func (g *group) load(stored rdb.StreamGroup) {
	for _, p := range stored.Pending {
		g.pending.set(p.ID, delivery{at: p.DeliveredAt, count: p.Deliveries})
	}
	give := func(ids []rdb.StreamID, owner *consumer) {
		for _, id := range ids {
			d, _ := g.pending.get(id)
			d.owner = owner
			g.assign(id, d)
		}
	}
	for _, member := range stored.Consumers {
		owner, created := g.consumer(member.Name, member.SeenAt)
		owner.seenAt = max(owner.seenAt, member.SeenAt)
		if created || member.ActiveAt > owner.activeAt {
			owner.activeAt = member.ActiveAt
		}
		give(member.Pending, owner)
	}
	give(stored.Released, nil)
}

// info returns all but the entries. Groups and consumers are in order of name, as on a server.
func (s *stream) info() *rdb.StreamInfo {
	info := &rdb.StreamInfo{
		Length: uint64(s.entries.len()), LastID: s.lastID, MaxDeletedID: s.maxDeleted, EntriesAdded: s.entriesAdded,
		Idempotency: s.idempotency.info(),
	}
	info.FirstID, _ = s.entries.ends()
	for name, g := range s.groups.all() {
		info.Groups = append(info.Groups, (*g).info(name))
	}
	slices.SortFunc(info.Groups, func(a, b rdb.StreamGroup) int { return bytes.Compare(a.Name, b.Name) })
	return info
}

func (g *group) info(name []byte) rdb.StreamGroup {
	info := rdb.StreamGroup{Name: name, LastID: g.lastID, EntriesRead: g.entriesRead}
	info.Pending = slices.Grow(info.Pending, g.pending.len())
	for id, d := range g.pending.all() {
		info.Pending = append(info.Pending, rdb.PendingEntry{ID: id, DeliveredAt: d.at, Deliveries: d.count})
	}
	info.Released = g.longestWaiting(func(d delivery) bool { return d.owner == nil })
	for name, slot := range g.consumers.all() {
		member := *slot
		ids := slices.AppendSeq(slices.Grow([]rdb.StreamID(nil), member.pending.len()), member.pending.from(rdb.StreamID{}))
		info.Consumers = append(info.Consumers, rdb.StreamConsumer{Name: name, SeenAt: member.seenAt, ActiveAt: member.activeAt, Pending: ids})
	}
	slices.SortFunc(info.Consumers, func(a, b rdb.StreamConsumer) int { return bytes.Compare(a.Name, b.Name) })
	return info
}

// longestWaiting returns the chosen pending IDs in order of delivery, and released ones in order of release.
func (g *group) longestWaiting(chosen func(delivery) bool) (ids []rdb.StreamID) {
	var items []idItem[delivery]
	for id, d := range g.pending.all() {
		if chosen(d) {
			items = append(items, idItem[delivery]{d, id})
		}
	}
	slices.SortFunc(items, func(a, b idItem[delivery]) int {
		return cmp.Or(cmp.Compare(a.value.at, b.value.at), cmp.Compare(a.value.turn, b.value.turn), a.id.Compare(b.id))
	})
	for _, item := range items {
		ids = append(ids, item.id)
	}
	return ids
}
