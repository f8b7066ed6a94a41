package migrate

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// What stands in place of an expiry time.
const (
	gone  = 0
	never = math.MaxInt64
)

// A census counts keys by their database on the target and by when they expire. So two that took
// different times can be compared, for a moment after both. It is safe for concurrent use.
type census struct {
	mu sync.Mutex
	// horizon is the Unix second from which all expiry times count as one.
	horizon int64
	counts  map[censusGroup]int64
}

type censusGroup struct {
	db     int
	second int64
}

func newCensus() *census {
	return &census{horizon: time.Now().Add(24 * time.Hour).Unix(), counts: map[censusGroup]int64{}}
}

func (c *census) add(db int, expiries []int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	floor := c.horizon - 48*60*60
	for _, expiry := range expiries {
		if second := min(expiry/1000, c.horizon); second > floor {
			c.counts[censusGroup{db, second}]++
		}
	}
}

// addAtOnce counts all but some keys of a database from INFO, if nothing in it has a TTL.
func (c *census) addAtOnce(server *conn, db int, but int64) bool {
	if server.hasKeyTTLs(db) || server.hasFieldTTLs(db) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[censusGroup{db, c.horizon}] += server.info.Part(fmt.Sprint("db", db), "keys") - but
	return true
}

func (c *conn) hasKeyTTLs(db int) bool {
	return !strings.Contains(c.info[fmt.Sprint("db", db)], ",expires=0,")
}

func (c *conn) hasFieldTTLs(db int) bool {
	summary := c.info[fmt.Sprint("db", db)]
	return c.line.Has(release.FieldTTLs) && !strings.Contains(summary, ",subexpiry=0") && !strings.Contains(summary, ",keys_with_volatile_items=0")
}

// outlasting returns, by database, the keys that outlast a moment.
func (c *census) outlasting(moment time.Time) (byDB map[int]int64, total int64) {
	byDB = map[int]int64{}
	for group, n := range c.counts {
		if group.second > moment.Unix() {
			byDB[group.db] += n
			total += n
		}
	}
	return byDB, total
}

// countOwn takes a census of the sync's keys in a scope, and gives them their real TTLs if releases is set,
// for which the scope must be everything.
func (s *session) countOwn(ctx context.Context, t *target, in scope, releases bool) (_ *census, err error) {
	if err := t.refreshInfo(); err != nil {
		return nil, err
	}
	counted := newCensus()
	visit := func(c *conn, db int, names []string) error {
		r := expiryReader{conn: c, db: db, onTarget: true, releases: releases, namesExist: !s.hasLedger}
		expiries, err := r.read(names)
		counted.add(db, expiries)
		return err
	}
	if s.hasLedger || !releases || s.OnConflict != "" {
		return counted, s.eachOwn(ctx, t, in, visit)
	}
	// The target was to have no keys of its own, so any that it has are a difference.
	bookkeeping, err := s.countBookkeeping(t)
	if err != nil {
		return nil, err
	}
	return counted, s.eachSelected(ctx, t, in, func(c *conn, db int) bool {
		but := bookkeeping[c]
		if db != 0 {
			but = 0
		}
		return s.picksEveryName() && counted.addAtOnce(c, db, but)
	}, visit)
}

// countBookkeeping returns how many keys the sync keeps for itself on each shard.
func (s *session) countBookkeeping(t *target) (map[*conn]int64, error) {
	counts := map[*conn]int64{}
	for _, name := range s.bookkeeping() {
		r, err := t.onKey("EXISTS", name)
		if err != nil {
			return nil, err
		}
		counts[t.connOf(name)] += r.Number
	}
	return counts, nil
}

// An expiryReader finds out when the keys of one database will be gone.
type expiryReader struct {
	*conn
	db int
	// onTarget is set if times may be held, and releases if they are to be set to the real ones.
	onTarget, releases bool
	// namesExist is set if the server has just listed the names.
	namesExist bool
	releasing  request
	// isHeld tells of each name that was read whether its key or a field has a held time.
	isHeld []bool
}

// heldOf takes the names that were read.
func (r *expiryReader) heldOf(names []string) (held []string) {
	for i, name := range names {
		if r.isHeld[i] {
			held = append(held, name)
		}
	}
	return held
}

