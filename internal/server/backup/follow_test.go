package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/internal/server/live"
	psync "github.com/rdbtool/rdbtool/internal/server/replica"
)

func noErrors(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

const noSyncDelay = "repl-diskless-sync-delay 0"

func startPrimary(t *testing.T, kind testserver.Kind, config ...string) *testserver.Server {
	t.Helper()
	return testserver.Start(t, kind, testserver.Options{TCP: true, Config: append([]string{noSyncDelay, "repl-backlog-size 16mb"}, config...)})
}

func urlOf(s *testserver.Server) string { return "redis://" + s.Addr }

func endpointOf(t *testing.T, url string) *live.Endpoint {
	t.Helper()
	endpoint, err := live.ParseURL(url, live.Options{})
	noErrors(t, err)
	return endpoint
}

// A run is a call of Follow.
type run struct {
	t      *testing.T
	dir    string
	cancel context.CancelFunc
	ended  chan struct{}
	err    error

	mu    sync.Mutex
	lines []string
}

func follow(t *testing.T, url, dir string, opts FollowOptions) *run {
	ctx, cancel := context.WithCancel(t.Context())
	r := &run{t: t, dir: dir, cancel: cancel, ended: make(chan struct{})}
	opts.poll, opts.Report = 50*time.Millisecond, func(line string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lines = append(r.lines, line)
		t.Log(line)
	}
	endpoint := endpointOf(t, url)
	go func() {
		defer close(r.ended)
		r.err = Follow(ctx, endpoint, dir, opts)
	}()
	t.Cleanup(func() { <-r.ended })
	return r
}

func (r *run) said() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.lines, "\n")
}

func (r *run) until(goal string, done func() bool) {
	r.t.Helper()
	testserver.Eventually(r.t, goal, func() bool {
		select {
		case <-r.ended:
			r.t.Fatalf("the follower ended before %s: %v", goal, r.err)
		default:
		}
		return done()
	})
}

func (r *run) await(text string, times int) *run {
	r.t.Helper()
	r.until(fmt.Sprintf("%q", text), func() bool { return strings.Count(r.said(), text) >= times })
	return r
}

// catchUp waits until the AOF in dir holds all that the primary has done.
func (r *run) catchUp(primary *testserver.Server, dir string) {
	r.t.Helper()
	r.until("catching up", caughtUp(primary, dir))
}

// caughtUp sends a transaction that changes nothing, and reports when it is in the AOF.
func caughtUp(primary *testserver.Server, dir string) func() bool {
	key := "scratch"
	if primary.Info("cluster_enabled") == "1" {
		key += "{" + primary.Do("RANDOMKEY").Text + "}"
	}
	info := primary.DoAll([][]string{{"MULTI"}, {"INFO", "replication"}, {"SET", key, "1"}, {"DEL", key}, {"EXEC"}})[4].Array[0].Text
	var before int64
	_, _ = fmt.Sscanf(info[strings.Index(info, "master_repl_offset:"):], "master_repl_offset:%d", &before)
	fresh := primary.Info("repl_backlog_active") == "0" // the transaction will be in the first RDB
	return func() bool {
		log, err := aof.Open(dir)
		if err != nil {
			return false
		}
		defer func() { _ = log.Close() }()
		text, _ := io.ReadAll(log.Parts[len(log.Parts)-1].Open())
		marks := strings.Split(string(text), "#MARK:")
		at := psync.ParsePosition(marks[len(marks)-1])
		return at.Known() && (fresh || at.Offset > before)
	}
}

func (r *run) result() error {
	<-r.ended
	return r.err
}

func (r *run) stop() {
	r.t.Helper()
	r.cancel()
	noErrors(r.t, r.result())
}

// loader returns a server that can load the AOF directories of a kind.
func loader(kind testserver.Kind) testserver.Kind {
	if kind.HasAOFDir() {
		return kind
	}
	return testserver.Redis72
}

