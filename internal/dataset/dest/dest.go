// Package dest is the one way to write a DEST: an RDB, one file of
// commands, or an AOF directory that a server starts from.
package dest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

// Stdout is the name of standard output.
const Stdout = storage.Standard

// Form is the layout of a DEST.
type Form string

// The forms.
const (
	RDB       Form = "rdb"
	AOFFile   Form = "aof"
	Directory Form = "dir"
)

// Base is how an AOF writes the data that it starts from.
type Base string

// The bases. With the empty one, an AOF file has commands. So has a directory that is made
// from an AOF of commands alone, and any other has an RDB.
const (
	CommandBase Base = "commands"
	RDBBase     Base = "rdb"
)

// Encoding says how RDBs are written.
type Encoding struct{ NoCompression, NoChecksum bool }

// Options describe a DEST.
type Options struct {
	storage.Place
	// Form is chosen by name if it is empty.
	Form Form
	Base Base
	// Prefix is the appendfilename of a directory; the default is the servers'.
	Prefix string
	Encoding
	// Databases is how many the server has, if not the default. Commands for any other are refused.
	Databases int
	// ReadBack has the output read again before it is published.
	ReadBack bool
}

// Written describes a finished output.
type Written struct {
	// Bytes is the size before any gzip or zstd.
	Bytes, Commands int64
	// Original is where an output in place has kept what it replaced.
	Original string
}

// A Dest is an output that has been checked and not yet written.
type Dest struct {
	options Options
	form    Form
	out     *storage.Output
	seq     int64
	written Written
}

// FormOf returns the form that a name asks for, unless chosen is set.
func FormOf(path string, chosen Form) (Form, error) {
	extension, compression := storage.SplitName(path)
	switch {
	case path == Stdout && chosen == "":
		return "", errors.New("standard output has no name to choose a form by: add --to rdb or --to aof")
	case path == Stdout && chosen == Directory:
		return "", errors.New("a directory cannot be written to standard output")
	case chosen != "":
		return chosen, nil
	case storage.EndsInSeparator(path), extension == "" && compression == "":
		return Directory, nil
	case extension == ".rdb":
		return RDB, nil
	case extension == ".aof":
		return AOFFile, nil
	}
	return "", fmt.Errorf("%q does not say which form to write: end it in .rdb, .aof or /, or add --to rdb|aof|dir", path)
}

// New checks that a DEST may be written.
func New(ctx context.Context, options Options) (d *Dest, err error) {
	d = &Dest{options: options, seq: 1}
	d.options.Prefix = cmp.Or(options.Prefix, aof.DefaultPrefix)
	if d.form, err = FormOf(options.Path, options.Form); err != nil {
		return nil, err
	}
	if d.form != Directory {
		d.out, err = storage.NewFile(ctx, options.Place)
		return d, err
	}
	if prefix := d.options.Prefix; filepath.Base(prefix) != prefix || !filepath.IsLocal(prefix) {
		return nil, fmt.Errorf("the appendfilename %q must be a name, not a path", prefix)
	}
	d.out, err = storage.NewDir(ctx, options.Place)
	return d, err
}

// InPlace checks that an AOF may be replaced by one of the same layout, which is
// read back first. Call it before the AOF is read. Options.Place and Form are ignored.
func InPlace(src *source.Source, options Options) (d *Dest, err error) {
	log := src.AOF
	if log == nil || src.Path == source.Stdin || src.Compression != "" || src.ModTime.IsZero() {
		return nil, fmt.Errorf("%q is not a plain AOF on disk, so it cannot be changed in place: use -o DEST", src.Path)
	}
	if src.Unlisted != nil {
		return nil, src.Unlisted
	}
	d = &Dest{options: options, form: AOFFile}
	d.options.ReadBack, d.options.Path, d.options.Prefix = true, src.Path, log.Prefix
	if log.ManifestPath != "" {
		d.form, d.options.Path = Directory, filepath.Dir(log.ManifestPath)
	}
	if d.out, err = storage.InPlace(d.options.Path, nil); err != nil {
		return nil, err
	}
	// The AOF was opened before the place was claimed.
	for _, part := range log.Parts {
		if info, err := src.Tree.Stat(part.Path); err != nil || info.Size() != part.Size {
			return nil, &publish.RefusedError{Path: part.Path, Reason: "is changing; stop what writes to it first"}
		}
		d.seq = max(d.seq, part.Seq+1)
	}
	return d, nil
}

