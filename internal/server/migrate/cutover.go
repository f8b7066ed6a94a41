package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

const (
	// caughtUp is the time in which the target must reach the source before the fence goes up.
	caughtUp = time.Second
	// quietTime is how long a source with no fence must stay without writes.
	quietTime = time.Second
	// stallTime is how long the target may fail to come closer to the source.
	stallTime = 30 * time.Second
	// countTries allows for a scan that gave a key twice.
	countTries = 3
)

// readProbes try the commands with which a cut-over reads the source.
var readProbes = []string{
	"select 0", "time", "scan 0", "type rdbtool", "pttl rdbtool", "pexpiretime rdbtool", "dump rdbtool", "hscan rdbtool 0",
	"hpexpiretime rdbtool FIELDS 1 f", "xinfo groups rdbtool", "xpending rdbtool g", "xrange rdbtool 0 0",
}

// sourceConns are connections to the primaries of the source, by shard.
type sourceConns []*conn

func (s *session) connectSource(ctx context.Context) (conns sourceConns, err error) {
	for _, f := range s.feeds {
		var c *conn
		node, err := f.primary(ctx)
		if err == nil {
			c, err = dial(ctx, node)
		}
		if err != nil {
			conns.close()
			return nil, err
		}
		conns = append(conns, c)
	}
	return conns, nil
}

func (conns sourceConns) close() {
	for _, c := range conns {
		c.Close()
	}
}

// admitSource lifts the fence of a cut-over that was killed, and makes sure that one can be done.
func (s *session) admitSource(ctx context.Context) error {
	if s.result.Fence = parseFence(s.state[fieldFence]); s.result.Fence != nil {
		s.report("an earlier cut-over did not finish")
		if err := s.liftFence(ctx); err != nil {
			s.report("%v; if it is still up, run:\n  %s", err, strings.Join(s.result.Fence.ShellLines(), "\n  "))
			s.result.Fence = nil
		}
	}
	if !s.Cutover {
		return nil
	}
	conns, err := s.connectSource(ctx)
	if err != nil {
		return err
	}
	defer conns.close()
	for _, c := range conns {
		if !c.info.IsPrimary() {
			return fault.Dataf("the source %v is a replica, and a cut-over needs its primary; the position on the target holds for that too", c.node)
		}
		var probes []live.Probe
		for _, probe := range readProbes {
			words := strings.Fields(probe)
			probes = append(probes, live.Probe{Right: "+" + words[0], Command: words})
		}
		if err := c.NeedRights(probes...); err != nil {
			return err
		}
		if !s.NoFence {
			if _, _, err := c.planFence(); err != nil {
				return err
			}
		}
	}
	return nil
}

// cutOver runs beside the appliers. The caller stops those, and then removes the state or lifts the fence.
func (s *session) cutOver(ctx context.Context) error {
	conns, err := s.connectSource(ctx)
	if err != nil {
		return err
	}
	defer conns.close()
	// The scans make garbage and keep little. On a small heap, to collect it so often would double their time.
	defer runtime.KeepAlive(make([]byte, 64<<20))
	lists := s.newShortlists(conns)
	if s.writes.inDoubt() {
		s.enter("comparing the values, and looking for TTLs and streams")
	} else {
		s.enter("looking for TTLs and streams")
	}
	if err := s.fillShortlists(ctx, conns, lists); err != nil {
		return err
	}
	for began := (time.Time{}); time.Since(began) > caughtUp; {
		began = time.Now()
		if err := s.drain(ctx, conns); err != nil {
			return err
		}
	}
	if err := s.feeds[0].source.checkSlots(ctx); err != nil {
		return err
	}
	s.retries = false
	s.enter("cutting over")
	if !s.NoFence {
		if err := s.raiseFence(conns); err != nil {
			return err
		}
	}
	if err := s.drain(ctx, conns); err != nil {
		return err
	}
	s.fenced.Store(true)
	if s.NoFence {
		retry.Sleep(ctx, quietTime)
	}
	if err := s.drain(ctx, conns); err != nil {
		return err
	}
	s.enter("setting the real TTLs, and counting the keys")
	if err := s.control.setState(fieldReleased, "true"); err != nil {
		return err
	}
	if err := s.checkWriters(ctx, s.control); err != nil {
		return err
	}
	// The values come before the groups and vector sets, which are overwritten where they differ.
	comparesValues := s.writes.inDoubt()
	if comparesValues {
		if err := s.compareValues(ctx, conns, lists); err != nil {
			return err
		}
	}
	if err := cmp.Or(s.compareLibraries(conns), s.onEachShard(ctx, conns, s.copyGroups).Wait()); err != nil {
		return err
	}
	isDone, err := s.releaseShortlisted(ctx, conns, lists)
	for try := 1; !isDone && try <= countTries && (err == nil || fault.Has[*CountError](err)); try++ {
		err = s.releaseAndCompare(ctx, conns, try == 1)
		isDone = err == nil
	}
	if err != nil {
		return err
	}
	err = cmp.Or(s.checkStillFenced(ctx, conns), s.feeds[0].source.checkSlots(ctx), s.checkTarget(ctx, s.control))
	if err == nil && s.writes.inDoubt() && !comparesValues {
		return fmt.Errorf("%w during the cut-over", ErrOtherWriter)
	}
	return err
}

