package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/repair/salvage"
	"github.com/rdbtool/rdbtool/rdb"
)

func (a *app) salvageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salvage SOURCE -o DEST",
		Short: "Save the keys that can still be read from a damaged RDB",
		Long: `Write every key that can still be read from an RDB, or from the base of an
AOF, that is cut, holed or bit-flipped. Reading resumes after the damage.
Expired keys are kept.

One wrong byte is located by the file's checksum and corrected. Records have no
checksum of their own, so beyond that a flipped bit inside a value cannot be found.`,
		Example: `  rdbtool salvage dump.rdb -o salvaged.rdb
  rdbtool salvage appendonlydir/appendonly.aof.1.base.rdb -o base.rdb
  rdbtool salvage dump.rdb.gz --assume-db 3 --json -o salvaged.rdb`,
		Args: takes("SOURCE"),
	}
	var (
		out       = a.addDestFlags(cmd)
		databases []int
		asJSON    bool
	)
	addAssumeDB(cmd, &databases)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := out.checkName(); err != nil {
			return err
		}
		if asJSON && out.Path == dest.Stdout {
			return usagef("--json and -o - both need standard output")
		}
		found, err := a.salvage(cmd.Context(), args[0], out, databases)
		if err != nil || !asJSON {
			return err
		}
		return printJSON(a.stdout, found)
	}
	return cmd
}

func addAssumeDB(cmd *cobra.Command, databases *[]int) {
	listFlag(cmd.Flags(), databases, "assume-db", "where damage hides the database, go on in `N`: one number, or one for each place", commaSeparated(parseDB))
}

func (a *app) salvage(ctx context.Context, named string, out *destFlags, databases []int) (*salvage.Salvage, error) {
	src, data, err := source.OpenBytes(ctx, named, source.Options{Stdin: a.stdin, Events: a.console.Events()})
	if err != nil {
		return nil, err
	}
	defer src.Close()
	path, isBase := src.Path, src.IsBase || src.NamedBase
	if src.InArchive() && !src.IsBase {
		path = named
	}
	out.ReadBack = true
	d, err := out.newDest(ctx, sources{src})
	if err != nil {
		return nil, err
	}
	end := a.console.Begin("Searching", 0)
	found, err := salvage.Open(ctx, data, data.Size(), databases)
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
	a.say(found.Notes()...)
	switch summary := d.Summary(stream); {
	case found.CommandsAt > 0:
		a.say(summary[0], fmt.Sprintf("That is only the preamble of an AOF. Its commands, from offset %d on, are not included.", found.CommandsAt))
		if d.Form() == dest.RDB && src.Compression == "" && path != source.Stdin && out.Path != dest.Stdout {
			a.say(fmt.Sprintf("To join them again: tail -c +%d %s | cat %s - > joined.aof", found.CommandsAt+1, display.Path(path), display.Path(out.Path)))
		}
	case isBase:
		a.say(summary[0], "That is only the base of an AOF. The commands in its other files are not included.",
			fmt.Sprintf("To keep them, copy the AOF directory, and in the copy put a salvaged RDB in the place of %q.", path))
	default:
		a.say(summary...)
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
