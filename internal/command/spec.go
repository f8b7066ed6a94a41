// Package command is the table of every command that a supported server has: its name, arity, keys,
// first release and use in scripts. It applies none of them.
package command

import (
	"regexp"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/rdb"
)

// Flags say what a command can do.
type Flags uint32

const (
	// ReadOnly commands change no data. Replay runs them only when a script wants the reply.
	ReadOnly Flags = 1 << iota
	// Flush marks FLUSHALL and FLUSHDB.
	Flush
	// Module commands belong to a server module. Replay sets aside the keys of those that it cannot run.
	Module
	// NoScript commands are refused inside a script by the servers that log scripts.
	NoScript
	// RunsScript marks the commands that run a script which may write.
	RunsScript
	// SortedInScripts commands have their replies sorted by a server that logs scripts.
	SortedInScripts
	// Random commands are those after which every such server refuses a script's writes, and that replay can run.
	Random
	// ScansKeys commands take time in proportion to their keys, even with a short reply.
	ScansKeys

	// The flags from here on say what a write means to an undo.

	// Conditional commands reply with nil, or with no positive number, if they do nothing.
	Conditional
	// Replaces marks the commands that give keys whole new values.
	Replaces
	// Removes marks those that delete whole keys.
	Removes
	// ByField commands change single fields or members of a hash, a set or a sorted set.
	ByField
	// TTLOnly commands change nothing but the TTL of a key.
	TTLOnly
	// IntoFirst commands put data from elsewhere into their first key.
	IntoFirst
	// IntoLast commands put data from their other keys into the last.
	IntoLast
	// KeepsSources is set for those of them that leave the other keys as they are.
	KeepsSources
	// Wraps marks KeyDB's RREPLAY, which carries the commands of another active replica.
	Wraps
)

// Spec is one row of the command table.
type Spec struct {
	// Name is in capitals. A subcommand follows its container after a space: "XGROUP CREATE".
	Name string
	// Arity counts the name too. A negative arity is a minimum. Where servers differ, it is the most lenient.
	Arity int
	Flags Flags
	// SameAs names the command that an operator means by this one too, as DEL is for UNLINK.
	SameAs string
	// ID is unique within a Table and below its Len, so that counts can live in a slice.
	ID int

	keys keyFinder
	// unnamed reports whether the command can reach keys that keys does not find. Nil means never.
	unnamed func(args [][]byte) bool
	// since is what a server needs to have the command. Reads, which no server logs, leave it out.
	since release.Feature
	// options returns what the arguments need beyond that. It may be nil.
	options func(args [][]byte) Need

	// Subcommands is set for a container, such as XGROUP.
	Subcommands []*Spec
}

// Is reports whether the command has any of the flags.
func (c *Spec) Is(flags Flags) bool { return c.Flags&flags != 0 }

// Accepts reports whether the command takes this many arguments, its name included.
func (c *Spec) Accepts(argc int) bool {
	return argc == c.Arity || c.Arity < 0 && argc >= -c.Arity
}

// HasKeys reports whether the command can name a key.
func (c *Spec) HasKeys() bool { return c.keys != nil }

// AppendKeys appends the arguments that name keys. It finds none if the argument count is wrong.
func (c *Spec) AppendKeys(dst, args [][]byte) [][]byte {
	if c.keys == nil || !c.Accepts(len(args)) {
		return dst
	}
	return c.keys(dst, args)
}

// ReachesUnnamed reports whether the command can read or write keys that AppendKeys does not find,
// as a script or SORT with a pattern can. Flushes and SWAPDB, which take whole databases, do not count.
func (c *Spec) ReachesUnnamed(args [][]byte) bool {
	return c.unnamed != nil && c.Accepts(len(args)) && c.unnamed(args)
}

// Flushes reports whether the command is a FLUSHALL or FLUSHDB that a server would carry out.
func (c *Spec) Flushes(args [][]byte) bool { return c.Is(Flush) && IsFlushMode(args[1:]) }

// MentionsFlush reports whether the command holds a script that may flush. Only running it can tell.
func (c *Spec) MentionsFlush(args [][]byte) bool {
	holdsScript := c.Name == "EVAL" || c.Name == "SCRIPT LOAD" || c.Name == "SCRIPT"
	return holdsScript && slices.ContainsFunc(args[:min(len(args), 3)], flushWord.Match)
}

var flushWord = regexp.MustCompile(`(?i)flush(all|db)`)

// MayHideFlush reports whether the command runs a script, which alone can tell whether it flushes.
func (c *Spec) MayHideFlush() bool { return c.Is(RunsScript) }

// Swaps returns the two databases that the command exchanges, if it is a SWAPDB that a server would carry out.
func (c *Spec) Swaps(args [][]byte) (a, b int, ok bool) {
	if c.Name != "SWAPDB" {
		return 0, 0, false
	}
	return ParseSwap(args)
}

// Destination returns the database that a MOVE or COPY names.
func (c *Spec) Destination(args [][]byte) (db int, ok bool) {
	var err error
	switch {
	case !c.Accepts(len(args)):
	case c.Name == "MOVE":
		db, err = ParseDB(args[2])
		return db, err == nil
	case c.Name == "COPY":
		db, _, err = ParseCopy(args[3:])
		return db, err == nil && db != rdb.NoDB
	}
	return 0, false
}

// Overwrites reports whether the command is a SET, in a form that servers log, that cannot fail and
// that keeps nothing of what its key held.
func (c *Spec) Overwrites(args [][]byte) bool {
	if c.Name != "SET" || len(args) != 5 {
		return c.Name == "SET" && len(args) == 3
	}
	expiry, err := ParseInt(args[4])
	return IsWord(args[3], "PXAT") && err == nil && expiry > 0
}

// Deletes reports whether the command is DEL or UNLINK.
func (c *Spec) Deletes() bool { return c.Name == "DEL" || c.Name == "UNLINK" }
