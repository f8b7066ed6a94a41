// Package salvagejob is the workflow of a salvage: it opens a source, saves what can be read of its RDB, and says what is left.
package salvagejob

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/repair/salvage"
	"github.com/rdbtool/rdbtool/rdb"
)

// Options say how to read the source, and where the keys go.
type Options struct {
	source.Options
	// Databases has those to go on in where damage hides the database.
	Databases []int
	NewDest   func(*source.Source) (*dest.Dest, error)
}

// Run salvages the source that the operator named, and reports what it wrote as events.
func Run(ctx context.Context, named string, options Options) (*salvage.Salvage, error) {
	src, data, err := source.OpenBytes(ctx, named, options.Options)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	path, isBase := src.Path, src.IsBase || src.NamedBase
	if src.InArchive() && !src.IsBase {
		path = named
	}
	d, err := options.NewDest(src)
	if err != nil {
		return nil, err
	}
	end := options.Events.Begin("Searching", 0)
	found, err := salvage.Open(ctx, data, data.Size(), options.Databases)
	end()
	// Only by naming the file itself does the operator choose to do without the commands.
	chosen := !src.IsBase && filepath.Clean(path) == filepath.Clean(named)
	switch unplaced, ok := errors.AsType[*salvage.DatabaseError](err); {
	case !chosen && (isBase && (ok || err == nil) || err == nil && found.CommandsAt > 0):
		return nil, refuseToDropCommands(named, path, src.Location.Passed, src.InArchive())
	case ok:
		advice := "Name the database with --assume-db N. An empty one keeps those keys apart until you know"
		if db, likely := unplaced.Likely(); likely {
			advice += fmt.Sprintf(".\nNothing points to another database than %d. If the server used no other, add --assume-db %[1]d", db)
		}
		return nil, fault.Dataf("%q: %w\n%s", path, err, advice)
	case errors.Is(err, salvage.ErrCommands):
		return nil, fault.Dataf("%q: %w\nTo see what can be repaired: rdbtool aof repair %s", path, err, display.Path(path))
	case errors.Is(err, salvage.ErrNothing):
		return nil, fault.Dataf("%q: %w", path, err)
	case err != nil:
		return nil, fmt.Errorf("%q: %w", path, err)
	}
	entries := src.With(found.Header, func(context.Context) (rdb.Source, error) { return found.Entries(), nil })
	stream, err := d.Convert(ctx, []*source.Data{entries}, convert.Options{KeepExpired: true})
	if err != nil {
		return nil, err
	}
	lines := found.Notes()
	switch summary := d.Summary(stream); {
	case found.CommandsAt > 0:
		lines = append(lines, summary[0], fmt.Sprintf("That is only the preamble of an AOF. Its commands, from offset %d on, are not included.", found.CommandsAt))
		if d.Form() == dest.RDB && src.Compression == "" && path != source.Stdin && d.Path() != dest.Stdout {
			lines = append(lines, fmt.Sprintf("To join them again: tail -c +%d %s | cat %s - > joined.aof", found.CommandsAt+1, display.Path(path), display.Path(d.Path())))
		}
	case isBase:
		lines = append(lines, summary[0], "That is only the base of an AOF. The commands in its other files are not included.",
			fmt.Sprintf("To keep them, copy the AOF directory, and in the copy put a salvaged RDB in the place of %q.", path))
	default:
		lines = append(lines, summary...)
	}
	for _, line := range lines {
		options.Events.Say(line)
	}
	return found, nil
}

func refuseToDropCommands(named, base, beside string, inArchive bool) error {
	advice := "To salvage that file alone: rdbtool salvage " + display.Path(base) + " -o base.rdb"
	if inArchive {
		advice = "To salvage that file alone, unpack the archive and give its name to rdbtool salvage"
	}
	if beside != "" {
		advice += "\nTo salvage the RDB beside the AOF: rdbtool salvage " + display.Path(beside) + " -o salvaged.rdb"
	}
	return fault.Dataf("%q holds an AOF. Salvage would read only the RDB in %q, and leave out every command after it.\nTo see what is damaged: rdbtool check %s\n%s",
		named, base, display.Path(named), advice)
}
