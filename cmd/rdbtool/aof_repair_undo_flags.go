package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdbtool/rdbtool/rewrite"
)

// undoFlags are the flags of "aof repair" that bring keys back.
type undoFlags struct {
	*repairFlags
	changes convertFlags

	options rewrite.UndoOptions
	deletes bool
	span    rewrite.Span
	from    string
	// own has the flags that mean nothing unless something is undone.
	own *pflag.FlagSet
}

func addUndoFlags(cmd *cobra.Command, shared *repairFlags) *undoFlags {
	// The shared helpers add their flags to a command, so a stand-in collects them.
	collector := new(cobra.Command)
	f, read := &undoFlags{repairFlags: shared, own: collector.Flags()}, shared.read
	f.own.Func("since", "undo the deletes from this `TIME|N` on, N being a number in \"aof log\"", f.parseSince)
	parsedFlag(f.own, &f.span.Until, "until", "undo no delete after this `TIME`", f.app.parseTime)
	parsedFlag(f.own, &f.span.Before, "before", "undo only the deletes before command `N`", parseCommandNumber)
	f.own.StringVar(&f.from, "from", "", "take the data before the flush from this `SNAPSHOT`")
	parsedFlag(f.own, &f.options.OnConflict, "on-conflict", "`HOW` to settle a key written on both sides: merge (the default), new, old or fail", parseConflictPolicy)
	f.own.BoolVar(&f.options.OnlyRestored, "only-restored", false, "write just the keys that come back untouched, for \"rdbtool restore\"")
	read.addSelection(collector)
	f.changes.addTarget(collector)

	flags := cmd.Flags()
	flags.AddFlagSet(f.own)
	parsedFlag(flags, &f.options.Flush, "undo-flush", "undo the only flush, or with = the one at command `N`, the \"last\", \"all\", or one \"earlier\" than the log", parseFlushChoice)
	flags.Lookup("undo-flush").NoOptDefVal = "only"
	flags.BoolVar(&f.deletes, "undo-deletes", false, "undo DEL and UNLINK; needs --since")
	read.addReplay(cmd)
	read.addExpiry(cmd)
	read.addAllowLoss(cmd)
	return f
}

func parseFlushChoice(text string) (rewrite.FlushChoice, error) {
	named := map[string]rewrite.FlushChoice{"only": rewrite.OnlyFlush, "last": rewrite.LastFlush, "all": rewrite.AllFlushes, "earlier": rewrite.EarlierFlush}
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
	if _, notNumber := strconv.ParseInt(text, 10, 64); notNumber == nil {
		f.span.First, err = parseCommandNumber(text)
	} else {
		f.span.Since, err = f.app.parseTime(text)
	}
	return err
}

func (f *undoFlags) wanted() bool { return f.options.Flush != rewrite.NoFlush || f.deletes }

// takesSource checks the arguments, and the flags that depend on each other.
func (f *undoFlags) takesSource(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		if _, err := parseFlushChoice(arg); err == nil && len(args) > 1 && f.options.Flush == rewrite.OnlyFlush {
			return usagef("the choice of a flush follows an equals sign, not a space: --undo-flush=%s", arg)
		}
	}
	given := cmd.Flags().Changed
	switch {
	case f.deletes && !given("since"):
		return usagef("--undo-deletes needs --since, with a time or the number of the first delete in \"rdbtool aof log\"")
	case !f.deletes && given("since"):
		return usagef("--since needs --undo-deletes")
	case !f.deletes && (given("until") || given("before")):
		return usagef("here --until and --before only end the span of --undo-deletes; for the data as it was at some moment, use rdbtool convert")
	case given("from") && (f.options.Flush == rewrite.NoFlush || f.from == ""):
		return usagef("--from needs --undo-flush and a snapshot")
	}
	var idle error
	f.own.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !f.wanted() {
			idle = usagef("--%s needs --undo-flush or --undo-deletes: mending keeps every good command as it is", flag.Name)
		}
	})
	if idle != nil {
		return idle
	}
	return takes("SOURCE")(cmd, args)
}
