package backup

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

func newJob(t *testing.T, url string, scan bool) *Job {
	t.Helper()
	j, err := NewJob(t.Context(), endpointOf(t, url))
	noErrors(t, err)
	j.Scan = scan
	return j
}

// toFile fails the test if an error leaves anything behind.
func toFile(t *testing.T, j *Job) (string, RDB, error) {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "backup.rdb")
	out, err := storage.NewFile(t.Context(), storage.Place{Path: path})
	noErrors(t, err)
	s, err := j.WriteFile(t.Context(), out)
	if left, _ := os.ReadDir(dir); err != nil && len(left) > 0 {
		t.Errorf("%v left %v", err, left)
	}
	return path, s, err
}

// forgiveDrift accepts expiry times from Redis 6.2, which gives only times to live.
func forgiveDrift(kind testserver.Kind, want, got *testserver.State) {
	for i, k := range got.Keys {
		if w := want.Find(k.DB, string(k.Name)); kind == testserver.Redis62 && w != nil && max(w.ExpiresAt-k.ExpiresAt, k.ExpiresAt-w.ExpiresAt) < 60_000 {
			got.Keys[i].ExpiresAt = w.ExpiresAt
		}
	}
}

func TestRDBHoldsTheServersState(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		t.Parallel()
		server := startPrimary(t, kind)
		server.DoAll(workload.Populate(kind, workload.All|workload.VectorSets))
		fill(server, 3*scanCount)
		want := server.State()
		for _, way := range []struct {
			diskless string
			scan     bool
		}{{"yes", false}, {"no", false}, {"no", true}} {
			server.Do("CONFIG", "SET", "repl-diskless-sync", way.diskless)
			path, s, err := toFile(t, newJob(t, urlOf(server), way.scan))
			noErrors(t, err)
			got := testserver.StateOf(t, kind, path)
			if way.scan {
				forgiveDrift(kind, want, got)
			}
			if diff := testserver.Diff(want, got); diff != "" || s.Keys != int64(len(want.Keys)) || !strings.HasSuffix(string(kind), "-"+s.Release) {
				t.Errorf("%+v gave %+v: %s", way, s, diff)
			}
		}
		wantSyncs(t, server, 2, 0)
	})
}

func TestForbiddenReplicationLeavesScanning(t *testing.T) {
	for _, config := range []string{`rename-command PSYNC ""`, "user default on nopass ~* +@all -psync -replconf"} {
		server := startPrimary(t, testserver.Redis72, config)
		fill(server, 3)
		if _, _, err := toFile(t, newJob(t, urlOf(server), false)); !errors.Is(err, replica.ErrForbidden) {
			t.Errorf("%s: %v", config, err)
		}
		if err := follow(t, urlOf(server), t.TempDir(), FollowOptions{}).result(); !errors.Is(err, replica.ErrForbidden) {
			t.Errorf("%s: following: %v", config, err)
		}
		if _, s, err := toFile(t, newJob(t, urlOf(server), true)); s.Keys != 3 {
			t.Errorf("%s: scanning gave %d keys: %v", config, s.Keys, err)
		}
	}
}

func TestScanRefusesToMissKeysThatItMayNotRead(t *testing.T) {
	server := startPrimary(t, testserver.Redis72, "user ann on >pw ~key:0 +@all")
	fill(server, 3)
	if _, _, err := toFile(t, newJob(t, "redis://ann:pw@"+server.Addr, true)); err == nil || !strings.Contains(err.Error(), "NOPERM") {
		t.Errorf("got %v", err)
	}
}

func TestSpoiledTransferReplacesNothing(t *testing.T) {
	t.Parallel()
	server, dir := startPrimary(t, testserver.Redis72), t.TempDir()
	server.Do("SET", "k", "precious")
	follow(t, urlOf(server), dir, FollowOptions{}).await("following", 1).stop()
	before := server.State()
	loseHistory(server, []string{"SET", "other", "1"})

	flipped := "redis://" + server.Relay(func(s string) string { return strings.Replace(s, "precious", "specious", 1) })
	cut := "redis://" + server.Relay(func(s string) string { head, _, _ := strings.Cut(s, "precious"); return head })
	for _, diskless := range []string{"yes", "no"} {
		server.Do("CONFIG", "SET", "repl-diskless-sync", diskless)
		for url, expected := range map[string]func(error) bool{
			flipped: func(err error) bool { return errors.Is(err, rdb.ErrChecksum) },
			cut:     func(err error) bool { return err != nil && strings.Contains(err.Error(), "closed the connection") },
		} {
			_, _, once := toFile(t, newJob(t, url, false))
			if followed := follow(t, url, dir, FollowOptions{}).result(); !expected(once) || !expected(followed) {
				t.Errorf("diskless %s: %v; following: %v", diskless, once, followed)
			}
		}
	}
	wantState(t, before, server.Kind, dir)
}

func TestClusterGivesARDBForEachShard(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartCluster(t, testserver.Valkey9, 3, noSyncDelay)
	spread(nodes, 100)
	write := func(scan bool) (string, error) {
		dir := filepath.Join(t.TempDir(), "backup")
		out, err := storage.NewDir(t.Context(), storage.Place{Path: dir})
		noErrors(t, err)
		_, err = newJob(t, "unix://"+nodes[2].Socket, scan).WriteShards(t.Context(), out)
		return dir, err
	}
	for _, scan := range []bool{false, true} {
		dir, err := write(scan)
		noErrors(t, err)
		for i, node := range nodes {
			wantState(t, node.State(), node.Kind, filepath.Join(dir, shards.Name(i)+".rdb"))
		}
	}
	nodes[0].Do("CLUSTER", "SETSLOT", "0", "MIGRATING", nodes[1].Do("CLUSTER", "MYID").Text)
	if _, err := write(false); !errors.Is(err, live.ErrResharding) {
		t.Errorf("while a slot moves: %v", err)
	}
}

func TestScanRefusesWhatWouldPassForAWholeBackup(t *testing.T) {
	t.Parallel()
	writer := startPrimary(t, testserver.Redis74)
	writer.Do("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function() end)")
	for cause, options := range map[string]testserver.Options{
		"no link to its primary": {TCP: true, Config: []string{"replicaof 127.0.0.1 " + testserver.FreePort(t)}},
		"FUNCTION DUMP":          {TCP: true, Config: []string{`rename-command FUNCTION ""`}, Load: writer.Save()},
	} {
		server := testserver.Start(t, testserver.Redis74, options)
		if _, _, err := toFile(t, newJob(t, urlOf(server), true)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
