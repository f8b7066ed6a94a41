package backup

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"sync"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	cmdtable "github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/metrics"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/rdb"
)

const rdbName = "dump.rdb"

// FollowOptions set up Follow.
type FollowOptions struct {
	Fsync aof.FsyncPolicy
	// Save keeps an RDB beside the AOF.
	Save []rdb.SaveRule
	// RewritePercentage and RewriteMinSize are as in [aof.StoreOptions].
	RewritePercentage int
	RewriteMinSize    int64
	// KeepFor is how long a generation stays after its end.
	KeepFor time.Duration
	// CountAsReplica accepts a primary that has min-replicas-to-write set.
	CountAsReplica bool
	// AllowEviction accepts a primary that has no room for a replication backlog.
	AllowEviction bool
	// FromReplicas attaches to a replica in the place of each primary.
	FromReplicas bool
	// Force takes over an AOF that no follower has written, as the first generation.
	Force bool
	// Report gets a line for each event. Shards call it concurrently.
	Report func(line string)
	// Metrics may be nil.
	Metrics *metrics.Registry

	// poll is how often the settings and the place of a primary are looked at.
	poll time.Duration
	// renames are those of the endpoint.
	renames map[string]string
}

// Follow keeps an AOF of a server in dir, or one for each shard of a cluster,
// until ctx ends. It returns nil then, if there is a whole backup on the disk.
// Once it has been attached, it outlasts any failure of the server or the network.
func Follow(ctx context.Context, endpoint *live.Endpoint, dir string, opts FollowOptions) error {
	opts.poll, opts.renames = cmp.Or(opts.poll, replica.DefaultPoll), endpoint.Renames()
	node, info, err := live.Identify(ctx, endpoint.Node)
	if err != nil {
		return err
	}
	if info.InCluster() {
		return followCluster(ctx, node, dir, opts)
	}
	return newFollower(opts, findSource(opts.FromReplicas, func(ctx context.Context) ([]live.Node, error) {
		node, err := endpoint.Node(ctx)
		return []live.Node{node}, err
	})).run(ctx, dir)
}

// A follower keeps the AOF of one server. It is a [replica.Sink].
type follower struct {
	FollowOptions
	link replica.Follower
	// shard is empty outside a cluster.
	shard string

	dir      *directory
	store    *aof.Store // nil while there is no sound AOF
	saver    *rdb.Saver
	logged   tail
	progress progress
	vectors  vectorWatch

	saveFailures retry.Streak
	rewriteDelay time.Duration
	rewriteAfter time.Time

	noting       sync.Mutex
	notedAt      time.Time
	noteFailures retry.Streak
}

func newFollower(opts FollowOptions, locate func(context.Context) (live.Node, error)) *follower {
	f := &follower{FollowOptions: opts}
	f.link = replica.Follower{
		Locate: locate, Sink: f, Progress: &f.progress.Progress, Name: "backup", Report: opts.Report, Poll: opts.poll,
		MayCount: func(context.Context, live.Node) bool { return opts.CountAsReplica }, AllowEviction: opts.AllowEviction,
		Linked: f.vectors.linked,
	}
	return f
}

func (f *follower) report(format string, args ...any) { f.Report(fmt.Sprintf(format, args...)) }

func (f *follower) run(ctx context.Context, dir string) (err error) {
	if f.dir, err = claimDirectory(dir, f.Force); err != nil {
		return err
	}
	defer func() {
		err = cmp.Or(err, f.closeStore())
		if f.saver != nil {
			err = cmp.Or(err, f.saver.Close())
		}
		err = cmp.Or(err, f.dir.release())
	}()
	if f.dir.hasAOF() {
		if err := f.openStore(); isDamage(err) {
			f.report("the AOF cannot be continued, and will be kept as a generation: %v", err)
		} else if err != nil {
			return err
		}
	}
	start := time.Now()
	defer f.Metrics.Add(f.shard, func() metrics.Status { return f.status(start) })()
	err = f.link.Run(ctx)
	if ctx.Err() != nil && f.dir.hasAOF() {
		return f.checkVectors()
	}
	return err
}

func (f *follower) status(start time.Time) metrics.Status {
	status := f.progress.status(f.link.Connected(), start)
	if since := f.vectors.missed(); !since.IsZero() {
		status.Lag = max(status.Lag, time.Since(since))
	}
	return status
}

func (f *follower) storeOptions() aof.StoreOptions {
	return aof.StoreOptions{
		WriterOptions:     aof.WriterOptions{Fsync: f.Fsync, Timestamps: true},
		Prefix:            f.dir.prefix,
		RewritePercentage: f.RewritePercentage,
		RewriteMinSize:    f.RewriteMinSize,
	}
}

func (f *follower) openStore() (err error) {
	if f.store, err = aof.OpenStore(f.dir.path, f.storeOptions()); err != nil {
		return err
	}
	found := f.store.Recovery()
	if found.Cut > 0 {
		f.report("cut a torn end of %d bytes off the AOF", found.Cut)
	}
	f.logged.Position = replica.ParsePosition(found.Mark)
	f.logged.ahead, err = lastCommands(f.dir.path, int(found.AfterMark))
	return cmp.Or(err, f.progress.load(f.dir.path, f.logged.Position))
}

