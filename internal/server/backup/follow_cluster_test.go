package backup

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// spread increments keys all over a cluster: each node takes those that are its own.
func spread(nodes []*testserver.Server, keys int) {
	var commands [][]string
	for i := range keys {
		commands = append(commands, []string{"INCR", "key:" + strconv.Itoa(i)})
	}
	for _, node := range nodes {
		node.Pipeline(commands)
	}
}

func TestFollowerKeepsUpWithACluster(t *testing.T) {
	t.Parallel()
	config := []string{noSyncDelay, "cluster-allow-replica-migration no", "repl-ping-replica-period 3600"}
	nodes, dir := testserver.StartCluster(t, testserver.Redis74, 3, config...), filepath.Join(t.TempDir(), "backup")
	spare, replica := testserver.StartClusterNode(t, nodes[0].Kind, 4, config...), testserver.StartClusterNode(t, nodes[0].Kind, 5, config...)
	spare.Meet(nodes...)
	replica.Meet(append(nodes, spare)...)
	spread(nodes, 100)
	r := follow(t, urlOf(nodes[1]), dir, FollowOptions{}).await("following", 3)
	check := func() {
		t.Helper()
		spread(nodes, 200)
		for i, node := range nodes {
			r.catchUp(node, filepath.Join(dir, shards.Name(i)))
			wantState(t, node.State(), node.Kind, filepath.Join(dir, shards.Name(i)))
		}
	}
	check()

	// The node in the URL dies, and its replica takes over.
	r.until("a replica", func() bool {
		return replica.Pipeline([][]string{{"CLUSTER", "REPLICATE", nodes[1].Do("CLUSTER", "MYID").Text}})[0].Err == ""
	})
	r.until("its sync", func() bool { return replica.Info("master_link_status") == "up" })
	for _, node := range append(nodes, spare) {
		r.until("word of the replica", func() bool { return strings.Contains(node.Do("CLUSTER", "NODES").Text, " slave ") })
	}
	spread(nodes, 10)
	nodes[1].Do("WAIT", "1", "0")
	nodes[1].Stop()
	replica.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	nodes[1] = replica
	r.await("shard-2: following "+replica.Addr, 1)
	r.until("the cluster", func() bool { return strings.Contains(replica.Do("CLUSTER", "INFO").Text, "cluster_state:ok") })
	check()
	wantSyncs(t, replica, 0, 1)

	// A new shard takes the lowest slot, which holds no key, and later gives it back.
	giveSlot := func(to *testserver.Server) {
		id := to.Do("CLUSTER", "MYID").Text
		for _, node := range append(nodes, spare) {
			testserver.Eventually(t, "the slot to move", func() bool { return node.Pipeline([][]string{{"CLUSTER", "SETSLOT", "0", "NODE", id}})[0].Err == "" })
		}
		to.Do("CLUSTER", "BUMPEPOCH")
	}
	giveSlot(spare)
	r.await("shard-4: following "+spare.Addr, 1).stop()
	giveSlot(nodes[0])
	r = follow(t, urlOf(nodes[2]), dir, FollowOptions{}).await("following", 3).await("shard-4 has no slots left", 1)
	check()
	r.stop()
	wantSyncs(t, nodes[0], 1, 1)
	if _, err := os.Stat(filepath.Join(dir, "shard-4")); err == nil {
		t.Error("the shard that is gone still passes for a part of the cluster")
	}
}
