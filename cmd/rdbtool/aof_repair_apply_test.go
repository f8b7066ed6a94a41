package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// lines splits commands at semicolons and spaces. A # in one repeats it for the numbers of the range before it, as in "1..3 SET k:# #".
func lines(text string) (commands [][]string) {
	for line := range strings.SplitSeq(text, ";") {
		first, last, words := 0, 0, strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		if n, _ := fmt.Sscanf(words[0], "%d..%d", &first, &last); n == 2 {
			line = strings.Join(words[1:], " ")
		}
		for i := first; i <= last; i++ {
			for part := range strings.SplitSeq(strings.ReplaceAll(line, "#", strconv.Itoa(i)), "&") {
				commands = append(commands, strings.Fields(part))
			}
		}
	}
	return commands
}

// A rescueCase is what happened on a server, and what a rescue must make of it, offline or live.
type rescueCase struct {
	name, before, accident, after string
	flags                         string
	// want makes the result on an empty server. If it is empty, the rescue must refuse, and say this.
	want string
	says []string
	// needsAOF is set if the writes after the accident cannot be merged unless the AOF has them.
	needsAOF bool
}

const (
	oldJobs = "1..3 INCR q:id & HSET q:# data old-# & LPUSH q:wait #"
	newJobs = "1..2 INCR q:id & HSET q:# data new-# & LPUSH q:wait #"
	newKept = "SET q:id 2; 1..2 HSET q:# data new-# & LPUSH q:wait #;"
)

