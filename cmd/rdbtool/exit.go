package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/storage"
)

const (
	exitData        = 1 // damaged, different or unsupported data, or a choice is needed
	exitTrouble     = 2 // wrong usage, or an I/O failure
	exitInterrupted = 130
)

// errReported exits 1 with no further word, when the output has said why.
var errReported = fault.Data(errors.New("see the report"))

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

// A sourceError remembers which source was being read, for the command to try next.
type sourceError struct {
	error
	paths []string
	isAOF bool
}

func (e sourceError) Unwrap() error { return e.error }

// about marks an error, which may be nil, as met while reading src.
func about(src *source.Source, err error) error {
	if err == nil {
		return nil
	}
	return sourceError{err, src.Paths(), src.Kind == source.AOF}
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
	a.say("rdbtool: " + storage.Redact(live.Redact(err.Error(), a.args), a.args))
	if next := nextStep(cmd, err); next != "" {
		a.say(next)
	}
	if fault.IsData(err) {
		return exitData
	}
	return exitTrouble
}

// isClosedPipe reports whether the reader of standard output has left, as head does.
func isClosedPipe(err error) bool {
	failed, ok := errors.AsType[*fs.PathError](err)
	return ok && failed.Path == os.Stdout.Name() && errors.Is(failed.Err, syscall.EPIPE)
}

// untilPipeCloses is for commands whose output is all that they do: a reader that has seen enough is no failure.
func untilPipeCloses(err error) error {
	if isClosedPipe(err) {
		return nil
	}
	return err
}

// A failure is an error, with what the advice on it needs to know.
type failure struct {
	cmd *cobra.Command
	err error
	// path is the source that was being read, written for a shell.
	path  string
	isAOF bool
}

func (f failure) hasFlag(name string) bool { return f.cmd.Flags().Lookup(name) != nil }

func (f failure) isSet(name string) bool { return f.cmd.Flags().Changed(name) }

// nextStep returns what to try after an error, or "".
func nextStep(cmd *cobra.Command, err error) string {
	f := failure{cmd: cmd, err: err, path: "SOURCE"}
	if damaged, ok := errors.AsType[*source.Error](err); ok {
		f.path = display.Path(damaged.Path)
	}
	if src, ok := errors.AsType[sourceError](err); ok {
		var words []string
		for _, path := range src.paths {
			words = append(words, display.Path(path))
		}
		f.path, f.isAOF = strings.Join(words, " "), src.isAOF
	}
	if fault.Has[usageError](err) {
		return fmt.Sprintf("See: %s --help", cmd.CommandPath())
	}
	return cmp.Or(f.syncAdvice(), nextRestoreStep(err), f.shardsAdvice(), f.backupAdvice(), f.sourceAdvice(), f.memoryAdvice(), f.replayAdvice(), f.outputAdvice())
}
