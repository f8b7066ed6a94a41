package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

import ff "github.com/rdbtool/rdbtool/internal/dev/forkfiles"

// No server that writes these formats can be installed. So the files are built from their descriptions,
// and a real server must load from our output what it makes of the commands that stand for them.

const year2100 = 4102444800000

func fileOf(t *testing.T, name, contents string) string {
	t.Helper()
	return writeFile(t, scratch(t, name), []byte(contents))
}

// wantConverted converts a source for Redis 7.4, and compares that with the result of commands.
func wantConverted(t *testing.T, source string, flags []string, commands ...string) {
	t.Helper()
	out := scratch(t, "dump.rdb")
	rdbtool(t, append([]string{"convert", source, "--target", "redis-7.4", "-o", out}, flags...)...).exits(0)
	want := testserver.StateOf(t, testserver.Redis74, writeAOF(t, commands...))
	if diff := testserver.Diff(want, testserver.StateOf(t, testserver.Redis74, out)); diff != "" {
		t.Error(diff)
	}
}

func TestHashTemplates(t *testing.T) {
	const start = "REDIS0015\xf2\x07\x02\x03age\x04name\xfe\x00"
	packed, plain := "\x1e"+ff.Str("user:1")+ff.Listpack("7", "3", "Ann"), "\xfc"+ff.U64(year2100)+"\x20"+ff.Str("user:2")+"\x07"+ff.Str("41", "Bob")
	file, users := ff.Sealed(start+packed+plain), []string{"HSET user:1 age 3 name Ann", "HSET user:2 age 41 name Bob", "PEXPIREAT user:2 4102444800000"}
	path := fileOf(t, "dump.rdb", file)
	rdbtool(t, "check", path).exits(0).prints("Loads on: redis-8.10\n")
	wantConverted(t, path, nil, users...)
	wantConverted(t, path, []string{"--match", "user:2"}, users[1:]...)

	payload := "\x1f\x01\x02" + ff.Str("field1", "field2") + "\xc0\x01\xc0\x02\x0f\x00" + ff.U64(0)
	log := aof.AppendCommand(aof.AppendCommand([]byte(file), "RESTORE", "imported", "0", payload), "HSET", "user:1", "x", "y")
	wantConverted(t, fileOf(t, "appendonly.aof", string(log)), nil, append(users, "HSET imported field1 1 field2 2", "HSET user:1 x y")...)

	salvaged := scratch(t, "salvaged.rdb")
	rdbtool(t, "salvage", fileOf(t, "cut.rdb", start+packed+plain[:len(plain)-2]), "-o", salvaged)
	wantConverted(t, salvaged, nil, users[0])
}

func TestSalvageGoesOnAfterAHoleAmongTemplateHashes(t *testing.T) {
	const users = 600
	file := "REDIS0015\xf2\x07\x02\x03age\x04name\xfe\x00\xfb" + ff.Len(users) + "\x00"
	for i := range users {
		if key, name := ff.Str(fmt.Sprint("user:", i)), fmt.Sprint("name-", i); i%2 == 0 {
			file += "\x1e" + key + ff.Listpack("7", "3", name)
		} else {
			file += "\x20" + key + "\x07" + ff.Str("3", name)
		}
	}
	damaged, salvaged := []byte(ff.Sealed(file)), scratch(t, "salvaged.rdb")
	clear(damaged[4096:4608])
	rdbtool(t, "salvage", fileOf(t, "dump.rdb", string(damaged)), "--assume-db", "0", "-o", salvaged)
	lines := strings.Split(strings.TrimSpace(rdbtool(t, "dump", salvaged).exits(0).stdout), "\n")
	for _, line := range lines {
		var key, name int
		if _, err := fmt.Sscanf(line, `{"db":0,"key":"user:%d","type":"hash","value":{"age":"3","name":"name-%d"}}`, &key, &name); err != nil || key != name {
			t.Errorf("salvage has made up %s", line)
		}
	}
	if len(lines) < users-25 {
		t.Errorf("salvage keeps %d keys", len(lines))
	}
}

