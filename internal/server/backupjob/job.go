// Package backupjob writes one backup of a server to a DEST of any form.
package backupjob

import (
	"context"
	"fmt"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/backup"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rewrite"
)

// Write takes the backup, and returns what there is to say about it, also together with an error.
func Write(ctx context.Context, job *backup.Job, out dest.Options) (lines []string, err error) {
	if out.Force && out.Path != dest.Stdout {
		job.Previous = backup.FindPrevious(ctx, out.Path, readPrevious)
	}
	write := writeConverted
	if form, _ := dest.FormOf(out.Path, out.Form); job.InCluster() {
		write = writeShards
	} else if form == dest.RDB && out.Path != dest.Stdout {
		write = writeAsSent
	}
	written, err := write(ctx, job, out)
	if err == nil {
		if job.Scan {
			lines = []string{"Each key is as it was when the scan reached it: this is no single moment."}
		}
		lines = append(lines, written...)
	}
	if p := job.Previous; p != nil && p.KeptAs != "" {
		lines = append(lines, fmt.Sprintf("The previous backup is kept as %q until you remove it: %s.", p.KeptAs, p.Why))
	}
	return lines, err
}

func readPrevious(ctx context.Context, path string, sink pipeline.Sink) error {
	src, err := source.Open(ctx, path, source.Options{})
	if err != nil {
		return err
	}
	defer src.Close()
	data, err := src.Load(ctx, rewrite.Options{})
	if err != nil {
		return err
	}
	return data.WithoutModuleWork().Run(ctx, sink)
}

func writeAsSent(ctx context.Context, job *backup.Job, out dest.Options) ([]string, error) {
	file, err := storage.NewFile(ctx, out.Place)
	if err != nil {
		return nil, err
	}
	s, err := job.WriteFile(ctx, file)
	return append(describeRDB(s, out.Path), dest.Advice(dest.RDB, out.Path, "")...), err
}

func writeShards(ctx context.Context, job *backup.Job, out dest.Options) (lines []string, err error) {
	out.Replaces = backup.IsShardName
	dir, err := storage.NewDir(ctx, out.Place)
	if err != nil {
		return nil, err
	}
	shards, err := job.WriteShards(ctx, dir)
	for _, s := range shards {
		lines = append(lines, describeRDB(s, fsys.Join(out.Path, s.Name))...)
	}
	return lines, err
}

func writeConverted(ctx context.Context, job *backup.Job, out dest.Options) ([]string, error) {
	out.ReadBack = true
	d, err := dest.New(ctx, out)
	if err != nil {
		return nil, err
	}
	spooled, s, err := job.Spool(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = spooled.Close() }()
	src, err := source.Open(ctx, source.Stdin, source.Options{Stdin: spooled})
	if err != nil {
		return nil, err
	}
	defer src.Close()
	data, err := src.Load(ctx, rewrite.Options{})
	if err != nil {
		return nil, err
	}
	data.Now = time.Now().UnixMilli()
	if err := job.Previous.KeepIfLarger(ctx, s); err != nil {
		return nil, err
	}
	stream, err := d.Convert(ctx, []*source.Data{data}, convert.Options{KeepExpired: true})
	if err != nil {
		return nil, err
	}
	return append(rdbNotes(s), d.Summary(stream)...), nil
}

func describeRDB(s backup.RDB, path string) []string {
	checked := "verified"
	if !s.HasChecksum {
		checked = "no checksum"
	}
	wrote := fmt.Sprintf("Wrote %s from %s to %q: %v, %s, %s.", display.Count(s.Keys, "key"), s.From, path, s.Version, display.Size(s.Size), checked)
	return append([]string{wrote}, rdbNotes(s)...)
}

func rdbNotes(s backup.RDB) (notes display.Notes) {
	notes.If(!s.HasChecksum, "Every value was decoded, but the server has rdbchecksum no: a byte that changed on the way would not show.")
	notes.Count(s.Evicted, "The server evicted %s during the scan, which the backup may lack.", "key")
	for _, what := range s.ModuleData {
		notes = append(notes, "Left out "+what+".")
	}
	return notes
}
