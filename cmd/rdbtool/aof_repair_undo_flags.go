package main

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/repair/rescue"
	"github.com/rdbtool/rdbtool/rewrite"
)

// undoFlags are the flags of "aof repair" that bring keys back.
type undoFlags struct {
	*repairFlags
	changes convertFlags

	options         rewrite.UndoOptions
	deletes, writes bool
	// chosen has the span of the deletes too.
	chosen rewrite.Writes
	from   string

	url        string
	connection *connectionFlags
	live       rescue.Live
	// own has the flags that mean nothing unless something is undone.
	own *pflag.FlagSet
}

func addUndoFlags(cmd *cobra.Command, shared *repairFlags) *undoFlags {
	// The shared helpers add their flags to a command, so a stand-in collects them.
	collector := new(cobra.Command)
	f, read := &undoFlags{repairFlags: shared, own: collector.Flags()}, shared.read
	whole := func(text string) ([][]byte, error) { return [][]byte{[]byte(text)}, nil }
	f.own.Func("since", "undo the deletes or writes from this `TIME|N` on, N being a number in \"aof log\"", f.parseSince)
	f.own.Func("before", "undo only those before this `TIME|N`, and so none of that second", f.parseBefore)
	parsedFlag(f.own, &f.chosen.Until, "until", "undo only those up to this `TIME`, that second included", f.app.parseTime)
	f.own.StringSliceVar(&f.chosen.Commands, "command", nil, "undo only the writes of this `COMMAND`, in whatever form a server logs it (repeatable)")
	listFlag(f.own, &f.chosen.Fields, "field", "undo only the writes to this hash `FIELD`, or member of a set or sorted set (repeatable)", whole)
	f.own.StringVar(&f.from, "from", "", "take the data before the flush from this `BACKUP`")
	parsedFlag(f.own, &f.options.OnConflict, "on-conflict", "`HOW` to settle a key written on both sides: merge (the default), new, old or fail", parseConflictPolicy)
	listFlag(f.own, &f.options.RenumberIDs, "renumber", "in the keys that match this `GLOB`, give new IDs to old objects whose IDs were used again (repeatable)", whole)
	adjustments := new(cobra.Command)
	f.changes.addAdjustments(adjustments)
	for name, usage := range map[string]string{
		"map-db":        "bring the lost keys of a database back whole, in another: `FROM=TO` (repeatable)",
		"rename-prefix": "bring the lost keys that start with OLD back whole, under other names: `OLD=NEW` (repeatable)",
	} {
		f.own.Var(adjustments.Flags().Lookup(name).Value, name, usage)
	}
	f.own.BoolVar(&f.options.Redeliver, "redeliver", false, "append, under new IDs, the old entries of a stream that a consumer group would never get")
	f.own.BoolVar(&f.options.OnlyRestored, "only-restored", false, "write just the keys that come back untouched, for \"rdbtool restore\"")
	f.own.StringVar(&f.url, "apply", "", "merge the result into the running server at this `URL`, and write no DEST")
	f.own.StringVar(&f.live.SaveIn, "save-in", ".", "with --apply, save the conflicts and the new IDs in this `DIR`")
	f.own.BoolVar(&f.live.AllowEviction, "allow-eviction", false, "with --apply, go on even if the server evicts keys")
	f.connection = addNetworkFlags(f.own, "")
	read.addSelection(collector)
	cmd.PostRun = collector.PostRun
	f.changes.addTarget(collector)

	flags := cmd.Flags()
	flags.AddFlagSet(f.own)
	// With an empty name for its value, the help shows --undo-flush[=N], and no space that would not work.
	parsedFlag(flags, &f.options.Flush, "undo-flush", "``undo the only flush, or the one at command N, the \"last\", \"all\", or one \"earlier\" than the AOF", parseFlushChoice)
	flags.Lookup("undo-flush").NoOptDefVal = "N"
	flags.BoolVar(&f.deletes, "undo-deletes", false, "undo DEL and UNLINK; needs --since")
	flags.BoolVar(&f.writes, "undo-writes", false, "take back chosen writes, and keep the effect of all others; needs --since")
	read.addReplay(cmd)
	f.connection.options.Renames = read.replay.Renames
	read.addExpiry(cmd)
	read.addAllowLoss(cmd)
	return f
}

func (f *undoFlags) undoOptions() rewrite.UndoOptions {
	o, replay := f.options, f.read.replay
	o.Renames, o.MaxData, o.ScriptLimit, o.AllowLoss = replay.Renames, replay.MaxData, replay.ScriptLimit, replay.AllowLoss
	o.Modules = replay.Modules
	if f.deletes {
		o.Deletes = &f.chosen.Span
	} else if f.writes {
		o.Writes = &f.chosen
	}
	// These move what comes back, and no other key of the result.
	moves := &f.changes.options
	for _, prefix := range moves.Prefixes {
		f.options.RenamePrefixes = append(f.options.RenamePrefixes, rewrite.Prefix(prefix))
	}
	o.MapDB, o.RenamePrefixes, moves.MapDB, moves.Prefixes = moves.MapDB, f.options.RenamePrefixes, nil, nil
	return o
}

