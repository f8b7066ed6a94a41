package aofrepair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rewrite"
)

// Options say how to open an AOF for repair.
type Options struct {
	source.Options
	// Replay names the renamed commands, and serves if DEST is an RDB.
	Replay rewrite.Options
	// InPlace claims the place of the AOF before it is read.
	InPlace bool
}

// A Job is an open AOF and its plan.
type Job struct {
	*Plan
	// Path is the file, manifest or AOF directory that SOURCE stands for.
	Path string

	options Options
	place   string          // the file or AOF directory
	out     *storage.Output // in place
	// refusal says why the AOF cannot be replaced, should it need repair.
	refusal error
}

// Open reads the AOF that path stands for. The caller closes the job.
func Open(ctx context.Context, path string, options Options) (*Job, error) {
	table, err := command.NewTable(options.Replay.Renames)
	if err != nil {
		return nil, err
	}
	location, err := source.Locate(ctx, path, options.Events)
	if location.RDBOfDir || errors.Is(err, source.ErrEmptyDirectory) {
		return nil, &source.Error{Path: path, Err: ErrNoAOF}
	} else if err != nil {
		return nil, err
	}
	j := &Job{Path: location.Path, place: location.Path, options: options}
	if strings.HasSuffix(j.Path, aof.ManifestSuffix) {
		j.place = fsys.Dir(j.Path)
	}
	if options.InPlace {
		if err := j.claim(); err != nil {
			return nil, err
		}
	}
	options.NeedAllFiles = true
	if j.Plan, err = Inspect(ctx, j.Path, table, options.Options); errors.Is(err, ErrNoAOF) {
		return nil, &source.Error{Path: j.Path, Err: ErrNoAOF}
	} else if err != nil {
		return nil, err
	}
	j.NumberFrom(source.FirstNumber(ctx, j.place))
	return j, nil
}

// claim notes the state of the AOF, so that a change from now on is noticed.
// Only a running server stops the job at once: a healthy AOF needs no place.
func (j *Job) claim() error {
	_, err := fsys.Disk{}.Stat(j.place)
	switch {
	case j.place == source.Stdin:
		return errors.New("standard input cannot be changed in place: use -o DEST")
	case errors.Is(err, syscall.ENOTDIR):
		return nil // it lies in an archive, which WriteInPlace refuses
	case err != nil:
		return err
	}
	if j.out, j.refusal = storage.InPlace(j.place, nil); j.refusal == nil {
		return nil
	}
	if server, err := publish.FindServer(j.place); err != nil || server != "" {
		return j.refusal
	}
	return nil
}

// Source returns the repaired AOF for reading. It is valid until the job is closed.
func (j *Job) Source(ctx context.Context, m *Repair) (*source.Source, error) {
	log, err := m.AOF(ctx)
	if err != nil {
		return nil, err
	}
	return source.OfAOF(j.tree, j.Path, log, j.options.Events), nil
}

// A Result is a repaired AOF that has been published.
type Result struct {
	*Repair
	Path string `json:"path"`
	// DroppedTo is the file that holds the dropped ranges, if there are any.
	DroppedTo string `json:"dropped_to,omitempty"`
	// Original is where repair in place has kept what it replaced.
	Original string `json:"original,omitempty"`

	advice []string
}

// Publish has write put a result at path, and saves the dropped bytes beside it
// when write calls save. If write fails, they are removed again.
func (j *Job) Publish(ctx context.Context, m *Repair, path string, write func(save func() error) error) (*Result, error) {
	r := &Result{Repair: m, Path: path}
	err := write(func() (err error) {
		if path != dest.Stdout {
			r.DroppedTo, err = m.SaveDropped(ctx, path, publish.Options{Sources: j.Sources()})
		}
		return err
	})
	if err != nil && r.DroppedTo != "" {
		_ = storage.Remove(context.WithoutCancel(ctx), r.DroppedTo) // the error that led here matters more
	}
	return r, err
}

// WriteInPlace replaces the AOF by its repaired form, and keeps the original.
func (j *Job) WriteInPlace(ctx context.Context, m *Repair) (*Result, error) {
	if !j.IsPlain() {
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
			return m.WriteFile(ctx, j.out, save)
		}
		if err := j.checkAlone(); err != nil {
			return err
		}
		return m.WriteDir(ctx, j.out, j.Prefix(), save)
	})
	r.Original = j.out.Original()
	return r, err
}

// checkAlone refuses a directory that a second AOF shares, which would go with the original.
func (j *Job) checkAlone() error {
	entries, err := j.tree.ReadDir(j.place)
	for _, e := range entries {
		if log := aofname.Prefix(e.Name()); log != e.Name() && strings.TrimPrefix(log, aofname.Unfinished) != j.Prefix() {
			return &publish.RefusedError{Path: j.place, Reason: fmt.Sprintf("also holds the AOF %q; write a copy with -o", log)}
		}
	}
	return err
}

// Write publishes the repaired AOF as a DEST. Only an RDB takes a replay.
func (j *Job) Write(ctx context.Context, m *Repair, options dest.Options) (*Result, error) {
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
			return m.WriteFile(ctx, out, save)
		}
		out, err := storage.NewDir(ctx, options.Place)
		if err != nil {
			return err
		}
		return m.WriteDir(ctx, out, options.Prefix, save)
	})
	if options.Path != dest.Stdout {
		r.advice = advice
	}
	return r, err
}

func (j *Job) writeRDB(ctx context.Context, m *Repair, options dest.Options, save func() error) (summary []string, err error) {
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
