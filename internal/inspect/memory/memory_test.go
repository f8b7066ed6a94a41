package memory_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/rdb"
)

// filler collects the commands of a data set.
type filler struct {
	*rand.Rand
	kind     testserver.Kind
	commands [][]string
}

func (f *filler) do(args ...string) { f.commands = append(f.commands, args) }

func (f *filler) word(shortest, longest int) string {
	word := make([]byte, shortest+f.IntN(longest-shortest+1))
	for i := range word {
		word[i] = 'a' + byte(f.IntN(26))
	}
	return string(word)
}

// collection adds a list, set, sorted set or hash, by the remainder of which.
func (f *filler) collection(which int, key string, n, longest int) {
	args := []string{[]string{"RPUSH", "SADD", "ZADD", "HSET"}[which%4], key}
	for i := range n {
		switch args[0] {
		case "ZADD":
			args = append(args, strconv.FormatFloat(float64(f.IntN(1e6))/4, 'f', -1, 64))
		case "HSET":
			args = append(args, "field"+strconv.Itoa(i))
		}
		args = append(args, f.word(6, longest))
	}
	f.do(args...)
}

var dataSets = []struct {
	name string
	fill func(f *filler)
}{
	{"mixed", func(f *filler) {
		for i := range 6000 {
			key := fmt.Sprintf("app:%s:%d", f.word(3, 12), i)
			switch kind := f.IntN(10); {
			case kind < 4:
				f.do("SET", key, `{"text":"`+strings.Repeat(f.word(10, 50), 10)+`"}`)
			case kind == 4:
				f.do("SET", key, strconv.Itoa(f.IntN(50000)))
			default:
				f.collection(f.IntN(4), key, 1+f.IntN(40), 20)
			}
			if f.IntN(10) < 3 {
				f.do("EXPIRE", key, "86400")
			}
		}
		for i := range 4 {
			f.collection(i, "big:"+strconv.Itoa(i), 1500, 20)
		}
	}},
	{"tiny", func(f *filler) {
		for i := range 30 {
			args := []string{"MSET"}
			for j := range 1000 {
				args = append(args, fmt.Sprintf("counter:%010d", i*1000+j), strconv.Itoa(f.IntN(40000)))
			}
			f.do(args...)
		}
	}},
	{"short strings with TTLs", func(f *filler) {
		for i := range 10000 {
			f.do("SET", f.word(4, 40)+strconv.Itoa(i), f.word(0, 70), "EX", "86400")
		}
	}},
	{"large list", func(f *filler) { f.collection(0, "list", 30000, 80) }},
	{"large set", func(f *filler) { f.collection(1, "set", 20000, 30) }},
	{"large sorted set", func(f *filler) { f.collection(2, "zset", 15000, 30) }},
	{"large hash", func(f *filler) { f.collection(3, "hash", 12000, 150) }},
	{"small unpacked collections", func(f *filler) {
		for i := range 1500 {
			f.collection(1+i%3, "key:"+strconv.Itoa(i), 1+f.IntN(20), 200)
		}
	}},
	{"streams", func(f *filler) {
		for i := range 300 {
			key, entries := "events:"+strconv.Itoa(i), 1+f.IntN(10)
			if i == 0 {
				entries = 8000
			}
			for j := range entries {
				f.do("XADD", key, fmt.Sprintf("%d-0", 1800000000000+j*40+f.IntN(40)), "user", f.word(5, 60))
			}
			if i%3 == 0 {
				f.do("XGROUP", "CREATE", key, "workers", "0")
				f.do("XREADGROUP", "GROUP", "workers", "first", "COUNT", "2000", "STREAMS", key, ">")
			}
		}
	}},
	{"field TTLs", func(f *filler) {
		for i := 0; i < 300 && f.kind.HasFieldTTLs(); i++ {
			key, n := "hash:"+strconv.Itoa(i), 1+f.IntN(30)
			if i < 4 {
				n = 2000
			}
			f.collection(3, key, n, 40)
			for j := 0; j < n; j += 2 {
				f.do("HEXPIRE", key, strconv.Itoa(86400+f.IntN(3600)), "FIELDS", "1", "field"+strconv.Itoa(j))
			}
		}
	}},
	{"arrays", func(f *filler) {
		for i := 0; i < 200 && f.kind.HasArrays(); i++ {
			args := []string{"ARSET", "array:" + strconv.Itoa(i), strconv.Itoa(f.IntN(3) * f.IntN(50000))}
			for range 1 + f.IntN(20)*f.IntN(30) {
				args = append(args, f.word(1, 30))
			}
			f.do(args...)
		}
	}},
	{"vector sets", func(f *filler) {
		for i := 0; i < 12 && f.kind == testserver.Redis88; i++ {
			options := [][]string{{}, {"NOQUANT"}, {"M", "32"}, {"BIN", "SETATTR", `{"year":1999}`}}[i%4]
			for j := range 20 + f.IntN(200) {
				args := []string{"VADD", "vectors:" + strconv.Itoa(i), "VALUES", strconv.Itoa(4 + i*8)}
				for range 4 + i*8 {
					args = append(args, strconv.Itoa(f.IntN(200)-100))
				}
				f.do(append(append(args, "item"+strconv.Itoa(j)), options...)...)
			}
		}
	}},
}

