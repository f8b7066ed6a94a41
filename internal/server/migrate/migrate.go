// Package migrate keeps one server or cluster equal to another, until clients move over.
//
// A feed follows each shard of the source onto the disk. A session lasts as long as its connections
// to the target: it has restore copy the shards for which the target has no position, and then runs
// an applier for each. All that a later run needs is on the target, in [StateKey].
package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/metrics"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/internal/server/restore"
)

// pollInterval is how often each side is asked whether its primaries or slots have changed.
const pollInterval = 500 * time.Millisecond

// Options say what a sync copies, and how it ends. With none of Once, Cutover and WithoutSource, only its context ends it.
type Options struct {
	// Selection must go by name alone, and Adjustments must only rename.
	Selection   selection.Selection
	Adjustments prepare.Adjustments
	OnConflict  restore.OnConflict
	// Rate limits a copy, and not the commands after it.
	Rate        restore.Rate
	KeepModules bool
	// PassFlush lets the target lose what the source has lost in a flush or a restart.
	PassFlush bool
	// CountAsReplica and AllowEviction are about the source, as for a [replica.Follower].
	CountAsReplica, AllowEviction bool

	// Once ends after the copy, and Cutover once the source is fenced and the target has all of it.
	Once, Cutover bool
	// NoFence leaves it to the user to stop the source's writers for Cutover.
	NoFence bool
	// WithoutSource makes the target ready as it is. With AllowUnproven, that may be in the middle of a copy.
	WithoutSource, AllowUnproven bool

	// Report gets a line for each event, from any goroutine.
	Report func(line string)
	// Metrics may be nil.
	Metrics *metrics.Registry
}

// A Result describes the target, after an error too.
type Result struct {
	// Keys counts those of the last copy or, after a cut-over, those that had not expired.
	Keys int64
	// Skipped counts the keys that the target had of its own.
	Skipped int64
	// Unfinished is set if the target holds a sync that has not been cut over.
	Unfinished bool
	// Fence is what is still up on the source.
	Fence Fence
}

// A run is one call of Run.
type run struct {
	Options
	source, destination *live.Endpoint
	// name is that of its connections to the target.
	name   string
	table  *command.Table
	start  time.Time
	writes writeCount

	feeds      []*feed
	sourceInfo []live.Info // by shard
	lastTarget *topology
	// retries is set once both sides have been admitted, and cleared by a fence, after which every failure is final.
	retries bool
	result  Result
	// phase is empty while commands are being applied.
	phase atomic.Pointer[string]
}

// Run returns nil only if the target is ready for clients.
func Run(ctx context.Context, source, target *live.Endpoint, options Options) (_ Result, err error) {
	r := &run{Options: options, source: source, name: clientPrefix + rand.Text(), start: time.Now()}
	r.destination = target.Named(r.name).Watched(r.writes.sending)
	if r.table, err = command.NewTable(source.Renames()); err != nil {
		return Result{}, err
	}
	if r.WithoutSource {
		err = r.finishWithoutSource(ctx)
		return r.result, err
	}
	layout, err := discover(ctx, source, nil)
	if err != nil {
		return Result{}, noSource(err)
	}
	for {
		if err = r.follow(ctx, layout); !errors.Is(err, errResharded) || !r.retries {
			return r.result, err
		}
		r.report("%v; the shards that have changed will be copied again once no slot is moving", errResharded)
		if layout = r.awaitRest(ctx, layout); layout == nil {
			return r.result, ctx.Err()
		}
	}
}

func noSource(err error) error {
	if mayPass(err) {
		return fmt.Errorf("%w: %w", ErrNoSource, err)
	}
	return err
}

func (r *run) report(format string, args ...any) { r.Report(fmt.Sprintf(format, args...)) }

func (r *run) enter(phase string) {
	r.phase.Store(&phase)
	if phase != "" {
		r.Report(phase)
	}
}

// awaitRest returns the source's layout once two looks agree, since a resharding rests between its slots. It returns nil if ctx ends.
func (r *run) awaitRest(ctx context.Context, earlier *topology) *topology {
	var (
		before   *topology
		failures retry.Streak
	)
	for retry.Sleep(ctx, 2*pollInterval) {
		now, err := discover(ctx, r.source, earlier)
		if err == nil && before != nil && slices.EqualFunc(before.Shards, now.Shards, sameSlots) {
			return now
		}
		before = now
		if !errors.Is(err, live.ErrResharding) && failures.IsNews(err) {
			r.report("%v; trying again", err)
		}
	}
	return nil
}

