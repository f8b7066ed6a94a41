package backup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

func generations(t *testing.T, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, generation.Dir, "0*"))
	noErrors(t, err)
	return paths
}

func fill(primary *testserver.Server, keys int) {
	args := []string{"MSET"}
	for i := range keys {
		args = append(args, "key:"+strconv.Itoa(i), "v")
	}
	primary.Do(args...)
}

// outgrow makes an AOF due for a rewrite with one transaction that changes nothing.
func outgrow(primary *testserver.Server) {
	primary.DoAll([][]string{{"MULTI"}, {"SET", "big", strings.Repeat("x", 20_000)}, {"DEL", "big"}, {"EXEC"}})
}

// loseHistory makes the primary refuse a partial sync, after it has run the commands.
func loseHistory(primary *testserver.Server, commands ...[]string) {
	primary.DoAll(slices.Concat([][]string{{"MULTI"}, {"CLIENT", "KILL", "TYPE", "replica"}}, commands, [][]string{{"DEBUG", "CHANGE-REPL-ID"}, {"EXEC"}}))
}

func TestGenerationsStayUntilTheyAreOldAndNotNeeded(t *testing.T) {
	t.Parallel()
	primary, dir := startPrimary(t, testserver.Redis72), t.TempDir()
	opts := FollowOptions{RewriteMinSize: 10_000, KeepFor: time.Hour}
	r := follow(t, urlOf(primary), dir, opts).await("following", 1)
	var states []*testserver.State
	rewrite := func(times int) {
		states = append(states, primary.State())
		outgrow(primary)
		r.await("rewrote", times)
	}
	resync := func(times int, commands ...[]string) {
		r.catchUp(primary, dir)
		states = append(states, primary.State())
		loseHistory(primary, commands...)
		r.await("following", times)
	}
	fill(primary, 10) // the first generation has these keys neither at its start nor at its end
	primary.Do("FLUSHALL")
	rewrite(1)
	fill(primary, 10)
	rewrite(2)
	primary.Do("DEL", "key:9", "key:8", "key:7", "key:6", "key:5") // half is not under half
	rewrite(3)
	primary.Do("DEL", "key:4", "key:3", "key:2")
	rewrite(4)
	fill(primary, 10)
	resync(2, []string{"FLUSHALL"})
	fill(primary, 10)
	resync(3, []string{"INCR", "missed"})
	r.stop()

	all := generations(t, dir)
	if len(all) != len(states) {
		t.Fatalf("generations: %q", all)
	}
	for i, path := range all {
		wantState(t, states[i], primary.Kind, path)
	}
	opts.KeepFor = 0
	r = follow(t, urlOf(primary), dir, opts).await("remove them: 3, taking 4", 1) // two hold 20 KB each
	r.stop()
	if left, want := generations(t, dir), []string{all[0], all[3], all[4]}; !slices.Equal(left, want) {
		t.Errorf("left %q, want %q", left, want)
	}
	wantState(t, primary.State(), primary.Kind, dir)
}

func TestRewriteKeepsExpiredKeysAndDatesItsBase(t *testing.T) {
	t.Parallel()
	primary, dir := startPrimary(t, testserver.Redis74), t.TempDir()
	primary.DoAll(append(workload.Populate(primary.Kind, workload.All), []string{"DEBUG", "SET-ACTIVE-EXPIRE", "0"}))
	r := follow(t, urlOf(primary), dir, FollowOptions{RewriteMinSize: 1, RewritePercentage: 20}).await("following", 1)
	primary.Do("SET", "brief", "v", "PX", "1")
	time.Sleep(time.Second) // a base is dated to the second
	before := time.Now().Truncate(time.Second)
	outgrow(primary)
	r.await("rewrote", 1).stop()
	log, err := aof.Open(dir)
	noErrors(t, err)
	defer func() { noErrors(t, log.Close()) }()
	base, err := log.RDB()
	noErrors(t, err)
	if h := base.Header(); h.WrittenAt.Before(before) || h.Release != "7.4.7" {
		t.Errorf("the base has %+v, and was written after %v", h, before)
	}
	for e := new(rdb.Entry); string(e.Key) != "brief"; {
		e, err = base.Next()
		noErrors(t, err)
	}
	wantState(t, primary.State(), primary.Kind, dir)
}

