package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

func urlOf(server *testserver.Server) string { return "unix://" + server.Socket }

func startEmpty(t *testing.T, config ...string) *testserver.Server {
	t.Helper()
	return testserver.Start(t, testserver.Redis72, testserver.Options{Config: config})
}

// rdbOf returns a server's RDB of what the commands make, and its state.
func rdbOf(t *testing.T, kind testserver.Kind, commands [][]string) (string, *testserver.State) {
	t.Helper()
	server := testserver.Start(t, kind, testserver.Options{})
	server.DoAll(commands)
	return server.Save(), server.State()
}

func wantHeld(t *testing.T, want, got *testserver.State) {
	t.Helper()
	if diff := testserver.Diff(want.WithoutBookkeeping(), got.WithoutBookkeeping()); diff != "" {
		t.Error(diff)
	}
}

// wantNoWrite runs refuse, and fails if the server has counted a change since.
func wantNoWrite(t *testing.T, server *testserver.Server, refuse func()) {
	t.Helper()
	before := server.Info("rdb_changes_since_last_save")
	refuse()
	if after := server.Info("rdb_changes_since_last_save"); after != before {
		t.Errorf("the server's count of changes went from %s to %s", before, after)
	}
}

// noise returns text that does not compress.
func noise(r *rand.Rand, size int) string {
	text := make([]byte, size)
	for i := range text {
		text[i] = byte(r.Uint32())
	}
	return string(text)
}

func noisyStrings(count, size int) (commands [][]string) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		commands = append(commands, []string{"SET", "key:" + strconv.Itoa(i), noise(r, size)})
	}
	return commands
}

// hugeKeys makes a key of each type that takes several commands.
func hugeKeys(kind testserver.Kind) [][]string {
	r, future := rand.New(rand.NewPCG(3, 4)), strconv.Itoa(workload.Future)
	commands := [][]string{{"SET", "string", noise(r, 3<<20)}, {"SET", "squeezed", strings.Repeat("a", 3<<20)}}
	for i := range 1200 {
		n, text := strconv.Itoa(i+1), noise(r, 2000)
		commands = append(commands, []string{"RPUSH", "list", text}, []string{"SADD", "{tag}set", text}, []string{"ZADD", "z{", n, text},
			[]string{"HSET", "hash", n, text}, []string{"XADD", "stream", n, "f", text})
	}
	if kind.HasFieldTTLs() {
		commands = append(commands, []string{"HPEXPIREAT", "hash", future, "FIELDS", "1", "7"})
	}
	return append(commands, []string{"PEXPIREAT", "list", future}, []string{"XGROUP", "CREATE", "stream", "g", "5"})
}

func TestRestoreIntoEveryServer(t *testing.T) {
	t.Parallel()
	path, state := rdbOf(t, testserver.Redis88, workload.Populate(testserver.Redis88, workload.All))
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{})
		want, lacks := state.HeldBy(kind)
		if !reflect.ValueOf(lacks).IsZero() {
			wantNoWrite(t, server, func() { rdbtool(t, "restore", path, urlOf(server)).exits(1).says("--allow-loss") })
		}
		rdbtool(t, "restore", path, urlOf(server), "--allow-loss").exits(0).says("Restored")
		wantHeld(t, want, server.State())

		own, ownState := rdbOf(t, kind, workload.Populate(kind, workload.All))
		rdbtool(t, "restore", own, urlOf(server), "--on-conflict", "replace").exits(0).says("Replaced")
		restored := server.State()
		restored.Keys = slices.DeleteFunc(restored.Keys, func(k testserver.Key) bool { return ownState.Find(k.DB, string(k.Name)) == nil })
		wantHeld(t, ownState, restored)
	})
}

func TestRestoreSendsHugeKeysInPiecesAndShowsThemWhole(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		path, want := rdbOf(t, kind, hugeKeys(kind))
		server := testserver.Start(t, kind, testserver.Options{Config: []string{"slowlog-log-slower-than 0", "slowlog-max-len 10000"}})
		rdbtool(t, "restore", path, urlOf(server)).exits(0).says("Restored 7 keys")
		pushes := 0
		for _, logged := range server.Do("SLOWLOG", "GET", "10000").Array {
			if args := logged.Array[3].Strings(); args[0] == "RPUSH" {
				pushes++
				if args[1] == "list" {
					t.Error("a client could have seen a part of the list")
				}
			}
		}
		if pushes < 2 {
			t.Errorf("the list came in %d commands", pushes)
		}
		wantHeld(t, want, server.State())
		rdbtool(t, "restore", path, urlOf(server), "--on-conflict", "skip").exits(0).says("Skipped 7 keys")
		server.Do("RPUSH", "list", "more")
		rdbtool(t, "restore", path, urlOf(server), "--on-conflict", "replace").exits(0).says("Replaced 7 keys")
		wantHeld(t, want, server.State())
	})
}

