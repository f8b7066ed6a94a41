package rewrite

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rdb"
)

func benchmarkReplay(b *testing.B, data []byte) {
	log := noError(aof.NewLog("bench.aof", bytes.NewReader(data), int64(len(data))))(b)
	var commands int64
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		result := noError(Replay(b.Context(), log, Options{}))(b)
		if err := visitEntries(noError(result.Source())(b), func(*rdb.Entry) error { return nil }); err != nil {
			b.Fatal(err)
		}
		commands += result.Commands
	}
	b.ReportMetric(float64(b.Elapsed())/float64(commands), "ns/command")
}

// BenchmarkReplayChurn spreads commands over more keys than a cache holds.
func BenchmarkReplayChurn(b *testing.B) {
	const commands, keys = 2_000_000, 200_000
	random, text := rand.New(rand.NewPCG(1, 1)), strings.Repeat("value", 60)
	key := func(lastDigit int) string { return fmt.Sprintf("user:%09d:item", random.IntN(keys/10)*10+lastDigit) }
	word := func(choices int) string { return "word" + strconv.Itoa(random.IntN(choices)) }
	var data []byte
	for range commands {
		switch roll := random.IntN(100); {
		case roll < 30:
			data = aof.AppendCommand(data, "SET", key(random.IntN(4)), text[:60+random.IntN(200)])
		case roll < 45:
			data = aof.AppendCommand(data, "INCRBY", key(4), "7")
		case roll < 60:
			data = aof.AppendCommand(data, "HSET", key(5+random.IntN(2)), word(40), text[:18+random.IntN(10)])
		case roll < 70:
			data = aof.AppendCommand(data, "LPUSH", key(7), text[:20])
		case roll < 78:
			data = aof.AppendCommand(data, "RPOP", key(7))
		case roll < 87:
			data = aof.AppendCommand(data, "SADD", key(8), word(400))
		case roll < 97:
			data = aof.AppendCommand(data, "ZINCRBY", key(9), "3", word(40))
		default:
			data = aof.AppendCommand(data, "DEL", key(random.IntN(10)))
		}
	}
	benchmarkReplay(b, data)
}

// BenchmarkReplayOneLargeKey should show about the same time per command at each size.
func BenchmarkReplayOneLargeKey(b *testing.B) {
	// Each key grows by one command, and then turns over by the others. @ is the step, and ~ the step of one size before.
	for _, key := range [][]string{
		{"list", "RPUSH k @", "LPOP k", "LSET k 500 @", "LMOVE k k LEFT RIGHT"},
		{"set", "SADD k @", "SREM k ~"},
		{"hash", "HSET k @ v", "HDEL k ~", "HINCRBY k n @"},
		{"zset", "ZADD k @ m@", "ZPOPMIN k", "ZREMRANGEBYSCORE k -inf ~"},
		{"stream", "XADD k @-1 f v", "XDEL k ~-1", "XTRIM k MINID ~"},
		{"string", "APPEND k @", "SETRANGE k ~ x", "SETBIT k ~ 1"},
	} {
		for _, size := range []int{10_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", key[0], size), func(b *testing.B) {
				var data []byte
				for step := range 2 * size {
					lines := key[1:2]
					if step >= size {
						lines = key[1:]
					}
					text := strings.ReplaceAll(strings.Join(lines, "\n"), "@", strconv.Itoa(step))
					data = append(data, encodeLines(strings.ReplaceAll(text, "~", strconv.Itoa(step-size)))...)
				}
				benchmarkReplay(b, data)
			})
		}
	}
}
