package aofrepair

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// Sources returns the paths of the AOF, for [publish.Options].
func (p *Plan) Sources() []string {
	if p.file != nil {
		return p.file.Files()
	}
	return []string{fsys.Dir(p.ManifestPath)}
}

// Prefix returns the appendfilename of a directory, or else the servers' default.
func (p *Plan) Prefix() string {
	if p.ManifestPath != "" {
		return aofname.Prefix(filepath.Base(p.ManifestPath))
	}
	return aof.DefaultPrefix
}

// WriteFile publishes the repaired AOF as one file, whatever its form was.
// Once the result has been read back, then runs; an error from it publishes nothing.
func (m *Repair) WriteFile(ctx context.Context, out *storage.Output, then func() error) error {
	return out.WriteFile(ctx, func(w io.Writer) error { return m.concatenate(ctx, w) }, m.verify(ctx, int64(len(m.plan.Parts)-1), then))
}

func (m *Repair) concatenate(ctx context.Context, w io.Writer) error {
	defer m.plan.events.Begin("Writing", m.plan.size())()
	for i := range m.plan.Parts {
		if i > 0 { // each file starts in database 0
			if _, err := w.Write(aof.AppendCommand(nil, "SELECT", "0")); err != nil {
				return err
			}
		}
		if err := m.writeAOFFile(ctx, i, w); err != nil {
			return err
		}
	}
	return nil
}

// WriteDir is WriteFile for a directory. Its files keep their names unless
// prefix is another than that of the AOF.
func (m *Repair) WriteDir(ctx context.Context, out *storage.Output, prefix string, then func() error) error {
	var manifest aof.Manifest
	for _, part := range m.plan.Parts {
		e := part.entry
		switch {
		case m.plan.ManifestPath == "":
			e = aof.ManifestEntry{Name: aofname.File(prefix, 1, aofname.BaseAOF), Seq: 1, Type: aof.Base}
		case prefix != m.plan.Prefix() && e.Type == aof.Incremental:
			e = source.IncrFile(prefix, e.Seq)
		case e.Type == aof.Base && part.Size == 0: // an empty file is no RDB
			e.Name = aofname.File(prefix, e.Seq, aofname.BaseAOF)
		case prefix != m.plan.Prefix():
			e.Name = aofname.File(prefix, e.Seq, aofname.Kind("base"+filepath.Ext(e.Name)))
		}
		manifest.Entries = append(manifest.Entries, e)
	}
	defer m.plan.events.Begin("Writing", m.plan.size())()
	text, err := manifest.MarshalText()
	if err != nil {
		return err
	}
	return out.WriteDir(ctx, func(folder storage.Folder) error {
		for i, e := range manifest.Entries {
			if err := folder.WriteFile(e.Name, func(w io.Writer) error { return m.writeAOFFile(ctx, i, w) }); err != nil {
				return err
			}
		}
		return folder.WriteFile(prefix+aof.ManifestSuffix, publish.Bytes(text, nil))
	}, m.verify(ctx, 0, then))
}

// verify reads a result back. It must be healthy and hold every command that is kept.
func (m *Repair) verify(ctx context.Context, added int64, then func() error) publish.Verify {
	return func(path string) error {
		result, err := Inspect(ctx, path, m.plan.table, source.Options{})
		if err != nil {
			return fmt.Errorf("reading the result back: %w", err)
		}
		defer result.Close()
		switch want := m.Kept + m.added + added; {
		case !result.Healthy():
			f := result.Findings[0]
			return fmt.Errorf("%w: the result would still be damaged at offset %d: %s", ErrUnrepairable, f.Start, f.Cause)
		case result.Commands != want:
			return fmt.Errorf("%w: the result would hold %d commands, not %d", ErrUnrepairable, result.Commands, want)
		}
		return then()
	}
}

// SaveDropped writes the ranges of Dropped, one after another, beside the result
// at path and never over another file. It returns the name, or "" if there are none.
func (m *Repair) SaveDropped(ctx context.Context, path string, opts publish.Options) (string, error) {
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
	return name, out.WriteFile(ctx, func(w io.Writer) error { return m.writeDropped(ctx, w) }, nil)
}

// AOF returns the repaired AOF for reading, under the names of the original. The
// files that change are written to private temporary files. It is valid until
// the plan is closed.
func (m *Repair) AOF(ctx context.Context) (*aof.Log, error) {
	p := m.plan
	var parts []aof.Part
	for i, part := range p.Parts {
		if m.changesPart(i) {
			file, err := fsys.CreateTemporary()
			if err != nil {
				return nil, err
			}
			p.files = append(p.files, file)
			writeErr := m.writeAOFFile(ctx, i, file)
			if part.Size, err = file.Seek(0, io.SeekCurrent); writeErr != nil || err != nil {
				return nil, cmp.Or(writeErr, err)
			}
			part.data = file
		}
		parts = append(parts, aof.NewPart(part.entry, part.Path, part.data, part.Size))
		parts[i].ModTime = part.modTime
	}
	if p.ManifestPath != "" {
		return aof.NewMultiPartLog(p.ManifestPath, parts)
	}
	log, err := aof.NewLog(parts[0].Path, parts[0].Open(), parts[0].Size)
	if err == nil {
		log.Parts[0].ModTime = parts[0].ModTime
	}
	return log, err
}
