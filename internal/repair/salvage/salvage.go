// Package salvage reads the keys that a cut, holed or bit-flipped RDB
// still holds, and resumes after the damage.
//
// Records have no checksum and no length of their own, so where they start
// after damage is a judgement. It errs towards leaving a key out, never towards
// making one up. Time is linear in the file, and memory is 8 bytes a key.
package salvage

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/rdb"
)

const magicSize = 9

// ErrNothing is returned for a damaged file in which no key can be read.
var ErrNothing = errors.New("no key can be read")

// ErrCommands is returned for an AOF that starts with no RDB.
var ErrCommands = errors.New("this is an AOF of commands, and holds no RDB")

// mostOmitted bounds the report, which names each key that is left out.
const mostOmitted = 1_000_000

var errRepeats = fault.Data(errors.New("keys are repeated more than the limit of 1,000,000 times"))

var errChanged = errors.New("the file changed while it was being read")

// A Range is the bytes from Start up to End.
type Range struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

func (r Range) size() int64 { return r.End - r.Start }

// A Verdict is what the checksum at the end of the RDB says.
type Verdict string

// The verdicts.
const (
	Matched    Verdict = "matched" // with the correction, if there is one
	Mismatched Verdict = "mismatched"
	Absent     Verdict = "absent" // lost, or never stored
)

// A Problem is what is wrong with a key that could be read.
type Problem string

// The problems.
const (
	Holed      Problem = "holed"       // its value has a run of NUL bytes
	Repeated   Problem = "repeated"    // its database has an earlier key of that name
	LostExpiry Problem = "lost-expiry" // it follows damage that may have held its TTL
)

// A Key is a key with a problem.
type Key struct {
	DB      int     `json:"db"`
	Name    Name    `json:"key"`
	Offset  int64   `json:"offset"`
	Problem Problem `json:"problem"`
}

// A Name is any bytes. In JSON it is written as in a dump.
type Name string

// MarshalJSON implements json.Marshaler.
func (n Name) MarshalJSON() ([]byte, error) { return jsonl.AppendString(nil, []byte(n)), nil }

// A Salvage is what can be read of an RDB.
type Salvage struct {
	// Header has the oldest version that holds the keys, if the file's own is lost.
	Header rdb.Header `json:"-"`
	// Keys counts those that come out, expired ones included.
	Keys int64 `json:"keys"`
	// Missing counts the keys that the RDB declares and that could not be
	// read. A cut may have taken whole databases besides.
	Missing int64 `json:"missing"`
	// MissingUnknown is set if there is damage, and keys that no count in the RDB covers.
	MissingUnknown bool `json:"missing_unknown,omitempty"`
	// Damage lists the bytes that hold no readable key.
	Damage []Range `json:"damage,omitempty"`
	// Cut is set if the end of the RDB was not found.
	Cut bool `json:"cut"`
	// CommandsAt is where the commands start that follow a preamble, or 0.
	CommandsAt int64       `json:"commands_at,omitempty"`
	Checksum   Verdict     `json:"checksum"`
	Correction *Correction `json:"correction,omitempty"`
	// Omitted keys are left out. Suspect keys come out, but may be wrong.
	Omitted []Key   `json:"omitted,omitempty"`
	Suspect []Key   `json:"suspect,omitempty"`
	Doubts  []Doubt `json:"doubts,omitempty"`

	file      *file
	intact    bool // and so has no stretches
	stretches []stretch
	omitted   map[int64]bool // by offset
}

