package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/command"
)

// Clients wait while the source is fenced. So a cut-over scans for streams and TTLs before that,
// and behind the fence visits only the keys that it has found, and those that writes have added since.

const (
	shortlistPage = 1000
	// quietTries is how often a cut-over looks for a moment in which nothing expires on the source.
	quietTries = 20
)

// A shortlist keeps names on the disk. It is safe for concurrent use.
type shortlist struct {
	mu    sync.Mutex
	pages spool
	// open has, by database, the names that do not fill a page yet.
	open   map[int][]string
	recent nameSet
}

func newShortlist() *shortlist {
	return &shortlist{pages: spool{segmentSize: math.MaxInt64}, open: map[int][]string{}, recent: nameSet{limit: 1 << 18}}
}

func (l *shortlist) add(db int, names []string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.extend(db, names...)
}

// addOnce is for a name that may come again and again.
func (l *shortlist) addOnce(db int, name []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.recent.add(hashOf(db, name)) {
		return nil
	}
	return l.extend(db, string(name))
}

func (l *shortlist) extend(db int, names ...string) error {
	if l.open[db] = append(l.open[db], names...); len(l.open[db]) < shortlistPage {
		return nil
	}
	_, err := l.pages.Write(aof.AppendCommand(nil, append(l.open[db], strconv.Itoa(db))...))
	delete(l.open, db)
	return err
}

// each is for when no more names come. One may be there twice, or be of no key.
func (l *shortlist) each(ctx context.Context, visit func(db int, names []string) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for db, names := range l.open {
		if err := visit(db, slices.Clone(names)); err != nil {
			return err
		}
	}
	_, end, _ := l.pages.bounds()
	for pages := resp.New(io.LimitReader(&spoolReader{ctx: ctx, spool: &l.pages}, end)); ; {
		if err := pages.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		names := make([]string, len(pages.Args)-1)
		for i := range names {
			names[i] = string(pages.Args[i])
		}
		db, _ := strconv.Atoi(string(pages.Args[len(names)])) // as extend wrote it
		if err := visit(db, names); err != nil {
			return err
		}
	}
}

// shortlists are those of one cut-over.
type shortlists struct {
	// untold has the names on the source of keys that may have consumer groups, or be vector sets.
	untold map[*feed]*shortlist
	// held has, by shard of the target, the keys that may have held times.
	held []*shortlist
	// compared is nil if INFO can count the keys, and no value is in doubt.
	compared *comparison
	// isVoid is set once databases have been swapped.
	isVoid atomic.Bool
}

func (s *session) newShortlists(conns sourceConns) *shortlists {
	lists := &shortlists{untold: map[*feed]*shortlist{}}
	for _, f := range s.feeds {
		lists.untold[f] = newShortlist()
	}
	for range s.control.conns {
		lists.held = append(lists.held, newShortlist())
	}
	if !s.picksEveryName() || s.hasLedger || s.OnConflict != "" || conns.sendTTLs() || s.writes.inDoubt() {
		lists.compared = s.newComparison()
	}
	return lists
}

func (l *shortlists) close() {
	for _, list := range slices.AppendSeq(slices.Clone(l.held), maps.Values(l.untold)) {
		list.pages.close()
	}
	if l.compared != nil {
		l.compared.close()
	}
}

// voidComparison is for a write that does not name its keys.
func (s *session) voidComparison() {
	if lists := s.shortlists.Load(); lists != nil && lists.compared != nil {
		lists.compared.differs.Store(true)
	}
}

// shortlist adds the keys of a fitted command: all to a comparison, and the last if it may get a consumer group, a vector set or a held time.
func (a *applier) shortlist(spec *command.Spec, args, keys [][]byte, lastDB int) (err error) {
	lists := a.shortlists.Load()
	if lists == nil {
		return nil
	}
	if lists.compared != nil {
		for _, k := range keysOfCommand(spec, args, a.at.DB) {
			if err := lists.compared.unsettle(a.feed, k.db, k.name, a.onTarget(k.db, []string{k.name})[0]); err != nil {
				return err
			}
		}
	}
	var isUntold, bringsTime bool
	switch spec.Name {
	case "RESTORE", "RENAME", "RENAMENX", "COPY", "MOVE":
		isUntold, bringsTime = true, true
	case "XGROUP CREATE", "VADD":
		isUntold = true
	case "PEXPIREAT", "HPEXPIREAT":
		bringsTime = true
	case "SET":
		bringsTime = len(args) > 4
	}
	if isUntold {
		err = lists.untold[a.feed].addOnce(lastDB, keys[len(keys)-1])
	}
	if bringsTime && err == nil {
		name := a.Adjustments.Name(new([]byte), keys[len(keys)-1])
		err = lists.held[a.target.ShardOf(name)].addOnce(a.Adjustments.DB(lastDB), name)
	}
	return err
}

