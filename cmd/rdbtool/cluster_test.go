package main

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A cluster is three real primaries.
type cluster struct {
	*testing.T
	nodes []*testserver.Server
}

const withAOF = "appendonly yes"

func startCluster(t *testing.T, kind testserver.Kind, config ...string) cluster {
	t.Helper()
	return cluster{t, testserver.StartCluster(t, kind, 3, append(config, syncAtOnce)...)}
}

func (c cluster) url() string { return "redis://" + c.nodes[1].Addr }

// do runs each command of a text on the node that takes it, or on all if it has no key.
func (c cluster) do(text string) {
	c.Helper()
	commands := lines(text)
	taken := make([]bool, len(commands))
	for _, node := range c.nodes {
		for i, reply := range node.Pipeline(commands) {
			taken[i] = taken[i] || reply.Err == ""
		}
	}
	if i := slices.Index(taken, false); i >= 0 {
		c.Fatalf("no node takes %q", commands[i])
	}
}

func (c cluster) state() *testserver.State { return withoutOwnKeys(stateOfCluster(c.nodes)) }

// addReplica gives a shard one, and waits until it has the data.
func (c cluster) addReplica(shard int) *testserver.Server {
	c.Helper()
	replica := testserver.StartClusterNode(c.T, c.nodes[0].Kind, 10+shard, syncAtOnce)
	replica.Meet(c.nodes...)
	id := c.nodes[shard].Do("CLUSTER", "MYID").Text
	testserver.Eventually(c.T, "the replica to know its primary", func() bool { return replica.Pipeline([][]string{{"CLUSTER", "REPLICATE", id}})[0].Err == "" })
	testserver.Eventually(c.T, "the replica to sync", func() bool {
		return replica.Info("master_link_status") == "up" && strings.Contains(replica.Do("CLUSTER", "INFO").Text, "cluster_state:ok")
	})
	return replica
}

// awaitFollower waits until a follower's directory has all that the cluster holds.
func (c cluster) awaitFollower(dir string) {
	c.Helper()
	key := "rdbtool-test:" + rand.Text()
	for _, tag := range []string{"{b}", "{c}", "{a}"} {
		c.do("SET " + key + tag + " 1; DEL " + key + tag)
		testserver.Eventually(c.T, "the follower", func() bool {
			return strings.Count(rdbtool(c.T, "aof", "log", dir, "--key", key+tag).stdout, key) == 2
		})
	}
}

// stateOfShards returns what servers load from the RDBs of a directory.
func stateOfShards(t *testing.T, kind testserver.Kind, dir string) *testserver.State {
	t.Helper()
	var nodes []*testserver.Server
	for i := range 3 {
		nodes = append(nodes, testserver.Start(t, kind, testserver.Options{Load: filepath.Join(dir, "shard-"+strconv.Itoa(i+1)+".rdb")}))
		defer nodes[i].Stop()
	}
	return withoutOwnKeys(stateOfCluster(nodes))
}

// wantOneSource runs each command on a source that holds the cluster's data.
func (c cluster) wantOneSource(source string, flags ...string) {
	c.Helper()
	t, kind, want := c.T, c.nodes[0].Kind, stateOfCluster(c.nodes)
	run := func(args ...string) outcome { return rdbtool(t, append(args, flags...)...).exits(0) }
	whole, compact, resharded := scratch(t, "whole.rdb"), scratch(t, "compact.aof"), scratch(t, "resharded")
	run("convert", source, "-o", whole)
	single := testserver.Start(t, kind, testserver.Options{Load: whole})
	wantHeld(t, want, single.State())
	run("digest", source).prints(single.Digest())
	run("check", source).prints(": OK (3 shards")
	run("inspect", source, "--json").prints(`"keys":` + strconv.Itoa(len(want.Keys)))
	run("get", source, "user:7").prints("name-7")
	run("diff", source, single.Save()).says("No differences")
	run("aof", "rewrite", source, "-o", compact)
	wantHeld(t, want, testserver.StateOf(t, kind, compact))
	run("split", source, "--shards", "2", "-o", resharded)
	rdbtool(t, "diff", resharded, whole).exits(0)
	rdbtoolWith(t, strings.NewReader(run("dump", source).stdout), "diff", "-", whole).exits(0)
	single.DoAll(lines("FLUSHALL; FUNCTION FLUSH"))
	run("restore", source, urlOf(single))
	wantHeld(t, want, single.State())
}

func (c cluster) fill() {
	c.do("1..60 HSET user:# name name-# & SET session:# x PXAT 4102444800000; RPUSH queue a b")
	for _, node := range c.nodes {
		node.Do("FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return 1 end)")
	}
}

