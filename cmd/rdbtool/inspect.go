package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/cli/console"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
	"github.com/rdbtool/rdbtool/internal/inspect/report/page"
	"github.com/rdbtool/rdbtool/internal/inspect/report/screen"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	topOnScreen, topInFiles = 5, 25
	mostTop                 = 10_000
)

type inspector struct {
	*app
	read     *readFlags
	html     destFlags
	target   rdb.Target
	top      int
	prefixes *prefix.Rules
	groupBy  *regexp.Regexp
	against  []string
	failOn   []string
	asJSON   bool
}

func (a *app) inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect SOURCE...",
		Short: "Say what fills the memory, and what is about to go wrong",
		Long: `Report on the keys of the sources: their memory by database, type and prefix,
the largest, and when they expire. For an AOF, also its files, its commands and
each flush. Several sources, such as a cluster's shards, give one report.

With --against, show instead what has changed since an older source: keys and
memory by prefix and type, new and vanished prefixes, and the keys that grew most.

The report ends with findings, each with its cure. These are their IDs:
  ` + strings.Join(report.FindingIDs(), "\n  "),
		Example: `  rdbtool inspect /var/lib/redis
  rdbtool inspect today.rdb --against yesterday.rdb
  rdbtool inspect dump.rdb --group-by '^tenant:([0-9]+):'
  rdbtool inspect shard-*.rdb --html report.html
  rdbtool inspect dump.rdb --match 'user:*' --depth 6 --top 20
  rdbtool inspect dump.rdb --json --target valkey-9.1 | jq .memory_bytes
  rdbtool inspect appendonlydir --fail-on flush-in-log,big-key`,
		Args: takes("SOURCE..."),
	}
	i, flags := &inspector{app: a, read: a.addReadFlags(cmd), prefixes: addPrefixFlags(cmd, 4)}, cmd.Flags()
	flags.BoolVar(&i.asJSON, "json", false, "print the report as JSON")
	flags.StringVar(&i.html.Path, "html", "", "also write the report as one self-contained page, to `FILE`")
	flags.BoolVar(&i.html.Force, "force", false, "replace that file if it exists")
	flags.IntVar(&i.top, "top", 0, fmt.Sprintf("list the `N` largest keys (default %d, or %d in JSON and HTML)", topOnScreen, topInFiles))
	flags.StringArrayVar(&i.against, "against", nil, "show what has changed since this older `SOURCE` (repeatable, for shards)")
	parsedFlag(flags, &i.groupBy, "group-by", "add a row for each first capture of this `REGEXP` in the names of keys", parseGroupBy)
	targetFlag(flags, &i.target, "estimate the memory on this server and not the source's")
	listFlag(flags, &i.failOn, "fail-on", "exit 1 if there is a finding with one of these `IDS`, parted by commas", commaSeparated(parseFindingID))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case flags.Changed("top") && (i.top < 1 || i.top > mostTop):
			return usagef("--top takes a number from 1 to %d", mostTop)
		case flags.Changed("html") && (i.html.Path == "" || i.html.Path == dest.Stdout):
			return usagef("--html takes the name of a file")
		}
		for n, old := range i.against {
			i.against[n] = storage.SessionOf(cmd.Context()).PublicName(old)
		}
		return i.run(cmd.Context(), args)
	}
	return cmd
}

func parseGroupBy(text string) (*regexp.Regexp, error) {
	expression, err := regexp.Compile(text)
	if err == nil && expression.NumSubexp() == 0 {
		return nil, errors.New("put parentheses around the part that names the group, as in '^tenant:([0-9]+):'")
	}
	return expression, err
}

func parseFindingID(text string) (string, error) {
	id := strings.ToLower(text)
	if !slices.Contains(report.FindingIDs(), id) {
		return "", fmt.Errorf("%q is no finding: choose from %s", text, strings.Join(report.FindingIDs(), ", "))
	}
	return id, nil
}

func (i *inspector) run(ctx context.Context, paths []string) error {
	all, err := i.open(ctx, slices.Concat(paths, i.against), source.Options{ReportsHiddenRDB: true})
	if err != nil {
		return err
	}
	defer all.close()
	var pageFile *storage.Output
	if i.html.Path != "" {
		if pageFile, err = i.html.newFile(ctx, all); err != nil {
			return err
		}
	}
	r, err := inspect.Report(ctx, inspect.Side{Sources: all[:len(paths)], Load: i.read.loadShown},
		inspect.Side{Sources: all[len(paths):], Load: i.read.uncut().loadShown}, inspect.Options{
			Options:   report.Options{Top: cmp.Or(i.top, topInFiles), Prefixes: *i.prefixes, GroupBy: i.groupBy},
			Selection: i.read.selection, SkipExpired: i.read.skipExpired, Renames: i.read.replay.Renames,
			Target: i.target, Events: i.console.Events(), About: about,
		})
	if err != nil {
		return err
	}
	if pageFile != nil {
		if err := pageFile.WriteFile(ctx, func(w io.Writer) error { return page.Write(w, r) }, nil); err != nil {
			return err
		}
	}
	if i.asJSON {
		err = printJSON(i.stdout, r)
	} else {
		_, err = io.WriteString(i.stdout, screen.Draw(lipgloss.NewRenderer(i.stdout), r, cmp.Or(i.top, topOnScreen), console.Width(i.stdout)))
	}
	return cmp.Or(untilPipeCloses(err), r.FailOn(i.failOn))
}
