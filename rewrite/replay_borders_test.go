package rewrite

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// A lineMaker makes commands of lines. It replaces each word that it has a function for, and repeats what
// follows "..." up to so many times. A line may have several commands, parted by semicolons.
type lineMaker struct {
	lines   []string
	words   map[string]func() string
	repeats int
}

func (m lineMaker) commands(random *rand.Rand, count int) (commands [][]string) {
	for range count {
		line, repeated, _ := strings.Cut(m.lines[random.IntN(len(m.lines))], "...")
		key := m.words["K"]()
		for _, words := range commandsOf(line + strings.Repeat(repeated, 1+random.IntN(1+random.IntN(m.repeats)))) {
			for i, word := range words {
				if word == "K" {
					words[i] = key
				} else if next := m.words[word]; next != nil {
					words[i] = next()
				}
			}
			commands = append(commands, words)
		}
	}
	return commands
}

// requireEqualInRounds compares a replay of commands alone, and then replays that start from a base.
func (m lineMaker) requireEqualInRounds(t *testing.T, kind testserver.Kind, random *rand.Rand, count int, config ...string) {
	t.Helper()
	server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Config: config})
	for round := range 3 {
		server.Pipeline(m.commands(random, count))
		log := aofAt(t, server.AOFPath())
		want := testserver.StateOf(t, kind, server.AOFPath(), config...)
		requireSameState(t, "round "+strconv.Itoa(round), log, want, replayedState(t, kind, log, Options{}))
		server.Rewrite()
	}
}

func oneOf(random *rand.Rand, words string) func() string {
	choices := strings.Fields(words)
	return func() string { return choices[random.IntN(len(choices))] }
}

func numberBelow(random *rand.Rand, n int) func() string {
	return func() string { return strconv.Itoa(random.IntN(n)) }
}

// textOfAnySize returns mostly short texts, and some on either side of each length at which one is packed in another way.
func textOfAnySize(random *rand.Rand) func() string {
	return func() string {
		switch roll := random.IntN(100); {
		case roll < 40:
			return strconv.FormatInt(random.Int64()>>random.IntN(64)-100, 10)
		case roll < 98:
			return strings.Repeat("t", random.IntN(9))
		}
		return strings.Repeat("T", []int{64, 247, 2048, 4096}[random.IntN(4)]-12+random.IntN(16))
	}
}

func TestStreamsOfManyBlocksEqualServer(t *testing.T) {
	lines := []string{
		"... XADD K NEXT a V b V;", "... XADD K NEXT a V b V;", "... XADD K NEXT a V;", "XADD K NEXT V V V V V V",
		"... XADD K MAXLEN 700 NEXT a V b V;", "XADD K MAXLEN ~ 600 NEXT a V", "XTRIM K MAXLEN ~ 400 LIMIT 200",
		"XDEL K RECENT ... ON", "XDEL K ... RECENT", "XGROUP CREATE K G 0 MKSTREAM", "XGROUP SETID K G RECENT", "XGROUP DELCONSUMER K G C",
		"XREADGROUP GROUP G C COUNT N STREAMS K >", "XREADGROUP GROUP G C COUNT N STREAMS K >", "XREADGROUP GROUP G C COUNT N STREAMS K RECENT",
		"XACK K G RECENT ... ON", "XCLAIM K G C 0 RECENT ... ON", "XCLAIM K G C 0 ... RECENT", "XCLAIM K G C 0 RECENT ON ON FORCE", "XAUTOCLAIM K G C 0 RECENT COUNT N",
		"COPY K J REPLACE",
	}
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		// The IDs of deleted entries are given out again.
		own := []string{"XADD K NEXT a V; XADD K NEXT a V; XDEL K TOP; XSETID K BACK; XADD K NEXT b V"}
		if kind != testserver.Redis62 {
			own = []string{"XTRIM K MINID OLD", "XADD K NEXT a V; XADD K NEXT a V; XDEL K TOP; XSETID K TOP MAXDELETEDID 0-1; XSETID K BACK; XADD K NEXT b V"}
		}
		if kind == testserver.Redis88 {
			ids := " IDS 80 RECENT" + strings.Repeat(" ON", 79)
			own = append(own, "XDELEX K MODE"+ids, "XACKDEL K G MODE"+ids, "XNACK K G FAIL"+ids, "XTRIM K MAXLEN 300 MODE", "XTRIM K MINID OLD MODE", "XTRIM K MAXLEN ~ 300 MODE")
		}
		random, top, at := rand.New(rand.NewPCG(seed, 0)), 1, 0
		id := func(n int) string { return fmt.Sprintf("%d-%d", max(n, 0)/3*50, max(n, 0)%3*100) }
		lineMaker{append(own, lines...), map[string]func() string{
			"K": oneOf(random, "s s s s s s t"), "J": oneOf(random, "s t u u"), "G": oneOf(random, "g h"), "C": oneOf(random, "c d e"),
			"V": textOfAnySize(random), "N": numberBelow(random, 300), "MODE": oneOf(random, "KEEPREF DELREF ACKED"),
			"NEXT":   func() string { top++; return id(top) },
			"BACK":   func() string { top--; return id(top) },
			"TOP":    func() string { return id(top) },
			"OLD":    func() string { return id(top - 300 - random.IntN(600)) },
			"RECENT": func() string { at = top - random.IntN(700); return id(at) },
			"ON":     func() string { at++; return id(at) },
		}, 200}.requireEqualInRounds(t, kind, random, 200)
	})
}

