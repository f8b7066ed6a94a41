package main

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// restamped returns a DUMP payload with another version, and the checksum to go with it.
func restamped(payload string, version uint16) string {
	stamped := binary.LittleEndian.AppendUint16([]byte(payload[:len(payload)-10]), version)
	return string(binary.LittleEndian.AppendUint64(stamped, checksum.Update(0, stamped)))
}

func TestCheckTargetAgreesWithServersOnPayloadsAndComments(t *testing.T) {
	writer := testserver.Start(t, testserver.Redis88, testserver.Options{})
	writer.DoAll([][]string{{"SET", "string", "v"}, {"HSET", "hash", "f", "v"}, {"SADD", "set", "a"}, {"ARSET", "array", "1", "v"}})
	dump := func(key string, version uint16) string { return restamped(writer.Do("DUMP", key).Text, version) }
	restore := func(payload string) string { return string(aof.AppendCommand(nil, "RESTORE", "k", "0", payload)) }
	set, text := string(aof.AppendCommand(nil, "SET", "k", "v")), dump("string", 6)
	files := map[string]string{
		"old string":      restore(text),
		"listpack hash":   restore(dump("hash", 6)),
		"listpack set":    restore(dump("set", 9)),
		"array":           restore(dump("array", 9)),
		"future version":  restore(dump("string", 60)),
		"wrong checksum":  restore(strings.Replace(text, "v", "w", 1)),
		"zero checksum":   restore(text[:len(text)-8] + strings.Repeat("\x00", 8)),
		"short value":     restore(restamped(strings.Replace(text, "\x01v", "\x30v", 1), 6)),
		"NX with GET":     string(aof.AppendCommand(nil, "SET", "k", "v", "NX", "GET")),
		"partial ID":      string(aof.AppendCommand(nil, "XADD", "k", "MAXLEN", "5", "1-*", "f", "v")),
		"such a value":    string(aof.AppendCommand(nil, "XADD", "k", "1-1", "f", "1-*", "g", "v")),
		"comment first":   "#note\r\n" + set,
		"comment between": set + "#*1\r\n#$8\r\n#FLUSHALL\r\n" + set,
		"comment last":    set + "#TS:1700000000\r\n",
	}
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		target := string(kind[:strings.LastIndexByte(string(kind), '.')])
		for name, data := range files {
			path := writeFile(t, scratch(t, "appendonly.aof"), []byte(data))
			server, refusal := testserver.TryStart(t, kind, testserver.Options{Load: path})
			want := 1
			if refusal == nil {
				want -= int(server.Do("EXISTS", "k").Int)
				server.Stop()
			}
			if got := rdbtool(t, "check", path, "--target", target); got.code != want {
				t.Errorf("%s: exit %d, want %d\n%s%s", name, got.code, want, got.stdout, got.stderr)
			}
		}
	})
}

func TestCommandThatCannotBeReplayedNeedsAllowLoss(t *testing.T) {
	for _, command := range []string{"NOSUCHWRITE c a", "LPUSH a x"} {
		path, out := writeAOF(t, "SET a 1", command, command, "SET z 1"), scratch(t, "out.rdb")
		name := strings.Fields(command)[0]
		rdbtool(t, "convert", path, "-o", out).exits(1).says(name, "command 2")
		wantNothingBeside(t, out)
		rdbtool(t, "convert", path, "-o", out, "--allow-loss").exits(0).says(`Skipped 2 commands "` + name)
		keys := testserver.Start(t, testserver.Redis72, testserver.Options{Load: out}).Do("KEYS", "*").Strings()
		slices.Sort(keys)
		if !slices.Equal(keys, []string{"a", "z"}) {
			t.Errorf("past %s the server has %q", name, keys)
		}
	}
}

func TestCheckNamesANewerFormat(t *testing.T) {
	const footer = "0123456789"
	newer := sealedRDB("REDIS0017\xfe\x00\x21\x01k\x00\x0241")
	for _, c := range []struct {
		name string
		file []byte
	}{
		{"Redis 8.12 or later", newer},
		{"Redis 8.12 or later", aof.AppendCommand(slices.Clone(newer), "SET", "a", "1")},
		{"Redis 8.12 or later", aof.AppendCommand(nil, "RESTORE", "k", "0", restamped("\x21\x00"+footer, 17))},
		{"Dragonfly", sealedRDB("REDIS0009\xfa\x06df-ver\x02v1\xd2\x03doc\x02{}")},
		{"record type 77", sealedRDB("REDIS0011\x4d\x01k\x01v")},
	} {
		path := writeFile(t, scratch(t, "file"), c.file)
		run := rdbtool(t, "check", path).exits(1).prints("NOT CHECKED: a newer or foreign format (" + c.name + ")")
		if strings.Contains(run.stderr, "salvage") || strings.Contains(run.stderr, "repair") {
			t.Errorf("%s is taken for damage: %s", c.name, run.stderr)
		}
		rdbtool(t, "check", path, "--json").exits(1).prints(`"unsupported":"a newer or foreign format`)
	}
	damaged := sealedRDB("REDIS0011\x00\x01k\x01v")
	damaged[len("REDIS0011")] = 77
	rdbtool(t, "check", writeFile(t, scratch(t, "dump.rdb"), damaged)).exits(1).prints("DAMAGED").says("salvage")
}

func TestCheckTargetIsAServerWithDefaultSettings(t *testing.T) {
	module := writeAOF(t, "JSON.SET doc $ 1")
	if _, refusal := testserver.TryStart(t, testserver.Redis72, testserver.Options{Load: module}); refusal == nil {
		t.Error("the server loads a module's command")
	}
	rdbtool(t, "check", module, "--target", "redis-7.2").exits(1).says("JSON.SET")
	rdbtool(t, "check", writeAOF(t, "VADD v VALUES 1 1 a"), "--target", "redis-8.8").exits(0)

	for _, commands := range [][]string{{"SELECT 16", "SET a 1"}, {"SET a 1", "MOVE a 16"}, {"SET a 1", "SWAPDB 0 16"}} {
		path := writeAOF(t, commands...)
		if testserver.StateOf(t, testserver.Redis72, path).Find(0, "a") == nil {
			t.Errorf("%q: the server does not leave the key in database 0", commands)
		}
		rdbtool(t, "check", path, "--target", "redis-7.2").exits(1).says("database 16", "--databases")
		rdbtool(t, "check", path, "--target", "redis-7.2", "--databases", "17").exits(0)
	}
}
