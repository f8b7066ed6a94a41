package workload

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// Populate returns commands that fill an empty server with a few keys of every
// encoding that it has, for the types among groups. Databases adds keys outside
// database 0 and Keys adds TTLs, all in the year 2100. Send them with DoAll:
// none fails. They leave the connection in database 0.
func Populate(kind testserver.Kind, groups Group) [][]string {
	p := &population{kind: kind}
	for _, part := range []struct {
		group   Group
		present bool
		fill    func()
	}{
		{Strings, true, p.strings},
		{Bitmaps, true, func() { p.add("SETBIT bitmap 1001 1"); p.add("BITFIELD bitmap SET i13 3 -5") }},
		{HyperLogLogs, true, p.hyperLogLogs},
		{Lists, true, p.lists},
		{Sets, true, p.sets},
		{SortedSets, true, p.sortedSets},
		{Geo, true, func() { p.add("GEOADD geo 2.3522 48.8566 Paris -70.6693 -33.4489 Santiago") }},
		{Hashes, true, p.hashes},
		{FieldTTLs, kind.HasFieldTTLs(), p.fieldTTLs},
		{Streams, true, p.streams},
		{Streams, redis8(kind), p.newerStreams},
		{Arrays, kind.HasArrays(), p.arrays},
		{VectorSets, kind.HasVectorSets(), p.vectorSets},
		{Functions, kind.HasFunctions(), func() { p.add("FUNCTION LOAD", library(0, 42)); p.add("FUNCTION LOAD", runnerLibrary) }},
		{Keys, true, p.expiries},
		{Databases, true, p.databases},
	} {
		if groups&part.group != 0 && part.present {
			part.fill()
		}
	}
	return p.commands
}

const binary = "\x00\xff\r\n\"\\\x1b[0m"

type population struct {
	kind     testserver.Kind
	commands [][]string
}

// add appends a command made of the words of text and then the other arguments as they are.
func (p *population) add(text string, args ...string) {
	p.commands = append(p.commands, append(strings.Fields(text), args...))
}

// series returns the words of format, filled in with each number below n.
func series(n int, format string) []string {
	var words []string
	for i := range n {
		words = append(words, strings.Fields(fmt.Sprintf(format, i))...)
	}
	return words
}

// noise returns bytes that do not compress.
func noise(size int) string {
	random := rand.New(rand.NewPCG(uint64(size), 0))
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return string(data)
}

func future(offset int64) string { return strconv.FormatInt(Future+offset, 10) }

func (p *population) strings() {
	p.add("SET string:short hello")
	p.add("SET string:empty", "")
	p.add("SET", "", "the empty key")
	p.add("SET", "string:"+binary, binary)
	p.add("SET string:unicode", "grüße, 世界 🙂")
	p.add("SET string:prefixed base64:aGk=")
	p.add("SET string:formula =1+1")
	p.add("SET string:command", string(testserver.AppendCommand(nil, "FLUSHALL")))
	p.add("SET string:noise", noise(300))
	p.add("SET string:lzf", strings.Repeat("compress me ", 1400))
	p.add("SET", strings.Repeat("long key ", 12), "an LZF key")
	p.add("SET 12345", "an integer key")
	for _, integer := range integers {
		p.add("SET", "integer:"+integer, integer)
	}
}

func (p *population) hyperLogLogs() {
	p.add("PFADD hll:sparse a b c")
	p.add("PFADD hll:dense", series(30, "e%d")...)
	p.add("PFDEBUG TODENSE hll:dense")
}

func (p *population) lists() {
	p.add("RPUSH list:small a b a", "", binary)
	p.add("RPUSH list:integers", integers...)
	// Lengths at which the header of an element, or its back pointer, grows.
	p.add("RPUSH list:lengths", noise(63), noise(64), noise(126), noise(254), strings.Repeat("x", 4095), strings.Repeat("y", 4096))
	p.add("RPUSH list:nodes", series(150, "%070d")...)
	// An element above a node's size gets a plain node; Redis 7.2 needs telling.
	if p.kind == testserver.Redis72 {
		p.add("DEBUG QUICKLIST-PACKED-THRESHOLD 8192")
	}
	p.add("RPUSH list:plain before", strings.Repeat("plain", 1700), "after")
	if p.kind == testserver.Redis72 {
		p.add("DEBUG QUICKLIST-PACKED-THRESHOLD 1gb")
	}
}

func (p *population) sets() {
	p.add("SADD set:int16 -32768 0 7 32767")
	p.add("SADD set:int32 -2147483648 1 32768")
	p.add("SADD set:int64 -9223372036854775808 2 9223372036854775807")
	p.add("SADD set:small a b 3", "", binary)
	p.add("SADD set:large 1 -40000", series(130, "m%d")...)
}

func (p *population) sortedSets() {
	const scores = " -inf lowest inf highest 0 zero 0.1 tenth -2.5 negative 3 tie:a 3 tie:b 100000000 round" +
		" 1e-7 tiny 1.7976931348623157e308 huge 9007199254740992 exact 0.30000000000000004 sum 7 42"
	p.add("ZADD zset:small"+scores, "1", binary)
	p.add("ZADD zset:large"+scores, series(130, "%d.25 m%[1]d")...)
}

