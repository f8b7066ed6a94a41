package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// converted runs convert into a new directory, and returns DEST.
func converted(t *testing.T, name string, args ...string) string {
	t.Helper()
	dest := scratch(t, name)
	rdbtool(t, append([]string{"convert", "-o", dest}, args...)...).exits(0)
	return dest
}

// on88 returns what Redis 8.8 loads from a file.
func on88(t *testing.T, path string) *testserver.State {
	t.Helper()
	return testserver.StateOf(t, testserver.Redis88, path)
}

// keyList formats each key as db/name=string, followed by @expiry time if it has one.
func keyList(state *testserver.State) string {
	var keys []string
	for _, k := range state.Keys {
		text := strconv.Itoa(k.DB) + "/" + string(k.Name) + "=" + string(k.String)
		if k.ExpiresAt != 0 {
			text += "@" + strconv.FormatInt(k.ExpiresAt, 10)
		}
		keys = append(keys, text)
	}
	return strings.Join(keys, " ")
}

func TestEveryFormGivesTheServerTheSameState(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		for _, fixture := range []fixtures.Fixture{fixtures.RDB(kind), fixtures.AOF(kind)} {
			for _, name := range []string{"x.rdb", "x.aof", "x/"} {
				judge := kind
				if name == "x/" && !kind.HasAOFDir() {
					judge = testserver.Redis72
				}
				got := testserver.StateOf(t, judge, converted(t, name, fixture.Path(t)))
				if diff := testserver.Diff(fixture.Answers(t).State.WithoutBookkeeping(), got.WithoutBookkeeping()); diff != "" {
					t.Errorf("%s as %s: %s", fixture, name, diff)
				}
			}
		}
	})
}

