package rewrite

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// nearLimits returns commands on collections that grow to about where replay stops packing them: by
// their number of elements, their bytes, or the length of one string. In a line, K and J are keys of
// one type and shape, M is a name, V a value, and N a small number.
func nearLimits(kind testserver.Kind, random *rand.Rand, count int) (commands [][]string) {
	lines := []string{
		"SADD K M M M M M", "SREM K M M", "SMOVE K J M",
		"HSET K M V M V M V", "HDEL K M", "HSETNX K M V", "HINCRBY K n N",
		"ZADD K N M N M N M", "ZINCRBY K N M", "ZREM K M", "ZADD K GT N M N M",
		"LPUSH K V V", "RPUSH K V V V", "LPOP K", "RPOP K 2", "LMOVE K K RIGHT LEFT", "LMOVE K K LEFT RIGHT", "LMOVE K J LEFT LEFT", "LTRIM K 1 -2",
	}
	if kind.HasFieldTTLs() {
		lines = append(lines, "HPEXPIREAT K "+strconv.Itoa(workload.Future)+" FIELDS 3 M M n", "HPERSIST K FIELDS 1 M")
	}
	// These work inside a value, or put it in order.
	rare := []string{"ZPOPMIN K", "ZPOPMAX K", "LSET K 0 V", "LREM K 0 V", "LINSERT K BEFORE V V"}
	for range count {
		line := lines[random.IntN(len(lines))]
		if random.IntN(50) == 0 {
			line = rare[random.IntN(len(rare))]
		}
		words := strings.Fields(line)
		family, shape := strings.Replace(words[0][:1], "R", "L", 1), random.IntN(3)
		text := func(n int) string {
			size := [...]int{n % 3, n % 90, 244 + n%14}[shape]
			return strings.Repeat(string(rune('a'+n%2)), size) + strconv.Itoa(n)[:min(size, 1)]
		}
		for i, word := range words {
			switch word {
			case "K", "J":
				words[i] = family + strconv.Itoa(shape) + ":" + strconv.Itoa(random.IntN(6))
			case "M":
				if words[i] = text(random.IntN(100)); shape == 0 && words[i] != "" {
					words[i] = strconv.Itoa(random.IntN(100))
				}
			case "V":
				words[i] = text(random.IntN(100))
			case "N":
				words[i] = strconv.Itoa(random.IntN(2000) - 1000)
			}
		}
		commands = append(commands, words)
		if random.IntN(50) == 0 {
			commands = append(commands, []string{"COPY", words[1], words[1] + " copy", "REPLACE"})
		}
	}
	return commands
}

func TestCollectionsNearTheLimitsOfPackingEqualServer(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server, random := testserver.Start(t, kind, testserver.Options{AppendOnly: true}), rand.New(rand.NewPCG(seed, 0))
		for round := range 4 {
			server.Pipeline(nearLimits(kind, random, 1000))
			log := aofAt(t, server.AOFPath())
			requireSameState(t, "round "+strconv.Itoa(round), log, server.State(), replayedState(t, kind, log, Options{}))
			if round%2 == 1 {
				server.Rewrite()
			}
		}
	})
}

// Replay keeps small keys in blocks, which move as values grow and as other keys go.
func TestManyKeysThatGrowMoveAndGoEqualServer(t *testing.T) {
	const keys = 1500
	lines := []string{
		"SET S V", "SET S V PXAT T", "SET S V KEEPTTL", "SET S V GET", "APPEND S V", "SETRANGE S 2040 M", "SETBIT S 9000 1", "GETDEL S",
		"MSET S V S M S M S V S M S M", "BITOP OR S S S S S S S", "PEXPIREAT S T", "RENAME S S", "RENAMENX S S", "COPY S S REPLACE", "MOVE S 1",
		"RPUSH L M M M M", "LMOVE L L LEFT RIGHT", "RENAME L L", "COPY L L DB 1 REPLACE", "HSET H M M M M", "PEXPIREAT H T", "RENAMENX H H",
		"SADD E M M M", "SUNIONSTORE E E E E E E E", "ZADD Z 1 M 2 M", "ZUNIONSTORE Z 5 Z Z Z Z Z", "SET Z M", "SWAPDB 0 1",
	}
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server, random := testserver.Start(t, kind, testserver.Options{AppendOnly: true}), rand.New(rand.NewPCG(seed, 0))
		for round := range 2 {
			var commands [][]string
			for step := range 6000 {
				line := lines[random.IntN(len(lines))]
				if step/1000 == 4 && !strings.HasPrefix(line, "SWAPDB") {
					line = "DEL S S S L H E Z"
				}
				words := strings.Fields(line)
				for i, word := range words {
					switch word {
					case "S", "L", "H", "E", "Z":
						words[i] = word + strconv.Itoa(random.IntN(keys/5))
					case "V":
						words[i] = strings.Repeat(strconv.Itoa(step%10), random.IntN(2100))
					case "M":
						words[i] = strings.Repeat("m", random.IntN(60)) + strconv.Itoa(random.IntN(10))
					case "T":
						words[i] = strconv.Itoa(workload.Future + step)
					}
				}
				commands = append(commands, words)
			}
			server.Pipeline(commands)
			log := aofAt(t, server.AOFPath())
			requireSameState(t, "round "+strconv.Itoa(round), log, server.State(), replayedState(t, kind, log, Options{}))
			server.Rewrite()
		}
	})
}
