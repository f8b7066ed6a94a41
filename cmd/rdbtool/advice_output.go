package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/dataset/split"
	"github.com/rdbtool/rdbtool/internal/pipeline/duplicate"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

func (f failure) outputAdvice() string {
	if lacked, ok := errors.AsType[*prepare.DatabasesError](f.err); ok {
		advice := fmt.Sprintf("If the server has it (CONFIG GET databases), add --databases %d.", lacked.Highest+1)
		if f.cmd.Name() == "convert" {
			advice += fmt.Sprintf(" To move its keys, add --map-db %d=N.", lacked.Highest)
		}
		return advice
	}
	wrong, isInWrongDB := errors.AsType[*split.PoolDatabaseError](f.err)
	switch err := f.err; {
	case fault.Has[*rdb.UnknownRecordError](err):
		return "Nothing shows damage, so keep the file as it is: the server that wrote it can load it."
	case isInWrongDB:
		return fmt.Sprintf("To move that database, add --map-db %d=%d. To leave others out, add --db N.", wrong.DB, wrong.Want)
	case fault.Has[*split.DatabaseError](err):
		return "To move a database, add --map-db N=0. To leave the others out, add --db 0."
	case losesModuleData(err) && f.hasFlag("keep-modules") && !f.isSet("keep-modules"):
		return "If the server has the modules, add --keep-modules. To drop their data, add --strip-modules. To go on without all that is listed, add --allow-loss."
	case errors.Is(err, rewrite.ErrWhichJSONModule) && f.hasFlag("json-module"):
		return "To say which it was, add --json-module redisjson-2, redisjson-8 or valkey-json."
	case errors.Is(err, rewrite.ErrModuleSettings) && f.hasFlag("module-defaults") && !f.isSet("no-module-defaults"):
		return "If the server had no bf-, cf- or ts- setting and gave these modules no arguments, add --module-defaults. Or write an AOF with --no-module-defaults, which keeps the commands."
	case (fault.Has[*rdb.LossError](err) || fault.Has[*rewrite.ModuleError](err)) && f.hasFlag("allow-loss"):
		return "To go on without that data, add --allow-loss."
	case (fault.Has[*duplicate.Error](err) || fault.Has[*prepare.ConflictError](err)) && f.hasFlag("on-conflict") && f.cmd.Name() != "restore":
		return "To keep one of each, add --on-conflict first or --on-conflict last."
	case fault.Has[*duplicate.Error](err), fault.Has[*prepare.ConflictError](err):
		return fmt.Sprintf("To keep one of each: rdbtool convert %s --on-conflict last -o merged.rdb", f.path)
	case errors.Is(err, prepare.ErrNoCommonTarget):
		return "Choose the server to write for with --target."
	}
	return ""
}

// losesModuleData reports whether err lists data that the server would hold if it had the module.
func losesModuleData(err error) bool {
	lost, ok := errors.AsType[*rdb.LossError](err)
	return ok && slices.ContainsFunc(lost.Losses, func(l rdb.Loss) bool {
		return l.Module != "" && !forkmeta.IsOwnType(l.Module) || l.Kind == rdb.LossKeyMeta
	})
}
