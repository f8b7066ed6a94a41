package main

import (
	"bytes"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// clusterOptions returns the options of nodes that keep their ports and directories across restarts.
func clusterOptions(t *testing.T, n int) (options []testserver.Options, addresses []string) {
	t.Helper()
	var ports []string
	for range 2 * n {
		probe, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = probe.Close() }()
		ports = append(ports, strconv.Itoa(probe.Addr().(*net.TCPAddr).Port))
	}
	for pair := range slices.Chunk(ports, 2) {
		config := []string{"cluster-enabled yes", "port " + pair[0], "cluster-port " + pair[1]}
		options, addresses = append(options, testserver.Options{Dir: t.TempDir(), Config: config}), append(addresses, "127.0.0.1:"+pair[0])
	}
	return options, addresses
}

func startClusterNodes(t *testing.T, kind testserver.Kind, options []testserver.Options) (nodes []*testserver.Server) {
	t.Helper()
	for _, o := range options {
		nodes = append(nodes, testserver.Start(t, kind, o))
	}
	return nodes
}

func awaitClusterUp(t *testing.T, nodes []*testserver.Server) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for _, node := range nodes {
		for !strings.Contains(node.Do("CLUSTER", "INFO").Text, "cluster_state:ok") {
			if time.Now().After(deadline) {
				t.Fatalf("the cluster does not come up:\n%s", node.Output())
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func shardFiles(t *testing.T, dir string, want int) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*.rdb"))
	if err != nil || len(files) != want {
		t.Fatalf("the directory holds %q, want %d files (%v)", files, want, err)
	}
	return files
}

func TestSplitStartsAClusterAndMergesBack(t *testing.T) {
	t.Parallel() // it mostly waits
	const kind = testserver.Redis88
	single := testserver.Start(t, kind, testserver.Options{})
	single.DoAll(workload.Populate(kind, workload.All&^workload.Databases|workload.VectorSets))
	for i, name := range []string{"{user}:a", "{user}:b", "x{user}{y}", "{}user", "}{", "{"} {
		single.Do("SET", name, strconv.Itoa(i))
	}
	single.Do("SET", "large", strings.Repeat("\x00large", 1<<20))
	saved, want := single.Save(), single.State()

	options, addresses := clusterOptions(t, 3)
	nodes := startClusterNodes(t, kind, options)
	cli, err := kind.Program("cli")
	if err != nil {
		t.Fatal(err)
	}
	create := slices.Concat([]string{"--cluster", "create"}, addresses, []string{"--cluster-yes"})
	if output, err := exec.CommandContext(t.Context(), cli, create...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	awaitClusterUp(t, nodes)
	listed := writeFile(t, scratch(t, "nodes.txt"), []byte(nodes[1].Do("CLUSTER", "NODES").Text))
	for _, node := range nodes {
		node.Do("CLUSTER", "SAVECONFIG")
		node.Stop()
	}

	var files []string
	for _, how := range [][]string{{"--shards", "3"}, {"--nodes", listed}, {"--nodes", filepath.Join(options[2].Dir, "nodes.conf")}} {
		dir := scratch(t, "shards")
		rdbtool(t, "split", saved, "-o", dir, "--no-compression", how[0], how[1]).exits(0).prints("0-5460", "5461-10922", "10923-16383")
		earlier := files
		files = shardFiles(t, dir, 3)
		for i := range earlier {
			if !bytes.Equal(readFile(t, earlier[i]), readFile(t, files[i])) {
				t.Errorf("%s differs from %s", files[i], earlier[i])
			}
		}
	}
	for i, file := range files {
		if !strings.HasSuffix(file, strings.Replace(addresses[i], ":", "-", 1)+".rdb") {
			t.Errorf("%s is not named after %s", file, addresses[i])
		}
		writeFile(t, filepath.Join(options[i].Dir, "dump.rdb"), readFile(t, file))
	}
	nodes = startClusterNodes(t, kind, options)
	awaitClusterUp(t, nodes)

	// Reading a key of another node's slot would fail with MOVED.
	together, merge := &testserver.State{Functions: want.Functions}, []string{"convert"}
	for _, node := range nodes {
		state := node.State()
		if !slices.Equal(state.Functions, want.Functions) {
			t.Errorf("a node has the functions %q", state.Functions)
		}
		together.Keys, merge = append(together.Keys, state.Keys...), append(merge, node.Save())
	}
	if diff := testserver.Diff(want, together); diff != "" {
		t.Errorf("in the cluster: %s", diff)
	}
	merged := scratch(t, "merged.rdb")
	rdbtool(t, append(merge, "-o", merged)...).exits(0)
	if diff := testserver.Diff(want, testserver.StateOf(t, kind, merged)); diff != "" {
		t.Errorf("merged back: %s", diff)
	}
}

func TestSplitKeepsDatabasesOnlyForValkey9(t *testing.T) {
	log := writeAOF(t, "SET a 1", "SELECT 3", "SET b 2")
	dir := scratch(t, "shards")
	rdbtool(t, "split", log, "--shards", "1", "-o", dir).exits(1).says(`"b" is in database 3`, "--map-db")
	wantNothingBeside(t, dir)
	rdbtool(t, "split", log, "--shards", "1", "--map-db", "3=0", "--json", "-o", scratch(t, "mapped")).exits(0).
		prints(`{"file":"shard-1.rdb","slots":[{"first":0,"last":16383}],"keys":2}`)

	rdbtool(t, "split", log, "--shards", "1", "--target", "valkey-9.1", "-o", dir).exits(0)
	options, _ := clusterOptions(t, 1)
	options[0].Load, options[0].Config = shardFiles(t, dir, 1)[0], append(options[0].Config, "cluster-databases 16")
	node := testserver.Start(t, testserver.Valkey9, options[0])
	if keys := node.DoAll([][]string{{"SELECT", "3"}, {"DBSIZE"}})[1].Int; keys != 1 {
		t.Errorf("database 3 holds %d keys", keys)
	}
}

func TestSplitRefusesAndLeavesNothing(t *testing.T) {
	log := writeAOF(t, "SET a 1", "HSET h f v", "HPEXPIREAT h 4102444800000 FIELDS 1 f")
	partial := writeFile(t, scratch(t, "nodes.conf"), []byte(strings.Repeat("a", 40)+" :0@0 myself,master - 0 0 0 connected 0-100\n"))
	for _, test := range []struct {
		args []string
		code int
		says string
	}{
		{nil, 2, "either --shards N or --nodes FILE"},
		{[]string{"--shards", "2", "--nodes", partial}, 2, "either"},
		{[]string{"--shards", "0"}, 2, "from 1 to 1000"},
		{[]string{"--nodes", log}, 2, "line 1"},
		{[]string{"--nodes", partial}, 1, `"a" is in slot 15495`},
		{[]string{"--shards", "2", log}, 1, "--on-conflict"},
		{[]string{"--shards", "2", "--target", "redis-7.2"}, 1, `hash field TTLs: 1 key, "h"`},
	} {
		dir := scratch(t, "shards")
		rdbtool(t, append([]string{"split", log, "-o", dir}, test.args...)...).exits(test.code).says(test.says)
		wantNothingBeside(t, dir)
	}
}
