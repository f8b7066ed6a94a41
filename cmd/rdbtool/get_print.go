package main

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/keyname"
	"github.com/rdbtool/rdbtool/internal/cli/console"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/inspect/get"
	"github.com/rdbtool/rdbtool/rdb"
)

const linesOnTerminal, usualWidth = 100, 80

func parseLimit(text string) (*int, error) {
	n, err := between(0, math.MaxInt, "give a number of lines, or 0 for all")(text)
	return &n, err
}

func (g *getter) print(entries []rdb.Entry, now int64) error {
	switch {
	case g.raw:
		return g.printRaw(entries)
	case g.json || g.decode:
		return get.PrintJSON(g.stdout, entries, jsonl.Options{Now: now, Decode: g.decode})
	}
	width := console.Width(g.stdout)
	options := get.Options{Now: now, Width: cmp.Or(width, usualWidth), WholeBinary: true}
	if g.limit != nil {
		options.Limit = *g.limit
	} else if console.IsTerminal(g.stdout) {
		options.Limit, options.WholeBinary = linesOnTerminal, false
	}
	isCut, err := get.Print(g.stdout, entries, options)
	if isCut && entries[0].Value.Type() == rdb.TypeString {
		g.say("The value is cut short. --limit 0 shows all of it, and --raw writes its bytes.")
	} else if isCut {
		g.say("The value is cut short. --limit 0 shows all of it.")
	}
	return err
}

func (g *getter) printRaw(entries []rdb.Entry) error {
	value := &entries[0].Value
	switch {
	case len(entries) > 1 && entries[0].DB != entries[len(entries)-1].DB:
		return fault.Dataf("%s have the key %q: choose one with --db", display.Count(int64(len(entries)), "database"), g.key)
	case len(entries) > 1:
		return fault.Dataf("%q may mean each of %s: give the name as base64: and its base64", g.key, display.Count(int64(len(entries)), "key"))
	case value.Type() != rdb.TypeString:
		return fault.Dataf("--raw writes a string, and %q has the type %v: use --json", g.key, value.Type())
	case console.IsTerminal(g.stdout):
		text, err := value.AppendString(nil)
		if err != nil {
			return err
		}
		if plain := strings.NewReplacer("\t", "", "\r\n", "").Replace(string(text)); display.Message(plain) != plain {
			return usagef("this value is binary, and would disturb the terminal: redirect it")
		}
	}
	return value.WriteText(g.stdout)
}

// answerHas says for each database whether the key has the item of --has, and fails if none has.
func (g *getter) answerHas(entries []rdb.Entry, now int64) error {
	var lines []byte
	verdict := errReported
	for i := range entries {
		e := &entries[i]
		answer, canTell, err := get.Has(e, keyname.Meanings(*g.has), now)
		switch {
		case err != nil:
			return err
		case !canTell: // Exit 1 would pass for a no.
			return usagef("--has can test a set, a hash, or a Bloom or cuckoo filter of RedisBloom; %q in database %d is none of those", e.Key, e.DB)
		case answer.Has:
			verdict = nil
		}
		if len(entries) > 1 {
			lines = fmt.Appendf(lines, "db %d: ", e.DB)
		}
		lines = fmt.Appendln(lines, answer)
	}
	if _, err := g.stdout.Write(lines); err != nil && !isClosedPipe(err) {
		return err
	}
	return verdict
}
