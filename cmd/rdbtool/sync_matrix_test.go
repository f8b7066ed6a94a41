//go:build unix

package main

import (
	"cmp"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// A load writes random commands to servers until it is stopped. Each node of a cluster takes those that are its own.
type load struct {
	kind   testserver.Kind
	seed   uint64
	groups workload.Group
	// leavesOut picks the commands that the target cannot repeat.
	leavesOut func(args []string) bool
	// seeds is how many it may use, so that which commands run does not depend on the speed of the machine.
	seeds, used, steps atomic.Int64
}

func (l *load) run(t *testing.T, servers ...*testserver.Server) (stop func()) {
	var clients []*testserver.Client
	for _, server := range servers {
		client, err := testserver.Dial("unix", server.Socket)
		succeed(t, err)
		clients = append(clients, client)
	}
	var (
		stopped atomic.Bool
		running sync.WaitGroup
	)
	running.Go(func() {
		for !stopped.Load() {
			var random [][]string
			if used := l.used.Load(); used < l.seeds.Load() {
				random = slices.DeleteFunc(workload.Random(l.kind, l.seed+uint64(used), 600, l.groups), l.leavesOut)
			}
			// The random keys are soon overwritten. These would keep a write that was lost or doubled, or a TTL that ran out.
			lasting := lines("MULTI; INCR {n}:a; RPUSH {n}:log " + strconv.FormatInt(l.steps.Load(), 10) + "; EXEC; 1..6 INCR count:#; " +
				"1..3 INCR brief:# & PEXPIRE brief:# 20; INCR renewed; PEXPIRE renewed 900000")
			for part := range slices.Chunk(slices.Concat(random, lasting), 50) {
				for i, client := range clients {
					if _, err := client.Pipeline(part); err != nil { // a failover ends connections, and servers
						if again, err := testserver.Dial("unix", servers[i].Socket); err == nil {
							_, clients[i] = client.Close(), again
						}
					}
				}
				l.steps.Add(1)
				time.Sleep(2 * time.Millisecond)
			}
			if random != nil {
				l.used.Add(1)
			}
		}
	})
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		running.Wait()
		for _, client := range clients {
			_ = client.Close()
		}
	})
	t.Cleanup(stop)
	return stop
}

func mentions(pattern string) func([]string) bool {
	words := regexp.MustCompile("(?i)^(" + pattern + ")$")
	return func(args []string) bool { return slices.ContainsFunc(args, words.MatchString) }
}

// crossesSlots picks the commands with several keys that cannot be split.
func crossesSlots(t *testing.T) func([]string) bool {
	table, err := command.NewTable(nil)
	succeed(t, err)
	splits := mentions("MSET|MSETNX|MSETEX|DEL|UNLINK|SMOVE")
	return func(words []string) bool {
		var args [][]byte
		for _, word := range words {
			args = append(args, []byte(word))
		}
		spec := table.Lookup(args)
		return spec != nil && len(spec.AppendKeys(nil, args)) > 1 && !splits(words[:1])
	}
}

// soak returns how many times a sync is disturbed, and the first seed of the load.
func soak() (rounds int, seed uint64) {
	rounds, _ = strconv.Atoi(os.Getenv("RDBTOOL_SYNC_ROUNDS"))
	seed, _ = strconv.ParseUint(os.Getenv("RDBTOOL_FIRST_SEED"), 10, 64)
	return cmp.Or(rounds, 4), seed
}

func wantEqualSides(t *testing.T, sources, targets []*testserver.Server) {
	t.Helper()
	for _, server := range slices.Concat(sources, targets) {
		testserver.Eventually(t, "the brief keys to expire", func() bool { return len(server.Do("KEYS", "brief:*").Array) == 0 })
	}
	stateOf := func(servers []*testserver.Server) *testserver.State {
		if len(servers) == 1 {
			return servers[0].State()
		}
		return stateOfCluster(servers)
	}
	wantHeld(t, stateOf(sources), stateOf(targets))
}