func TestCorpusGoesThroughEveryCommand(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testserver.Corpus(t), "*", "*.rdb"))
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			name, loadable := filepath.Base(path), path
			switch {
			case name == "invalid_chksum_v8.rdb":
				rdbtool(t, "check", path).exits(1).says("checksum", "rdbtool salvage")
				return
			case strings.Contains(name, "module") || name == "misc_with_stream.rdb":
				rdbtool(t, "check", path).exits(0).prints("No known server", "needs a module for")
				if got, want := rdbtool(t, "dump", converted(t, "x.rdb", path, "--keep-expired")).exits(0).stdout, rdbtool(t, "dump", path).stdout; got != want {
					t.Errorf("the copy holds %s, want %s", got, want)
				}
				on88(t, converted(t, "x.rdb", path, "--strip-modules"))
				return
			case name == "future_v19.rdb", name == "redis_ent_opcode_ram_lru.rdb":
				rdbtool(t, "check", path).exits(0).prints("No known server")
				loadable = converted(t, "x.rdb", path, "--target", "redis-8.8")
			case name == "stream_listpacks_1.rdb":
				rdbtool(t, "check", path, "--target", "redis-8.8").exits(1).says("stored length")
				loadable = converted(t, "x.rdb", path, "--target", "redis-8.8")
			default:
				rdbtool(t, "check", path, "--target", "redis-8.8").exits(0)
			}
			want := on88(t, loadable).WithoutBookkeeping()
			if diff := testserver.Diff(want, on88(t, converted(t, "x.aof", path)).WithoutBookkeeping()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDamageLeavesNoOutput(t *testing.T) {
	snapshot := readFile(t, converted(t, "x.rdb", writeAOF(t, "SET a 1 PXAT 4102444800000", "RPUSH l x y")))
	path, dest := scratch(t, "dump.rdb"), scratch(t, "out.aof")
	refuses := func(damaged []byte) {
		t.Helper()
		rdbtool(t, "convert", writeFile(t, path, damaged), "-o", dest).exits(1).says("offset")
		wantNothingBeside(t, dest)
	}
	for at := range snapshot {
		refuses(snapshot[:at])
		for bit := range 8 {
			flipped := bytes.Clone(snapshot)
			flipped[at] ^= 1 << bit
			refuses(flipped)
		}
	}
}

func TestExpiredKeys(t *testing.T) {
	log := writeAOF(t, "SET a 1 PXAT 5", "INCR a", "PERSIST a", "SET gone x PXAT 1000000", "HSET h f 1 g 2", "HPEXPIREAT h 1000000 FIELDS 1 f")
	dest := scratch(t, "x.rdb")
	rdbtool(t, "convert", log, "-o", dest).exits(0).says("Left out 1 expired key", "1 expired hash field")
	if state := on88(t, dest); keyList(state) != "0/a=2 0/h=" || len(state.Keys[1].Hash) != 1 {
		t.Errorf("the server holds %+v", state.Keys)
	}
	for _, test := range []struct {
		args  []string
		shown bool
	}{
		{[]string{log}, true},
		{[]string{log, "--skip-expired"}, false},
		{[]string{log, "--skip-expired", "--now", "@999"}, true},
		{[]string{log, "--format", "resp"}, false},
		{[]string{log, "--format", "resp", "--keep-expired"}, true},
		{[]string{dest}, false},
		{[]string{converted(t, "x.rdb", log, "--keep-expired")}, true},
		{[]string{converted(t, "x.rdb", log, "--now", "1970-01-01T00:00:01Z")}, true},
	} {
		if out := rdbtool(t, append([]string{"dump"}, test.args...)...).exits(0).stdout; strings.Contains(out, "gone") != test.shown {
			t.Errorf("dump %q gives %q", test.args, out)
		}
	}
}

func TestMergingAndAdjusting(t *testing.T) {
	const future = "4102444800000"
	one := writeAOF(t, "SET a one", "SET old:k 1", "SET new:k 2", "SELECT 3", "SET a three", "SET t x PXAT "+future, "SET dead x PXAT 1000")
	two := writeAOF(t, "SET a two", "SET b two")
	for _, args := range [][]string{{one, two}, {one, "--map-db", "3=0"}, {one, "--rename-prefix", "old:=new:"}} {
		dest := scratch(t, "x.rdb")
		rdbtool(t, append([]string{"convert", "-o", dest}, args...)...).exits(1).says("twice", "--on-conflict")
		wantNothingBeside(t, dest)
	}
	for want, args := range map[string][]string{
		"0/a=one 0/b=two":             {one, two, "--on-conflict", "first", "--db", "0", "--match", "?"},
		"0/a=two 0/b=two":             {one, two, "--on-conflict", "last", "--db", "0", "--match", "?"},
		"0/a=three":                   {one, "--map-db", "3=0", "--on-conflict", "last", "--match", "a"},
		"0/a=three 3/a=one":           {one, "--map-db", "3=0", "--map-db", "0=3", "--match", "a"},
		"0/new:k=2 0/x=:k=1":          {one, "--rename-prefix", `old=x\=`, "--regex", ":k$"},
		"3/t=x@4102444890000":         {one, "--ttl-shift", "90s", "--ttl", "any"},
		"3/dead=x@3153600001000":      {one, "--ttl-shift", "100y", "--match", "dead"},
		"3/t=x":                       {one, "--drop-ttl", "--ttl", "any"},
		"3/dead=x 3/t=x":              {one, "--drop-ttl", "--ttl", "any", "--keep-expired"},
		"3/a=three":                   {one, "--min-size", "4"},
		"0/a=one 0/old:k=1 3/a=three": {one, "--ttl", "none", "--exclude", "new:*", "--type", "string,hash"},
	} {
		if got := keyList(on88(t, converted(t, "x.rdb", args...))); got != want {
			t.Errorf("%q gives %s, want %s", args[1:], got, want)
		}
	}
}

// The order of replayed keys depends on the memory limit, so it must not choose among them.
func TestKeysOfAnAOFThatMeetByRenamingWinInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, sets := range [][]string{{"SET k own", "SET a:k a", "SET b:k b"}, {"SET b:k b", "SET a:k a", "SET k own"}, {"SET a:k a", "SET k own", "SET b:k b"}} {
		path := writeAOF(t, slices.Concat(sets, []string{"SELECT 1", "SET j one", "SELECT 0", "SET b:j zero"})...)
		for choice, want := range map[string][]string{"first": {"SET k own", "SET j zero"}, "last": {"SET k b", "SET j one"}} {
			merged := converted(t, "x.rdb", path, "--rename-prefix", "a:=", "--rename-prefix", "b:=", "--map-db", "1=0", "--on-conflict", choice)
			rdbtool(t, "diff", merged, writeAOF(t, want...)).exits(0)
		}
	}
}

func TestShardsShareTheirFunctions(t *testing.T) {
	shard := func(key, answer string) string {
		server := testserver.Start(t, testserver.Redis72, testserver.Options{})
		server.Do("FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return "+answer+" end)")
		server.Do("SET", key, "v")
		return server.Save()
	}
	a, same, other := shard("a", "1"), shard("b", "1"), shard("c", "2")
	if state := on88(t, converted(t, "x.rdb", a, same)); len(state.Functions) != 1 || len(state.Keys) != 2 {
		t.Errorf("merged: %+v", state)
	}
	rdbtool(t, "convert", a, other, "-o", scratch(t, "x.rdb")).exits(1).says(`function library "lib"`)
	if state := on88(t, converted(t, "x.rdb", a, other, "--on-conflict", "last")); !strings.Contains(string(state.Functions[0]), "return 2") {
		t.Errorf("the last library lost: %q", state.Functions)
	}
}

