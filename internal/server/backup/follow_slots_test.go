package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	cmdtable "github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// wantLoadedQuietly requires that a lone server loads from dir what a node holds, and complains of nothing.
func wantLoadedQuietly(t *testing.T, node *testserver.Server, dir string) {
	t.Helper()
	lone := testserver.Start(t, node.Kind, testserver.Options{Load: dir})
	if diff := testserver.Diff(node.State().WithoutBookkeeping(), lone.State().WithoutBookkeeping()); diff != "" {
		t.Errorf("%s: %s", dir, diff)
	}
	if said := lone.Output(); strings.Contains(said, "CRITICAL") {
		t.Errorf("%s: the server says:\n%s", dir, said)
	}
}

func TestShardsAreRightOnALoneServerAfterAnAtomicMigration(t *testing.T) {
	t.Parallel()
	for _, kind := range []testserver.Kind{testserver.Valkey9, testserver.Redis88} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			nodes, dir := testserver.StartCluster(t, kind, 2, noSyncDelay), filepath.Join(t.TempDir(), "backup")
			donor, taker := nodes[0], nodes[1]
			spread(nodes, 100) // some keys are in the base, and some only in commands
			r := follow(t, urlOf(donor), dir, FollowOptions{}).await("following", 2)
			spread(nodes, 200)
			had, all := donor.Do("DBSIZE").Int, int64(200)
			if kind.IsValkey() {
				donor.Do("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", "0", "4000", "NODE", taker.Do("CLUSTER", "MYID").Text)
			} else {
				taker.Do("CLUSTER", "MIGRATION", "IMPORT", "0", "4000")
			}
			r.until("the migration", func() bool {
				left := donor.Do("DBSIZE").Int
				return left < had && left+taker.Do("DBSIZE").Int == all
			})
			spread(nodes, 250)
			for i, node := range nodes {
				r.catchUp(node, filepath.Join(dir, shards.Name(i)))
			}
			r.stop()
			for i, node := range nodes {
				wantLoadedQuietly(t, node, filepath.Join(dir, shards.Name(i)))
			}
		})
	}
}

func TestFollowerStartsDuringASlotImport(t *testing.T) {
	t.Parallel()
	nodes, dir := testserver.StartCluster(t, testserver.Valkey9, 2, noSyncDelay), filepath.Join(t.TempDir(), "backup")
	donor, taker := nodes[0], nodes[1]
	spread(nodes, 100)
	own := taker.Do("DBSIZE").Int
	donor.Do("DEBUG", "SLOTMIGRATION", "PREVENT-PAUSE", "1")
	donor.Do("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", "0", "4000", "NODE", taker.Do("CLUSTER", "MYID").Text)
	testserver.Eventually(t, "the import", func() bool {
		return slices.ContainsFunc(donor.Do("CLUSTER", "GETSLOTMIGRATIONS").Array, func(job testserver.Reply) bool {
			return job.Field("state").Text == "waiting-to-pause"
		})
	})
	r := follow(t, urlOf(donor), dir, FollowOptions{}).await("following", 2)
	donor.Do("DEBUG", "SLOTMIGRATION", "PREVENT-PAUSE", "0")
	r.until("the migration", func() bool {
		got := taker.Do("DBSIZE").Int
		return got > own && got+donor.Do("DBSIZE").Int == 100
	})
	for i, node := range nodes {
		r.catchUp(node, filepath.Join(dir, shards.Name(i)))
	}
	r.stop()
	for i, node := range nodes {
		wantLoadedQuietly(t, node, filepath.Join(dir, shards.Name(i)))
	}
}

func TestFollowerNeverRetiresALiveShard(t *testing.T) {
	t.Parallel()
	nodes, dir := testserver.StartCluster(t, testserver.Redis72, 2, noSyncDelay), filepath.Join(t.TempDir(), "backup")
	spread(nodes, 20)
	r := follow(t, urlOf(nodes[0]), dir, FollowOptions{}).await("following", 2)
	seed, err := endpointOf(t, urlOf(nodes[0])).Node(t.Context())
	noErrors(t, err)
	layout, err := seed.Shards(t.Context())
	noErrors(t, err)

	// A view that has not heard of the second shard does not count against the word of a primary.
	c := &clusterFollower{members: [][]string{layout[0].IDs, layout[1].IDs, {"gone"}}}
	if kept := c.overlooked(t.Context(), layout[:1]); !slices.Equal(kept, []int{1}) {
		t.Errorf("kept %v", kept)
	}

	ids := []string{nodes[0].Do("CLUSTER", "MYID").Text, nodes[1].Do("CLUSTER", "MYID").Text}
	nodes[0].Do("CONFIG", "SET", "cluster-require-full-coverage", "no")
	nodes[1].Do("CONFIG", "SET", "cluster-require-full-coverage", "no")
	nodes[0].Do("CLUSTER", "FORGET", ids[1])
	nodes[1].Pipeline([][]string{{"CLUSTER", "FORGET", ids[0]}})
	r.await("knows no owner", 1)
	spread(nodes, 40)
	shard := filepath.Join(dir, shards.Name(1))
	r.catchUp(nodes[1], shard)
	r.stop()
	wantState(t, nodes[1].State(), nodes[1].Kind, shard)
	if err := follow(t, urlOf(nodes[0]), dir, FollowOptions{}).result(); !errors.Is(err, live.ErrUncovered) {
		t.Errorf("a start on such a node: %v", err)
	}
	if _, err := os.Stat(shard); err != nil {
		t.Error(err)
	}
}

// No server that tests can run sends OPINFO, so the stream is made here, and a server judges the result.
func TestCommandsWithNoDataAreLeftOut(t *testing.T) {
	t.Parallel()
	record := func(commands ...string) (dir, said string) {
		var stream []byte
		for _, command := range commands {
			stream = aof.AppendCommand(stream, strings.Fields(command)...)
		}
		dir = t.TempDir()
		store, err := aof.OpenStore(dir, aof.StoreOptions{})
		table, tableErr := cmdtable.NewTable(nil)
		noErrors(t, err, tableErr)
		r := recorder{store: store, logged: &tail{}, progress: &progress{}, dir: dir, table: table, unknown: map[string]bool{}}
		r.report = func(format string, args ...any) { said += fmt.Sprintf(format+"\n", args...) }
		if err := r.record(t.Context(), bytes.NewReader(stream), replica.Position{ID: strings.Repeat("a", 40)}); !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		noErrors(t, store.Close())
		return dir, said
	}
	want := testserver.Start(t, testserver.Redis72, testserver.Options{})
	want.Do("MSET", "{x}b", "2", "c", "3")
	dir, said := record("SELECT 0", "opinfo 1", "SET {x}a 1", "MULTI", "OPINFO 2", "CLUSTER FLUSHSLOT 16287 ASYNC", "SET {x}b 2", "EXEC",
		"CLUSTER SETSLOT 1 STABLE", "cluster syncslots finish", "SET c 3")
	wantLoadedQuietly(t, want, dir)
	if said != "" {
		t.Errorf("the follower said %q", said)
	}
	if _, said := record("wipe a", "WIPE b"); strings.Count(said, `unknown command "WIPE"`) != 1 {
		t.Errorf("the follower said %q", said)
	}
}
