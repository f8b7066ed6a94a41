package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/server/metrics"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// A progress is how far the AOF has come. It is safe for concurrent use.
type progress struct {
	replica.Progress
	mu   sync.Mutex
	mark replica.Position // the last in the AOF

	// appends is the number of the store's last, and syncedAt the last Unix millisecond at which all were on the disk.
	appends, syncedAt  atomic.Int64
	flushes, fullSyncs atomic.Int64
}

// written notes that the AOF has all up to offset, and returns the time up to which it is complete.
func (p *progress) written(offset int64, mark replica.Position) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mark = mark
	return p.Reached(offset)
}

// watchSyncs keeps syncedAt up to date until ctx ends.
func (p *progress) watchSyncs(ctx context.Context, store *aof.Store) {
	for at, appends := time.Now(), p.appends.Load(); retry.Sleep(ctx, maintainInterval); {
		if store.Durable() >= appends {
			p.syncedAt.Store(at.UnixMilli())
			at, appends = time.Now(), p.appends.Load()
		}
	}
}

func (p *progress) status(connected bool, start time.Time) metrics.Status {
	s := metrics.Status{Connected: connected, SyncedAt: time.UnixMilli(p.syncedAt.Load()), Flushes: p.flushes.Load(), FullSyncs: p.fullSyncs.Load()}
	s.Lag, s.LagBytes = p.Lag(start)
	return s
}

// save overwrites the record in place and does not sync it: it names the position that it
// holds for, and without it a gap only seems longer.
func (p *progress) save(dir string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.mark.Known() {
		return nil
	}
	text, err := json.Marshal(generation.Seen{Position: p.mark.String(), Time: p.CompleteUntil().UTC().Truncate(time.Second)})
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
	p.SetCompleteUntil(known)
	p.mark = logged
	return nil
}