// fillShortlists scans both sides while the source still takes writes.
func (s *session) fillShortlists(ctx context.Context, conns sourceConns, lists *shortlists) error {
	s.shortlists.Store(lists)
	// The scan of the target must see every write that the appliers have not listed.
	if err := s.drain(ctx, conns); err != nil {
		return err
	}
	if lists.compared != nil {
		err := s.onEachShard(ctx, conns, func(ctx context.Context, f *feed, c *conn, t *target) error {
			return s.compareSource(ctx, lists.compared, f, c, t)
		}).Wait()
		if err == nil {
			err = s.drain(ctx, conns)
		}
		if err != nil {
			return err
		}
		lists.compared.skipped.Store(s.skipped.Load())
	}
	scans, ctx := errgroup.WithContext(ctx)
	for i, c := range conns {
		scans.Go(func() error { return s.scanUntold(ctx, c, lists.untold[s.feeds[i]].add) })
	}
	scans.Go(func() error { return s.scanTarget(ctx, lists) })
	return scans.Wait()
}

func (s *session) scanTarget(ctx context.Context, lists *shortlists) error {
	if err := s.control.refreshInfo(); err != nil {
		return err
	}
	visit := func(c *conn, db int, names []string) error {
		r := expiryReader{conn: c, db: db, onTarget: true, namesExist: !s.hasLedger}
		expiries, err := r.read(names)
		if err == nil && lists.compared != nil {
			err = lists.compared.compareTarget(db, names, expiries)
		}
		if err != nil {
			return err
		}
		return lists.held[slices.Index(s.control.conns, c)].add(db, r.heldOf(names))
	}
	if s.hasLedger || s.OnConflict != "" {
		return s.eachOwn(ctx, s.control, everything, visit)
	}
	return s.eachSelected(ctx, s.control, everything, func(c *conn, db int) bool {
		return lists.compared == nil && !c.hasKeyTTLs(db) && !c.hasFieldTTLs(db)
	}, visit)
}

// A size is what INFO says of a database.
type size struct{ keys, expiring int64 }

// sizes adds up the selected databases of some servers, less a number of keys in database 0.
func (s *session) sizes(conns []*conn, but int64) (_ map[int]size, err error) {
	sizes := map[int]size{}
	if s.picksDB(0) {
		sizes[0] = size{keys: -but}
	}
	for _, c := range conns {
		if c.info, err = c.Info(); err != nil {
			return nil, err
		}
		for _, db := range c.info.Databases() {
			if field := fmt.Sprint("db", db); s.picksDB(db) {
				sizes[db] = size{sizes[db].keys + c.info.Part(field, "keys"), sizes[db].expiring + c.info.Part(field, "expires")}
			}
		}
	}
	return sizes, nil
}

func (s *session) targetSizes() (map[int]size, error) {
	bookkeeping, err := s.countBookkeeping(s.control)
	if err != nil {
		return nil, err
	}
	var but int64
	for _, n := range bookkeeping {
		but += n
	}
	return s.sizes(s.control.conns, but)
}

// haveSameSizes needs no scan: while its TTLs are held, the target loses a key only when the source does.
// The source is fenced, so it has not changed between two looks that agree.
func (s *session) haveSameSizes(ctx context.Context, conns sourceConns) (bool, error) {
	before, err := s.sizes(conns, 0)
	for try := 0; try < quietTries && err == nil; try++ {
		var onTarget, after map[int]size
		if err = s.drain(ctx, conns); err == nil {
			onTarget, err = s.targetSizes()
		}
		if err == nil {
			after, err = s.sizes(conns, 0)
		}
		if err == nil && maps.Equal(before, after) {
			return maps.Equal(after, onTarget), nil
		}
		before = after
	}
	return false, err
}

// releaseShortlisted gives the target's keys their real TTLs if it can prove the counts equal with no scan, and reports whether it has.
func (s *session) releaseShortlisted(ctx context.Context, conns sourceConns, lists *shortlists) (same bool, err error) {
	switch {
	case lists.isVoid.Load():
	case lists.compared == nil:
		same, err = s.haveSameSizes(ctx, conns)
	default:
		s.result.Keys, same, err = s.finishComparison(ctx, conns, lists.compared)
		s.result.Skipped = lists.compared.skipped.Load()
	}
	if !same {
		return false, err
	}
	if err := s.control.refreshInfo(); err != nil {
		return false, err
	}
	shards, shardCtx := errgroup.WithContext(ctx)
	for i, c := range s.control.conns {
		shards.Go(func() error {
			return lists.held[i].each(shardCtx, func(db int, names []string) error {
				_, err := (&expiryReader{conn: c, db: db, onTarget: true, releases: true}).read(names)
				return err
			})
		})
	}
	if err := shards.Wait(); err != nil {
		return false, err
	}
	if lists.compared == nil {
		sizes, err := s.targetSizes()
		if err != nil {
			return false, err
		}
		s.result.Keys = 0
		for _, db := range sizes {
			s.result.Keys += db.keys
		}
	}
	return true, s.drain(ctx, conns)
}
