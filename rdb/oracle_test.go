package rdb_test

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// eachEntry reads a whole snapshot.
func eachEntry(in io.Reader, visit func(*rdb.Entry) error) error {
	r, err := rdb.NewReader(in)
	for err == nil {
		var e *rdb.Entry
		if e, err = r.Next(); err == nil {
			err = visit(e)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func checkValue(e *rdb.Entry) error { return e.Value.Check() }

// decodedState is what the reader finds in a snapshot, in the shape of a server's answers.
func decodedState(t *testing.T, in io.Reader) *testserver.State {
	t.Helper()
	now, state := time.Now().UnixMilli(), &testserver.State{}
	err := eachEntry(in, func(e *rdb.Entry) error {
		switch {
		case e.Kind == rdb.KindFunction:
			state.Functions = append(state.Functions, testserver.Text(must(e.Value.AppendString(nil))))
		case e.Kind == rdb.KindKey && !e.Expired(now):
			if key := decodedKey(t, e, now); key.Type != "hash" || len(key.Hash) > 0 {
				state.Keys = append(state.Keys, key)
			}
		}
		return e.Value.Check()
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(state.Functions)
	return state
}

func decodedKey(t *testing.T, e *rdb.Entry, now int64) testserver.Key {
	key := testserver.Key{DB: e.DB, Name: testserver.Text(e.Key), Type: e.Value.Type().String(), ExpiresAt: e.ExpiresAt}
	if e.Value.Type() == rdb.TypeStream {
		key.Stream = decodedStream(&e.Value)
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
	if stated := must(e.Value.Len()); err != nil || stated != count {
		t.Errorf("key %q: %d elements, Len %d, %v", e.Key, count, stated, err)
	}
	slices.Sort(key.Set)
	slices.SortFunc(key.Hash, func(a, b testserver.Field) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(key.ZSet, func(a, b testserver.Member) int {
		return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Name, b.Name))
	})
	return key
}

func decodedStream(v *rdb.Value) *testserver.Stream {
	s := &testserver.Stream{}
	info := must(v.Stream(func(e *rdb.StreamEntry) error {
		entry := testserver.StreamEntry{ID: e.ID.String()}
		for _, text := range e.Fields {
			entry.Fields = append(entry.Fields, testserver.Text(text))
		}
		s.Entries = append(s.Entries, entry)
		return nil
	}))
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

// rebuild decodes a value and makes it again with b.
func rebuild(b *rdb.Builder, v *rdb.Value, target rdb.Target) (rdb.Value, error) {
	b.Begin(v.Type(), target)
	switch v.Type() {
	case rdb.TypeStream:
		return b.StreamValue(must(v.Stream(func(e *rdb.StreamEntry) error {
			b.AddStreamEntry(e)
			return nil
		})))
	case rdb.TypeArray:
		if last, ok, _ := v.ArrayCursor(); ok {
			b.SetArrayCursor(last)
		}
	}
	if err := v.Elements(func(el *rdb.Element) error {
		b.Add(el)
		return nil
	}); err != nil {
		return rdb.Value{}, err
	}
	return b.Value()
}

// copySnapshot writes the entries of a snapshot to a new file, after change has seen each.
func copySnapshot(t *testing.T, snapshot []byte, options rdb.WriterOptions, change func(*rdb.Entry) error) string {
	t.Helper()
	options.Version = must(rdb.NewReader(bytes.NewReader(snapshot))).Version()
	var out bytes.Buffer
	w := must(rdb.NewWriter(&out, options))
	// Hiding Seek sends large values through temporary files.
	err := eachEntry(struct{ io.Reader }{bytes.NewReader(snapshot)}, func(e *rdb.Entry) error {
		return errors.Join(change(e), w.WriteEntry(e))
	})
	path := filepath.Join(t.TempDir(), "copy.rdb")
	if err := errors.Join(err, w.Close(), os.WriteFile(path, out.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func unchanged(*rdb.Entry) error { return nil }
