package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/keyname"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/aoflog"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/rdb"
)

type getter struct {
	*app
	read                       *readFlags
	json, history, decode, raw bool
	// limit is nil unless it was given.
	limit *int
	// has is the item to test for, or nil.
	has *string
	key string
}

func (a *app) getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get SOURCE KEY",
		Short: "Show one key",
		Long: `Show a key and its value, from every database that has it unless you give --db.
Exit 1 if there is none. Nothing is shown until the checksum has matched.

JSON is indented, compressed and MessagePack values are opened, a HyperLogLog is
counted, and other binary data gets a hex dump. Only on a terminal is a long or
binary value cut: --limit 0 shows it all. --raw writes a string's exact bytes.

Give a binary key as it was printed: with escapes such as \xff, or as base64:
and its base64. Put -- before a key that starts with a dash.

With --has, only test whether a Bloom or cuckoo filter, a set or a hash has the
item, member or field: exit 0 if so, and 1 if not.

With --history, list instead the commands of an AOF that name the key, with the
flushes and swaps around them, through all of a follower's generations.`,
		Example: `  rdbtool get dump.rdb user:1
  rdbtool get dump.rdb user:1 --db 3 --json | jq .value
  rdbtool get dump.rdb avatar:7 --raw > avatar.png
  rdbtool get dump.rdb seen:urls --has https://example.com/
  rdbtool get appendonlydir cart:7 --history
  rdbtool get appendonlydir cart:7 --before 1042`,
		Args: takes("SOURCE", "KEY"),
	}
	g := &getter{app: a, read: a.addReadFlags(cmd)}
	cmd.Flags().BoolVar(&g.json, "json", false, "print JSON lines, as dump does")
	cmd.Flags().BoolVar(&g.history, "history", false, "list the commands that touched the key")
	cmd.Flags().BoolVar(&g.decode, "decode", false, "print JSON lines, as dump --decode does")
	cmd.Flags().Func("has", "only test whether the filter, set or hash has this `ITEM`", func(item string) error {
		if g.has != nil {
			return errors.New("give one item")
		}
		g.has = &item
		return nil
	})
	cmd.Flags().BoolVar(&g.raw, "raw", false, "write only the bytes of a string, as they are")
	parsedFlag(cmd.Flags(), &g.limit, "limit", fmt.Sprintf("show at most `N` lines of a value, or 0 for all (default on a terminal: %d)", linesOnTerminal), parseLimit)
	cmd.MarkFlagsMutuallyExclusive("has", "history", "decode", "raw", "limit")
	cmd.MarkFlagsMutuallyExclusive("has", "json", "raw", "limit")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		g.key = args[1]
		return untilPipeCloses(g.run(cmd.Context(), args[0]))
	}
	return cmd
}

func (g *getter) run(ctx context.Context, path string) error {
	names := keyname.Meanings(g.key)
	g.read.selection.Names, g.read.replay.Keys = names, names
	all, err := g.open(ctx, []string{path}, source.Options{Keys: names})
	if err != nil {
		return err
	}
	defer all.close()
	if g.history {
		if named, err := g.listHistory(ctx, all[0]); named || err != nil {
			return err
		}
	}
	data, err := g.read.loadShown(ctx, all[0])
	if err != nil {
		return err
	}
	var found rdb.Batch
	defer found.Reset()
	err = g.read.show(ctx, data, pipeline.Serial(func(e *rdb.Entry) error {
		found.Add(e)
		return nil
	}))
	switch {
	case err != nil:
		return err
	case len(found.Entries) == 0:
		return g.absent(data)
	case g.history:
		g.say("No command names the key. It comes from the AOF's base, or from a script.")
		return nil
	}
	slices.SortStableFunc(found.Entries, func(a, b rdb.Entry) int { return cmp.Compare(a.DB, b.DB) })
	if g.has != nil {
		return about(data.Source, g.answerHas(found.Entries, data.Now))
	}
	return about(data.Source, g.print(found.Entries, data.Now))
}

func (g *getter) absent(data *source.Data) error {
	message := fmt.Sprintf("%q has no key %q", data.Path, g.key)
	others := g.read.selection
	others.Names = nil
	if !others.IsZero() || g.read.skipExpired {
		message += " among those that the flags select"
	}
	if data.Kind == source.AOF && !g.history {
		message += fmt.Sprintf("\nTo see whether it once had: rdbtool get --history -- %s %s", display.Shell(data.Path), display.Shell(g.key))
	}
	return fault.Data(errors.New(message))
}

// listHistory reports whether any command names the key.
func (g *getter) listHistory(ctx context.Context, src *source.Source) (named bool, err error) {
	if src.Kind != source.AOF {
		return false, &source.Error{Path: src.Path, Err: fmt.Errorf("only an AOF has a history, and its format is %v", src.Kind)}
	}
	style := aoflog.Brief
	if g.json {
		style = aoflog.JSON
	}
	filter := aoflog.Filter{}.With(selection.Selection{DBs: g.read.selection.DBs, Names: g.read.selection.Names})
	listed, err := g.printCommands(ctx, src, g.read, filter, style, func(row *aoflog.Row) { named = named || slices.ContainsFunc(row.Keys, filter.Key) })
	if listed.Torn != nil && named {
		g.say(fmt.Sprintf("%v. Reading up to there, as a server does.", listed.Torn))
	}
	return named, err
}
