package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// fillCluster sets the keys key:0 and so on, each on the node that takes it.
func fillCluster(nodes []*testserver.Server, keys int) {
	for _, node := range nodes {
		node.Pipeline(noisyStrings(keys, 4))
	}
}

// wantClusterRefused checks each way to copy out of and into a cluster.
func wantClusterRefused(t *testing.T, node *testserver.Server, why string) {
	t.Helper()
	dir := scratch(t, "shards")
	rdbtool(t, "backup", urlOf(node), "-o", dir).exits(1).says(why)
	rdbtool(t, "backup", urlOf(node), "-o", dir, "--scan").exits(1).says(why)
	wantNothingBeside(t, dir)
	rdbtool(t, "restore", writeAOF(t, "SET k v"), urlOf(node)).exits(1).says(why, "Nothing was written")
}

func wantShardsBackedUp(t *testing.T, nodes []*testserver.Server, dir string) {
	t.Helper()
	for i, node := range nodes {
		wantBackedUp(t, node.State(), node.Kind, filepath.Join(dir, "shard-"+strconv.Itoa(i+1)+".rdb"))
	}
}

func TestClusterWithUnownedSlotsIsRefused(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartCluster(t, testserver.Redis72, 2, syncAtOnce)
	nodes[0].Do("CLUSTER", "FORGET", nodes[1].Do("CLUSTER", "MYID").Text)
	wantClusterRefused(t, nodes[0], "no owner for slots 8192 to 16383")
}

func TestClusterInAtomicMigrationIsRefused(t *testing.T) {
	t.Parallel()
	for kind, right := range map[testserver.Kind]string{testserver.Valkey9: "+cluster|getslotmigrations", testserver.Redis88: "+cluster|info"} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			nodes := testserver.StartCluster(t, kind, 2, syncAtOnce, "user copier on >pw +info +psync +replconf +cluster|slots +cluster|nodes")
			donor, taker := nodes[0], nodes[1]
			fillCluster(nodes, 90)
			cancel := []string{"CLUSTER", "CANCELSLOTMIGRATIONS"}
			if kind.IsValkey() {
				donor.Do("DEBUG", "SLOTMIGRATION", "PREVENT-PAUSE", "1")
				donor.Do("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", "0", "4000", "NODE", taker.Do("CLUSTER", "MYID").Text)
			} else {
				taker.Do("DEBUG", "ASM-FAILPOINT", "import-main-channel", "wait-stream-eof") // it starts again and again
				taker.Do("CLUSTER", "MIGRATION", "IMPORT", "0", "4000")
				cancel = []string{"CLUSTER", "MIGRATION", "CANCEL", "ALL"}
			}
			wantClusterRefused(t, donor, "slots are moving")

			taker.Pipeline([][]string{cancel})
			donor.Do(cancel...)
			url, dir := "redis://copier:pw@"+donor.Addr, scratch(t, "shards")
			rdbtool(t, "backup", url, "-o", dir).exits(2).says("ACL SETUSER USER " + right)
			for _, node := range nodes {
				node.Do("ACL", "SETUSER", "copier", right)
			}
			testserver.Eventually(t, "a backup after the move", func() bool { return rdbtool(t, "backup", url, "-o", dir).code == 0 })
			wantShardsBackedUp(t, nodes, dir)
		})
	}
}

func TestShardWithAnotherShardsKeyIsRefused(t *testing.T) {
	t.Parallel()
	nodes, dir := testserver.StartCluster(t, testserver.Redis72, 2, syncAtOnce), scratch(t, "shards")
	slot := nodes[0].Do("CLUSTER", "KEYSLOT", "b").Text
	nodes[0].Do("SET", "b", "new")
	nodes[1].DoAll([][]string{
		{"CLUSTER", "SETSLOT", slot, "IMPORTING", nodes[0].Do("CLUSTER", "MYID").Text}, {"ASKING"}, {"SET", "b", "old"}, {"CLUSTER", "SETSLOT", slot, "STABLE"},
	})
	rdbtool(t, "backup", urlOf(nodes[0]), "-o", dir).exits(1).says(nodes[1].Addr, "slots that it does not serve")
	wantNothingBeside(t, dir)
}

// keptBeside returns the one other name in the directory of path, or "".
func keptBeside(t *testing.T, path string) (kept string) {
	t.Helper()
	path = filepath.Clean(path)
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil || len(entries) > 2 {
		t.Fatalf("beside %s: %v: %v", path, entries, err)
	}
	for _, e := range entries {
		if e.Name() != filepath.Base(path) {
			kept = filepath.Join(filepath.Dir(path), e.Name())
		}
	}
	return kept
}

