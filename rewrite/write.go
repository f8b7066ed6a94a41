package rewrite

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/rdb"
)

// WriteOptions say what [WriteRDB] and [WriteAOF] write. The zero value writes
// every key, for the server that the source comes from.
type WriteOptions struct {
	// Target is the server to write for. Data that it cannot hold is an [*rdb.LossError].
	Target rdb.Target
	// Filter, if set, is called for one key at a time, in order, and says whether
	// to write it. The entry is lent until it returns. Function libraries always pass.
	Filter func(*rdb.Entry) bool
	// DropExpiredAt, if set, leaves out the keys and hash fields that have expired by then.
	DropExpiredAt time.Time

	// AllowLoss leaves out what the target cannot hold. [Written.Losses] lists it.
	AllowLoss bool
	// StripModules drops module values, module aux data and key metadata.
	// KeepModules says that the target has the modules.
	StripModules, KeepModules bool

	// Databases is the server's setting of that name; the default is 16. WriteAOF
	// refuses a key of any other database, which the server would put in the wrong one.
	Databases int
	// NoCompression has WriteRDB store strings without LZF.
	NoCompression bool
}

// Written describes what [WriteRDB] or [WriteAOF] wrote, and left out.
type Written struct {
	// Target is the server that the output is for.
	Target rdb.Target
	// Keys and Commands count what was written. An RDB has no commands.
	Keys, Commands int64
	// Expired and ExpiredFields count what [WriteOptions.DropExpiredAt] left out.
	Expired, ExpiredFields int64
	// Losses lists what the output has no place for. Unless the options allow more, that is only bookkeeping.
	Losses rdb.Losses
}

// WriteRDB writes the rest of src to w as an RDB, on every core. A key that comes twice in one
// database is an error; to find one, it keeps the names in a temporary file. If w is a plain
// file, the RDB also has the key count of each database, by which a server loads it faster.
//
// Damage or a loss may show only at the end. After an error, discard the output: no server loads it.
func WriteRDB(ctx context.Context, w io.Writer, src rdb.Source, options WriteOptions) (*Written, error) {
	stream, err := options.stream(src, false)
	if err != nil {
		return nil, err
	}
	format := stream.WriterOptions()
	format.NoCompression = options.NoCompression
	if err := stream.WriteRDB(ctx, withOverwrite(w), format); err != nil {
		return nil, err
	}
	return writtenBy(stream, 0), nil
}

// WriteAOF is like [WriteRDB], but writes the fewest commands that make the data on an empty server.
// After an error, the output ends with a command that no server has, so that it cannot pass for complete.
func WriteAOF(ctx context.Context, w io.Writer, src rdb.Source, options WriteOptions) (*Written, error) {
	stream, err := options.stream(src, true)
	var commands int64
	if err == nil {
		err = prepare.NewCommandFile(w, options.Databases, &commands).WriteEntries(ctx, stream, func(w io.Writer) prepare.CommandEncoder {
			return NewSpeller(w, SpellOptions{Target: stream.Target, NoSelect: true})
		})
	}
	if err != nil {
		_, _ = w.Write(aof.AppendCommand(nil, prepare.FailedCommand)) // the first error matters more
		return nil, err
	}
	return writtenBy(stream, commands), nil
}

func writtenBy(stream *prepare.Stream, commands int64) *Written {
	t := &stream.Tally
	return &Written{Target: stream.Target, Keys: t.Keys, Commands: commands, Expired: t.Expired, ExpiredFields: t.ExpiredFields, Losses: t.Losses}
}

func (o *WriteOptions) stream(src rdb.Source, commands bool) (*prepare.Stream, error) {
	in := prepare.Input{Now: o.DropExpiredAt.UnixMilli()}
	in.Header, in.Target = originOf(src)
	if o.Filter != nil {
		src = filtered{src, o.Filter}
	}
	in.Run = func(ctx context.Context, sink pipeline.Sink) error { return pipeline.Run(ctx, src, sink) }
	return prepare.New([]prepare.Input{in}, prepare.Options{
		Target: o.Target, KeepExpired: o.DropExpiredAt.IsZero(),
		AllowLoss: o.AllowLoss, StripModules: o.StripModules, KeepModules: o.KeepModules,
	}, commands)
}

// originOf returns as much as a source knows of the server that it comes from.
func originOf(src rdb.Source) (rdb.Header, rdb.Target) {
	header := rdb.Header{Version: src.Version(), Fork: src.Version().Fork}
	switch src := src.(type) {
	case *source:
		if src.result != nil {
			return src.result.Header(), src.result.Target
		}
	case interface{ Header() rdb.Header }:
		header = src.Header()
	}
	return header, header.Target()
}

// filtered asks about keys as they are read, so that the caller's function needs no lock.
type filtered struct {
	rdb.Source
	keep func(*rdb.Entry) bool
}

func (f filtered) ReadBatch(b *rdb.Batch) error {
	err := f.Source.ReadBatch(b)
	kept := b.Entries[:0]
	for i := range b.Entries {
		if e := &b.Entries[i]; e.Kind != rdb.KindKey || f.keep(e) {
			kept = append(kept, *e)
		}
	}
	b.Entries = kept
	return err
}

// An overwritable is a file in which the key counts can be filled in at the end.
type overwritable struct{ *os.File }

// withOverwrite makes w an [private.Overwriter] if it is a plain file that is not in append mode.
func withOverwrite(w io.Writer) io.Writer {
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && (overwritable{file}).Overwrite(nil, 0) == nil {
			return overwritable{file}
		}
	}
	return w
}

func (o overwritable) Overwrite(p []byte, beforeEnd int64) error {
	end, err := o.Seek(0, io.SeekCurrent)
	if err == nil {
		_, err = o.WriteAt(p, end-beforeEnd)
	}
	return err
}
