package main

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/modulevalue"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

// moduleAOF writes an AOF of a server such as "redis-8.8", whose base has these keys.
func moduleAOF(t *testing.T, server string, keys moduleKeys, commands ...string) string {
	t.Helper()
	log := moduleRDB(t, server, keys)
	for _, command := range commands {
		log = aof.AppendCommand(log, strings.Split(command, " ")...)
	}
	return writeFile(t, scratch(t, "appendonly.aof"), log)
}

// wantDocument requires that a key holds this JSON, with an expiry time of 2100 if timed is set.
func wantDocument(t *testing.T, path, key, document string, timed bool) {
	t.Helper()
	o := rdbtool(t, "get", path, key, "--decode").exits(0).prints(`"value":` + document + "}\n")
	if strings.Contains(o.stdout, `"expires_at_ms":4102444800000`) != timed {
		t.Errorf("want a TTL: %t, in %s", timed, o.stdout)
	}
}

func TestModuleCommandsAreReplayed(t *testing.T) {
	t.Parallel()
	base := moduleKeys{"doc": cborDocument, "same": cborDocument, "ts": modulevalue.Series("ts", "", ""), "old": modulevalue.Series("old", "", "")}
	log := moduleAOF(t, "redis-8.8", base, "JSON.ARRAPPEND doc $.a 3", "COPY doc copy", "JSON.SET doc $.b 2", "JSON.DEL same $.nothing",
		"BF.ADD seen a", "TS.ADD ts 110 4", "RENAME old new", "FT._CREATEIFNX idx SCHEMA a TEXT", "_FT.DROPINDEX idx _FORCEKEEPDOCS")
	rdbtool(t, "convert", log, "-o", scratch(t, "x.rdb")).exits(1).says("FT._CREATEIFNX")
	rdbtool(t, "inspect", log).exits(0).says("change no key").prints("6 keys")
	rdbtool(t, "dump", log).exits(0).says("Created 1 key with the module's standard settings")

	got := converted(t, "x.rdb", log, "--allow-loss")
	wantDocument(t, got, "doc", `{"b":2,"a":[-1,2,3]}`, false)
	wantDocument(t, got, "copy", `{"b":1,"a":[-1,2,3]}`, false)
	rdbtool(t, "get", got, "ts").exits(0).prints("100  3\n  110  4\n  120  5\n")
	want := moduleFile(t, moduleKeys{"same": cborDocument, "seen": modulevalue.BloomOfA(), "new": modulevalue.Series("new", "", "")})
	for _, key := range []string{"same", "seen", "new"} {
		rdbtool(t, "get", got, key, "--json").exits(0).prints(rdbtool(t, "get", want, key, "--json").exits(0).stdout)
	}
}

func TestReplayFollowsTheJSONModuleOfTheBase(t *testing.T) {
	t.Parallel()
	commands := []string{"JSON.SET k $ 1", "PEXPIREAT k 4102444800000", `JSON.SET k $ {"a":1}`, `JSON.SET e $ {"a":1}`, "JSON.DEL e $.a"}
	for server, module := range map[string]string{"valkey-9.1": "valkey-json", "redis-7.4": "redisjson-2", "redis-8.0": "redisjson-8"} {
		for _, log := range []string{moduleAOF(t, server, nil, commands...), converted(t, "x.rdb", writeAOF(t, commands...), "--json-module", module)} {
			wantDocument(t, log, "k", `{"a":1}`, module != "valkey-json")
			if module == "redisjson-8" {
				rdbtool(t, "get", log, "e").exits(1).says("has no key")
			} else {
				wantDocument(t, log, "e", "{}", false)
			}
		}
	}
	rdbtool(t, "get", writeAOF(t, commands...), "k").exits(1).says(`"k" (db 0) (command 3, JSON.SET: RedisJSON and valkey-json`, "--json-module")
}

func TestACommandInDoubtIsLeftToTheServer(t *testing.T) {
	t.Parallel()
	log := writeAOF(t, "JSON.SET k $ [1]", "JSON.ARRAPPEND k $ 2", "JSON.SET other $ 1", "JSON.DEL k $[?(@>1)]", "JSON.ARRAPPEND k $ 3", "BF.ADD seen a")
	rdbtool(t, "get", log, "k").exits(1).says("command 4, JSON.DEL: its path has a filter")
	wantDocument(t, log, "other", "1", false)
	rdbtool(t, "get", log, "seen", "--has", "a").exits(0)
	rdbtool(t, "get", log, "seen", "--no-module-defaults").exits(1).says("depends on the module's settings")

	kept := converted(t, "x.aof", log)
	listed := rdbtool(t, "aof", "log", kept).exits(0).prints("JSON.DEL k", "JSON.ARRAPPEND k $ 3", "BF.ADD seen a").stdout
	if strings.Contains(listed, "JSON.SET") {
		t.Errorf("commands that were replayed are kept:\n%s", listed)
	}
	first := strings.Fields(listed[strings.LastIndex(listed[:strings.Index(listed, "JSON.DEL")], "\n")+1:])[0]
	rdbtool(t, "get", kept, "k", "--decode", "--before", first).exits(0).prints(`"value":[1,2]}`)
}

