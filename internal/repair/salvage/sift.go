package salvage

import (
	"hash/maphash"
	"iter"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/funclib"
	"github.com/rdbtool/rdbtool/rdb"
)

// A reading is a pass over the entries of the stretches.
type reading struct {
	*file
	stretches []stretch
	offset    int64
}

// next returns the next entry that holds data, or nil at the end and after a failure.
func (r *reading) next() *record {
	for len(r.stretches) > 0 && r.err == nil {
		s := &r.stretches[0]
		if r.offset = max(r.offset, s.Start); r.offset >= s.End {
			r.stretches = r.stretches[1:]
			continue
		}
		rec, err := r.frame(r.offset, s.End)
		if err != nil && r.err == nil {
			r.err = errChanged
		}
		// The auxiliary fields would let a replica resume as if it had every key.
		r.offset, rec.DB = rec.End, s.db
		if err == nil && rec.Role == private.RoleEntry && rec.Kind != rdb.KindAux {
			return rec
		}
	}
	return nil
}

func (w *walk) entries() iter.Seq[*record] {
	return func(yield func(*record) bool) {
		r := reading{file: w.file, stretches: w.stretches}
		for rec := r.next(); rec != nil && yield(rec); {
			rec = r.next()
		}
	}
}

func keyOf(rec *record, problem Problem) Key {
	return Key{DB: rec.DB, Name: Name(rec.Key), Offset: rec.Offset, Problem: problem}
}

// sift counts the entries, and finds the keys that are readable and yet wrong.
func (s *Salvage) sift(w *walk) {
	var (
		names     duphash.Set
		holed     []Key
		libraries = map[string]bool{}
		seed      = maphash.MakeSeed()
	)
	hash := func(rec *record) uint64 { return maphash.Bytes(seed, rec.Key) + uint64(rec.DB) }
	for rec := range w.entries() {
		s.admit(&rec.Entry)
		if rec.Kind == rdb.KindFunction {
			s.omitted[rec.Offset] = isRepeatedLibrary(libraries, &rec.Entry)
		}
		if rec.Kind != rdb.KindKey {
			continue
		}
		s.Keys++
		names.Add(hash(rec))
		if _, resumed := slices.BinarySearch(w.resumed, rec.Offset); resumed && w.hasExpiry && !rec.HasExpiry {
			s.Suspect = append(s.Suspect, keyOf(rec, LostExpiry))
		}
		if size := rec.End - rec.Offset; !w.verified && size > holeSize {
			key := keyOf(rec, Holed)
			// Compression adds up to a byte in 32, so a server would have used it here.
			if hole, ok := w.firstHole(rec.Offset, rec.End-holeSize+1); ok && w.compressed && w.runEnd(hole, rec.End)-hole > size/16 {
				s.omit(key)
			} else if ok {
				holed = append(holed, key)
			}
		}
	}
	if len(holed) == 1 && s.Checksum == Mismatched && len(w.damage)+len(s.Omitted) == 0 {
		s.omit(holed[0]) // nothing else explains the checksum
	} else {
		s.Suspect = append(s.Suspect, holed...)
	}

	repeated := names.Repeated()
	if len(repeated) == 0 {
		return
	}
	slices.Sort(repeated)
	type name struct {
		db  int
		key string
	}
	seen := map[name]bool{}
	for rec := range w.entries() {
		if _, suspect := slices.BinarySearch(repeated, hash(rec)); !suspect || rec.Kind != rdb.KindKey || s.omitted[rec.Offset] {
			continue
		}
		if n := (name{rec.DB, string(rec.Key)}); seen[n] {
			s.omit(keyOf(rec, Repeated))
			if len(s.Omitted) > mostOmitted {
				w.err = errRepeats
			}
		} else {
			seen[n] = true
		}
	}
}

func (s *Salvage) omit(key Key) {
	s.Keys--
	s.Omitted, s.omitted[key.Offset] = append(s.Omitted, key), true
}

// admit moves the version up to one that holds e, for a header that is lost or wrong.
func (s *Salvage) admit(e *rdb.Entry) {
	if holds(&s.Header, e) {
		return
	}
	for _, t := range rdb.Targets() {
		h := rdb.Header{Version: t.Version(), Fork: t.Fork(), WrittenAt: s.Header.WrittenAt}
		if holds(&h, e) && t.Loads(s.Header.Version) {
			s.Header = h
			return
		}
	}
}

func holds(h *rdb.Header, e *rdb.Entry) bool {
	return h.Version.Holds(e.Value.Encoding()) &&
		(e.Kind != rdb.KindFunction || h.Target().Has(rdb.FeatureFunctions)) &&
		(len(e.Meta) == 0 || forkmeta.Is(e.Meta) || h.Target().Has(rdb.FeatureKeyMeta))
}

// isRepeatedLibrary adds a library, which has been decoded once, to those seen.
func isRepeatedLibrary(seen map[string]bool, e *rdb.Entry) (repeated bool) {
	source, _ := e.Value.AppendString(nil)
	name := string(funclib.Name(source))
	repeated, seen[name] = seen[name], true
	return repeated
}
