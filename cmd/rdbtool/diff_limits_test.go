package main

import (
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestAKeyThatComesOverAndOverIsRefusedBeforeTheEnd(t *testing.T) {
	t.Parallel()
	keys := "REDIS0011" + strings.Repeat("\x00\x01k\x01v", 100_000)
	// A command that read on would report that the file is cut.
	cut, out := writeFile(t, scratch(t, "dump.rdb"), []byte(keys)), scratch(t, "out.rdb")
	for _, args := range [][]string{{"check", cut}, {"digest", cut}, {"convert", cut, "-o", out}, {"diff", cut, cut}} {
		rdbtool(t, args...).exits(1).says(`"k"`, "twice")
	}
	rdbtool(t, "convert", writeFile(t, cut, sealedRDB(keys)), "--on-conflict", "last", "-o", out).exits(0).says("Wrote 1 key")
}

func TestLongStringsAreComparedAndDigestedInPieces(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	save := func(commands ...[]string) string {
		server.DoAll(commands)
		return writeFile(t, scratch(t, "dump.rdb"), readFile(t, server.Save()))
	}
	before := save([]string{"SETRANGE", "long", "17000000", "a"})
	plain := save([]string{"CONFIG", "SET", "rdbcompression", "no"})
	after := save([]string{"CONFIG", "SET", "rdbcompression", "yes"}, []string{"SETRANGE", "long", "9000000", "b"})
	rdbtool(t, "diff", before, plain).exits(0)
	rdbtool(t, "diff", plain, after).exits(1).prints(`~ db 0 string "long"`, "17000001 bytes, hash")
	rdbtool(t, "digest", after).exits(0).prints(server.Do("DEBUG", "DIGEST").Text)
}