func TestASettingThatDecidesDataIsNotAssumed(t *testing.T) {
	t.Parallel()
	for _, commands := range [][]string{
		{"TS.ADD k 1 1"}, {"TS.CREATE k"}, {"BF.INSERT k NONSCALING ITEMS a"}, {"CF.ADD j a", "COPY j k", "CF.DEL k b"}, {"TS.ADD j 1 1", "DEL j"},
	} {
		log := writeAOF(t, commands...)
		rdbtool(t, "dump", log).exits(1).says("depends on the module's settings", "add --module-defaults")
		rdbtool(t, "convert", log, "-o", scratch(t, "x.rdb")).exits(1).says("add --module-defaults")
		if o := rdbtool(t, "dump", log, "--module-defaults").exits(0); o.stderr != "" {
			t.Errorf("%s: %s", commands, o.stderr)
		}
	}
	deleted := writeAOF(t, "CF.ADD k a", "CF.DEL k b")
	rdbtool(t, "convert", deleted, "--match", "k", "-o", scratch(t, "x.aof")).exits(1).says("only assumed", "--no-module-defaults")
	rdbtool(t, "aof", "log", converted(t, "x.aof", deleted, "--match", "k", "--no-module-defaults")).exits(0).prints("CF.ADD k a", "CF.DEL k b")
	flushed := writeAOF(t, "TS.ADD k 1 1", "FLUSHALL")
	rdbtool(t, "aof", "repair", flushed, "--undo-flush", "-o", scratch(t, "x.rdb")).exits(1).says("add --module-defaults")
}

func TestAStaleSearchIndexReachesNoServer(t *testing.T) {
	t.Parallel()
	base := moduleRDB(t, "redis-8.8", moduleKeys{"doc": cborDocument}, modulevalue.SearchIndex())
	stale, dropped := writeFile(t, scratch(t, "base.rdb"), base), aof.AppendCommand(base, "FT._DROPINDEXIFX", "idx", "_FORCEKEEPDOCS")
	log := writeFile(t, scratch(t, "x.aof"), dropped)

	for _, format := range []string{"jsonl", "json"} {
		lines := rdbtool(t, "dump", log, "--format", format).exits(0).prints(`"key":"doc"`, `"unreplayed":"FT._DROPINDEXIFX"`).stdout
		rdbtool(t, "convert", writeFile(t, scratch(t, "x."+format), []byte(lines)), "-o", scratch(t, "x.rdb")).exits(1).says("search indexes")
	}
	for _, flags := range [][]string{{"--match", "*"}, {"--allow-loss"}} {
		lines := rdbtool(t, append([]string{"dump", log}, flags...)...).exits(0).stdout
		converted(t, "x.rdb", writeFile(t, scratch(t, "x.jsonl"), []byte(lines)))
	}
	rdbtool(t, "diff", log, stale).exits(1).says("--match '*'")
	rdbtool(t, "diff", log, stale, "--match", "*").exits(0)

	withTopK := writeFile(t, scratch(t, "x.aof"), aof.AppendCommand(dropped, "TOPK.RESERVE", "top", "3"))
	rdbtool(t, "convert", withTopK, "--exclude", "top", "-o", scratch(t, "x.rdb")).exits(1).says("FT._DROPINDEXIFX")
}

func TestAFlushDropsTheSearchIndexesUnlessItIsUndone(t *testing.T) {
	t.Parallel()
	hasIndex := func(path string) bool { return strings.Contains(rdbtool(t, "dump", path).exits(0).stdout, "ft_index0") }
	base := moduleRDB(t, "redis-8.8", moduleKeys{"doc": cborDocument}, modulevalue.SearchIndex())
	for _, flush := range []string{"FLUSHALL", "FLUSHDB"} {
		log := aof.AppendCommand(bytes.Clone(base), "FT._ALIASADDIFNX", "name", "idx")
		log = aof.AppendCommand(aof.AppendCommand(aof.AppendCommand(log, "SELECT", "1"), "SET", "k", "v"), flush)
		path, undone := writeFile(t, scratch(t, "x.aof"), log), scratch(t, "undone")+"/"
		if hasIndex(converted(t, "x.rdb", path)) {
			t.Errorf("the index outlives %s", flush)
		}
		rdbtool(t, "aof", "repair", path, "--undo-flush", "-o", undone).exits(0)
		rdbtool(t, "aof", "log", undone).exits(0).prints("FT._ALIASADDIFNX")
		if !hasIndex(undone) {
			t.Errorf("the undo of %s lacks the index", flush)
		}
	}
}

