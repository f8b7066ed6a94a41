// Package aofrepair finds what keeps a server from loading an AOF, and writes the AOF
// without it. Good commands are copied as they are: nothing is replayed and
// nothing expires.
//
// [Inspect] reads the AOF once and returns a [Plan]. [Plan.Decide] takes the
// operator's [Choice] and returns a [Repair], which can be published or read
// as an AOF.
package aofrepair

import (
	"io"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/command"
)

// A Kind is a class of finding.
type Kind string

// What a crash leaves at the end of a file. These need a choice only in a file
// that has commands after it.
const (
	TornTail Kind = "torn-tail"
	NULTail  Kind = "nul-tail"
	JunkTail Kind = "junk-tail"
)

// What editors do. These lose nothing, and each is reported once for a file.
const (
	LineEnds      Kind = "line-ends"
	ByteOrderMark Kind = "byte-order-mark"
	BlankLines    Kind = "blank-lines"
	Comments      Kind = "comments"
	FlushStub     Kind = "half-deleted-flush"
)

// Damage, which needs a choice.
const (
	Damage          Kind = "damage"
	UnknownCommand  Kind = "unknown-command"
	OpenTransaction Kind = "open-transaction"
	ChangedLength   Kind = "changed-length"
	MissingFile     Kind = "missing-part"
	UnlistedFile    Kind = "unlisted-part"
)

// Faults of the AOF as a whole. Only the first can be repaired.
const (
	RebuiltManifest Kind = "rebuilt-manifest"
	UncertainOrder  Kind = "uncertain-order"
	DamagedRDB      Kind = "damaged-snapshot"
)

// A Range is the bytes of one file from Start up to End.
type Range struct {
	File  string `json:"file"` // with no directory
	Start int64  `json:"start"`
	End   int64  `json:"end"`
}

// A Finding is one thing that is wrong with an AOF.
type Finding struct {
	Kind Kind `json:"kind"`
	// Range is what [Skip] drops, and starts where [Cut] stops. For what editors
	// do, it only reaches from the first of Count places to the last.
	Range
	Count int64 `json:"count,omitempty"`
	// Cause is a phrase for the operator. Text from the AOF is quoted in it.
	Cause string `json:"cause"`

	NeedsChoice  bool `json:"needs_choice"`
	Unrepairable bool `json:"unmendable,omitempty"`

	// CommandsBefore counts the readable commands of the AOF ahead of the range.
	CommandsBefore int64 `json:"commands_before"`
	// LostByCut and LostBySkip count the readable commands that each policy drops
	// here. How many the unreadable bytes held is not known.
	LostByCut  int64 `json:"lost_by_cut"`
	LostBySkip int64 `json:"lost_by_skip"`
	// Unproven counts what else in the range reads as commands, but may be the
	// contents of a value.
	Unproven int64 `json:"unproven,omitempty"`
	// MaySplitTransaction says that the AOF does not show whether the first
	// commands after the range are the rest of a transaction. Skip keeps them,
	// and the operator must be told.
	MaySplitTransaction bool `json:"may_split_transaction,omitempty"`
	// DatabaseUnknown says that the range may have held a SELECT on which the
	// commands after it depend.
	DatabaseUnknown bool `json:"database_unknown,omitempty"`
	// DatabaseLikely says that nothing in the AOF points to any but Database. That is no proof.
	DatabaseLikely bool `json:"database_likely,omitempty"`
	// Database is the last one that the AOF shows to be selected.
	Database int `json:"database"`

	part     int  // index in Plan.Parts
	reselect bool // the range holds the SELECT of Database
	returned bool // the next SELECT names Database again, as if from another
	drops    bool // the range is left out
}

// A Part is one file of the AOF.
type Part struct {
	Name string `json:"name"`
	Path string `json:"path"`
	Size int64  `json:"size"` // when it was inspected; 0 if it is missing

	entry    aof.ManifestEntry
	modTime  time.Time
	data     io.ReaderAt
	preamble Range // empty if there is none
	end      int64 // Size less a tail of NUL bytes
	edited   bool  // some records have to be restored or left out
}

// A Flush is a FLUSHALL or FLUSHDB. A repair keeps it.
type Flush struct {
	// Number counts the readable commands of the AOF, from 1 unless it is part of a history.
	Number int64  `json:"number"`
	Name   string `json:"name"`
	File   string `json:"file"`
	Offset int64  `json:"offset"`
}

// A Plan is what is wrong with an AOF. It holds the files open until Close.
type Plan struct {
	// Parts are in the order of loading. There are none if that is uncertain.
	Parts []Part `json:"parts"`
	// Findings are in the order of the AOF. A healthy AOF has none.
	Findings []Finding `json:"findings"`
	// Commands counts the readable commands.
	Commands int64 `json:"commands"`
	// Databases lists those that the AOF shows to be in use.
	Databases []int `json:"databases"`
	// Flushes lists the readable flushes, up to MaxFindings of them.
	Flushes []Flush `json:"flushes"`
	// FlushingScript is the number of the first command with a script that may flush, or 0.
	FlushingScript int64 `json:"flushing_script,omitempty"`
	// skipped is how many commands of its history come before the AOF.
	skipped int64
	// ManifestPath is where the manifest is or belongs; empty for a single file.
	ManifestPath string `json:"manifest,omitempty"`

	table     *command.Table
	databases map[int]bool
	events    *events.Sink
	tree      fsys.Tree
	files     []io.Closer
}

// Table returns the commands that the AOF was read with.
func (p *Plan) Table() *command.Table { return p.table }

// Healthy reports whether there is nothing to repair.
func (p *Plan) Healthy() bool { return len(p.Findings) == 0 }

// NeedsChoice reports whether repair takes a [Policy].
func (p *Plan) NeedsChoice() bool {
	return slices.ContainsFunc(p.Findings, func(f Finding) bool { return f.NeedsChoice })
}

// Doubts returns the findings after which the database is unknown.
func (p *Plan) Doubts() []Finding {
	return slices.DeleteFunc(slices.Clone(p.Findings), func(f Finding) bool { return !f.DatabaseUnknown })
}

func (p *Plan) size() (size int64) {
	for _, part := range p.Parts {
		size += part.Size
	}
	return size
}

// Close closes the files of the AOF. They were only read, so nothing can be lost.
func (p *Plan) Close() {
	for _, file := range p.files {
		_ = file.Close()
	}
	p.files = nil
}

// NumberFrom gives the commands the numbers that they have in a follower's history.
func (p *Plan) NumberFrom(first int64) {
	p.skipped = first - 1
	for i := range p.Flushes {
		p.Flushes[i].Number += p.skipped
	}
	if p.FlushingScript > 0 {
		p.FlushingScript += p.skipped
	}
}
