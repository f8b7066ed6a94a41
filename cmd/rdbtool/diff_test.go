package main

import (
	"bytes"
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
