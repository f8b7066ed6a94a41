// Package workload makes the commands with which tests fill real servers:
// [Populate] for fixed data of every type and encoding, [Random] for seeded
// traffic that uses every write command.
package workload

import (
	"math/rand/v2"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// Group is a set of families of commands. What a server lacks is left out.
type Group uint32

// The families that create keys.
const (
	Strings Group = 1 << iota
	Bitmaps
	HyperLogLogs
	Lists
	Sets
	SortedSets
	Geo
	Hashes
	FieldTTLs // also creates plain hashes
	Streams
	Arrays
	VectorSets // module data, which is not part of All

	// The families below work on whichever of the above are chosen.

	Keys         // DEL, RENAME, COPY, the EXPIRE family
	Databases    // SELECT, MOVE, SWAPDB, COPY to another database
	Flushes      // FLUSHDB and FLUSHALL, about once in 1,500 commands
	Sort         // SORT with STORE; also creates lists, sets, strings and hashes
	Restore      // RESTORE, partly of payloads that a script dumps on the spot
	Functions    // FUNCTION LOAD, DELETE, FLUSH and RESTORE
	Transactions // MULTI around other commands
	Scripts      // EVAL, EVALSHA and (with Functions) FCALL around other commands
	PastExpiries // lets about one expiry time in eight lie in the past
)

const (
	// All is every family but VectorSets.
	All = (PastExpiries<<1 - 1) &^ VectorSets
	// Basic is the five classic types, with the key and database commands.
	Basic = Strings | Lists | Sets | SortedSets | Hashes | Keys | Databases | Flushes | Transactions | PastExpiries
)

// Future is the first moment of the year 2100, in Unix milliseconds. Every
// expiry time that has not long passed lies after it.
const Future = 4102444800000

// Random returns at least n commands for a server of the given kind, the same
// for the same arguments. Send them with Pipeline: some fail on purpose. None
// blocks, and they leave the connection in database 0 with no transaction open.
//
// No key expires after the last command. Even so, a server's own AOF does not
// hold all of its live state (delivery counts, idle consumers), so judge a
// replay against a server that has loaded the same AOF.
func Random(kind testserver.Kind, seed uint64, n int, groups Group) [][]string {
	g := newGenerator(kind, seed, groups)
	for len(g.commands) < n && len(g.deck) > 0 {
		g.step()
	}
	g.settle()
	return g.commands
}

// generator holds the little that it must remember for commands to hit their mark.
type generator struct {
	*rand.Rand
	kind     testserver.Kind
	groups   Group
	deck     []*rule  // each rule as many times as its weight
	pools    []string // the pools of keys that the chosen groups fill
	commands [][]string

	command   []string // the one being made
	lowerCase bool     // whether its keywords are
	count     int      // the length of the last counted repetition
	nested    bool     // inside a transaction or script
	db        string
	pool, key string            // the last key picked
	lastID    map[[2]string]int // by database and key, the last stream ID given out
}

func newGenerator(kind testserver.Kind, seed uint64, groups Group) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), kind: kind, groups: groups, db: "0", lastID: map[[2]string]int{}}
	for i := range rules {
		if r := &rules[i]; groups&r.needs == r.needs && r.on(kind) {
			for range r.weight {
				g.deck = append(g.deck, r)
			}
		}
	}
	for _, pool := range pools {
		if groups&pool.filledBy != 0 && (pool.name != "arr" || kind.HasArrays()) {
			g.pools = append(g.pools, pool.name)
		}
	}
	if len(g.pools) == 0 {
		g.pools = []string{"str"}
	}
	return g
}

func (g *generator) step() {
	if g.groups&Flushes != 0 && g.IntN(1200) == 0 {
		g.play(flush)
		return
	}
	g.play(pick(g, g.deck...).pattern)
}

// inner returns the commands of a few steps instead of sending them.
func (g *generator) inner() [][]string {
	if g.nested {
		return nil
	}
	outer, command, lowerCase := g.commands, g.command, g.lowerCase
	g.commands, g.command, g.nested = nil, nil, true
	for range 1 + g.IntN(4) {
		g.step()
	}
	inner := g.commands
	g.commands, g.command, g.lowerCase, g.nested = outer, command, lowerCase, false
	return inner
}

// settle touches every key, so that the server deletes those whose time has
// passed now and not at some moment during the test's comparisons.
func (g *generator) settle() {
	if g.groups&PastExpiries != 0 {
		touch := []string{"EXISTS"}
		for _, pool := range pools {
			for i := range poolSize {
				touch = append(touch, keyName(pool.name, i))
			}
		}
		for _, db := range databases {
			if g.groups&Databases != 0 {
				g.commands = append(g.commands, []string{"SELECT", db})
			} else if db != "0" {
				continue
			}
			g.commands = append(g.commands, touch)
		}
	}
	g.commands = append(g.commands, []string{"SELECT", "0"})
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// between returns a number from low to high, inclusive.
func (g *generator) between(low, high int64) string {
	return strconv.FormatInt(low+g.Int64N(high-low+1), 10)
}