// wantRefusedByAll checks that no command takes a source.
func wantRefusedByAll(t *testing.T, source, why string) {
	t.Helper()
	out := scratch(t, "out")
	for _, args := range [][]string{
		{"check"}, {"inspect"}, {"dump"}, {"digest"}, {"get", "user:7"}, {"diff", source}, {"convert", "-o", out}, {"split", "--shards", "2", "-o", out},
		{"restore", "unix://" + out}, {"salvage", "-o", out + ".rdb"},
	} {
		rdbtool(t, slices.Insert(args, 1, source)...).exits(1).says(why)
	}
	wantNothingBeside(t, out)
}

func TestAClusterBackupIsOneSource(t *testing.T) {
	t.Parallel()
	c, dir, older := startCluster(t, testserver.Redis74), scratch(t, "shards"), scratch(t, "older")
	rdbtool(t, "backup", c.url(), "-o", older, "--compress", "zstd").exits(0)
	c.fill()
	rdbtool(t, "backup", c.url(), "-o", dir, "--compress", "gzip").exits(0).says("shard-3.rdb.gz")
	rdbtool(t, "backup", c.url(), "-o", dir, "--compress", "zstd").exits(2).says("--force")
	rdbtool(t, "backup", c.url(), "-o", dir, "--compress", "zstd", "--force").exits(0)
	c.wantOneSource(dir)
	c.wantOneSource(c.url(), "--scan")
	rdbtool(t, "diff", c.url(), dir).exits(0)
	rdbtool(t, "aof", "log", dir).exits(1).says("only an AOF")
	rdbtool(t, "salvage", dir, "-o", scratch(t, "x.rdb")).exits(1).says("one at a time", "shard-1.rdb.zst")

	archive := scratch(t, "shards.tar")
	if out, err := shell(t, `tar -cf "$1" -C "$2" shards`, archive, filepath.Dir(dir)).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	rdbtool(t, "diff", archive, dir).exits(0).says("122 the same")

	users := scratch(t, "users")
	rdbtool(t, "backup", c.url(), "-o", users, "--match", "user:*").exits(0)
	want := c.state()
	want.Keys = slices.DeleteFunc(want.Keys, func(k testserver.Key) bool { return !strings.HasPrefix(string(k.Name), "user:") })
	wantHeld(t, want, stateOfShards(t, testserver.Redis74, users))
	rdbtool(t, "check", users).exits(0).prints("3 shards, 60 keys")

	last := filepath.Join(dir, "shard-3.rdb.zst")
	own := readFile(t, last)
	writeFile(t, last, own[:len(own)-9])
	rdbtool(t, "check", dir).exits(1).prints("DAMAGED").says("shard-3.rdb.zst")
	for _, other := range []string{filepath.Join(older, "shard-3.rdb.zst"), filepath.Join(dir, "shard-1.rdb.zst")} {
		writeFile(t, last, readFile(t, other))
		rdbtool(t, "digest", dir).exits(1).says("another backup or another shard")
	}
	succeed(t, os.Remove(last))
	wantRefusedByAll(t, dir, `"shard-3.rdb.zst" is missing`)
	writeFile(t, last, own)
	writeFile(t, filepath.Join(dir, "shard-4.rdb.zst"), own)
	wantRefusedByAll(t, dir, `"shard-4.rdb.zst" is not one of its 3 shards`)
	succeed(t, os.Remove(filepath.Join(dir, "shards.json")))
	rdbtool(t, "check", dir).exits(1).says("no shards.json", "both have keys of slot")
	succeed(t, os.Remove(filepath.Join(dir, "shard-4.rdb.zst")))
	rdbtool(t, "check", dir).exits(1).says("no shards.json", "of the 16,384 slots")

	// With keys in every slot, the files themselves show that they are all.
	full, named := scratch(t, "full"), map[int]bool{}
	var commands [][]string
	for i := 0; len(named) < checksum.Slots; i++ {
		if slot := checksum.Slot([]byte(strconv.Itoa(i))); !named[slot] {
			named[slot], commands = true, append(commands, []string{"SET", strconv.Itoa(i), "x"})
		}
	}
	for _, node := range c.nodes {
		node.Pipeline(commands)
	}
	rdbtool(t, "backup", c.url(), "-o", full, "--compress", "gzip").exits(0)
	succeed(t, os.Remove(filepath.Join(full, "shards.json")))
	rdbtool(t, "diff", full, c.url()).exits(0).says("16,506 the same")
	succeed(t, os.Remove(filepath.Join(full, "shard-3.rdb.gz")))
	rdbtool(t, "digest", full).exits(1).says("of the 16,384 slots")
}

