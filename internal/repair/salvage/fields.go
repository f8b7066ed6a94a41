package salvage

import (
	"encoding/binary"
	"math"

	"github.com/rdbtool/rdbtool/rdb"
)

// Redis stores a large hash with field TTLs as a TTL, a name and a value for each field. A field with no TTL
// has 0 there, and so has the very bytes of a string key. Only its neighbours and its name tell the two apart.

// A field is bytes that read as one of such a hash.
type field struct {
	Range
	hasTTL  bool
	shape   shape
	initial byte
}

// A damagedHash is what is known of the hash with field TTLs that damage has hit, if any.
type damagedHash struct {
	names    keyProfile
	initials [256]bool
	left     int64 // fields to come, at most
}

func (h *damagedHash) learn(f field) {
	h.names.learn(f.shape)
	h.initials[f.initial] = true
	h.left--
}

// resembles goes by the first byte alone if the names of the fields vary, or few have been seen.
func (h *damagedHash) resembles(f field) bool {
	const fewShapes, fewFields = 8, 50
	vary := len(h.names.counts) > fewShapes || h.names.keys < fewFields
	return h.left > 0 && (h.names.counts[f.shape] > 0 || vary && h.initials[f.initial])
}

// hashAt learns the fields before the damage, if the record at start is a hash with field TTLs.
// No record starts before the offset that it returns.
func (w *walk) hashAt(start int64) (*damagedHash, int64) {
	const earliestTTLSize = 8
	h := &damagedHash{names: keyProfile{counts: map[shape]int64{}}, left: math.MaxInt64}
	rec, _ := w.frame(start, start+holeSize)
	at := rec.ValueOffset
	switch encoding := rec.Value.Encoding(); {
	case at > 0 && encoding == rdb.EncodingHashTTL:
		at += earliestTTLSize
	case at == 0 || encoding != rdb.EncodingHashTTLDraft:
		return h, start
	}
	if h.left, at = w.lengthAt(at); at == 0 {
		h.left = math.MaxInt64
		return h, start
	}
	// The damage starts at some field, and a sudden long one is most likely made of it.
	var largest int64
	for f, ok := w.fieldAt(at); ok && h.left > 0 && !w.leaps(f); f, ok = w.fieldAt(f.End) {
		if largest > 0 && f.size() >= max(holeSize, 4*largest) {
			break
		}
		h.learn(f)
		start, largest = f.Start+1, max(largest, f.size())
	}
	return h, start
}

// skipFields returns the end of the fields that start at an offset, or that offset if none does.
func (w *walk) skipFields(start int64, h *damagedHash) int64 {
	const mostUndecided = 64
	var undecided []field
	end := start
	for f, ok := w.fieldAt(start); ok && len(undecided) < mostUndecided && w.seeking > 0 && !w.leaps(f); f, ok = w.fieldAt(f.End) {
		w.seeking.spend(f.size())
		likeAKey := w.keyProfile.counts[f.shape] > 0 && h.names.counts[f.shape] == 0
		isField := !likeAKey && h.resembles(f)
		if f.hasTTL {
			// A small TTL reads as the type of a record.
			m, readable := w.recordAt(f.Start)
			if isField = isField || !likeAKey && f.Start > start && w.startsFields(f.End, 2); !isField || readable && m.sealed {
				break
			}
		} else if likeAKey && !w.leadsToTTL(f, h) {
			break
		}
		undecided = append(undecided, f)
		if !isField {
			continue
		}
		for _, earlier := range undecided {
			h.learn(earlier)
		}
		if !w.startsFields(f.End, 1) {
			if _, readable := w.recordAt(f.End); !readable {
				return f.Start + 1
			}
		}
		end, undecided = f.End, undecided[:0]
	}
	return end
}

// leadsToTTL reports whether a field that is surely one follows soon after f, whose name is like a key's.
func (w *walk) leadsToTTL(f field, h *damagedHash) bool {
	for n, ok := 0, true; ok && n < doubtful; n++ {
		if f, ok = w.fieldAt(f.End); ok && f.hasTTL {
			return w.keyProfile.counts[f.shape] == 0 && h.resembles(f) && w.startsFields(f.End, 2)
		}
	}
	return false
}

// leaps reports whether a wrong length has made a field take in true records.
func (w *walk) leaps(f field) bool {
	return f.size() >= holeSize && w.holdsRecords(mark{Range: f.Range})
}

func (w *walk) recordAt(at int64) (mark, bool) {
	rec, err := w.read(at, w.seeking.limit(at))
	m := markOf(rec)
	w.seeking.spend(m.size())
	return m, err == nil && !isNULs(rec)
}

func (w *walk) startsFields(at int64, n int) bool {
	f, ok := w.fieldAt(at)
	return ok && (n == 1 || w.startsFields(f.End, n-1))
}

// fieldAt reads a field whose name is text or a number.
func (w *walk) fieldAt(start int64) (f field, ok bool) {
	ttl, at := w.lengthAt(start)
	size, nameAt := w.lengthAt(at)
	valueAt := w.stringEnd(at)
	if valueAt == 0 {
		return f, false
	}
	name := []byte("000") // a name that is stored as a number or compressed
	if nameAt > 0 {
		if name = w.between(nameAt, nameAt+min(size, holeSize)); !isText(name) {
			return f, false
		}
	}
	f = field{hasTTL: ttl > 0, shape: shapeOf(name), initial: byte(shapeOf(name[:1]))}
	f.Range = Range{start, w.stringEnd(valueAt)}
	return f, f.End > 0
}

// lengthAt reads a length as an RDB stores it. Here and in stringEnd, the offset 0 stands for a failure.
func (w *walk) lengthAt(at int64) (n, end int64) {
	const length14, length32, length64 = 0x40, 0x80, 0x81
	switch b := w.from(at, 9); {
	case at == 0 || len(b) < 9:
	case b[0] < length14:
		return int64(b[0]), at + 1
	case b[0] < length32:
		return int64(binary.BigEndian.Uint16(b) & 0x3fff), at + 2
	case b[0] == length32:
		return int64(binary.BigEndian.Uint32(b[1:])), at + 5
	case b[0] == length64 && b[1] == 0:
		return int64(binary.BigEndian.Uint64(b[1:])), at + 9
	}
	return 0, 0
}

func (w *walk) stringEnd(at int64) int64 {
	const int8Mark, lzfMark = 0xc0, 0xc3
	size, from := w.lengthAt(at)
	switch b := w.from(at, 1); {
	case at == 0 || len(b) == 0:
	case b[0] == lzfMark:
		size, from = w.lengthAt(at + 1)
		_, from = w.lengthAt(from)
	case b[0] >= int8Mark && b[0] < lzfMark:
		size, from = 1<<(b[0]-int8Mark), at+1
	}
	if from == 0 || size > min(longestKey, w.size-from) {
		return 0
	}
	return from + size
}