func (p *population) hashes() {
	p.add("HSET hash:small name Ann age 31 7 seven empty", "", binary, binary)
	p.add("HSET hash:large long", append([]string{strings.Repeat("value ", 20)}, series(70, "f%d %[1]d")...)...)
}

func (p *population) fieldTTLs() {
	p.add("HSET hash:ttl-small soon 1 late 2 never 3", binary, "4")
	p.add("HSET hash:ttl-large soon 1 late 2 never", strings.Repeat("value ", 20), binary, "4")
	for _, key := range []string{"hash:ttl-small", "hash:ttl-large"} {
		p.add("HPEXPIREAT", key, future(1), "FIELDS", "2", "soon", binary)
		p.add("HPEXPIREAT", key, future(86400123), "FIELDS", "1", "late")
	}
	p.add("HSET hash:ttl-removed f v")
	p.add("HPEXPIREAT hash:ttl-removed " + future(0) + " FIELDS 1 f")
	p.add("HPERSIST hash:ttl-removed FIELDS 1 f")
}

func (p *population) streams() {
	for i := range 110 { // more than one node
		p.add(fmt.Sprintf("XADD stream:long %d-%d n %d", 1000+i/2, i%2, i))
	}
	p.add("XDEL stream:long 1000-0 1020-1")

	p.add("XADD stream:emptied 5-5 f v")
	p.add("XDEL stream:emptied 5-5")
	p.add("XGROUP CREATE stream:unused g $ MKSTREAM")
	p.add("XADD stream:extremes 0-1 f 1")
	p.add("XADD stream:extremes 18446744073709551615-18446744073709551615 f 2")

	p.add("XADD stream:groups 1-1 temperature 20 unit C")
	p.add("XADD stream:groups 1-2 temperature -4096 unit F")
	p.add("XADD stream:groups 2-0 other x other y", binary, "")
	p.add("XADD stream:groups 3-0 temperature 21 unit C")
	p.add("XADD stream:groups 4-0 temperature 22 unit C")
	p.add("XGROUP CREATE stream:groups workers 0")
	p.add("XGROUP CREATE stream:groups", binary, "$")
	p.add("XREADGROUP GROUP workers ann COUNT 4 STREAMS stream:groups >")
	p.add("XACK stream:groups workers 1-1")
	p.add("XCLAIM stream:groups workers ann 0 1-2 3-0 TIME 1700000000000 RETRYCOUNT 1")
	p.add("XCLAIM stream:groups workers bob 0 2-0 TIME 1700000000500 RETRYCOUNT 300")
	p.add("XGROUP CREATECONSUMER stream:groups workers idle")

	// A pending ID whose entry is gone, which a server's own rewrite as commands loses.
	p.add("XADD stream:dangling 1-0 f 1")
	p.add("XADD stream:dangling 2-0 f 2")
	p.add("XGROUP CREATE stream:dangling g 0")
	p.add("XREADGROUP GROUP g ann STREAMS stream:dangling >")
	p.add("XDEL stream:dangling 1-0")
}

func (p *population) newerStreams() {
	for i := range 4 {
		p.add(fmt.Sprintf("XADD stream:released %d-0 f v", i+1))
	}
	p.add("XGROUP CREATE stream:released g 0")
	p.add("XREADGROUP GROUP g ann STREAMS stream:released >")
	p.add("XNACK stream:released g FAIL IDS 1 3-0")
	p.add("XNACK stream:released g FATAL IDS 1 1-0")
	p.add("XNACK stream:released g SILENT IDS 1 2-0")

	// Records age by the time in their entry's ID, so these never do.
	p.add("XADD stream:idempotent " + future(0) + "-0 f first")
	p.add("XCFGSET stream:idempotent IDMP-DURATION 86400 IDMP-MAXSIZE 7")
	p.add("XADD stream:idempotent IDMP producer one * f 1")
	p.add("XADD stream:idempotent IDMP producer one * f duplicate")
	p.add("XADD stream:idempotent IDMP producer two * f 2")
	p.add("XADD stream:idempotent IDMPAUTO automatic * f 3")
}

func (p *population) arrays() {
	p.add("ARSET array:dense 0", integers...)
	p.add("ARMSET array:sparse 3 short 4096 1.5 5000 -0.25 9000000", strings.Repeat("long ", 20), "4294967296", "", "18446744073709551614", binary)
	p.add("ARINSERT array:cursor a b c")
	p.add("ARSEEK array:cursor 10")
	p.add("ARRING array:ring 3 a b c d e")
}

func (p *population) vectorSets() {
	p.add(`VADD vectors VALUES 3 1 0 0.5 first SETATTR {"year":1999}`)
	p.add("VADD vectors VALUES 3 0 1 -2 second")
}

// expiries gives TTLs to about a third of the keys so far, of every type.
func (p *population) expiries() {
	for i, command := range p.commands {
		switch command[0] {
		case "SET", "RPUSH", "SADD", "ZADD", "HSET", "XACK", "ARRING":
			if i%3 == 0 || command[0] == "XACK" || strings.HasSuffix(command[1], "small") {
				p.add("PEXPIREAT", command[1], future(int64(i)*1001))
			}
		}
	}
}

func (p *population) databases() {
	p.add("SELECT 1")
	p.add("SET string:short", "the same name in another database")
	p.add("SELECT 15")
	p.add("SET last 15 PXAT " + future(15))
	p.add("SELECT 0")
}