func TestValkeysCompressedRDB(t *testing.T) {
	server := testserver.Start(t, testserver.Valkey9, testserver.Options{})
	server.DoAll(numberedSets(0, 20_000))
	saved, before := string(readFile(t, server.Save())), server.Digest()
	server.Do("SET", "later", "1")
	later, after := string(aof.AppendCommand(nil, "SET", "later", "1")), server.Digest()
	for codec, file := range ff.Wrapped(saved) {
		t.Run(codec, func(t *testing.T) {
			path := fileOf(t, "dump.rdb", file)
			rdbtool(t, "check", path).exits(0).prints("Loads on: valkey-9.2\n")
			rdbtool(t, "digest", path).exits(0).prints(before)
			rdbtoolWith(t, bytes.NewBufferString(file), "digest", "-").exits(0).prints(before)
			rdbtool(t, "digest", fileOf(t, "dump.rdb", file+"ignored")).exits(0).prints(before)
			rdbtool(t, "digest", fileOf(t, "dump.rdb.zst", ff.Zstd(file))).exits(0).prints(before)
			rdbtool(t, "digest", fileOf(t, "appendonly.aof", file+later)).exits(0).prints(after)

			dir := filepath.Dir(fileOf(t, "a.1.base.rdb", file))
			writeFile(t, filepath.Join(dir, "a.1.incr.aof"), []byte(later+"*3\r\n$3"))
			writeFile(t, filepath.Join(dir, "a.manifest"), []byte("file a.1.base.rdb seq 1 type b\nfile a.1.incr.aof seq 1 type i\n"))
			repaired := scratch(t, "repaired") + "/"
			rdbtool(t, "aof", "repair", dir, "-o", repaired).exits(0)
			rdbtool(t, "digest", repaired).exits(0).prints(after)

			cut, salvaged := fileOf(t, "dump.rdb", file[:len(file)*9/10]), scratch(t, "salvaged.rdb")
			rdbtool(t, "check", cut).exits(1).says("cut short")
			rdbtool(t, "salvage", cut, "-o", salvaged)
			if kept := len(testserver.StateOf(t, testserver.Valkey9, salvaged).Keys); kept < 5000 || kept >= 20_000 {
				t.Errorf("salvage keeps %d keys", kept)
			}
			rdbtool(t, "check", fileOf(t, "dump.rdb", file[:len(file)-1]+string([]byte{^file[len(file)-1]}))).exits(1).says("frame is damaged")
		})
	}
	rdbtool(t, "check", fileOf(t, "dump.rdb", "VCS\x01\x03\x00\x01data")).exits(1).prints("NOT CHECKED").says("codec 3")
}

func TestNewestTargetsWriteWhatTheirForerunnersLoad(t *testing.T) {
	source, out := writeAOF(t, "HSET h f v", "HPEXPIREAT h 4102444800000 FIELDS 1 f"), scratch(t, "dump.rdb")
	rdbtool(t, "convert", source, "--target", "valkey-9.2", "-o", out).exits(0)
	if diff := testserver.Diff(testserver.StateOf(t, testserver.Valkey9, source), testserver.StateOf(t, testserver.Valkey9, out)); diff != "" {
		t.Error(diff)
	}
	// Without templates, version 15 is version 14.
	rdbtool(t, "convert", source, "--target", "redis-8.10", "-o", out, "--force").exits(0).says("REDIS0015")
	written := string(readFile(t, out))
	relabelled := fileOf(t, "dump.rdb", ff.Sealed("REDIS0014"+written[9:len(written)-9]))
	if diff := testserver.Diff(testserver.StateOf(t, testserver.Redis88, source), testserver.StateOf(t, testserver.Redis88, relabelled)); diff != "" {
		t.Error(diff)
	}
}

