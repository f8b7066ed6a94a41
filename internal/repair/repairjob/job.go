// Package repairjob is the command aof repair: it opens a SOURCE for package aofrepair, and publishes the result.
package repairjob

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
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
	*aofrepair.Plan
	// Path is the file, manifest or AOF directory that SOURCE stands for.
	Path string

	options Options
	input   aofrepair.Input
	file    *source.Source  // of an AOF that is one file, or lies in an archive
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
		return nil, &source.Error{Path: path, Err: aofrepair.ErrNoAOF}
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
	j.options.NeedAllFiles = true
	if err := j.inspect(ctx, table); errors.Is(err, aofrepair.ErrNoAOF) {
		return nil, &source.Error{Path: j.Path, Err: aofrepair.ErrNoAOF}
	} else if err != nil {
		return nil, err
	}
	j.NumberFrom(source.FirstNumber(ctx, j.place))
	return j, nil
}

func (j *Job) inspect(ctx context.Context, table *command.Table) (err error) {
	j.input = aofrepair.Input{Tree: storage.TreeOf(ctx, j.Path), Path: j.Path, Table: table, Events: j.options.Events}
	in := &j.input
	if !source.IsAOFDir(in.Tree, in.Path) {
		var data *io.SectionReader
		if j.file, data, err = source.OpenFiles(ctx, j.Path, j.options.Options); err != nil {
			return err
		}
		in.Tree, in.Path, in.CutShort = j.file.Tree, j.file.Location.Path, j.file.CutShort
		if data != nil {
			in.File = &aof.Part{Path: j.file.Path, Size: data.Size(), ModTime: j.file.ModTime, Data: data}
			in.File.Name = filepath.Base(in.Path)
		}
	}
	// A file that is no AOF must not be repaired into an empty one.
	if j.Plan, err = aofrepair.Inspect(ctx, *in); err == nil && j.file != nil && j.Commands == 0 {
		err = j.file.Unrecognised
	}
	if err != nil {
		j.Close()
	}
	return err
}

// Close closes the files of the AOF.
func (j *Job) Close() {
	if j.Plan != nil {
		j.Plan.Close()
	}
	if j.file != nil {
		j.file.Close()
	}
}

// Sources returns the paths that an output must keep clear of.
func (j *Job) Sources() []string {
	if j.file != nil {
		return j.file.Files()
	}
	return []string{fsys.Dir(j.ManifestPath)}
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
func (j *Job) Source(ctx context.Context, m *aofrepair.Repair) (*source.Source, error) {
	log, err := m.AOF(ctx)
	if err != nil {
		return nil, err
	}
	return source.OfAOF(j.input.Tree, j.Path, log, j.options.Events), nil
}
