package salvage

import (
	"bytes"
	"errors"
	"math"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/rdb"
)

// An ending is what stops a run.
type ending uint8

const (
	atFault     ending = iota
	atHole             // or where the file is cut
	atEnd              // of the RDB
	atNestedEnd        // of an RDB that is stored in a value
)

// A run is the records that follow one another from some offset.
type run struct {
	Range
	ending         ending
	last           int64 // where its last record starts
	keys, credible int64
	known          int64 // keys like those before the damage
	strangers      int64 // keys before the first of those
	firstKnown     int64 // where that starts, or 0 if a SELECTDB comes first
	selects        bool
	recurs         bool // the shape of the first key comes again
}

// seek returns the first run of true records after a wound, or an empty one at
// the end of the file.
//
// Nearly any bytes parse as a record, and a false one can end where a true one
// starts. A value can also hold true-looking records. So the first record is
// judged by its name, and the run by how it ends: inside a value it runs into
// the rest of that value, while a true run goes on to the end mark or to fresh damage.
func (w *walk) seek(d wound) run {
	hash, floor := w.hashAt(d.start)
	floor = max(floor, d.resumeAt)
	mayHoldFields := w.version == rdb.Version{} || w.version.Holds(rdb.EncodingHashTTL)
	for at := floor; at < w.size && w.err == nil; at++ {
		w.seeking.earn(1)
		b := w.from(at, resp.MagicSize)
		switch {
		case len(b) > 0 && b[0] > w.lastType && b[0] < firstOpcode && b[0] != 'R' && b[0] != 'V':
			continue // neither a usual record nor the header of an RDB
		case bytes.HasPrefix(b, []byte{0, 0}):
			at = w.runEnd(at, w.size) - 2 // only the last of the NULs can start a key with a name
			continue
		case at > 0 && resp.IsRDB(b):
			nested := w.follow(at+magicSize, math.MaxInt)
			w.seeking.spend(nested.size())
			if nested.ending != atEnd || nested.keys > 0 {
				at = max(at, nested.End-1)
				floor = at + 1
			}
			continue
		case mayHoldFields && len(b) > 0 && (b[0] == 0 || hash.names.keys > 0 && b[0] == 1):
			if end := w.skipFields(at, hash); end > at {
				at, floor = end-1, end
				continue
			}
		}
		if first, ok := w.candidate(at); !ok || !w.canLead(first) || first.isKey && w.endsAField(at, d) || w.leapsOverRecords(at) {
			continue
		}
		r := w.follow(at, math.MaxInt)
		if (r.size() > 0 || r.ending == atEnd) && w.vouchesFor(r, d) {
			return w.adjust(r, floor, d)
		}
		if r.credible > doubtful || r.ending == atNestedEnd && r.credible > 1 {
			at = r.last
			floor = at + 1
		} else {
			w.seeking.spend(r.size())
		}
	}
	return run{Range: Range{w.size, w.size}}
}

// candidate looks at the start of a record, and reports whether it is worth following.
func (w *walk) candidate(at int64) (mark, bool) {
	const longestName, longestGuess, fewKeys = 1 << 10, 64, 16
	// A short look is enough to turn down most offsets.
	rec, err := w.frame(at, at+longestName)
	if rec.ValueOffset == 0 && err != nil {
		return mark{}, false
	}
	m := markOf(rec)
	switch {
	case m.role == private.RoleEnd:
		size, ok := w.endsAt(m.End)
		return m, ok && size == m.End+checksumSize
	case m.role == private.RoleSelect:
		return m, w.opensNextDatabase(m)
	case m.oddPrefix, err != nil && !errors.Is(err, rdb.ErrTruncated):
		return m, false
	case w.version != rdb.Version{} && !w.version.Holds(rec.Value.Encoding()):
		return m, false
	}
	return m, w.keyProfile.credible(m) || m.isKey && w.keyProfile.keys < fewKeys && len(rec.Key) > 0 && len(rec.Key) <= longestGuess
}

// opensNextDatabase judges a SELECTDB, which any two bytes may happen to look like.
func (w *walk) opensNextDatabase(m mark) bool {
	const usualDatabases = 16
	for i := len(w.stretches) - 1; i >= max(0, len(w.stretches)-usualDatabases); i-- {
		if s := w.stretches[i]; s.selected && m.db <= s.db {
			return false
		}
	}
	next, err := w.frame(m.End, m.End+holeSize)
	return err == nil && next.Role == private.RoleSize || !w.hasSizes && w.keyProfile.keys > 0 && m.db < usualDatabases
}