var rescueCases = []rescueCase{
	{
		name:   "every type merges",
		before: "SET only 1; INCRBY n 100; RPUSH r a b; LPUSH l a b; HSET h x 1 y old; HINCRBY h n 10; SADD s a b; ZADD z 1 a 2 b; ZINCRBY board 5 a; APPEND text ab; SETBIT bits 1 1; SET name old; SET kind text",
		after:  "INCR n; RPUSH r c; LPUSH l c; HSET h y new z 4; HINCRBY h n 1; SADD s b c; ZADD z 7 b 3 c; ZINCRBY board 2 a; APPEND text cd; SETBIT bits 9 1; SET name new; SADD kind m; SET later 1",
		want: "MSET only 1 n 101 text abcd name new later 1; RPUSH r a b c; LPUSH l a b c; HSET h x 1 y new z 4 n 11; SADD s a b c; ZADD z 1 a 7 b 3 c; ZADD board 7 a; " +
			"SETBIT bits 1 1; SETBIT bits 9 1; SADD kind m",
	},
	{
		name: "TTLs and databases", before: "SET a 1 PXAT 4102444800000; SADD s a; PEXPIREAT s 4102444800000; SELECT 3; RPUSH a x; SELECT 0", after: "SADD s b; SELECT 3; RPUSH a y; SELECT 0",
		want: "SET a 1 PXAT 4102444800000; SADD s a b; SELECT 3; RPUSH a x y",
	},
	{name: "both ends of a list", before: "RPUSH l a b", after: "LPUSH l x; RPUSH l y", want: "RPUSH l x a b y", needsAOF: true},
	{name: "a large set in pieces", before: "1..9000 ZINCRBY z # m#", after: "ZINCRBY z 1 m5; ZINCRBY z 1 m8999", want: "1..9000 ZADD z # m#; ZADD z 6 m5 9000 m8999"},

	{name: "reused IDs need a choice", before: oldJobs, after: newJobs, says: []string{`"q:id"`, `"q:*"`, "--renumber 'q:*'", "--map-db 0=5", "--rename-prefix q:=q-old:", "--allow-loss"}},
	{
		name: "renumbered", before: oldJobs + "; ZADD q:delayed 9 1 8 3; SADD q:seen 2; SET q:1:lock x; ZADD q:marker 0 0 5 1; HSET q:meta limit 1", after: newJobs, flags: "--renumber q:*",
		want: "SET q:id 5; HSET q:4 data old-1; HSET q:5 data old-2; HSET q:3 data old-3; 1..2 HSET q:# data new-#; RPUSH q:wait 2 1 3 5 4; " +
			"ZADD q:delayed 9 4 8 3; SADD q:seen 5; SET q:4:lock x; ZADD q:marker 0 0 5 1; HSET q:meta limit 1",
	},
	{
		name: "more new IDs than old", before: "INCR q:id; HSET q:1 data old; LPUSH q:wait 1", after: "1..3 INCR q:id & HSET q:# data new-# & LPUSH q:wait #", flags: "--renumber q:*",
		want: "SET q:id 4; HSET q:4 data old; 1..3 HSET q:# data new-#; RPUSH q:wait 3 2 1 4",
	},
	{
		name:   "a counter in a hash, another separator, and a list elsewhere",
		before: "1..2 HINCRBY ids job 1 & SET job-# old-# & RPUSH todo #", after: "HINCRBY ids job 1; SET job-1 new; RPUSH todo 1", flags: "--renumber job-* --renumber todo",
		want: "HSET ids job 3; MSET job-3 old-1 job-2 old-2 job-1 new; RPUSH todo 3 2 1",
	},
	{
		name: "a list that no pattern matches", before: "1..2 INCR id & SET job-# old-# & RPUSH todo #", after: "INCR id; SET job-1 new; RPUSH todo 1", flags: "--renumber job-*",
		says: []string{`"todo"`, "--renumber"},
	},
	{
		name: "another queue keeps its IDs", before: oldJobs + "; 1..2 INCR p:id & HSET p:# data other & LPUSH p:wait #", after: "INCR q:id; HSET q:1 data new; LPUSH q:wait 1", flags: "--renumber *",
		want: "MSET q:id 4 p:id 2; HSET q:4 data old-1; 2..3 HSET q:# data old-#; HSET q:1 data new; RPUSH q:wait 1 3 2 4; 1..2 HSET p:# data other & LPUSH p:wait #",
	},
	{
		name: "objects in the fields of one hash", before: "1..2 INCR id & HSET jobs # old-# & RPUSH todo #", after: "INCR id; HSET jobs 1 new; RPUSH todo 1", flags: "--renumber jobs --renumber todo",
		want: "SET id 3; HSET jobs 1 new 2 old-2 3 old-1; RPUSH todo 3 2 1", needsAOF: true,
	},
	{
		name: "two queues and a count of requests in step", flags: "--renumber *", needsAOF: true,
		before: "INCRBY requests 50; 1..2 INCR a:id & SET a:# old; 1..3 INCR b:id & SET b:# old", after: "1..2 INCR requests & INCR b:id & INCR a:id & SET b:# new & SET a:# new",
		want: "MSET requests 52 a:id 4 b:id 5; 1..2 MSET a:# new b:# new; 3..4 SET a:# old; 3..5 SET b:# old",
	},
	{name: "one page view", before: "INCRBY views 2; MSET cache:1 a cache:7 a", after: "INCR views; SET cache:1 b", want: "MSET views 3 cache:1 b cache:7 a"},
	{name: "a counter that was set to zero", before: oldJobs, after: "SET q:id 0; " + newJobs, says: []string{`"q:id"`}},
	{name: "a counter that is not selected", before: oldJobs, after: newJobs, flags: "--exclude q:id", says: []string{`"q:id"`}, needsAOF: true},
	{name: "new jobs that have come and gone", before: oldJobs, after: newJobs + "; DEL q:1 q:2; RPOP q:wait 2", says: []string{"IDs used twice: 2"}, needsAOF: true},
	{name: "many producers at once", before: "1..30 INCR q:id & HSET q:# data old", after: "1..20 INCR q:id; 1..20 HSET q:# data new", says: []string{"IDs used twice: 20"}},
	{name: "an ID in a value", before: oldJobs + "; HSET q:3 parent q:1", after: newJobs, flags: "--renumber q:*", says: []string{`"q:3"`, `"q:1"`, "--map-db"}},
	{name: "a prefix in a value", before: oldJobs + "; HSET q:3 parent q:1", after: newJobs, flags: "--rename-prefix q:=r:", says: []string{`"q:3"`, "--map-db"}},
	{name: "another database", before: oldJobs, after: newJobs, flags: "--map-db 0=5", want: newKept + "SELECT 5;" + oldJobs},
	{name: "a database that is taken", before: oldJobs, after: "SELECT 5; SET q:2 x; SELECT 0", flags: "--map-db 0=5", says: []string{`"q:2"`, "taken"}},
	{name: "another prefix", before: oldJobs + "; SET faq:1 faq:1", after: newJobs, flags: "--rename-prefix q:=r:", want: newKept + "SET faq:1 faq:1;" + strings.ReplaceAll(oldJobs, "q:", "r:")},
	{name: "with loss, no job runs twice", before: oldJobs, after: newJobs, flags: "--allow-loss", want: newKept + "SET q:id 5; HSET q:3 data old-3; RPUSH q:wait 3", says: []string{"Lost 2 objects"}},
	{name: "the newer side", before: oldJobs, after: newJobs, flags: "--on-conflict new", want: newKept + "HSET q:3 data old-3", says: []string{"Lost 3 objects"}, needsAOF: true},
	{name: "the older side", before: oldJobs, after: newJobs, flags: "--on-conflict old", want: oldJobs, says: []string{"Lost 2 objects"}, needsAOF: true},
	{
		name: "page views beside a cache", before: "INCRBY views 1000; 1..9 SET page:# old", after: "INCR views; SET page:7 new; INCR views; SET page:2 new; INCR views; SET page:9 new; 1..9 INCR views; SET page:4 new",
		want: "SET views 1012; 1..9 SET page:# old; MSET page:7 new page:2 new page:9 new page:4 new",
	},
	{
		name: "one of many counters, and a key that comes and goes", before: "INCRBY spent:9 100; SET lock:2 old",
		after: "INCRBY spent:9 3; 1..3 SET lock:2 new & DEL lock:2; SET lock:2 new", want: "SET spent:9 103; SET lock:2 new",
	},
	{
		name: "one of many counters names objects elsewhere", before: "1..5 INCR seq:9 & SET order:# old", after: "1..3 INCR seq:9 & SET order:# new",
		says: []string{`"seq:9"`, "IDs used twice: 3"}, needsAOF: true,
	},
	{
		name: "page views that run on", before: "INCRBY views 1000; 1..5 SET page:# old", after: "1..5 INCR views & SET page:# new; 1..40 INCR views",
		want: "SET views 1045; 1..5 SET page:# new",
	},

	{
		name: "deletes", before: "SET a 1; INCRBY n 5; RPUSH l x; SET stays 1", accident: "DEL a n; UNLINK l stays", after: "INCR n; RPUSH l y",
		flags: "--undo-deletes --since 6 --exclude stays", want: "MSET a 1 n 6; RPUSH l x y",
	},
	{
		name: "writes", before: "HSET u mail a credit 10; HSET v mail a; INCRBY n 10; RPUSH q a; ZADD z 5 a; SADD s a; SET t v PXAT 4102444800000",
		accident: "HSET u mail X; HSET v mail X; SET n 0; SET k X; LPUSH q X; ZINCRBY z 100 a; SREM s a; PEXPIREAT t 4000000000000", after: "HINCRBY u credit 5; HSET v mail b; INCR n; RPUSH q b; ZINCRBY z 1 a; SADD s b",
		flags: "--undo-writes --since 9 --before 17", want: "HSET u mail a credit 15; HSET v mail b; SET n 11; RPUSH q a b; ZADD z 6 a; SADD s a b; SET t v PXAT 4102444800000",
	},
	{
		name: "writes with no end", before: "HSET u mail a name ann", accident: "HSET u mail X name Ann", after: "SET other 1",
		flags: "--undo-writes --since 3 --command hset --field mail", want: "HSET u mail a name Ann; SET other 1",
	},
}