func TestForcedBackupKeepsAPreviousOneWithFarMoreKeys(t *testing.T) {
	t.Parallel()
	server := startEmpty(t, syncAtOnce)
	for name, loss := range map[string][][]string{
		"x.rdb": {{"FLUSHALL"}}, "x.rdb.zst": {{"FLUSHALL"}}, "x.aof": {{"SELECT", "3"}, {"FLUSHDB"}}, "x/": {{"SELECT", "0"}, {"FLUSHDB"}},
	} {
		path := scratch(t, name)
		backUp := func() outcome { return rdbtool(t, "backup", urlOf(server), "-o", path, "--force").exits(0) }
		for db, keys := range map[string]int{"0": 300, "3": 100, "5": 3} {
			server.Do("SELECT", db)
			server.DoAll(noisyStrings(keys, 4))
		}
		backUp()
		server.DoAll([][]string{{"SELECT", "5"}, {"FLUSHDB"}})
		backUp()
		if keptBeside(t, path) != "" {
			t.Errorf("%s was kept for the loss of 3 keys", name)
		}
		before := server.State()
		server.DoAll(loss)
		said, kept := backUp(), keptBeside(t, path)
		said.says("previous backup is kept as " + strconv.Quote(kept))
		backUp() // and the next night's leaves it alone
		for backup, want := range map[string]*testserver.State{keptBeside(t, path): before, path: server.State()} {
			if strings.HasSuffix(backup, ".zst") {
				plain := scratch(t, "plain.rdb")
				rdbtool(t, "convert", backup, "-o", plain).exits(0)
				backup = plain
			}
			wantBackedUp(t, want, server.Kind, backup)
		}
	}
	damaged := writeFile(t, scratch(t, "x.rdb"), []byte("REDIS0011\x00\x01k"))
	rdbtool(t, "backup", urlOf(server), "-o", damaged, "--force").exits(0).says("is kept as", "cannot be counted")
}

func TestForcedBackupKeepsThePreviousOneForAFlushedShard(t *testing.T) {
	t.Parallel()
	nodes, dir := testserver.StartCluster(t, testserver.Redis72, 3, syncAtOnce), scratch(t, "shards")
	backUp := func() outcome { return rdbtool(t, "backup", urlOf(nodes[0]), "-o", dir, "--force").exits(0) }
	fillCluster(nodes, 20)
	backUp()
	fillCluster(nodes, 30)
	backUp()
	if keptBeside(t, dir) != "" {
		t.Error("a smaller backup was kept")
	}
	before := nodes[1].State()
	nodes[1].Do("FLUSHALL")
	backUp().says("is kept as", "slots of shard-2.rdb")
	wantShardsBackedUp(t, nodes, dir)
	wantBackedUp(t, before, nodes[1].Kind, filepath.Join(keptBeside(t, dir), "shard-2.rdb"))
}

func TestBackupWithoutAChecksumIsNotCalledVerified(t *testing.T) {
	t.Parallel()
	server := startEmpty(t, syncAtOnce, "rdbchecksum no")
	server.Do("SET", "k", "v")
	for _, name := range []string{"x.rdb", "x.aof"} {
		o := rdbtool(t, "backup", urlOf(server), "-o", scratch(t, name)).exits(0).says("Every value was decoded", "rdbchecksum no")
		if strings.Contains(o.stderr, "verified") {
			t.Error(o.stderr)
		}
	}
}

func TestReplicaThatASentinelNamesIsRefused(t *testing.T) {
	t.Parallel()
	options := testserver.Options{TCP: true, Config: []string{syncAtOnce}}
	former, primary := testserver.Start(t, testserver.Redis74, options), testserver.Start(t, testserver.Redis74, options)
	stale, _ := testserver.StartSentinel(t, former)
	current, _ := testserver.StartSentinel(t, primary)
	former.Do("REPLICAOF", "127.0.0.1", primary.Port())
	path := scratch(t, "x.rdb")
	rdbtool(t, "backup", "redis+sentinel://"+stale+"/main", "-o", path).exits(1).says("is a replica of " + primary.Addr)
	rdbtool(t, "backup", "redis+sentinel://"+stale+","+current+"/main", "-o", path).exits(0).says("from " + primary.Addr)
}
