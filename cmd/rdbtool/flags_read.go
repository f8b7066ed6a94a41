package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/glob"
	"github.com/rdbtool/rdbtool/internal/base/keyname"
	"github.com/rdbtool/rdbtool/internal/base/units"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// readFlags are those of every command that reads entries. A command takes all
// of them with addReadFlags, or the groups that apply to it.
type readFlags struct {
	app       *app
	selection selection.Selection
	replay    rewrite.Options

	now                      time.Time
	nowIsSource              bool
	skipExpired, keepExpired bool
}

func (a *app) addReadFlags(cmd *cobra.Command) *readFlags {
	f := &readFlags{app: a}
	f.addSelection(cmd)
	f.addCuts(cmd)
	f.addReplay(cmd)
	f.addExpiry(cmd)
	f.addAllowLoss(cmd)
	return f
}

func (f *readFlags) addSelection(cmd *cobra.Command) {
	flags, s := cmd.Flags(), &f.selection
	f.addNames(cmd)
	listFlag(flags, &s.Types, "type", "only keys of this `TYPE`: string, list, set, zset, hash, stream, array, module", commaSeparated(parseType))
	parsedFlag(flags, &s.MinSize, "min-size", "only values that hold at least this `SIZE` of text, such as 10KB", units.Size)
	choiceFlag(flags, &s.TTL, "ttl", "only keys whose `TTL` is: none, any or expired", selection.NoTTL, selection.AnyTTL, selection.ExpiredTTL)
}

// addNames adds the part of the selection that needs no value.
func (f *readFlags) addNames(cmd *cobra.Command) {
	flags, s := cmd.Flags(), &f.selection
	addTo := func(set *glob.Set) func(string) error {
		return func(pattern string) error {
			for _, meant := range keyname.Globs(pattern) {
				set.Add(string(meant))
			}
			return nil
		}
	}
	listFlag(flags, &s.DBs, "db", "only database `N` (repeatable)", commaSeparated(parseDB))
	flags.Func("match", "only keys that match this `GLOB`, as in SCAN (repeatable)", addTo(&s.Match))
	flags.Func("exclude", "leave out keys that match this `GLOB` (repeatable)", addTo(&s.Exclude))
	f.addKeysFrom(cmd)
	parsedFlag(flags, &s.Regex, "regex", "only keys in which this `REGEXP` finds a match", regexp.Compile)
}

func parseDB(text string) (int, error) {
	db, err := strconv.Atoi(text)
	if err != nil || db < 0 || db > rdb.MaxDB {
		return 0, fmt.Errorf("%q is not a database number from 0 to %d", text, rdb.MaxDB)
	}
	return db, nil
}

func parseType(text string) (rdb.Type, error) {
	t, ok := rdb.ParseType(strings.ToLower(text))
	if !ok {
		return 0, errors.New("choose from string, list, set, zset, hash, stream, array, module")
	}
	return t, nil
}

func (f *readFlags) addRenames(cmd *cobra.Command) {
	f.replay.Renames = renameFlag(cmd.Flags(), "rename-command")
}

func (f *readFlags) addReplay(cmd *cobra.Command) {
	f.replay.LoadedAt = time.Now() // once, for all sources
	f.addRenames(cmd)
	addMaxMemory(cmd)
	parsedFlag(cmd.Flags(), &f.replay.MaxData, "max-data", "let an AOF's padding and copying commands build this `SIZE` of data", units.Size)
	cmd.Flags().Int64Var(&f.replay.ScriptLimit, "script-limit", 0, "let each logged script take this many `STEPS` (default 100 million)")
	choiceFlag(cmd.Flags(), &f.replay.Modules.JSON, "json-module", "the `MODULE` that wrote an AOF's JSON commands: redisjson-2, redisjson-8 or valkey-json (default: by its base file)",
		rewrite.RedisJSON2, rewrite.RedisJSON8, rewrite.ValkeyJSON)
	cmd.Flags().BoolVar(&f.replay.Modules.Defaults, "module-defaults", false, "the Bloom and time series modules that wrote an AOF had their standard settings")
	cmd.Flags().BoolVar(&f.replay.Modules.NoDefaults, "no-module-defaults", false, "do not assume those settings even for the size of a filter")
	cmd.MarkFlagsMutuallyExclusive("module-defaults", "no-module-defaults")
}

func (f *readFlags) addExpiry(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Func("now", "judge expiry at this `TIME`, or when the \"source\" was written (default: the present)", func(text string) (err error) {
		if f.nowIsSource = strings.EqualFold(text, "source"); !f.nowIsSource {
			f.now, err = f.app.parseTime(text)
			f.replay.Now = f.now
		}
		return err
	})
	flags.BoolVar(&f.skipExpired, "skip-expired", false, "leave out expired keys (the default when writing for a server)")
	flags.BoolVar(&f.keepExpired, "keep-expired", false, "keep expired keys (the default when showing data)")
	cmd.MarkFlagsMutuallyExclusive("skip-expired", "keep-expired")
}

