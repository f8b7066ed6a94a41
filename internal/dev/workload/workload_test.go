package workload

import (
	"flag"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

var seeds = flag.Uint64("seeds", 1, "how many seeds to try on each server")

// unsent holds the write commands that Random leaves out, with the reason.
var unsent = map[string]string{
	"migrate":           "needs a second server, and is logged as DEL",
	"trimslots":         "works only in a cluster",
	"cluster|flushslot": "works only in a cluster",
}

func TestRandomSendsEveryWriteCommand(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		sent := map[string]bool{}
		for _, command := range Random(kind, 1, 30000, All|VectorSets) {
			name := strings.ToLower(command[0])
			sent[name] = true
			if len(command) > 1 {
				sent[name+"|"+strings.ToLower(command[1])] = true
			}
		}
		writes := 0
		var check func(commands []testserver.Reply)
		check = func(commands []testserver.Reply) {
			for _, command := range commands {
				name := strings.ToLower(command.Array[0].Text)
				if slices.Contains(command.Array[2].Strings(), "write") {
					writes++
					if !sent[name] && unsent[name] == "" {
						t.Errorf("%s is never sent", name)
					}
				}
				if len(command.Array) > 9 {
					check(command.Array[9].Array)
				}
			}
		}
		check(testserver.Start(t, kind, testserver.Options{}).Do("COMMAND").Array)
		if writes < 90 {
			t.Errorf("the server lists only %d write commands", writes)
		}
	})
}

// A rule with a slip in it would only ever produce errors, and so test nothing.
func TestServersAcceptEveryRule(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{})
		g := newGenerator(kind, 1, All|VectorSets)
		var origins []*rule
		for range 6000 {
			r := pick(g, g.deck...)
			g.play(r.pattern)
			for len(origins) < len(g.commands) {
				origins = append(origins, r)
			}
		}
		accepted, failed := map[*rule]bool{}, 0
		for i, reply := range server.Pipeline(g.commands) {
			for _, slip := range []string{"syntax", "unknown", "wrong number", "EXECABORT"} {
				if strings.Contains(reply.Err, slip) {
					t.Errorf("%.40q: %s", g.commands[i], reply.Err)
				}
			}
			if reply.Err != "" {
				failed++
			} else if i+1 == len(origins) || origins[i+1] != origins[i] {
				accepted[origins[i]] = true
			}
		}
		for _, r := range slices.Compact(g.deck) {
			if !accepted[r] {
				t.Errorf("never accepted: %s", r.text)
			}
		}
		if failed*4 > len(g.commands) {
			t.Errorf("%d of %d commands failed", failed, len(g.commands))
		}
	})
}

// Tests of replay rely on an AOF having one meaning.
func TestRandomAOFsAlwaysLoadTheSame(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		for seed := range *seeds {
			commands := Random(kind, seed, 5000, All)
			if !reflect.DeepEqual(commands, Random(kind, seed, 5000, All)) {
				t.Fatalf("seed %d gives different commands each time", seed)
			}
			server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
			server.Pipeline(commands)
			first := testserver.StateOf(t, kind, server.AOFPath()).WithoutBookkeeping()
			second := testserver.StateOf(t, kind, server.AOFPath()).WithoutBookkeeping()
			if diff := testserver.Diff(first, second); diff != "" {
				t.Errorf("seed %d: %s", seed, diff)
			}
			server.Stop()
		}
	})
}

func TestPopulateReachesEveryEncoding(t *testing.T) {
	const (
		common    = "hash/hashtable list/quicklist set/hashtable set/intset stream/stream string/embstr string/int string/raw zset/skiplist "
		listpacks = common + "hash/listpack list/listpack set/listpack zset/listpack "
	)
	encodings := map[testserver.Kind]string{
		testserver.Redis62: common + "hash/ziplist zset/ziplist",
		testserver.Redis72: listpacks,
		testserver.Redis74: listpacks + "hash/listpackex",
		testserver.Redis88: listpacks + "hash/listpackex array/sliced-array vectorset/raw",
		testserver.Valkey9: listpacks,
	}
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{})
		server.DoAll(Populate(kind, All|VectorSets))
		state := server.State()
		var got []string
		for _, key := range state.Keys {
			got = append(got, key.Type+"/"+key.Encoding)
		}
		got = slices.Compact(slices.Sorted(slices.Values(got)))
		if want := slices.Sorted(strings.FieldsSeq(encodings[kind])); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		if diff := testserver.Diff(state, testserver.StateOf(t, kind, server.Save())); diff != "" {
			t.Errorf("after a reload: %s", diff)
		}
	})
}
