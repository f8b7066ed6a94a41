package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/funclib"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
)

// largeDatabase is the number of keys from which the loss of half a database is a disaster by itself.
const largeDatabase = 100

// A shardCopy is the RDB of one shard of the source, on its way to the target.
type shardCopy struct {
	*feed
	recording *recording
	data      *spool
	// What the latest pass has found. keys counts by the database of the target.
	keys      map[int]int64
	libraries []string
	strays    atomic.Int64
}

func (c *shardCopy) scope(_, slot int) bool { return c.hasSlot(slot) }

// A copying replaces the target's data for some shards of the source. It is a [restore.Data].
type copying struct {
	*session
	shards []*shardCopy
	stream *prepare.Stream
	// skipped has the keys that the target has of its own, and skippedKeys counts them.
	skipped     *nameIndex
	skippedKeys int64
	// expiresSoon is set by a pass that holds no TTL, if one could run out during the copy.
	expiresSoon atomic.Bool
	// gathered has the hashes of the names by shard of the target, from the check until they are noted.
	gathered []spool
}

// copy checks all that it can before its first write.
func (s *session) copy(ctx context.Context, server *restore.Server, shards []*shardCopy) error {
	c := &copying{session: s, shards: shards, skipped: newNameIndex()}
	defer c.skipped.close()
	if !s.hasLedger {
		c.gathered = make([]spool, len(s.control.conns))
		for i := range c.gathered {
			c.gathered[i].segmentSize = segmentSize
			defer c.gathered[i].close()
		}
	}
	s.enter("checking the data")
	plan, refusal := c.check(ctx, server)
	if err := cmp.Or(s.countAgain(ctx), refusal); err != nil {
		return err
	}
	if err := s.refuseOthersKeys(); err != nil {
		return err
	}
	s.holdsTTLs = s.holdsTTLs || c.expiresSoon.Load()
	if err := c.clear(ctx); err != nil {
		return err
	}
	for _, shard := range shards {
		s.reportStrays(shard.feed, shard.strays.Load())
	}
	s.enter("copying " + display.Count(c.stream.Tally.Keys, "key"))
	if err := c.claimKeys(ctx); err != nil {
		return err
	}
	result, err := plan.Write(ctx)
	if err != nil {
		return err
	}
	// Only a huge key shows this late that commands cannot hold all of it.
	if err := result.Losses.Err(server.Target.String()); err != nil {
		return err
	}
	s.result.Keys, s.result.Skipped = result.Keys, c.skippedKeys
	s.report("copied %s to %v", display.Count(result.Keys, "key"), server)
	if c.skippedKeys > 0 {
		s.report("skipped %s that the target has", display.Count(c.skippedKeys, "key"))
	}
	return nil
}

func (s *session) reportStrays(f *feed, count int64) {
	if count > 0 {
		s.report("%v holds %s outside its slots, where no client can read; sync leaves that out", f, display.Count(count, "key"))
	}
}

func (c *copying) check(ctx context.Context, server *restore.Server) (*restore.Plan, error) {
	var inputs []prepare.Input
	for _, shard := range c.shards {
		r, err := rdb.NewReader(shard.data.readAll(ctx))
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, prepare.Input{
			Header: r.Header(), Target: r.Header().Target(), Now: time.Now().UnixMilli(), Rereadable: true,
			HasChecksum: true, // restore decodes every value
			Run:         func(ctx context.Context, sink pipeline.Sink) error { return c.read(ctx, shard, sink) },
		})
	}
	var err error
	c.stream, err = prepare.New(inputs, prepare.Options{
		Adjustments: c.Adjustments, KeepExpired: true, Target: server.Target, KeepModules: c.KeepModules,
	}, true)
	if err != nil {
		return nil, err
	}
	// The keys that are in the way are the sync's own, or are dealt with by claimKeys.
	plan, err := server.Check(ctx, c, restore.Options{OnConflict: restore.Replace, Rate: c.Rate, Overhead: c.overhead})
	if err != nil {
		return nil, err
	}
	libraries, err := c.openLibraries(c.control)
	if err != nil {
		return nil, err
	}
	codes := map[string]string{}
	for _, shard := range c.shards {
		if err := c.refuseLoss(ctx, shard); err != nil {
			return nil, err
		}
		for _, code := range shard.libraries {
			// Shards differ while a library is rolled out. If commands follow, the cut-over checks that this has ended.
			name := string(funclib.Name([]byte(code)))
			if other, seen := codes[name]; seen && other != code && c.Once {
				return nil, errLibraryDiffers(name)
			}
			codes[name] = code
			if _, err := libraries.admit(code, true); err != nil {
				return nil, err
			}
		}
	}
	return plan, nil
}

// overhead is what a name takes in a list or a ledger. A later copy frees as much as it takes.
func (c *copying) overhead(name []byte) int64 {
	const inList, inLedger = 10, 88
	switch {
	case c.state.exists():
		return 0
	case c.hasLedger:
		return inLedger + int64(len(name))*5/4 // an allocator rounds up
	}
	return inList
}

