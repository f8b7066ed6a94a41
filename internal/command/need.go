package command

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Need is what a server must have to take a write command as it is written. Every server meets the zero Need.
type Need struct {
	// Option is the part of the command that asks for it, or empty if the name does.
	Option  string
	Feature release.Feature
}

// Need returns what the command asks of a server. Reads, which no server logs, ask nothing.
func (c *Spec) Need(args [][]byte) Need {
	need := Need{Feature: c.since}
	if c.options != nil && c.Accepts(len(args)) {
		return higher(need, c.options(args))
	}
	return need
}

// higher returns b if it rules out a server that a does not.
func higher(a, b Need) Need {
	if b.Feature&^a.Feature != 0 {
		return b
	}
	return a
}

// needs maps each of some words to the releases that brought it.
type needs map[string]Need

func (n needs) with(since release.Feature, words string) needs {
	for word := range strings.SplitSeq(words, ",") {
		n[word] = Need{word, since}
	}
	return n
}

// options describes the words that may stand in a run of options.
type options struct {
	needs needs
	// operands counts the arguments after a word, which may be anything. With closed, a word that is not here ends the run.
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
				word[j] = Upper(args[i][j])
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
	setOptionNeed = options{
		needs: needs{}.with(release.Since(release.Redis60), "KEEPTTL").
			with(release.Since(release.Redis62), "PXAT,EXAT,GET").
			with(release.Since(release.Redis84, release.Valkey81), "IFEQ").
			with(release.Since(release.Redis84), "IFNE,IFDEQ,IFDNE"),
		operands: map[string]int{"IFEQ": 1, "IFNE": 1, "IFDEQ": 1, "IFDNE": 1},
	}.from(3)
	expireNeed = options{needs: needs{}.with(release.Since(release.Redis70), "NX,XX,GT,LT")}.from(3)
	groupNeed  = options{needs: needs{}.with(release.Since(release.Redis70), "ENTRIESREAD")}.from(5)
	flushNeed  = options{needs: needs{}.with(release.Since(release.Redis62), "SYNC")}.from(1)
	trimNeed   = options{
		needs: needs{}.with(release.Since(release.Redis62), "NOMKSTREAM,MINID,LIMIT").
			with(release.Since(release.Redis82), "KEEPREF,DELREF,ACKED").
			with(release.Since(release.Redis86), "IDMP,IDMPAUTO"),
		operands: map[string]int{
			"NOMKSTREAM": 0, "KEEPREF": 0, "DELREF": 0, "ACKED": 0, "LIMIT": 1, "IDMP": 2, "IDMPAUTO": 1,
			"MAXLEN": 1, "MINID": 1,
		},
		closed: true,
	}.from(2)
	operatorNeed  = options{needs: needs{}.with(release.Since(release.Redis82), "DIFF,DIFF1,ANDOR,ONE")}.from(1)
	setIDNeed     = options{needs: needs{}.with(release.StreamCounters, "ENTRIESADDED,MAXDELETEDID")}.from(3)
	geoSearchNeed = options{needs: needs{}.with(release.Since(release.Valkey90), "BYPOLYGON"), operands: map[string]int{"FROMMEMBER": 1}}.from(3)
	zaddNeed      = options{
		needs: needs{}.with(release.Since(release.Redis62), "GT,LT"), operands: map[string]int{"NX": 0, "XX": 0, "GT": 0, "LT": 0, "CH": 0}, closed: true,
	}.from(2)
	hsetexNeed = options{
		needs:    needs{}.with(release.Since(release.Valkey91), "NX,XX"),
		operands: map[string]int{"NX": 0, "XX": 0, "FNX": 0, "FXX": 0, "KEEPTTL": 0, "EX": 1, "PX": 1, "EXAT": 1, "PXAT": 1}, closed: true,
	}.from(2)
)

var (
	popCount       = Need{"a count", release.Since(release.Redis62)}
	newWithGet     = Need{"both NX and GET", release.Since(release.Redis70)}
	partialID      = Need{"an ID that ends in -*", release.Since(release.Redis70)}
	aggregateCount = Need{"AGGREGATE COUNT", release.Since(release.Redis88)}
	zeroChecksum   = Need{"a payload whose checksum is zero", release.Since(release.Redis88)}
)

func setNeed(args [][]byte) Need {
	has := func(word string) bool {
		return slices.ContainsFunc(args[3:], func(arg []byte) bool { return IsWord(arg, word) })
	}
	if len(args) > 4 && has("NX") && has("GET") {
		return higher(setOptionNeed(args), newWithGet)
	}
	return setOptionNeed(args)
}

// addNeed looks for an ID such as 5-*, which stands after the options and before an even number of words.
func addNeed(args [][]byte) Need {
	need := trimNeed(args)
	for i := 2; i < len(args); i++ {
		if id := args[i]; (len(args)-i)%2 == 1 && (string(id) == "*" || len(id) > 0 && id[0] <= '9' && id[0] >= '0' && !isOperand(args[i-1])) {
			if bytes.HasSuffix(id, []byte("-*")) {
				return higher(need, partialID)
			}
			break
		}
	}
	return need
}

func isOperand(before []byte) bool {
	return len(before) == 1 && (before[0] == '=' || before[0] == '~') || IsWord(before, "MAXLEN") || IsWord(before, "MINID") || IsWord(before, "LIMIT")
}

func bitopNeed(args [][]byte) Need { return operatorNeed(args[:2]) }

func popNeed(args [][]byte) Need {
	if len(args) > 2 {
		return popCount
	}
	return Need{}
}

func aggregateNeed(args [][]byte) Need {
	options := args[min(len(args), 2+len(destinationAndCountedKeys(nil, args))):]
	if slices.ContainsFunc(options, func(word []byte) bool { return IsWord(word, "COUNT") }) {
		return aggregateCount
	}
	return Need{}
}

// PayloadFooterSize is that of the version and the checksum at the end of a DUMP payload.
const PayloadFooterSize = 10

// payloadNeeds has the need of each version of a DUMP payload that some target writes.
var payloadNeeds = func() map[int]Need {
	byNumber := map[int]Need{}
	for _, writer := range rdb.Targets() {
		version := writer.Version()
		loads := release.Where(func(l release.Line) bool {
			t, _ := rdb.ParseTarget(l.String())
			return t.Loads(version)
		})
		byNumber[version.Number] = Need{fmt.Sprint("a payload in ", version), loads}
	}
	return byNumber
}()

// payloadNeed returns a function that reads the version of the payload at args[at].
func payloadNeed(at int) func([][]byte) Need {
	return func(args [][]byte) Need {
		payload := args[at]
		if len(payload) < PayloadFooterSize {
			return Need{}
		}
		footer := payload[len(payload)-PayloadFooterSize:]
		need := payloadNeeds[int(binary.LittleEndian.Uint16(footer))]
		if binary.LittleEndian.Uint64(footer[2:]) == 0 {
			return Need{zeroChecksum.Option, zeroChecksum.Feature | need.Feature}
		}
		return need
	}
}
