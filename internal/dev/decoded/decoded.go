// Package decoded puts what package rdb reads into the shape of a server's answers, to compare the two.
package decoded

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

// State returns the data in an RDB, without what has expired by now.
func State(t testing.TB, in io.Reader) *testserver.State {
	t.Helper()
	now, state := time.Now().UnixMilli(), &testserver.State{}
	r, err := rdb.NewReader(in)
	check(t, err)
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			slices.Sort(state.Functions)
			return state
		}
		check(t, err)
		check(t, e.Value.Check())
		switch {
		case e.Kind == rdb.KindFunction:
			source, err := e.Value.AppendString(nil)
			check(t, err)
			state.Functions = append(state.Functions, testserver.Text(source))
		case e.Kind == rdb.KindKey && !e.Expired(now):
			if key := decodeKey(t, e, now); key.Type != "hash" || len(key.Hash) > 0 {
				state.Keys = append(state.Keys, key)
			}
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decodeKey(t testing.TB, e *rdb.Entry, now int64) testserver.Key {
	key := testserver.Key{DB: e.DB, Name: testserver.Text(e.Key), Type: e.Value.Type().String(), ExpiresAt: e.ExpiresAt}
	if e.Value.Type() == rdb.TypeStream {
		key.Stream = decodeStream(t, &e.Value)
		return key
	}
	if e.Value.Type() == rdb.TypeArray {
		key.Array = &testserver.Array{Next: "0"}
		if last, ok, _ := e.Value.ArrayCursor(); ok {
			key.Array.Next = strconv.FormatUint(last+1, 10)
		}
	}
	var count int64
	err := e.Value.Elements(func(el *rdb.Element) error {
		count++
		switch data := testserver.Text(el.Data); e.Value.Type() {
		case rdb.TypeString:
			key.String, count = data, int64(len(data))
		case rdb.TypeList:
			key.List = append(key.List, data)
		case rdb.TypeSet:
			key.Set = append(key.Set, data)
		case rdb.TypeSortedSet:
			key.ZSet = append(key.ZSet, testserver.Member{Name: data, Score: testserver.Score(el.Score)})
		case rdb.TypeArray:
			key.Array.Items = append(key.Array.Items, testserver.ArrayItem{Index: el.Index, Value: data})
		default:
			if !el.HasExpiry || el.ExpiresAt >= now {
				key.Hash = append(key.Hash, testserver.Field{Name: testserver.Text(el.Field), Value: data, ExpiresAt: el.ExpiresAt})
			}
		}
		return nil
	})
	if stated, lenErr := e.Value.Len(); err != nil || lenErr != nil || stated != count {
		t.Errorf("key %q: %d elements, Len %d, %v", e.Key, count, stated, errors.Join(err, lenErr))
	}
	slices.Sort(key.Set)
	slices.SortFunc(key.Hash, func(a, b testserver.Field) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(key.ZSet, func(a, b testserver.Member) int {
		return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Name, b.Name))
	})
	return key
}

func decodeStream(t testing.TB, v *rdb.Value) *testserver.Stream {
	s := &testserver.Stream{}
	info, err := v.Stream(func(e *rdb.StreamEntry) error {
		entry := testserver.StreamEntry{ID: e.ID.String()}
		for _, text := range e.Fields {
			entry.Fields = append(entry.Fields, testserver.Text(text))
		}
		s.Entries = append(s.Entries, entry)
		return nil
	})
	check(t, err)
	s.LastID = info.LastID.String()
	s.Counters = testserver.StreamCounters{EntriesAdded: int64(info.EntriesAdded), MaxDeletedID: info.MaxDeletedID.String()}
	if state := info.Idempotency; state != nil {
		s.Counters.IdempotentAdds, s.Counters.Duplicates = int64(state.Added), int64(state.Duplicates)
		s.Idempotency = testserver.Idempotency{Seconds: int64(state.Duration), MaxSize: int64(state.MaxSize), Producers: int64(len(state.Producers))}
		for _, p := range state.Producers {
			s.Idempotency.Records += int64(len(p.Records))
		}
		if s.Idempotency == (testserver.Idempotency{Seconds: 100, MaxSize: 100}) {
			s.Idempotency = testserver.Idempotency{}
		}
	}
	for _, g := range info.Groups {
		group := testserver.Group{Name: testserver.Text(g.Name), LastID: g.LastID.String(), EntriesRead: g.EntriesRead}
		owner := map[rdb.StreamID]testserver.Text{}
		for _, c := range g.Consumers {
			group.Consumers = append(group.Consumers, testserver.Consumer{Name: testserver.Text(c.Name), SeenAt: c.SeenAt, ActiveAt: c.ActiveAt})
			for _, id := range c.Pending {
				owner[id] = testserver.Text(c.Name)
			}
		}
		for _, p := range g.Pending {
			group.Pending = append(group.Pending, testserver.Pending{
				ID: p.ID.String(), Consumer: owner[p.ID], DeliveredAt: p.DeliveredAt, Deliveries: int64(p.Deliveries)})
		}
		s.Groups = append(s.Groups, group)
	}
	return s
}