func TestDragonfly(t *testing.T) {
	const in2100 = "2427235200" // seconds from Dragonfly's epoch
	large := "\xfc" + ff.U64(year2100) + "\x01" + ff.Str("large") + "\x02" + ff.Str("first", "second")
	path := fileOf(t, "dump.rdb", ff.Dragonfly(
		"\xfe\x00\x10"+ff.Str("packed")+ff.Listpack("f", "v"),
		"\xca"+ff.Str(ff.LZ4("\x1f"+ff.Str("cart")+"\x02"+ff.Str("a", "x", "-1", "b", "y", in2100)+"\xfe\x02"+ff.Piece(1, large[:14]))),
		"\x00"+ff.Str("in2", "v"), ff.Piece(2, "\x00\x05other\x02a"), "\xfe\x00",
		"\xc9"+ff.Str(ff.Zstd(ff.Piece(1, large[14:])+ff.Piece(2, "b")+"\x20"+ff.Str("untimed")+"\x01"+ff.Str("m", "-1"))),
	))
	commands := []string{
		"HSET packed f v", "HSET cart a x b y", "HPEXPIREAT cart 4102444800000 FIELDS 1 b", "SADD untimed m",
		"SELECT 2", "SET in2 v", "SET other ab", "RPUSH large first second", "PEXPIREAT large 4102444800000",
	}
	rdbtool(t, "check", path).exits(0).prints("written by dragonfly 1.40.0", "only Dragonfly knows")
	wantConverted(t, path, nil, commands...)
	for _, name := range []string{"dump.rdb", "commands.aof"} {
		out := scratch(t, name)
		rdbtool(t, "convert", path, "-o", out).exits(0)
		wantConverted(t, out, nil, commands...)
	}
	rdbtool(t, "salvage", path, "-o", scratch(t, "out.rdb")).exits(1).says("only Dragonfly writes")

	lossy := fileOf(t, "dump.rdb", ff.Dragonfly(
		ff.Aux("search-index", "idx ON HASH SCHEMA f TEXT"), "\xdc"+ff.U32(1)+"\x00"+ff.Str("sticky", "v"),
		"\x20"+ff.Str("set")+"\x03"+ff.Str("a", "-1", "b", in2100, "expired", "1"), "\x23"+ff.Str("cms")+"\x01\x01\x00"+ff.U64(0),
	))
	rdbtool(t, "get", lossy, "set").exits(0).prints(`"b" expires 2100-01-01`)
	rdbtool(t, "convert", lossy, "-o", scratch(t, "out.rdb")).exits(1).says(`member TTLs: 1 key, "set"`, "sticky and memcached flags", "search indexes", "Dfly-CMSk")
	wantConverted(t, lossy, []string{"--allow-loss"}, "SET sticky v", "SADD set a b")
}

func TestDragonflysShardFilesAreOneSource(t *testing.T) {
	shard := func(save, id, records string) []byte {
		return []byte(ff.Dragonfly(ff.Aux("snapshot-id", save), ff.Aux("shard-id", id), "\xfe\x00\xca"+ff.Str(ff.LZ4(records))))
	}
	contents := ff.Dragonfly(ff.Aux("snapshot-id", "s1"), ff.Aux("lua", strings.Repeat("-- long\n", 1000)), ff.Aux("shard-count", "2"))
	summary := fileOf(t, "dump-2027-01-01T00:00:00-summary.dfs", contents)
	dir, stem := filepath.Dir(summary), strings.TrimSuffix(summary, "summary.dfs")
	rdbtool(t, "dump", summary).exits(1).says("-0000.dfs", "is missing")
	first := writeFile(t, stem+"0000.dfs", shard("s1", "0", "\x10"+ff.Str("h")+ff.Listpack("f", "v")))
	rdbtool(t, "dump", summary).exits(1).says("-0001.dfs", "is missing")
	writeFile(t, stem+"0001.dfs", shard("s2", "1", "\x00"+ff.Str("k", "old")))
	rdbtool(t, "dump", summary).exits(1).says("another save")

	writeFile(t, stem+"0001.dfs", shard("s1", "1", "\x00"+ff.Str("k", "v")))
	out := scratch(t, "dump.rdb")
	rdbtool(t, "convert", dir, "-o", out).exits(0)
	for _, source := range []string{summary, out} {
		wantConverted(t, source, nil, "HSET h f v", "SET k v")
	}
	rdbtool(t, "diff", summary, out).exits(0)
	rdbtool(t, "check", summary).exits(0)
	rdbtool(t, "inspect", summary).exits(0).prints("2 keys")
	rdbtool(t, "get", dir, "k").exits(0).prints(`"v"`)
	rdbtool(t, "dump", first).exits(0).says("only one shard file")
	rdbtool(t, "dump", fileOf(t, "renamed.rdb", contents)).exits(1).says("holds no keys")
	writeFile(t, filepath.Join(dir, "later-summary.dfs"), []byte(contents))
	rdbtool(t, "dump", dir).exits(2).says("name one")
}

