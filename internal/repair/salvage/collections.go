package salvage

import (
	"errors"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

// A large set, hash or sorted set is stored as a count and that many strings. Noise among them still reads as
// strings, of wrong lengths, so the collection ends too soon or takes in the records after it.

var errNotText = errors.New("an element is not text")

// isSuspect reports whether a collection may hold damage. An element with a wrong
// length takes in the lengths of others, so one that is all text does not.
func (w *walk) isSuspect(rec *record, m mark) bool {
	if !m.elementwise || m.size() < holeSize {
		return false
	}
	err := rec.Value.Elements(func(el *rdb.Element) error {
		if len(el.Data) > 0 && !isText(el.Data) || len(el.Field) > 0 && !isText(el.Field) {
			return errNotText
		}
		return nil
	})
	return errors.Is(err, errNotText) || w.sift(err) != nil
}

// holdsRecords searches all of a suspect collection for true records that go on to its end.
func (w *walk) holdsRecords(m mark) bool {
	const longestHead = 66
	for at := m.Start + 2; at < m.End && w.err == nil; at++ {
		b := w.from(at, longestHead)
		if len(b) == 0 || b[0] > w.lastType || shortNameAt(b[1:]) == nil {
			continue
		}
		reaches, last := w.runsThrough(at, m)
		if reaches {
			return true
		}
		if last < m.End-longestKey {
			at = max(at, last) // a later start would join the same run
		}
	}
	return false
}

// runsThrough reports whether true records lead from start to the end of m or
// across it. If not, it returns the start of the last one that it could read.
func (w *walk) runsThrough(start int64, m mark) (reaches bool, last int64) {
	const fewestAcross = 3
	var credible, known int
	// A field with no TTL, in a hash that has some, is stored just as a string key is.
	ownFields := m.encoding == rdb.EncodingHashTTL || m.encoding == rdb.EncodingHashTTLDraft
	for at := start; ; {
		rec, err := w.read(at, w.seeking.limit(at))
		next := markOf(rec)
		w.seeking.spend(next.size())
		if err != nil || isNULs(rec) || next.role == private.RoleEnd {
			return false, last
		}
		if w.keyProfile.credible(next) {
			credible++
		}
		if w.keyProfile.knows(next) {
			known++
		}
		ownFields = ownFields && next.encoding == rdb.EncodingString && !rec.HasExpiry
		switch last, at = at, next.End; {
		case at == m.End:
			// The last field and value of a hash can pass for one key.
			return !ownFields && (credible >= fewestAcross || known > 1 || known == 1 && m.encoding.Type() != rdb.TypeHash), last
		case at > m.End:
			return credible >= fewestAcross, last
		}
	}
}

// leapsOverRecords reports whether the first records from offset are text that only reads as names and lengths.
// Such a value can end by chance where a true record starts, and hide those before it.
func (w *walk) leapsOverRecords(offset int64) bool {
	const first = 3
	for range first {
		rec, err := w.frame(offset, w.seeking.limit(offset))
		m := markOf(rec)
		if err != nil {
			w.seeking.spend(m.size())
		}
		if err != nil || m.sealed || w.keyProfile.knows(m) {
			break
		}
		offset = m.End
		if m.size() >= holeSize && w.holdsRecords(m) {
			return true
		}
	}
	return false
}

// endsAField reports whether the byte at offset, which reads as the type of a record, is the end of a hash
// field's value. The next field and value would then pass for a key.
func (w *walk) endsAField(offset int64, d wound) bool {
	const longestPair, int8Mark = 70, 0xc0
	next := shapeOf(shortNameAt(w.between(offset+1, offset+longestPair)))
	b := w.between(offset-longestPair, offset+1)
	// If the damage reaches up to here, only the name can tell.
	onlyByName := next == d.fields && !isText(b[max(0, len(b)-1-checksumSize):max(0, len(b)-1)])
	for i := range b {
		field := shortNameAt(b[i:])
		if len(field) < 2 {
			continue
		}
		onlyByName = onlyByName && shapeOf(field) != d.fields
		switch value := b[i+1+len(field):]; len(value) {
		case 1:
			// Any last element, with the type of a true string key after it, looks like a field with an empty value.
			if value[0] == 0 && d.fields != 0 && shapeOf(field) == next {
				return true
			}
		case 2, 3, 5:
			if int(value[0]) == int8Mark+(len(value)-1)/2 {
				return true
			}
		}
	}
	return onlyByName
}

// fieldShape returns the shape of the first field of a hash that is stored field by field, or 0.
func (w *walk) fieldShape(m mark) shape {
	if !m.elementwise || m.encoding.Type() != rdb.TypeHash {
		return 0
	}
	const longestCounts, longestField = 24, 64
	b := w.between(m.valueAt+1, m.valueAt+longestCounts+longestField)
	for i := range min(len(b), longestCounts) {
		if field := shortNameAt(b[i:]); field != nil {
			return shapeOf(field)
		}
	}
	return 0
}