// levelLibraries gives all nodes those of the first: one refuses a whole transaction if that has a key of another.
func levelLibraries(nodes []*testserver.Server) {
	for _, node := range nodes[1:] {
		node.Do("FUNCTION", "RESTORE", nodes[0].Do("FUNCTION", "DUMP").Text, "FLUSH")
	}
}

func TestSyncUnderLoadWithKillsAndCutLinks(t *testing.T) {
	t.Parallel()
	const (
		// A flush would hide earlier faults, and a kill during one or during a FUNCTION command costs a new copy.
		alone = workload.All &^ (workload.Flushes | workload.Functions | workload.Arrays)
		// The newest servers do not sort every text that older ones take for a number.
		toNewest  = alone &^ workload.Sort
		inCluster = toNewest &^ workload.Databases
		rare      = workload.Flushes | workload.Functions
	)
	nothing := func([]string) bool { return false }
	for _, c := range []struct {
		name                 string
		from, to             testserver.Kind
		fromShards, toShards int
		groups               workload.Group
		leavesOut            func([]string) bool
		flags                string
	}{
		{"Redis 7.4 to Valkey 9.1", testserver.Redis74, testserver.Valkey9, 1, 1, toNewest, nothing, ""},
		{"Valkey 9.1 to Redis 7.4", testserver.Valkey9, testserver.Redis74, 1, 1, alone, mentions("BYPOLYGON"), ""},
		{"8.8 to 7.2", testserver.Redis88, testserver.Redis72, 1, 1, alone &^ workload.FieldTTLs,
			mentions("DELREF|ACKED|IDMP|IDMPAUTO|XNACK|XCFGSET|XIDMPRECORD|DIFF|DIFF1|ANDOR|ONE|AGGREGATE"), ""},
		// Later servers refuse an XSETID below an entry that was deleted, if that was after the copy.
		{"6.2 to 8.8", testserver.Redis62, testserver.Redis88, 1, 1, toNewest, mentions("GEORADIUS.*|GEOSEARCHSTORE|XSETID"), ""},
		{"7.2 to 6.2 with a ledger", testserver.Redis72, testserver.Redis62, 1, 1, alone &^ (workload.Sort | workload.Restore),
			mentions("GEORADIUS.*|GEOSEARCHSTORE|ZRANGESTORE|SWAPDB"), "--on-conflict skip"},
		{"8.8 to 8.8 with everything", testserver.Redis88, testserver.Redis88, 1, 1, workload.All | workload.VectorSets, nothing, "--pass-flush"},
		{"one server to three shards", testserver.Redis74, testserver.Valkey9, 1, 3, inCluster&^workload.Scripts | workload.Functions, crossesSlots(t), ""},
		{"three shards to one server", testserver.Redis72, testserver.Redis88, 3, 1, inCluster, nothing, ""},
		// Valkey 9.1 takes MSETEX for keys outside a node's slots, which sync leaves out.
		{"three shards to two", testserver.Valkey9, testserver.Redis88, 3, 2, inCluster | workload.Functions, mentions("BYPOLYGON|MSETEX"), ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			if testing.Short() && c.toShards > 1 {
				t.Skip("a cluster takes seconds to form")
			}
			t.Parallel()
			start := func(kind testserver.Kind, shards int) []*testserver.Server {
				if shards == 1 {
					return []*testserver.Server{startSource(t, kind)}
				}
				return testserver.StartCluster(t, kind, shards, syncAtOnce, longBacklog)
			}
			sources, targets := start(c.from, c.fromShards), start(c.to, c.toShards)
			for _, source := range sources {
				source.Pipeline(workload.Populate(c.from, c.groups))
				if !c.to.HasArrays() {
					source.Pipeline(lines("DEL stream:released stream:idempotent"))
				}
			}
			rounds, seed := soak()
			l := &load{kind: c.from, seed: seed, groups: c.groups, leavesOut: c.leavesOut}
			l.seeds.Add(2)
			stopLoad, random := l.run(t, sources...), rand.New(rand.NewPCG(seed, 0))
			args := append(strings.Fields(c.flags), urlOf(sources[0]), urlOf(targets[0]))
			p := startSync(t, args...).await(inSync)
			for round := range rounds {
				l.seeds.Add(3)
				goal := l.steps.Load() + 5 + random.Int64N(25)
				p.until("more writes", func() bool { return l.steps.Load() > goal })
				switch round % 4 {
				case 0:
					sources[random.IntN(len(sources))].Do("CLIENT", "KILL", "TYPE", "replica")
				case 1:
					cutSyncLinks(targets[random.IntN(len(targets))])
				default:
					p.kill()
					p = startSync(t, args...).await("sync from")
				}
			}
			// A fence in the middle of the FUNCTION commands would leave the shards with different libraries.
			p.await(inSync).until("the last random command", func() bool { return l.used.Load() == l.seeds.Load() }).stop()
			levelLibraries(sources)
			startSync(t, append(args, "--cutover")...).exits(0).says("ready for clients")
			stopLoad()
			wantEqualSides(t, sources, targets)
			if c.toShards == 1 && c.groups&rare == 0 {
				wantFullSyncs(t, sources[0], "1")
			}
		})
	}
}