// withoutOwnKeys leaves out the marker, and the old streams beside live ones.
func withoutOwnKeys(state *testserver.State) *testserver.State {
	state.Keys = slices.DeleteFunc(state.Keys, func(k testserver.Key) bool { return strings.Contains(string(k.Name), "rdbtool") })
	return state
}

// copyOf returns a copy of a server's AOF as it is now.
func copyOf(t *testing.T, server *testserver.Server) string {
	t.Helper()
	path := scratch(t, filepath.Base(server.AOFPath()))
	if !server.Kind.HasAOFDir() {
		return writeFile(t, path, readFile(t, server.AOFPath()))
	}
	succeed(t, os.CopyFS(path, os.DirFS(server.AOFPath())))
	return path
}

func (c rescueCase) run(t *testing.T, source string, output ...string) outcome {
	t.Helper()
	flags := strings.Fields(c.flags)
	if c.accident == "" {
		flags = append(flags, "--undo-flush")
	}
	return rdbtool(t, slices.Concat([]string{"aof", "repair", source}, flags, output)...)
}

// Each case is rescued offline, live from the whole AOF, and live from a copy that ends with the accident.
func TestOfflineAndLiveRescuesAgree(t *testing.T) {
	t.Parallel()
	for i, c := range rescueCases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			for j, isStale := range []bool{false, true} {
				if isStale && c.needsAOF {
					continue
				}
				kind := testserver.Kinds[(i+j)%len(testserver.Kinds)]
				server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
				server.DoAll(lines(c.before + ";" + cmp.Or(c.accident, "FLUSHALL")))
				source, result := copyOf(t, server), scratch(t, "rescued.rdb")
				server.DoAll(lines(c.after))
				if !isStale {
					source = copyOf(t, server)
				}
				live := []string{"--apply", urlOf(server), "--save-in", t.TempDir()}
				if c.want == "" {
					c.run(t, server.AOFPath(), "-o", result).exits(1).says(c.says...)
					wantNothingBeside(t, result)
					wantNoWrite(t, server, func() { c.run(t, source, live...).exits(1).says(c.says...) })
					continue
				}
				oracle := testserver.Start(t, kind, testserver.Options{})
				oracle.DoAll(lines(c.want))
				want := oracle.State()
				c.run(t, server.AOFPath(), "-o", result).exits(0).says(c.says...)
				wantHeld(t, want, testserver.StateOf(t, kind, result))

				c.run(t, source, live...).exits(0).says(c.says...)
				wantHeld(t, want, withoutOwnKeys(server.State()))
				for _, again := range []string{source, server.AOFPath()} {
					c.run(t, again, live...).exits(0)
					wantHeld(t, want, withoutOwnKeys(server.State()))
				}
				c.run(t, server.AOFPath(), "-o", result, "--force").exits(0)
				wantHeld(t, want, withoutOwnKeys(testserver.StateOf(t, kind, result)))
			}
		})
	}
}

