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
	"github.com/rdbtool/rdbtool/internal/base/private"
)

var logs = private.Take[private.Logs[aof.Log, aof.Part]]()

// Prefix returns the appendfilename of a directory, or else the servers' default.
func (p *Plan) Prefix() string {
	if p.ManifestPath != "" {
		return aofname.Prefix(filepath.Base(p.ManifestPath))
	}
	return aof.DefaultPrefix
}

// WriteFile writes the repaired AOF as one file, whatever its form was.
func (m *Repair) WriteFile(ctx context.Context, w io.Writer) error {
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
func (m *Repair) WriteDir(ctx context.Context, prefix string, add func(name string, fill func(io.Writer) error) error) error {
	var manifest aof.Manifest
	for _, part := range m.plan.Parts {
		e := part.entry
		switch {
		case m.plan.ManifestPath == "":
			e = aof.ManifestEntry{Name: aofname.File(prefix, 1, aofname.BaseAOF), Seq: 1, Type: aof.Base}
		case prefix != m.plan.Prefix() && e.Type == aof.Incremental:
			e = IncrFile(prefix, e.Seq)
		case e.Type == aof.Base && part.Size == 0: // an empty file is no RDB
			e.Name = aofname.File(prefix, e.Seq, aofname.BaseAOF)
		case prefix != m.plan.Prefix():
			e.Name = aofname.File(prefix, e.Seq, aofname.Kind("base"+filepath.Ext(e.Name)))
		}
		manifest.Entries = append(manifest.Entries, e)
	}
	defer m.plan.events.Begin("Writing", m.plan.size())()
	for i, e := range manifest.Entries {
		if err := add(e.Name, func(w io.Writer) error { return m.writeAOFFile(ctx, i, w) }); err != nil {
			return err
		}
	}
	return add(prefix+aof.ManifestSuffix, publish.Bytes(manifest.MarshalText()))
}

// Verify judges the plan of what was written, which must be healthy and hold every command that is kept.
func (m *Repair) Verify(written *Plan) error {
	want := m.Kept + m.added + int64(len(m.plan.Parts)-len(written.Parts)) // a SELECT stands where two files were joined
	switch {
	case !written.Healthy():
		f := written.Findings[0]
		return fmt.Errorf("%w: the result would still be damaged at offset %d: %s", ErrUnrepairable, f.Start, f.Cause)
	case written.Commands != want:
		return fmt.Errorf("%w: the result would hold %d commands, not %d", ErrUnrepairable, written.Commands, want)
	}
	return nil
}

// AOF returns the repaired AOF for reading, under the names of the original. The
// files that change are written to private temporary files. It is valid until
// the plan is closed.
func (m *Repair) AOF(ctx context.Context) (*aof.Log, error) {
	p := m.plan
	var parts []aof.Part
	for i, part := range p.Parts {
		if m.changesPart(i) {
			var err error
			if part.data, part.Size, err = p.spool(func(w io.Writer) error { return m.writeAOFFile(ctx, i, w) }); err != nil {
				return nil, err
			}
		}
		parts = append(parts, aof.Part{ManifestEntry: part.entry, Path: part.Path, Size: part.Size, ModTime: part.modTime, Data: part.data})
	}
	if p.ManifestPath != "" {
		return logs.NewMultiPart(p.ManifestPath, parts)
	}
	log, err := aof.NewLog(parts[0].Path, parts[0].Open(), parts[0].Size)
	if err == nil {
		log.Parts[0].ModTime = parts[0].ModTime
	}
	return log, err
}

// Verified returns what WriteFile writes, once it has been read back from a temporary file. It is valid until the plan is closed.
func (m *Repair) Verified(ctx context.Context) (_ io.Reader, err error) {
	var file aof.Part
	if file.Data, file.Size, err = m.plan.spool(func(w io.Writer) error { return m.WriteFile(ctx, w) }); err != nil {
		return nil, err
	}
	written, err := Inspect(ctx, Input{File: &file, Table: m.plan.table})
	if err != nil {
		return nil, err
	}
	return file.Open(), m.Verify(written)
}

func (p *Plan) spool(fill func(io.Writer) error) (io.ReaderAt, int64, error) {
	file, err := fsys.CreateTemporary()
	if err != nil {
		return nil, 0, err
	}
	p.files = append(p.files, file)
	writeErr := fill(file)
	size, err := file.Seek(0, io.SeekCurrent)
	return file, size, cmp.Or(writeErr, err)
}
