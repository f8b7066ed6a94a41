package salvage

import (
	"bytes"
	"math"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

// A shape is what the keys of one family share: the first bytes of a text with
// its digits made alike, or the length of a binary name.
type shape uint32

const (
	binaryShape shape = 1 << 31
	// longShape sets apart names whose length is a printable byte, since any text reads as one of those.
	longShape shape = 1 << 30
)

func shapeOf(key []byte) shape {
	if !isText(key) {
		return binaryShape | shape(min(len(key), 1<<16))
	}
	var s shape
	for _, c := range key[:min(len(key), 3)] {
		if c >= '0' && c <= '9' {
			c = '0'
		}
		s = s<<8 | shape(c)
	}
	if len(key) >= ' ' {
		s |= longShape
	}
	return s
}

func isText(b []byte) bool {
	return len(b) > 0 && !bytes.ContainsFunc(b, func(r rune) bool { return r < ' ' || r == 0x7f || r == utf8.RuneError })
}

// A mark is what judging needs of a record, once its bytes are gone.
type mark struct {
	Range
	role  private.Role
	isKey bool
	db    int   // of a RoleSelect
	keys  int64 // of a RoleSize
	shape shape
	// telling is set if noise is most unlikely to look like the start of the record.
	telling bool
	// oddPrefix is set for what noise before a key gives more often than a server
	// does, such as an expiry time that no clock has shown or soon will.
	oddPrefix bool
	// sealed is set if decoding the value has shown that it ends where it should.
	sealed   bool
	encoding rdb.Encoding
	// elementwise is set for a collection that is stored element by element, and suspect if that may hold damage.
	elementwise, suspect bool
	valueAt              int64
}

func markOf(rec *record) mark {
	const shortestTelling, year2001, year2500 = 4, 978307200000, 16725225600000
	m := mark{Range: Range{rec.Offset, rec.End}, role: rec.Role, db: rec.DB, keys: int64(min(rec.Keys, math.MaxInt64))}
	if rec.Role != private.RoleEntry {
		return m
	}
	// Any four bytes are a number, so digits alone tell nothing.
	words := len(rec.Key) >= shortestTelling && isText(rec.Key) && len(bytes.TrimLeft(rec.Key, "-0123456789")) > 0
	m.isKey, m.shape = rec.Kind == rdb.KindKey, shapeOf(rec.Key)
	m.oddPrefix = rec.Rare || rec.HasExpiry && (rec.ExpiresAt < year2001 || rec.ExpiresAt > year2500)
	m.telling = words || rec.HasExpiry && !m.oddPrefix || rec.Kind == rdb.KindFunction || rec.Kind == rdb.KindModuleAux
	switch m.encoding = rec.Value.Encoding(); m.encoding {
	case rdb.EncodingString:
		m.sealed = rec.Compressed
	case rdb.EncodingList, rdb.EncodingSet, rdb.EncodingHash, rdb.EncodingSortedSet, rdb.EncodingSortedSetText,
		rdb.EncodingHashTTL, rdb.EncodingHashTTLDraft, rdb.EncodingHashTTLValkey, rdb.EncodingArray:
		m.elementwise, m.valueAt = true, rec.ValueOffset
	default:
		const smallestContainer = 8
		m.sealed = rec.Value.Size() > smallestContainer
	}
	return m
}

// A keyProfile knows the keys that the RDB has shown so far.
type keyProfile struct {
	counts map[shape]int64
	keys   int64
	lone   int64 // shapes seen once
}

func (l *keyProfile) learn(s shape) {
	const mostShapes = 1 << 18
	l.keys++
	n := l.counts[s]
	switch n {
	case 0:
		l.lone++
	case 1:
		l.lone--
	}
	if n > 0 || len(l.counts) < mostShapes {
		l.counts[s] = n + 1
	}
}

func (l *keyProfile) knows(m mark) bool {
	return m.isKey && m.shape != binaryShape && l.counts[m.shape] > 0
}

// knowsNameAt reports whether b starts with a short text key of a known shape, after its length.
func (l *keyProfile) knowsNameAt(b []byte) bool {
	name := shortNameAt(b)
	return name != nil && l.counts[shapeOf(name)] > 0
}

// shortNameAt returns the short text that b starts with, after its length, or nil.
func shortNameAt(b []byte) []byte {
	const longestShort = 0x3f
	if len(b) == 0 || b[0] > longestShort || int(b[0]) >= len(b) || !isText(b[1:1+b[0]]) {
		return nil
	}
	return b[1 : 1+b[0]]
}

// credible reports whether the start of a record speaks for its being a true one.
func (l *keyProfile) credible(m mark) bool { return m.telling || l.knows(m) }

// rulesOut reports whether so many keys of new shapes in a row cannot be of the
// same database. Servers write keys in random order, so the share of shapes
// seen once estimates the chance that the next is new.
func (l *keyProfile) rulesOut(strangers int64) bool {
	const negligible = 1e-6
	return strangers > 1 && math.Pow(float64(l.lone+1)/float64(l.keys+1), float64(strangers)) < negligible
}

// isContainer reports whether a string value is also a packed collection.
func isContainer(v *rdb.Value) bool {
	var encoded bytes.Buffer
	if v.Size() > longestKey {
		return false
	}
	if _, err := v.WriteTo(&encoded); err != nil {
		return false
	}
	for _, e := range [...]rdb.Encoding{rdb.EncodingSetListpack, rdb.EncodingSetIntset, rdb.EncodingListZiplist, rdb.EncodingHashZipmap} {
		if packed, err := rdb.NewValue(e, encoded.Bytes()); err == nil && packed.Elements(func(*rdb.Element) error { return nil }) == nil {
			return true
		}
	}
	return false
}
