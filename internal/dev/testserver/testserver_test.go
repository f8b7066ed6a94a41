package testserver

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestStateShowsWhatWasWritten(t *testing.T) {
	Each(t, func(t *testing.T, kind Kind) {
		server := Start(t, kind, Options{AppendOnly: true, TCP: true})
		server.DoAll([][]string{
			{"SET", "\xff\r\n", "\x00", "PXAT", "4102444800123"},
			{"RPUSH", "list", "b", "a"},
			{"SADD", "set", "b", "a"},
			{"SELECT", "11"},
			{"HSET", "hash", "g", "2", "f", "1"},
			{"ZADD", "zset", "-inf", "low", "0.1", "tenth"},
			{"XADD", "stream", "1-1", "f", "v"},
			{"XGROUP", "CREATE", "stream", "g", "0"},
			{"XCLAIM", "stream", "g", "c", "0", "1-1", "TIME", "5", "RETRYCOUNT", "7", "FORCE"},
		})
		want := &State{Keys: []Key{
			{Name: "\xff\r\n", Type: "string", String: "\x00", ExpiresAt: 4102444800123},
			{Name: "list", Type: "list", List: []Text{"b", "a"}},
			{Name: "set", Type: "set", Set: []Text{"a", "b"}},
			{DB: 11, Name: "hash", Type: "hash", Hash: []Field{{Name: "f", Value: "1"}, {Name: "g", Value: "2"}}},
			{DB: 11, Name: "zset", Type: "zset", ZSet: []Member{{"low", Score(math.Inf(-1))}, {"tenth", 0.1}}},
			{DB: 11, Name: "stream", Type: "stream", Stream: &Stream{
				LastID: "1-1", Entries: []StreamEntry{{"1-1", []Text{"f", "v"}}},
				Groups: []Group{{Name: "g", LastID: "0-0", EntriesRead: -1, Consumers: []Consumer{{Name: "c"}}, Pending: []Pending{{"1-1", "c", 5, 7}}}},
			}},
		}}
		if kind.HasFieldTTLs() {
			server.Do("HPEXPIREAT", "hash", "4102444800456", "FIELDS", "1", "g")
			want.Find(11, "hash").Hash[1].ExpiresAt = 4102444800456
		}
		if kind.HasFunctions() {
			const library = "#!lua name=lib\nredis.register_function('f', function() return 1 end)"
			server.Do("FUNCTION", "LOAD", library)
			want.Functions = []Text{library}
		}
		if kind.HasArrays() {
			server.DoAll([][]string{{"ARINSERT", "array", "x"}, {"ARSET", "array", "18446744073709551614", "y"}})
			want.Keys = append(want.Keys, Key{DB: 11, Name: "array", Type: "array", Array: &Array{Next: "1", Items: []ArrayItem{{0, "x"}, {math.MaxUint64 - 1, "y"}}}})
		}
		check := func(from string, got *State) {
			if diff := Diff(want, got.WithoutBookkeeping()); diff != "" {
				t.Errorf("%s: %s", from, diff)
			}
		}
		check("live", server.State())
		check("snapshot", StateOf(t, kind, server.Save()))
		check("log", StateOf(t, kind, server.AOFPath()))
		server.Rewrite()
		check("rewritten AOF", StateOf(t, kind, server.AOFPath()))
	})
}

func TestRefusalCarriesTheServersWords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bad.aof")
	if err := os.WriteFile(path, AppendCommand(nil, "NOSUCH"), 0o600); err != nil {
		t.Fatal(err)
	}
	Each(t, func(t *testing.T, kind Kind) {
		_, refused := TryStart(t, kind, Options{Load: path})
		if refused == nil || !strings.Contains(refused.Output, "NOSUCH") {
			t.Errorf("got %v, want a refusal that names the command", refused)
		}
	})
}

func TestDiffNamesEachDifference(t *testing.T) {
	want := &State{Keys: []Key{{Name: "gone"}, {Name: "same", Encoding: "raw"}, {Name: "later", ExpiresAt: 1}}}
	got := &State{Keys: []Key{{Name: "new"}, {Name: "same", Encoding: "int"}, {Name: "later", ExpiresAt: 2}}, Functions: []Text{"f"}}
	diff := Diff(want, got)
	for _, part := range []string{`"gone": missing`, `"new": unexpected`, `"later": (-want +got)`, "functions"} {
		if !strings.Contains(diff, part) {
			t.Errorf("no %s in:\n%s", part, diff)
		}
	}
	if strings.Contains(diff, `"same"`) {
		t.Errorf("an encoding counts as a difference:\n%s", diff)
	}
}

func TestOnlyDistancesMayDifferInTheLastBit(t *testing.T) {
	for _, c := range []struct {
		key   Text
		score Score
		equal bool
	}{
		{Distances, 128894.02391344665, true},
		{Distances, 128894.023913448, false},
		{"scores", 128894.02391344665, false},
	} {
		with := func(score Score) *State {
			return &State{Keys: []Key{{Name: c.key, ZSet: []Member{{"a", score}}}}}
		}
		if diff := Diff(with(128894.02391344668), with(c.score)); (diff == "") != c.equal {
			t.Errorf("%s with %v: got the difference %q", c.key, c.score, diff)
		}
	}
}
