package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
)

// A session lasts as long as its connections to the target.
type session struct {
	*run
	control *target
	// What the target was at the start.
	state       state
	release     rdb.Target
	incarnation string
	evicted     int64

	hasLedger, provesPositions, holdsTTLs bool
	// These order the shards' changes to the ledger, and to the libraries.
	claiming, changingLibraries sync.Mutex
	appliers                    []*applier
	// notedNames is nil if there is a ledger.
	notedNames *nameIndex
	// shortlists is nil until a cut-over.
	shortlists atomic.Pointer[shortlists]
	// fenced is set once the source must send nothing but expiries.
	fenced atomic.Bool
	// skipped counts the keys that a scan of the source has passed over, since the target has its own.
	skipped atomic.Int64
}

// openSession connects to the target, and makes sure that it is this sync's to write to.
func (r *run) openSession(ctx context.Context) (_ *session, err error) {
	s := &session{run: r, holdsTTLs: !r.Once}
	layout, err := discover(ctx, r.destination, r.lastTarget)
	if err == nil {
		r.lastTarget, layout.writes = layout, &r.writes
		s.control, err = layout.connect(ctx)
	}
	if r.retries && fault.IsData(err) { // slots are moving, or a failover is under way
		return nil, passingError{err}
	} else if err != nil {
		return nil, err
	}
	if err := s.admitTarget(ctx); err != nil {
		s.control.close()
		return nil, err
	}
	return s, nil
}

func (s *session) close() {
	s.control.close()
	if s.notedNames != nil {
		s.notedNames.close()
	}
}

func (s *session) admitTarget(ctx context.Context) (err error) {
	if err := s.control.refuseSource(s.sourceInfo); err != nil {
		return err
	}
	for i, c := range s.control.conns {
		target, err := c.info.Target()
		switch {
		case err != nil:
			return fault.Data(err)
		case !c.info.IsPrimary() && !s.retries:
			return fault.Dataf("the target %v is a replica of %s:%s; give its primary", c.node, c.info["master_host"], c.info["master_port"])
		case i == 0 || c.line < release.Of(s.release):
			s.release = target
		}
	}
	if err := s.control.excludeOthers(ctx, s.name); err != nil {
		return err
	}
	if _, s.evicted, err = s.control.totals(); err != nil {
		return err
	}
	if s.provesPositions, err = s.control.provesPositions(); err != nil {
		return err
	}
	if s.state, err = s.control.readState(); err != nil {
		return err
	}
	if err := s.startCount(); err != nil {
		return err
	}
	s.incarnation = s.control.incarnation()
	if !s.state.exists() {
		s.hasLedger = s.OnConflict != "" || !s.Adjustments.ChangesNothing()
		return s.refuseOthersKeys()
	}
	switch {
	case s.state[fieldRoutes] != s.routes():
		return fmt.Errorf("%w with another selection, or other renames", ErrOtherState)
	case !s.isOwnSource():
		return fmt.Errorf("%w from %s", ErrOtherState, s.state[fieldSource])
	}
	s.writes.isShared.CompareAndSwap(false, s.state[fieldShared] != "")
	s.writes.isUncounted.CompareAndSwap(false, s.state[fieldUncounted] != "")
	s.hasLedger, s.result.Unfinished = s.state[fieldLedger] == "true", true
	return nil
}

// routes returns a hash of the options that decide which keys are written, and where.
func (s *session) routes() string {
	picks, changes := &s.Selection, &s.Adjustments
	text := fmt.Sprintf("%v %v %v %v %v %v %q", picks.DBs, picks.List, picks.Match, picks.Exclude, picks.Regex, changes.MapDB, changes.Prefixes)
	return strconv.FormatUint(xxh3.HashString(text), 16)
}

// isOwnSource knows the source under another URL by its replication history.
func (s *session) isOwnSource() bool {
	histories := strings.Fields(s.state[fieldHistories])
	for _, field := range s.state.fields(positionPrefix) {
		if at := replica.ParsePosition(s.state[field]); at.Known() {
			histories = append(histories, at.ID)
		}
	}
	return s.WithoutSource || s.state[fieldSource] == s.source.String() || slices.ContainsFunc(s.sourceInfo, func(info live.Info) bool {
		return slices.Contains(histories, info["master_replid"]) || slices.Contains(histories, info["master_replid2"])
	})
}

