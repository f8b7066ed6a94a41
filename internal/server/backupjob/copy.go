package backupjob

import (
	"context"

	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/server/backup"
)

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