func TestUndoInStreamsOfManyBlocks(t *testing.T) {
	each := func(format string, from, to, step int) (text string) {
		for n := from; n < to; n += step {
			text += strings.ReplaceAll(format, "@", strconv.Itoa(n))
		}
		return text
	}
	add := func(from, to int) string { return each("XADD s @ f v@;", from, to, 1) }
	del := func(from, to, step int) string { return "XDEL s" + each(" @", from, to, step) + ";" }
	eachUndoKind(t, (&revertGroup{cases: []revertCase{
		revertCase(add(1, 300) + "| XTRIM s MAXLEN 100 |" + add(300, 400) + del(250, 330, 1) + "|" + add(1, 250) + add(330, 400)),
		revertCase(add(1, 300) + "|" + del(60, 200, 1) + "|" + del(200, 290, 2) + add(300, 330) + "|" + add(1, 330) + del(200, 290, 2)),
		revertCase(add(1, 130) + "|" + add(130, 200) + "|" + add(200, 300) + "COPY s t;" + del(1, 70, 1) + "|" + add(1, 130) + add(200, 300) + "COPY s t;" + del(1, 70, 1)),
		revertCase(add(1, 300) + "|" + del(1, 300, 2) + "|" + each("XADD s MAXLEN 149 @ f v@;", 300, 370, 1) + "|" + add(1, 370) + del(2, 141, 2)),
	}}).check)
}

func TestFieldTTLsOnTheWayOutOfPackingEqualServer(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		fields := " FIELDS 40" + strings.Repeat(" F", 40)
		lines := []string{"HSET K ... F V", "HSET K ... F N", "HDEL K F F F F", "HSETNX K F V", "... HINCRBY K F N;", "... HINCRBYFLOAT K F 0.5;", "COPY K J REPLACE"}
		if kind.HasFieldTTLs() {
			lines = append(lines, "HPEXPIREAT K T"+fields, "HPEXPIREAT K T WHEN"+fields, "HPERSIST K"+fields, "HPEXPIREAT K 1 FIELDS 2 F F")
		}
		if kind == testserver.Redis88 || kind.IsValkey() {
			pairs := " FIELDS 20" + strings.Repeat(" F V", 20)
			lines = append(lines, "HSETEX K PXAT T"+pairs, "HSETEX K KEEPTTL"+pairs, "HSETEX K"+pairs, "HGETEX K PXAT T"+fields, "HGETEX K PERSIST"+fields)
		}
		random := rand.New(rand.NewPCG(seed, 0))
		lineMaker{lines, map[string]func() string{
			"K": numberBelow(random, 5), "J": numberBelow(random, 10), "V": textOfAnySize(random), "N": numberBelow(random, 300), "WHEN": oneOf(random, "NX XX GT LT"),
			"T": func() string { return strconv.Itoa(workload.Future + random.IntN(1<<random.IntN(46))) },
			"F": func() string {
				if n := random.IntN(700 * 20); n > 0 {
					return strings.Repeat("f", n%2) + strconv.Itoa(n%700)
				}
				return strings.Repeat("F", 245+random.IntN(4))
			},
		}, 400}.requireEqualInRounds(t, kind, random, 170)
	})
}

