package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// A feeder makes up the commands of the data sets and sends them in batches.
type feeder struct {
	*rand.Rand
	client *testserver.Client
	scaled func(int) int
	batch  [][]string
	logged int // how many commands of churn have changed something
	err    error
}

const batchSize = 500

func (f *feeder) send(args ...string) {
	if f.batch = append(f.batch, args); len(f.batch) == batchSize {
		f.flush()
	}
}

func (f *feeder) flush() {
	var replies []testserver.Reply
	if f.err == nil {
		replies, f.err = f.client.DoAll(f.batch)
	}
	for i, reply := range replies {
		name := f.batch[i][0]
		if idle := reply.Nil || (name == "SADD" || name == "DEL") && reply.Int == 0; !idle {
			f.logged++
		}
	}
	f.batch = f.batch[:0]
}

// The last digit of a key's number decides its prefix, and so its type.
var prefixes = [10]string{"doc:", "doc:", "doc:", "doc:", "count:", "user:", "user:", "queue:", "tags:", "rank:"}

func keyName(number int) string {
	if number%20_000 == 0 {
		return "rare:" + strconv.Itoa(number)
	}
	return prefixes[number%10] + strconv.Itoa(number)
}

// mixed is 40% JSON strings, 10% counters and the rest small collections, with
// TTLs on 30%, and one huge collection of each type.
func (f *feeder) mixed() {
	for number := range f.scaled(mixedKeys) - 4 {
		key := keyName(number)
		switch prefix := prefixes[number%10]; prefix {
		case "doc:":
			f.send("SET", key, f.document(100+f.IntN(401)))
		case "count:":
			f.send("SET", key, f.number(1_000_000))
		default:
			f.addElements(prefix, key, 0, 1+f.IntN(1+f.IntN(40)))
		}
		if f.IntN(10) < 3 {
			f.send("PEXPIREAT", key, strconv.FormatInt(workload.Future+f.Int64N(1e9), 10))
		}
	}
	for _, prefix := range prefixes[6:] {
		for first, size := 0, f.scaled(200_000); first < size; first += 20 {
			f.addElements(prefix, prefix+"huge", first, min(first+20, size))
		}
	}
}

// addElements adds the distinct elements numbered from first up to end.
func (f *feeder) addElements(prefix, key string, first, end int) {
	args := []string{collectionCommands[prefix], key}
	for i := first; i < end; i++ {
		name := f.word() + ":" + strconv.Itoa(i)
		switch prefix {
		case "user:":
			args = append(args, name, f.word()+f.number(100_000))
		case "rank:":
			args = append(args, strconv.FormatFloat(float64(f.IntN(400_000))/4, 'f', -1, 64), name)
		default:
			args = append(args, name+"-"+f.number(100_000))
		}
	}
	f.send(args...)
}

var collectionCommands = map[string]string{"user:": "HSET", "queue:": "RPUSH", "tags:": "SADD", "rank:": "ZADD"}

// tiny is strings with 18-byte keys and integer values.
func (f *feeder) tiny() {
	for number := range f.scaled(tinyKeys) {
		f.send("SET", fmt.Sprintf("counter:%010d", number), f.number(1_000_000))
	}
}

// churn writes until the AOF has that many more commands. Without a prefix,
// its keys are among those of mixed.
func (f *feeder) churn(commands int, prefix string) {
	key := func(lastDigit int) string { return prefix + keyName(f.IntN(f.scaled(churnKeys)/10)*10+lastDigit) }
	for goal := f.scaled(commands); f.logged < goal && f.err == nil; f.flush() {
		for range min(batchSize, goal-f.logged) {
			switch roll := f.IntN(100); {
			case roll < 30:
				f.send("SET", key(f.IntN(4)), f.document(60+f.IntN(200)))
			case roll < 45:
				f.send("INCRBY", key(4), f.number(100))
			case roll < 60:
				f.send("HSET", key(5+f.IntN(2)), f.word(), f.word()+" "+f.word()+" "+f.number(1e9))
			case roll < 70:
				f.send("LPUSH", key(7), "job:"+f.word()+":"+f.number(1e9))
			case roll < 78:
				f.send("RPOP", key(7))
			case roll < 87:
				f.send("SADD", key(8), f.word()+f.number(10))
			case roll < 97:
				f.send("ZINCRBY", key(9), f.number(50), f.word())
			default:
				f.send("DEL", key(f.IntN(10)))
			}
		}
	}
}

var words = strings.Fields(`account address amount basket brand category city colour comment country coupon created
	currency customer delivery device discount email invoice language level name order owner payment phone plan price
	product quantity rating region review score session size source status street title token total updated weight`)

func (f *feeder) word() string { return words[f.IntN(len(words))] }

func (f *feeder) number(below int) string { return strconv.Itoa(f.IntN(below)) }

// document returns a JSON object of exactly size bytes.
func (f *feeder) document(size int) string {
	const longestField = 56
	text := make([]byte, 0, size)
	text = append(text, '{')
	for len(text)+longestField < size {
		if f.IntN(2) == 0 {
			text = fmt.Appendf(text, `"%s_%s":%d,`, f.word(), f.word(), f.IntN(1e6))
		} else {
			text = fmt.Appendf(text, `"%s_%s":"%s %s",`, f.word(), f.word(), f.word(), f.word())
		}
	}
	text = append(text, `"etag":"`...)
	for len(text) < size-2 {
		text = append(text, "0123456789abcdef"[f.IntN(16)])
	}
	return string(text) + `"}`
}