func (f *readFlags) addAllowLoss(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.replay.AllowLoss, "allow-loss", false, "go on without data that cannot be replayed or expressed, and count it")
}

// nowFor returns the moment at which expiry is judged, for a source written at the given time.
func (f *readFlags) nowFor(path string, writtenAt time.Time) (time.Time, error) {
	switch {
	case !f.nowIsSource:
		f.settleNow()
		return f.now, nil
	case writtenAt.IsZero():
		return writtenAt, &source.Error{Path: path, Err: errors.New("it does not say when it was written: give --now a time")}
	}
	return writtenAt, nil
}

// settleNow fixes that moment once, for all sources.
func (f *readFlags) settleNow() { f.now = cmp.Or(f.now, f.replay.Until, time.Now()) }

// sources are the open SOURCE arguments of a command.
type sources []*source.Source

// open opens every path. The caller closes the result.
func (a *app) open(ctx context.Context, paths []string, options source.Options) (sources, error) {
	if i := slices.Index(paths, source.Stdin); i >= 0 && slices.Contains(paths[i+1:], source.Stdin) {
		return nil, usagef("standard input can be given only once")
	}
	options.Stdin, options.Events = a.stdin, a.console.Events()
	var err error
	if options.CopyServer, err = a.serverReader(paths); err != nil {
		return nil, err
	}
	var all sources
	for _, path := range paths {
		options.MeansAOF = ctx.Value(aofSource{}) == path
		src, err := source.Open(ctx, path, options)
		if err != nil {
			all.close()
			return nil, sourceError{error: err, paths: []string{source.PublicName(path)}}
		}
		all = append(all, src)
	}
	return all, nil
}

// openOne is open for one path.
func (a *app) openOne(ctx context.Context, path string, options source.Options) (*source.Source, error) {
	all, err := a.open(ctx, []string{path}, options)
	if err != nil {
		return nil, err
	}
	return all[0], nil
}

func (all sources) close() {
	for _, src := range all {
		src.Close()
	}
}

// about is like the function of that name, if there is only one source to blame.
func (all sources) about(err error) error {
	if len(all) == 1 {
		return about(all[0], err)
	}
	return err
}

// load makes the entries of each source ready, for a command that writes them.
func (f *readFlags) load(ctx context.Context, all ...*source.Source) ([]*source.Data, error) {
	data := make([]*source.Data, len(all))
	for i, src := range all {
		d, err := src.Load(ctx, f.replay)
		if err != nil {
			return nil, about(src, err)
		}
		now, err := f.nowFor(src.Path, d.WrittenAt())
		if err != nil {
			return nil, err
		}
		data[i], d.Now = d, now.UnixMilli()
	}
	return data, nil
}

// loadFor is load for a conversion. Where the output can keep module commands, those that depend on a module's settings are left to it.
func (f *readFlags) loadFor(ctx context.Context, shape convert.Shape, options convert.Options, all ...*source.Source) ([]*source.Data, error) {
	if convert.KeepsModuleCommands(options, shape, len(all)) {
		f.replay.Modules.NoDefaults = true
	}
	return f.load(ctx, all...)
}

// loadShown is load for a command that shows keys.
func (f *readFlags) loadShown(ctx context.Context, src *source.Source) (*source.Data, error) {
	data, _, err := f.loadShownWhole(ctx, src)
	return data, err
}

// loadShownWhole is loadShown for a command whose result includes the search indexes. It names the commands whose effect those lack.
func (f *readFlags) loadShownWhole(ctx context.Context, src *source.Source) (_ *source.Data, unreplayed []string, err error) {
	data, err := f.load(ctx, src)
	if err != nil {
		return nil, nil, err
	}
	return data[0].ForShowing(&f.selection, f.replay.AllowLoss)
}

// show sends the selected entries of d to sink.
func (f *readFlags) show(ctx context.Context, d *source.Data, sink pipeline.Sink) error {
	return about(d.Source, d.Run(ctx, f.selection.Shown(d.Now, f.skipExpired, sink)))
}

// addPrefixFlags adds the flags that say how keys are grouped.
func addPrefixFlags(cmd *cobra.Command, depth int) *prefix.Rules {
	rules, flags := &prefix.Rules{Depth: depth}, cmd.Flags()
	parsedFlag(flags, &rules.Depth, "depth", fmt.Sprintf("group keys by their first `N` parts (default %d)", depth), between(1, 16, "give a number from 1 to 16"))
	parsedFlag(flags, &rules.Separator, "separator", "split keys at this `TEXT` (default: a colon, or else the first of / | . # _ -)", func(text string) ([]byte, error) {
		return []byte(text), nil
	})
	return rules
}
