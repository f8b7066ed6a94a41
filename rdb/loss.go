package rdb

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/funclib"
)

// LossKind is a kind of thing that is left out on the way to a target.
type LossKind uint8

// Data that the target cannot hold.
const (
	LossFieldTTLs       LossKind = iota // the fields stay, and never expire
	LossFarFieldTTLs                    // cut to MaxRedisFieldExpiry
	LossArrays                          // the key goes
	LossFunctions                       // the library goes
	LossValkeyFunctions                 // the library goes
	LossReleasedEntries                 // the entries stay in the stream, but are no longer pending
	LossIdempotency                     // the stream forgets its producers and their settings
	LossModuleValues                    // the key goes
	LossModuleAux                       // the record goes
	LossKeyMeta                         // the key stays
	LossMemberTTLs                      // of KeyDB and Dragonfly: the members stay, and never expire
	LossKeyFlags                        // of Dragonfly: the key stays, and may be evicted
	LossSearchIndexes                   // of Dragonfly: the keys stay

	// Bookkeeping, which is not data.

	LossUsage
	LossStreamCounters
	LossStreamLength
	LossConsumerClocks
	LossScripts
	LossReplication
	LossEmptySearchData
)

var lossNames = [...]struct{ name, unit string }{
	LossFieldTTLs:       {"hash field TTLs", "key"},
	LossFarFieldTTLs:    {"hash field TTLs after the year 4199", "key"},
	LossArrays:          {"arrays", "key"},
	LossFunctions:       {"functions", "library"},
	LossValkeyFunctions: {"functions that call Valkey's server API", "library"},
	LossReleasedEntries: {"released stream entries", "key"},
	LossIdempotency:     {"stream idempotency records and settings", "key"},
	LossModuleValues:    {"module values", "key"},
	LossModuleAux:       {"module aux data", "record"},
	LossKeyMeta:         {"module key metadata", "key"},
	LossMemberTTLs:      {"member TTLs", "key"},
	LossKeyFlags:        {"Dragonfly's sticky and memcached flags", "key"},
	LossSearchIndexes:   {"Dragonfly's search indexes and synonyms", "record"},
	LossUsage:           {"idle times and access frequencies", "key"},
	LossStreamCounters:  {"stream counters", "key"},
	LossStreamLength:    {"miscounted stream lengths", "key"},
	LossConsumerClocks:  {"consumer clocks", "key"},
	LossScripts:         {"cached scripts", "script"},
	LossReplication:     {"replication IDs", "record"},
	LossEmptySearchData: {"search aux data with no index", "record"},
}

// String names the kind, such as "hash field TTLs".
func (k LossKind) String() string { return lossNames[k].name }

// IsData tells data from bookkeeping, such as idle times and stream counters.
func (k LossKind) IsData() bool { return k < LossUsage }

// Loss counts the entries that lost one kind of thing.
type Loss struct {
	Kind LossKind
	// Module names the module type, for its values and aux data.
	Module string
	// Stripped is set if [AdaptOptions.StripModules] asked for the loss.
	Stripped bool
	Count    int64
	// Examples holds the first few by database and name, so it does not depend on the order of work.
	Examples []Example
}

// Example is a key, or a function library with DB set to [NoDB].
type Example struct {
	DB   int
	Name []byte
}

const mostExamples = 3

func (x Example) compare(other Example) int {
	return cmp.Or(cmp.Compare(x.DB, other.DB), bytes.Compare(x.Name, other.Name))
}

// String quotes the name, so that it is safe to print.
func (x Example) String() string {
	if x.DB > 0 {
		return fmt.Sprintf("%s (db %d)", quoteKey(x.Name), x.DB)
	}
	return quoteKey(x.Name)
}

// String gives one line, such as: arrays: 2 keys, such as "a", "b".
func (l Loss) String() string {
	line, unit := l.Kind.String(), lossNames[l.Kind].unit
	if l.Module != "" {
		line += " (" + l.Module + ")"
	}
	if l.Count != 1 {
		unit = strings.Replace(unit, "library", "librarie", 1) + "s"
	}
	line += fmt.Sprintf(": %d %s", l.Count, unit)
	separator := ", such as "
	if l.Count == int64(len(l.Examples)) {
		separator = ", "
	}
	for _, example := range l.Examples {
		line, separator = line+separator+example.String(), ", "
	}
	return line
}

func (l *Loss) addExample(x Example) {
	at, found := slices.BinarySearchFunc(l.Examples, x, Example.compare)
	if at < mostExamples && !found {
		l.Examples = slices.Insert(l.Examples, at, Example{x.DB, bytes.Clone(x.Name)})
		l.Examples = l.Examples[:min(len(l.Examples), mostExamples)]
	}
}

// Losses is a tally, ordered by kind. The zero value is empty.
type Losses []Loss

// Add counts one entry that lost something.
func (ls *Losses) Add(kind LossKind, e *Entry) { ls.add(Loss{Kind: kind}, e) }

func (ls *Losses) add(like Loss, e *Entry) {
	loss := ls.find(like)
	loss.Count++
	switch e.Kind {
	case KindKey:
		loss.addExample(Example{e.DB, e.Key})
	case KindFunction:
		loss.addExample(Example{NoDB, libraryName(&e.Value)})
	}
}

func (ls *Losses) find(like Loss) *Loss {
	at, found := slices.BinarySearchFunc(*ls, like, func(a, b Loss) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Module, b.Module))
	})
	if !found {
		*ls = slices.Insert(*ls, at, Loss{Kind: like.Kind, Module: like.Module, Stripped: like.Stripped})
	}
	return &(*ls)[at]
}

// Merge adds another tally to this one.
func (ls *Losses) Merge(other Losses) {
	for _, theirs := range other {
		loss := ls.find(theirs)
		loss.Count += theirs.Count
		for _, example := range theirs.Examples {
			loss.addExample(example)
		}
	}
}

// Err returns a [*LossError] if data was lost that nobody asked to strip. It
// names the destination as by, such as "redis-7.2".
func (ls Losses) Err(by string) error {
	data := slices.DeleteFunc(slices.Clone(ls), func(l Loss) bool { return l.Stripped || !l.Kind.IsData() })
	if len(data) == 0 {
		return nil
	}
	return &LossError{By: by, Losses: data}
}

// LossError lists the data that a destination cannot hold.
type LossError struct {
	By     string
	Losses Losses
}

func (e *LossError) Error() string {
	var text strings.Builder
	text.WriteString(e.By + " cannot hold:")
	for _, loss := range e.Losses {
		text.WriteString("\n  " + loss.String())
	}
	return text.String()
}

// Is makes it an error about the data.
func (*LossError) Is(target error) bool { return target == fault.ErrData }

func libraryName(source *Value) []byte {
	text, _ := source.AppendString(nil) // a damaged source has no name to show
	return funclib.Name(text)
}
