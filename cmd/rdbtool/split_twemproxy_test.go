package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestSplitGivesEachServerWhatTwemproxyWould(t *testing.T) {
	t.Parallel()
	commands := noisyStrings(500, 5)
	for i := range 50 {
		commands = append(commands, []string{"RPUSH", fmt.Sprintf("cart:{user:%d}:%d", i%7, i), "x"})
	}
	path, _ := rdbOf(t, testserver.Redis72, commands)
	var servers []*testserver.Server
	for range 3 {
		servers = append(servers, testserver.Start(t, testserver.Redis72, testserver.Options{TCP: true}))
	}
	socket := filepath.Join(filepath.Dir(servers[0].Socket), "proxy")
	config := writeFile(t, scratch(t, "nutcracker.yml"), fmt.Appendf(nil, `main:
  listen: %s
  redis: true
  redis_db: 2
  hash_tag: "{}"
  servers:
   - %s:1 west
   - %s:3 east
   - %s:2 ../north
other:
  listen: %[1]s2
  servers:
   - %[2]s:1
`, socket, servers[0].Addr, servers[1].Addr, servers[2].Addr))
	testserver.StartTwemproxy(t, config, socket)
	proxy, err := testserver.Dial("unix", socket)
	succeed(t, err)
	_, err = proxy.DoAll(commands)
	succeed(t, err)
	succeed(t, proxy.Close())

	dir := scratch(t, "servers")
	args := []string{"split", path, "-o", dir, "--twemproxy", config}
	rdbtool(t, args...).exits(2).says("--pool", `"main" "other"`)
	rdbtool(t, append(args, "--pool", "other")...).exits(2).says("memcached")
	rdbtool(t, append(args, "--shards", "3")...).exits(2).says("only one")
	rdbtool(t, append(args, "--pool", "main")...).exits(1).says("only database 2", "--map-db 0=2")
	wantNothingBeside(t, dir)
	rdbtool(t, append(args, "--pool", "main", "--map-db", "0=2")...).exits(0).prints("east", servers[1].Addr)
	for i, name := range []string{"server-1-west.rdb", "server-2-east.rdb", "server-3-..-north.rdb"} {
		wantHeld(t, servers[i].State(), testserver.StateOf(t, testserver.Redis72, filepath.Join(dir, name)))
	}
}

func TestASplitForTwemproxyIsOneSource(t *testing.T) {
	t.Parallel()
	path, _ := rdbOf(t, testserver.Redis72, noisyStrings(50, 10))
	dir := scratch(t, "servers")
	config := writeFile(t, scratch(t, "pool.yml"), []byte("pool:\n  listen: 127.0.0.1:1\n  redis: true\n  servers:\n   - 127.0.0.1:2:1 a\n   - 127.0.0.1:3:1 b\n"))
	rdbtool(t, "split", path, "--twemproxy", config, "-o", dir).exits(0)
	rdbtool(t, "diff", dir, path).exits(0).says("50 the same")
	succeed(t, os.Remove(filepath.Join(dir, "server-2-b.rdb")))
	rdbtool(t, "check", dir).exits(1).says(`"server-2-b.rdb" is missing`)
}