func TestARuleCarriesAWriteToKeysThatItDoesNotName(t *testing.T) {
	t.Parallel()
	padding := make([]byte, 2<<20) // A large base is loaded only in part.
	_, _ = rand.Read(padding)
	for _, command := range []string{"TS.ADD raw 1500 100", "RENAME raw moved"} {
		base := moduleKeys{"raw": modulevalue.Series("raw", "", "avg"), "avg": modulevalue.Series("avg", "raw", ""), "plain": new(rdb.StringValue(padding))}
		log := moduleAOF(t, "redis-8.8", base, command, "TS.CREATE alone RETENTION 0", "TS.ADD alone 1 1")
		rdbtool(t, "get", log, "avg").exits(1).says(`"avg"`, "compaction rule")
		rdbtool(t, "get", log, "alone").exits(0).prints("  1  1\n")
		rdbtool(t, "convert", log, "-o", scratch(t, "x.rdb")).exits(1).says(`"avg"`)
		rdbtool(t, "aof", "log", converted(t, "x.aof", log)).exits(0).prints(command, "RESTORE avg", "RESTORE raw")
	}
}

func TestAnAOFRewriteOfFiltersIsRead(t *testing.T) {
	t.Parallel()
	pack := func(values ...any) (data []byte) {
		for _, value := range values {
			data, _ = binary.Append(data, binary.LittleEndian, value)
		}
		return data
	}
	var log []byte
	for _, command := range [][]string{
		{"BF.LOADCHUNK", "bf", "1", string(pack(uint64(3), []uint32{1, 5, 2}, []uint64{8, 64, 3}, []float64{0.1, 4.8}, uint32(4), uint64(10), uint8(0)))},
		{"BF.LOADCHUNK", "bf", "4", "abc"}, {"BF.LOADCHUNK", "bf", "9", "defgh"},
		{"CF.LOADCHUNK", "cf", "1", string(pack([]uint64{6, 1, 0, 2}, []uint16{2, 20, 2}))},
		{"CF.LOADCHUNK", "cf", "3", "ab"}, {"CF.LOADCHUNK", "cf", "7", "cdef"},
	} {
		log = aof.AppendCommand(log, command...)
	}
	rdbtool(t, "diff", writeFile(t, scratch(t, "x.aof"), log), moduleFile(t, moduleKeys{
		"bf": modulevalue.New("MBbloom--", 4, 3, 1, 5, 2, 10, 0.1, 4, 4.8, 64, 0, "abcdefgh", 3),
		"cf": modulevalue.New("MBbloomCF", 4, 2, 1, 6, 0, 2, 20, 2, 1, "ab", 2, "cdef"),
	})).exits(0)
	rdbtool(t, "get", writeAOF(t, "BF.RESERVE k 0.01 99999999999 NONSCALING"), "k").exits(1).says("--max-data")
}

func TestAFlushOfModuleKeysIsUndone(t *testing.T) {
	t.Parallel()
	log := moduleAOF(t, "redis-8.8", moduleKeys{"doc": cborDocument}, "JSON.SET doc $.b 2", "JSON.SET both $ 1", "BF.ADD seen old", "TS.ADD ts 1 1",
		"FLUSHALL", "JSON.SET both $ 2", "BF.ADD seen new")
	for policy, kept := range map[string]string{"merge": "new", "old": "old"} {
		out := scratch(t, "x.rdb")
		rdbtool(t, "aof", "repair", log, "--undo-flush", "--module-defaults", "--on-conflict", policy, "-o", out).exits(0)
		wantDocument(t, out, "doc", `{"b":2,"a":[-1,2]}`, false)
		wantDocument(t, out, "both", map[string]string{"new": "2", "old": "1"}[kept], false)
		rdbtool(t, "get", out, "ts").exits(0).prints("  1  1\n")
		for _, item := range []string{"old", "new"} {
			if has := rdbtool(t, "get", out, "seen", "--has", item).code == 0; has != (item == kept) {
				t.Errorf("--on-conflict %s: the filter has %q: %t", policy, item, has)
			}
		}
		if policy == "merge" {
			rdbtool(t, "get", out+".conflicts.rdb", "seen", "--has", "old").exits(0)
		}
	}
}

