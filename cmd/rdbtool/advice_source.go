package main

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

var hostAndPort = regexp.MustCompile(`^[\w.-]+:\d{2,5}$`)

func (f failure) sourceAdvice() string {
	if hidden, ok := errors.AsType[*source.HiddenRDBError](f.err); ok {
		return fmt.Sprintf("Give the one that you mean in place of the directory. To see how they differ: rdbtool diff %s %s",
			display.Path(hidden.AOF), display.Path(hidden.RDB))
	}
	switch err := f.err; {
	case fault.Has[*publish.UnprovenError](err) && f.hasFlag(serverStoppedFlag):
		return "Make sure that the server is stopped, and add --server-stopped. Or write to a new name with -o."
	case fault.Has[*publish.UnprovenError](err):
		return "Write to a new name. Or make sure that no server uses it, and remove it first."
	case errors.Is(err, aofrepair.ErrNeedsDatabase):
		return "Add --assume-db and that database."
	case errors.Is(err, fs.ErrNotExist) && hostAndPort.MatchString(f.path):
		return "For a running server, give its URL: redis://" + f.path
	case f.cmd.Name() == "backup": // it has no source to repair
	case errors.Is(err, source.ErrUnlistedFile):
		return "To add it to the AOF or to leave it out: rdbtool aof repair " + f.path + "\nIf it is obsolete, move it out of the directory."
	case errors.Is(err, rdb.ErrCommandsFollow):
		return "Save it as a plain file, and give its path."
	case f.cmd.Name() == "repair" || f.cmd.Name() == "salvage":
	case aofrepair.IsDamage(err), f.isAOF && fault.Has[*rdb.FormatError](err):
		return "To see what can be repaired: rdbtool aof repair " + f.path
	case fault.Has[*rdb.FormatError](err) && !errors.Is(err, rdb.ErrNotRDB):
		return fmt.Sprintf("To save the keys that can still be read: rdbtool salvage %s -o salvaged.rdb", f.path)
	}
	return ""
}

func (f failure) replayAdvice() string {
	stopShort := "To stop short of it, add --before and its number."
	if f.cmd.Name() == "repair" {
		stopShort = "For the data up to there, use rdbtool convert with --before and its number."
	}
	if f.hasFlag("allow-loss") && !f.isSet("undo-writes") {
		stopShort = "To go on without such commands, and count them, add --allow-loss. " + stopShort
	}
	switch err := f.err; {
	case errors.Is(err, rewrite.ErrRejected):
		return "The AOF lacks an earlier write, or was edited or written by hand. A server that loads it skips this command. " + stopShort
	case errors.Is(err, rewrite.ErrTooLarge):
		return "If the data really is that large, raise --max-data."
	case errors.Is(err, rewrite.ErrScriptLimit):
		return "If the script does end, raise --script-limit. " + stopShort
	case errors.Is(err, rewrite.ErrUnknownCommand):
		return "If the server had renamed the command, add --rename-command NEW=OLD. " + stopShort
	case fault.Has[*rewrite.CommandError](err):
		return stopShort
	case fault.Has[*rewrite.CutError](err):
		return "For the numbers of the commands, which --before takes: rdbtool aof log " + f.path
	}
	return ""
}
