package backup

import (
	"bufio"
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
	cmdtable "github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	minRetryDelay = 50 * time.Millisecond
	maxRetryDelay = 5 * time.Second
	rdbName       = "dump.rdb"
)

// ErrWouldCount is the cause of a refusal to follow a primary that counts its replicas.
var ErrWouldCount = fault.Data(errors.New("min-replicas-to-write is set, and would count this backup as a replica although it can never take over"))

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
	// Force takes over an AOF that no follower has written, as the first generation.
	Force bool
	// Report gets a line for each event. Shards call it concurrently.
	Report func(line string)

	// poll is how often the settings and the place of a primary are looked at.
	poll time.Duration
}

// Follow keeps an AOF of a server in dir, or one for each shard of a cluster,
// until ctx ends. It returns nil then, if there is a whole backup on the disk.
// Once it has been attached, it outlasts any failure of the server or the network.
func Follow(ctx context.Context, endpoint *live.Endpoint, dir string, opts FollowOptions) error {
	opts.poll = cmp.Or(opts.poll, 2*time.Second)
	node, info, err := identify(ctx, endpoint.Node)
	if err != nil {
		return err
	}
	if info.InCluster() {
		return followCluster(ctx, node, dir, opts)
	}
	return (&follower{FollowOptions: opts, locate: endpoint.Node}).run(ctx, dir)
}

// A follower keeps the AOF of one server.
type follower struct {
	FollowOptions
	locate func(context.Context) (live.Node, error)
	// retries makes it try again after a failure; the first link sets it.
	retries bool

	dir      *directory
	store    *aof.Store // nil while there is no sound AOF
	saver    *rdb.Saver
	logged   tail
	progress progress

	linkFailures, saveFailures, progressFailures streak
	failover                                     failoverGuard

	retryDelay   time.Duration
	rewriteDelay time.Duration
	rewriteAfter time.Time
}

func (f *follower) report(format string, args ...any) { f.Report(fmt.Sprintf(format, args...)) }

// A streak is a run of tries. It reports a failure only if it differs from the one before.
type streak struct{ last string }

func (s *streak) isNews(err error) bool {
	before := s.last
	if s.last = ""; err != nil {
		s.last = err.Error()
	}
	return err != nil && s.last != before
}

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
	for {
		err := f.attach(ctx)
		_, passing := errors.AsType[replica.LinkError](err)
		switch {
		case ctx.Err() != nil && f.dir.hasAOF():
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !passing || !f.retries:
			return err
		case errors.Is(err, errDiverged), errors.Is(err, errCannotReplay):
			f.logged = tail{}
			f.report("%v; asking for a full sync", err)
		case f.linkFailures.isNews(err):
			f.report("%v; trying again", err)
		}
		f.retryDelay = min(max(2*f.retryDelay, minRetryDelay), maxRetryDelay)
		sleep(ctx, f.retryDelay)
	}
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
	if f.store = nil; store == nil {
		return nil
	}
	return store.Close()
}

// attach follows the primary for as long as one link lasts.
func (f *follower) attach(ctx context.Context) (err error) {
	asked := time.Now()
	node, info, err := identify(ctx, f.locate)
	if err != nil {
		return replica.LinkError{Err: err}
	}
	if isShuttingDown(info) {
		return replica.LinkError{Err: fmt.Errorf("%s: %w", node, errShuttingDown)}
	}
	if err := f.checkNotCounted(node, info); err != nil {
		return err
	}
	if err := checkBacklogRoom(node, info); err != nil && !f.AllowEviction {
		return replica.LinkError{Err: err}
	}
	table, err := cmdtable.NewTable(nil)
	if err != nil {
		return err
	}
	if !f.retries {
		f.checkFailoverRight(ctx, node, info)
	} else {
		f.failover.abort(ctx, node, info, f.Report) // no link can be made during one
	}
	f.progress.newLink()
	f.noteOffset(asked, info)
	ctx, cancel := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	defer func() {
		cancel(err)
		tasks.Wait()
		f.saveProgress()
		err = context.Cause(ctx) // the first failure, which the others follow from
	}()
	l, err := replica.Dial(ctx, node, info)
	if err != nil {
		return err
	}
	defer l.Close()
	tasks.Go(func() { cancel(f.watchServer(ctx, node)) })
	tasks.Go(func() { cancel(f.watchPlace(ctx, node)) })

	start, full, err := l.Sync(f.logged.Position)
	if err != nil {
		return err
	}
	keepAlive := func() { tasks.Go(func() { l.KeepAlive(ctx) }) }
	if full {
		f.report("full sync from %s", node)
		start, err = f.takeRDB(ctx, l, start, keepAlive)
	} else {
		f.report("partial sync from %s", node)
		keepAlive()
		if f.store == nil {
			err = f.openStore()
		}
	}
	if err == nil {
		err = f.startSaving(full)
	}
	if err != nil {
		return err
	}
	f.retries, f.retryDelay, f.linkFailures = true, 0, streak{}
	f.report("following %s from offset %d", node, start.Offset)
	tasks.Go(func() { cancel(f.maintain(ctx)) })
	r := recorder{
		store: f.store, saver: f.saver, logged: &f.logged, sent: info.Int("master_repl_offset"),
		progress: &f.progress, dir: f.dir.path, table: table, report: f.report, unknown: map[string]bool{},
	}
	return r.record(ctx, l, start)
}

// takeRDB starts a new generation. Until that is whole and verified, the
// directory keeps its AOF.
func (f *follower) takeRDB(ctx context.Context, l *replica.Link, at replica.Position, received func()) (replica.Position, error) {
	snapshot, err := l.RDB()
	if err != nil {
		return at, err
	}
	in := bufio.NewReaderSize(snapshot, copyBuffer)
	if at.DB, err = streamDB(in); err != nil {
		return at, err
	}
	if err := f.closeStore(); err != nil {
		return at, err
	}
	f.store, err = aof.ResetStore(ctx, f.dir.path, func(w io.Writer) error {
		if err := copyBase(ctx, w, in); err != nil {
			return err
		}
		received()
		return f.dir.retireFiles(ctx)
	}, at.String(), f.storeOptions())
	if err == nil {
		f.logged = tail{Position: at}
	}
	return at, err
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
	err = writeEntries(ctx, w, r, rdb.WriterOptions{Fork: header.Fork, Release: header.Release, WrittenAt: header.WrittenAt, InLog: true})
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
				if f.saveFailures.isNews(err) {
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
	_, inAOF := errors.AsType[*aof.FormatError](err)
	_, inBase := errors.AsType[*rdb.FormatError](err)
	return inAOF || inBase || errors.Is(err, aof.ErrNoManifest)
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