func TestModuleCommandsAreRewrittenByTheServer(t *testing.T) {
	t.Parallel()
	primary, dir := startPrimary(t, testserver.Redis88), t.TempDir()
	r := follow(t, urlOf(primary), dir, FollowOptions{RewriteMinSize: 10_000}).await("following", 1)
	primary.Do("VADD", "vectors", "VALUES", "2", "1", "2", "a")
	outgrow(primary)
	r.await("only a server can replay", 1).await("following", 2)
	r.until("the old generation to go", func() bool { return len(generations(t, dir)) == 0 })
	r.stop()
	wantSyncs(t, primary, 2, 0)
	wantState(t, primary.State(), primary.Kind, dir)
}

func TestFollowerSavesByRulesAndAtItsEnd(t *testing.T) {
	t.Parallel()
	primary, dir := startPrimary(t, testserver.Valkey9), t.TempDir()
	primary.DoAll(workload.Populate(primary.Kind, workload.All))
	snapshot := filepath.Join(dir, rdbName)
	r := follow(t, urlOf(primary), dir, FollowOptions{Save: []rdb.SaveRule{{After: time.Millisecond, Changes: 1000}}})
	r.until("an RDB", func() bool { _, err := os.Stat(snapshot); return err == nil })
	saved := primary.State()
	primary.Do("INCR", "n")
	r.catchUp(primary, dir)
	wantState(t, saved, primary.Kind, snapshot)
	r.stop()
	wantState(t, primary.State(), primary.Kind, snapshot)
}

func TestFollowerTakesOnlyItsOwnDirectory(t *testing.T) {
	t.Parallel()
	primary := startPrimary(t, testserver.Redis72)
	primary.Do("SET", "new", "1")
	refused := func(dir string, force bool, want string) {
		t.Helper()
		err := follow(t, urlOf(primary), dir, FollowOptions{Force: force}).result()
		if _, ok := errors.AsType[*publish.RefusedError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	other := testserver.Start(t, primary.Kind, testserver.Options{AppendOnly: true, Dir: t.TempDir(), Config: []string{"appendfilename other"}})
	other.Do("SET", "old", "1")
	dir, old := other.AOFPath(), other.State()
	refused(other.Dir, true, "something other")
	refused(dir, false, "--force")
	if _, err := os.Stat("/proc/self/fd"); err == nil {
		refused(dir, true, "in use")
	}
	other.Stop()

	r := follow(t, urlOf(primary), dir, FollowOptions{Force: true, KeepFor: time.Hour}).await("following", 1)
	refused(dir, true, "another backup")
	r.stop()
	wantState(t, primary.State(), primary.Kind, dir)
	wantState(t, old, primary.Kind, generations(t, dir)[0])
}

func TestAGenerationStaysIfOneLargeDatabaseHasShrunk(t *testing.T) {
	t.Parallel()
	primary, dir := startPrimary(t, testserver.Redis72), t.TempDir()
	fill(primary, 300)
	primary.Do("SELECT", "2")
	fill(primary, 100)
	r := follow(t, urlOf(primary), dir, FollowOptions{RewriteMinSize: 10_000}).await("following", 1)
	primary.Do("FLUSHDB")
	outgrow(primary)
	r.await("the server ran FLUSHDB of database 2", 1).await("it had 100 keys in database 2, and its successor began with 0", 1).stop()
	if left := generations(t, dir); len(left) != 1 {
		t.Errorf("generations: %q", left)
	}
}
