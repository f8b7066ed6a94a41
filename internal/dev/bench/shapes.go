package main

import (
	"fmt"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// shapeJobs replay AOFs of one shape of value, or of one way to use it. All have a bound on memory,
// and the uses a target for speed.
var shapeJobs = []job{
	shapeJob("stream", 1, (*feeder).longStream),
	shapeJob("pending", 1, (*feeder).pendingEntries),
	shapeJob("int-sets", 1, collections("SADD", [2]int{450, 200}, 12_000_000, (*feeder).integerMember)),
	shapeJob("hashes", 1, collections("HSET", [2]int{300, 480}, 3_000_000, (*feeder).shortField)),
	shapeJob("int-lists", 1, collections("RPUSH", [2]int{100, 700}, 12_000_000, (*feeder).integerMember)),
	shapeJob("long-list", 1, collections("RPUSH", [2]int{}, 12_000_000, (*feeder).integerMember)),
	shapeJob("small-zsets", 1, (*feeder).poppedZsets),
	shapeJob("large-hash", 1, collections("HSET", [2]int{}, 2_000_000, (*feeder).shortField)),
	shapeJob("large-set", 1, collections("SADD", [2]int{}, 3_000_000, (*feeder).textMember)),
	shapeJob("large-zset", 1, (*feeder).leaderboard),
	shapeJob("pfadd", 2, func(f *feeder) { f.sketches(1_500_000, f.either(5000, 1200), 0) }),
	shapeJob("pfcount", 2, func(f *feeder) { f.sketches(500_000, f.either(100, 300), f.either(3, 2)) }),
	shapeJob("zset-queues", 2, (*feeder).zsetQueues),
	shapeJob("rate-limits", 2, (*feeder).rateLimits),
	shapeJob("geo", 2, (*feeder).positions),
	shapeJob("field-ttls", 2, (*feeder).fieldTTLs),
	shapeJob("groups", 2, (*feeder).consumerGroups),
	shapeJob("bullmq", 2, (*feeder).bullMQ),
}

func shapeJob(name string, target float64, fill func(*feeder)) job {
	return job{
		name: "convert", args: "convert SOURCE -o SCRATCH/x.rdb", data: &dataSet{name: name, keys: 1, isAOF: true, fill: fill},
		peer: loadAndSave, target: target, memory: bound{fixed: 32 << 20, ofPeer: 1.5},
	}
}

// either returns the number for the feeder's variant.
func (f *feeder) either(first, second int) int { return [2]int{first, second}[f.variant] }

// some is scaled for a number of keys, of which there must be one.
func (f *feeder) some(first, second int) int { return max(f.scaled(f.either(first, second)), 1) }

func (f *feeder) shapeKey(prefix string, number int) string {
	return fmt.Sprintf([2]string{"%s:%d", "app:eu-west:%s:{%08x}"}[f.variant], prefix, number)
}

// shapeClock is when the made-up events begin, in Unix milliseconds.
const shapeClock = 1_750_000_000_000

// collections grows keys side by side until each has the size for the variant. With no size, there is one key.
func collections(command string, sizes [2]int, elements int, element func(f *feeder, number int) []string) func(*feeder) {
	return func(f *feeder) {
		size, step := sizes[f.variant], f.either(30, 20)
		if size == 0 {
			size = max(f.scaled(elements), 1)
		}
		for first := 0; first < size; first += step {
			for key := range max(f.scaled(elements)/size, 1) {
				args := []string{command, f.shapeKey("c", key)}
				for number := first; number < min(first+step, size); number++ {
					args = append(args, element(f, number)...)
				}
				f.send(args...)
			}
		}
	}
}

func (f *feeder) integerMember(int) []string { return []string{f.number(f.either(1e6, 30_000))} }

func (f *feeder) textMember(number int) []string { return []string{f.shapeKey("u", number)} }

func (f *feeder) shortField(number int) []string {
	if f.variant == 1 {
		return []string{strconv.Itoa(number * 7), strconv.Itoa(shapeClock + f.IntN(1e9))}
	}
	return []string{"field:" + strconv.Itoa(number), f.wordOrNumber()}
}

func (f *feeder) wordOrNumber() string {
	if f.IntN(2) == 0 {
		return f.word()
	}
	return f.number(100_000)
}

// poppedZsets fills small sorted sets, and then takes something from each by rank and by score.
func (f *feeder) poppedZsets() {
	keys, size := f.some(50_000, 30_000), f.either(60, 110)
	for key := range keys {
		args := []string{"ZADD", f.shapeKey("z", key)}
		for number := range size {
			args = append(args, f.number(100_000), []string{"", "item-"}[f.variant]+strconv.Itoa(number*1000+f.IntN(1000)))
		}
		f.send(args...)
	}
	for key := range keys {
		f.send("ZPOPMIN", f.shapeKey("z", key))
		f.send("ZREMRANGEBYSCORE", f.shapeKey("z", key), "50000", "55000")
	}
}

// leaderboard is one large sorted set, whose lowest members are cut off now and then.
func (f *feeder) leaderboard() {
	members := f.some(1_500_000, 1_000_000)
	for step := range f.scaled(300_000) {
		args := []string{"ZADD", "board"}
		for range 4 {
			args = append(args, f.number(1e7), f.shapeKey("player", f.IntN(members)))
		}
		f.send(args...)
		if step%100 == 99 {
			f.send("ZREMRANGEBYRANK", "board", "0", "4")
		}
	}
}

// sketches adds to HyperLogLogs, of which some stay sparse, and counts one after so many additions.
func (f *feeder) sketches(additions, keys, countEvery int) {
	keys = max(f.scaled(keys), 1)
	for step := range f.scaled(additions) {
		key := f.shapeKey("visitors", f.IntN(1+f.IntN(keys)))
		args := []string{"PFADD", key}
		for range 1 + f.IntN(f.either(3, 2)) {
			args = append(args, f.shapeKey("u", f.IntN(1e9)))
		}
		f.send(args...)
		if countEvery > 0 && step%countEvery == 0 {
			f.send("PFCOUNT", key)
		}
	}
}

// zsetQueues has many short queues and a few that fall behind.
func (f *feeder) zsetQueues() {
	short, long := f.some(2000, 300), f.either(4, 2)
	for step := range f.scaled(1_000_000) {
		key, pops := f.shapeKey("queue", f.IntN(short)), 95
		if f.IntN(2) == 0 {
			key, pops = f.shapeKey("backlog", f.IntN(long)), f.either(70, 50)
		}
		f.send("ZADD", key, strconv.Itoa(shapeClock+step+f.IntN(f.either(5000, 600_000))), f.shapeKey("job", step))
		if f.IntN(100) < pops {
			f.send("ZPOPMIN", key)
		}
	}
}

// rateLimits keeps a sliding window of requests for each client. A few clients are busy.
func (f *feeder) rateLimits() {
	clients, window := f.some(20_000, 5000), f.scaled(f.either(200_000, 120_000))
	for step := range f.scaled(700_000) {
		key, now := f.shapeKey("limit", f.IntN(1+f.IntN(1+f.IntN(clients)))), shapeClock+step
		f.send("MULTI")
		f.send("ZREMRANGEBYSCORE", key, []string{"0", "-inf"}[f.variant], strconv.Itoa(now-window))
		f.send("ZADD", key, strconv.Itoa(now), strconv.Itoa(now)+[]string{"", "-" + f.number(1e9)}[f.variant])
		f.send("PEXPIRE", key, strconv.Itoa(workload.Future-shapeClock))
		f.send("EXEC")
	}
}

// positions moves vehicles about in cities, and stores the answers to some searches.
func (f *feeder) positions() {
	cities, vehicles := f.some(20, 100), f.either(20_000, 3000)
	for step := range f.scaled(900_000) {
		city := f.IntN(cities)
		key := f.shapeKey("fleet", city)
		lon, lat := fmt.Sprintf("%.6f", float64(city*7%340-170)+f.Float64()/2), fmt.Sprintf("%.6f", float64(city*3%120-60)+f.Float64()/2)
		switch {
		case step%100 != 0:
			f.send("GEOADD", key, lon, lat, f.shapeKey("car", f.IntN(vehicles)))
		case f.variant == 0:
			f.send("GEOSEARCHSTORE", f.shapeKey("near", f.IntN(1000)), key, "FROMLONLAT", lon, lat, "BYRADIUS", "2", "km", "ASC", "COUNT", "20", "STOREDIST")
		default:
			f.send("GEOSEARCHSTORE", f.shapeKey("near", f.IntN(1000)), key, "FROMLONLAT", lon, lat, "BYBOX", "8", "6", "km")
		}
	}
}

// fieldTTLs has small hashes of sessions and one large hash, with a TTL on most fields.
func (f *feeder) fieldTTLs() {
	users, fields := f.some(40_000, 6000), f.either(20, 150)
	for range f.scaled(700_000) {
		key, field := f.shapeKey("sessions", f.IntN(users)), "device:"+f.number(fields)
		if f.IntN(4) == 0 {
			key, field = "tokens", f.shapeKey("t", f.IntN(10*users))
		}
		switch roll := f.IntN(10); {
		case roll < 6:
			f.send("HSET", key, field, f.wordOrNumber())
			f.send("HPEXPIREAT", key, f.expiryTime(), "FIELDS", "1", field)
		case roll < 9:
			f.send("HSETEX", key, "PXAT", f.expiryTime(), "FIELDS", "1", field, f.wordOrNumber())
		default:
			f.send("HDEL", key, field)
		}
	}
}
