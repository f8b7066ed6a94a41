// Package listing picks commands out of a log, for people to read.
package listing

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A Filter says which commands to list. A command must pass every part that is set.
type Filter struct {
	// Key passes the commands that name a key for which it is true. It also passes flushes and SWAPDB,
	// which change keys without naming them.
	Key func(name []byte) bool
	// DB passes the commands that act on a database for which it is true.
	DB func(db int) bool
	// Names are standard names in any letter case. A container such as XGROUP stands for its subcommands.
	Names []string
	// Since passes the commands that the log dates in this second or later.
	Since time.Time
	// From is the lowest number to pass.
	From int64
}

// A Row is one command. It is lent until the next.
type Row struct {
	*aof.Command
	// File is the path of its part.
	File string
	// Name is its standard name, or for a command that no server has, the name in capitals.
	Name string
	Keys [][]byte
}

// An Ending says where a listing stopped, if it did before the end of the log.
type Ending struct {
	Torn *aof.TornError
	Cut  *rewrite.Place
}

// Each calls yield for the commands that come before the cut of options and pass the filter. It lists what
// precedes any damage before it returns that as an error.
func Each(ctx context.Context, log *aof.Log, options rewrite.Options, filter Filter, yield func(*Row) error) (Ending, error) {
	var ending Ending
	table, err := keyspace.NewTable(options.Renames)
	if err != nil {
		return ending, err
	}
	if ending.Cut, err = rewrite.FindCut(ctx, log, options); err != nil {
		return ending, err
	}
	reader, row, dated := log.Commands(), Row{}, false
	for number := int64(1); ctx.Err() == nil && (ending.Cut == nil || number < ending.Cut.Number); number++ {
		if row.Command, err = reader.Next(); err != nil {
			break
		}
		command := table.Lookup(row.Args)
		if row.Keys, dated = row.Keys[:0], row.Time != 0; command != nil {
			row.Keys = command.AppendKeys(row.Keys, row.Args)
		}
		if row.Name = table.Name(row.Args); !filter.passes(&row, command) {
			continue
		}
		row.File = log.Parts[row.Part].Path
		if err := yield(&row); err != nil {
			return ending, err
		}
	}
	if errors.Is(err, io.EOF) || errors.As(err, &ending.Torn) {
		err = nil
	}
	if err == nil && !dated && !filter.Since.IsZero() {
		err = &rewrite.CutError{Reason: "the log has no timestamps (the server's aof-timestamp-enabled was off): start from a command's number instead"}
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return ending, err
}

func (f *Filter) passes(row *Row, command *keyspace.Command) bool {
	if row.Number < f.From || !f.Since.IsZero() && row.Time < f.Since.Unix() {
		return false
	}
	container, _, _ := strings.Cut(row.Name, " ")
	named := func(name string) bool { return strings.EqualFold(name, row.Name) || strings.EqualFold(name, container) }
	if len(f.Names) > 0 && !slices.ContainsFunc(f.Names, named) {
		return false
	}
	if command == nil {
		return f.Key == nil && (f.DB == nil || f.DB(row.DB))
	}
	a, b, swaps := command.Swaps(row.Args)
	if f.Key != nil && !swaps && !command.Flushes(row.Args) && !slices.ContainsFunc(row.Keys, f.Key) {
		return false
	}
	switch {
	case f.DB == nil || command.Name == "FLUSHALL":
		return true
	case swaps:
		return f.DB(a) || f.DB(b)
	}
	to, leaves := command.Destination(row.Args)
	return f.DB(row.DB) || leaves && f.DB(to)
}
