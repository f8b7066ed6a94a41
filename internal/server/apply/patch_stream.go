package apply

import (
	"bytes"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// BesideSuffix follows the name of a live stream in that of the key which gets its old entries.
const BesideSuffix = ":rdbtool-old"

type streamContents struct {
	entries []rdb.StreamEntry
	groups  []rdb.StreamGroup
}

func contentsOf(e *rdb.Entry) (s streamContents, err error) {
	if e == nil {
		return s, nil
	}
	info, err := e.Value.Stream(func(entry *rdb.StreamEntry) error {
		fields := make([][]byte, len(entry.Fields))
		for i, text := range entry.Fields {
			fields[i] = bytes.Clone(text)
		}
		s.entries = append(s.entries, rdb.StreamEntry{ID: entry.ID, Fields: fields})
		return nil
	})
	if err == nil {
		s.groups = info.Groups
	}
	return s, err
}

func isPending(g *rdb.StreamGroup, id rdb.StreamID) bool {
	_, found := slices.BinarySearchFunc(g.Pending, id, func(p rdb.PendingEntry, id rdb.StreamID) int { return p.ID.Compare(id) })
	return found
}

// stream is for one that exists on the server, which takes no entry below its last.
func (p *patcher) stream() ([]patch, error) {
	old, err := contentsOf(p.Result)
	if err != nil {
		return nil, err
	}
	if p.job.UndoesWrites && p.Had != nil {
		return p.streamWithout(old)
	}
	var owed []rdb.StreamEntry
	twice := false
	for _, e := range old.entries {
		groups := 0
		for i := range old.groups {
			if g := &old.groups[i]; e.ID.Compare(g.LastID) > 0 || isPending(g, e.ID) {
				groups++
			}
		}
		if groups > 0 || len(old.groups) == 0 {
			owed, twice = append(owed, e), twice || groups < len(old.groups)
		}
	}
	var names [][]byte
	for _, g := range old.groups {
		names = append(names, g.Name)
	}
	choice := ""
	if p.job.Redeliver {
		choice = "redeliver"
	} else if p.job.KeepsNewer {
		choice = "leave"
	}
	p.streams[placeOf(p.Key)] = owedEntries{int64(len(owed)), twice}
	payload, err := p.dump(p.Result)
	out := newPatch("stream", "stream", p.marks, p.Change).text(choice).list(names).number(int64(len(owed))).number(int64(len(old.entries))).
		bytes(p.server.beside(p.Name, BesideSuffix)).bytes(payload)
	for i := 0; i < len(owed) && p.job.Redeliver; i++ {
		out = out.list(owed[i].Fields)
	}
	return []patch{out}, err
}

// owedEntries counts the entries of an old stream that some group has not handled.
type owedEntries struct {
	count int64
	// othersHave is set if another group has handled some of them.
	othersHave bool
}

// streamWithout deletes the entries that chosen writes added, which is all that a live stream allows.
func (p *patcher) streamWithout(want streamContents) ([]patch, error) {
	had, err := contentsOf(p.Had)
	if err != nil {
		return nil, err
	}
	var ids [][]byte
	gone, rest := map[rdb.StreamID]bool{}, want.entries
	for _, e := range had.entries {
		if len(rest) > 0 && rest[0].ID == e.ID && slices.EqualFunc(rest[0].Fields, e.Fields, bytes.Equal) {
			rest = rest[1:]
		} else {
			ids, gone[e.ID] = append(ids, e.ID.Append(nil)), true
		}
	}
	sameGroup := func(a, b rdb.StreamGroup) bool {
		pending := func(g rdb.StreamGroup) []rdb.PendingEntry {
			return slices.DeleteFunc(slices.Clone(g.Pending), func(p rdb.PendingEntry) bool { return gone[p.ID] })
		}
		return bytes.Equal(a.Name, b.Name) && (a.LastID == b.LastID || gone[a.LastID]) &&
			slices.EqualFunc(pending(a), pending(b), func(a, b rdb.PendingEntry) bool { return a.ID == b.ID })
	}
	if len(rest) > 0 || !slices.EqualFunc(had.groups, want.groups, sameGroup) {
		return nil, p.refuse("a live stream cannot get entries back in their places, nor its groups their older state")
	}
	return []patch{newPatch("xdel", "stream", p.marks, p.Change).list(ids)}, nil
}