// eachKey calls visit with every key of an RDB and the server that wrote it.
func eachKey(t *testing.T, path string, visit func(*rdb.Entry, rdb.Target)) {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	reader, err := rdb.NewReader(file)
	for err == nil {
		var e *rdb.Entry
		if e, err = reader.Next(); err == nil && e.Kind == rdb.KindKey {
			visit(e, reader.Header().Target())
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
}

func targetOf(t *testing.T, kind testserver.Kind) rdb.Target {
	t.Helper()
	target, err := rdb.ParseTarget(string(kind[:strings.LastIndex(string(kind), ".")]))
	if err != nil {
		t.Fatal(err)
	}
	return target
}

// elementwise returns the value stored element by element, as a replay or JSON lines give it.
func elementwise(t *testing.T, b *rdb.Builder, v rdb.Value, target rdb.Target) rdb.Value {
	t.Helper()
	if v.Type() > rdb.TypeHash {
		return v
	}
	b.Begin(v.Type(), target)
	err := v.Elements(func(el *rdb.Element) error {
		b.Add(el)
		return nil
	})
	v, buildErr := b.Value()
	if err := errors.Join(err, buildErr); err != nil {
		t.Fatal(err)
	}
	return v
}

func estimate(t *testing.T, path string, target rdb.Target, unpack bool) (total int64) {
	t.Helper()
	var (
		keys, expiring int64
		builder        rdb.Builder
	)
	estimator := memory.New(target)
	eachKey(t, path, func(e *rdb.Entry, _ rdb.Target) {
		if unpack {
			e.Value = elementwise(t, &builder, e.Value, target)
		}
		size, err := estimator.Estimate(e)
		if err != nil {
			t.Fatal(err)
		}
		total, keys = total+size.Bytes, keys+1
		if e.HasExpiry {
			expiring++
		}
	})
	return total + memory.Tables(target, keys, expiring)
}

// usedMemory is what a new server uses, besides its clients' buffers, once it has loaded an RDB or nothing.
func usedMemory(t *testing.T, kind testserver.Kind, path string) int64 {
	t.Helper()
	server := testserver.Start(t, kind, testserver.Options{Load: path, Config: quiet(kind)})
	defer server.Stop()
	return server.Do("MEMORY", "STATS").Field("total.allocated").Int
}

// quiet keeps a server from allocating a latency histogram for each new command.
func quiet(kind testserver.Kind) []string {
	if kind == testserver.Redis62 {
		return nil
	}
	return []string{"latency-tracking no"}
}

func checkError(t *testing.T, what string, estimate, growth int64) {
	t.Helper()
	off := 100 * float64(estimate-growth) / float64(growth)
	t.Logf("%s: %+.1f%% of %d bytes", what, off, growth)
	if math.Abs(off) > 10 {
		t.Errorf("%s: estimated %d bytes, but the server grew by %d", what, estimate, growth)
	}
}

func TestTotalIsWithinATenthOfTheServersGrowth(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		target, empty := targetOf(t, kind), usedMemory(t, kind, "")
		writer := testserver.Start(t, kind, testserver.Options{})
		for _, set := range dataSets {
			f := &filler{Rand: rand.New(rand.NewPCG(1, 2)), kind: kind}
			set.fill(f)
			if len(f.commands) == 0 {
				continue
			}
			writer.Do("FLUSHALL")
			writer.DoAll(f.commands)
			path := writer.Save()
			growth := usedMemory(t, kind, path) - empty
			checkError(t, set.name, estimate(t, path, target, false), growth)
			if set.name == "mixed" || set.name == "large list" || set.name == "field TTLs" {
				checkError(t, set.name+", element by element", estimate(t, path, target, true), growth)
			}
		}
	})
}

func TestEstimateForAnotherServer(t *testing.T) {
	f := &filler{Rand: rand.New(rand.NewPCG(3, 4))}
	dataSets[0].fill(f)
	writer := testserver.Start(t, testserver.Redis62, testserver.Options{})
	writer.DoAll(f.commands)
	path := writer.Save()
	for _, kind := range []testserver.Kind{testserver.Redis88, testserver.Valkey9} {
		growth := usedMemory(t, kind, path) - usedMemory(t, kind, "")
		checkError(t, string(kind), estimate(t, path, targetOf(t, kind), false), growth)
	}
}

func TestEncodingsAndLengthsAreTheServers(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		writer := testserver.Start(t, kind, testserver.Options{})
		writer.DoAll(workload.Populate(kind, workload.All))
		path := writer.Save()
		state, seen := testserver.StateOf(t, kind, path), 0
		eachKey(t, path, func(e *rdb.Entry, target rdb.Target) {
			seen++
			want, estimator := state.Find(e.DB, string(e.Key)), memory.New(target)
			length := len(want.String) + len(want.List) + len(want.Set) + len(want.Hash) + len(want.ZSet)
			if want.Stream != nil {
				length = len(want.Stream.Entries)
			} else if want.Array != nil {
				length = len(want.Array.Items)
			}
			got, err := estimator.Estimate(e)
			if err != nil || got.Encoding.String() != want.Encoding || got.Length != int64(length) {
				t.Errorf("%q: got %v of %d (%v), want %s of %d", e.Key, got.Encoding, got.Length, err, want.Encoding, length)
			}
		})
		if seen != len(state.Keys) {
			t.Errorf("saw %d keys of %d", seen, len(state.Keys))
		}
	})
}
