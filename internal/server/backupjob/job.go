// Package backupjob writes one backup of a server to a DEST of any form.
package backupjob

import (
	"context"
	"fmt"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/backup"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// Write takes the backup. Its report is of use also together with an error. If the path has
// [storage.TimeField] and keep is above zero, it then removes all but that many of the series.
func Write(ctx context.Context, job *backup.Job, out dest.Options, keep int) (*Report, error) {
	start := time.Now()
	r := &Report{Started: start.UTC().Truncate(time.Second), Scan: job.Scan, Notes: []string{}, Pruned: backup.Pruned{Removed: []string{}, Held: []backup.Held{}}}
	defer func() { r.Seconds = time.Since(start).Round(time.Millisecond).Seconds() }()
	series, err := storage.ParseSeries(out.Path)
	if err != nil {
		return r, err
	}
	if series != nil {
		out.Path = series.At(start)
	}
	r.Path = out.Path
	if out.Force && out.Path != dest.Stdout {
		job.Previous = backup.FindPrevious(ctx, out.Path, readPrevious)
	}
	write := r.writeConverted
	if form, _ := dest.FormOf(out.Path, out.Form); job.InCluster() {
		write = r.writeShards
	} else if form == dest.RDB && out.Path != dest.Stdout {
		write = r.writeAsSent
	}
	err = write(ctx, job, out)
	if p := job.Previous; p != nil && p.KeptAs != "" {
		r.Held = append(r.Held, backup.Held{Path: p.KeptAs, Reason: p.Why})
	}
	if err != nil || series == nil {
		return r, err
	}
	series.AbortUploads(ctx, start)
	if keep == 0 {
		return r, nil
	}
	pruned, err := backup.Prune(ctx, series, out.Path, keep, readPrevious)
	r.Removed, r.Held = append(r.Removed, pruned.Removed...), append(r.Held, pruned.Held...)
	if err != nil {
		return r, fmt.Errorf("the backup is written, but older ones could not be removed: %w", err)
	}
	return r, nil
}

func readPrevious(ctx context.Context, path string, sink pipeline.Sink) error {
	data, err := source.OpenData(ctx, path, source.Options{})
	if err != nil {
		return err
	}
	defer data.Close()
	return data.WithoutModuleWork().ForNames().Run(ctx, sink)
}

func (r *Report) writeAsSent(ctx context.Context, job *backup.Job, out dest.Options) error {
	file, err := storage.NewFile(ctx, out.Place)
	if err != nil {
		return err
	}
	s, err := job.WriteFile(ctx, file)
	if err == nil {
		r.add(fileOf(s, out.Path), s)
	}
	return err
}

func (r *Report) writeShards(ctx context.Context, job *backup.Job, out dest.Options) error {
	out.Replaces = backup.IsShardName
	dir, err := storage.NewDir(ctx, out.Place)
	if err != nil {
		return err
	}
	shards, err := job.WriteShards(ctx, dir)
	if err != nil {
		return err
	}
	for _, s := range shards {
		r.add(fileOf(s, fsys.Join(out.Path, s.Name)), s)
	}
	return nil
}

func (r *Report) writeConverted(ctx context.Context, job *backup.Job, out dest.Options) error {
	out.ReadBack = true
	d, err := dest.New(ctx, out)
	if err != nil {
		return err
	}
	spooled, s, err := job.Spool(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = spooled.Close() }()
	data, err := source.OpenData(ctx, source.Stdin, source.Options{Stdin: spooled})
	if err != nil {
		return err
	}
	defer data.Close()
	data.Now = time.Now().UnixMilli()
	if err := job.Previous.KeepIfLarger(ctx, s); err != nil {
		return err
	}
	stream, err := d.Convert(ctx, []*source.Data{data}, convert.Options{KeepExpired: true})
	if err != nil {
		return err
	}
	f := fileOf(s, out.Path)
	f.Format, f.Keys, f.Size = d.Format(stream), stream.Tally.Keys, d.Written().Bytes
	r.add(f, s)
	r.Notes = append(append(r.Notes, stream.Tally.Notes()...), dest.DatabasesAdvice(stream.Tally.HighestDB)...)
	return nil
}

// Copy takes a backup for a command to read, in files that have no name. The server is done with before the command begins,
// so a slow reader never makes it hold a fork or buffers.
func Copy(ctx context.Context, job *backup.Job, name string, events *events.Sink) (source.ServerCopy, error) {
	job.OnReceive, job.Report = events.Advance, events.Say
	end := events.Begin("Receiving", 0)
	files, rdbs, err := job.SpoolAll(ctx)
	end()
	if err != nil {
		return source.ServerCopy{}, err
	}
	copied := source.ServerCopy{Name: name}
	for i, s := range rdbs {
		copied.RDBs = append(copied.RDBs, source.ServerRDB{Node: s.From.String(), File: files[i]})
		for _, note := range rdbNotes(s) {
			events.Say(note)
		}
	}
	if job.Scan && job.Keys == nil {
		events.Say("Each key of " + name + " is as it was when the scan reached it: this is no single moment.")
	}
	return copied, nil
}