func TestRestoreMeetsExistingKeys(t *testing.T) {
	t.Parallel()
	const library = "#!lua name=lib\nredis.register_function('f', function() return %d end)"
	path, source := rdbOf(t, testserver.Redis72, [][]string{{"SET", "a", "new"}, {"SET", "b", "new"}, {"RPUSH", "l", "new"},
		{"FUNCTION", "LOAD", fmt.Sprintf(library, 2)}, {"SELECT", "3"}, {"SET", "a", "new", "PXAT", strconv.Itoa(workload.Future)}})
	server := startEmpty(t)
	server.DoAll([][]string{{"FUNCTION", "LOAD", fmt.Sprintf(library, 1)}, {"SELECT", "3"}, {"SADD", "a", "old"}, {"SELECT", "0"}, {"SET", "l", "old"}, {"SET", "a", "old"}})
	want := server.State()
	wantNoWrite(t, server, func() {
		rdbtool(t, "restore", path, urlOf(server)).exits(1).says("3 keys", `"a" in database 3`, `library "lib"`, "Nothing was written", "--on-conflict skip")
	})

	rdbtool(t, "restore", path, urlOf(server), "--on-conflict", "skip").exits(0).says("Restored 1 key to", "Skipped 3 keys", "Skipped 1 function library")
	want.Keys = slices.Insert(want.Keys, 1, *source.Find(0, "b"))
	wantHeld(t, want, server.State())

	rdbtool(t, "restore", path, urlOf(server), "--on-conflict", "replace").exits(0).says("Restored 4 keys and 1 function library")
	wantHeld(t, source, server.State())
}

func TestRestoreRefusesBeforeItWrites(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(5, 6))
	path, _ := rdbOf(t, testserver.Redis72, append(noisyStrings(3000, 1000), []string{"SELECT", "9"}, []string{"SET", "long", noise(r, 2<<20)}, []string{"SADD", "s", "x"}))
	damaged := readFile(t, path)
	damaged[len(damaged)-1] ^= 1
	damagedPath := scratch(t, "damaged.rdb")
	writeFile(t, damagedPath, damaged)
	for name, c := range map[string]struct {
		config, args, says []string
	}{
		"a wrong checksum":   {nil, []string{damagedPath}, []string{"checksum"}},
		"a key in two files": {nil, []string{path, path + ".copy"}, []string{"rdbtool convert"}},
		"too few databases":  {[]string{"databases 4"}, []string{path}, []string{"no database 9 for 2 keys", "--map-db"}},
		"no room":            {[]string{"maxmemory 4mb", "maxmemory-policy allkeys-lru"}, []string{path}, []string{"would evict", "--allow-eviction"}},
		"a long argument":    {[]string{"proto-max-bulk-len 1mb"}, []string{path}, []string{`"long" in database 9`, "proto-max-bulk-len"}},
		"a long command":     {[]string{"client-query-buffer-limit 1mb"}, []string{path}, []string{"client-query-buffer-limit"}},
		"no right to":        {[]string{"user default on nopass ~* +@all -restore -sadd"}, []string{path}, []string{"neither RESTORE nor SADD", "NOPERM"}},
		"a forbidden key":    {[]string{"user default on nopass ~key:* ~s +@all"}, []string{path}, []string{`"long"`, "NOPERM"}},
		"no right to rename": {[]string{"user default on nopass ~* +@all -renamenx"}, []string{path}, []string{"RENAMENX", "NOPERM"}},
		"a renamed command":  {[]string{"rename-command SET gone"}, []string{path}, []string{"does not take SET"}},
		"too few replicas":   {[]string{"min-replicas-to-write 1"}, []string{path}, []string{"NOREPLICAS"}},
		"a replica":          {[]string{"replicaof 127.0.0.1 " + testserver.FreePort(t)}, []string{path}, []string{"is a replica"}},
	} {
		writeFile(t, path+".copy", readFile(t, path))
		t.Run(name, func(t *testing.T) {
			server := startEmpty(t, c.config...)
			wantNoWrite(t, server, func() {
				rdbtool(t, slices.Concat([]string{"restore"}, c.args, []string{urlOf(server)})...).exits(1).says(c.says...)
			})
		})
	}
}

