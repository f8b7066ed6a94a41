package main

import (
	"errors"
	"fmt"

	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

func (f failure) sourceAdvice() string {
	switch err := f.err; {
	case f.cmd.Name() == "backup": // it has no source to repair
	case errors.Is(err, rdb.ErrCommandsFollow):
		return "Save it as a plain file, and give its path."
	case f.cmd.Name() == "repair" || f.cmd.Name() == "salvage":
	case isLogDamage(err), f.isAOF && is[*rdb.FormatError](err):
		return "To see what can be mended: rdbtool aof repair " + f.path
	case is[*rdb.FormatError](err) && !errors.Is(err, rdb.ErrNotSnapshot):
		return fmt.Sprintf("To save the keys that can still be read: rdbtool salvage %s -o salvaged.rdb", f.path)
	}
	return ""
}

func (f failure) replayAdvice() string {
	stopShort := "To stop short of it, add --before and its number."
	if f.cmd.Name() == "repair" {
		stopShort = "For the data up to there, use rdbtool convert with --before and its number."
	}
	switch err := f.err; {
	case errors.Is(err, rewrite.ErrTooLarge):
		return "If the data really is that large, raise --max-data."
	case errors.Is(err, rewrite.ErrScriptLimit):
		return "If the script does end, raise --script-limit. " + stopShort
	case errors.Is(err, rewrite.ErrUnknownCommand):
		return "If the server had renamed the command, add --rename-command NEW=OLD. " + stopShort
	case is[*rewrite.CommandError](err):
		return stopShort
	}
	return ""
}