// canLead reports whether a run may start with first, given the keys after it.
func (w *walk) canLead(first mark) bool {
	const neighbours = 64
	inHole := w.startsInHole(first.Start)
	if !first.isKey || first.telling && !inHole {
		return true
	}
	if !w.keyProfile.knows(first) {
		r := w.follow(first.Start, neighbours)
		w.seeking.spend(r.size())
		if !r.recurs {
			return false
		}
	}
	if !inHole {
		return true
	}
	// A packed value whose type was lost reads as a string.
	rec, err := w.frame(first.Start, first.Start+longestKey)
	return err != nil || !isContainer(&rec.Value)
}

// follow reads on from start, for at most so many records.
func (w *walk) follow(start int64, records int) run {
	r := run{Range: Range{start, start}, last: start}
	var firstShape shape
	for ; records > 0 && r.End < w.size && w.err == nil; records-- {
		rec, err := w.read(r.End, w.seeking.limit(r.End))
		m := markOf(rec)
		if err != nil || m.role == private.RoleEnd || isNULs(rec) {
			w.seeking.spend(m.size())
			r.ending = w.endingAt(m, rec.ValueOffset > 0, err)
			return r
		}
		r.last, r.End = m.Start, m.End
		r.selects = r.selects || m.role == private.RoleSelect
		if w.keyProfile.credible(m) {
			r.credible++
		}
		if !m.isKey {
			continue
		}
		r.keys++
		if m.Start == start {
			firstShape = m.shape
		} else if m.shape == firstShape {
			// The small numbers inside a stream or listpack read as names of one byte.
			r.recurs = true
			if m.shape != binaryShape|1 {
				r.credible++
			}
		}
		switch {
		case w.keyProfile.knows(m):
			if r.known++; r.known == 1 && !r.selects {
				r.firstKnown = m.Start
			}
		case r.known == 0 && !r.selects:
			r.strangers++
		}
	}
	r.ending = atHole
	return r
}

func (w *walk) endingAt(m mark, named bool, cause error) ending {
	if cause == nil && m.role == private.RoleEnd {
		if _, ok := w.endsAt(m.End); ok {
			return atEnd
		}
		if _, ok := w.candidate(m.End + checksumSize); ok {
			return atNestedEnd
		}
	}
	if _, ok := w.holeAt(m, named && w.keyProfile.credible(m)); ok || errors.Is(cause, rdb.ErrTruncated) && !w.marked {
		return atHole
	}
	return atFault
}

// vouchesFor reports whether a run is the RDB's own.
func (w *walk) vouchesFor(r run, d wound) bool {
	const many, largestValue = 32, 1 << 20
	mostlyKnown := r.known > 1 && 2*r.known >= r.keys
	switch {
	case r.ending == atNestedEnd:
		return false
	case r.ending == atEnd:
		return !d.inCutValue || r.keys > 0
	case d.inCutValue:
		return mostlyKnown && r.known >= many
	case r.ending == atHole:
		return r.known > 0 || r.credible > 1
	}
	return mostlyKnown || r.credible > doubtful && (r.selects || r.size() > largestValue || !w.keyProfile.rulesOut(r.strangers))
}

// startsInHole reports whether the type byte of a string may be the last NUL of a hole.
// The field and value at the end of a hash would then pass for a key.
func (w *walk) startsInHole(at int64) bool {
	var nuls [checksumSize]byte
	return bytes.Equal(w.between(at+1-checksumSize, at+1), nuls[:])
}

// adjust moves the start of a true run: forward past keys that the end of a
// value seems to hold, or back over true ones whose names told nothing.
func (w *walk) adjust(r run, floor int64, d wound) run {
	if r.firstKnown > 0 && w.keyProfile.rulesOut(r.strangers) {
		r.Start, r.strangers = r.firstKnown, 0
		return r
	}
	const longestName = 24
	for at := r.Start - 1; at >= max(floor, r.Start-lookBehind) && w.seeking > 0; at-- {
		if bytes.Equal(w.between(at, at+2), []byte{0, 0}) || w.startsInHole(at) {
			continue
		}
		afterText := isText(w.between(at-8, at))
		rec, err := w.frame(at, r.Start)
		if rec.ValueOffset > 0 {
			w.seeking.spend(rec.End - at)
		}
		if err != nil || rec.End != r.Start || len(rec.Key) == 0 || len(rec.Key) > longestName {
			continue
		}
		rec, err = w.read(at, r.Start)
		m := markOf(rec)
		plain := rec.Value.Encoding() == rdb.EncodingString
		// The last node of a list follows this byte, and is a packed set to the eye.
		const packedNode = "\x02"
		sealed := m.sealed && !bytes.HasSuffix(rec.Key, []byte(packedNode))
		if err == nil && m.isKey && !m.oddPrefix && (sealed || m.shape < binaryShape || plain && afterText) && !w.endsAField(at, d) {
			r.Start = at
		}
	}
	return r
}
