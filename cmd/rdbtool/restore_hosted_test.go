package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

const (
	noRestore  = `rename-command RESTORE ""`
	noScripts  = `rename-command EVAL ""`
	oneLibrary = "#!lua name=lib\nredis.register_function('f', function() return 1 end)"
)

func TestRestoreWithPlainCommands(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind   testserver.Kind
		config []string
		says   string
	}{
		"no such command": {testserver.Redis88, []string{noRestore}, "unknown command"},
		"no right":        {testserver.Valkey9, []string{"user default on nopass ~* +@all -restore"}, "NOPERM"},
		"no transactions": {testserver.Redis62, []string{noRestore, `rename-command MULTI ""`}, "could not be checked:\n  that the server takes"},
	} {
		t.Run(name, func(t *testing.T) {
			path, want := rdbOf(t, c.kind, append(workload.Populate(c.kind, workload.All), hugeKeys(c.kind)...))
			server := testserver.Start(t, c.kind, testserver.Options{Config: c.config})
			rdbtool(t, "restore", path, urlOf(server)).exits(0).says("plain commands", c.says)
			wantHeld(t, want, server.State())
			for _, choice := range []string{"skip", "replace"} {
				rdbtool(t, "restore", path, urlOf(server), "--on-conflict", choice).exits(0).says(map[string]string{"skip": "Restored 0 keys", "replace": "Replaced"}[choice])
				wantHeld(t, want, server.State())
			}
		})
	}
}

func TestPlainCommandsGoIntoACluster(t *testing.T) {
	t.Parallel()
	var commands [][]string
	for _, name := range []string{"", "plain", "{tag}a", "a{", "a}", "{}a", strings.Repeat("long", 100)} {
		commands = append(commands, []string{"RPUSH", name, "a", "b"}, []string{"PEXPIREAT", name, strconv.Itoa(workload.Future)})
	}
	path, want := rdbOf(t, testserver.Redis72, commands)
	nodes := testserver.StartCluster(t, testserver.Redis72, 2, noRestore)
	rdbtool(t, "restore", path, urlOf(nodes[0])).exits(0).says("Restored 7 keys", "plain commands")
	wantHeld(t, want, stateOfCluster(nodes))
}

func TestPlainCommandsOverwriteNothingThatAppearsMeanwhile(t *testing.T) {
	t.Parallel()
	var commands [][]string
	for i := range 400 {
		commands = append(commands, []string{"RPUSH", strconv.Itoa(i), "ours"})
	}
	path, _ := rdbOf(t, testserver.Redis72, commands)
	server, taken := startEmpty(t, noRestore), 0
	restoreWhile(t, server, func() {
		for i := 0; taken < 5; i++ {
			taken += int(server.Do("EVAL", "return redis.call('EXISTS', KEYS[1]) == 0 and redis.call('RPUSH', KEYS[1], 'theirs') or 0", "1", strconv.Itoa(i)).Int)
		}
	}, path, "--rate", "200").exits(1).says("Restored 395 of 400 keys", "another client")
	counts := map[string]int{}
	for _, key := range server.Do("KEYS", "*").Strings() {
		counts[strings.Join(server.Do("LRANGE", key, "0", "-1").Strings(), " ")]++
	}
	if len(counts) != 2 || counts["ours"] != 395 || counts["theirs"] != 5 {
		t.Errorf("the lists are %v", counts)
	}
}

func TestDryRunMakesEveryCheckAndWritesNothing(t *testing.T) {
	t.Parallel()
	log := writeAOF(t, "SET a new", "SET b new", "RPUSH l new", "SET gone x PXAT 1700000000000")
	path, _ := rdbOf(t, testserver.Redis72, append(hugeKeys(testserver.Redis72), []string{"FUNCTION", "LOAD", oneLibrary}))
	for _, config := range [][]string{nil, {noRestore}} {
		server := startEmpty(t, config...)
		server.DoAll([][]string{{"SET", "a", "old"}, {"SET", "gone", "old"}})
		dry := func(args ...string) outcome {
			return rdbtool(t, append([]string{"restore", "--dry-run", "--keep-expired", log, path, urlOf(server)}, args...)...)
		}
		wantNoWrite(t, server, func() {
			dry().exits(1).says(`"a" in database 0`, "--on-conflict skip")
			dry("--on-conflict", "skip").exits(0).says("Would restore 9 keys and 1 function library", "Would skip 1 key", "Would leave out 1 key", "nothing was written")
			dry("--on-conflict", "replace").exits(0).says("Would restore 10 keys", "Would replace 1 key")
			dry("--on-conflict", "skip", "--map-db", "0=99").exits(1).says("no database 99")
		})
		rdbtool(t, "restore", "--keep-expired", log, path, urlOf(server), "--on-conflict", "skip").exits(0).says("Restored 9 keys and 1 function library", "Skipped 1 key", "1 key that had expired")
	}
}

// startPool starts twemproxy before the servers, and returns its URL.
func startPool(t *testing.T, servers []*testserver.Server, settings ...string) string {
	t.Helper()
	socket := filepath.Join(filepath.Dir(servers[0].Socket), "proxy")
	lines := append(settings, "listen: "+socket, "redis: true", "servers:")
	for i, server := range servers {
		lines = append(lines, fmt.Sprintf(" - %s:1 s%d", server.Socket, i))
	}
	testserver.StartTwemproxy(t, writeFile(t, scratch(t, "pool.yml"), []byte("pool:\n  "+strings.Join(lines, "\n  ")+"\n")), socket)
	return "unix://" + socket
}

