package backup

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/rdb"
)

// readKeys writes an RDB of some keys, from every database that has them, and reads nothing else.
func (s *scanner) readKeys(w io.Writer, keys [][]byte) error {
	target, err := s.info.Target()
	if err != nil {
		return err
	}
	s.hasExpiryTimes, s.AllowLoss = release.Of(target).Has(release.ExpireTime), true // What modules keep beside a key is not asked for.
	if release.Of(target).Has(release.NoTouch) {
		_, _ = s.link.Ask("CLIENT", "NO-TOUCH", "ON") // Without the right, one key counts as used.
	}
	size, err := s.link.Ask("MEMORY", "USAGE", string(keys[0]))
	s.hasSizes = !size.Failed()
	if err != nil {
		return err
	}
	if err := s.startRDB(w, target); err != nil {
		return err
	}
	stats, err := s.readDatabaseStats()
	if err != nil {
		return err
	}
	for _, db := range stats.databases() {
		if err := s.use(db); err != nil {
			return err
		}
		if err := s.inBatches(keys, s.copyKeys); err != nil {
			return fmt.Errorf("database %d: %w", db, err)
		}
	}
	return s.out.Close()
}

func (s *scanner) startRDB(w io.Writer, target rdb.Target) (err error) {
	options := rdb.WriterOptions{Version: target.Version(), WrittenAt: time.Now()}
	options.Fork, options.Release = s.info.Release()
	s.out, err = rdb.NewWriter(w, options)
	return err
}

func (s *scanner) use(db int) error {
	if db == s.db {
		return nil
	}
	_, err := s.must("SELECT", strconv.Itoa(db))
	s.db = db
	return err
}