func wantState(t *testing.T, want *testserver.State, kind testserver.Kind, path string) {
	t.Helper()
	if diff := testserver.Diff(want.WithoutBookkeeping(), testserver.StateOf(t, loader(kind), path).WithoutBookkeeping()); diff != "" {
		t.Errorf("%s: %s", path, diff)
	}
}

func wantSyncs(t *testing.T, primary *testserver.Server, full, partial int) {
	t.Helper()
	if got, want := primary.Info("sync_full")+" "+primary.Info("sync_partial_ok"), fmt.Sprint(full, partial); got != want {
		t.Errorf("the primary counts %s full and partial syncs, want %s", got, want)
	}
}

// traffic is what a replica ends up with exactly. A primary does not send every change to
// the groups of a stream, nor the growth of a string by a BITFIELD that overflows. Stored
// distances depend in their last digit on the maths library.
const traffic = workload.All &^ (workload.Streams | workload.Bitmaps | workload.Geo)

// randomLoad also counts in a transaction over two databases, which shows any command that is lost or doubled.
func randomLoad(primary *testserver.Server, seed uint64, n int) {
	primary.Pipeline(workload.Random(primary.Kind, seed, n, traffic&^workload.Flushes))
	primary.DoAll([][]string{{"MULTI"}, {"INCR", "rounds"}, {"SELECT", "9"}, {"RPUSH", "rounds", "x"}, {"SELECT", "0"}, {"EXEC"}})
}

// TestKilledFollower is the program that TestFollowerSurvivesKills runs and kills.
func TestKilledFollower(t *testing.T) {
	if url := os.Getenv("FOLLOW_URL"); url != "" {
		r := follow(t, url, os.Getenv("FOLLOW_DIR"), FollowOptions{Fsync: aof.FsyncEverySec, RewriteMinSize: 20_000, KeepFor: time.Hour})
		_, _ = os.Stdin.Read(make([]byte, 1)) // returns if the parent has gone
		r.stop()
	}
}

func TestFollowerSurvivesKills(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		t.Parallel()
		primary, dir := startPrimary(t, kind), filepath.Join(t.TempDir(), "backup")
		primary.DoAll(workload.Populate(kind, traffic))
		const rounds = 5
		for round := range rounds {
			done := caughtUp(primary, dir)
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^TestKilledFollower$")
			child.Env, child.Stdout = append(os.Environ(), "FOLLOW_URL="+urlOf(primary), "FOLLOW_DIR="+dir), t.Output()
			_, err := child.StdinPipe()
			noErrors(t, err, child.Start())
			testserver.Eventually(t, "the follower to catch up", done)
			time.AfterFunc(time.Duration(round*round)*8*time.Millisecond, func() { _ = child.Process.Kill() })
			dead := make(chan error, 1)
			go func() { dead <- child.Wait() }()
			for seed := uint64(round * 100); seed%100 < 2 || len(dead) == 0; seed++ {
				randomLoad(primary, seed, 150)
				time.Sleep(5 * time.Millisecond)
			}
		}
		r := follow(t, urlOf(primary), dir, FollowOptions{RewriteMinSize: 1, RewritePercentage: 1, KeepFor: time.Hour}).await("following", 1)
		primary.Do("CLIENT", "KILL", "TYPE", "replica")
		randomLoad(primary, 999, 300)
		r.catchUp(primary, dir)
		r.await("rewrote", 1).stop()
		wantSyncs(t, primary, 1, rounds+1)
		want := primary.State()
		got := testserver.StateOf(t, loader(kind), dir)
		forgiveDrift(kind, want, got)
		if diff := testserver.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func lastFile(t *testing.T, dir string) aof.Part {
	t.Helper()
	log, err := aof.Open(dir)
	noErrors(t, err)
	noErrors(t, log.Close())
	return log.Parts[len(log.Parts)-1]
}

func TestFollowerResumesFromAnEndCutAnywhere(t *testing.T) {
	primary, dir := startPrimary(t, testserver.Redis74), t.TempDir()
	r := follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 1)
	r.catchUp(primary, dir)
	partial := 0
	for cut := int64(1); cut < 330; cut += 13 {
		primary.DoAll([][]string{{"INCR", "a"}, {"MULTI"}, {"INCR", "b"}, {"INCR", "c"}, {"EXEC"}, {"SELECT", "3"}, {"INCR", "d"}, {"SELECT", "0"}})
		r.catchUp(primary, dir)
		r.stop()
		part := lastFile(t, dir)
		noErrors(t, os.Truncate(part.Path, part.Size-cut))
		r = follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 1)
		partial++
	}
	r.catchUp(primary, dir)
	r.stop()
	wantSyncs(t, primary, 1, partial)
	wantState(t, primary.State(), primary.Kind, dir)
}

