package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// awaitAnnounced waits until every node has heard a text.
func awaitAnnounced(t *testing.T, nodes []*testserver.Server, text string) {
	t.Helper()
	for _, node := range nodes {
		testserver.Eventually(t, text+" to be announced", func() bool { return strings.Contains(node.Do("CLUSTER", "NODES").Text, text) })
	}
}

func TestClusterBehindPortForwards(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartCluster(t, testserver.Redis72, 2, syncAtOnce)
	var announced []string
	for _, node := range nodes {
		node.Pipeline(noisyStrings(100, 10))
		closed := testserver.FreePort(t)
		node.Do("CONFIG", "SET", "cluster-announce-port", closed)
		announced = append(announced, "127.0.0.1:"+closed)
		awaitAnnounced(t, nodes, closed+"@")
	}
	mapTo := func(first, second *testserver.Server, args ...string) outcome {
		return rdbtool(t, append(args, "--map-address", announced[0]+"="+first.Addr, "--map-address", announced[1]+"="+second.Addr)...)
	}
	url, dir, want := "redis://"+nodes[0].Addr, scratch(t, "shards"), stateOfCluster(nodes)
	rdbtool(t, "backup", url, "-o", dir).exits(2).says("--map-address " + announced[0] + "=HOST:PORT")
	mapTo(nodes[1], nodes[0], "backup", url, "-o", dir).exits(2).says("should lead to the cluster's node")
	mapTo(nodes[0], nodes[0], "backup", url, "-o", dir).exits(2).says("should lead to the cluster's node")
	mapTo(nodes[0], nodes[0], "backup", url, "--follow", "-o", scratch(t, "follower")).exits(2).says("should lead to the cluster's node")
	mapTo(nodes[0], nodes[1], "backup", url, "-o", dir).exits(0)

	for _, node := range nodes {
		node.Do("FLUSHALL")
	}
	shards, _ := filepath.Glob(filepath.Join(dir, "*.rdb"))
	mapTo(nodes[0], nodes[1], slices.Concat([]string{"restore"}, shards, []string{url})...).exits(0)
	wantHeld(t, want, stateOfCluster(nodes))
	rdbtool(t, "backup", url, "-o", dir, "--map-address", "a:1").exits(2).says("the announced address, =, and the reachable one")
}

func TestAnnouncedHostnameServesWhereTheAddressDoesNot(t *testing.T) {
	t.Parallel()
	// The servers listen on 127.0.0.1 alone. A cluster of one node needs no bus.
	node := testserver.StartCluster(t, testserver.Redis72, 1, "cluster-announce-ip 127.0.0.2")[0]
	log, url := writeAOF(t, "SET a 1"), "redis://"+node.Addr
	rdbtool(t, "restore", log, url).exits(2).says("127.0.0.2", "--map-address")
	rdbtool(t, "restore", log, url, "--map-address", "127.0.0.2=127.0.0.1", "--dry-run").exits(0)
	node.Do("CONFIG", "SET", "cluster-announce-hostname", "localhost")
	rdbtool(t, "restore", log, url).exits(0)
	if got := node.Do("GET", "a").Text; got != "1" {
		t.Errorf("the key is %q", got)
	}
}

func TestSentinelBehindAPortForward(t *testing.T) {
	t.Parallel()
	gone := testserver.Start(t, testserver.Redis72, testserver.Options{TCP: true})
	sentinel, _ := testserver.StartSentinel(t, gone)
	gone.Stop()
	primary := testserver.Start(t, testserver.Redis72, testserver.Options{TCP: true})
	log, url := writeAOF(t, "SET a 1"), "redis+sentinel://"+sentinel+"/main"
	rdbtool(t, "restore", log, url).exits(2).says("--map-address " + gone.Addr)
	rdbtool(t, "restore", log, url, "--map-address", gone.Addr+"="+primary.Addr).exits(0).says(primary.Addr)
	if got := primary.Do("GET", "a").Text; got != "1" {
		t.Errorf("the key is %q", got)
	}
}

func TestCommandsUnderPrivateNames(t *testing.T) {
	t.Parallel()
	var config, flags []string
	for _, name := range []string{"PSYNC", "REPLCONF", "AUTH", "RESTORE", "MSETNX"} {
		config, flags = append(config, "rename-command "+name+" my-"+name), append(flags, "--rename-command", "my-"+name+"="+strings.ToLower(name))
	}
	server := startEmpty(t, append(config, syncAtOnce, "user ann on >pw ~* +@all")...)
	server.DoAll([][]string{{"SET", "RESTORE", "*1\r\n$7\r\nRESTORE\r\n"}, {"RPUSH", "list", "a"}})
	want, path, url := server.State(), scratch(t, "dump.rdb"), "unix://ann:pw@"+server.Socket
	rdbtool(t, "backup", urlOf(server), "-o", path).says("forbids replication")
	rdbtool(t, append([]string{"backup", url, "-o", path}, flags...)...).exits(0)
	server.Do("FLUSHALL")
	if o := rdbtool(t, append([]string{"restore", path, url}, flags...)...).exits(0); strings.Contains(o.stderr, "plain commands") {
		t.Errorf("RESTORE was not used: %s", o.stderr)
	}
	wantHeld(t, want, server.State())

	// The names may be those of the server that wrote the source, and not of this one.
	plain := startEmpty(t, "user ann on >pw ~* +@all")
	rdbtool(t, append([]string{"restore", writeAOF(t, "PUT a 1 PXAT 99999999999999"), "unix://ann:pw@" + plain.Socket, "--rename-command", "PUT=SET"}, flags...)...).exits(0).says("Restored 1 key")
}
