package migrate

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/metrics"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// errFullSync ends the commands of a recording that a full sync has followed.
var errFullSync = errors.New("the source could not go on from where its link broke")

// A recording is what a shard of the source has sent since one full sync, or since a position on the target.
type recording struct {
	// rdb is nil if there was no full sync, and once the target has the data.
	rdb   *spool
	start replica.Position
	// commands has the offsets of the replication stream.
	commands *spool

	// ids are the names of the history, oldest first: a failover gives it a new one. The feed's lock guards them.
	ids []string
	// applied is set once the target has all the commands that there will be.
	applied bool
}

func newRecording(start replica.Position) *recording {
	return &recording{start: start, ids: []string{start.ID}, commands: &spool{segmentSize: segmentSize, first: start.Offset, end: start.Offset}}
}

func (r *recording) close() {
	r.commands.close()
	if r.rdb != nil {
		r.rdb.close()
	}
}

// A feed follows one shard of the source onto the disk, whatever the state of the target. It is a [replica.Sink].
type feed struct {
	*sourceShard
	startFollower func(retries bool) (stop func())
	stop          func()

	mu sync.Mutex
	// from is where the follower starts, until it has made a recording.
	from       replica.Position
	recordings []*recording

	// received is how far the disk has come, and onTarget how far the target has.
	received, onTarget replica.Progress
	linked, applying   atomic.Bool
	flushes, fullSyncs atomic.Int64
}

// request asks the source anew, unless what follows a position, or an RDB, is on the disk or on its way.
func (f *feed) request(from replica.Position) {
	f.mu.Lock()
	awaited := f.stop != nil && len(f.recordings) == 0 && (f.from == from || !f.from.Known())
	f.mu.Unlock()
	if r, _ := f.find(from); r != nil || awaited {
		return
	}
	f.close()
	f.from = from
	f.stop = f.startFollower(f.stop != nil)
}

// await returns what was requested: a recording that goes on from the position, or else one with its RDB.
func (f *feed) await(ctx context.Context, from replica.Position) (r *recording, rdb *spool, err error) {
	for {
		if r, rdb = f.find(from); r != nil {
			return r, rdb, nil
		}
		if !retry.Sleep(ctx, 5*time.Millisecond) {
			return nil, nil, context.Cause(ctx)
		}
	}
}

// find frees the recordings before the one that it returns.
func (f *feed) find(from replica.Position) (_ *recording, rdb *spool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.recordings, func(r *recording) bool {
		first, end, _ := r.commands.bounds()
		return r.rdb == nil && !r.applied && slices.Contains(r.ids, from.ID) && first <= from.Offset && from.Offset <= end
	})
	if i < 0 {
		if i = len(f.recordings) - 1; i < 0 || f.recordings[i].rdb == nil {
			return nil, nil
		}
	}
	for _, r := range f.recordings[:i] {
		r.close()
	}
	f.recordings = f.recordings[i:]
	return f.recordings[0], f.recordings[0].rdb
}

// copied frees the RDB of a recording.
func (f *feed) copied(r *recording) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.rdb.close()
	r.rdb = nil
}

// close ends the follower, and frees the disk.
func (f *feed) close() {
	if f.stop != nil {
		f.stop()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.recordings {
		r.close()
	}
	f.recordings = nil
}

func (f *feed) latest() *recording {
	if len(f.recordings) == 0 {
		return nil
	}
	return f.recordings[len(f.recordings)-1]
}

// historyOf returns the present name of a recording's history, which holds for all of its offsets.
func (f *feed) historyOf(r *recording) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return r.ids[len(r.ids)-1]
}

// reached notes that the target has a recording up to offset.
func (f *feed) reached(r *recording, offset int64) {
	r.commands.trim(offset - maxUnnoted) // where the position on the target may stand
	f.mu.Lock()
	defer f.mu.Unlock()
	if r == f.latest() {
		f.onTarget.Reached(offset)
	}
}

// Position may lie inside a command: a server goes on from any byte.
func (f *feed) Position() replica.Position {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.latest()
	if r == nil {
		return f.from
	}
	_, end, ended := r.commands.bounds()
	if ended != nil {
		return replica.Position{}
	}
	return replica.Position{ID: r.ids[len(r.ids)-1], Offset: end}
}

// FullSync lets the RDB be read while it arrives.
func (f *feed) FullSync(_ context.Context, data *bufio.Reader, at replica.Position, received func()) error {
	r, rdb := newRecording(at), &spool{segmentSize: math.MaxInt64}
	r.rdb = rdb
	f.fullSyncs.Add(1)
	f.mu.Lock()
	if last := f.latest(); last != nil {
		last.commands.finish(errFullSync)
	}
	f.from, f.recordings = replica.Position{}, append(f.recordings, r)
	f.onTarget.Reset()
	f.mu.Unlock()

	// A server sends small pieces, each of which would cost a write and wake the check.
	pieces := bufio.NewWriterSize(rdb, 1<<20)
	_, err := data.WriteTo(pieces)
	if err == nil {
		err = pieces.Flush()
	}
	rdb.finish(cmp.Or(err, io.EOF))
	if err == nil {
		received()
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.recordings = slices.DeleteFunc(f.recordings, func(other *recording) bool { return other == r })
	r.commands.close()
	return err // the garbage collector closes the RDB's file, which may still be read
}

// Follow adds the commands to the latest recording.
func (f *feed) Follow(_ context.Context, stream replica.Stream) error {
	f.mu.Lock()
	r := f.latest()
	if r == nil {
		r = newRecording(stream.Start)
		r.ids, f.recordings = []string{f.from.ID}, []*recording{r}
		f.onTarget.Reset()
	}
	if !slices.Contains(r.ids, stream.Start.ID) {
		r.ids = append(r.ids, stream.Start.ID)
	}
	f.mu.Unlock()
	f.linked.Store(true)
	defer f.linked.Store(false)
	for buffer := make([]byte, 256<<10); ; {
		_, end, _ := r.commands.bounds()
		f.received.Reached(end)
		n, readErr := stream.Read(buffer)
		if _, err := r.commands.Write(buffer[:n]); err != nil || readErr != nil {
			return cmp.Or(err, readErr)
		}
	}
}

// Observe ignores a server that has not yet said which history it has.
func (f *feed) Observe(at time.Time, offset int64) {
	if f.linked.Load() {
		f.onTarget.ServerAt(at, offset)
	}
}

func (f *feed) status(start time.Time) metrics.Status {
	s := metrics.Status{
		Connected: f.linked.Load() && f.applying.Load(), SyncedAt: f.onTarget.CompleteUntil(),
		Flushes: f.flushes.Load(), FullSyncs: f.fullSyncs.Load(),
	}
	s.Lag, s.LagBytes = f.onTarget.Lag(start)
	return s
}
