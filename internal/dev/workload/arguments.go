package workload

import (
	"crypto/sha1"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// Keys come from small pools, one for each type, so that commands meet what
// earlier ones left. Commands of every type stray into the pool "any".
var pools = []struct {
	name     string
	filledBy Group
}{
	{"str", Strings}, {"num", Strings}, {"bits", Bitmaps}, {"hll", HyperLogLogs},
	{"list", Lists}, {"set", Sets}, {"zset", SortedSets}, {"lex", SortedSets}, {"geo", Geo},
	{"hash", Hashes | FieldTTLs}, {"stream", Streams}, {"arr", Arrays}, {"vec", VectorSets}, {"any", 0},
}

const poolSize = 4

var databases = []string{"0", "1", "13"}

// Integers at the edges of each width that the encodings distinguish, and near misses.
var integers = strings.Fields(`0 1 -1 12 13 127 128 -128 -129 4095 4096 -4096 -4097 32767 32768 -32768 -32769
	8388607 8388608 -8388608 -8388609 2147483647 2147483648 -2147483648 -2147483649
	9223372036854775807 -9223372036854775808 9223372036854775808 007 -0 +1 1.0`)

const (
	// runArguments runs the commands in ARGV, each of which follows its length.
	runArguments = `local i = 1
while i <= #ARGV do
  local n = tonumber(ARGV[i])
  redis.pcall(unpack(ARGV, i + 1, i + n))
  i = i + n + 1
end`
	runnerLibrary = "#!lua name=runner\nredis.register_function('run', function(KEYS, ARGV)\n" + runArguments + "\nend)"
	copyByDump    = `local payload = redis.call('DUMP', KEYS[1])
if payload then return redis.call('RESTORE', KEYS[2], ARGV[1], payload, unpack(ARGV, 2)) end`
)

func keyName(pool string, i int) string {
	if i == poolSize-1 {
		return pool + ":\x00\xff\r\n"
	}
	return pool + ":" + strconv.Itoa(i)
}

// argument returns a random value for <name>. A name that is not listed is a pool of keys.
func (g *generator) argument(name string) string {
	switch name {
	case "key": // of any type
		return g.pickKey(pick(g, g.pools...))
	case "peer": // of the same type as the last
		return g.pickKey(g.pool)
	case "same":
		return g.key
	case "db":
		return pick(g, databases...)
	case "select":
		g.db = databases[max(0, g.IntN(len(databases)+3)-3)]
		return g.db

	case "value":
		return g.value()
	case "member":
		return g.member()
	case "unique":
		return "u" + strconv.Itoa(g.IntN(1e6))
	case "integer":
		return pick(g, integers...)
	case "small":
		return g.between(0, 5)
	case "positive":
		return g.between(1, 4)
	case "signed":
		return g.between(-6, 6)
	case "step":
		return pick(g, g.between(-100, 100), g.between(-100, 100), g.between(-1e12, 1e12), pick(g, integers...))
	case "decimal":
		return pick(g, "0.1", "-2.5", "3", "1e3", strconv.FormatFloat(g.NormFloat64()*100, 'f', g.IntN(12), 64))
	case "score":
		return g.score()
	case "score-bound":
		return pick(g, "", "(") + g.score()
	case "lex-bound":
		return pick(g, "-", "+", "["+g.member(), "("+g.member(), "["+g.member())
	case "offset":
		return pick(g, g.between(0, 70), g.between(0, 70), g.between(0, 3000))
	case "bit-type":
		return pick(g, "i"+g.between(1, 64), "u"+g.between(1, 63), "u8", "i8", "i64")
	case "bit-offset":
		return pick(g, g.between(0, 200), "#"+g.between(0, 5))
	case "index":
		return pick(g, g.between(0, 8), g.between(0, 8), g.between(0, 40), g.between(4090, 4100),
			pick(g, "9000000", "4294967296", "9223372036854775808", "18446744073709551610", "18446744073709551614"))
	case "longitude":
		return strconv.FormatFloat(pick(g, 13.0, 13, 13, 178.9, -179.9)+g.Float64(), 'f', 6, 64)
	case "latitude":
		return strconv.FormatFloat(pick(g, 38.0, 38, 38, 38, -85)+g.Float64(), 'f', 6, 64)
	case "distance":
		return pick(g, g.between(1, 150), g.between(1, 150), g.between(1, 200000))

	case "seconds":
		return g.expiresAt(2.4e9, "0", "-1")
	case "milliseconds":
		return g.expiresAt(2.4e12, "0", "-1")
	case "at-seconds":
		return g.expiresAt(Future/1000, "1", "1000000000")
	case "at-milliseconds":
		return g.expiresAt(Future, "5", "1000000000000")

	// Stream IDs lie in the future, so that "*" continues from them and can be guessed too.
	case "new-id", "new-ms", "new-ms-*":
		g.lastID[[2]string{g.db, g.key}]++
		return g.streamTime(0) + map[string]string{"new-id": pick(g, "-0", "-0", "-0", "-1"), "new-ms-*": "-*"}[name]
	case "last-id":
		return g.streamTime(0) + "-0"
	case "id":
		return g.streamTime(g.IntN(1+g.IntN(10))) + pick(g, "-0", "-0", "-0", "", "-1")
	case "group":
		return pick(g, "g", "g", "g", "g\xfe")
	case "consumer":
		return pick(g, "ann", "bob", "c\x00\xff")

	case "digest-of-a":
		return fmt.Sprintf("%016x", xxh3.HashString("a"))
	case "dump":
		return dumps[g.pool]
	case "copy-by-dump":
		return copyByDump
	case "script":
		return runArguments
	case "script-sha":
		return fmt.Sprintf("%x", sha1.Sum([]byte(runArguments)))
	case "runner-library":
		return runnerLibrary
	case "library":
		return library(g.IntN(3), g.IntN(100))
	case "library-name":
		return "lib" + g.between(0, 2)
	case "function-dump":
		return functionDump
	case "attributes":
		return pick(g, "", `{"n":`+g.between(0, 9)+"}")
	}
	return g.pickKey(name)
}

func library(number, result int) string {
	return fmt.Sprintf("#!lua name=lib%d\nredis.register_function('f%[1]d', function() return %d end)", number, result)
}

func (g *generator) pickKey(pool string) string {
	g.pool = pool
	switch roll := g.IntN(300); {
	case roll == 0:
		pool = pick(g, g.pools...)
	case roll < 10:
		pool = "any"
	}
	g.key = keyName(pool, g.IntN(1+g.IntN(poolSize)))
	return g.key
}

func (g *generator) member() string {
	switch g.IntN(40) {
	case 0:
		long := strings.Repeat("long", 20)
		if g.kind == testserver.Redis62 {
			long = long[:64] // it crashes when ZRANGESTORE starts with a longer member
		}
		return pick(g, "", "\x00\xff\r\n", "é", long)
	case 1, 2:
		return pick(g, integers...)
	}
	return pick(g, "a", "b", "c", "d", "e", "ab", "1", "2", "3", "-7")
}

func (g *generator) value() string {
	switch g.IntN(12) {
	case 0:
		return strings.Repeat(g.member(), g.IntN(60))
	case 1:
		noise := make([]byte, g.IntN(90))
		for i := range noise {
			noise[i] = byte(g.Uint32())
		}
		return string(noise)
	case 2:
		return pick(g, integers...)
	case 3:
		return g.score()
	}
	return g.member()
}

func (g *generator) score() string {
	switch g.IntN(12) {
	case 0:
		return pick(g, "inf", "-inf", "+inf", "1e100", "1e-7", "100000000", "9007199254740993", "4.5e18", "1e21")
	case 1:
		// Any normal double: some servers reject subnormal ones.
		return strconv.FormatFloat(math.Ldexp(pick(g, 1.0, -1)*(1+g.Float64()), g.IntN(2000)-1000), 'g', -1, 64)
	case 2, 3, 4, 5:
		return strconv.FormatFloat(g.NormFloat64()*10, 'g', -1, 64)
	}
	return g.between(-5, 9)
}

// expiresAt steps by so much that the time a test takes cannot sway GT and LT.
func (g *generator) expiresAt(future int64, past ...string) string {
	if g.groups&PastExpiries != 0 && g.IntN(8) == 0 {
		return pick(g, past...)
	}
	return strconv.FormatInt(future+g.Int64N(8)*(future/1000+1), 10)
}

func (g *generator) streamTime(back int) string {
	return strconv.FormatInt(Future+int64(g.lastID[[2]string{g.db, g.key}]-back), 10)
}
