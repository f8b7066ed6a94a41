package repairjob

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// A Result is a repaired AOF that has been published.
type Result struct {
	*aofrepair.Repair
	Path string `json:"path"`
	// DroppedTo is the file that holds the dropped ranges, if there are any.
	DroppedTo string `json:"dropped_to,omitempty"`
	// Original is where repair in place has kept what it replaced.
	Original string `json:"original,omitempty"`

	advice []string
}

// Publish has write put a result at path, and saves the dropped bytes beside it
// when write calls save. If write fails, they are removed again.
func (j *Job) Publish(ctx context.Context, m *aofrepair.Repair, path string, write func(save func() error) error) (*Result, error) {
	r := &Result{Repair: m, Path: path}
	err := write(func() (err error) {
		if path != dest.Stdout {
			r.DroppedTo, err = SaveDropped(ctx, m, path, publish.Options{Sources: j.Sources()})
		}
		return err
	})
	if err != nil && r.DroppedTo != "" {
		_ = storage.Remove(context.WithoutCancel(ctx), r.DroppedTo) // the error that led here matters more
	}
	return r, err
}

// WriteInPlace replaces the AOF by its repaired form, and keeps the original.
func (j *Job) WriteInPlace(ctx context.Context, m *aofrepair.Repair) (*Result, error) {
	if f := j.file; f != nil && (f.Path == source.Stdin || f.Compression != "" || f.ModTime.IsZero()) {
		return nil, fmt.Errorf("%q is not a plain AOF on disk, so it cannot be changed in place: use -o DEST", j.Path)
	}
	if j.refusal != nil {
		return nil, j.refusal
	}
	// "." has no name to put beside.
	path, err := filepath.Abs(j.place)
	if err != nil {
		return nil, err
	}
	r, err := j.Publish(ctx, m, path, func(save func() error) error {
		if j.ManifestPath == "" {
			return j.WriteFile(ctx, m, j.out, save)
		}
		if err := j.checkAlone(); err != nil {
			return err
		}
		return j.WriteDir(ctx, m, j.out, j.Prefix(), save)
	})
	r.Original = j.out.Original()
	return r, err
}

// checkAlone refuses a directory that a second AOF shares, which would go with the original.
func (j *Job) checkAlone() error {
	entries, err := j.input.Tree.ReadDir(j.place)
	for _, e := range entries {
		if log := aofname.Prefix(e.Name()); log != e.Name() && strings.TrimPrefix(log, aofname.Unfinished) != j.Prefix() {
			return &publish.RefusedError{Path: j.place, Reason: fmt.Sprintf("also holds the AOF %q; write a copy with -o", log)}
		}
	}
	return err
}

// Write publishes the repaired AOF as a DEST. Only an RDB takes a replay.
func (j *Job) Write(ctx context.Context, m *aofrepair.Repair, options dest.Options) (*Result, error) {
	form, err := dest.FormOf(options.Path, options.Form)
	if err != nil {
		return nil, err
	}
	options.Sources, options.Prefix = j.Sources(), cmp.Or(options.Prefix, j.Prefix())
	advice := dest.Advice(form, options.Path, options.Prefix)
	r, err := j.Publish(ctx, m, options.Path, func(save func() error) (err error) {
		switch form {
		case dest.RDB:
			advice, err = j.writeRDB(ctx, m, options, save)
			return err
		case dest.AOFFile:
			out, err := storage.NewFile(ctx, options.Place)
			if err != nil {
				return err
			}
			return j.WriteFile(ctx, m, out, save)
		}
		out, err := storage.NewDir(ctx, options.Place)
		if err != nil {
			return err
		}
		return j.WriteDir(ctx, m, out, options.Prefix, save)
	})
	if options.Path != dest.Stdout {
		r.advice = advice
	}
	return r, err
}

func (j *Job) writeRDB(ctx context.Context, m *aofrepair.Repair, options dest.Options, save func() error) (summary []string, err error) {
	options.ReadBack = true
	out, err := dest.New(ctx, options)
	if err != nil {
		return nil, err
	}
	src, err := j.Source(ctx, m)
	if err != nil {
		return nil, err
	}
	data, err := src.Load(ctx, j.options.Replay)
	if err != nil {
		return nil, err
	}
	if err := save(); err != nil {
		return nil, err
	}
	stream, err := out.Convert(ctx, []*source.Data{data}, convert.Options{KeepExpired: true})
	if err != nil {
		return nil, err
	}
	return out.Summary(stream), nil
}

// WriteFile publishes the repaired AOF as one file. Once that has been read back, then runs; an error from it publishes nothing.
func (j *Job) WriteFile(ctx context.Context, m *aofrepair.Repair, out *storage.Output, then func() error) error {
	return out.WriteFile(ctx, func(w io.Writer) error { return m.WriteFile(ctx, w) }, j.verify(ctx, m, then))
}

// WriteDir is WriteFile for a directory.
func (j *Job) WriteDir(ctx context.Context, m *aofrepair.Repair, out *storage.Output, prefix string, then func() error) error {
	return out.WriteDir(ctx, func(folder storage.Folder) error { return m.WriteDir(ctx, prefix, folder) }, j.verify(ctx, m, then))
}

func (j *Job) verify(ctx context.Context, m *aofrepair.Repair, then func() error) publish.Verify {
	return func(path string) error {
		written := &Job{Path: path}
		if err := written.inspect(ctx, j.Table()); err != nil {
			return fmt.Errorf("reading the result back: %w", err)
		}
		defer written.Close()
		if err := m.Verify(written.Plan); err != nil {
			return err
		}
		return then()
	}
}

// SaveDropped writes the ranges of Dropped, one after another, beside the result
// at path and never over another file. It returns the name, or "" if there are none.
func SaveDropped(ctx context.Context, m *aofrepair.Repair, path string, opts publish.Options) (string, error) {
	if len(m.Dropped) == 0 {
		return "", nil
	}
	name, err := storage.FreeName(ctx, path, ".dropped", "")
	if err != nil {
		return "", err
	}
	opts.Force = false
	out, err := storage.NewFile(ctx, storage.Place{Path: name, Options: opts})
	if err != nil {
		return "", err
	}
	return name, out.WriteFile(ctx, func(w io.Writer) error { return m.WriteDropped(ctx, w) }, nil)
}