// refuseOthersKeys fails if a target with no state has keys that the options do not allow for.
func (s *session) refuseOthersKeys() error {
	if s.state.exists() || s.WithoutSource {
		return nil
	}
	keys, _, err := s.control.totals()
	switch {
	case err != nil || keys == 0:
		return err
	case s.result.Unfinished:
		return errStateGone
	case s.OnConflict == "":
		return fmt.Errorf("%w: it has %s. Nothing was written", ErrNotEmpty, display.Count(keys, "key"))
	}
	return nil
}

var errStateGone = fault.Dataf("the key %q has gone from the target: another client has removed it, or another sync has cut over", StateKey)

// beginState marks the target as this sync's, before a copy.
func (s *session) beginState(shards []*shardCopy) error {
	if !s.state.exists() {
		if err := s.control.remove(s.bookkeeping()); err != nil {
			return err
		}
	}
	var ids, histories []string
	for _, shard := range shards {
		histories = append(histories, shard.recording.start.ID)
	}
	for _, f := range s.feeds {
		ids = append(ids, f.id())
	}
	err := s.control.setState(fieldSource, s.source.String(), fieldHistories, strings.Join(histories, " "),
		fieldRoutes, s.routes(), fieldLedger, strconv.FormatBool(s.hasLedger),
		fieldLedgers, strings.Join(s.allLedgers(), " "), fieldShards, strings.Join(ids, " "), fieldEvicted, strconv.FormatInt(s.evicted, 10), fieldReleased, "")
	s.result.Unfinished = s.result.Unfinished || err == nil
	return err
}

