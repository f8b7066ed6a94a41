package main

import (
	"encoding/hex"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// aofs returns the AOF directory of each node.
func (c cluster) aofs() (dirs []string) {
	for _, node := range c.nodes {
		dirs = append(dirs, filepath.Join(node.Dir, "appendonlydir"))
	}
	return dirs
}

// copies returns the AOFs as they are now, without the nodes.conf beside them.
func (c cluster) copies() (dirs []string) {
	for i, own := range c.aofs() {
		dirs = append(dirs, scratch(c.T, "appendonlydir"))
		succeed(c.T, os.CopyFS(dirs[i], os.DirFS(own)))
	}
	return dirs
}

// reset leaves no key, and no command in the AOFs.
func (c cluster) reset() {
	for _, node := range c.nodes {
		node.Do("FLUSHALL")
		node.Rewrite()
	}
}

func (c cluster) rescue(sources []string, flags string, output ...string) outcome {
	c.Helper()
	return rdbtool(c.T, slices.Concat([]string{"aof", "repair"}, sources, strings.Fields(flags), output)...)
}

func (c cluster) into() []string { return []string{"--apply", c.url(), "--save-in", c.TempDir()} }

// stateAfter returns what a server holds after some commands.
func stateAfter(t *testing.T, kind testserver.Kind, text string) *testserver.State {
	t.Helper()
	oracle := testserver.Start(t, kind, testserver.Options{})
	defer oracle.Stop()
	oracle.DoAll(lines(text))
	return oracle.State()
}

// wantRescued checks the offline rescue, the live one, and that a second changes nothing.
func (c cluster) wantRescued(want *testserver.State, flags string, says ...string) {
	c.Helper()
	result, stale := scratch(c.T, "rescued"), c.copies()
	c.rescue(c.aofs(), flags, "-o", result).exits(0).says(says...)
	wantHeld(c.T, want, stateOfShards(c.T, c.nodes[0].Kind, result))
	for _, sources := range [][]string{stale, stale, c.aofs()} {
		c.rescue(sources, flags, c.into()...).exits(0)
		wantHeld(c.T, want, c.state())
	}
}

func (c cluster) wantRefused(flags string, says ...string) {
	c.Helper()
	before, result := stateOfCluster(c.nodes), scratch(c.T, "rescued")
	c.rescue(c.aofs(), flags, "-o", result).exits(1).says(says...)
	wantNothingBeside(c.T, result)
	c.rescue(c.aofs(), flags, c.into()...).exits(1).says(says...)
	wantHeld(c.T, before, stateOfCluster(c.nodes))
}

// needsOneServer matches what a cluster does not take.
var needsOneServer = regexp.MustCompile(`SELECT|MSET|DEL \S+ [^;]|map-db`)

// The cases of one server give the same result when their keys are spread over three shards. Each release takes a share of them.
func TestAClusterIsRescuedAsOneServerIs(t *testing.T) {
	t.Parallel()
	kinds := []testserver.Kind{testserver.Redis72, testserver.Redis74, testserver.Redis88, testserver.Valkey9}
	for share, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			nodes := startCluster(t, kind, withAOF).nodes
			for i, rescue := range rescueCases {
				if rescue.accident != "" || needsOneServer.MatchString(rescue.before+";"+rescue.after+";"+rescue.flags) || i > 0 && i%len(kinds) != share {
					continue
				}
				t.Run(rescue.name, func(t *testing.T) {
					c := cluster{t, nodes}
					c.reset()
					c.do(rescue.before + "; FLUSHALL;" + rescue.after)
					says := slices.DeleteFunc(slices.Clone(rescue.says), needsOneServer.MatchString)
					if rescue.want == "" {
						c.wantRefused("--undo-flush "+rescue.flags, says...)
					} else {
						c.wantRescued(stateAfter(t, kind, rescue.want), "--undo-flush "+rescue.flags, says...)
					}
				})
			}
			c := cluster{t, nodes}
			c.reset()
			c.fill()
			r := rand.New(rand.NewPCG(1, 2))
			for range 10 { // It is built beside its name, in its slot.
				c.do("RPUSH huge " + hex.EncodeToString([]byte(noise(r, 1<<19))))
			}
			want := c.state()
			c.do("FLUSHALL")
			c.wantRescued(want, "--undo-flush")
			c.reset()
			c.do("1..40 SET k:# old & PFADD visits:# a; XADD events 1-1 f old; FLUSHALL; 1..40 PFADD visits:# b; XADD events 2-1 f new")
			c.rescue(c.aofs(), "--undo-flush", c.into()...).exits(0).says("Restored 40 keys and merged 41")
			alone := scratch(t, "alone.rdb") // One shard's AOF alone shows what has been applied, too.
			c.rescue(c.aofs()[:1], "--undo-flush", "-o", alone).exits(0).prints("put back by an earlier --apply")
			wantHeld(t, withoutOwnKeys(nodes[0].State()), withoutOwnKeys(testserver.StateOf(t, kind, alone)))
			for _, node := range nodes { // Each step wrote to many slots in one transaction, which a node must load again.
				want := node.State()
				node.Do("DEBUG", "LOADAOF")
				wantHeld(t, want, node.State())
			}
		})
	}
}