func TestFollowerStartsOverOnAAOFThatIsNotTheServers(t *testing.T) {
	primary, dir := startPrimary(t, testserver.Redis88), t.TempDir()
	opts := FollowOptions{KeepFor: time.Hour}
	r := follow(t, urlOf(primary), dir, opts).await("following", 1)
	stray := string(testserver.AppendCommand(nil, "SET", "stray", "1"))
	r.catchUp(primary, dir)
	r.stop()
	for i, c := range []struct {
		appended string
		busy     bool
		says     string
	}{{stray, true, "did not send"}, {stray, false, "did not send"}, {"garbage", false, "cannot be compared"}} {
		path := lastFile(t, dir).Path
		text, err := os.ReadFile(path)
		noErrors(t, err, os.WriteFile(path, append(text, c.appended...), 0o600))
		if c.busy {
			primary.Do("INCR", "n")
		}
		r = follow(t, urlOf(primary), dir, opts).await("full sync from", 1)
		r.until("a new generation", func() bool {
			return strings.Contains(r.said()[strings.Index(r.said(), "full sync from"):], "following")
		})
		r.await(c.says, 1).catchUp(primary, dir)
		r.stop() // or its temporary files may go while the directory is copied
		wantState(t, primary.State(), primary.Kind, dir)
		if kept, _ := os.ReadFile(filepath.Join(generations(t, dir)[i], filepath.Base(path))); !strings.HasSuffix(string(kept), c.appended) {
			t.Errorf("the old AOF was not kept: %q", kept)
		}
	}
}

func TestFollowerOfAReplicaKnowsTheDatabase(t *testing.T) {
	primary := startPrimary(t, testserver.Redis72)
	replica := startPrimary(t, primary.Kind, "replicaof 127.0.0.1 "+primary.Port())
	testserver.Eventually(t, "the replica", func() bool { return replica.Info("master_link_status") == "up" })
	primary.DoAll(append(workload.Populate(primary.Kind, workload.Basic), []string{"SELECT", "7"}, []string{"INCR", "n"}, []string{"WAIT", "1", "0"}))
	dir := t.TempDir()
	r := follow(t, urlOf(replica), dir, FollowOptions{}).await("following", 1)
	primary.Do("INCR", "n")
	r.catchUp(primary, dir)
	r.stop()
	wantState(t, primary.State(), primary.Kind, dir)
}

func TestTimesToLiveBecomeExpiries(t *testing.T) {
	primary, dir := startPrimary(t, testserver.Redis62), t.TempDir()
	r := follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 1)
	primary.Do("MSET", "a", "1", "b", "1", "f", "1")
	payload := primary.Do("DUMP", "a").Text
	primary.DoAll([][]string{
		{"expire", "a", "1000"}, {"PEXPIRE", "b", "2000000"}, {"SETEX", "c", "3000", "v"}, {"PSETEX", "d", "4000000", "v"},
		{"SET", "e", "EX", "NX", "EX", "5000"}, {"SET", "f", "v", "PX", "6000000", "XX"}, {"RESTORE", "g", "7000000", payload, "REPLACE"},
		{"RESTORE", "h", "0", payload}, {"RESTORE", "i", strconv.Itoa(workload.Future), payload, "ABSTTL"},
	})
	r.catchUp(primary, dir)
	r.stop()
	want, first, second := primary.State(), testserver.StateOf(t, testserver.Redis72, dir), testserver.StateOf(t, testserver.Redis72, dir)
	if diff := testserver.Diff(first, second); diff != "" || len(first.Keys) != len(want.Keys) {
		t.Fatalf("%d of %d keys, and two loads differ: %s", len(first.Keys), len(want.Keys), diff)
	}
	for i, k := range first.Keys {
		if late := k.ExpiresAt - want.Keys[i].ExpiresAt; late < -10 || late > 60_000 || k.String != want.Keys[i].String {
			t.Errorf("%+v should be %+v", k, want.Keys[i])
		}
	}
}

