package rewrite

import (
	"context"
	"errors"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/repair/salvage"
	"github.com/rdbtool/rdbtool/rdb"
)

// SalvageOptions answer what a damaged RDB leaves open.
type SalvageOptions struct {
	// AssumeDB names the database of the keys that a [*DatabaseError] lists: one number for all, or one for each place.
	AssumeDB []int
}

// Salvaged is what can be read of an RDB. Records have no checksum of their
// own, so unless Verified is set, a flipped bit inside a value goes unnoticed.
type Salvaged struct {
	// Keys counts the keys that can be read, expired ones included.
	Keys int64
	// Missing counts the keys that the RDB declares and that cannot be read.
	// MissingUnknown is set if its key counts do not cover all of the damage.
	Missing        int64
	MissingUnknown bool
	// Damage lists the bytes that hold no readable key.
	Damage []ByteRange
	// Cut is set if the end of the RDB is lost, with any databases that it held.
	Cut bool
	// Verified is set if the checksum matches, and Corrected if it does so after one wrong byte was put right.
	Verified, Corrected bool
	// Omitted keys are left out. Suspect keys come out, but may be wrong.
	Omitted, Suspect []Doubt
	// CommandsAt is where commands follow the RDB in an AOF, or 0. They are not part of the salvage.
	CommandsAt int64

	found *salvage.Salvage
}

// A ByteRange is the bytes of a file from Start up to End.
type ByteRange struct{ Start, End int64 }

// A DatabaseError lists keys whose database is not known, because the damage before them may have
// held its number. [SalvageOptions.AssumeDB] names it.
type DatabaseError struct {
	Places []UnplacedKeys

	cause error
}

// UnplacedKeys are the keys that follow one place of damage.
type UnplacedKeys struct {
	ByteRange
	Keys int64
	// LastDB is the database before the damage.
	LastDB int
}

func (e *DatabaseError) Error() string { return e.cause.Error() }

// Is makes it an error about the data.
func (*DatabaseError) Is(target error) bool { return target == fault.ErrData }

// Salvage finds the keys that can still be read in a cut, holed or bit-flipped RDB: the first size
// bytes of data, which must stay open. It resumes after damage, and would rather leave a key out than
// make one up. It fails if there is damage and no key can be read.
func Salvage(ctx context.Context, data io.ReaderAt, size int64, options SalvageOptions) (*Salvaged, error) {
	found, err := salvage.Open(ctx, data, size, options.AssumeDB)
	if unplaced, ok := errors.AsType[*salvage.DatabaseError](err); ok {
		public := &DatabaseError{cause: err}
		for _, d := range unplaced.Doubts {
			public.Places = append(public.Places, UnplacedKeys{ByteRange(d.Range), d.Keys, d.Database})
		}
		return nil, public
	} else if err != nil {
		return nil, err
	}
	s := &Salvaged{
		Keys: found.Keys, Missing: found.Missing, MissingUnknown: found.MissingUnknown, Cut: found.Cut,
		Verified: found.Checksum == salvage.Matched, Corrected: found.Correction != nil,
		Omitted: doubtsAbout(found.Omitted), Suspect: doubtsAbout(found.Suspect), CommandsAt: found.CommandsAt, found: found,
	}
	for _, damage := range found.Damage {
		s.Damage = append(s.Damage, ByteRange(damage))
	}
	return s, nil
}

func doubtsAbout(keys []salvage.Key) (doubts []Doubt) {
	for _, key := range keys {
		doubts = append(doubts, Doubt{Key: Key{key.DB, []byte(key.Name)}, Reason: key.Problem.Reason()})
	}
	return doubts
}

// OK reports whether the RDB shows no damage at all.
func (s *Salvaged) OK() bool { return s.found.Whole() }

// Source starts a pass over the keys and function libraries. Passes must not overlap.
func (s *Salvaged) Source() rdb.Source { return s.found.Entries() }