// Open surveys the RDB in the first size bytes of data, which must stay
// open. Where the database of some keys cannot be told it returns a
// [*DatabaseError], unless databases names one for each doubt, or one for all.
func Open(ctx context.Context, data io.ReaderAt, size int64, databases []int) (*Salvage, error) {
	s := &Salvage{Checksum: Absent, omitted: map[int64]bool{}}
	f := &file{ctx: ctx, data: resp.Section(data, size), size: size}
	frameVerdict := f.unwrap()
	size = f.size
	if startsCommands(f.from(0, holeSize)) {
		return nil, ErrCommands
	}
	f.readAs(rdb.Version{})
	f.lookAtEnd()
	if f.marked && len(databases) == 0 && s.readIntact(f) {
		return s, nil
	}
	s.verify(f, size)
	w := s.walk(f)
	if s.Checksum != Matched && w.end > 0 && w.end < size && s.verify(f, w.end) {
		w = s.walk(f)
	}
	if len(w.damage) > 0 || s.Header.Fork == rdb.Dragonfly {
		f.refuseUnknownFormat()
	}
	if f.err != nil {
		return nil, f.err
	}
	const sinceChecksum = 5
	s.Damage, s.Cut = w.damage, w.end == 0 || len(w.stored) < checksumSize && s.Header.Version.Number >= sinceChecksum
	if !s.Cut && s.Checksum != Matched && len(bytes.Trim(w.stored, "\x00")) > 0 {
		s.Checksum = Mismatched
	}
	if s.Checksum == Absent && !s.Cut {
		s.Checksum = frameVerdict
	}
	if w.end > 0 && startsCommands(f.from(w.end, holeSize)) {
		s.CommandsAt = w.end
	}
	var counted bool
	s.Doubts, s.Missing, counted = w.place()
	s.MissingUnknown = !counted && (s.Cut || len(s.Damage) > 0)
	if err := w.settle(s.Doubts, databases); err != nil {
		return nil, err
	}
	s.sift(w)
	if f.err == nil && s.Keys == 0 && (s.Cut || len(s.Damage) > 0) {
		return nil, ErrNothing
	}
	s.file, s.stretches = f, w.stretches
	return s, f.err
}

func (s *Salvage) verify(f *file, size int64) bool {
	fix, ok := f.verify(size)
	if ok {
		s.Checksum, s.Correction = Matched, fix
	}
	if fix != nil {
		f.data, f.window = corrected{f.data, *fix}, nil
	}
	return ok
}

func (s *Salvage) walk(f *file) *walk {
	r, err := f.newReader()
	if f.sift(err) != nil {
		s.Header = rdb.Header{Version: rdb.Targets()[0].Version()}
		return walkFrom(f, 0, false)
	}
	s.Header = r.Header()
	f.readAs(s.Header.Version)
	return walkFrom(f, magicSize, s.Checksum == Matched)
}

// refuseUnknownFormat fails if what looks like damage is a record of a newer or foreign format.
// Its length is not known, so a search would take its contents for keys.
func (f *file) refuseUnknownFormat() {
	r, err := rdb.NewPreambleReader(io.NewSectionReader(f.data, 0, f.size))
	if err == nil {
		for _, err = range rdb.Entries(f.ctx, r) {
		}
		// Noise can pass for a record of KeyDB, which the header does not announce.
		if fork := r.Traits().OnlyFor; f.err == nil && fork != "" && (err == nil || r.Header().Fork == rdb.Dragonfly) {
			f.err = fault.Limitf("salvage cannot search the records that only %s writes", fork)
		}
	}
	if _, unknown := errors.AsType[*rdb.UnknownRecordError](err); unknown && f.err == nil {
		f.err = err
	}
}

// Whole reports whether the RDB shows no damage at all.
func (s *Salvage) Whole() bool {
	return !s.Cut && s.Checksum != Mismatched && s.Correction == nil && len(s.Damage)+len(s.Omitted) == 0
}

// Entries starts a pass over what can be read. Passes must not overlap.
func (s *Salvage) Entries() rdb.Source {
	if s.intact {
		return &intactPass{salvage: s}
	}
	return &pass{s, reading{file: s.file, stretches: s.stretches}}
}

type pass struct {
	salvage *Salvage
	reading
}

func (p *pass) Version() rdb.Version { return p.salvage.Header.Version }

func (p *pass) Header() rdb.Header { return p.salvage.Header }

func (p *pass) ReadBatch(b *rdb.Batch) error {
	b.Reset()
	for !b.Full() {
		rec := p.next()
		if rec == nil {
			break
		}
		if !p.salvage.omitted[rec.Offset] {
			b.Add(&rec.Entry)
		}
	}
	if p.err != nil {
		b.Reset()
		return p.err
	}
	if len(b.Entries) == 0 {
		return io.EOF
	}
	return nil
}