func TestApplyEqualsTheOfflineRescueOfRandomTraffic(t *testing.T) {
	t.Parallel()
	const groups = workload.All &^ (workload.Flushes | workload.PastExpiries | workload.Functions | workload.Streams)
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.Pipeline(workload.Random(kind, seed, 1500, groups))
		if seed%2 == 0 {
			server.Rewrite()
		}
		server.Do("FLUSHALL")
		server.Pipeline(workload.Random(kind, ^seed, 400, groups))
		c, result := rescueCase{flags: "--allow-loss"}, scratch(t, "rescued.rdb")
		c.run(t, server.AOFPath(), "-o", result).exits(0)
		want := testserver.StateOf(t, kind, result)
		for range 2 {
			c.run(t, server.AOFPath(), "--apply", urlOf(server), "--save-in", t.TempDir()).exits(0)
			wantHeld(t, want, withoutOwnKeys(server.State()))
		}
	})
}

// cutAfter returns the URL of a proxy that passes so many steps that write, and then hangs up, as kill -9 would.
func cutAfter(t *testing.T, server *testserver.Server, steps int, atCut func()) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	succeed(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		upstream, err := net.Dial("unix", server.Socket)
		if err != nil {
			return
		}
		defer func() { _ = upstream.Close() }()
		go func() { _, _ = io.Copy(client, upstream) }()
		// The AOF reader would hold a transaction back, and there is one to check rights.
		for in := bufio.NewReader(client); err == nil; {
			var line []byte
			if line, err = in.ReadBytes('\n'); string(line) == "write\r\n" {
				if steps--; steps == -1 && atCut != nil {
					atCut()
				} else if steps < 0 && atCut == nil {
					return
				}
			}
			_, _ = upstream.Write(line)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return "redis://" + listener.Addr().String()
}

func TestAnApplyThatIsCutShortIsFinishedByAnyLaterUndo(t *testing.T) {
	t.Parallel()
	const before = "1..700 INCR q:id & HSET q:# data old-# & LPUSH q:wait #; 1..4500 ZINCRBY board # m#"
	const after = newJobs + "; ZINCRBY board 1 m1; ZINCRBY board 1 m4500"
	c, kind := rescueCase{flags: "--renumber q:*"}, testserver.Redis74
	oracle := testserver.Start(t, kind, testserver.Options{})
	oracle.DoAll(lines("SET q:id 702; 1..2 HSET q:70# data old-# & LPUSH q:wait 70#; 3..700 HSET q:# data old-# & LPUSH q:wait #; " +
		"1..2 HSET q:# data new-# & LPUSH q:wait #; 1..4500 ZADD board # m#; ZADD board 2 m1 4501 m4500"))
	want := oracle.State()
	for steps := 0; ; steps++ {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.DoAll(lines(before + "; FLUSHALL;" + after))
		stale, result := copyOf(t, server), scratch(t, "rescued.rdb")
		if c.run(t, stale, "--apply", cutAfter(t, server, steps, nil), "--save-in", t.TempDir()).code == 0 {
			if steps < 5 {
				t.Errorf("it took only %d steps", steps)
			}
			return
		}
		rescueCase{}.run(t, server.AOFPath(), "-o", result).exits(1)
		c.run(t, server.AOFPath(), "-o", result).exits(0)
		wantHeld(t, want, withoutOwnKeys(testserver.StateOf(t, kind, result)))
		// Only the server's own AOF shows how much of a key that goes in pieces has arrived.
		live := []string{"--apply", urlOf(server), "--save-in", t.TempDir()}
		if o := c.run(t, stale, live...); o.code != 0 {
			o.exits(1).says(`"board"`)
			c.run(t, server.AOFPath(), live...).exits(0)
		}
		wantHeld(t, want, withoutOwnKeys(server.State()))
		server.Stop()
	}
}

func TestApplyLooksForReusedIDsAgainAfterMovingTheCounters(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Valkey9, testserver.Options{AppendOnly: true})
	server.DoAll(lines(oldJobs + "; FLUSHALL"))
	source, saved := copyOf(t, server), t.TempDir()
	url := cutAfter(t, server, 0, func() { _, _ = server.Client.DoAll(lines(newJobs)) })
	rescueCase{}.run(t, source, "--apply", url, "--save-in", saved).exits(1).says("--renumber 'q:*'", "applies nothing twice")
	server.DoAll(lines("INCR q:id; HSET q:6 data newest; LPUSH q:wait 6"))
	rescueCase{}.run(t, source, "--apply", urlOf(server), "--save-in", saved).exits(1).says("--renumber 'q:*'")
	rescueCase{flags: "--renumber q:*"}.run(t, source, "--apply", urlOf(server), "--save-in", saved).exits(0)
	got := withoutOwnKeys(server.State())
	server.DoAll(lines("FLUSHALL; SET q:id 6; HSET q:6 data newest; HSET q:4 data old-1; HSET q:5 data old-2; HSET q:3 data old-3; 1..2 HSET q:# data new-#; RPUSH q:wait 6 2 1 3 5 4"))
	wantHeld(t, server.State(), got)
	if ids := string(readFile(t, filepath.Join(saved, "rescue.ids.jsonl"))); ids != `{"db":0,"prefix":"q:","old_id":1,"new_id":4}`+"\n"+`{"db":0,"prefix":"q:","old_id":2,"new_id":5}`+"\n" {
		t.Errorf("the map of IDs is\n%s", ids)
	}
}