const (
	oldOrders = "1..300 INCR next-order & HSET order:# item old-# & RPUSH unshipped #"
	newOrders = "1..200 INCR next-order & HSET order:# item new-# & RPUSH unshipped #"
)

func TestACounterNamesKeysOnOtherShards(t *testing.T) {
	t.Parallel()
	c := startCluster(t, testserver.Redis74, withAOF)
	replica := c.addReplica(0)
	c.do(oldOrders + "; FLUSHALL;" + newOrders)
	c.wantRefused("--undo-flush", `"next-order"`, "IDs used twice: 200", "--renumber 'order:*'")
	c.rescue(c.aofs()[:2], "--undo-flush").exits(1).says("nodes.conf", "has 3 shards")
	for _, alone := range c.aofs() {
		c.rescue([]string{alone}, "--undo-flush").exits(1)
	}
	c.rescue(c.copies()[:2], "--undo-flush").exits(1).says("not all the shards", "to 16383")
	c.rescue(c.copies()[:2], "--undo-flush", c.into()...).exits(1).says("has 3 shards")
	c.rescue(c.copies()[:1], "--undo-flush", c.into()...).exits(1).says("has 3 shards")
	c.rescue(append(c.aofs()[:2], c.copies()[0]), "--undo-flush").exits(1).says("not two shards of one cluster")

	const renumber = "--undo-flush --renumber order:* --renumber unshipped"
	c.rescue(c.copies(), renumber, "-o", scratch(t, "rescued")).exits(1).says("--nodes")
	result := scratch(t, "rescued")
	c.rescue(c.copies(), renumber, "-o", result, "--nodes", filepath.Join(c.nodes[0].Dir, "nodes.conf")).exits(0)

	want := "SET next-order 500; 301..500 RPUSH unshipped #; 201..300 RPUSH unshipped # & HSET order:# item old-#; 1..200 RPUSH unshipped # & HSET order:# item new-#"
	for id := 1; id <= 200; id++ {
		want += "; HSET order:" + strconv.Itoa(300+id) + " item old-" + strconv.Itoa(id)
	}
	c.wantRescued(stateAfter(t, testserver.Redis74, want), renumber)
	for i, node := range c.nodes { // Each key is in the file of the shard that has its slot.
		wantHeld(t, withoutOwnKeys(node.State()), testserver.StateOf(t, node.Kind, filepath.Join(result, "shard-"+strconv.Itoa(i+1)+".rdb")))
	}
	rdbtool(t, "diff", result, c.url(), "--exclude", "rdbtool:*").exits(0)
	testserver.Eventually(t, "the replica to have the rescue", func() bool { return replica.Digest() == c.nodes[0].Digest() })
}

// nextSecond waits until the clock has moved on, and returns that time.
func nextSecond() string {
	next := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(next) + 150*time.Millisecond) // A server reads the clock ten times a second.
	return "@" + strconv.FormatInt(next.Unix(), 10)
}

