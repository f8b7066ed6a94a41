package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	// scanCount is the most names that one SCAN asks for.
	scanCount = 500
	// maxPasses bounds the passes over a database that seems to have more keys than SCAN has given.
	maxPasses = 5
)

// ScanOptions say what a backup may cost.
type ScanOptions struct {
	// AllowEviction goes on although the server has no room for our replies or for a replication backlog, or evicts keys.
	AllowEviction bool
	// AllowLoss goes on although modules keep data that DUMP does not give.
	AllowLoss bool
}

// ScanLosses are what a scan was allowed to lose.
type ScanLosses struct {
	// Evicted is the rise in the server's evicted_keys.
	Evicted int64
	// ModuleData describes each kind of data that was left out.
	ModuleData []string
}

// A scanner builds an RDB from ordinary commands.
type scanner struct {
	ScanOptions
	ScanLosses
	link *live.Link
	out  *rdb.Writer
	// info is the server's latest answer to INFO.
	info live.Info
	// hasExpiryTimes is set if the server has PEXPIRETIME, and hasSizes if it has MEMORY USAGE.
	hasExpiryTimes, hasSizes bool
	db                       int
	wire                     []byte
	replies                  []live.Reply
}

// scan writes an RDB with every key that the server holds from its start to
// its end, each as it was at some moment in between. With keys, it has only those.
func scan(ctx context.Context, node live.Node, info live.Info, options ScanOptions, keys [][]byte, w io.Writer) (ScanLosses, error) {
	link, err := node.Link(ctx, 0)
	if err != nil {
		return ScanLosses{}, err
	}
	defer link.Close()
	s := &scanner{ScanOptions: options, link: link, info: info}
	if info.InCluster() && !info.IsPrimary() {
		_, err = s.must("READONLY") // or else it sends each read to its primary
	}
	if err == nil && keys != nil {
		err = s.readKeys(w, keys)
	} else if err == nil {
		err = s.run(w)
	}
	if err != nil {
		return s.ScanLosses, fmt.Errorf("%s: %w", node, err)
	}
	return s.ScanLosses, nil
}

func (s *scanner) run(w io.Writer) error {
	target, err := s.info.Target()
	if err != nil {
		return err
	}
	if err := s.prepare(target); err != nil {
		return err
	}
	if err := s.startRDB(w, target); err != nil {
		return err
	}
	if target.Has(rdb.FeatureFunctions) {
		if err := s.functions(); err != nil {
			return fmt.Errorf("FUNCTION DUMP: %w", err)
		}
	}
	start, err := s.readDatabaseStats()
	if err != nil {
		return err
	}
	for _, db := range start.databases() {
		if err := s.database(db); err != nil {
			return fmt.Errorf("database %d: %w", db, err)
		}
	}
	end, err := s.readDatabaseStats()
	if err != nil {
		return err
	}
	if err := start.checkNotReplaced(end); err != nil {
		return err
	}
	return s.out.Close()
}

// prepare refuses, before a key is read, what is known to end badly.
func (s *scanner) prepare(target rdb.Target) error {
	if err := s.observe(s.info); err != nil {
		return err
	}
	if err := s.needRoom(startCost, "the buffers of a scan"); err != nil {
		return err
	}
	s.hasExpiryTimes = release.Of(target).Has(release.ExpireTime)
	noKey := rand.Text()
	probe := func(right string, command ...string) live.Probe { return live.Probe{Right: right, Command: command} }
	probes := []live.Probe{
		probe("+scan", "SCAN", "0", "COUNT", "1"), probe("+dump", "DUMP", noKey), probe("+select", "SELECT", "0"),
		probe("+dbsize", "DBSIZE"), probe("+multi", "MULTI"), probe("+exec", "EXEC"),
		probe("+memory|usage", "MEMORY", "USAGE", noKey), probe("+ft._list", "FT._LIST"),
	}
	if s.hasExpiryTimes {
		probes = append(probes, probe("+pexpiretime", "PEXPIRETIME", noKey), probe("+function|dump", "FUNCTION", "DUMP"))
	} else {
		probes = append(probes, probe("+pttl", "PTTL", noKey), probe("+time", "TIME"))
	}
	if release.Of(target).Has(release.NoTouch) {
		// This stays on, so that a backup does not change which keys are evicted next.
		probes = append(probes, probe("+client|no-touch", "CLIENT", "NO-TOUCH", "ON"))
	}
	if err := s.link.NeedRights(probes...); err != nil {
		return err
	}
	size, err := s.link.Ask("MEMORY", "USAGE", noKey)
	if err != nil {
		return err
	}
	s.hasSizes = !size.FailedWith("ERR")
	if harm := s.harmOfFilling(); !s.hasSizes && harm != nil {
		return fault.Dataf("it has no MEMORY USAGE to tell which replies fit under its maxmemory, so %w", harm)
	}
	return s.checkModules()
}

