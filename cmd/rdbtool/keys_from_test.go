package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestKeysFromSelectsExactNames(t *testing.T) {
	t.Parallel()
	log := writeAOF(t, "SET a* 1", "SET ab 2", "RPUSH l x", "SET \xff\n 3", "SET other 4")
	list := writeFile(t, scratch(t, "keys.txt"), []byte("\ufeffa*\r\nl\r\n\r\nbase64:/wo=\r\nabsent"))
	wantKeys := func(server *testserver.Server, want ...string) {
		t.Helper()
		if got := slices.Sorted(slices.Values(server.Do("KEYS", "*").Strings())); !slices.Equal(got, want) {
			t.Errorf("the server has %q, want %q", got, want)
		}
		server.Do("FLUSHALL")
	}
	server := startEmpty(t)
	rdbtool(t, "restore", log, urlOf(server), "--keys-from", list).exits(0).says(`1 of the list's 4 names selected no key: "absent"`)
	wantKeys(server, "a*", "l", "\xff\n")
	rdbtoolWith(t, strings.NewReader("other\n"), "restore", log, urlOf(server), "--keys-from", list, "--keys-from", "-", "--type", "string", "--exclude", "a*").exits(0)
	wantKeys(server, "other", "\xff\n")
	rdbtool(t, "restore", log, urlOf(server), "--keys-from", "-").exits(0).says("is empty")
	wantKeys(server)

	if o := rdbtool(t, "aof", "log", log, "--keys-from", list).exits(0).prints("RPUSH"); strings.Contains(o.stdout, "other") {
		t.Errorf("aof log lists another key:\n%s", o.stdout)
	}
	rescued := scratch(t, "rescued.rdb")
	rdbtool(t, "aof", "repair", writeAOF(t, "SET a* 1", "SET ab 2", "FLUSHALL", "SET new 3"), "--undo-flush", "--keys-from", list, "-o", rescued).exits(0)
	wantKeys(testserver.Start(t, testserver.Redis72, testserver.Options{Load: rescued}), "a*", "new")

	rdbtoolWith(t, strings.NewReader("l\n"), "dump", "-", "--keys-from", "-").exits(2).says("only once")
	rdbtool(t, "dump", log, "--keys-from", list+".missing").exits(2).says("no such file")
	rdbtool(t, "dump", log, "--keys-from", rescued).exits(2).says("no list of names")
}