func TestApplyChecksBeforeItWrites(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis74, testserver.Options{AppendOnly: true})
	server.DoAll(append(lines("SET n 100; RPUSH l a"), []string{"SET", "big", strings.Repeat("x", 3<<20)}, []string{"FLUSHALL"}))
	source := copyOf(t, server)
	refuses := func(url string, code int, says ...string) {
		t.Helper()
		wantNoWrite(t, server, func() {
			rescueCase{}.run(t, source, "--apply", url, "--save-in", t.TempDir()).exits(code).says(says...)
		})
	}
	server.DoAll(lines("ACL SETUSER u on >secret ~* +@all -lpush; CONFIG SET maxmemory 3mb"))
	refuses(urlOf(server), 1, "maxmemory")
	server.Do("CONFIG", "SET", "maxmemory", "0")
	refuses("unix://u:secret@"+server.Socket, 1, "LPUSH")
	wantNoWrite(t, server, func() {
		rescueCase{}.run(t, source, "--apply", urlOf(server), "--save-in", scratch(t, "missing")).exits(2)
	})

	// Nothing in the copy says whether n counts on from zero, or was set.
	server.Do("INCR", "n")
	refuses(urlOf(server), 1, `"n"`, "--allow-loss")
	server.DoAll(lines("ACL SETUSER u -@all +@read +@write +@transaction +eval +time +info +select"))
	rescueCase{}.run(t, server.AOFPath(), "--apply", "unix://u:secret@"+server.Socket, "--save-in", t.TempDir()).exits(0)
	if n := server.Do("GET", "n").Text; n != "101" {
		t.Errorf("n is %s", n)
	}
}