func TestAFlushHitsOnlySomeShards(t *testing.T) {
	t.Parallel()
	for _, timestamps := range []string{"yes", "no"} {
		t.Run("timestamps "+timestamps, func(t *testing.T) {
			t.Parallel()
			const before, after = "1..40 RPUSH list:# a & INCRBY hits:# 5", "1..40 RPUSH list:# b & INCR hits:#"
			c := startCluster(t, testserver.Valkey9, withAOF, "aof-timestamp-enabled "+timestamps)
			c.do(before + ";" + oldOrders)
			spared := slices.IndexFunc(c.nodes, func(node *testserver.Server) bool { return node.Pipeline(lines("GET next-order"))[0].Err != "" })
			for i, node := range c.nodes {
				if i != spared {
					node.Do("FLUSHALL")
				}
			}
			c.do(after)
			result := scratch(t, "rescued")
			c.rescue(c.aofs(), "--undo-flush", "-o", result).exits(0).prints("was not flushed")
			wantHeld(t, stateAfter(t, testserver.Valkey9, before+";"+after+";"+oldOrders), stateOfShards(t, testserver.Valkey9, result))

			// The new orders are written over the old ones on the shard that was spared.
			c.do("1..30 INCR next-order & HSET order:# item new-#")
			c.wantRefused("--undo-flush --renumber order:* --renumber unshipped", "only some shards", `"order:*"`, `"next-order"`)
			c.rescue(c.aofs(), "--undo-flush --allow-loss", "-o", scratch(t, "lossy")).exits(0).says("Lost 30 objects")
			c.nodes[spared].Rewrite()
			c.wantRefused("--undo-flush", "cannot show whether")
		})
	}
}

func TestOtherAccidentsOfACluster(t *testing.T) {
	t.Parallel()
	const kind, users = testserver.Redis88, "1..90 HSET user:# mail a credit 10"
	c, backup := startCluster(t, kind, withAOF, "aof-timestamp-enabled yes"), scratch(t, "nightly")
	c.do(users)
	rdbtool(t, "backup", c.url(), "-o", backup, "--compress", "zstd").exits(0)
	c.wantRefused("--undo-flush", "no shard's AOF holds a flush")

	since := nextSecond()
	c.do("1..90 HSET user:# mail X & HINCRBY user:# credit 5")
	c.wantRefused("--undo-writes --since 4", "each shard numbers its own commands")
	want := stateAfter(t, kind, "1..90 HSET user:# mail a credit 15")
	c.wantRescued(want, "--undo-writes --command hset --since "+since)

	since = nextSecond()
	c.do("1..90 DEL user:#")
	c.wantRescued(want, "--undo-deletes --since "+since)

	c.do("FLUSHALL")
	c.wantRescued(want, "--undo-flush")
	c.do("FLUSHALL")
	c.wantRefused("--undo-flush", "more than once", "--undo-flush=last")
	c.wantRescued(want, "--undo-flush=last")

	c.do("FLUSHALL; 1..9 SET later:# x")
	c.nodes[0].Rewrite()
	c.wantRefused("--undo-flush=last", "cannot show whether", "--from")
	c.wantRescued(stateAfter(t, kind, users+"; 1..9 SET later:# x"), "--undo-flush=last --from "+backup)
}

func TestAShardWithFewKeysIsNotLeftOutUnnoticed(t *testing.T) {
	t.Parallel()
	c := cluster{t, startCluster(t, testserver.Redis74, withAOF).nodes}
	c.do("1..20 SET k:# old; FLUSHALL")
	copies, nodes := c.copies(), filepath.Join(c.nodes[0].Dir, "nodes.conf")
	for _, given := range [][]string{copies[:2], copies[1:], copies} {
		c.rescue(given, "--undo-flush", "-o", scratch(t, "rescued")).exits(1).says("nothing shows that", "--nodes")
	}
	c.rescue(copies, "--undo-flush", "-o", scratch(t, "rescued"), "--nodes", nodes).exits(0)
	writeFile(t, filepath.Join(filepath.Dir(copies[1]), "nodes-6379.conf"), readFile(t, nodes))
	c.rescue(copies[:2], "--undo-flush").exits(1).says("nodes-6379.conf", "has 3 shards")
	c.rescue(copies, "--undo-flush").exits(0).prints("20")
}