// drain returns once the target has all that the source has done so far.
func (s *session) drain(ctx context.Context, conns sourceConns) error {
	var shards errgroup.Group
	for i, c := range conns {
		shards.Go(func() error { return s.drainShard(ctx, i, c) })
	}
	return cmp.Or(shards.Wait(), context.Cause(ctx))
}

func (s *session) drainShard(ctx context.Context, shard int, c *conn) error {
	goal, err := c.Info("replication")
	if err != nil {
		return err
	} else if !goal.IsPrimary() {
		return fmt.Errorf("the source %v has become a replica", c.node)
	}
	a := s.appliers[shard]
	for reached, movedAt := int64(-1), time.Now(); ; {
		if offset := a.doneOffset.Load(); offset != reached {
			reached, movedAt = offset, time.Now()
		}
		if reached >= goal.Int("master_repl_offset") && a.feed.historyOf(a.recording) == goal["master_replid"] {
			return nil
		}
		if !retry.Sleep(ctx, time.Millisecond) {
			return context.Cause(ctx)
		} else if time.Since(movedAt) > stallTime {
			return fmt.Errorf("the target has come no closer to %v for %v", a.feed, stallTime)
		}
	}
}

// onEachShard starts work for all shards of the source, each with connections of its own to the target.
func (s *session) onEachShard(ctx context.Context, conns sourceConns, work func(context.Context, *feed, *conn, *target) error) *errgroup.Group {
	shards, ctx := errgroup.WithContext(ctx)
	for i, c := range conns {
		shards.Go(func() error {
			t, err := s.control.connect(ctx)
			if err != nil {
				return err
			}
			defer t.close()
			return work(ctx, s.feeds[i], c, t)
		})
	}
	return shards
}

// A CountError says that the two sides differ in their numbers of keys.
type CountError struct {
	DB             int // of the target
	Source, Target int64
}

func (e *CountError) Error() string {
	return fmt.Sprintf("the source has %s for database %d that have not expired, and the target has %s",
		display.Count(e.Source, "key"), e.DB, display.Number(e.Target))
}

// Is makes it an error about the data.
func (*CountError) Is(target error) bool { return target == fault.ErrData }

// releaseAndCompare gives the target's keys their real TTLs, and compares the keys that outlast the counting.
// The source's INFO is quicker than a scan, but counts the keys that a node holds outside its slots too.
func (s *session) releaseAndCompare(ctx context.Context, conns sourceConns, trustsInfo bool) error {
	var onTarget *census
	onSource := newCensus()
	s.skipped.Store(0)
	counting := s.onEachShard(ctx, conns, func(ctx context.Context, f *feed, c *conn, t *target) error {
		return s.countSource(ctx, f, c, t, onSource, trustsInfo)
	})
	var err error
	if conns.sendTTLs() {
		err = cmp.Or(counting.Wait(), s.drain(ctx, conns))
	}
	if err == nil {
		onTarget, err = s.countOwn(ctx, s.control, everything, true)
	}
	if err := cmp.Or(counting.Wait(), err, s.drain(ctx, conns)); err != nil {
		return err
	}
	var latest int64
	for _, c := range slices.Concat(conns, s.control.conns) {
		clock, err := c.do(0, "TIME")
		if err != nil {
			return err
		}
		latest = max(latest, clockOf(clock))
	}
	want, _ := onSource.outlasting(time.UnixMilli(latest))
	got, total := onTarget.outlasting(time.UnixMilli(latest))
	for _, db := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))) {
		if want[db] != got[db] {
			return &CountError{db, want[db], got[db]}
		}
	}
	s.result.Keys, s.result.Skipped = total, s.skipped.Load()
	return nil
}