func TestBadWritesToModuleKeysAreUndoneAsWholeValues(t *testing.T) {
	t.Parallel()
	undo := func(code int, bad, later []string, flags ...string) (outcome, string) {
		t.Helper()
		good := []string{`JSON.SET k $ {"n":1}`, "PEXPIREAT k 4102444800000"}
		commands := append(append(good, bad...), later...)
		out := scratch(t, "x.rdb")
		args := []string{"aof", "repair", moduleAOF(t, "redis-8.8", nil, commands...), "--undo-writes", "--since", "3", "--before", fmt.Sprint(3 + len(bad)), "-o", out}
		if len(later) == 0 {
			args = append(args[:6], args[8:]...)
		}
		return rdbtool(t, append(args, flags...)...).exits(code), out
	}
	one := func(command string) []string { return []string{command} }

	_, out := undo(0, []string{"JSON.SET k $.n 0", "JSON.SET junk $ 1", "BF.ADD seen a"}, nil)
	wantDocument(t, out, "k", `{"n":1}`, true)
	rdbtool(t, "inspect", out).exits(0).prints("1 key,")
	_, out = undo(0, []string{"JSON.DEL k", "SET kept 1"}, nil, "--command", "JSON.DEL")
	wantDocument(t, out, "k", `{"n":1}`, true)
	rdbtool(t, "get", out, "kept").exits(0)
	_, out = undo(0, one("JSON.SET k $.n 0"), one(`JSON.SET k $ {"n":7}`))
	wantDocument(t, out, "k", `{"n":7}`, true)
	_, out = undo(0, one("PERSIST k"), []string{"JSON.NUMINCRBY k $.n 1", `JSON.SET k $ {"n":7}`, "JSON.NUMINCRBY k $.n 1"})
	wantDocument(t, out, "k", `{"n":8}`, true)

	undecided, _ := undo(1, one("JSON.SET k $.n 0"), one("JSON.NUMINCRBY k $.n 5"))
	undecided.says("changed the same module value")
	_, out = undo(0, one("JSON.SET k $.n 0"), one("JSON.NUMINCRBY k $.n 5"), "--on-conflict", "old")
	wantDocument(t, out, "k", `{"n":1}`, true)
	refused, _ := undo(1, one("JSON.DEL k $[?(@>0)]"), nil)
	refused.says("its path has a filter", "cannot be taken back")
}

// Vector sets are the one module that the test servers have.
func TestAnAppliedUndoPutsAModuleValueBackWhole(t *testing.T) {
	t.Parallel()
	u := liveUndo{t, testserver.Start(t, testserver.Redis88, testserver.Options{AppendOnly: true})}
	const vectors = "VADD v VALUES 2 1 0 east; VADD v VALUES 2 0 1 north; PEXPIREAT v 4102444800000"
	u.DoAll(lines(vectors))
	u.Rewrite()
	for _, c := range [][2]string{{"SET v bad", "--undo-writes --since 1 --command set"}, {"FLUSHALL", "--undo-flush"}} {
		u.DoAll(lines(c[0]))
		u.apply("", c[1]).exits(0)
		if count, expiry := u.Do("VCARD", "v").Int, u.Do("PEXPIRETIME", "v").Int; count != 2 || expiry != 4102444800000 {
			t.Fatalf("after %s: %d vectors, expiry time %d", c[1], count, expiry)
		}
	}
}

// The modules themselves wrote these AOFs, and the RDB of the same moment.
func TestCorpusReplayEqualsTheModulesOwnRDB(t *testing.T) {
	t.Parallel()
	corpus := testserver.ModuleCorpus(t)
	for folder, c := range map[string]struct {
		flags      []string
		keys, left int
	}{
		"made-valkey-json":     {[]string{"--json-module", "valkey-json", "--exclude", "list"}, 11, 1},
		"made-redisbloom":      {[]string{"--module-defaults", "--exclude", "topk:*", "--exclude", "td:*"}, 20, 5},
		"made-redistimeseries": {[]string{"--module-defaults", "--exclude", "src", "--exclude", "agg:*"}, 32, 16},
	} {
		file := func(name string) string { return filepath.Join(corpus, folder, name) }
		rdbtool(t, "diff", file("rewritten.aof"), file("dump.rdb")).exits(0).says(fmt.Sprintf("; %d the same", c.keys))
		rdbtool(t, append([]string{"diff", file("commands.aof"), file("dump.rdb")}, c.flags...)...).exits(0).says(fmt.Sprintf("; %d the same", c.keys-c.left))
		rdbtool(t, "dump", file("commands.aof")).exits(1).says("only a server can replay")
		if folder == "made-redistimeseries" {
			continue // Chunks are cut in other places.
		}
		for line := range strings.Lines(rdbtool(t, append([]string{"dump", file("commands.aof"), "--decode"}, c.flags...)...).exits(0).stdout) {
			rdbtool(t, "dump", file("dump.rdb"), "--decode").exits(0).prints(line)
		}
	}
}