func (r *expiryReader) read(names []string) (expiries []int64, err error) {
	r.isHeld = make([]bool, len(names))
	if r.namesExist && !r.hasKeyTTLs(r.db) {
		expiries = slices.Repeat([]int64{never}, len(names))
	} else if expiries, err = r.keyExpiries(names); err != nil {
		return nil, err
	}
	for i, expiry := range expiries {
		if r.onTarget && keyHold.holds(expiry) {
			expiries[i], r.isHeld[i] = keyHold.release(expiry), true
			r.releasing.add("PEXPIREAT", names[i], strconv.FormatInt(expiries[i], 10))
		}
	}
	if err = r.sendReleases(); err == nil && r.hasFieldTTLs(r.db) {
		err = r.readFields(names, expiries)
	}
	return expiries, err
}

func (r *expiryReader) sendReleases() (err error) {
	if r.releases {
		_, err = r.run(r.db, r.releasing)
	}
	r.releasing = request{}
	return err
}

// expiryOf reads the reply to PEXPIRETIME or the like, which counts from start.
func expiryOf(r live.Reply, start int64) int64 {
	switch r.Number {
	case -1:
		return never
	case -2:
		return gone
	}
	return start + r.Number
}

func (r *expiryReader) keyExpiries(names []string) ([]int64, error) {
	expiries := make([]int64, len(names))
	if r.line.Has(release.ExpireTime) {
		replies, err := r.each(r.db, "PEXPIRETIME", names)
		for i, reply := range replies {
			expiries[i] = expiryOf(reply, 0)
		}
		return expiries, err
	}
	commands := make([][]string, len(names))
	for i, name := range names {
		commands[i] = []string{"PTTL", name}
	}
	replies, clocks, err := r.timed(r.db, commands)
	for i, reply := range replies {
		expiries[i] = expiryOf(reply, clocks[i])
	}
	return expiries, err
}

// A hashScan is a hash whose fields are being read.
type hashScan struct {
	index  int
	cursor string
	// last is the latest expiry time of a field so far.
	last int64
}

// readFields lowers the expiry time of each hash to that of its last field.
func (r *expiryReader) readFields(names []string, expiries []int64) error {
	types, err := r.each(r.db, "TYPE", names)
	var hashes []hashScan
	for i, reply := range types {
		if reply.Status == "hash" {
			hashes = append(hashes, hashScan{index: i, cursor: "0"})
		}
	}
	for err == nil && len(hashes) > 0 {
		err = r.readPages(names, hashes)
		hashes = slices.DeleteFunc(hashes, func(h hashScan) bool {
			if h.cursor == "0" {
				expiries[h.index] = min(expiries[h.index], h.last)
			}
			return h.cursor == "0"
		})
	}
	return err
}

// readPages reads the next fields of each hash.
func (r *expiryReader) readPages(names []string, hashes []hashScan) error {
	var scans, asks request
	for _, h := range hashes {
		scans.add("HSCAN", names[h.index], h.cursor, "COUNT", "200", "NOVALUES")
	}
	pages, err := r.run(r.db, scans)
	if err != nil {
		return err
	}
	var asked []int
	for i, page := range pages {
		hashes[i].cursor = string(page.Item(0).Text)
		if fields := texts(page.Item(1)); len(fields) > 0 {
			asks.add(append([]string{"HPEXPIRETIME", names[hashes[i].index], "FIELDS", strconv.Itoa(len(fields))}, fields...)...)
			asked = append(asked, i)
		}
	}
	times, err := r.run(r.db, asks)
	if err != nil {
		return err
	}
	for n, i := range asked {
		for j, reply := range times[n].Items {
			expiry := expiryOf(reply, 0)
			if r.onTarget && fieldHold.holds(expiry) {
				expiry, r.isHeld[hashes[i].index] = fieldHold.release(expiry), true
				r.releasing.add("HPEXPIREAT", names[hashes[i].index], strconv.FormatInt(expiry, 10), "FIELDS", "1", string(pages[i].Item(1).Item(j).Text))
			}
			hashes[i].last = max(hashes[i].last, expiry)
		}
	}
	return r.sendReleases()
}
