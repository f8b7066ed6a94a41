package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/keyname"
	"github.com/rdbtool/rdbtool/internal/cli/console"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/aoflog"
)

func (a *app) aofLogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "log SOURCE",
		Short: "List the commands of an AOF, with their numbers",
		Long: `List each command with its number, file, offset, time and database. The number
is what --before takes, on every command that reads an AOF. On a terminal, lines
are cut to its width, and a narrow one omits the file and offset: see --full.

A filter on keys also lists FLUSHALL, FLUSHDB and SWAPDB, which change keys
without naming them, and logged scripts that flush. Times need a server with
aof-timestamp-enabled yes. A follower's directory is listed from its oldest
generation on.`,
		Example: `  rdbtool aof log appendonlydir --key user:42
  rdbtool aof log appendonlydir --command flushall,flushdb,del
  rdbtool aof log appendonlydir --match 'cart:*' --since '10m ago' --json
  rdbtool aof log appendonlydir --since 1200 --before 1220 --full`,
		Args: takes("SOURCE"),
	}
	var (
		read, flags  = &readFlags{app: a}, cmd.Flags()
		filter       aoflog.Filter
		keys         []string
		full, asJSON bool
	)
	read.addNames(cmd)
	read.addCuts(cmd)
	read.addRenames(cmd)
	addMaxMemory(cmd)
	flags.StringArrayVar(&keys, "key", nil, "only commands that name this `KEY` (repeatable)")
	listFlag(flags, &filter.Names, "command", "only commands of this `NAME`, such as del or xgroup (repeatable)", commaSeparated(func(name string) (string, error) { return name, nil }))
	flags.Func("since", "only commands from this `TIME|N` on, N being a command's number", func(text string) error {
		number, at, err := a.parseMoment(text)
		filter.From, filter.Since = cmp.Or(number, filter.From), at
		return err
	})
	parsedFlag(flags, &filter.From, "from", "the same as --since `N`", parseCommandNumber)
	flags.BoolVar(&full, "full", false, "do not cut long commands short")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object for each command, with all of its arguments")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, key := range keys {
			read.selection.Names = append(read.selection.Names, keyname.Meanings(key)...)
		}
		style := aoflog.Brief
		if asJSON {
			style = aoflog.JSON
		} else if full {
			style = aoflog.Full
		}
		all, err := a.open(cmd.Context(), args, source.Options{})
		if err != nil {
			return err
		}
		defer all.close()
		return untilPipeCloses(a.listCommands(cmd.Context(), all[0], read, filter.With(read.selection), style))
	}
	return cmd
}

// listCommands prints the commands of an AOF that pass a filter, and says what it could not show.
func (a *app) listCommands(ctx context.Context, src *source.Source, read *readFlags, filter aoflog.Filter, style aoflog.Style) error {
	if src.Kind != source.AOF {
		return &source.Error{Path: src.Path, Err: fmt.Errorf("only an AOF holds commands, and its format is %v", src.Kind)}
	}
	listed, err := a.printCommands(ctx, src, read, filter, style, func(*aoflog.Row) {})
	if err != nil {
		return err
	}
	if listed.Rows == 0 {
		a.say("There is no command to list.")
	}
	if src.Each()[0].AOF.HasRDB() {
		a.say("The AOF starts with an RDB, which keeps no trace of the commands before it.")
	}
	if listed.Torn != nil {
		a.say(fmt.Sprintf("%v. Listed up to there, as a server reads it.", listed.Torn))
	}
	if listed.Cut != nil && src.Shards == nil {
		a.say(fmt.Sprintf("Stopped before command %d.", listed.Cut.Number))
	}
	return nil
}

// printCommands prints the commands of a source's history that pass a filter, and shows each to see.
func (a *app) printCommands(ctx context.Context, src *source.Source, read *readFlags, filter aoflog.Filter, style aoflog.Style, see func(*aoflog.Row)) (aoflog.Listed, error) {
	if src.Shards != nil && filter.From > 0 {
		return aoflog.Listed{}, usagef("each shard numbers its own commands: give --since a time, or the directory of one shard")
	}
	job := aoflog.Job{Out: a.stdout, Width: console.Width(a.stdout), Style: style, Filter: filter, See: see, Blame: about}
	return job.Run(ctx, src, read.replay)
}