func TestASummaryWithNoShardCountStopsTheRun(t *testing.T) {
	start := "REDIS0009" + ff.Aux("redis-ver", "6.2.11") + ff.Aux("redis-bits", "64")
	summary := fileOf(t, "dump-summary.dfs", start+"\xc8\xff"+ff.U64(0))
	stem, out := strings.TrimSuffix(summary, "summary.dfs"), scratch(t, "dump.rdb")
	first := writeFile(t, stem+"0000.dfs", []byte(start+"\xfe\x00\x00"+ff.Str("a", "1")+"\xff"+ff.U64(0)))
	second := writeFile(t, stem+"0001.dfs", []byte(start+"\xfe\x00\x10"+ff.Str("h")+ff.Listpack("f", "v")+"\xff"+ff.U64(0)))
	for _, source := range []string{summary, filepath.Dir(summary)} {
		rdbtool(t, "convert", source, "-o", out).exits(1).says("does not say how many", "dump-[0-9]*.dfs")
	}
	rdbtool(t, "convert", first, second, "-o", out).exits(0)
	wantConverted(t, out, nil, "SET a 1", "HSET h f v")
}

func TestASummaryIsKnownUnderAnyName(t *testing.T) {
	old, scripts := "REDIS0009"+ff.Aux("redis-ver", "6.2.11")+ff.Aux("redis-bits", "64"), ff.Aux("lua", strings.Repeat("-- long\n", 1000))
	for _, summary := range []string{
		old + "\xc8\xff" + ff.U64(0), old + "\xff" + ff.U64(0), old + scripts + "\xc8" + ff.U64(0) + "\xff" + ff.U64(0),
		ff.Dragonfly(scripts), ff.Dragonfly(scripts, ff.Aux("shard-count", "2")),
	} {
		for _, source := range []string{"-", fileOf(t, "dump.rdb", summary)} {
			rdbtoolWith(t, strings.NewReader(summary), "dump", source).exits(1).says("holds no keys", "summary of a Dragonfly save")
		}
	}
	for _, empty := range []string{ff.Sealed(old), ff.Dragonfly(ff.Aux("shard-id", "1"))} {
		rdbtoolWith(t, strings.NewReader(empty), "check", "-").exits(0)
	}
	rdbtoolWith(t, strings.NewReader(ff.Dragonfly(scripts, "\xfe\x00\x00"+ff.Str("k", "v"))), "dump", "-").exits(0).prints(`"k"`)
}

func TestNoModuleIsAdvisedForAForksOwnType(t *testing.T) {
	path := fileOf(t, "dump.rdb", ff.Dragonfly("\x23"+ff.Str("cms")+"\x01\x01\x00"+ff.U64(0)))
	if run := rdbtool(t, "convert", path, "-o", scratch(t, "out.rdb")).exits(1).says("--allow-loss"); strings.Contains(run.stderr, "--keep-modules") {
		t.Error(run.stderr)
	}
}