// runSession returns nil once the target is ready for clients.
func (r *run) runSession(ctx context.Context) error {
	s, err := r.openSession(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	// The count comes before the session's first write, and the lifting of an old fence before any other failure.
	failure := s.resumeCounting()
	if !r.retries {
		if err := s.admitSource(ctx); err != nil {
			return err
		}
		r.retries = true
	}
	if failure == nil {
		failure = s.copyAndApply(ctx)
	}
	if errors.Is(failure, ErrOtherWriter) && !mayPass(failure) {
		return errors.Join(failure, s.voidPositions())
	}
	return failure
}

func (s *session) copyAndApply(ctx context.Context) error {
	recordings, positions, err := s.copyWhatIsMissing(ctx)
	if err != nil {
		return err
	} else if s.Once {
		return s.finishOnce(ctx, recordings, positions)
	}
	many, err := s.control.hasManyNames()
	if many && err == nil {
		err = s.rewriteNames(ctx)
	}
	if err != nil {
		return err
	}
	return s.stream(ctx, recordings, positions)
}

func (s *session) finish() error {
	s.writes.isStored.Store(false)
	err := s.control.remove(s.bookkeeping())
	s.result.Unfinished = err != nil
	return err
}

// copyWhatIsMissing returns, for each shard, a recording and how much of it the target has.
func (s *session) copyWhatIsMissing(ctx context.Context) (recordings []*recording, positions []replica.Position, err error) {
	s.enter("waiting for the source")
	for _, f := range s.feeds {
		f.request(s.resumesFrom(f)) // all at once, to keep their moments close
	}
	var missing []*shardCopy
	for _, f := range s.feeds {
		from := s.resumesFrom(f)
		r, data, err := f.await(ctx, from)
		if err != nil {
			return nil, nil, err
		}
		if data != nil {
			from, missing = r.start, append(missing, &shardCopy{feed: f, recording: r, data: data})
		}
		recordings, positions = append(recordings, r), append(positions, from)
	}
	if len(missing) == 0 {
		s.report("going on from the position on the target")
		return recordings, positions, nil
	}
	if err := s.suspendCount(); err != nil {
		return nil, nil, err
	}
	server, err := restore.Connect(ctx, s.destination.At(*s.control.witness.Load()))
	if err != nil {
		return nil, nil, s.control.unlessInFlux(ctx, err)
	}
	defer server.Close()
	if err := s.copy(ctx, server, missing); err != nil {
		return nil, nil, s.control.unlessInFlux(ctx, err)
	}
	if !s.Once {
		if err := s.checkCopyCounted(); err != nil {
			return nil, nil, err
		}
		starts := map[*feed]replica.Position{}
		for _, shard := range missing {
			starts[shard.feed] = shard.recording.start
		}
		if err := s.notePositions(s.control, starts); err != nil {
			return nil, nil, err
		}
	}
	for _, shard := range missing {
		shard.copied(shard.recording)
	}
	return recordings, positions, nil
}

// unlessInFlux makes a refusal by the target worth another try, if the target is failing over or moving slots.
func (t *target) unlessInFlux(ctx context.Context, err error) error {
	if !fault.Has[*restore.WriteError](err) && !fault.Has[*restore.RefusalError](err) && !errors.Is(err, live.ErrResharding) && !errors.Is(err, ErrOtherWriter) {
		return err
	}
	if _, _, failure := t.totals(); failure != nil || t.checkPlace(ctx) != nil || t.checkSlots(ctx) != nil {
		return passingError{err}
	}
	return err
}

var errStopped = errors.New("the session has ended")

// stream applies the shards' commands, until something fails or the cut-over is done.
func (s *session) stream(parent context.Context, recordings []*recording, positions []replica.Position) (err error) {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	var fields []string
	for i, f := range s.feeds {
		a, err := s.newApplier(ctx, i, recordings[i], positions[i])
		if err != nil {
			return err
		}
		defer a.target.close()
		s.appliers, fields = append(s.appliers, a), append(fields, positionPrefix+f.id())
	}
	watcher, err := s.control.connect(ctx)
	if err != nil {
		return err
	}
	defer watcher.close()
	if !s.provesPositions {
		if err := s.control.unsetState(append(fields, fieldProcesses)...); err != nil {
			return err
		}
	}
	s.enter("")
	var tasks sync.WaitGroup
	failures := make([]error, len(s.appliers))
	for i, a := range s.appliers {
		tasks.Go(func() { failures[i] = a.run(); stop(failures[i]) })
	}
	tasks.Go(func() {
		for retry.Sleep(ctx, pollInterval) {
			if err := s.checkTarget(ctx, watcher); err != nil {
				stop(err)
			} else if many, _ := watcher.hasManyNames(); many && !s.Cutover { // a failure shows at the next check
				stop(errManyNames)
			}
		}
	})
	if s.Cutover {
		stop(cmp.Or(s.cutOver(ctx), errStopped))
	}
	tasks.Wait()
	s.noteStop()
	if lists := s.shortlists.Load(); lists != nil {
		lists.close()
	}

	// What an applier meets while it stops may weigh more than the reason to stop.
	err = context.Cause(ctx)
	for _, failure := range failures {
		if !errors.Is(failure, err) && (errors.Is(err, errStopped) || mayPass(err) && !mayPass(failure)) {
			err = failure
		}
	}
	if errors.Is(err, errStopped) {
		err = s.finish()
	}
	if err != nil && s.result.Fence != nil {
		return errors.Join(err, s.liftFence(parent))
	}
	return err
}

// checkTarget fails if the target has failed over, has lost keys by itself, or has another writer.
func (s *session) checkTarget(ctx context.Context, t *target) error {
	written := s.checkWriters(ctx, t) // first, so that what follows can say more exactly what has happened
	_, evicted, err := t.totals()
	if err != nil {
		return err
	} else if evicted > s.evicted {
		return &restore.EvictionError{Keys: evicted - s.evicted}
	}
	if r, err := t.onKey("HEXISTS", StateKey, fieldRoutes); err != nil {
		return err
	} else if r.Number == 0 {
		return errStateGone
	}
	return cmp.Or(t.checkPlace(ctx), written)
}
