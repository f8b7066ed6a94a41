package rewrite

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// acrossForms returns commands on values that grow to about where replay packs them in another way: by their
// number of elements, their bytes, the width of an integer, or the length of one string. In a line, K and J
// are keys of one type and shape, M is a name, V a value, N a score, I a position, T a time, and E the ID of
// a recent entry. What follows "..." comes many times.
func acrossForms(kind testserver.Kind, random *rand.Rand, round, count int) (commands [][]string) {
	lines := []string{
		"SADD K ... M", "SADD K ... M", "SREM K ... M", "SMOVE K J M", "SINTERSTORE Sboth K J", "SORT K ALPHA LIMIT 0 9 STORE sorted",
		"HSET K ... M V", "HSET K M V M V M V", "HDEL K M M M", "HSETNX K M V", "HINCRBY K n N",
		"ZADD K ... N M", "ZADD K N M N M N M", "ZINCRBY K N M", "ZREM K M M", "ZADD K GT N M N M", "ZPOPMIN K 9", "ZPOPMAX K",
		"ZREMRANGEBYSCORE K N N", "ZREMRANGEBYRANK K I I",
		"LPUSH K ... V", "RPUSH K ... V", "LPOP K", "RPOP K 9", "LMOVE K K RIGHT LEFT", "LMOVE K K LEFT RIGHT", "LMOVE K J LEFT LEFT", "LTRIM K 1 -2",
		"LSET K I V", "LREM K 0 V", "LREM K -2 V", "LINSERT K BEFORE V V", "LINSERT K AFTER V V",
		"XADD K E a V b V", "XADD K E M V", "XADD K MAXLEN 200 E a V b V", "XDEL K E E E", "XGROUP CREATE K g 0 MKSTREAM",
		"XREADGROUP GROUP g M COUNT 90 STREAMS K >", "XACK K g E E E", "XCLAIM K g M 0 E E", "PFADD K ... M", "PFCOUNT K", "PFMERGE Pboth K J",
	}
	if kind != testserver.Redis62 { // It crashes if the first member that it stores is long.
		lines = append(lines, "ZRANGESTORE Zsome K I I", "ZRANGESTORE Zfrom K N +inf BYSCORE LIMIT 1 20")
	}
	if kind.HasFieldTTLs() {
		lines = append(lines, "HPEXPIREAT K T FIELDS 3 M M n", "HPERSIST K FIELDS 1 M")
	}
	for step := range count {
		line, repeated, _ := strings.Cut(lines[random.IntN(len(lines))], "...")
		words := strings.Fields(line + strings.Repeat(repeated, 1+random.IntN(160)))
		family, shape, key := strings.Replace(words[0][:1], "R", "L", 1), random.IntN(5), random.IntN(2)
		names, entry := [...]int{150, 600}[key], 10*(round*count+step)
		text := func() string {
			n := random.IntN(names)
			if shape == 0 || shape == 1 && n > 0 || n%5 == 1 {
				return strconv.Itoa((n - 40) << (n % (1 + round) * 17))
			}
			return strings.Repeat("m", [...]int{0, 0, n % 3, n % 90, 236 + n%20}[shape]) + "é" + strconv.Itoa(n)
		}
		for i, word := range words {
			switch word {
			case "K", "J":
				words[i], key = family+strconv.Itoa(shape)+":"+strconv.Itoa(key), 1-key
				if family == "X" {
					words[i] = "X" + strconv.Itoa(shape/4)
				}
			case "M", "V":
				words[i] = text()
			case "N":
				words[i] = strconv.Itoa(random.IntN(400)-200) + [...]string{"", "", ".5", "000000000000000"}[random.IntN(4)]
			case "I":
				words[i] = strconv.Itoa(random.IntN(300) - 50)
			case "T":
				words[i] = strconv.Itoa(workload.Future + step)
			case "E":
				if words[0] != "XADD" {
					entry = max(entry-10*random.IntN(200), 0)
				}
				words[i] = strconv.Itoa(entry) + "-1"
			}
		}
		commands = append(commands, words)
		for i := 0; words[0] == "XADD" && i < random.IntN(9); i++ {
			commands = append(commands, []string{"XADD", words[1], strconv.Itoa(entry+1+i) + "-0", "a", text(), "b", text()})
		}
		if random.IntN(50) == 0 {
			commands = append(commands, []string{"COPY", words[1], words[1] + " copy", "REPLACE"})
		}
	}
	return commands
}

func TestValuesInEachPackedFormEqualServer(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server, random := testserver.Start(t, kind, testserver.Options{AppendOnly: true}), rand.New(rand.NewPCG(seed, 0))
		for round := range 4 {
			server.Pipeline(acrossForms(kind, random, round, 1000))
			log := aofAt(t, server.AOFPath())
			requireSameState(t, "round "+strconv.Itoa(round), log, loadedState(t, kind, server.AOFPath()), replayedState(t, kind, log, Options{}))
			if round%2 == 1 {
				server.Rewrite()
			}
		}
	})
}
