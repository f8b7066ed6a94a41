package dest

import (
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

// Summary says what Convert wrote and left out, and how to put it into service.
func (d *Dest) Summary(stream *convert.Stream) []string {
	place := fmt.Sprintf("%q", d.options.Path)
	if d.options.Path == Stdout {
		place = "standard output"
	}
	format := d.Format(stream)
	wrote := fmt.Sprintf("Wrote %s to %s: %s, %s.", display.Count(stream.Tally.Keys, "key"), place, format, display.Size(d.written.Bytes))
	lines := slices.Concat([]string{wrote}, stream.Tally.Notes(), DatabasesAdvice(stream.Tally.HighestDB))
	if other, shutOut := stream.ShutsOut(); shutOut && !d.writesCommands() {
		lines = append(lines, fmt.Sprintf("The source does not say which fork wrote it, and Valkey cannot load %s. For Valkey, add --target %v.", format, other))
	}
	switch {
	case d.out.Original() != "":
		return append(lines, fmt.Sprintf("The original is kept as %q. Remove it once the server has started well.", d.out.Original()))
	case d.options.Path == Stdout:
		return lines
	}
	lines = append(lines, Advice(d.form, d.options.Path, d.options.Prefix)...)
	if d.form == Directory && !stream.Target.Has(rdb.FeatureMultiPartAOF) {
		lines = append(lines, "  A directory needs Redis 7 or later, or Valkey. For an older server, write x.aof.")
	}
	return lines
}

// Format names what Convert wrote: a version of RDB, or so many commands.
func (d *Dest) Format(stream *convert.Stream) string {
	if d.writesCommands() {
		return fmt.Sprintf("%s for %v", display.Count(d.written.Commands, "command"), stream.Target)
	}
	return stream.Header.Version.String()
}

// Advice says how to put an output into service. A server that is given it in
// the wrong way starts empty, without complaint.
func Advice(form Form, path, prefix string) []string {
	first := "To put it into service, stop the server, then:"
	if _, compression := storage.SplitName(path); compression != "" && form != Directory {
		first = "To put it into service, decompress it, stop the server, then:"
	}
	const owner = "  Give it to the server's user, start the server, and check DBSIZE."
	switch form {
	case RDB:
		return []string{
			first,
			"  Move it to the data directory as dump.rdb (the dbfilename setting).",
			"  Start with appendonly no: with it on, a server ignores the RDB. Turn it on again with CONFIG SET.",
			owner,
		}
	case AOFFile:
		return []string{
			first,
			"  Move any appendonlydir out of the data directory: a server would load that instead.",
			"  Move this file there as appendonly.aof (the appendfilename setting), and set appendonly yes.",
			owner,
		}
	}
	return []string{
		first,
		"  Move the old appendonlydir out of the data directory, and this directory there under that name.",
		fmt.Sprintf("  Set appendonly yes. The appendfilename setting must be %q, or the server starts empty.", prefix),
		owner,
	}
}

// DatabasesAdvice has a line if a server with default settings lacks the database.
func DatabasesAdvice(highest int) []string {
	if highest < prepare.DefaultDatabases {
		return nil
	}
	return []string{fmt.Sprintf("It uses database %d, so set databases to at least %d: with fewer, a server refuses an RDB, "+
		"and runs an AOF's commands in the wrong database.", highest, highest+1)}
}