func parseFlushChoice(text string) (rewrite.FlushChoice, error) {
	named := map[string]rewrite.FlushChoice{"n": rewrite.OnlyFlush, "only": rewrite.OnlyFlush, "last": rewrite.LastFlush, "all": rewrite.AllFlushes, "earlier": rewrite.EarlierFlush}
	if choice, ok := named[strings.ToLower(text)]; ok {
		return choice, nil
	}
	n, err := parseCommandNumber(text)
	if err != nil {
		return 0, errors.New("give last, all, or a flush's number as \"rdbtool aof log\" shows it")
	}
	return rewrite.FlushChoice(n), nil
}

func parseConflictPolicy(text string) (rewrite.ConflictPolicy, error) {
	named := map[string]rewrite.ConflictPolicy{"merge": rewrite.Merge, "new": rewrite.KeepNew, "old": rewrite.KeepOld, "fail": rewrite.Fail}
	policy, ok := named[strings.ToLower(text)]
	if !ok {
		return 0, errors.New("choose from merge, new, old, fail")
	}
	return policy, nil
}

func (f *undoFlags) parseSince(text string) (err error) {
	f.chosen.First, f.chosen.Since, err = f.app.parseMoment(text)
	return err
}

func (f *undoFlags) parseBefore(text string) (err error) {
	var t time.Time
	if f.chosen.Before, t, err = f.app.parseMoment(text); !t.IsZero() {
		f.chosen.Until = t.Add(-time.Second)
	}
	return err
}

func (f *undoFlags) wanted() bool { return f.options.Flush != rewrite.NoFlush || f.deletes || f.writes }

// takesSource checks the arguments, and the flags that depend on each other.
func (f *undoFlags) takesSource(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		if _, err := parseFlushChoice(arg); err == nil && len(args) > 1 && f.options.Flush == rewrite.OnlyFlush {
			return usagef("the choice of a flush follows an equals sign, not a space: --undo-flush=%s", arg)
		}
	}
	given := func(names ...string) bool { return slices.ContainsFunc(names, cmd.Flags().Changed) }
	flush, hasSpan, picksSide := f.options.Flush != rewrite.NoFlush, f.deletes || f.writes, f.options.OnConflict == rewrite.KeepNew || f.options.OnConflict == rewrite.KeepOld
	for _, rule := range []struct {
		broken bool
		text   string
	}{
		{f.writes && (flush || f.deletes), "--undo-writes goes with no other undo: run one after the other"},
		{hasSpan && !given("since"), "this undo needs --since, with a time or the number of its first command in \"rdbtool aof log\""},
		{!hasSpan && given("since"), "--since needs --undo-deletes or --undo-writes"},
		{!hasSpan && given("until", "before"), "here --until and --before only end the span of --undo-deletes or --undo-writes; for the data as it was at some moment, use rdbtool convert"},
		{given("until") && given("before"), "give --until or --before, not both"},
		{!f.writes && given("command", "field"), "--command and --field need --undo-writes"},
		{f.writes && given("renumber", "map-db", "rename-prefix", "only-restored"), "--undo-writes changes keys where they are, and takes none of --renumber, --map-db, --rename-prefix and --only-restored"},
		{given("from") && (!flush || f.from == ""), "--from needs --undo-flush and a backup"},
		{f.options.Flush == rewrite.EarlierFlush && f.from == "", "--undo-flush=earlier needs --from and a backup"},
		{given("renumber") && picksSide, "--renumber merges the counter and the lists of IDs, so --on-conflict cannot be new or old"},
		{given("apply") && f.url == "", "--apply needs the URL of a server"},
		{given("apply") && given("output", "in-place", "only-restored", "target"), "--apply writes into the server, and takes none of -o, --in-place, --only-restored and --target"},
		{!given("apply") && given("save-in", "allow-eviction", "cacert", "cert", "key", "sni", "insecure", "map-address"), "--save-in, --allow-eviction and the flags of a connection, such as --key, need --apply; to choose keys, give --match"},
		{f.inPlace && f.options.OnlyRestored, "--only-restored would leave the AOF without its other keys: use -o DEST"},
		{f.wanted() && f.out.Path == dest.Stdout, "a rescue is read back before it is published, so DEST cannot be standard output"},
	} {
		if rule.broken {
			return usageError{errors.New(rule.text)}
		}
	}
	var idle error
	f.own.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !f.wanted() {
			idle = usagef("--%s needs --undo-flush, --undo-deletes or --undo-writes: a repair keeps every good command as it is", flag.Name)
		}
	})
	return cmp.Or(idle, takes("SOURCE...")(cmd, args))
}
