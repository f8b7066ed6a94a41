package salvage

import (
	"bytes"
	"errors"

	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

// doubtful is how many records before a fault may turn out to be part of the damage.
const doubtful = 8

// A stretch is true records that follow one another within one database.
type stretch struct {
	Range
	db       int
	selected bool  // it starts with the SELECTDB that gives db
	declared int64 // keys in the database by its RESIZEDB, or -1
	keys     int64
	lost     int64 // bytes of damage just before it
	familiar bool  // its keys are like those before that damage
}

// A walk divides an RDB into stretches and the damage between them.
type walk struct {
	*file
	verified   bool // by the checksum, so every fault is one of understanding
	keyProfile keyProfile
	walking    allowance
	seeking    allowance
	flood      duphash.Flood
	recent     []mark // read, but not yet believed

	stretches  []stretch
	damage     []Range
	resumed    []int64 // offsets of keys whose TTL the damage may have taken
	end        int64   // the size of the RDB, or 0 if its end is lost
	stored     []byte  // as much of the checksum as there is
	smallest   int64   // record of a key
	compressed bool
	hasExpiry  bool
	hasSizes   bool
}

// walkFrom reads the records from start on. At 0, the header is lost.
func walkFrom(f *file, start int64, verified bool) *walk {
	w := &walk{
		file: f, verified: verified, keyProfile: keyProfile{counts: map[shape]int64{}},
		walking: newAllowance(f.size), seeking: newAllowance(f.size), smallest: f.size,
		stretches: []stretch{{Range: Range{start, start}, declared: -1}},
	}
	offset := start
	if start == 0 {
		offset = w.bridge(wound{})
	}
	for f.err == nil && offset < f.size {
		rec, err := f.read(offset, w.walking.limit(offset))
		if err == nil && rec.Role == private.RoleEnd {
			if size, ok := f.endsAt(rec.End); ok {
				w.end, w.stored = size, bytes.Clone(w.between(rec.End, size))
				break
			}
		} else if err == nil && (verified || !isNULs(rec)) {
			w.compressed, w.hasExpiry = w.compressed || rec.Compressed, w.hasExpiry || rec.HasExpiry
			m := markOf(rec)
			if w.flood.Times(uint64(m.shape), 0, rec.Key) > mostOmitted && m.isKey {
				f.err = errRepeats
			}
			m.suspect = !verified && w.isSuspect(rec, m)
			if !verified && w.swallows(m) {
				offset = w.bridge(w.examine(m, true, nil))
				continue
			}
			w.recent, offset = append(w.recent, m), m.End
			if len(w.recent) == 2*doubtful {
				w.believe(doubtful)
			}
			continue
		}
		offset = w.bridge(w.examine(markOf(rec), rec.ValueOffset > 0, err))
	}
	w.believe(len(w.recent))
	return w
}

// isNULs reports whether a record is the empty string under the empty name.
func isNULs(rec *record) bool {
	return rec.Role == private.RoleEntry && rec.Kind == rdb.KindKey && len(rec.Key) == 0 && rec.Value.Size() == 1
}

// swallows reports whether a wrong length has made a record take in the next
// ones. It can end by chance where a record starts, and so cause no fault.
func (w *walk) swallows(m mark) bool {
	const reach, fewestInValue = 4 << 10, 3
	credible := w.keyProfile.credible(m)
	if credible && m.elementwise && m.size() >= holeSize {
		return m.suspect && w.holdsRecords(m)
	}
	// Under a true name, they may be the value. But a server would have compressed that.
	if !m.isKey || credible && (m.sealed || !w.compressed) {
		return false
	}
	from := max(m.Start+2, m.End-reach)
	b := w.between(from, m.End)
	for i := range b {
		if b[i] > w.lastType || !w.keyProfile.knowsNameAt(b[i+1:]) {
			continue
		}
		at, n := from+int64(i), 0
		for ; at < m.End && w.seeking > 0; n++ {
			rec, err := w.frame(at, m.End+reach)
			w.seeking.spend(rec.End - at)
			if err != nil {
				break
			}
			at = rec.End
		}
		if at >= m.End {
			return !credible || n >= fewestInValue
		}
		b = w.between(from, m.End) // the window may have moved
	}
	return false
}

// believe adds the oldest n of the recent records to the stretches.
func (w *walk) believe(n int) {
	for _, m := range w.recent[:n] {
		if m.role == private.RoleSelect {
			w.stretches = append(w.stretches, stretch{Range: m.Range, db: m.db, selected: true, declared: -1})
		}
		s := &w.stretches[len(w.stretches)-1]
		s.End = m.End
		switch {
		case m.isKey:
			s.keys++
			w.smallest = min(w.smallest, m.size())
			w.keyProfile.learn(m.shape)
		case m.role == private.RoleSize && s.selected && s.keys == 0:
			s.declared, w.hasSizes = m.keys, true
		}
	}
	w.recent = w.recent[:copy(w.recent, w.recent[n:])]
}

// A wound is where damage starts, and what is known of its extent.
type wound struct {
	start    int64
	resumeAt int64 // no true record starts before this
	// inCutValue says that the rest of the file may be one value, cut short.
	inCutValue bool
	// fields is the shape of the first field, if it starts with a hash that is stored field by field.
	fields shape
}

// examine finds where the damage began that kept a record from being read. That
// may be earlier: a record can end in damaged bytes, or be made of them.
func (w *walk) examine(failed mark, named bool, cause error) wound {
	at := failed.Start
	w.walking.spend(failed.size())
	if w.verified {
		// Every length is as it was written, so no record starts in what they have led past.
		return wound{start: at, resumeAt: max(at+1, failed.End-1)}
	}
	cut := errors.Is(cause, rdb.ErrTruncated) && !w.marked
	trueStart := named && w.keyProfile.credible(failed)
	if trueStart && failed.elementwise {
		// Its lengths may have led far beyond it, so a hole on the way says nothing.
		return wound{start: at, resumeAt: at + 1, inCutValue: cut, fields: w.fieldShape(failed)}
	}
	if hole, ok := w.holeAt(failed, trueStart); ok {
		resumeAt := max(w.runEnd(max(hole, failed.Start), w.size)-1, failed.Start+1)
		for len(w.recent) > 0 && w.last().End > hole {
			// A wrong length may have led here over true records.
			if m := w.last(); hole-m.Start >= holeSize && (m.suspect || !w.keyProfile.credible(m)) && !m.sealed {
				resumeAt = m.Start + 1
			}
			at = w.retract()
		}
		return wound{start: at, resumeAt: resumeAt}
	}
	if cut && (trueStart || w.size-at < holeSize) {
		return wound{start: at, resumeAt: at + 1, inCutValue: true}
	}
	var fields shape
	if !trueStart {
		for len(w.recent) > 0 && !w.keyProfile.credible(w.last()) && !w.last().sealed && !w.opensDatabase() {
			at = w.retract()
		}
		if len(w.recent) > 0 && !w.endsRightly(w.last()) {
			fields = w.fieldShape(w.last())
			at = w.retract()
		}
	}
	w.walking.spend(failed.Start - at)
	return wound{start: at, resumeAt: at + 1, fields: fields}
}

func (w *walk) last() mark { return w.recent[len(w.recent)-1] }

// retract takes back the last record, and returns where it starts.
func (w *walk) retract() int64 {
	start := w.last().Start
	w.recent = w.recent[:len(w.recent)-1]
	return start
}

// opensDatabase reports whether the last records are a SELECTDB and its RESIZEDB.
func (w *walk) opensDatabase() bool {
	n := len(w.recent)
	return n > 1 && w.recent[n-1].role == private.RoleSize && w.recent[n-2].role == private.RoleSelect
}

// holeAt returns the start of a run of one byte that a record starts in or, if
// it is NULs, runs into.
func (w *walk) holeAt(failed mark, trueStart bool) (int64, bool) {
	const shortestNULs, longestHead = 12, 64
	at := failed.Start
	if b := w.between(at, at+1); len(b) == 1 {
		fill := b[0]
		before := w.between(at-holeSize, at)
		n := len(before)
		for n > 0 && before[n-1] == fill {
			n--
		}
		hole := Range{at - int64(len(before)-n), w.runEnd(at, at+holeSize)}
		if hole.size() >= holeSize || fill == 0 && (hole.size() >= shortestNULs || hole.End == w.size && hole.End > at+2) {
			return hole.Start, true
		}
	}
	if !trueStart {
		failed.End = min(failed.End, at+longestHead)
	}
	return w.firstHole(at, failed.End)
}

// endsRightly reports whether a record is whole although the next cannot be read.
// Otherwise its length may be wrong, or its last bytes.
func (w *walk) endsRightly(m mark) bool {
	const tail = 8
	if !m.isKey {
		return m.role != private.RoleEntry
	}
	// A known name after one bad byte shows where the next record starts.
	if w.keyProfile.knowsNameAt(w.between(m.End+1, m.End+holeSize)) {
		return true
	}
	b := w.between(max(m.Start, m.End-tail), m.End+1)
	if m.suspect || len(b) < 2 {
		return !m.suspect
	}
	value, next := b[:len(b)-1], b[len(b)-1]
	startsKey := next == expiryOpcode || next <= w.lastType
	return m.sealed && value[len(value)-1] == endMark || startsKey && (m.sealed || isText(value))
}

// bridge records the damage from a wound to the next true record, and returns where that starts.
func (w *walk) bridge(d wound) int64 {
	w.believe(len(w.recent))
	run := w.seek(d)
	if n := len(w.damage); n > 0 && w.damage[n-1].End == d.start {
		d.start, w.damage = w.damage[n-1].Start, w.damage[:n-1]
	}
	w.damage = append(w.damage, Range{d.start, run.Start})
	w.stretches = append(w.stretches, stretch{
		Range: Range{run.Start, run.Start}, declared: -1, lost: run.Start - d.start, familiar: !w.keyProfile.rulesOut(run.strangers),
	})
	if w.mayFollowExpiry(run.Start) {
		w.resumed = append(w.resumed, run.Start)
	}
	return run.Start
}

// mayFollowExpiry reports whether the bytes before offset can be what is left
// of an expiry time, and not the end of another key's text.
func (w *walk) mayFollowExpiry(offset int64) bool {
	return !isText(w.between(offset-checksumSize, offset))
}
