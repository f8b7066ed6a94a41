package main

import (
	"context"
	"fmt"

	"github.com/charmbracelet/lipgloss"
	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/cli/console"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/grep"
)

func (a *app) grepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "grep PATTERN SOURCE...",
		Short: "Find text in values, fields and members",
		Long: `Print the database, key and place of each value, field or member that holds
PATTERN, a regular expression, with a snippet. Exit 1 if there is none. To pick
keys by name, use --match or --regex.

It searches raw bytes, so pickles and Java objects match. It also looks inside
gzip, zlib, zstd, LZ4, base64 and the escapes of JSON. A value that is damaged,
or expands to more than 64 MiB, is counted, and makes the exit code 1 unless you
give --allow-loss.`,
		Example: `  rdbtool grep -iF ann@example.com dump.rdb
  rdbtool grep 'order-[0-9]{6}' shard-*.rdb --type hash --json
  rdbtool grep -lF ann@example.com dump.rdb > keys.txt`,
		Args: takes("PATTERN", "SOURCE..."),
	}
	var (
		read, flags       = a.addReadFlags(cmd), cmd.Flags()
		search            grep.Search
		fixed, ignoreCase bool
	)
	flags.BoolVarP(&ignoreCase, "ignore-case", "i", false, "match capitals and small letters alike")
	flags.BoolVarP(&fixed, "fixed-strings", "F", false, "PATTERN is plain text")
	flags.BoolVarP(&search.Style.NamesOnly, "keys-with-matches", "l", false, "print only the name of each key, as --keys-from reads it")
	flags.BoolVarP(&search.Style.Silent, "count", "c", false, "print only the number of places that match, or with -l of keys")
	flags.BoolVar(&search.Style.JSON, "json", false, "print one JSON object for each match")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if search.Pattern, err = grep.Compile(args[0], fixed, ignoreCase); err != nil {
			return usagef("%w; for plain text, add -F", err)
		}
		return untilPipeCloses(a.grep(cmd.Context(), &search, read, args[1:]))
	}
	return cmd
}

func (a *app) grep(ctx context.Context, search *grep.Search, read *readFlags, paths []string) error {
	const narrowContext, besideContext = 20, 70
	if !search.Style.Silent {
		a.streamResults()
	}
	width := console.Width(a.stdout)
	search.Style.Context = max((width-besideContext)/2, narrowContext)
	if width > 0 {
		style := lipgloss.NewRenderer(a.stdout).NewStyle()
		search.Style.Key, search.Style.Match = style.Foreground(lipgloss.Color("32")).Render, style.Foreground(lipgloss.Color("166")).Bold(true).Render
	}
	err := a.searchAll(ctx, search, read, paths)
	switch {
	case err != nil && search.Style.JSON:
		_ = jsonl.WriteFailure(a.stdout, err) // the first error matters more
	case err == nil && search.Style.Silent:
		_, err = fmt.Fprintln(a.stdout, search.Matches)
	}
	if cut := search.CutShort; err == nil && cut.Count > 0 {
		a.say(fmt.Sprintf("Searched %s up to where the data inside breaks off, the first in the key %q: %v.", display.Count(cut.Count, "value"), cut.Key, cut.Err))
	}
	if first := search.Unopened; err == nil && first.Count > 0 {
		unopened := fmt.Sprintf("%s could not be opened and searched in full, the first in the key %q: %v", display.Count(first.Count, "value"), first.Key, first.Err)
		if !read.replay.AllowLoss {
			return fault.Dataf("%s\nTo accept that matches may be missing, add --allow-loss.", unopened)
		}
		a.say(unopened + ".")
	}
	if err == nil && search.Matches == 0 {
		return errReported
	}
	return err
}

func (a *app) searchAll(ctx context.Context, search *grep.Search, read *readFlags, paths []string) error {
	all, err := a.open(ctx, paths, source.Options{})
	if err != nil {
		return err
	}
	defer all.close()
	for _, src := range all {
		data, err := read.loadShown(ctx, src)
		if err != nil {
			return err
		}
		name := ""
		if len(all) > 1 {
			name = src.Path
		}
		if err := read.show(ctx, data, search.Sink(a.stdout, name)); err != nil {
			return err
		}
	}
	return nil
}