// Path returns the name of the output.
func (d *Dest) Path() string { return d.options.Path }

// Form returns the layout of the output.
func (d *Dest) Form() Form { return d.form }

// Shape tells a stream what it is for.
func (d *Dest) Shape() convert.Shape {
	return convert.Shape{Commands: d.writesCommands(), AOF: d.form != RDB}
}

func (d *Dest) writesCommands() bool {
	return d.form == AOFFile && d.options.Base != RDBBase || d.form == Directory && d.options.Base == CommandBase
}

// Convert writes the data, and returns the stream for its tally.
func (d *Dest) Convert(ctx context.Context, data []*source.Data, options convert.Options) (*convert.Stream, error) {
	hasTarget := options.Target != rdb.Target{}
	if d.form == Directory && hasTarget && !options.Target.Has(rdb.FeatureMultiPartAOF) {
		return nil, &rdb.UnsupportedError{What: "an AOF directory: write x.aof or x.rdb for it", By: options.Target.String()}
	}
	// Commands are what such an AOF's server was set to write, and unlike an RDB they suit either fork.
	if log := data[0].AOF; len(data) == 1 && log != nil && !log.HasRDB() {
		d.options.Base = cmp.Or(d.options.Base, CommandBase)
	}
	stream, err := convert.New(data, options, d.Shape())
	if err != nil {
		return nil, err
	}
	// What went to standard output cannot be taken back, so look for a refusal first. For an RDB, counting its keys does that.
	if d.options.Path == Stdout && d.writesCommands() && stream.Rereadable() {
		if err := stream.Run(ctx, pipeline.Discard); err != nil {
			return nil, err
		}
		if err := prepare.CheckDatabase(stream.Tally.HighestDB, d.options.Databases); err != nil {
			return nil, err
		}
	}
	var verify publish.Verify
	if d.options.ReadBack {
		verify = func(path string) error { return d.readBack(ctx, path, stream) }
	}
	if d.form == Directory {
		return stream, d.out.WriteDir(ctx, func(folder storage.Folder) error { return d.fillDirectory(ctx, folder, stream) }, verify)
	}
	err = d.out.WriteFile(ctx, func(w io.Writer) error {
		commands, err := d.writeBase(ctx, counting(w, &d.written.Bytes), stream)
		if err != nil {
			return err
		}
		return commands.WriteCommands(ctx, stream.ModuleCommands)
	}, verify)
	if err != nil && d.options.Path == Stdout && d.writesCommands() && d.written.Bytes > 0 {
		_, _ = d.options.Stdout.Write(aof.AppendCommand(nil, prepare.FailedCommand)) // the first error matters more
	}
	return stream, err
}

// Written describes the output, once Convert has succeeded.
func (d *Dest) Written() Written {
	d.written.Original = d.out.Original()
	return d.written
}

func (d *Dest) fillDirectory(ctx context.Context, folder storage.Folder, stream *convert.Stream) error {
	base := aof.ManifestEntry{Name: aofname.File(d.options.Prefix, d.seq, aofname.BaseRDB), Seq: d.seq, Type: aof.Base}
	if d.writesCommands() {
		base.Name = aofname.File(d.options.Prefix, d.seq, aofname.BaseAOF)
	}
	incr := aofrepair.IncrFile(d.options.Prefix, d.seq)
	manifest, err := (&aof.Manifest{Entries: []aof.ManifestEntry{base, incr}}).MarshalText()
	if err != nil {
		return err
	}
	if err := folder.WriteFile(base.Name, func(w io.Writer) error {
		_, err := d.writeBase(ctx, counting(w, &d.written.Bytes), stream)
		return err
	}); err != nil {
		return err
	}
	if err := folder.WriteFile(incr.Name, func(w io.Writer) error {
		return d.newCommandFile(counting(w, &d.written.Bytes)).WriteCommands(ctx, stream.ModuleCommands)
	}); err != nil {
		return err
	}
	return folder.WriteFile(d.options.Prefix+aof.ManifestSuffix, publish.Bytes(manifest, nil))
}
