package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/backup"
	"github.com/rdbtool/rdbtool/internal/convert"
	"github.com/rdbtool/rdbtool/internal/diff"
	"github.com/rdbtool/rdbtool/internal/jsonl"
	"github.com/rdbtool/rdbtool/internal/live"
	"github.com/rdbtool/rdbtool/internal/mend"
	"github.com/rdbtool/rdbtool/internal/restore"
	"github.com/rdbtool/rdbtool/internal/source"
	"github.com/rdbtool/rdbtool/internal/split"
	"github.com/rdbtool/rdbtool/internal/term"
	"github.com/rdbtool/rdbtool/internal/twice"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

const (
	exitData        = 1 // the data stands in the way
	exitTrouble     = 2 // wrong usage, or an I/O failure
	exitInterrupted = 130
)

// errReported exits 1 with no further word, when the output has said why.
var errReported = errors.New("see the report")

// A usageError is a wrong command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// flagError names an unknown short flag alone: what clings to it may be a password, as in redis-cli's -aSECRET.
func flagError(_ *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		return usagef("unknown flag: -%s", unknown.GetSpecifiedName())
	}
	return usageError{err}
}

// A dataError exits 1 whatever its cause.
type dataError struct{ error }

func (e dataError) Unwrap() error { return e.error }

// A sourceError remembers which source was being read, for the command to try next.
type sourceError struct {
	error
	path  string
	isLog bool
}

func (e sourceError) Unwrap() error { return e.error }

// about marks an error, which may be nil, as met while reading src.
func about(src *source.Source, err error) error {
	if err == nil {
		return nil
	}
	return sourceError{err, src.Path, src.Kind == source.Log}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func isLogDamage(err error) bool {
	return is[*aof.FormatError](err) || is[*aof.TornError](err) || errors.Is(err, aof.ErrNoManifest)
}

func standsInTheWay(err error) bool {
	for _, found := range []bool{
		is[dataError](err), errors.Is(err, errReported), is[*source.Error](err),
		is[*rdb.FormatError](err), is[*rdb.UnsupportedError](err), is[*rdb.LossError](err),
		isLogDamage(err), errors.Is(err, mend.ErrUnmendable),
		is[*rewrite.CommandError](err), is[*rewrite.CutError](err), is[*rewrite.ModuleError](err),
		is[*rewrite.UndoError](err), is[*rewrite.ConflictError](err),
		is[*split.DatabaseError](err), is[*split.SlotError](err),
		is[*jsonl.LineError](err), is[*diff.RepeatError](err),
		is[*twice.Error](err), is[*convert.ConflictError](err), errors.Is(err, convert.ErrNoCommonTarget),
		errors.Is(err, backup.ErrWouldCount), errors.Is(err, backup.ErrResharding),
		is[*restore.RefusalError](err), is[*restore.ConflictError](err), is[*restore.WriteError](err), is[*restore.EvictionError](err),
	} {
		if found {
			return true
		}
	}
	return false
}

// report prints an error with what to try next, and returns the exit code.
func (a *app) report(ctx context.Context, cmd *cobra.Command, err error) int {
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		a.say("rdbtool: interrupted")
		return exitInterrupted
	case errors.Is(err, errReported):
		return exitData
	case isClosedPipe(err):
		return exitTrouble
	}
	a.say("rdbtool: " + live.Redact(err.Error(), a.args))
	if next := nextStep(cmd, err); next != "" {
		a.say(next)
	}
	if standsInTheWay(err) {
		return exitData
	}
	return exitTrouble
}

// isClosedPipe reports whether the reader of standard output has left, as head does.
func isClosedPipe(err error) bool {
	return errors.Is(err, syscall.EPIPE) && strings.Contains(err.Error(), "/dev/stdout")
}

// untilPipeCloses is for commands whose output is all that they do: a reader that has seen enough is no failure.
func untilPipeCloses(err error) error {
	if isClosedPipe(err) {
		return nil
	}
	return err
}