func TestApplyHonoursWhatWasAppliedFromAnotherAOF(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis72, testserver.Options{AppendOnly: true})
	server.DoAll(lines("INCRBY n 10; RPUSH l a; FLUSHALL; INCR n; RPUSH l b"))
	replicas := writeAOF(t, "SET other 1", "DEL other", "INCRBY n 10", "RPUSH l a", "FLUSHALL", "INCR n", "RPUSH l b")
	for _, source := range []string{replicas, server.AOFPath()} {
		rescueCase{}.run(t, source, "--apply", urlOf(server), "--save-in", t.TempDir()).exits(0)
	}
	// A second flush of the same keys is another accident.
	server.DoAll(lines("FLUSHALL; INCR n"))
	server.Do("INCR", "n")
	rdbtool(t, "aof", "repair", server.AOFPath(), "--undo-flush=all", "--apply", urlOf(server), "--save-in", t.TempDir()).exits(0)
	wantHeld(t, testserver.StateOf(t, server.Kind, writeAOF(t, "SET n 13", "RPUSH l a b")), withoutOwnKeys(server.State()))
}

func TestApplyBuildsAHugeKeyInPieces(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis88, testserver.Options{AppendOnly: true, Config: []string{"proto-max-bulk-len 4mb"}})
	random := rand.NewChaCha8([32]byte{})
	for range 100 {
		item := make([]byte, 100_000)
		_, _ = random.Read(item)
		server.Do("RPUSH", "huge", string(item))
	}
	want := server.State()
	server.Do("FLUSHALL")
	rescueCase{}.run(t, server.AOFPath(), "--apply", urlOf(server), "--save-in", t.TempDir()).exits(0)
	wantHeld(t, want, withoutOwnKeys(server.State()))
}

func TestThePlanGroupsKeysAndFitsTheScreen(t *testing.T) {
	t.Parallel()
	var commands []string
	for _, args := range lines("1..300 INCR queue:id & HSET queue:# data old & LPUSH queue:wait # & HSET cart:# a 1; FLUSHALL; 1..120 INCR queue:id & HSET queue:# data new & LPUSH queue:wait #; 200..300 HSET cart:# b 1") {
		commands = append(commands, strings.Join(args, " "))
	}
	log := writeAOF(t, commands...)
	plan, refusal := rescueCase{flags: "--allow-loss"}.run(t, log).exits(0).stdout, rescueCase{}.run(t, log).exits(1).stderr
	if !regexp.MustCompile(`(?s)sides\n  "queue:id" +merged.*"queue:wait" +merged.*"queue:\*", 120 keys +replaced.*"cart:\*", 101 keys +merged`).MatchString(plan) || strings.Count(plan, "\n") > 40 {
		t.Errorf("the plan is\n%s", plan)
	}
	for line := range strings.Lines(plan + refusal) {
		if len(line) > 81 && !strings.Contains(line, log) {
			t.Errorf("too long: %s", line)
		}
	}
}
