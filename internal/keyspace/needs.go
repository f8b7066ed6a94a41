package keyspace

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/rdb"
)

// A Need is the first release of each fork, as major*100+minor, that takes a write command as it is
// spelled. The zero Need is met by every target.
type Need struct {
	// Option is the part of the command that asks for it, or empty if the name does.
	Option        string
	Redis, Valkey int
}

const never = math.MaxInt32

// MetBy reports whether a server takes the command.
func (n Need) MetBy(t rdb.Target) bool {
	release := n.Redis
	if t.Fork() == rdb.Valkey {
		release = n.Valkey
	}
	return t.AtLeast(release/100, release%100)
}

// Need returns what the command asks of a server. Reads, which no server logs, ask nothing.
func (c *Command) Need(args [][]byte) Need {
	if c.optionNeed != nil && c.Accepts(len(args)) {
		return higher(c.need, c.optionNeed(args))
	}
	return c.need
}

func higher(a, b Need) Need {
	if b.Redis > a.Redis {
		return b
	}
	return a
}

// needs maps each of some words to the releases that brought it.
type needs map[string]Need

func (n needs) with(redis, valkey int, words string) needs {
	for word := range strings.SplitSeq(words, ",") {
		n[word] = Need{word, redis, valkey}
	}
	return n
}

var commandNeeds = needs{}.
	with(602, 0, "COPY,LMOVE,BLMOVE,ZRANGESTORE,ZDIFFSTORE,GEOSEARCHSTORE,GETEX,GETDEL,XAUTOCLAIM,XGROUP CREATECONSUMER").
	with(700, 0, "LMPOP,BLMPOP,ZMPOP,BZMPOP,FCALL,FUNCTION LOAD,FUNCTION RESTORE,FUNCTION DELETE,FUNCTION FLUSH").
	with(704, 900, "HEXPIRE,HPEXPIRE,HEXPIREAT,HPEXPIREAT,HPERSIST").
	with(800, 900, "HSETEX,HGETEX").
	with(800, 901, "HGETDEL").
	with(800, never, "VADD,VREM,VSETATTR").
	with(802, never, "XDELEX,XACKDEL").
	with(804, 901, "MSETEX").
	with(804, never, "DELEX,TRIMSLOTS").
	with(806, never, "XCFGSET,XIDMPRECORD").
	with(808, never, "XNACK,INCREX,ARSET,ARMSET,ARINSERT,ARRING,ARSEEK,ARDEL,ARDELRANGE").
	with(never, 900, "DELIFEQ,CLUSTER FLUSHSLOT")

// options describes the words that may stand in a run of options.
type options struct {
	needs needs
	// operands counts the arguments after a word, which may spell anything. With closed, a word that is not here ends the run.
	operands map[string]int
	closed   bool
}

// from returns a function that reads the run which starts at args[first].
func (o options) from(first int) func([][]byte) Need {
	return func(args [][]byte) (need Need) {
		for i := first; i < len(args); i++ {
			var room [16]byte
			word := room[:min(len(args[i]), len(room))]
			for j := range word {
				word[j] = upper(args[i][j])
			}
			operands, known := o.operands[string(word)]
			if next := i + 1; known && next < len(args) && (string(args[next]) == "=" || string(args[next]) == "~") && o.closed {
				operands++ // of a threshold for trimming
			}
			if o.closed && !known {
				break
			}
			need, i = higher(need, o.needs[string(word)]), i+operands
		}
		return need
	}
}

var (
	setNeed = options{
		needs:    needs{}.with(600, 0, "KEEPTTL").with(602, 0, "PXAT,EXAT,GET").with(804, 801, "IFEQ").with(804, never, "IFNE,IFDEQ,IFDNE"),
		operands: map[string]int{"IFEQ": 1, "IFNE": 1, "IFDEQ": 1, "IFDNE": 1},
	}.from(3)
	expireNeed = options{needs: needs{}.with(700, 0, "NX,XX,GT,LT")}.from(3)
	groupNeed  = options{needs: needs{}.with(700, 0, "ENTRIESREAD")}.from(5)
	flushNeed  = options{needs: needs{}.with(602, 0, "SYNC")}.from(1)
	trimNeed   = options{
		needs: needs{}.with(602, 0, "NOMKSTREAM,MINID,LIMIT").with(802, never, "KEEPREF,DELREF,ACKED").with(806, never, "IDMP,IDMPAUTO"),
		operands: map[string]int{
			"NOMKSTREAM": 0, "KEEPREF": 0, "DELREF": 0, "ACKED": 0, "LIMIT": 1, "IDMP": 2, "IDMPAUTO": 1,
			"MAXLEN": 1, "MINID": 1,
		},
		closed: true,
	}.from(2)
	bitopNeed = options{needs: needs{}.with(802, never, "DIFF,DIFF1,ANDOR,ONE")}.from(1)
)