func TestRestoreThroughTwemproxy(t *testing.T) {
	t.Parallel()
	commands := slices.Concat(noisyStrings(300, 10), hugeKeys(testserver.Redis62), [][]string{
		{"HSET", "h", "f", "v"}, {"PEXPIREAT", "h", strconv.Itoa(workload.Future)}, {"SET", "timed", "v", "PXAT", strconv.Itoa(workload.Future)}, {"XADD", "x", "1", "f", "v"},
	})
	many := []string{"ZADD", "many"}
	for i := range 60_000 {
		many = append(many, strconv.Itoa(i), strconv.Itoa(i))
	}
	path, want := rdbOf(t, testserver.Redis88, append(commands, many))
	for name, c := range map[string]struct {
		config, says []string
		evicts       bool
	}{
		"as usual":   {nil, []string{"2 servers behind the proxy", "redis-6.2", "proto-max-bulk-len"}, false},
		"no scripts": {[]string{noScripts}, []string{"the servers' release", "room under maxmemory", "evictions"}, true},
		"no RESTORE": {[]string{noRestore}, []string{"plain commands"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			servers := []*testserver.Server{startEmpty(t, c.config...), testserver.Start(t, testserver.Redis62, testserver.Options{Config: c.config})}
			url, flag := startPool(t, servers), "--allow-eviction="+strconv.FormatBool(c.evicts)
			rdbtool(t, "restore", path, url, flag).exits(0).says("Restored 311 keys", "could not be checked").says(c.says...)
			wantHeld(t, want, stateOfCluster(servers))
			// The proxy finds each key, and so each is on the right server.
			rdbtool(t, "restore", path, url).exits(1).says("already has 311 keys")
			rdbtool(t, "restore", path, url, flag, "--on-conflict", "replace").exits(0).says("Replaced 311 keys")
			wantHeld(t, want, stateOfCluster(servers))
		})
	}
}

func TestTwemproxyWithAPassword(t *testing.T) {
	t.Parallel()
	server := startEmpty(t)
	server.Do("CONFIG", "SET", "requirepass", "s3cret")
	url, log := startPool(t, []*testserver.Server{server}, "redis_auth: s3cret"), writeAOF(t, "SET a 1")
	with := func(password string) string { return strings.Replace(url, "://", "://:"+password+"@", 1) }
	rdbtool(t, "restore", log, url).exits(2).says("needs a password")
	rdbtool(t, "restore", log, with("wrong")).exits(2).says("password is wrong")
	rdbtool(t, "backup", with("s3cret"), "-o", scratch(t, "dump.rdb")).exits(2).says("name the servers behind it")
	rdbtool(t, "restore", log, with("s3cret"), "--rename-command", "WIPE=FLUSHALL").exits(0)
	if got := server.Do("GET", "a").Text; got != "1" {
		t.Errorf("the key is %q", got)
	}
}

func TestRestoreThroughTwemproxyRefusesBeforeItWrites(t *testing.T) {
	t.Parallel()
	servers := []*testserver.Server{startEmpty(t), startEmpty(t)}
	url := startPool(t, servers)
	withLibrary, _ := rdbOf(t, testserver.Redis72, [][]string{{"FUNCTION", "LOAD", oneLibrary}, {"SET", "a", "1"}})
	large, _ := rdbOf(t, testserver.Redis72, noisyStrings(6000, 1000))
	wantNoWrite(t, servers[0], func() {
		rdbtool(t, "restore", writeAOF(t, "SET a 1", "SELECT 1", "SET b 1"), url).exits(1).says("only database 0", "--map-db")
		rdbtool(t, "restore", withLibrary, url).exits(1).says(`library "lib"`, "--allow-loss")
		rdbtool(t, "restore", writeAOF(t, "SET a 1", "SET "+strings.Repeat("k", 20_000)+" 1"), url).exits(2).says("--mbuf-size", "Nothing was written")
		for _, server := range servers {
			server.Do("CONFIG", "SET", "maxmemory", "3mb", "maxmemory-policy", "allkeys-lru")
		}
		rdbtool(t, "restore", large, url).exits(1).says("would evict")
	})
	rdbtool(t, "restore", withLibrary, url, "--allow-loss").exits(0).says("Restored 1 key", "Lost functions: 1 library", "each server's own room")

	servers[0].Do("CONFIG", "SET", "maxmemory", "0")
	rdbtool(t, "restore", large, url).exits(1).says("evicted")
	servers[1].Do("REPLICAOF", "127.0.0.1", testserver.FreePort(t))
	rdbtool(t, "restore", large, url).exits(1).says("has a server that is a replica")
	servers[1].Stop()
	rdbtool(t, "restore", large, url).exits(1).says("has a server that does not answer", "Nothing was written")
}

func TestAProxyThatHidesEvictionsTakesKeysOnlyIfAsked(t *testing.T) {
	t.Parallel()
	server := startEmpty(t, noScripts, "maxmemory 3mb", "maxmemory-policy allkeys-lru")
	url := startPool(t, []*testserver.Server{server})
	large, _ := rdbOf(t, testserver.Redis72, noisyStrings(6000, 1000))
	wantNoWrite(t, server, func() {
		rdbtool(t, "restore", large, url).exits(1).says("would evict", "Nothing was written", "--allow-eviction")
	})
	o := rdbtool(t, "restore", large, url, "--allow-eviction").exits(0)
	// The questions themselves take memory, so more keys may have gone since each was asked for.
	_, rest, _ := strings.Cut(strings.ReplaceAll(o.stderr, ",", ""), "the servers lacked ")
	var missing int64
	_, err := fmt.Sscan(rest, &missing)
	if lost := 6000 - server.Do("DBSIZE").Int; err != nil || missing < 3000 || missing > lost {
		t.Errorf("the server lacks %d keys, and the summary is:\n%s", lost, o.stderr)
	}
}
