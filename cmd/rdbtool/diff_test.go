package main

import (
	"bytes"
	"os"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestDiffOfAPipedRDBAndAAOF(t *testing.T) {
	server := testserver.Start(t, testserver.Redis74, testserver.Options{})
	server.DoAll([][]string{{"HSET", "h", "a", "1", "b", "2"}, {"SET", "gone", "x"}, {"SET", "same", "x"}})
	saved := server.Save()
	log := writeAOF(t, "SET same x", "SET gone x", "HSET h b 2 a 1", "DEL gone", "HSET h a 5", "SADD new m")

	rdbtool(t, "diff", saved, log, "--before", "4").exits(0).says("No differences")
	rdbtool(t, "diff", saved, log, "--match", "same").exits(0)
	got := rdbtoolWith(t, bytes.NewReader(readFile(t, saved)), "diff", "-", log).exits(1).says("1 added, 1 removed, 1 changed, 1 the same")
	if want := "- db 0 string \"gone\"\n~ db 0 hash \"h\"\n    ~ field \"a\": 1 -> 5\n+ db 0 set \"new\"\n"; got.stdout != want {
		t.Errorf("got\n%swant\n%s", got.stdout, want)
	}
	rdbtool(t, "diff", saved, log, "--json").exits(1).prints(`{"change":"added","db":0,"key":"new","type":"set"}` + "\n")
	rdbtool(t, "diff", saved, saved, "--before", "4").exits(1).says("only an AOF")
	rdbtool(t, "diff", saved, scratch(t, "missing.rdb")).exits(2)
}

func TestDiffAndDigestTakeSeveralShards(t *testing.T) {
	server := testserver.Start(t, testserver.Redis74, testserver.Options{})
	server.Do("FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return 1 end)")
	saved := func(commands string) string {
		server.DoAll(lines("FLUSHALL; " + commands))
		path := scratch(t, "dump.rdb")
		succeed(t, os.WriteFile(path, readFile(t, server.Save()), 0o600))
		return path
	}
	one, two, other := saved("SET a 1; SADD s x"), saved("SET b 2"), saved("SET b 3")
	whole := saved("SET a 1; SADD s x; SET b 2")

	rdbtool(t, "digest", one, two).exits(0).prints(server.Digest() + "\n")
	rdbtool(t, "digest", one, two, other).exits(1).says(`"b" in db 0, 2 times`)
	rdbtool(t, "diff", one, two, "--against", whole).exits(0).says("4 the same")
	rdbtool(t, "diff", other, one, "--against", one, "--against", two).exits(1).prints("~ db 0 string \"b\"\n    ~ value: 2 -> 3\n")
	rdbtool(t, "diff", two, other, "--against", whole).exits(1).says(`"b" twice`)
	rdbtool(t, "diff", one, two, whole).exits(2)
	rdbtool(t, "digest", one, writeAOF(t, "SET b 2")).exits(1).says("convert them to one file")

	data := readFile(t, two)
	succeed(t, os.WriteFile(two, data[:len(data)-12], 0o600))
	rdbtool(t, "digest", one, two).exits(1).says("rdbtool salvage " + two + " ")
}
