// Package report sums up data sets in one pass and in bounded memory: what fills
// the memory, and what is about to go wrong. Its subpackages draw the result.
//
// A report does not depend on the number of cores: workers keep only sums and
// rankings, and whatever is approximate is fed in source order.
package report

import (
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/rdb"
)

// Totals are the sums over some keys.
type Totals = prefix.Totals

// Report describes one or more sources. Its JSON form is that of `inspect --json`.
type Report struct {
	// Totals include expired keys, and TableBytes.
	Totals
	Expired       int64 `json:"expired"`
	ExpiredMemory int64 `json:"expired_memory_bytes"`
	// TableBytes is the memory of the databases' own tables, which belongs to no key.
	TableBytes int64 `json:"table_bytes"`
	Functions  int64 `json:"functions"`

	Findings  []Finding  `json:"findings"`
	Sources   []*Source  `json:"sources"`
	Databases []Database `json:"databases"`
	Types     []Type     `json:"types"`
	Modules   []Module   `json:"modules"`

	SearchIndexes []SearchIndex `json:"search_indexes,omitempty"`
	// OpaqueSearchIndexes is set if a source has indexes that cannot be read, which SearchIndexes lacks.
	OpaqueSearchIndexes bool `json:"opaque_search_indexes,omitempty"`

	LargestByMemory   []Key    `json:"largest_by_memory"`
	LargestByElements []Key    `json:"largest_by_elements"`
	Prefixes          []Prefix `json:"prefixes"`

	// Grouping and Growth are there if they were asked for.
	Grouping *Grouping `json:"group_by,omitempty"`
	Growth   *Growth   `json:"growth,omitempty"`

	// Expiry and the finer Timeline count from when each source was written.
	Expiry    []Bin `json:"expiry"`
	Timeline  []Bin `json:"expiry_timeline"`
	Idle      []Bin `json:"idle,omitempty"`
	Frequency []Bin `json:"frequency,omitempty"`
}

// Source is one file or AOF. Its totals are filled in as it is read.
type Source struct {
	Name string `json:"name"`
	// Format is "snapshot", "log" or "jsonl".
	Format display.Format `json:"format"`
	// Version is an RDB's format, such as "REDIS0011", and Writer its server, such as "redis 7.2.11".
	Version string `json:"version,omitempty"`
	Writer  string `json:"writer,omitempty"`
	// WrittenAt is the moment that times are judged against. If it is zero, that is Now.
	WrittenAt time.Time `json:"written_at,omitzero"`
	// Now is the Unix millisecond that decides which keys count as expired.
	Now  int64 `json:"-"`
	Size int64 `json:"size_bytes"`
	// Target is the server on which memory is estimated.
	Target Target `json:"target"`
	Totals
	AOF *AOF `json:"log,omitempty"`
	// Followed is set for the AOF of a follower, whose rewrites keep the old AOF for a while.
	Followed bool `json:"-"`
	// ShardOf is the directory of its cluster, if that was given.
	ShardOf string `json:"-"`

	// HiddenRDB is set for the AOF of a data directory, if it may not stand for the RDB there.
	HiddenRDB *HiddenRDB `json:"-"`

	largest []Key
}

// HiddenRDB is an RDB that a server with appendonly on would ignore. Reason is a clause that says why that matters.
type HiddenRDB struct{ Path, Reason string }

// SetHeader names the version and the writer from the header of the source's RDB, which may be nil.
func (s *Source) SetHeader(h *rdb.Header) {
	if h == nil {
		return
	}
	s.Version = h.Version.String()
	if h.Release != "" {
		s.Writer = h.Fork.String() + " " + h.Release
	}
}

// Target is a server, which JSON gives by name.
type Target struct{ rdb.Target }

// MarshalText implements encoding.TextMarshaler.
func (t Target) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// Name is text from the data: any bytes at all.
type Name string

// MarshalText formats the name as a dump does.
func (n Name) MarshalText() ([]byte, error) {
	text := []byte(n)
	if utf8.Valid(text) && !jsonl.HasBase64Prefix(text) {
		return text, nil
	}
	return base64.StdEncoding.AppendEncode([]byte(jsonl.Base64Prefix), text), nil
}

// Database sums the keys with one database number. Its memory includes its tables.
type Database struct {
	DB int `json:"db"`
	Totals
}

// Type sums the keys of one type.
type Type struct {
	Type string `json:"type"`
	Totals
	Encodings []Encoding `json:"encodings"`
}

// Encoding sums the keys of a type that the server holds in one way.
type Encoding struct {
	Encoding string `json:"encoding"`
	Totals
}

// Module sums the values of one module type.
type Module struct {
	Module string `json:"module"`
	Totals
	// Stored is the bytes that they take in an RDB.
	Stored int64 `json:"stored_bytes"`
}

// Key describes one key. A string is one element, and module data has none.
type Key struct {
	// Source is an index into [Report.Sources].
	Source    int    `json:"source"`
	DB        int    `json:"db"`
	Name      Name   `json:"key"`
	Type      string `json:"type"`
	Encoding  string `json:"encoding"`
	Memory    int64  `json:"memory_bytes"`
	Elements  int64  `json:"elements"`
	ExpiresAt *int64 `json:"expires_at_ms,omitempty"`
	// TTL is the seconds that were left when the source was written, or -1 if the expiry time had passed.
	TTL *int64 `json:"ttl_seconds,omitempty"`
}

// Prefix is a [prefix.Group].
type Prefix struct {
	Prefix Name `json:"prefix"`
	Totals
	Approximate bool     `json:"approximate,omitempty"`
	Children    []Prefix `json:"children,omitempty"`
}

func prefixesOf(groups []prefix.Group) []Prefix {
	prefixes := make([]Prefix, len(groups))
	for i, g := range groups {
		prefixes[i] = Prefix{Name(g.Prefix), g.Totals, g.Approximate, prefixesOf(g.Children)}
	}
	return prefixes
}

// Bin is one bar of a histogram. It starts where the one before it ends.
type Bin struct {
	Label string `json:"label"`
	// Below is its end, in seconds or counts of the LFU counter. The last bin has none.
	Below *int64 `json:"below,omitempty"`
	Totals
}

// Occupied returns the bins from the first to the last that has keys.
func Occupied(bins []Bin) []Bin {
	for len(bins) > 0 && bins[0].Keys == 0 {
		bins = bins[1:]
	}
	for len(bins) > 0 && bins[len(bins)-1].Keys == 0 {
		bins = bins[:len(bins)-1]
	}
	return bins
}

// Finding is something that is wrong, or about to be. Only Examples and Command hold text from the user.
type Finding struct {
	ID       string `json:"id"`
	Evidence string `json:"evidence"`
	Examples []Name `json:"examples"`
	Cure     string `json:"cure"`
	// Command is a line for a shell.
	Command string `json:"command"`
}
