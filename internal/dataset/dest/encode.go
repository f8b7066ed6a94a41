package dest

import (
	"cmp"
	"context"
	"io"
	"strconv"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// SnapshotOptions returns the writer's options for a snapshot of the stream.
func (e Encoding) SnapshotOptions(stream *convert.Stream) rdb.WriterOptions {
	h := stream.Header
	return rdb.WriterOptions{
		Version: h.Version, Fork: h.Fork, Release: h.Release, WrittenAt: h.WrittenAt,
		NoCompression: e.NoCompression, NoChecksum: e.NoChecksum,
	}
}

func (d *Dest) writeSnapshot(ctx context.Context, out io.Writer, stream *convert.Stream) (err error) {
	options := d.options.SnapshotOptions(stream)
	options.InLog = d.form != Snapshot
	var counts map[int]rdb.KeyCount
	if _, later := out.(rdb.Overwriter); !later && stream.Rereadable() {
		if counts, err = countKeysFirst(ctx, stream); err != nil {
			return err
		}
	}
	w, err := rdb.NewWriter(out, options)
	if err != nil {
		return err
	}
	w.DeclareKeys(counts)
	if err := stream.Run(ctx, pipeline.Encode(w.NewEncoder, w.WriteEncoded)); err != nil {
		return err
	}
	return w.Close()
}

// A commandFile adds a SELECT wherever the database changes.
type commandFile struct {
	out      io.Writer
	options  *Options
	db       int
	highest  int
	commands *int64
	buf      []byte
}

func (d *Dest) newCommandFile(out io.Writer) *commandFile {
	return &commandFile{out: out, options: &d.options, db: rdb.NoDB, commands: &d.written.Commands}
}

func (f *commandFile) write(db int, commands []byte) error {
	// The refusal waits for the end, so that it can name the highest database.
	if f.highest = max(f.highest, db); f.options.checkDatabase(f.highest) != nil {
		return nil
	}
	if db != f.db && db != rdb.NoDB {
		f.db = db
		*f.commands++
		if _, err := f.out.Write(aof.AppendCommand(nil, "SELECT", strconv.Itoa(db))); err != nil {
			return err
		}
	}
	_, err := f.out.Write(commands)
	return err
}

func (f *commandFile) spell(ctx context.Context, stream *convert.Stream) error {
	var spellers []*rewrite.Speller
	err := stream.Run(ctx, pipeline.Encode(func(w io.Writer) *rewrite.Speller {
		spellers = append(spellers, rewrite.NewSpeller(w, rewrite.SpellOptions{Target: stream.Target, NoSelect: true}))
		return spellers[len(spellers)-1]
	}, f.write))
	for _, speller := range spellers {
		*f.commands += speller.Commands()
		stream.Tally.Losses.Merge(speller.Losses())
	}
	return cmp.Or(err, f.options.checkDatabase(f.highest))
}

func (f *commandFile) addModuleCommands(ctx context.Context, stream *convert.Stream) error {
	err := stream.ModuleCommands(ctx, func(db int, args [][]byte) error {
		*f.commands++
		f.buf = aof.AppendCommand(f.buf[:0], args...)
		return f.write(db, f.buf)
	})
	return cmp.Or(err, f.options.checkDatabase(f.highest))
}

// writeBase writes the entries of a log, and returns the file for any commands after them.
func (d *Dest) writeBase(ctx context.Context, out io.Writer, stream *convert.Stream) (*commandFile, error) {
	commands := d.newCommandFile(out)
	if d.spells() {
		return commands, commands.spell(ctx, stream)
	}
	return commands, d.writeSnapshot(ctx, out, stream)
}

type countingWriter struct {
	io.Writer
	count *int64
}

func (c countingWriter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	*c.count += int64(n)
	return n, err
}