func TestFollowerDoesNotWeakenThePrimary(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		t.Parallel()
		primary, dir := startPrimary(t, kind, "min-replicas-to-write 1"), filepath.Join(t.TempDir(), "backup")
		if err := follow(t, urlOf(primary), dir, FollowOptions{}).result(); !errors.Is(err, psync.ErrWouldCount) {
			t.Errorf("with min-replicas-to-write: %v", err)
		}
		if _, err := os.Stat(dir); err == nil {
			t.Error("a refusal left a directory")
		}
		wantSyncs(t, primary, 0, 0)

		r := follow(t, urlOf(primary), dir, FollowOptions{CountAsReplica: true}).await("following", 1)
		r.until("being counted", func() bool { return primary.Info("min_slaves_good_slaves") == "1" })
		r.catchUp(primary, dir)
		primary.Do("INCR", "n")
		if n, seen := primary.Do("WAIT", "1", "200").Int, primary.Info("slave0"); n != 0 || !strings.Contains(seen, ",port=0,state=online,offset=0,") {
			t.Errorf("WAIT counts %d replicas, and the primary sees %s", n, seen)
		}
		r.stop()

		primary.Do("CONFIG", "SET", "min-replicas-to-write", "0")
		r = follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 1)
		primary.Do("CONFIG", "SET", "min-replicas-to-write", "1")
		if err := r.result(); !errors.Is(err, psync.ErrWouldCount) {
			t.Errorf("with min-replicas-to-write set later: %v", err)
		}
	})
}

func TestFollowerGoesThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	// A ping that only the follower got would leave it ahead of the new primary.
	primary := startPrimary(t, testserver.Redis74, "repl-ping-replica-period 3600")
	replica := startPrimary(t, primary.Kind, "replicaof 127.0.0.1 "+primary.Port())
	dir := t.TempDir()
	r := follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 1)
	testserver.Eventually(t, "the replica", func() bool { return replica.Info("master_link_status") == "up" })
	addr, sentinel := testserver.StartSentinel(t, primary, "sentinel down-after-milliseconds main 500", "sentinel failover-timeout main 3000")
	r.until("the Sentinel to see both", func() bool {
		seen, err := sentinel.Do("SENTINEL", "REPLICAS", "main")
		return err == nil && len(seen.Array) == 2
	})
	r.stop()

	r = follow(t, "redis+sentinel://"+addr+"/main", dir, FollowOptions{}).await("following "+primary.Addr, 1)
	randomLoad(primary, 1, 500)
	primary.Do("WAIT", "1", "0")
	primary.Stop()
	r.await("following "+replica.Addr, 1)
	var err error
	noErrors(t, replica.Client.Close()) // a promotion drops every client
	replica.Client, err = testserver.Dial("unix", replica.Socket)
	noErrors(t, err)
	randomLoad(replica, 2, 500)
	r.catchUp(replica, dir)
	r.stop()
	wantSyncs(t, replica, 0, 1)
	wantState(t, replica.State(), replica.Kind, dir)
}

func TestFollowerSaysWhenItsReplicaIsCutOff(t *testing.T) {
	t.Parallel()
	primary := startPrimary(t, testserver.Redis72)
	replica := startPrimary(t, testserver.Redis72, "replicaof 127.0.0.1 "+primary.Port())
	testserver.Eventually(t, "the replica's sync", func() bool { return replica.Info("master_link_status") == "up" })
	r := follow(t, urlOf(replica), filepath.Join(t.TempDir(), "backup"), FollowOptions{}).await("following", 1)
	primary.Stop()
	r.await("no link to its primary", 1).stop()
}