// follow runs one session after another, for as long as the source has this layout.
func (r *run) follow(ctx context.Context, layout *topology) error {
	ctx, stop := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop(nil)
	r.feeds, r.sourceInfo = nil, nil
	for i, shard := range layout.Shards {
		info, err := shard.Primary().Info(ctx)
		if err != nil {
			return noSource(err)
		}
		f := r.newFeed(ctx, layout.sourceShard(i), stop)
		defer f.close()
		defer r.Metrics.Add(f.label, func() metrics.Status { return f.status(r.start) })()
		r.feeds, r.sourceInfo = append(r.feeds, f), append(r.sourceInfo, info)
	}
	tasks.Go(func() { r.showLag(ctx) })
	tasks.Go(func() { stop(layout.watchSlots(ctx)) })
	var (
		failures retry.Streak
		delay    retry.Delay
	)
	for {
		began := time.Now()
		err := r.runSession(ctx)
		if time.Since(began) > 2*time.Second {
			failures, delay = retry.Streak{}, retry.Delay{}
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil && mayPass(err):
			return context.Cause(ctx)
		case !r.retries || !mayPass(err) || errors.Is(err, errResharded):
			return err
		case errors.Is(err, errFullSync):
			r.report("%v; copying again", err)
			continue
		case errors.Is(err, errManyNames):
			r.report("%v; rewriting it", err)
			continue
		case failures.IsNews(err):
			r.report("%v; trying again", err)
		}
		if !delay.Wait(ctx) {
			return context.Cause(ctx)
		}
	}
}

// newFeed returns one that calls fail if its follower gives up.
func (r *run) newFeed(ctx context.Context, shard *sourceShard, fail context.CancelCauseFunc) *feed {
	report := r.Report
	if shard.label != "" {
		report = func(line string) { r.Report(shard.label + ": " + line) }
	}
	f := &feed{sourceShard: shard}
	f.startFollower = func(retries bool) (stop func()) {
		follower := &replica.Follower{
			Locate: shard.primary, Sink: f, Progress: &f.received, Name: "sync", Report: report, Poll: pollInterval,
			Retries: retries, HastensRDB: true, AllowEviction: r.AllowEviction,
			MayCount: func(ctx context.Context, node live.Node) bool { return r.CountAsReplica || hasOnlyFence(ctx, node) },
		}
		ctx, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		running.Go(func() {
			if err := follower.Run(ctx); ctx.Err() == nil {
				fail(finalError{err})
			}
		})
		return func() { cancel(); running.Wait() }
	}
	return f
}

// showLag reports when the target has caught up, and how things stand: often while it has not, and seldom while it has.
func (r *run) showLag(ctx context.Context) {
	const often, seldom, inStep = 5 * time.Second, time.Minute, 2 * time.Second
	saidAt, wasInStep := time.Now(), false
	for retry.Sleep(ctx, 100*time.Millisecond) {
		all := metrics.Status{Connected: true}
		for _, f := range r.feeds {
			s := f.status(r.start)
			all.Connected, all.Lag, all.LagBytes = all.Connected && s.Connected && !s.SyncedAt.IsZero(), max(all.Lag, s.Lag), all.LagBytes+s.LagBytes
		}
		phase := r.phase.Load()
		isInStep := phase != nil && *phase == "" && all.Connected && all.Lag < inStep
		switch quiet := time.Since(saidAt); {
		case isInStep && (!wasInStep || quiet > seldom):
			r.report("in sync; lag %v", all.Lag.Round(100*time.Millisecond))
		case isInStep || phase == nil || quiet < often:
			continue
		case *phase != "":
			r.report("still %s; lag %v", *phase, all.Lag.Round(time.Second))
		case all.Connected:
			r.report("catching up; lag %v, %s", all.Lag.Round(time.Second), display.Size(all.LagBytes))
		case wasInStep || quiet > seldom:
			r.report("not connected; lag %v", all.Lag.Round(time.Second))
		default:
			continue
		}
		saidAt, wasInStep = time.Now(), isInStep
	}
}
