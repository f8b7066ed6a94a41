package backupjob

import (
	"fmt"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/server/backup"
)

// A Report says what a backup has written, and what became of earlier ones.
type Report struct {
	Path    string    `json:"path"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	Keys    int64     `json:"keys"`
	// Size is the bytes before any gzip or zstd.
	Size int64 `json:"size"`
	// Scan is set if the keys are of no single moment.
	Scan bool `json:"scan"`
	// Files has one entry, or one for each shard. It is empty if nothing was written.
	Files []File `json:"files"`
	backup.Pruned
	Notes []string `json:"notes"`
}

// A File is the data of one server.
type File struct {
	Path   string `json:"path"`
	Server string `json:"server"`
	Format string `json:"format"`
	Keys   int64  `json:"keys"`
	Size   int64  `json:"size"`
	// Checksum is not set if the server sent none.
	Checksum bool `json:"checksum"`
}

func fileOf(s backup.RDB, path string) File {
	return File{path, s.From.String(), s.Version.String(), s.Keys, s.Size, s.HasChecksum}
}

func (r *Report) add(f File, s backup.RDB) {
	r.Files, r.Keys, r.Size = append(r.Files, f), r.Keys+f.Keys, r.Size+f.Size
	r.Notes = append(r.Notes, rdbNotes(s)...)
}

func rdbNotes(s backup.RDB) (notes display.Notes) {
	notes.If(!s.HasChecksum, "Every value was decoded, but the server has rdbchecksum no: a byte that changed on the way would not show.")
	notes.Count(s.Evicted, "The server evicted %s during the scan, which the backup may lack.", "key")
	for _, what := range s.ModuleData {
		notes = append(notes, "Left out "+what+".")
	}
	return notes
}

// Lines returns the report for a person.
func (r *Report) Lines() (lines []string) {
	for _, f := range r.Files {
		checked := "verified"
		if !f.Checksum {
			checked = "no checksum"
		}
		lines = append(lines, fmt.Sprintf("Wrote %s from %s to %q: %s, %s, %s.", display.Count(f.Keys, "key"), f.Server, f.Path, f.Format, display.Size(f.Size), checked))
	}
	if r.Scan && len(r.Files) > 0 {
		lines = append(lines, "Each key is as it was when the scan reached it: this is no single moment.")
	}
	lines = append(lines, r.Notes...)
	for _, path := range r.Removed {
		lines = append(lines, fmt.Sprintf("Removed %q.", path))
	}
	for _, held := range r.Held {
		lines = append(lines, fmt.Sprintf("A previous backup is kept as %q until you remove it: %s.", held.Path, held.Reason))
	}
	return lines
}