var optionNeeds = map[string]func([][]byte) Need{
	"SET":    setNeed,
	"EXPIRE": expireNeed, "PEXPIRE": expireNeed, "EXPIREAT": expireNeed, "PEXPIREAT": expireNeed,
	"FLUSHALL": flushNeed, "FLUSHDB": flushNeed,
	"LPOP": popNeed, "RPOP": popNeed,
	"ZUNIONSTORE": aggregateNeed, "ZINTERSTORE": aggregateNeed,
	"RESTORE": payloadNeed(3), "RESTORE-ASKING": payloadNeed(3), "FUNCTION RESTORE": payloadNeed(2),
	"XGROUP CREATE": groupNeed, "XGROUP SETID": groupNeed,
	"XADD": trimNeed, "XTRIM": trimNeed,
	"XSETID":         options{needs: needs{}.with(700, 0, "ENTRIESADDED,MAXDELETEDID")}.from(3),
	"GEOSEARCHSTORE": options{needs: needs{}.with(never, 900, "BYPOLYGON"), operands: map[string]int{"FROMMEMBER": 1}}.from(3),
	"BITOP":          func(args [][]byte) Need { return bitopNeed(args[:2]) },
	"ZADD": options{
		needs: needs{}.with(602, 0, "GT,LT"), operands: map[string]int{"NX": 0, "XX": 0, "GT": 0, "LT": 0, "CH": 0}, closed: true,
	}.from(2),
	"HSETEX": options{
		needs:    needs{}.with(never, 901, "NX,XX"),
		operands: map[string]int{"NX": 0, "XX": 0, "FNX": 0, "FXX": 0, "KEEPTTL": 0, "EX": 1, "PX": 1, "EXAT": 1, "PXAT": 1}, closed: true,
	}.from(2),
}

func popNeed(args [][]byte) Need {
	if len(args) > 2 {
		return Need{"a count", 602, 0}
	}
	return Need{}
}

func aggregateNeed(args [][]byte) Need {
	options := args[min(len(args), 2+len(destinationAndCountedKeys(nil, args))):]
	if slices.ContainsFunc(options, func(word []byte) bool { return isWord(word, "COUNT") }) {
		return Need{"AGGREGATE COUNT", 808, never}
	}
	return Need{}
}

// payloadNeeds has the need of each version of a DUMP payload that some target writes.
var payloadNeeds = func() map[int]Need {
	byNumber := map[int]Need{}
	for _, writer := range rdb.Targets() {
		version := writer.Version()
		first := [...]int{rdb.Redis: never, rdb.Valkey: never}
		for _, t := range slices.Backward(rdb.Targets()) {
			if t.Loads(version) {
				first[t.Fork()] = ReleaseOf(t)
			}
		}
		byNumber[version.Number] = Need{fmt.Sprint("a payload in ", version), first[rdb.Redis], first[rdb.Valkey]}
	}
	return byNumber
}()

// payloadNeed returns a function that reads the version of the payload at args[at].
func payloadNeed(at int) func([][]byte) Need {
	return func(args [][]byte) Need {
		payload := args[at]
		if len(payload) < payloadFooterSize {
			return Need{}
		}
		footer := payload[len(payload)-payloadFooterSize:]
		need := payloadNeeds[int(binary.LittleEndian.Uint16(footer))]
		if binary.LittleEndian.Uint64(footer[2:]) == 0 {
			return Need{"a payload whose checksum is zero", max(need.Redis, 808), never}
		}
		return need
	}
}

// ReleaseOf returns a target's release as major*100+minor.
func ReleaseOf(t rdb.Target) int {
	var major, minor int
	_, _ = fmt.Sscanf(t.Release(), "%d.%d", &major, &minor) // always that form
	return major*100 + minor
}