func nextStep(cmd *cobra.Command, err error) string {
	path, isLog := "SOURCE", false
	if damaged, ok := errors.AsType[*source.Error](err); ok {
		path = term.Path(damaged.Path)
	}
	if src, ok := errors.AsType[sourceError](err); ok {
		path, isLog = term.Path(src.path), src.isLog
	}
	if next := nextRestoreStep(err); next != "" {
		return next
	}
	has := func(flag string) bool { return cmd.Flags().Lookup(flag) != nil }
	switch {
	case is[usageError](err):
		return fmt.Sprintf("See: %s --help", cmd.CommandPath())
	case errors.Is(err, backup.ErrForbidden):
		return "For a copy without replication, though not of a single moment, use --scan (and no --follow)."
	case errors.Is(err, backup.ErrWouldCount):
		return "Follow one of its replicas instead, or accept that with --count-as-replica."
	case cmd.Name() == "backup": // it has no source to mend
	case errors.Is(err, rdb.ErrCommandsFollow):
		return "Save it as a plain file, and give its path."
	case cmd.Name() == "repair" || cmd.Name() == "salvage":
	case isLogDamage(err), isLog && is[*rdb.FormatError](err):
		return "To see what can be mended: rdbtool aof repair " + path
	case is[*rdb.FormatError](err) && !errors.Is(err, rdb.ErrNotSnapshot):
		return fmt.Sprintf("To save the keys that can still be read: rdbtool salvage %s -o salvaged.rdb", path)
	}
	stopShort := "To stop short of it, add --before and its number."
	if cmd.Name() == "repair" {
		stopShort = "For the data up to there, use rdbtool convert with --before and its number."
	}
	switch {
	case errors.Is(err, rewrite.ErrTooLarge):
		return "If the data really is that large, raise --max-data."
	case errors.Is(err, rewrite.ErrScriptLimit):
		return "If the script does end, raise --script-limit. " + stopShort
	case errors.Is(err, rewrite.ErrUnknownCommand):
		return "If the server had renamed the command, add --rename-command NEW=OLD. " + stopShort
	case is[*rewrite.CommandError](err):
		return stopShort
	case is[*rewrite.CutError](err):
		return fmt.Sprintf("For the numbers of the commands, which --before takes: rdbtool aof log %s", path)
	case is[*split.DatabaseError](err):
		return "To move a database, add --map-db N=0. To leave the others out, add --db 0."
	case losesModuleData(err) && has("keep-modules"):
		return "If the server has the modules, add --keep-modules. To drop their data, add --strip-modules. To go on without all that is listed, add --allow-loss."
	case (is[*rdb.LossError](err) || is[*rewrite.ModuleError](err)) && has("allow-loss"):
		return "To go on without that data, add --allow-loss."
	case (is[*twice.Error](err) || is[*convert.ConflictError](err)) && has("on-conflict") && cmd.Name() != "restore":
		return "To keep one of each, add --on-conflict first or --on-conflict last."
	case is[*twice.Error](err), is[*convert.ConflictError](err):
		return fmt.Sprintf("To keep one of each: rdbtool convert %s --on-conflict last -o merged.rdb", path)
	case errors.Is(err, convert.ErrNoCommonTarget):
		return "Choose the server to write for with --target."
	}
	return ""
}

// losesModuleData reports whether err lists data that the server would hold if it had the module.
func losesModuleData(err error) bool {
	lost, ok := errors.AsType[*rdb.LossError](err)
	return ok && slices.ContainsFunc(lost.Losses, func(l rdb.Loss) bool { return l.Module != "" || l.Kind == rdb.LossKeyMeta })
}

// takes checks the number of arguments against their names. A last name that ends in "..." may repeat.
func takes(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return usagef("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
		case len(args) > len(names) && !strings.HasSuffix(names[len(names)-1], "..."):
			return usagef("%q is one argument too many: give %s", args[len(names)], strings.Join(names, " "))
		}
		return nil
	}
}