func (f *follower) closeStore() error {
	store := f.store
	f.progress.appends.Store(0)
	f.store = nil
	if store == nil {
		return nil
	}
	return store.Close()
}

// Position is that of the AOF's last mark.
func (f *follower) Position() replica.Position { return f.logged.Position }

// FullSync starts a new generation. Until that is whole and verified, the directory keeps its AOF.
func (f *follower) FullSync(ctx context.Context, data *bufio.Reader, at replica.Position, received func()) (err error) {
	f.progress.fullSyncs.Add(1)
	if err := f.closeStore(); err != nil {
		return err
	}
	f.store, err = aof.ResetStore(ctx, f.dir.path, func(w io.Writer) error {
		if err := copyBase(ctx, w, data); err != nil {
			return err
		}
		received()
		return f.dir.retireFiles(ctx)
	}, at.String(), f.storeOptions())
	if err == nil {
		f.logged = tail{Position: at}
		f.vectors.synced()
	}
	return err
}

// Follow appends the commands of one link, and meanwhile looks after the directory.
func (f *follower) Follow(ctx context.Context, stream replica.Stream) error {
	table, err := cmdtable.NewTable(f.renames)
	if err == nil && f.store == nil {
		err = f.openStore()
	}
	if err == nil {
		err = f.startSaving(stream.AfterFullSync)
	}
	if err != nil {
		return err
	}
	var tasks sync.WaitGroup
	tasks.Go(func() { stream.End(f.maintain(ctx)) })
	tasks.Go(func() { stream.End(f.watchVectors(ctx, stream.Node)) })
	tasks.Go(func() { f.progress.watchSyncs(ctx, f.store) })
	r := recorder{
		store: f.store, saver: f.saver, logged: &f.logged, sent: stream.Sent,
		progress: &f.progress, vectors: &f.vectors, dir: f.dir.path, isShard: f.shard != "", table: table, report: f.report, unknown: map[string]bool{},
	}
	stream.End(r.record(ctx, stream, stream.Start))
	tasks.Wait()
	f.noteProgress(true)
	if err = context.Cause(ctx); errors.Is(err, replica.ErrFullSync) {
		f.logged = tail{}
	}
	return err
}

// Observe keeps the directory's record of how recent it is.
func (f *follower) Observe(time.Time, int64) { f.noteProgress(false) }

// noteProgress writes once a second, or always.
func (f *follower) noteProgress(always bool) {
	f.noting.Lock()
	defer f.noting.Unlock()
	if now := time.Now(); always || now.Unix() != f.notedAt.Unix() {
		f.notedAt = now
		if err := f.progress.save(f.dir.path); f.noteFailures.IsNews(err) {
			f.report("cannot note how recent the backup is: %v", err)
		}
	}
}

// copyBase copies an RDB, but for any record that its server was importing slots: a server outside
// the cluster crashes on that. The commands that follow finish the import, or delete its keys.
func copyBase(ctx context.Context, w io.Writer, in *bufio.Reader) error {
	if !recordsSlotImport(in) {
		_, err := io.Copy(w, in)
		return err
	}
	r, err := rdb.NewReader(in)
	if err != nil {
		return err
	}
	header := r.Header()
	err = writeEntries(ctx, w, r, rdb.WriterOptions{Fork: header.Fork, Release: header.Release, WrittenAt: header.WrittenAt, InAOF: true})
	if err == nil {
		_, err = io.Copy(io.Discard, in)
	}
	return err
}

func (f *follower) startSaving(replaced bool) (err error) {
	if len(f.Save) == 0 {
		return nil
	}
	if f.saver == nil {
		f.saver, err = rdb.NewSaver(filepath.Join(f.dir.path, rdbName), f.dir.writeRDB, rdb.SaverOptions{
			Rules: f.Save,
			OnSave: func(err error) {
				if f.saveFailures.IsNews(err) {
					f.report("saving %s failed, and the AOF goes on: %v", rdbName, err)
				}
			},
		})
		replaced = true // nothing says how old an RDB from an earlier run is
	}
	if err == nil && replaced {
		f.saver.Changed(math.MaxInt32)
	}
	return err
}

func isDamage(err error) bool {
	return fault.Has[*aof.FormatError](err) || fault.Has[*rdb.FormatError](err) || errors.Is(err, aof.ErrNoManifest)
}

// recordsSlotImport looks at the records before the first key, where a server puts that one.
func recordsSlotImport(in *bufio.Reader) bool {
	head, _ := in.Peek(in.Size()) // a failure shows when it is read
	r, err := rdb.NewReader(bytes.NewReader(head))
	if err != nil {
		return false
	}
	for e := (&rdb.Entry{Kind: rdb.KindAux}); err == nil && e.Kind != rdb.KindKey; {
		e, err = r.Next()
	}
	return r.Traits().SlotImport
}
