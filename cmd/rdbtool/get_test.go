package main

import (
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestGetShowsAKeyOfARDB(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.DoAll([][]string{{"HSET", "k*", "name", "\x1b[2J"}, {"SET", "k2", "other"}, {"SET", "\xff", "binary"}, {"SELECT", "3"}, {"SET", "k*", "three"}})
	saved := server.Save()
	rdbtool(t, "get", saved, "k*").exits(0).prints("hash, 1 field", `"name"  "\x1b[2J"`, "db       3", `"three"`)
	rdbtool(t, "get", saved, "base64:/w==").exits(0).prints(`"binary"`)
	if got := rdbtool(t, "get", saved, "k*", "--db", "3", "--json").exits(0).stdout; got != `{"db":3,"key":"k*","type":"string","value":"three"}`+"\n" {
		t.Errorf("got %s", got)
	}
	rdbtool(t, "get", saved, "k").exits(1).says(`has no key "k"`)
	rdbtool(t, "get", saved, "k2", "--history").exits(1).says("only an AOF has a history")

	damaged := readFile(t, saved)
	damaged[len(damaged)-1] ^= 1
	if got := rdbtool(t, "get", writeFile(t, scratch(t, "bad.rdb"), damaged), "k2").exits(1).says("checksum").stdout; got != "" {
		t.Errorf("an unverified value was shown: %s", got)
	}
}

func TestGetReadsAAOFAtAnyMoment(t *testing.T) {
	log := writeAOF(t, "SET a 1", "SET other x", "INCR a", "RENAME a b", "TOPK.RESERVE top 3", "SET old 1 PXAT 5")
	rdbtool(t, "get", log, "b").exits(0).prints(`"2"`)
	rdbtool(t, "get", log, "a", "--before", "3").exits(0).prints(`"1"`)
	rdbtool(t, "get", log, "a").exits(1).says("--history")
	rdbtool(t, "get", log, "top").exits(1).says("TOPK.RESERVE")
	rdbtool(t, "get", log, "old").exits(0).prints("expired")
	rdbtool(t, "get", log, "old", "--skip-expired").exits(1)
	if got := rdbtool(t, "get", log, "a", "--history").exits(0).prints("SET a 1", "INCR a", "RENAME a b").stdout; strings.Contains(got, "other") {
		t.Errorf("the history holds another key's command:\n%s", got)
	}
	rdbtool(t, "get", log, "a", "--history", "--json").exits(0).prints(`"args":["INCR","a"]`)
	rdbtool(t, "get", log, "never", "--history").exits(1)
}

func TestGetShowsALongStringWithItsCharactersWhole(t *testing.T) {
	t.Parallel()
	text := "a" + strings.Repeat("é€", 40_000)
	if o := rdbtool(t, "get", writeAOF(t, "SET k "+text), "k").exits(0); !strings.HasSuffix(o.stdout, "\n\""+text+"\"\n") {
		t.Errorf("got %.200s", o.stdout)
	}
}