func TestRestoreJudgesRoomAsTheServerDoes(t *testing.T) {
	t.Parallel()
	path, want := rdbOf(t, testserver.Redis72, noisyStrings(20000, 500))
	used, _ := strconv.Atoi(testserver.Start(t, testserver.Redis72, testserver.Options{Load: path}).Info("used_memory"))
	server := startEmpty(t, "maxmemory-policy allkeys-lru", "maxmemory "+strconv.Itoa(used*99/100))
	wantNoWrite(t, server, func() { rdbtool(t, "restore", path, urlOf(server)).exits(1).says("maxmemory") })
	server.Do("CONFIG", "SET", "maxmemory", strconv.Itoa(used*110/100))
	rdbtool(t, "restore", path, urlOf(server)).exits(0)
	// Keys that are replaced or skipped need no room of their own.
	rdbtool(t, "restore", path, urlOf(server), "--on-conflict", "replace").exits(0)
	rdbtool(t, "restore", path, urlOf(server), "--on-conflict", "skip").exits(0)
	wantHeld(t, want, server.State())

	server.DoAll([][]string{{"FLUSHALL"}, {"CONFIG", "SET", "maxmemory", strconv.Itoa(used / 2)}})
	o := rdbtool(t, "restore", path, urlOf(server), "--allow-eviction").exits(0)
	if evicted := server.Info("evicted_keys"); evicted == "0" || !strings.Contains(o.stderr, "The server evicted") {
		t.Errorf("the server evicted %s keys, and the summary is: %s", evicted, o.stderr)
	}
	server.DoAll([][]string{{"FLUSHALL"}, {"CONFIG", "SET", "maxmemory-policy", "noeviction"}})
	rdbtool(t, "restore", path, urlOf(server), "--allow-eviction").exits(1).says("OOM", "of 20,000 keys", "the server refused")
}

// restoreWhile runs a slow restore, and calls meddle once the first key has arrived.
func restoreWhile(t *testing.T, server *testserver.Server, meddle func(), args ...string) outcome {
	t.Helper()
	done := make(chan outcome)
	go func() { done <- rdbtool(t, append([]string{"restore"}, append(args, urlOf(server))...)...) }()
	testserver.Eventually(t, "the first key", func() bool { return server.Do("DBSIZE").Int > 0 })
	meddle()
	return <-done
}

func TestRestoreNoticesWhatHappensMeanwhile(t *testing.T) {
	t.Parallel()
	path, _ := rdbOf(t, testserver.Redis72, noisyStrings(2000, 1000))
	huge, _ := rdbOf(t, testserver.Redis72, slices.DeleteFunc(hugeKeys(testserver.Redis72), func(c []string) bool { return c[0] != "RPUSH" }))
	t.Run("eviction", func(t *testing.T) {
		t.Parallel()
		server := startEmpty(t, "maxmemory-policy allkeys-lru")
		restoreWhile(t, server, func() { server.Do("CONFIG", "SET", "maxmemory", "1") }, path, "--rate", "200").exits(1).says("evicted")
	})
	t.Run("new keys", func(t *testing.T) {
		t.Parallel()
		server, taken := startEmpty(t), 0
		o := restoreWhile(t, server, func() {
			for i := 0; taken < 20; i++ {
				taken += int(server.Do("SETNX", "key:"+strconv.Itoa(i), "theirs").Int)
			}
		}, path, "--rate", "500")
		o.exits(1).says("Restored 1,980 of 2,000 keys", "refused 20 writes", "another client")
		if kept := len(slices.DeleteFunc(server.State().Keys, func(k testserver.Key) bool { return k.String != "theirs" })); kept != taken {
			t.Errorf("%d of the other client's %d keys are left", kept, taken)
		}
	})
	t.Run("a flush under a huge key", func(t *testing.T) {
		t.Parallel()
		server := startEmpty(t)
		restoreWhile(t, server, func() {
			testserver.Eventually(t, "an expiry time on the partial key", func() bool { return server.Do("TTL", server.Do("RANDOMKEY").Text).Int > 0 })
			server.Do("FLUSHALL")
		}, huge, "--rate", "500kb").exits(1).says("while it was being built")
		if n := server.Do("DBSIZE").Int; n != 0 {
			t.Errorf("%d keys are left", n)
		}
	})
	t.Run("the server goes", func(t *testing.T) {
		t.Parallel()
		server := startEmpty(t)
		restoreWhile(t, server, server.Stop, path, "--rate", "200").exits(2).says("of 2,000 keys", "broke", "--on-conflict skip")
	})
}

func TestRestoreSelectsAndLeavesOutWhatTheServerWouldDrop(t *testing.T) {
	t.Parallel()
	log := writeAOF(t, "SET user:1 a", "SET other b", "SET user:2 c PXAT 1700000000000", "SELECT 2", "RPUSH user:3 x")
	server := startEmpty(t)
	rdbtool(t, "restore", log, urlOf(server), "--match", "user:*", "--map-db", "2=0", "--keep-expired").exits(0).says("Restored 2 keys", "1 key that had expired")
	if got := server.Do("KEYS", "*").Strings(); len(got) != 2 || !slices.Contains(got, "user:1") || !slices.Contains(got, "user:3") {
		t.Errorf("the server has %q", got)
	}
}

