package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// A feeder makes up the commands of the data sets and sends them in batches.
type feeder struct {
	*rand.Rand
	client *testserver.Client
	scaled func(int) int
	// variant is 0, or 1 for the second data sets: those have the same description and other contents,
	// and show whether a gain holds on data that nothing was tuned on.
	variant int
	batch   [][]string
	logged  int // how many commands of churn have changed something
	err     error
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

func (f *feeder) keyName(number int) string {
	switch {
	case number%20_000 == 0:
		return "rare:" + strconv.Itoa(number)
	case f.variant == 1:
		return fmt.Sprintf("%st%d:%016x", prefixes[number%10], number/10%37, uint64(number)*0x9e3779b97f4a7c15)
	}
	return prefixes[number%10] + strconv.Itoa(number)
}

// mixed is 40% JSON strings, 10% counters and the rest small collections, with
// TTLs on 30%, and one huge collection of each type.
func (f *feeder) mixed() {
	for number := range f.scaled(mixedKeys) - 4 {
		key := f.keyName(number)
		switch prefix := prefixes[number%10]; prefix {
		case "doc:":
			f.send("SET", key, f.document(100+f.IntN(401)))
		case "count:":
			f.send("SET", key, f.number(1_000_000))
		default:
			f.addElements(prefix, key, 0, 1+f.IntN(1+f.IntN(40)))
		}
		f.sometimesExpire(key)
	}
	for _, prefix := range prefixes[6:] {
		for first, size := 0, f.scaled(200_000); first < size; first += 20 {
			f.addElements(prefix, prefix+"huge", first, min(first+20, size))
		}
	}
}

func (f *feeder) sometimesExpire(key string) {
	if f.IntN(10) < 3 {
		f.send("PEXPIREAT", key, f.expiryTime())
	}
}

func (f *feeder) expiryTime() string { return strconv.FormatInt(workload.Future+f.Int64N(1e9), 10) }

// changeTTLs gives 30% of the keys of mixed another expiry time.
func (f *feeder) changeTTLs() {
	f.Rand = rand.New(rand.NewPCG(f.Uint64(), 3))
	for number := range f.scaled(mixedKeys) - 4 {
		f.sometimesExpire(f.keyName(number))
	}
}

// addElements adds the distinct elements numbered from first up to end.
func (f *feeder) addElements(prefix, key string, first, end int) {
	args := []string{collectionCommands[prefix], key}
	asNumbers := f.variant == 1 && f.IntN(3) == 0
	for i := first; i < end; i++ {
		name := f.word() + ":" + strconv.Itoa(i)
		switch {
		case prefix == "user:":
			args = append(args, name, f.word()+f.number(100_000))
		case prefix == "rank:" && asNumbers:
			args = append(args, f.expiryTime(), name)
		case prefix == "rank:":
			args = append(args, strconv.FormatFloat(float64(f.IntN(400_000))/[]float64{4, 100}[f.variant], 'f', -1, 64), name)
		case asNumbers:
			args = append(args, strconv.Itoa(i*10_000+f.IntN(10_000)))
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
		key := fmt.Sprintf("counter:%010d", number)
		if f.variant == 1 {
			key = fmt.Sprintf("c:%016x", f.Uint64())
		}
		f.send("SET", key, f.number(1_000_000))
	}
}

// churn writes until the AOF has that many more commands. Without a prefix,
// its keys are among those of mixed.
func (f *feeder) churn(commands int, prefix string) { f.churnOn(churnKeys, commands, prefix) }

func (f *feeder) churnOn(keys, commands int, prefix string) {
	key := func(lastDigit int) string { return prefix + f.keyName(f.IntN(f.scaled(keys)/10)*10+lastDigit) }
	for goal := f.scaled(commands); f.logged < goal && f.err == nil; f.flush() {
		for range min(batchSize, goal-f.logged) {
			switch roll := f.IntN(100); {
			case roll < 15 && f.variant == 1:
				f.send("SET", key(f.IntN(4)), f.document(500), "PXAT", f.expiryTime())
			case roll < 30:
				f.send("SET", key(f.IntN(4)), f.document(60+f.IntN(200)))
			case roll < 45:
				f.send("INCRBY", key(4), f.number(100))
			case roll < 46 && f.variant == 1:
				user := key(5)
				f.send("MULTI")
				f.send("HSET", user, f.word(), f.word())
				f.send("PEXPIREAT", user, f.expiryTime())
				f.send("EXEC")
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

// flushAll flushes, and then writes a few new keys.
func (f *feeder) flushAll() {
	f.send("FLUSHALL")
	f.churn(5_000, "new:")
}
