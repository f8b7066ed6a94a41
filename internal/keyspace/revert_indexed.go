package keyspace

import (
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// The entries of a stream and the items of an array have their IDs and indexes in the shadow too. Both
// are kept in trees, of which a copy takes constant time.

func noteStream(_ *write, _ *call, k *writtenKey) {
	k.earlier = &stream{}
	if s := realValue[*stream](k); s != nil {
		k.earlier = &stream{entries: s.entries.copy(), entriesAdded: s.entriesAdded}
	}
}

// followAddAndTrim adds the entry that an XADD really added, and removes those that a trim really removed.
func followAddAndTrim(e *write, k *writtenKey, s *shadow) error {
	earlier, actual := k.earlier.(*stream), realValue[*stream](k)
	if actual == nil {
		return nil
	}
	var a addition
	rest, _ := a.parseOptions(e.args[2:], e.command.Name == "XADD")
	if actual.entriesAdded != earlier.entriesAdded {
		earlier.entries.set(actual.lastID, nil)
		args := [][]byte{e.args[0], k.name}
		if a.producer != nil && a.messageID != nil {
			args = append(args, []byte("IDMP"), a.producer, a.messageID)
		} else if a.producer != nil {
			args = append(args, []byte("IDMPAUTO"), a.producer)
		}
		fits, err := e.repeat(k, s, e.command, append(append(args, []byte(actual.lastID.String())), rest[1:]...))
		if !fits {
			s.suspect(undecidedMisfit)
			return err
		}
	}
	old, ok := s.value.(*stream)
	if ok && actual.entriesAdded == earlier.entriesAdded && old.idempotency != nil && a.producer != nil {
		old.idempotency.duplicates++
	}
	removed := earlier.entries.len() - actual.entries.len()
	for id := range earlier.entries.all() {
		if !ok || removed == 0 {
			break
		}
		if !actual.entries.has(id) {
			removed--
			old.letGo(id, a.trim.mode)
			old.entries.remove(id)
		}
	}
	return nil
}

func followEntryRemoval(e *write, k *writtenKey, s *shadow) error {
	old, ok := s.value.(*stream)
	if !ok {
		return nil
	}
	var ids []rdb.StreamID
	switch e.command.Name {
	case "XDEL":
		ids, _ = parseIDs(e.args[2:])
	case "XDELEX":
		_, ids, _ = parseDeletion(e.args[2:])
	default:
		_, ids, _ = parseDeletion(e.args[3:])
	}
	had, earlier, actual := old.entries.copy(), k.earlier.(*stream), realValue[*stream](k)
	if _, err := e.repeat(k, s, e.command, e.args); err != nil {
		return err
	}
	// The groups of the shadow may protect other entries than the real ones did.
	for _, id := range ids {
		fields, held := had.get(id)
		if earlier.entries.has(id) && !actual.entries.has(id) {
			old.delete(id)
		} else if held && !old.entries.has(id) {
			old.entries.set(id, fields)
			if !earlier.entries.has(id) {
				s.suspect(undecidedMissed)
			}
		}
	}
	return nil
}

// groupOf returns the group that an XCLAIM or XGROUP SETID names in a stream, or nil.
func (e *write) groupOf(s *stream) *group {
	if e.command.Name == "XCLAIM" {
		return s.group(e.args[2])
	}
	return s.group(e.args[3])
}

// noteGroup notes the position of the real group, as the last ID of a stream.
func noteGroup(e *write, _ *call, k *writtenKey) {
	if g := e.groupOf(realValue[*stream](k)); g != nil {
		k.earlier = &stream{lastID: g.lastID}
	}
}

// followDelivery keeps a group from passing entries that the real one did not get at this point.
func followDelivery(e *write, k *writtenKey, s *shadow) error {
	old, _ := s.value.(*stream)
	g, actual := e.groupOf(old), realValue[*stream](k)
	if g == nil {
		return followUnknown(e, k, s)
	}
	from, read := g.lastID, g.entriesRead
	if err := followByRepeating(e, k, s); err != nil {
		return err
	}
	if old.entriesAdded != actual.entriesAdded && g.entriesRead != read {
		g.entriesRead = unknownCount
	}
	for id := range old.entries.from(nextID(from)) {
		if before(g.lastID, id) || !before(from, id) {
			break
		}
		if !before(k.earlier.(*stream).lastID, id) || !actual.entries.has(id) {
			g.lastID, g.entriesRead = from, read
			s.suspect(undecidedUnread)
		}
	}
	return nil
}

func noteArray(_ *write, _ *call, k *writtenKey) {
	k.earlier = &array{}
	if a := realValue[*array](k); a != nil {
		k.earlier = a.clone()
	}
}

func followArrayInsert(e *write, k *writtenKey, s *shadow) error {
	if !s.open(rdb.TypeArray) {
		return followUnknown(e, k, s)
	}
	old, earlier := s.value.(*array), k.earlier.(*array)
	values, next := e.args[2:], earlier.next
	if e.command.Name == "ARRING" {
		// A ring moves its items about, so it can be followed only while both have the same shape.
		top, _, _ := old.items.Max()
		if realTop, _, _ := earlier.items.Max(); old.next != next || top != realTop || old.len() != earlier.len() {
			s.suspect(undecidedMisfit)
		}
		return followByRepeating(e, k, s)
	}
	inTheWay := false
	old.items.Ascend(next, func(index uint64, _ []byte) bool {
		inTheWay = index-next < uint64(len(values))
		return false
	})
	if inTheWay && old.next != next {
		s.suspect(undecidedMisfit)
		return followByRepeating(e, k, s)
	}
	old.setRun(next, values)
	old.next = next + uint64(len(values))
	return nil
}

func followArrayRemoval(e *write, k *writtenKey, s *shadow) error {
	old, ok := s.value.(*array)
	if !ok {
		return nil
	}
	ends := 1
	if e.command.Name == "ARDELRANGE" {
		ends = 2
	}
	indexes, _ := parseIndexes(e.args[2:], 1)
	for span := range slices.Chunk(indexes, ends) {
		last := slices.Max(span)
		old.deleteRange(k.earlier.(*array), slices.Min(span), last)
		if _, remains := old.items.Get(last); remains && ends == 1 {
			s.suspect(undecidedMissed)
		}
	}
	return nil
}
