// Package aoflog picks commands out of an AOF, for people to read.
package aoflog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A Filter says which commands to list. A command must pass every test that is set.
type Filter struct {
	// Key passes the commands that name a key for which it is true. It also passes flushes and SWAPDB,
	// which change keys without naming them.
	Key func(name []byte) bool
	// DB passes the commands that act on a database for which it is true.
	DB func(db int) bool
	// Names are standard names in any letter case. A container such as XGROUP stands for its subcommands.
	Names []string
	// Since passes the commands that the AOF dates in this second or later.
	Since time.Time
	// From is the lowest number to pass.
	From int64
}

// A Row is one command. It is lent until the next.
type Row struct {
	*aof.Command
	// File is the path of its file.
	File string
	// Name is its standard name, or for a command that no server has, the name in capitals.
	Name string
	Keys [][]byte
	// Flushes are those that its script makes. They are looked for only if the filter asks for keys or flushes.
	Flushes []rewrite.Flush
}

// Each calls yield for the commands of the AOFs that come before the cut, if there is one, and pass the
// filter. It lists what precedes any damage, and the AOFs after it, before it returns that as an error.
// It returns the torn end of the last AOF.
func Each(ctx context.Context, logs []*aof.Log, cut *rewrite.Place, options rewrite.Options, filter Filter, yield func(*Row) error) (*aof.TornError, error) {
	table, err := command.NewTable(options.Renames)
	if err != nil {
		return nil, err
	}
	l := &lister{table: table, options: options, filter: filter, yield: yield, end: math.MaxInt64}
	if cut != nil {
		l.end = cut.Number
	}
	var torn *aof.TornError
	var damage error
	for _, log := range logs {
		err := l.list(ctx, log)
		if torn, _ = errors.AsType[*aof.TornError](err); torn != nil {
			continue
		}
		if _, damaged := errors.AsType[*aof.FormatError](err); err != nil && !damaged {
			return nil, err
		}
		damage = cmp.Or(damage, err)
	}
	if damage == nil && l.undated && !filter.Since.IsZero() {
		return torn, &rewrite.CutError{Reason: "the AOF has no timestamps (the server's aof-timestamp-enabled was off): start from a command's number instead"}
	}
	return torn, damage
}

type lister struct {
	table   *command.Table
	options rewrite.Options
	filter  Filter
	yield   func(*Row) error
	end     int64
	// undated is set if the last command had no timestamp.
	undated bool
}

func (l *lister) list(ctx context.Context, log *aof.Log) (err error) {
	var (
		row      Row
		scripted map[int64][]rewrite.Flush
	)
	since, wantsFlushes := l.filter.Since, l.filter.Key != nil || l.filter.names("FLUSHALL") || l.filter.names("FLUSHDB")
	for reader := log.Commands(); ctx.Err() == nil; {
		if row.Command, err = reader.Next(); errors.Is(err, io.EOF) || err == nil && row.Number >= l.end {
			return nil
		} else if err != nil {
			return err
		}
		l.undated = row.Time == 0
		if row.NotBefore != 0 && row.NotBefore < since.Unix() && row.Time >= since.Unix() {
			if _, err := replays.FindTime(ctx, log, since); err != nil {
				return err
			}
			since = time.Time{}
		}
		spec := l.table.Lookup(row.Args)
		row.Keys, row.Flushes = row.Keys[:0], nil
		if spec != nil {
			row.Keys = spec.AppendKeys(row.Keys, row.Args)
		}
		if wantsFlushes && spec != nil && spec.MayHideFlush() {
			if scripted == nil {
				// Damage among the commands ends this pass too, once what precedes it is listed.
				if scripted, err = replays.ScriptFlushes(ctx, log, l.options); scripted == nil {
					return err
				}
			}
			row.Flushes = scripted[row.Number]
		}
		if l.table.Unlisted(spec) {
			row.Name = l.table.Name(row.Args)
		} else {
			row.Name = spec.Name
		}
		if !l.filter.passes(&row, spec) {
			continue
		}
		row.File = log.Parts[row.Part].Path
		if err := l.yield(&row); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// names reports whether the filter has a command's name.
func (f *Filter) names(standard string) bool {
	container, _, _ := strings.Cut(standard, " ")
	return slices.ContainsFunc(f.Names, func(name string) bool { return strings.EqualFold(name, standard) || strings.EqualFold(name, container) })
}

func (f *Filter) passesFlush(flush rewrite.Flush) bool {
	return (len(f.Names) == 0 || f.names(flushName(flush))) && (f.DB == nil || flush.All || f.DB(flush.DB))
}

func flushName(flush rewrite.Flush) string {
	if flush.All {
		return "FLUSHALL"
	}
	return "FLUSHDB"
}

func (f *Filter) passes(row *Row, spec *command.Spec) bool {
	switch {
	case row.Number < f.From || !f.Since.IsZero() && row.Time < f.Since.Unix():
		return false
	case slices.ContainsFunc(row.Flushes, f.passesFlush):
		return true
	case len(f.Names) > 0 && !f.names(row.Name):
		return false
	case spec == nil:
		return f.Key == nil && (f.DB == nil || f.DB(row.DB))
	}
	a, b, swaps := spec.Swaps(row.Args)
	if f.Key != nil && !swaps && !spec.Flushes(row.Args) && !slices.ContainsFunc(row.Keys, f.Key) {
		return false
	}
	switch {
	case f.DB == nil || spec.Name == "FLUSHALL":
		return true
	case swaps:
		return f.DB(a) || f.DB(b)
	}
	to, leaves := spec.Destination(row.Args)
	return f.DB(row.DB) || leaves && f.DB(to)
}

var replays = private.Take[private.Replays[aof.Log, rewrite.Options, rewrite.Place, rewrite.Flush, rewrite.Summary, rdb.Target]]()

// With returns the filter with the conditions of a selection on databases and names.
func (f Filter) With(s selection.Selection) Filter {
	if dbs := s.DBs; len(dbs) > 0 {
		f.DB, s.DBs = func(db int) bool { return slices.Contains(dbs, db) }, nil
	}
	if !s.IsZero() {
		f.Key = func(name []byte) bool { return s.PicksName(0, name) }
	}
	return f
}
