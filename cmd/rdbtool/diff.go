package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/diff"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
)

type differ struct {
	*app
	read    *readFlags
	against []string
	limit   uint
	json    bool
}

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "List what differs between two sources",
		Long: `List the keys that B has added (+), removed (-) or changed (~) since A, and what
differs inside each changed one. Exit 1 if there are any.

Any two sources are compared by content, whatever their version, encoding or
order: values, the times of key and field TTLs, consumer groups and functions.
Idle times, stream counters and consumers' clocks are not data, and are ignored.

To compare shards, name those of B, and give each of A with --against.

--until and --before cut whichever of the two are AOFs. If one is a URL, what
has expired is left out of both, unless --keep-expired is given.`,
		Example: `  rdbtool diff monday.rdb tuesday.rdb
  rdbtool diff dump.rdb appendonlydir --before flush --match 'user:*'
  rdbtool diff shard-*.rdb --against whole.rdb
  rdbtool diff old.rdb new.rdb --json | jq -r 'select(.change == "removed").key'`,
	}
	d := &differ{app: a, read: a.addReadFlags(cmd)}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(d.against) == 0 {
			return takes("A", "B")(cmd, args)
		}
		return cmp.Or(takes("A...")(cmd, d.against), takes("B...")(cmd, args))
	}
	cmd.Flags().StringArrayVar(&d.against, "against", nil, "take this `SOURCE` as A (repeatable, for shards), and all arguments as B")
	cmd.Flags().UintVar(&d.limit, "limit", 20, "list up to `N` differences inside one key; 0 lists all")
	cmd.Flags().BoolVar(&d.json, "json", false, "print a JSON object for each key")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return d.run(cmd.Context(), args) }
	return cmd
}

func (d *differ) run(ctx context.Context, paths []string) error {
	opened, err := d.open(ctx, slices.Concat(d.against, paths), source.Options{Rereads: true})
	if err != nil {
		return err
	}
	defer opened.close()
	inA := max(len(d.against), 1)
	a, errA := source.Join(opened[:inA])
	b, errB := source.Join(opened[inA:])
	if err := cmp.Or(errA, errB); err != nil {
		return err
	}
	all := []*source.Source{a, b}
	// A server drops what expires, also between its copy and the other's.
	if !d.read.keepExpired && d.read.selection.TTL != selection.ExpiredTTL && (all[0].IsServer || all[1].IsServer) {
		d.read.skipExpired = true
	}
	hasAOF := slices.ContainsFunc(all, func(src *source.Source) bool { return src.Kind == source.AOF })
	var sides [2]diff.Source
	for i, src := range all {
		read := d.read
		if hasAOF && src.Kind != source.AOF {
			read = read.uncut()
		}
		data, unreplayed, err := read.loadShownWhole(ctx, src)
		if err != nil {
			return about(src.Blamed(err), err)
		} else if len(unreplayed) > 0 {
			return &source.Error{Path: src.Path, Err: errors.New("its search indexes cannot be compared: to compare only the keys, add --match '*'")}
		}
		sides[i] = diff.Source{Name: src.Path, Now: data.Now, Run: func(ctx context.Context, sink pipeline.Sink) error {
			err := read.show(ctx, data, sink)
			return about(src.Blamed(err), err)
		}}
	}
	totals, err := d.compare(ctx, sides)
	switch {
	case isClosedPipe(err): // only differences are printed
		return errReported
	case err != nil:
		return err
	case !totals.Differ():
		d.say(fmt.Sprintf("No differences; %s the same.", display.Number(totals.Same)))
		return nil
	}
	d.say(fmt.Sprintf("%s added, %s removed, %s changed, %s the same.",
		display.Number(totals.Added), display.Number(totals.Removed), display.Number(totals.Changed), display.Number(totals.Same)))
	return errReported
}

func (d *differ) compare(ctx context.Context, sides [2]diff.Source) (diff.Totals, error) {
	out, write := bufio.NewWriter(d.stdout), (*diff.Change).AppendText
	if d.json {
		write = (*diff.Change).AppendJSON
	}
	totals, err := diff.Compare(ctx, sides[0], sides[1], diff.Options{MostDetails: int(d.limit)}, func(c *diff.Change) error {
		_, err := out.Write(write(c, out.AvailableBuffer()))
		return err
	})
	return totals, cmp.Or(err, out.Flush())
}