func TestAClusterFollowersDirectoryIsOneSource(t *testing.T) {
	t.Parallel()
	c, dir := startCluster(t, testserver.Valkey9), scratch(t, "backup")
	stop := startFollower(t, c.url(), "-o", dir)
	c.awaitFollower(dir)
	c.fill()
	c.awaitFollower(dir)
	c.wantOneSource(dir)
	rdbtool(t, "get", dir, "user:7", "--history").exits(0).prints("HSET user:7")
	rdbtool(t, "aof", "log", dir, "--key", "queue", "--json").exits(0).prints(`"shard":"shard-3"`)
	rdbtool(t, "aof", "repair", dir).exits(0).prints("shard-1", "shard-3")

	want, before := c.state(), scratch(t, "before.rdb")
	c.nodes[0].Do("FLUSHALL")
	c.nodes[2].Do("FLUSHALL")
	c.awaitFollower(dir)
	stop(os.Interrupt)
	rdbtool(t, "inspect", dir, "--json").exits(0).prints("aof repair " + dir + " --undo-flush -o")
	rdbtool(t, "convert", dir, "--before", "flush", "-o", before).exits(0)
	wantHeld(t, want, testserver.StateOf(t, testserver.Valkey9, before))
	rdbtool(t, "dump", dir, "--before", "5").exits(1).says("each shard numbers its own commands")

	first, last := filepath.Join(dir, "shard-1"), filepath.Join(dir, "shard-3")
	rdbtool(t, "aof", "repair", first, last, "--undo-flush").exits(1).says("has 3 shards")

	// An older release leaves no list and no IDs, and a follower goes on there.
	older := scratch(t, "older")
	succeed(t, os.CopyFS(older, os.DirFS(dir)))
	succeed(t, os.Remove(filepath.Join(older, "shards.json")))
	for i := range 3 {
		writeFile(t, filepath.Join(older, "shard-"+strconv.Itoa(i+1), ".rdbtool-follow"), nil)
	}
	rdbtool(t, "diff", older, dir).exits(0)
	stop = startFollower(t, c.url(), "-o", older)
	c.do("1..9 SET later:# x")
	c.awaitFollower(older)
	stop(os.Interrupt)
	rdbtool(t, "diff", older, c.url()).exits(0)

	succeed(t, os.RemoveAll(last))
	wantRefusedByAll(t, dir, `"shard-3" is missing`)
	rdbtool(t, "aof", "repair", dir, "--undo-flush").exits(1).says(`"shard-3" is missing`)
	succeed(t, os.CopyFS(last, os.DirFS(first)))
	rdbtool(t, "dump", dir).exits(1).says("another backup or another shard")
	succeed(t, os.RemoveAll(last))
	succeed(t, os.Remove(filepath.Join(dir, "shards.json"))) // as an older release leaves it
	rdbtool(t, "dump", dir).exits(1).says(`"shard-3" is missing`)
}

// fullSyncs counts those that a server has given.
func fullSyncs(server *testserver.Server) string { return server.Info("sync_full") }

func TestAClusterIsBackedUpFromItsReplicas(t *testing.T) {
	t.Parallel()
	c, dir := startCluster(t, testserver.Redis72), scratch(t, "shards")
	replicas := []*testserver.Server{c.addReplica(0), c.addReplica(1)}
	rdbtool(t, "backup", c.url(), "-o", dir, "--from-replicas").exits(1).says(c.nodes[2].Addr, "no replica that is up to date")
	wantNothingBeside(t, dir)
	replicas = append(replicas, c.addReplica(2))
	c.fill()
	for _, way := range []string{"--scan", "--scan=false"} {
		rdbtool(t, "backup", c.url(), "-o", dir, "--force", "--from-replicas", way).exits(0).says(replicas[0].Addr, replicas[1].Addr, replicas[2].Addr)
		wantHeld(t, c.state(), stateOfShards(t, testserver.Redis72, dir))
	}
	followed := scratch(t, "backup")
	stop := startFollower(t, c.url(), "-o", followed, "--from-replicas")
	c.do("1..20 SET later:# x")
	c.awaitFollower(followed)
	stop(os.Interrupt)
	rdbtool(t, "diff", followed, c.url(), "--from-replicas").exits(0).says("142 the same")
	for _, primary := range c.nodes {
		if syncs, scans := fullSyncs(primary), primary.Do("INFO", "commandstats").Text; syncs != "1" || strings.Contains(scans, "cmdstat_dump") {
			t.Errorf("the primary %s gave %s full syncs, of which one is its replica's, and ran:\n%s", primary.Addr, syncs, scans)
		}
	}
}