// A sentinelGroup is a primary, a replica and a Sentinel.
type sentinelGroup struct {
	primary, replica *testserver.Server
	url              string
	sentinel         *testserver.Client
}

func startSentinelGroup(t *testing.T, kind testserver.Kind) *sentinelGroup {
	options := testserver.Options{TCP: true, Config: []string{syncAtOnce, longBacklog}}
	g := &sentinelGroup{primary: testserver.Start(t, kind, options), replica: testserver.Start(t, kind, options)}
	g.replica.Do("REPLICAOF", "127.0.0.1", g.primary.Port())
	testserver.Eventually(t, "the replica", func() bool {
		return g.replica.Info("master_link_status") == "up" && strings.Contains(g.primary.Info("slave0"), "online")
	})
	g.url, g.sentinel = testserver.StartSentinel(t, g.primary)
	g.url = "redis+sentinel://" + g.url + "/main"
	return g
}

// failOver promotes the replica while the primary goes on taking writes, and then ends that.
func (g *sentinelGroup) failOver(t *testing.T) {
	testserver.Eventually(t, "the Sentinel to fail over", func() bool {
		_, err := g.sentinel.Do("SENTINEL", "FAILOVER", "main")
		return err == nil
	})
	testserver.Eventually(t, "the new primary", func() bool {
		addr, err := g.sentinel.Do("SENTINEL", "get-master-addr-by-name", "main")
		return err == nil && addr.Array[1].Text == g.replica.Port()
	})
	g.primary.Stop()
	// The Sentinel has ended the connections of the server that it promoted.
	client, err := testserver.Dial("unix", g.replica.Socket)
	succeed(t, err)
	_, g.replica.Client = g.replica.Client.Close(), client
}

func TestSyncThroughSentinelFailoversOnBothSides(t *testing.T) {
	t.Parallel()
	source, target := startSentinelGroup(t, testserver.Redis74), startSentinelGroup(t, testserver.Valkey9)
	_, seed := soak()
	// The random commands may outlast the cut-over, and a fenced server still takes PFCOUNT, which caches its result in the value.
	l := &load{kind: source.primary.Kind, seed: seed, groups: workload.All &^ (workload.Flushes | workload.Databases | workload.Sort), leavesOut: mentions("PFCOUNT")}
	l.seeds.Add(20)
	stopLoad := l.run(t, source.primary, source.replica)
	p := startSync(t, source.url, target.url).await(inSync)
	target.failOver(t)
	source.failOver(t)
	p.await("following " + source.replica.Addr)
	source.replica.Do("SET", "after", "1")
	p.awaitValue(target.replica, "after", "1").stop()
	startSync(t, source.url, target.url, "--cutover").exits(0)
	stopLoad()
	wantEqualSides(t, []*testserver.Server{source.replica}, []*testserver.Server{target.replica})
}
