package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/rdb"
)

// compaction is one run of "aof rewrite".
type compaction struct {
	*app
	read            *readFlags
	out             *destFlags
	changes         convertFlags
	inPlace, asJSON bool
}

func (a *app) aofRewriteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rewrite SOURCE (-o DEST | --in-place)",
		Short: "Compact an AOF, with no server",
		Long: `Write the data that an AOF holds as a new AOF with no history: an RDB, or the
fewest commands that make the same data. Expired keys are left out. Commands of
modules that cannot be replayed exactly are kept, for a server that has the modules.

A rescue needs the history that this removes, so --in-place keeps the original
beside the result. It refuses while a server is using the AOF.`,
		Example: `  rdbtool aof rewrite appendonlydir -o compact/
  rdbtool aof rewrite appendonlydir --base commands -o compact.aof
  rdbtool aof rewrite /var/lib/redis --in-place`,
		Args: takes("SOURCE"),
	}
	c := &compaction{app: a, read: a.addReadFlags(cmd), out: a.addDestFlags(cmd)}
	c.changes.addTarget(cmd)
	choiceFlag(cmd.Flags(), &c.out.Base, "base", "the `FORM` of the data: commands or rdb (default: commands in a file; in a directory, as in the source)", dest.CommandBase, dest.RDBBase)
	cmd.Flags().BoolVar(&c.inPlace, "in-place", false, "replace the AOF, and keep the original beside it")
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print the sizes before and after as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := c.checkFlags(cmd); err != nil {
			return err
		}
		release, err := claimIf(cmd.Context(), c.inPlace, args[0])
		if err != nil {
			return err
		}
		defer release()
		return c.run(cmd.Context(), args[0])
	}
	return cmd
}

func (c *compaction) checkFlags(cmd *cobra.Command) error {
	if c.inPlace {
		for _, name := range []string{"output", "to", "force", "appendfilename"} {
			if cmd.Flags().Changed(name) {
				return usagef("--%s describes a DEST, and --in-place has none: give one or the other", name)
			}
		}
		if !c.read.selection.IsZero() || cmd.Flags().Changed("until") || cmd.Flags().Changed("before") {
			return usagef("--in-place never removes keys or commands: to write a part of the AOF, use -o DEST")
		}
		return nil
	}
	if c.out.Path == "" {
		return usagef("give -o DEST or --in-place")
	}
	if err := c.out.checkName(); err != nil {
		return err
	}
	switch form, _ := dest.FormOf(c.out.Path, c.out.Form); {
	case form == dest.RDB && c.out.Base == dest.CommandBase:
		return usagef("an RDB cannot hold commands: for --base commands, write x.aof or a directory")
	case c.asJSON && c.out.Path == dest.Stdout:
		return usagef("--json and -o - cannot share standard output")
	}
	return nil
}

func (c *compaction) run(ctx context.Context, path string) error {
	options := c.changes.with(c.read)
	looksFirst := c.out.Path == dest.Stdout && options.Target != rdb.Target{}
	all, err := c.open(ctx, []string{path}, source.Options{NeedAllFiles: true, Rereads: looksFirst})
	if err != nil {
		return err
	}
	defer all.close()
	src := all[0]
	var d *dest.Dest
	if c.inPlace {
		d, err = dest.InPlace(src, c.out.Options)
	} else {
		d, err = c.out.newDest(ctx, all)
	}
	if err != nil {
		return err
	}
	data, err := c.read.loadFor(ctx, d.Shape(), options, src)
	if err != nil {
		return err
	}
	stream, err := d.Convert(ctx, data, options)
	if err != nil {
		return about(src, err)
	}
	sizes := d.Compaction(data[0], stream)
	c.say(fmt.Sprintf("Before: %v.", sizes.Before), fmt.Sprintf("After:  %v.", sizes.After))
	c.say(d.Summary(stream)...)
	if !c.asJSON {
		return nil
	}
	return printJSON(c.stdout, sizes)
}