// must returns an error reply as an error.
func (s *scanner) must(args ...string) (live.Reply, error) {
	r, err := s.link.Ask(args...)
	if r.Failed() {
		err = fmt.Errorf("%s: %w", args[0], r.Err())
	}
	return r, err
}

func (s *scanner) functions() error {
	r, err := s.link.Ask("FUNCTION", "DUMP")
	switch {
	case err != nil || r.FailedWith("ERR unknown command") && s.info.Int("number_of_libraries") == 0:
		return err
	case r.Failed():
		return r.Err()
	}
	libraries, err := rdb.ParseFunctionDump(r.Text)
	for i := 0; i < len(libraries) && err == nil; i++ {
		err = s.out.WriteEntry(&rdb.Entry{Kind: rdb.KindFunction, Value: rdb.StringValue(libraries[i])})
	}
	return err
}

// database copies a database, and checks the keys that SCAN gave against DBSIZE. Under
// writes the two may differ by chance, but then a further pass finds further keys.
func (s *scanner) database(db int) error {
	if err := s.use(db); err != nil {
		return err
	}
	// SCAN may give a key twice, and a server refuses an RDB that does.
	seen := map[xxh3.Uint128]struct{}{}
	size, err := s.must("DBSIZE")
	if err != nil {
		return err
	}
	least := size.Number
	for range maxPasses {
		if err := s.pass(seen); err != nil {
			return err
		}
		if size, err = s.must("DBSIZE"); err != nil {
			return err
		}
		if least = min(least, size.Number); int64(len(seen))+s.mayBeHidden() >= least {
			return nil
		}
	}
	return fault.Dataf("DBSIZE counts %d keys, but SCAN gives only %d; if this is a proxy, back up the servers behind it", least, len(seen))
}

// mayBeHidden bounds the keys that DBSIZE counts and SCAN rightly leaves out:
// those that have expired on a replica, which waits for its primary to delete them.
func (s *scanner) mayBeHidden() int64 {
	if s.info.IsPrimary() {
		return 0
	}
	return s.info.Part("db"+strconv.Itoa(s.db), "expires")
}

// pass copies the keys that SCAN gives and that are not yet in seen.
func (s *scanner) pass(seen map[xxh3.Uint128]struct{}) error {
	// The first page is short, since nothing is known of the length of the names.
	for cursor, count, longest := "0", int64(1), 0; ; count = min(4*count, s.pageLength(longest)) {
		page, err := s.must("SCAN", cursor, "COUNT", strconv.FormatInt(count, 10))
		if err != nil {
			return err
		} else if len(page.Items) != 2 {
			return errors.New("the answer to SCAN is no cursor with keys")
		}
		var keys [][]byte
		for _, key := range page.Items[1].Items {
			hash := xxh3.Hash128(key.Text)
			if _, twice := seen[hash]; !twice {
				seen[hash], keys = struct{}{}, append(keys, key.Text)
			}
			longest = max(longest, len(key.Text))
		}
		if err := s.inBatches(keys, s.copyKeys); err != nil {
			return err
		}
		if cursor = string(page.Items[0].Text); cursor == "0" {
			return nil
		}
	}
}
