package dest

import (
	"context"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// RDBOptions returns the writer's options for an RDB of the stream.
func (e Encoding) RDBOptions(stream *convert.Stream) rdb.WriterOptions {
	options := stream.WriterOptions()
	options.NoCompression, options.NoChecksum = e.NoCompression, e.NoChecksum
	return options
}

func (d *Dest) newCommandFile(out io.Writer) *prepare.CommandFile {
	return prepare.NewCommandFile(out, d.options.Databases, &d.written.Commands)
}

// writeBase writes the entries, and returns the file for any commands after them.
func (d *Dest) writeBase(ctx context.Context, out io.Writer, stream *convert.Stream) (*prepare.CommandFile, error) {
	commands := d.newCommandFile(out)
	if d.writesCommands() {
		return commands, commands.WriteEntries(ctx, stream.Stream, func(w io.Writer) prepare.CommandEncoder {
			return rewrite.NewSpeller(w, rewrite.SpellOptions{Target: stream.Target, NoSelect: true})
		})
	}
	options := d.options.RDBOptions(stream)
	options.InAOF = d.form != RDB
	return commands, stream.WriteRDB(ctx, out, options)
}

// counting returns w with its bytes added to size. It stays a private.Overwriter if it was one.
func counting(w io.Writer, size *int64) io.Writer {
	counted := events.Counting(w, func(n int) { *size += int64(n) })
	if o, ok := w.(private.Overwriter); ok {
		return struct {
			io.Writer
			private.Overwriter
		}{counted, o}
	}
	return counted
}
