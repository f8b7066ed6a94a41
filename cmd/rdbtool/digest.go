package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/digest"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/duplicate"
	"github.com/rdbtool/rdbtool/rdb"
)

type digester struct {
	*app
	read    *readFlags
	target  rdb.Target
	maxGaps uint64
	json    bool
}

func (a *app) digestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "digest SOURCE...",
		Short: "Print the digest that a server gives for the same data",
		Long: `Print what DEBUG DIGEST answers on a server that holds the data: Redis 7.2 or
later, or Valkey. It does not depend on the order or encoding of keys. Several
sources are shards, and count as if one server held them all.

Like the server's, it does not cover the time of a TTL, consumer groups or
functions. To compare those too, use "rdbtool diff".

Expired keys count unless you give --skip-expired.`,
		Example: `  rdbtool digest dump.rdb --skip-expired; redis-cli DEBUG DIGEST
  rdbtool digest appendonlydir --before 1042
  rdbtool digest dump.rdb --target valkey-9.0`,
		Args: takes("SOURCE..."),
	}
	d := &digester{app: a, read: a.addReadFlags(cmd)}
	targetFlag(cmd.Flags(), &d.target, "answer as this server, not as the one that wrote the source")
	cmd.Flags().Uint64Var(&d.maxGaps, "max-array-gaps", digest.DefaultMaxGaps, "hash up to `N` unused indexes of arrays")
	cmd.Flags().BoolVar(&d.json, "json", false, "print a JSON object")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return d.run(cmd.Context(), args) }
	return cmd
}

func (d *digester) run(ctx context.Context, paths []string) error {
	if release.Of(d.target).Lacks(release.ShortScores) {
		return usagef("the digest is that of release 7.2 and later; %v formats scores in another way", d.target)
	}
	all, err := d.open(ctx, paths, source.Options{Rereads: len(paths) > 1})
	if err != nil {
		return err
	}
	defer all.close()
	src, err := source.Join(all)
	if err != nil {
		return err
	}
	data, err := d.read.loadShown(ctx, src)
	if err != nil {
		return about(src.Blamed(err), err)
	}
	sum := digest.New(digest.Options{Fork: cmp.Or(d.target, data.Target).Fork(), MaxGaps: d.maxGaps, Now: data.Now})
	// Two equal keys would cancel out.
	run := func(sink pipeline.Sink) error { return d.read.show(ctx, data, sink) }
	if err := duplicate.Refuse(ctx, data.Path, data.Rereadable(), run, sum); err != nil {
		return about(src.Blamed(err), err)
	}
	if n := sum.Expired(); n > 0 {
		d.say(fmt.Sprintf("This includes %s, which a server drops. To leave them out, add --skip-expired.", display.Count(n, "expired key")))
	}
	if d.json {
		return printJSON(d.stdout, struct {
			Digest  string `json:"digest"`
			Expired int64  `json:"expired"`
		}{sum.Sum().String(), sum.Expired()})
	}
	_, err = fmt.Fprintln(d.stdout, sum.Sum())
	return err
}