func TestJitterSpreadsExpiriesRepeatably(t *testing.T) {
	var commands []string
	for i := range 200 {
		commands = append(commands, "SET k"+strconv.Itoa(i)+" v PXAT "+strconv.Itoa(workload.Future))
	}
	log := writeAOF(t, commands...)
	dest := converted(t, "x.rdb", log, "--ttl-jitter", "1h")
	var delays []int64
	for _, key := range on88(t, dest).Keys {
		delays = append(delays, key.ExpiresAt-workload.Future)
	}
	if least, most := slices.Min(delays), slices.Max(delays); least < 0 || least > 360_000 || most < 3_240_000 || most > 3_600_000 {
		t.Errorf("delays run from %d to %d ms", least, most)
	}
	if !bytes.Equal(readFile(t, dest), readFile(t, converted(t, "x.rdb", log, "--ttl-jitter", "1h"))) {
		t.Error("a second run differs")
	}
}

func TestLossNeedsItsFlag(t *testing.T) {
	path, dest := fixtures.RDB(testserver.Redis88).Path(t), scratch(t, "x.rdb")
	kinds := []string{"hash field TTLs", "functions", "arrays"}
	rdbtool(t, "convert", path, "--target", "redis-6.2", "-o", dest).exits(1).says(kinds...).says("--allow-loss")
	wantNothingBeside(t, dest)
	if out := rdbtool(t, "dump", path, "--format", "resp", "--target", "redis-6.2").exits(1).stdout; out != "" {
		t.Errorf("a refusal printed %d bytes", len(out))
	}
	rdbtool(t, "convert", path, "--target", "redis-6.2", "-o", dest, "--allow-loss").exits(0).says(kinds...)
	want, _ := fixtures.RDB(testserver.Redis88).Answers(t).State.HeldBy(testserver.Redis62)
	if diff := testserver.Diff(want.WithoutBookkeeping(), testserver.StateOf(t, testserver.Redis62, dest).WithoutBookkeeping()); diff != "" {
		t.Error(diff)
	}
}

func TestModuleCommandsGoIntoAOFsOnly(t *testing.T) {
	log := writeAOF(t, "SET a 1", "VADD v VALUES 2 1 0 east", "VADD v VALUES 2 0 1 north")
	want := on88(t, log)
	for _, name := range []string{"x.aof", "x/"} {
		if diff := testserver.Diff(want, on88(t, converted(t, name, log))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	rdbtool(t, "check", log).exits(0).prints("VADD (2)")
	rdbtool(t, "dump", log).exits(1).says("VADD", `"v"`, "--allow-loss")
	rdbtool(t, "convert", log, "-o", scratch(t, "x.rdb")).exits(1).says("VADD", `"v"`, "--allow-loss")
	if got := keyList(on88(t, converted(t, "x.rdb", log, "--allow-loss"))); got != "0/a=1" {
		t.Error(got)
	}
}

func TestDestinations(t *testing.T) {
	server := testserver.Start(t, testserver.Redis72, testserver.Options{AppendOnly: true, Config: []string{"appendfilename shop.aof"}})
	server.Do("SET", "a", "1")
	log, dest := server.AOFPath(), scratch(t, "out")
	rdbtool(t, "convert", log, "-o", dest).exits(0).says(`appendfilename setting must be "shop.aof"`)
	readFile(t, filepath.Join(dest, "shop.aof.manifest"))
	rdbtool(t, "convert", log, "-o", dest).exits(2).says("--force")
	rdbtool(t, "convert", log, "-o", dest, "--force", "--appendfilename", "other.aof").exits(0)
	if entries, _ := os.ReadDir(dest); len(entries) != 3 || !strings.HasPrefix(entries[0].Name(), "other.aof") {
		t.Errorf("the replaced directory holds %v", entries)
	}
	rdbtool(t, "convert", log, "-o", filepath.Join(log, "x.rdb")).exits(2).says("inside")
	rdbtool(t, "convert", log, "-o", scratch(t, "x/"), "--appendfilename", "../x").exits(2)
	rdbtool(t, "convert", log, "-o", scratch(t, "x/"), "--target", "redis-6.2").exits(1).says("directory")
	rdbtool(t, "convert", log, "-o", scratch(t, "no/x.rdb")).exits(2).says("does not exist")
	rdbtool(t, "convert", log, "-o", scratch(t, "x.bak")).exits(2).says("--to")
	rdbtool(t, "convert", log, "-o", "-").exits(2).says("--to")
	rdbtool(t, "convert", log).exits(2).says("-o DEST")
	piped := rdbtool(t, "convert", log, "-o", "-", "--to", "rdb").exits(0).stdout
	if got := keyList(on88(t, writeFile(t, scratch(t, "x.rdb"), []byte(piped)))); got != "0/a=1" {
		t.Error(got)
	}
}

func TestOutputIsTheSameOnAnyNumberOfCores(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{Load: fixtures.RDB(testserver.Redis88).Path(t)})
	server.Do("DEBUG", "POPULATE", "15000", "key", "40")
	path := server.Save()
	outputs := func(cores int) (all []string) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		for _, format := range []string{"jsonl", "json", "csv", "resp", "parquet"} {
			all = append(all, rdbtool(t, "dump", path, "--format", format).exits(0).stdout)
		}
		for _, name := range []string{"x.rdb", "x.aof.zst", "x.rdb.gz"} {
			all = append(all, string(readFile(t, converted(t, name, path))))
		}
		return all
	}
	one, eight := outputs(1), outputs(8)
	for i := range one {
		if one[i] != eight[i] {
			t.Errorf("output %d differs", i)
		}
	}
}