func TestGeoSearchesOfPackedAndIndexedSetsEqualServer(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		random, results := rand.New(rand.NewPCG(seed, 0)), 0
		// A grid puts many members at one place, and at one distance.
		degrees := func(from float64) func() string {
			return func() string { return fmt.Sprint(from + float64(random.IntN(12))/16) }
		}
		lineMaker{[]string{
			"GEOADD K ... X Y M", "GEOADD K XX ... X Y M", "ZREM K ... M", "ZPOPMIN K 40", "GEOSEARCHSTORE K K FROMLONLAT X Y BYRADIUS 60 km",
			"GEOSEARCHSTORE D K FROMLONLAT X Y BYRADIUS N km", "GEOSEARCHSTORE D K FROMMEMBER M BYBOX N N km ORDER COUNT N",
			"GEOSEARCHSTORE D K FROMLONLAT X Y BYBOX N N mi COUNT N ANY", "GEORADIUS K X Y N km COUNT N STORE D",
			"GEORADIUSBYMEMBER K M 9000 km ORDER COUNT N ANY STORE D",
		}, map[string]func() string{
			"K": numberBelow(random, 8), "X": degrees(-0.3), "Y": degrees(51), "N": numberBelow(random, 150), "ORDER": oneOf(random, "ASC DESC"),
			"M": func() string { return strings.Repeat("m", random.IntN(2)) + strconv.Itoa(random.IntN(150)) },
			"D": func() string { results++; return "found" + strconv.Itoa(results%200) },
		}, 200}.requireEqualInRounds(t, kind, random, 400)
	})
}

// A sketch leaves the block of its key at about 900 elements, and becomes dense at about 1,700.
func TestSketchesThatOutgrowTheirFormEqualServer(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		lineMaker{[]string{
			"PFADD K ... N", "PFADD K ... N", "PFADD K ... N", "... PFADD K N;", "PFCOUNT K", "PFADD K N; PFCOUNT K J", "PFMERGE K J", "PFMERGE D K J J J J",
			"PFMERGE K K; PFCOUNT K", "COPY K J REPLACE", "RENAME K D",
		}, map[string]func() string{
			"K": numberBelow(random, 8), "J": numberBelow(random, 16), "D": oneOf(random, "a b c d e f g h"), "N": numberBelow(random, 1e6),
		}, 900}.requireEqualInRounds(t, kind, random, 80)
	})
}

// A server that logs scripts sorts the replies that have no order of their own.
func TestOrderThatALoggedScriptSeesEqualsServer(t *testing.T) {
	const kind = testserver.Redis62
	random, results := rand.New(rand.NewPCG(1, 0)), 0
	const keep = "redis.call('SET',KEYS[1],table.concat(redis.call(unpack(ARGV)),','))"
	name := func(choices int) func() string {
		return func() string {
			n := random.IntN(choices)
			return []string{"", "-", "m", "é"}[n%4] + strconv.Itoa(n)
		}
	}
	maker := lineMaker{[]string{
		"HSET H ... M M", "HDEL H ... M", "SADD S ... M", "SADD I ... N", "SREM S ... M", "SREM I ... N", "SMOVE S I M", "ZADD Z ... 1 M",
		"EVAL " + keep + " 1 K LIST H", "EVAL " + keep + " 1 K SMEMBERS S", "EVAL " + keep + " 1 K JOIN I S", "EVAL " + keep + " 1 K JOIN I I",
		"EVAL " + keep + " 1 K SORT I BY nosort LIMIT 5 200", "EVAL " + keep + " 1 K ZUNION 2 Z S", "EVAL " + keep + " 1 K ZRANGEBYLEX Z (1 [m5",
	}, map[string]func() string{
		"H": oneOf(random, "h1 h2 h3"), "S": oneOf(random, "s1 s2 s3"), "I": oneOf(random, "i1 i2 i3"), "Z": oneOf(random, "z1 z2 z3"),
		"M": name(900), "N": numberBelow(random, 900), "LIST": oneOf(random, "HKEYS HVALS"), "JOIN": oneOf(random, "SUNION SINTER SDIFF"),
		"K": func() string { results++; return "seen" + strconv.Itoa(results) },
	}, 400}
	maker.requireEqualInRounds(t, kind, random, 200, "lua-replicate-commands no")
}