func TestSalvageReadsScheduledScriptsAndSlotNumbers(t *testing.T) {
	job := "\x40" + ff.Str("job", "return 1") + ff.U64(year2100) + ff.U64(60000) + "\x00\x00" + ff.MemberTTL("job", year2100)
	slots := "REDIS0011\xfe\x00"
	for i := range 100 {
		slots += "\x79" + ff.Len(i) + "\x00" + ff.Str(fmt.Sprint("key:", i), "value")
	}
	for _, start := range []string{"REDIS0009\xfe\x00" + job + "\x00" + ff.Str("plain", "v"), slots} {
		whole, out := fileOf(t, "dump.rdb", ff.Sealed(start)), scratch(t, "salvaged.rdb")
		rdbtool(t, "salvage", whole, "-o", out).exits(0).says("shows no damage")
		rdbtool(t, "diff", whole, out).exits(0)
		rdbtool(t, "salvage", fileOf(t, "cut.rdb", start+"\x00\x09cut"), "-o", out, "--force").exits(0)
		rdbtool(t, "diff", whole, out).exits(0)
	}
}

func TestOldDragonflyIsKnownByItsMissingKeyCounts(t *testing.T) {
	start := "REDIS0009" + ff.Aux("redis-ver", "6.2.11") + ff.Aux("redis-bits", "64") + "\xfe\x00"
	for _, end := range []string{"\xc8", "\xc8" + ff.U64(0)} {
		path := fileOf(t, "dump.rdb", start+"\x14"+ff.Str("doc", `{"a":1}`)+end+"\xff"+ff.U64(0))
		rdbtool(t, "dump", path).exits(0).prints(`"module":"ReJSON-RL","version":3`)
	}
	rdbtool(t, "check", fileOf(t, "dump.rdb", ff.Sealed(start+"\xfb\x01\x00\x00\x01k\x01v"))).exits(0).prints("written by redis 6.2.11")
	withModule := strings.TrimSuffix(start, "\xfe\x00") + "\xf7\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x02\x01\x00"
	rdbtool(t, "check", fileOf(t, "dump.rdb", ff.Sealed(withModule+"\xfe\x00\xfb\x01\x00\x00\x01k\x01v"))).exits(0).prints("written by redis 6.2.11")
}

func TestKeyDBsMemberTTLs(t *testing.T) {
	hash := "\x04" + ff.Str("hash") + "\x02" + ff.Str("f", "1", "g", "2") + ff.MemberTTL("f", year2100)
	set := "\xfc" + ff.U64(year2100) + ff.Aux("mvcc-tstamp", "1") + "\x02" + ff.Str("set") + "\x03" + ff.Str("a", "b", "expired") + ff.MemberTTL("a", year2100) + ff.MemberTTL("expired", 5)
	job := "\x40" + ff.Str("job", "return 1") + ff.U64(year2100) + ff.U64(60000) + "\x00\x00" + ff.MemberTTL("job", year2100)
	path := fileOf(t, "dump.rdb", ff.Sealed("REDIS0009\xfe\x00\x00"+ff.Str("plain", "v")+hash+set))
	others := []string{"SET plain v", "HSET hash f 1 g 2", "HPEXPIREAT hash 4102444800000 FIELDS 1 f"}
	rdbtool(t, "check", path, "--target", "redis-7.4").exits(1).says("would ignore KeyDB's member TTLs")
	rdbtool(t, "convert", path, "--target", "redis-7.4", "-o", scratch(t, "out.rdb")).exits(1).says(`member TTLs: 1 key, "set"`)
	rdbtool(t, "convert", path, "--target", "redis-6.2", "-o", scratch(t, "out.rdb")).exits(1).says(`hash field TTLs: 1 key, "hash"`)
	wantConverted(t, path, []string{"--exclude", "set"}, others...)
	wantConverted(t, path, []string{"--allow-loss"}, append(others, "SADD set a b", "PEXPIREAT set 4102444800000")...)

	// For KeyDB itself, the TTLs follow their own key and no other.
	out := scratch(t, "out.rdb")
	rdbtool(t, "convert", fileOf(t, "dump.rdb", ff.Sealed("REDIS0009\xfe\x00"+job+set+hash)), "--exclude", "set", "--no-compression", "-o", out).exits(0)
	hashAsWritten := strings.NewReplacer("\x011", "\xc0\x01", "\x012", "\xc0\x02").Replace(hash)
	if written := string(readFile(t, out)); !strings.Contains(written, job+hash+"\xff") && !strings.Contains(written, job+hashAsWritten+"\xff") {
		t.Errorf("wrote %q", written)
	}

	lines := fileOf(t, "dump.jsonl", rdbtool(t, "dump", path).exits(0).stdout)
	rdbtool(t, "convert", lines, "-o", out, "--force", "--keep-expired").exits(0)
	rdbtool(t, "diff", path, out).exits(0)
	rdbtool(t, "salvage", fileOf(t, "cut.rdb", "REDIS0009\xfe\x00"+hash+set+"\x00\x09cut"), "-o", out, "--force")
	rdbtool(t, "get", out, "set").exits(0).prints("expires  2100-01-01", `"a" expires 2100-01-01`)
}