func stateOfCluster(nodes []*testserver.Server) *testserver.State {
	whole := nodes[0].State()
	for _, node := range nodes[1:] {
		whole.Keys = append(whole.Keys, node.State().Keys...)
	}
	slices.SortFunc(whole.Keys, func(a, b testserver.Key) int { return cmp.Compare(a.Name, b.Name) })
	return whole
}

func TestClusterIsBackedUpAndRestoredIntoAnother(t *testing.T) {
	t.Parallel()
	const library = "#!lua name=lib\nredis.register_function('f', function() return 1 end)"
	from, to := testserver.StartCluster(t, testserver.Redis72, 3, syncAtOnce), testserver.StartCluster(t, testserver.Valkey9, 4)
	for _, node := range from {
		// Each node takes its own keys, and answers MOVED to the rest.
		node.Pipeline(slices.Concat(noisyStrings(1000, 20), hugeKeys(node.Kind), [][]string{{"FUNCTION", "LOAD", library}}))
	}
	dir := scratch(t, "shards")
	rdbtool(t, "backup", "redis://"+from[0].Addr, "-o", dir).exits(0)
	shards, _ := filepath.Glob(filepath.Join(dir, "*.rdb"))
	rdbtool(t, slices.Concat([]string{"restore"}, shards, []string{"redis://" + to[2].Addr})...).exits(0).says("Restored 1,007 keys and 1 function library to a cluster of 4 shards")
	wantHeld(t, stateOfCluster(from), stateOfCluster(to))
	for _, node := range to {
		if len(node.State().Functions) != 1 {
			t.Errorf("%s lacks the library", node.Addr)
		}
	}
	rdbtool(t, "restore", writeAOF(t, "SET new 1", "SELECT 1", "SET k v"), "redis://"+from[0].Addr).exits(1).says("no database 1")
}

func TestRestoreLogsInOverTLSWithTheLeastRights(t *testing.T) {
	t.Parallel()
	path, want := rdbOf(t, testserver.Redis88, append(workload.Populate(testserver.Redis88, workload.All), hugeKeys(testserver.Redis88)...))
	cert, port := testserver.NewCertificate(t), testserver.FreePort(t)
	server := testserver.Start(t, testserver.Redis88, testserver.Options{Config: append(cert.Config(port),
		"user loader on >s3cret ~* +@write +info +select +exists +memory|usage +function|list")})
	restore := func(password string) outcome {
		return rdbtool(t, "restore", path, "rediss://loader:"+password+"@127.0.0.1:"+port, "--cacert", cert.Cert, "--cert", cert.Cert, "--key", cert.Key)
	}
	if o := restore("wrong-s3cret").exits(2).says("password is wrong"); strings.Contains(o.stderr, "s3cret") {
		t.Errorf("the password shows in: %s", o.stderr)
	}
	restore("s3cret").exits(0)
	wantHeld(t, want, server.State())
}

func TestRestoreJudgesRoomByTheServersPacking(t *testing.T) {
	t.Parallel()
	writer := startEmpty(t, "hash-max-listpack-entries 5000")
	for i := range 60 {
		command := []string{"HSET", strconv.Itoa(i)}
		for field := range 2000 {
			command = append(command, strconv.Itoa(field), "1")
		}
		writer.Do(command...)
	}
	server := startEmpty(t, "maxmemory 4mb", "maxmemory-policy allkeys-lru")
	wantNoWrite(t, server, func() { rdbtool(t, "restore", writer.Save(), urlOf(server)).exits(1).says("would evict") })
	server.Do("CONFIG", "SET", "hash-max-listpack-entries", "5000")
	rdbtool(t, "restore", writer.Save(), urlOf(server)).exits(0)
}

func TestRestoreOfSomeKeysLeavesTheServersCode(t *testing.T) {
	t.Parallel()
	load := func(library, answer string) []string {
		return []string{"FUNCTION", "LOAD", "REPLACE", "#!lua name=" + library + "\nredis.register_function('f', function() return '" + answer + "' end)"}
	}
	path, _ := rdbOf(t, testserver.Redis72, [][]string{load("l", "old"), {"SET", "a", "1"}})
	server := startEmpty(t)
	server.Do(load("l", "new")...)
	rdbtool(t, "restore", path, urlOf(server), "--match", "a", "--on-conflict", "replace").exits(0).says("Restored 1 key", "Skipped 1 function library")
	if got := server.Do("FCALL", "f", "0").Text; got != "new" {
		t.Errorf("the function answers %q", got)
	}

	server.DoAll([][]string{{"FLUSHALL"}, {"FUNCTION", "FLUSH"}, load("other", "new")})
	wantNoWrite(t, server, func() { rdbtool(t, "restore", path, urlOf(server)).exits(1).says(`library "l"`) })
}
