package migrate

import (
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/server/restore"
)

// A sync with no ledger has started on an empty target, but another client may have made keys there since.
// So it asks whether a name is free before it first notes that.

// loadNoted reads the names that are on the target, once in a session.
func (s *session) loadNoted() error {
	if s.hasLedger || s.notedNames != nil {
		return nil
	}
	names, err := s.readNames(s.control)
	s.notedNames = names.nameIndex
	return err
}

// makeWay fails if the target has one of some keys that the sync has not written, unless that is to be replaced.
func (s *session) makeWay(t *target, keys []key) error {
	if s.OnConflict == restore.Replace {
		return t.byPlace(keys, unlink)
	}
	exists, err := t.exist(keys)
	if i := slices.Index(exists, true); i >= 0 {
		return errWrittenOnBoth(keys[i])
	}
	return err
}

func errWrittenOnBoth(k key) error {
	return fmt.Errorf("the source has written to %v, and %w", k, ErrConflict)
}