// sendsTTLs is true of a server whose stream says how long a key has to live, and not until when.
func sendsTTLs(line release.Line) bool { return !line.Has(release.ExpireTime) }

func (conns sourceConns) sendTTLs() bool {
	return slices.ContainsFunc(conns, func(c *conn) bool { return sendsTTLs(c.line) })
}

// countSource adds the selected keys of a shard to a census, and gives the target the expiry times that the stream did not.
func (s *session) countSource(ctx context.Context, f *feed, c *conn, t *target, counted *census, trustsInfo bool) error {
	skips := func(db int) bool {
		return !s.picksDB(db) || trustsInfo && s.picksEveryName() && !s.hasLedger && counted.addAtOnce(c, db, 0)
	}
	return s.eachWritten(ctx, f, c, t, skips, func(db int, names []string, keys []key) error {
		expiries, err := (&expiryReader{conn: c, db: db, namesExist: true}).read(names)
		counted.add(s.Adjustments.DB(db), expiries)
		if err != nil || !sendsTTLs(c.line) {
			return err
		}
		return t.setExpiries(keys, expiries)
	})
}

// eachWritten scans a shard of the source, and visits what [session.written] returns.
func (s *session) eachWritten(ctx context.Context, f *feed, c *conn, t *target, skips func(db int) bool, visit func(db int, names []string, keys []key) error) error {
	var strays int64
	defer func() { s.reportStrays(f, strays) }()
	return c.eachKey(ctx, skips, func(db int, names []string) error {
		for _, name := range names {
			if !f.has([]byte(name)) && s.Selection.PicksName(db, []byte(name)) {
				strays++
			}
		}
		names, keys, err := s.written(f, t, db, names)
		if err != nil {
			return err
		}
		return visit(db, names, keys)
	})
}

// onTarget returns the keys that names in a database of the source become.
func (s *session) onTarget(db int, names []string) []key {
	var scratch []byte
	keys := make([]key, len(names))
	for i, name := range names {
		if len(s.Adjustments.Prefixes) > 0 {
			name = string(s.Adjustments.Name(&scratch, []byte(name)))
		}
		keys[i] = key{s.Adjustments.DB(db), name}
	}
	return keys
}

// written returns the names on the source whose keys the sync has written, and those keys.
func (s *session) written(f *feed, t *target, db int, all []string) (names []string, keys []key, err error) {
	all = slices.DeleteFunc(all, func(name string) bool { return !f.has([]byte(name)) || !s.Selection.PicksName(db, []byte(name)) })
	keys = s.onTarget(db, all)
	if !s.hasLedger {
		return all, keys, nil
	}
	origins, err := t.lookUp(keys)
	var written []key
	for i, text := range origins {
		if !parseOrigin(text).skipped {
			names, written = append(names, all[i]), append(written, keys[i])
		}
	}
	s.skipped.Add(int64(len(all) - len(names)))
	return names, written, err
}

func (t *target) setExpiries(keys []key, expiries []int64) error {
	var commands []keyCommand
	for i, k := range keys {
		if expiries[i] != gone && expiries[i] != never {
			held, err := keyHold.apply(expiries[i])
			if err != nil {
				return err
			}
			commands = append(commands, keyCommand{k, []string{"PEXPIREAT", k.name, strconv.FormatInt(held, 10)}})
		}
	}
	_, err := t.runEach(commands)
	return err
}
