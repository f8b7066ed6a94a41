// Package selection picks keys by name, database, type, size and expiry time, and
// takes out what has expired.
package selection

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/glob"
	"github.com/rdbtool/rdbtool/rdb"
)

// TTL picks keys by their expiry time.
type TTL string

// The choices. The empty TTL picks every key.
const (
	NoTTL      TTL = "none"
	AnyTTL     TTL = "any"
	ExpiredTTL TTL = "expired"
)

// A Selection picks the keys that meet all of its conditions. Within a list, one match is enough.
// The zero value picks every key.
type Selection struct {
	DBs            []int
	Names          [][]byte // exact
	List           *List    // exact, for many
	Match, Exclude glob.Set
	Regex          *regexp.Regexp
	Types          []rdb.Type
	// MinSize counts the bytes of a value's strings, before any compression.
	MinSize int64
	TTL     TTL
}

// IsZero reports whether the selection has no condition.
func (s *Selection) IsZero() bool {
	return s.ByNameOnly() && len(s.DBs)+len(s.Names)+s.Match.Len()+s.Exclude.Len() == 0 && s.Regex == nil && s.List == nil
}

// ByNameOnly reports whether PicksName decides alone.
func (s *Selection) ByNameOnly() bool { return len(s.Types) == 0 && s.MinSize == 0 && s.TTL == "" }

// PicksName reports whether a key meets the conditions on its database and name.
func (s *Selection) PicksName(db int, key []byte) bool {
	return (len(s.DBs) == 0 || slices.Contains(s.DBs, db)) &&
		(len(s.Names) == 0 || slices.ContainsFunc(s.Names, func(name []byte) bool { return bytes.Equal(name, key) })) &&
		(s.Match.Len() == 0 || s.Match.Match(key)) && !s.Exclude.Match(key) &&
		(s.Regex == nil || s.Regex.Match(key)) && (s.List == nil || s.List.Has(key))
}

// Picks reports whether a key is selected, at the Unix millisecond now.
func (s *Selection) Picks(e *rdb.Entry, now int64) (bool, error) {
	switch {
	case !s.PicksName(e.DB, e.Key),
		len(s.Types) > 0 && !slices.Contains(s.Types, e.Value.Type()),
		s.TTL == NoTTL && e.HasExpiry, s.TTL == AnyTTL && !e.HasExpiry, s.TTL == ExpiredTTL && !e.Expired(now):
		return false, nil
	case s.MinSize > 0:
		return holdsAtLeast(&e.Value, s.MinSize)
	}
	return true, nil
}

var errEnough = errors.New("enough")

func holdsAtLeast(v *rdb.Value, missing int64) (bool, error) {
	count := func(bytes int) error {
		if missing -= int64(bytes); missing <= 0 {
			return errEnough
		}
		return nil
	}
	var err error
	switch v.Type() {
	case rdb.TypeModule:
		return v.Size() >= missing, nil
	case rdb.TypeString:
		length, err := v.Len()
		return length >= missing, err
	case rdb.TypeStream:
		_, err = v.Stream(func(e *rdb.StreamEntry) error {
			size := 0
			for _, field := range e.Fields {
				size += len(field)
			}
			return count(size)
		})
	default:
		err = v.Elements(func(el *rdb.Element) error { return count(len(el.Field) + len(el.Data)) })
	}
	if errors.Is(err, errEnough) {
		return true, nil
	}
	return false, err
}