// read sends the selected entries of a shard to sink.
func (c *copying) read(ctx context.Context, shard *shardCopy, sink pipeline.Sink) error {
	r, err := rdb.NewReader(shard.data.readAll(ctx))
	if err != nil {
		return err
	}
	shard.keys, shard.libraries = map[int]int64{}, nil
	shard.strays.Store(0)
	counting := pipeline.CountKeys(func(db int, count private.KeyCount) { shard.keys[c.Adjustments.DB(db)] += count.Keys })
	return pipeline.Run(ctx, r, pipeline.Filter(func(turn *pipeline.Turn) pipeline.Step {
		return func(e *rdb.Entry) (bool, error) {
			switch {
			case e.Kind == rdb.KindFunction:
				if err := turn.Wait(); err != nil {
					return false, err
				}
				code, err := c.libraryOf(e)
				shard.libraries = append(shard.libraries, code)
				return false, err
			case e.Kind != rdb.KindKey:
			case isBookkeeping(e.DB, e.Key):
				return false, errChained
			case !c.Selection.PicksName(e.DB, e.Key):
				return false, nil
			case !shard.has(e.Key):
				shard.strays.Add(1)
				return false, nil
			}
			return true, nil
		}
	}, pipeline.Tee(counting, sink)))
}

// libraryOf returns the code of a library that the target can hold.
func (c *copying) libraryOf(e *rdb.Entry) (string, error) {
	code, err := e.Value.AppendString(nil)
	if err != nil {
		return "", err
	}
	adapter := rdb.NewAdapter(rdb.AdaptOptions{Target: c.release})
	_, err = adapter.Adapt(e)
	return string(code), cmp.Or(err, adapter.Losses().Err(c.release.String()))
}

var errChained = fault.Dataf("the source has the key %q, so it is itself the target of a sync that has not been cut over", StateKey)

// Run sends the keys as they are to be written.
func (c *copying) Run(ctx context.Context, sink pipeline.Sink) error {
	if c.gathered != nil {
		sink = pipeline.Tee(c.gatherNames(), sink)
	}
	soon := c.start.Add(longestCopy).UnixMilli()
	return c.stream.Run(ctx, pipeline.Filter(func(*pipeline.Turn) pipeline.Step {
		var fields selection.FieldEditor
		return func(e *rdb.Entry) (bool, error) {
			if e.Kind != rdb.KindKey {
				return false, nil
			}
			switch isSkipped, err := c.isSkipped(e); {
			case isSkipped || err != nil:
				return false, err
			case isBookkeeping(e.DB, e.Key):
				return false, errReserved
			case c.holdsTTLs:
				return true, holdEntry(e, &fields)
			}
			expires, err := expiresBefore(e, soon, &fields)
			if expires {
				c.expiresSoon.Store(true)
			}
			return true, err
		}
	}, sink))
}

func (c *copying) isSkipped(e *rdb.Entry) (bool, error) {
	if c.skippedKeys == 0 {
		return false, nil
	}
	return c.skipped.has(hashOf(e.DB, e.Key))
}

var errReserved = inexactf("a key would become %q or the like, which sync keeps for itself", StateKey)

// refuseLoss fails if a shard comes with under half the keys that the target has of it, in all or in a large database.
func (c *copying) refuseLoss(ctx context.Context, shard *shardCopy) error {
	if c.PassFlush || !c.state.exists() {
		return nil
	}
	counted, err := c.countOwn(ctx, c.control, shard.scope, false)
	if err != nil {
		return err
	}
	had, hadInAll := counted.outlasting(time.Now())
	var inAll int64
	for _, n := range shard.keys {
		inAll += n
	}
	if 2*inAll < hadInAll {
		return fmt.Errorf("%v has come back with %s, under half of its %s; %w", shard, display.Count(inAll, "key"), display.Number(hadInAll), ErrFlush)
	}
	for _, db := range slices.Sorted(maps.Keys(had)) {
		if had[db] >= largeDatabase && 2*shard.keys[db] < had[db] {
			return fmt.Errorf("%v has come back with %s for database %d, under half of its %s; %w",
				shard, display.Count(shard.keys[db], "key"), db, display.Number(had[db]), ErrFlush)
		}
	}
	return nil
}

// clear voids the shards' positions, and then leaves the target with their libraries and none of their keys.
func (c *copying) clear(ctx context.Context) error {
	var resuming []string
	for _, f := range c.feeds {
		if !slices.ContainsFunc(c.shards, func(shard *shardCopy) bool { return shard.feed == f }) {
			resuming = append(resuming, f.id())
		}
	}
	isStale := func(field string) bool { return !slices.Contains(resuming, strings.Split(field, ":")[1]) }
	c.writes.isStored.Store(false)
	stale := slices.DeleteFunc(c.state.fields(positionPrefix), func(field string) bool { return !isStale(field) })
	if err := c.control.unsetState(append(stale, fieldProcesses)...); err != nil {
		return err
	}
	if err := c.beginState(c.shards); err != nil {
		return err
	}
	if c.state.exists() {
		c.enter("removing the keys of the last copy")
		err := c.removeOwn(ctx, c.control, func(db, slot int) bool {
			return slices.ContainsFunc(c.shards, func(shard *shardCopy) bool { return shard.scope(db, slot) })
		})
		if err == nil && len(resuming) == 0 {
			err = cmp.Or(c.control.remove(c.allLedgers()), c.control.unsetState(fieldNames))
		}
		if err != nil {
			return err
		}
	}
	libraries, err := c.openLibraries(c.control)
	if err == nil {
		err = libraries.remove(isStale)
	}
	for _, shard := range c.shards {
		for i := 0; i < len(shard.libraries) && err == nil; i++ {
			err = libraries.load(shard.id(), shard.libraries[i], true)
		}
	}
	return err
}