func TestAnExpiredKeyStillConflicts(t *testing.T) {
	t.Parallel()
	older, newer := writeAOF(t, "SET a old", "SET b 1"), writeAOF(t, "SET a new PXAT 5")
	rdbtool(t, "convert", older, newer, "-o", scratch(t, "x.rdb")).exits(1).says("--on-conflict")
	wantLoadsAs(t, converted(t, "x.rdb", older, newer, "--on-conflict", "last"), "SET b 1")
	wantLoadsAs(t, converted(t, "x.rdb", older, newer, "--on-conflict", "first"), "SET a old", "SET b 1")
}

func TestDamageWithoutAChecksumIsNotCopied(t *testing.T) {
	t.Parallel()
	server := startEmpty(t, "rdbchecksum no")
	server.Do("HSET", "h", "name", "Ann", "city", "Rome")
	damaged := bytes.Replace(readFile(t, server.Save()), []byte("\x84name"), []byte("\xa4name"), 1)
	path, dest := writeFile(t, scratch(t, "in.rdb"), damaged), scratch(t, "x.rdb")
	rdbtool(t, "convert", path, "-o", dest).exits(1).says("listpack")
	rdbtoolWith(t, bytes.NewReader(damaged), "convert", "-", "-o", dest).exits(1).says("listpack")
	rdbtool(t, "split", path, "--shards", "2", "-o", dest).exits(1).says("listpack")
	wantNothingBeside(t, dest)
}

func TestADatabaseThatServersLackByDefaultIsNamed(t *testing.T) {
	t.Parallel()
	log, snapshot := writeAOF(t, "SELECT 16", "SET a 1"), scratch(t, "x.rdb")
	rdbtool(t, "convert", log, "-o", snapshot).exits(0).says("databases to at least 17")
	for _, path := range []string{log, snapshot} {
		rdbtool(t, "check", path).exits(0).prints("databases to at least 17")
	}
	if _, refused := testserver.TryStart(t, testserver.Redis88, testserver.Options{Load: snapshot}); refused == nil {
		t.Error("a server with default settings has database 16")
	}
	testserver.Start(t, testserver.Redis88, testserver.Options{Load: snapshot, Config: []string{"databases 17"}})
	if o := rdbtool(t, "check", writeAOF(t, "SELECT 15", "SET a 1")); strings.Contains(o.stdout, "databases") {
		t.Error(o.stdout)
	}
}

func TestDumpsAreNamedForTheirFormatAndReadBack(t *testing.T) {
	t.Parallel()
	array, empty := scratch(t, "x.json"), scratch(t, "x.jsonl")
	rdbtool(t, "dump", writeAOF(t, "SET a 1", "SET b 2"), "-o", array).exits(0)
	if text := readFile(t, array); !json.Valid(text) {
		t.Errorf("not JSON: %s", text)
	}
	rdbtool(t, "dump", writeAOF(t, "SET a 1", "DEL a"), "-o", empty).exits(0)
	wantLoadsAs(t, converted(t, "x.rdb", empty))
}

func TestAHugeStringOfAAOFComesOutWhole(t *testing.T) {
	t.Parallel()
	commands := []string{"SETBIT k 7 1", "SETRANGE k 9000000 end", "SET after 1"}
	log := writeAOF(t, commands...)
	lines := scratch(t, "x.jsonl")
	rdbtool(t, "dump", log, "-o", lines).exits(0)
	for _, path := range []string{
		converted(t, "x.rdb", log), converted(t, "x.rdb", log, "--no-compression"), converted(t, "x.aof", log), converted(t, "x.rdb", lines),
	} {
		wantLoadsAs(t, path, commands...)
	}
}

func TestAStoppedReplaySuggestsTheFlagThatHelps(t *testing.T) {
	t.Parallel()
	endless := writeAOF(t, "EVAL while(1)do\tend 0")
	rdbtool(t, "dump", endless, "--script-limit", "1000").exits(1).says("raise --script-limit")
	rdbtool(t, "dump", writeAOF(t, "NOSUCH a")).exits(1).says("--rename-command")
}
