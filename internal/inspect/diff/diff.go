// Package diff compares two sources by content, whatever their encoding or order.
//
// A first pass keeps 16 bytes of hashes for each key. If those differ, a second
// pass keeps the names of the keys in question, and sets aside in a temporary
// file the values that must be compared. They are then loaded a pair at a time.
package diff

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// Source is one side of a comparison.
type Source struct {
	Name string
	// Now is the Unix millisecond against which its keys are marked as expired.
	Now int64
	// Run sends all the entries to sink. It may be called twice.
	Run func(ctx context.Context, sink pipeline.Sink) error
}

// Verb says what happened on the way from the first source to the second.
type Verb uint8

// The verbs.
const (
	Added Verb = iota
	Removed
	Changed
)

func (v Verb) String() string { return [...]string{"added", "removed", "changed"}[v] }

// Change is a key, function library or module record that differs.
type Change struct {
	Verb Verb
	Kind rdb.Kind
	DB   int
	Name []byte
	// Type and Expired describe it in the second source, or in the first if it was removed.
	Type    string
	Expired bool
	// Details lists how a changed entry differs, and Unlisted counts what the limit left out.
	Details  []Detail
	Unlisted int64
}

// Options says how much to tell.
type Options struct {
	// MostDetails limits the details of one change. Zero lists them all.
	MostDetails int
}

// Totals counts entries by their fate.
type Totals struct{ Added, Removed, Changed, Same int64 }

// Differ reports whether there was any change.
func (t Totals) Differ() bool { return t.Added+t.Removed+t.Changed > 0 }

// Compare calls report for each change from a to b: keys by database and name, then the rest.
func Compare(ctx context.Context, a, b Source, options Options, report func(*Change) error) (Totals, error) {
	ledgerA, ledgerB := &ledger{source: a.Name}, &ledger{source: b.Name}
	if err := a.Run(ctx, ledgerA); err != nil {
		return Totals{}, err
	}
	if err := b.Run(ctx, ledgerB); err != nil {
		return Totals{}, err
	}
	same, suspects := reconcile(ledgerA, ledgerB)
	if len(suspects) == 0 {
		return Totals{Same: same}, nil
	}
	file, err := fsys.CreateTemporary()
	if err != nil {
		return Totals{}, err
	}
	defer func() { _ = file.Close() }() // nothing in it is needed any more
	c := &comparison{options: options, report: report, suspects: suspects, file: file, totals: Totals{Same: same}}
	inA, err := c.setAside(ctx, a)
	if err != nil {
		return Totals{}, err
	}
	inB, err := c.setAside(ctx, b)
	if err == nil {
		err = c.merge(ctx, inA, inB)
	}
	return c.totals, err
}

type comparison struct {
	options  Options
	report   func(*Change) error
	suspects suspects
	totals   Totals

	file         *os.File
	size         int64
	roomA, roomB []byte
}

// aside is a suspect entry. Its metadata and value follow each other in the file, if both sources have it.
type aside struct {
	name, typeName          string
	expiresAt, offset, size int64
	db, metaSize            int32
	kind                    rdb.Kind
	encoding                rdb.Encoding
	hasExpiry, expired      bool
	summarised              bool // the file has a summary in place of a long string
}

func (s *aside) compare(other *aside) int {
	return cmp.Or(cmp.Compare(s.kind, other.kind), cmp.Compare(s.db, other.db), cmp.Compare(s.name, other.name))
}

// setAside returns the suspects of a source, sorted.
func (c *comparison) setAside(ctx context.Context, source Source) ([]*aside, error) {
	var found []*aside
	first := map[uint64]*aside{}
	out := bufio.NewWriter(c.file)
	err := source.Run(ctx, pipeline.Serial(func(e *rdb.Entry) error {
		if isBookkeeping(e) {
			return nil
		}
		db, name, hash, err := identity(e)
		inBoth, suspect := c.suspects[hash]
		if err != nil || !suspect {
			return err
		}
		s := &aside{
			name: string(name), typeName: jsonl.TypeName(e), db: int32(db), kind: e.Kind, encoding: e.Value.Encoding(),
			expiresAt: e.ExpiresAt, hasExpiry: e.HasExpiry, expired: e.Expired(source.Now),
		}
		if earlier := first[hash]; earlier == nil {
			first[hash] = s
		} else if earlier.compare(s) == 0 {
			return &RepeatError{Source: source.Name, DB: db, Name: s.name}
		}
		found = append(found, s)
		if !inBoth {
			return nil
		}
		value := e.Value
		if summary, err := summarise(&value); err != nil {
			return err
		} else if summary != nil {
			value, s.summarised = rdb.StringValue(summary), true
		}
		s.offset, s.metaSize, s.size = c.size, int32(len(e.Meta)), int64(len(e.Meta))+value.Size()
		c.size += s.size
		if _, err = out.Write(e.Meta); err == nil {
			_, err = value.WriteTo(out)
		}
		return err
	}))
	if err != nil {
		return nil, err
	}
	slices.SortFunc(found, (*aside).compare)
	return found, out.Flush()
}

// RepeatError reports a source that holds a key twice, and so has no one value to compare.
type RepeatError struct {
	Source, Name string
	DB           int
}

func (e *RepeatError) Error() string {
	return fmt.Sprintf("%q holds %.200q twice in database %d", e.Source, e.Name, e.DB)
}

// Is makes it an error about the data.
func (*RepeatError) Is(target error) bool { return target == fault.ErrData }

func (c *comparison) merge(ctx context.Context, inA, inB []*aside) (err error) {
	for len(inA)+len(inB) > 0 && err == nil {
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case len(inB) == 0 || len(inA) > 0 && inA[0].compare(inB[0]) < 0:
			c.totals.Removed++
			err, inA = c.report(inA[0].change(Removed)), inA[1:]
		case len(inA) == 0 || inA[0].compare(inB[0]) > 0:
			c.totals.Added++
			err, inB = c.report(inB[0].change(Added)), inB[1:]
		default:
			err, inA, inB = c.pair(inA[0], inB[0]), inA[1:], inB[1:]
		}
	}
	return err
}

func (s *aside) change(verb Verb) *Change {
	return &Change{Verb: verb, Kind: s.kind, DB: int(s.db), Name: []byte(s.name), Type: s.typeName, Expired: s.expired}
}

func (c *comparison) pair(a, b *aside) error {
	before, errA := c.load(a, &c.roomA)
	after, errB := c.load(b, &c.roomB)
	if err := errors.Join(errA, errB); err != nil {
		return err
	}
	found := details{Change: b.change(Changed), most: c.options.MostDetails}
	if err := found.compare(&before, &after); err != nil {
		return err
	}
	if len(found.Details) == 0 && a.summarised != b.summarised {
		found.add(Detail{Verb: Changed, Part: PartValue}) // one string is the summary of the other
	}
	if len(found.Details) == 0 {
		c.totals.Same++ // suspected for sharing a hash with another
		return nil
	}
	c.totals.Changed++
	return c.report(found.Change)
}

func (c *comparison) load(s *aside, room *[]byte) (e rdb.Entry, err error) {
	*room = slices.Grow((*room)[:0], int(s.size))[:s.size]
	if _, err = c.file.ReadAt(*room, s.offset); err != nil {
		return e, err
	}
	e = rdb.Entry{Kind: s.kind, ExpiresAt: s.expiresAt, HasExpiry: s.hasExpiry, Meta: bytes.Clone((*room)[:s.metaSize])}
	e.Value, err = rdb.NewValue(s.encoding, (*room)[s.metaSize:])
	return e, err
}
