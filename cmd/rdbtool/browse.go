package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/cli/browse"
	"github.com/rdbtool/rdbtool/internal/cli/console"
	"github.com/rdbtool/rdbtool/internal/dataset/explore"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rewrite"
)

func (a *app) browseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "browse SOURCE",
		Short: "Look around in the keys, full screen",
		Long: `Walk from the prefixes down to the keys and their values. Press ? for the keys,
/ to filter, s to save to a new file and q to quit. For an AOF, H shows a key's
commands and how it was before each, and F the data from before a flush.

The source is only read. The index takes 32 bytes of memory a key, and a
temporary file for the names, and for the values unless SOURCE is a plain RDB.`,
		Example: `  rdbtool browse dump.rdb
  rdbtool browse /var/lib/redis --db 3
  rdbtool browse old.rdb.zst --now source`,
		Args: takes("SOURCE"),
	}
	read, prefixes := a.addReadFlags(cmd), addPrefixFlags(cmd, 6)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := live.Redact(args[0], a.args)
		switch {
		case !console.IsTerminal(a.stdout) || os.Getenv("TERM") == "dumb":
			return usagef("browse needs a terminal. For a report, use: rdbtool inspect %s", display.Path(name))
		case args[0] == source.Stdin && a.stdin == os.Stdin && console.IsTerminal(os.Stdin):
			return usagef("standard input is the terminal: pipe the data in, or name a file")
		}
		return a.browse(cmd.Context(), args[0], name, read, *prefixes)
	}
	return cmd
}

func (a *app) browse(ctx context.Context, path, name string, read *readFlags, prefixes prefix.Rules) error {
	notes, err := browse.Run(ctx, a.stdout, name, explore.Options{
		Open: func(ctx context.Context, sink *events.Sink) (*source.Source, error) {
			a.console.Divert(sink)
			return a.openOne(ctx, path, source.Options{})
		},
		Load: func(ctx context.Context, src *source.Source, options rewrite.Options) (*source.Data, error) {
			changed := *read
			changed.replay = options
			if len(options.Keys) > 0 {
				changed.selection.Names = options.Keys
			}
			return changed.loadShown(ctx, src)
		},
		Replay: read.replay, Show: read.show, ChangesValues: read.skipExpired, Prefixes: prefixes,
	})
	a.console.Divert(nil)
	a.say(notes...)
	return err
}