func TestRedisEnterprisesSlotNumbers(t *testing.T) {
	path := fileOf(t, "dump.rdb", ff.Sealed("REDIS0011\xfe\x00\x79"+ff.Len(12182)+"\x00"+ff.Str("foo", "v")))
	rdbtool(t, "check", path).exits(0).prints("only Redis Enterprise knows")
	wantConverted(t, path, nil, "SET foo v")
}

func TestKeyDBsCommands(t *testing.T) {
	command := func(line string) string { return string(aof.AppendCommand(nil, strings.Fields(line)...)) }
	wrapped := func(db, commands string) string {
		return string(aof.AppendCommand(nil, "RREPLAY", "uuid", commands, db, "1"))
	}
	log := command("HSET h f 1 g 2 again 3") + command("PEXPIREMEMBERAT h f 4102444800000") +
		command("PEXPIREMEMBERAT h again 5") + command("HDEL h again") + command("HSET h again 4") +
		wrapped("0", command("INCR n")) + wrapped("0", wrapped("3", command("SET far v"))) + command("INCR n")
	path := fileOf(t, "appendonly.aof", log)
	want := []string{"HSET h f 1 g 2 again 4", "HPEXPIREAT h 4102444800000 FIELDS 1 f", "SET n 2", "SELECT 3", "SET far v"}
	rdbtool(t, "check", path).exits(0).prints("8 commands", "it has no PEXPIREMEMBERAT")
	wantConverted(t, path, nil, want...)

	rescued := scratch(t, "rescued.rdb")
	rdbtool(t, "aof", "repair", fileOf(t, "appendonly.aof", log+wrapped("0", command("FLUSHALL"))), "--undo-flush", "-o", rescued).exits(0)
	wantConverted(t, rescued, nil, want...)
	later := log + command("FLUSHALL") + command("HSET h new 1") + command("PEXPIREMEMBERAT h new 4102444800000")
	rdbtool(t, "aof", "repair", fileOf(t, "appendonly.aof", later), "--undo-flush", "-o", rescued, "--force").exits(0)
	wantConverted(t, rescued, nil, append([]string{"HSET h new 1", "HPEXPIREAT h 4102444800000 FIELDS 1 new"}, want...)...)

	rdbtool(t, "aof", "repair", path, "--undo-writes", "--since", "2").exits(1).says("member TTLs of KeyDB")

	preamble := ff.Sealed("REDIS0009" + ff.Aux("aof-preamble", "1") + "\xfe\x00\x04" + ff.Str("b") + "\x02" + ff.Str("f", "1", "g", "2") + ff.MemberTTL("f", year2100) + ff.MemberTTL("g", 5))
	rdbtool(t, "convert", fileOf(t, "appendonly.aof", preamble+command("HDEL b g")+command("HSET b g 3")), "-o", rescued, "--force").exits(0).says("REDIS0009")
	wantConverted(t, rescued, nil, "HSET b f 1 g 3", "HPEXPIREAT b 4102444800000 FIELDS 1 f")
	rdbtool(t, "dump", fileOf(t, "appendonly.aof", wrapped("0", "*2\r\n"))).exits(1).says("RREPLAY", "not whole commands")
}