func TestReadsOfAScriptEqualServer(t *testing.T) {
	const kind = testserver.Redis62
	random := rand.New(rand.NewPCG(1, 0))
	maker := lineMaker{[]string{
		"HSET H ... M N", "HMSET H M M", "HDEL H ... M", "HGET H M", "HMGET H M M M", "HEXISTS H M", "HSTRLEN H M", "HLEN H", "HGETALL H",
		"SADD S ... M", "SREM S ... M", "SISMEMBER S M", "SMISMEMBER S M M M", "SCARD S",
		"ZADD Z ... N M", "ZADD Z GT CH N M N M", "ZREM Z ... M", "ZSCORE Z M", "ZMSCORE Z M M", "ZRANK Z M", "ZREVRANK Z M", "ZCOUNT Z I N", "ZCARD Z",
		"ZRANGE Z I I WITHSCORES", "ZREVRANGEBYSCORE Z N I LIMIT 1 9", "ZPOPMIN Z 3", "ZPOPMAX Z 3",
		"ZUNION 2 Z S WEIGHTS 2 3 WITHSCORES", "ZINTER 2 S Z AGGREGATE MAX WITHSCORES", "ZDIFF 2 S Z WITHSCORES", "ZUNION 2 Z H",
		"RPUSH L ... M M M", "LREM L I M", "LINDEX L N", "LRANGE L I I", "LPOS L M RANK -2 COUNT 3 MAXLEN 900", "LPOS L M COUNT 0", "LLEN L",
		"SET K M", "APPEND K M", "GETRANGE K I I", "GETRANGE K I I", "BITCOUNT K I I", "BITCOUNT K", "BITPOS K 0 I", "BITPOS K 1 I I", "GETBIT K N", "MGET K H K",
		"GEOADD G ... I I M", "GEOPOS G M M", "GEODIST G M M ft", "GEOSEARCH G FROMLONLAT I I BYRADIUS 900 km ASC COUNT 5 WITHCOORD WITHHASH",
		"EXISTS K H S", "TYPE Z", "DEL K L",
	}, map[string]func() string{
		"K": oneOf(random, "k1 k2"), "H": oneOf(random, "h1 h2"), "S": oneOf(random, "s1 s2"), "Z": oneOf(random, "z1 z2"), "L": oneOf(random, "l1 l2"),
		"G": oneOf(random, "g1 g2"), "N": numberBelow(random, 200), "I": func() string { return strconv.Itoa(random.IntN(20) - 10) },
		"M": func() string { return strings.Repeat("m", random.IntN(2)) + strconv.Itoa(random.IntN(150)) },
	}, 200}
	var commands [][]string
	for _, command := range maker.commands(random, 2000) {
		commands = append(commands, append([]string{"EVAL", keepReply, "0"}, command...))
	}
	path := appendedAOF(t, kind, commands)
	want, got := testserver.StateOf(t, kind, path), replayedState(t, kind, aofAt(t, path), Options{})
	requireData(t, "the replies", want, got)
}

// Members of equal weight stay in the order in which a server holds them.
func TestSortOfASmallSetKeepsItsOrderForTies(t *testing.T) {
	server := testserver.Start(t, testserver.Redis72, testserver.Options{AppendOnly: true})
	server.DoAll(commandsOf("SADD stored x 3 1 2; SREM stored x"))
	server.Rewrite()
	server.DoAll(commandsOf("SORT stored BY w* ALPHA STORE c"))
	server.DoAll(commandsOf("SADD mixed 3 x 1 2; SREM mixed x; SORT mixed BY w* ALPHA STORE a; SADD integers 3 1 2; SORT integers BY w* ALPHA STORE b"))
	log := aofAt(t, server.AOFPath())
	requireSameState(t, "ties", log, server.State(), replayedState(t, testserver.Redis72, log, Options{}))
}

// BenchmarkReplayInsideALargeKey should show about the same time per command at each size.
func BenchmarkReplayInsideALargeKey(b *testing.B) {
	// @ is the step, and ~ a number below it.
	for _, key := range [][]string{
		{"list", "RPUSH k a", "RPUSH k " + strings.Repeat("v", 40) + "\nLSET k ~ " + strings.Repeat("w", 70)},
		{"zset", "ZADD k 0 a\nZPOPMIN k", "ZADD k ~ m@\nZREMRANGEBYSCORE k (~ (~"},
		{"pending", "XGROUP CREATE k g 0 MKSTREAM", "XADD k @-1 f v\nXCLAIM k g c 0 ~-1 FORCE"},
		{"queue", "XGROUP CREATE k g 0 MKSTREAM", "XADD k @-1 f v\nXCLAIM k g c 0 @-1 FORCE\nXACK k g @-1"},
	} {
		for _, size := range []int{10_000, 2_000_000} {
			b.Run(fmt.Sprintf("%s/%d", key[0], size), func(b *testing.B) {
				data, random := encodeLines(key[1]), rand.New(rand.NewPCG(1, 1))
				for step := range size {
					text := strings.ReplaceAll(key[2], "@", strconv.Itoa(step))
					data = append(data, encodeLines(strings.ReplaceAll(text, "~", strconv.Itoa(random.IntN(step+1))))...)
				}
				benchmarkReplay(b, data)
			})
		}
	}
}
