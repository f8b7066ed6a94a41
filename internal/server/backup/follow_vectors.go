package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// Redis does not send its replicas a VADD that replaces a vector. It does count that command, so the
// follower compares the count with the VADDs that it has got, and takes a full sync if they differ.

// vectorSyncInterval limits those full syncs, since each is a fork of the server and a generation on the disk.
const vectorSyncInterval = time.Hour

// ErrOldVectors says that a follower may lack vectors which the server has replaced.
var ErrOldVectors = fault.Data(errors.New("the server may have replaced vectors with VADD, which it does not send to replicas"))

// A vaddCount is how many VADDs a server had run without an error when its stream was at an offset.
type vaddCount struct {
	at          time.Time
	runID       string
	ran, offset int64
}

func countVADDs(ctx context.Context, node live.Node) (vaddCount, error) {
	asked := time.Now()
	reply, err := node.Do(ctx, "INFO", "server", "replication", "commandstats")
	info, field := live.ParseInfo(string(reply.Text)), "cmdstat_VADD"
	if info[field] == "" {
		field = "cmdstat_vadd"
	}
	return vaddCount{asked, info["run_id"], info.Part(field, "calls") - info.Part(field, "failed_calls"), info.Int("master_repl_offset")}, err
}

// A vectorWatch finds VADDs that the server ran and did not send. It is safe for concurrent use.
type vectorWatch struct {
	mu sync.Mutex
	// watching is set while the server has the module.
	watching bool
	// last is the count that the next is compared with, and received has the offsets of the VADDs since.
	last     vaddCount
	received []int64
	// missedSince is zero unless the AOF may have old vectors.
	missedSince time.Time
	// atFork is the count from the start of the last full sync, and syncedAt when the last one for vectors was asked for.
	atFork   vaddCount
	syncedAt time.Time
}

// linked runs as soon as the server has answered PSYNC, which for a full sync is when it forks.
func (w *vectorWatch) linked(ctx context.Context, node live.Node, info live.Info, full bool) {
	var count vaddCount
	watching := slices.Contains(info.Modules(), "vectorset")
	if watching && full {
		count, _ = countVADDs(ctx, node) // without it, the first comparison finds that any VADD may be missing
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watching, w.atFork = watching, count
}

// synced notes that the RDB of a full sync is the AOF's base.
func (w *vectorWatch) synced() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last, w.received, w.missedSince = w.atFork, nil, time.Time{}
}

// receive notes a VADD in the stream. A new link may repeat the last ones.
func (w *vectorWatch) receive(offset int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n := len(w.received); w.watching && offset >= w.last.offset && (n == 0 || offset > w.received[n-1]) {
		w.received = append(w.received, offset)
	}
}

// compare takes a count whose offset the AOF has reached, and reports whether it is the first to show a miss.
func (w *vectorWatch) compare(count vaddCount) (isNews bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	sent, _ := slices.BinarySearch(w.received, count.offset)
	want := w.last.ran + int64(sent)
	if count.runID != w.last.runID { // nothing is known of this server's earlier VADDs
		want = 0
	}
	if isNews = count.ran != want && w.missedSince.IsZero(); isNews {
		w.missedSince = cmp.Or(w.last.at, count.at)
	}
	w.last, w.received = count, slices.Delete(w.received, 0, sent)
	return isNews
}

// missed returns since when vectors may be missing, or zero.
func (w *vectorWatch) missed() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.missedSince
}

// watchVectors returns an error when it is time for a full sync, and nil once ctx has ended.
func (f *follower) watchVectors(ctx context.Context, node live.Node) error {
	w := &f.vectors
	for w.watching && retry.Sleep(ctx, f.poll) {
		count, err := countVADDs(ctx, node)
		for err == nil && !f.progress.Has(count.offset) && retry.Sleep(ctx, maintainInterval) {
		}
		if err != nil || ctx.Err() != nil { // a server that does not answer ends the link
			continue
		}
		isNews, next := w.compare(count), w.syncedAt.Add(vectorSyncInterval)
		switch {
		case !w.missed().IsZero() && time.Now().After(next):
			w.syncedAt = time.Now()
			return replica.LinkError{Err: fmt.Errorf("%w; %w", ErrOldVectors, replica.ErrFullSync)}
		case isNews:
			f.report("%v; this backup keeps the old ones until a full sync at %s", ErrOldVectors, display.Time(next))
		}
	}
	<-ctx.Done()
	return nil
}

// checkVectors fails for a follower that ends before the full sync which it needs.
func (f *follower) checkVectors() error {
	if since := f.vectors.missed(); !since.IsZero() {
		return fmt.Errorf("%w. Vector sets in %q may be as they were at %s; all else is complete\nRun the same command again, and it takes a full sync",
			ErrOldVectors, f.dir.path, display.Time(since))
	}
	return nil
}
