package main

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// scanTo runs a scan into a new file, which must not appear unless it exits 0.
func scanTo(t *testing.T, code int, url string, flags ...string) (string, outcome) {
	t.Helper()
	path := scratch(t, "x.rdb")
	o := rdbtool(t, append([]string{"backup", url, "--scan", "-o", path}, flags...)...).exits(code)
	if code != 0 {
		wantNothingBeside(t, path)
	}
	return path, o
}

// leaveRoom sets maxmemory so far above what the server uses, once it has freed what it will free by itself.
func leaveRoom(t *testing.T, server *testserver.Server, room int) {
	t.Helper()
	testserver.Eventually(t, "the buffers of clients to shrink", func() bool {
		buffers := 0
		for field := range strings.FieldsSeq(server.Do("CLIENT", "LIST", "TYPE", "normal").Text) {
			if text, ok := strings.CutPrefix(field, "tot-mem="); ok {
				size, _ := strconv.Atoi(text)
				buffers += size
			}
		}
		return buffers < 100<<10 && server.Info("lazyfree_pending_objects") == "0"
	})
	used, _ := strconv.Atoi(server.Info("used_memory"))
	server.Do("CONFIG", "SET", "maxmemory", strconv.Itoa(used+room))
}

// once returns a change for a relay that runs the commands, on a connection of its own, when text first passes.
func once(t *testing.T, server *testserver.Server, text string, commands ...[]string) func(string) string {
	var first sync.Once
	return func(sent string) string {
		if strings.Contains(sent, text) {
			first.Do(func() {
				client, err := testserver.Dial("unix", server.Socket)
				if err == nil {
					_, err = client.DoAll(commands)
					_ = client.Close()
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		return sent
	}
}

func TestScanEvictsNothingAndLeavesIdleTimes(t *testing.T) {
	t.Parallel()
	values := noisyStrings(120, 100_000)
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{Config: []string{"maxmemory-policy allkeys-lru"}})
		server.DoAll(values)
		server.Do("RESTORE", "idle", "0", server.Do("DUMP", "key:0").Text, "IDLETIME", "5000")
		leaveRoom(t, server, 2<<20)
		path, _ := scanTo(t, 0, urlOf(server))
		if evicted := server.Info("evicted_keys"); evicted != "0" {
			t.Errorf("the server evicted %s keys", evicted)
		}
		if idle := server.Do("OBJECT", "IDLETIME", "idle").Int; idle < 5000 && kind != testserver.Redis62 {
			t.Errorf("the idle time fell to %d", idle)
		}
		if got, want := testserver.Start(t, kind, testserver.Options{Load: path}).Digest(), server.Digest(); got != want {
			t.Errorf("the backup's digest is %s, and the server's %s", got, want)
		}
	})
}

func TestScanStopsShortOfEviction(t *testing.T) {
	t.Parallel()
	server := startEmpty(t, "maxmemory-policy allkeys-lru")
	server.DoAll(append(noisyStrings(50, 10_000), []string{"SET", "large", noise(rand.New(rand.NewPCG(1, 1)), 3<<20)}))
	leaveRoom(t, server, 2<<20)
	_, o := scanTo(t, 1, urlOf(server))
	o.says(`key "large"`, "--allow-eviction")
	server.Do("DEL", "large")
	leaveRoom(t, server, 400<<10)
	_, o = scanTo(t, 1, urlOf(server))
	o.says("free under its maxmemory", "--allow-eviction")
	if evicted := server.Info("evicted_keys"); evicted != "0" {
		t.Errorf("the server evicted %s keys", evicted)
	}
	rdbtool(t, "backup", urlOf(server), "-o", scratch(t, "x.rdb"), "--allow-loss").exits(2).says("needs --scan")
}

func TestScanOfACacheThatEvictsByItself(t *testing.T) {
	t.Parallel()
	server := startEmpty(t, "maxmemory-policy allkeys-lru")
	evicting := func() string {
		server.Do("CONFIG", "SET", "maxmemory", "0")
		server.DoAll(noisyStrings(300, 10_000))
		leaveRoom(t, server, 2<<20)
		used, _ := strconv.Atoi(server.Info("used_memory"))
		return "redis://" + server.Relay(once(t, server, "+QUEUED", []string{"CONFIG", "SET", "maxmemory", strconv.Itoa(used - 500_000)}, []string{"PING"}))
	}
	_, o := scanTo(t, 1, evicting())
	o.says("during the scan", "--allow-eviction")
	path, o := scanTo(t, 0, evicting(), "--allow-eviction")
	o.says("The server evicted ")
	server.Do("CONFIG", "SET", "maxmemory", "0")
	copied := testserver.StateOf(t, server.Kind, path)
	for _, key := range server.State().Keys {
		if copied.Find(0, string(key.Name)) == nil {
			t.Errorf("%q is missing, though it was not evicted", key.Name)
		}
	}
}

func TestScanOfAServerThatRefusesWritesForLackOfMemory(t *testing.T) {
	t.Parallel()
	for _, kind := range []testserver.Kind{testserver.Redis62, testserver.Redis72, testserver.Valkey9} {
		server := testserver.Start(t, kind, testserver.Options{})
		server.DoAll([][]string{{"SET", "a", "1"}, {"SET", "b", "2", "PXAT", strconv.Itoa(workload.Future)}, {"CONFIG", "SET", "maxmemory", "1000"}})
		path, _ := scanTo(t, 0, urlOf(server))
		got := testserver.StateOf(t, kind, path)
		if a, b := got.Find(0, "a"), got.Find(0, "b"); a == nil || b == nil || max(b.ExpiresAt-workload.Future, workload.Future-b.ExpiresAt) > 60_000 {
			t.Errorf("%s: got %+v", kind, got.Keys)
		}
	}
}

func TestScanReadsAValueWithItsOwnTTL(t *testing.T) {
	t.Parallel()
	server := startEmpty(t)
	// Long names make the server read the commands about one key in separate turns.
	name := func(i int) string { return strings.Repeat("k", 20_000) + strconv.Itoa(i) }
	for i := range 20 {
		server.Do("SET", name(i), strconv.Itoa(workload.Future), "PXAT", strconv.Itoa(workload.Future))
	}
	const script = `for _, k in ipairs(redis.call('KEYS', '*')) do redis.call('SET', k, ARGV[1], 'PXAT', ARGV[1]) end`
	writer, err := testserver.Dial("unix", server.Socket)
	if err != nil {
		t.Fatal(err)
	}
	var writing sync.WaitGroup
	writing.Go(func() {
		for round, err := 1, error(nil); err == nil; round++ {
			_, err = writer.Do("EVAL", script, "0", strconv.Itoa(workload.Future+round))
		}
	})
	defer func() { _ = writer.Close(); writing.Wait() }()
	for range 3 {
		path, _ := scanTo(t, 0, urlOf(server))
		loaded := testserver.Start(t, server.Kind, testserver.Options{Load: path})
		for i := range 20 {
			if value, at := loaded.Do("GET", name(i)).Text, loaded.Do("PEXPIRETIME", name(i)).Text; value != at {
				t.Fatalf("the value that was written with the expiry time %s has %s", value, at)
			}
		}
	}
}

// hideKeyspace makes INFO look as some proxies give it.
var hideKeyspace = strings.NewReplacer("# Keyspace", "# Whatever", "\ndb", "\nxx").Replace

func TestScanAndRestoreNeedNoKeyspaceInINFO(t *testing.T) {
	t.Parallel()
	server := startEmpty(t)
	server.DoAll([][]string{{"SET", "a", "1"}, {"SELECT", "15"}, {"SET", "b", "2"}})
	url := "redis://" + server.Relay(hideKeyspace)
	path, _ := scanTo(t, 0, url)
	wantBackedUp(t, server.State(), server.Kind, path)

	server.DoAll([][]string{{"SELECT", "0"}, {"DEL", "a"}})
	wantNoWrite(t, server, func() { rdbtool(t, "restore", path, url).exits(1).says("already has 1 key") })
	_, o := scanTo(t, 1, "redis://"+server.Relay(func(s string) string { return strings.ReplaceAll(hideKeyspace(s), ":1\r\n", ":9\r\n") }))
	o.says("DBSIZE counts 9 keys, but SCAN gives only 1")
}

func TestScanTakesExpiredKeysForNoGap(t *testing.T) {
	t.Parallel()
	primary := testserver.Start(t, testserver.Redis74, testserver.Options{TCP: true, Config: []string{syncAtOnce}})
	replica := testserver.Start(t, primary.Kind, testserver.Options{Config: []string{"replicaof 127.0.0.1 " + primary.Port()}})
	testserver.Eventually(t, "the replica", func() bool { return replica.Info("master_link_status") == "up" })
	primary.DoAll([][]string{{"DEBUG", "SET-ACTIVE-EXPIRE", "0"}, {"SET", "brief", "v", "PX", "50"}, {"SET", "k", "v"}})
	testserver.Eventually(t, "the key to expire", func() bool { return !replica.Do("GET", "k").Nil && replica.Do("GET", "brief").Nil })
	for _, server := range []*testserver.Server{replica, primary} {
		_, o := scanTo(t, 0, urlOf(server))
		o.says("Wrote 1 key ")
	}
}

func TestScanFailsIfTheDataIsReplacedMeanwhile(t *testing.T) {
	t.Parallel()
	server := startEmpty(t)
	for want, command := range map[string][]string{"flushed during the scan": {"FLUSHALL"}, "SWAPDB": {"SWAPDB", "0", "1"}} {
		server.DoAll(noisyStrings(200, 10))
		_, o := scanTo(t, 1, "redis://"+server.Relay(once(t, server, "+QUEUED", command)))
		o.says(want)
	}
}

func TestScanDoesNotHideTheLossOfModuleData(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.Do("SET", "k", "v")
	for want, change := range map[string]func(string) string{
		`module "something"`: strings.NewReplacer("name=vectorset", "name=something").Replace,
		`search indexes (1, such as "products-by-name-or-id")`: strings.NewReplacer(
			"-ERR unknown command 'FT._LIST'\r\n", "*1\r\n$22\r\nproducts-by-name-or-id\r\n").Replace,
	} {
		url := "redis://" + server.Relay(change)
		_, o := scanTo(t, 1, url)
		o.says(want, "--allow-loss")
		path, o := scanTo(t, 0, url, "--allow-loss")
		o.says("Left out ", want)
		wantBackedUp(t, server.State(), server.Kind, path)
	}
}

func TestScanNamesAllMissingRightsBeforeItStarts(t *testing.T) {
	t.Parallel()
	for kind, rights := range map[testserver.Kind]string{
		testserver.Redis62: "+scan +dump +select +dbsize +multi +exec +memory|usage +pttl +time",
		testserver.Valkey9: "+scan +dump +select +dbsize +multi +exec +memory|usage +pexpiretime +function|dump +client|no-touch",
	} {
		server := testserver.Start(t, kind, testserver.Options{Config: []string{"user ann on >pw +info ~app:*"}})
		server.Do("SET", "app:k", "v")
		url := "unix://ann:pw@" + server.Socket
		_, o := scanTo(t, 2, url)
		o.says("ACL SETUSER USER " + rights + "\n")
		server.Do(append([]string{"ACL", "SETUSER", "ann"}, strings.Fields(rights)...)...)
		path, _ := scanTo(t, 0, url)
		wantBackedUp(t, server.State(), kind, path)
	}
}

func TestScanOutlastsAShortTimeoutOnASlowLink(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis72, testserver.Options{TCP: true})
	server.DoAll([][]string{{"SET", "k", noise(rand.New(rand.NewPCG(1, 1)), 3<<20)}})
	want := server.State()
	url := "redis://" + server.Relay(func(s string) string {
		time.Sleep(time.Duration(len(s)) * time.Microsecond) // 1 MB/s
		return s
	})
	server.Do("CONFIG", "SET", "timeout", "1")
	path, _ := scanTo(t, 0, url)
	wantBackedUp(t, want, server.Kind, path)
}

// Redis 6.2 gives only the time that is left.
func TestScanOfAnOldServerHasExactExpiryTimes(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis62, testserver.Options{})
	server.DoAll(lines("1..10000 SET k:# x EX 100000"))
	rdbtool(t, "diff", server.Save(), urlOf(server), "--scan").exits(0).says("10,000 the same")
}
