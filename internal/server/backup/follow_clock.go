package backup

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"sync"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// A progress tells up to what time the AOF holds every write of the server, by comparing the
// offsets that the server reports with those that have been written. It is safe for concurrent use.
type progress struct {
	mu      sync.Mutex
	seen    time.Time
	offset  int64            // that has been written, or -1 before a link records
	mark    replica.Position // the last in the AOF
	pending []reported
}

// reported says that the server had gone no further than offset at that time.
type reported struct {
	at     time.Time
	offset int64
}

// newLink forgets the offsets, which may be of another history.
func (p *progress) newLink() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offset, p.pending = -1, nil
}

func (p *progress) serverAt(at time.Time, offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = append(p.pending, reported{at, offset})
	p.settle()
}

// written notes that the AOF has all up to offset, and returns the time up to which it is complete.
func (p *progress) written(offset int64, mark replica.Position) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offset, p.mark = offset, mark
	p.settle()
	return p.seen
}

func (p *progress) settle() {
	for ; len(p.pending) > 0 && p.pending[0].offset <= p.offset; p.pending = p.pending[1:] {
		p.seen = p.pending[0].at
	}
}

func (p *progress) has(offset int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offset >= offset
}

// save overwrites the record in place and does not sync it: it names the position that it
// holds for, and without it a gap only seems longer.
func (p *progress) save(dir string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.mark.Known() {
		return nil
	}
	text, err := json.Marshal(generation.Seen{Position: p.mark.String(), Time: p.seen.UTC().Truncate(time.Second)})
	if err != nil {
		return err
	}
	disk, path := fsys.OS{}, filepath.Join(dir, generation.SeenFile)
	return cmp.Or(disk.Overwrite(path, 0, append(text, '\n')), disk.Truncate(path, int64(len(text))+1))
}

// load takes over what an earlier run knew of the AOF in dir, which reaches logged.
func (p *progress) load(dir string, logged replica.Position) error {
	if at := replica.ParsePosition(generation.ReadSeen(fsys.Disk{}, dir).Position); at.ID != logged.ID || at.Offset > logged.Offset {
		// A crash has cost the AOF commands that the record counts on.
		if err := (fsys.OS{}).RemoveAll(filepath.Join(dir, generation.SeenFile)); err != nil {
			return err
		}
	}
	known := generation.At(fsys.Disk{}, dir).KnownUntil()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen, p.mark = known, logged
	return nil
}
