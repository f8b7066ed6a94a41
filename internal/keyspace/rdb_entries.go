package keyspace

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/rdb"
)

func (db *database) newRecord(e *rdb.Entry) (r *record, err error) {
	r = db.blank(formEncoded)
	value := r.value.(*encoded)
	value.packed, err = values.Pack(&e.Value, value.packed)
	r.expiry = expiryAt(e.ExpiresAt, e.HasExpiry)
	if e.HasIdle || e.HasFreq || len(e.Meta) > 0 {
		r.extras = &extras{e.Idle, e.Freq, e.HasIdle, e.HasFreq, bytes.Clone(e.Meta), nil}
	}
	return r, err
}

// Load adds a copy of a key from an RDB. A key that is there already is damage, as it is to a server.
func (ks *Keyspace) Load(e *rdb.Entry) error {
	if err := ks.Afford(e.Value.Size()); err != nil {
		return err
	}
	db := ks.database(e.DB)
	r, err := db.newRecord(e)
	if err != nil {
		return err
	}
	ks.hasMemberTTLs = ks.hasMemberTTLs || forkmeta.Is(e.Meta)
	return ks.load(db, e, r)
}

// LoadName is Load for a key whose value no command will see. See [command.Spec.Overwrites].
func (ks *Keyspace) LoadName(e *rdb.Entry) error {
	if err := ks.Afford(0); err != nil {
		return err
	}
	db := ks.database(e.DB)
	return ks.load(db, e, db.blank(formString))
}

func (ks *Keyspace) load(db *database, e *rdb.Entry, r *record) error {
	defer ks.scratch.clear()
	place, added := db.place(e.Key)
	if !added {
		return &rdb.FormatError{Offset: e.Offset, Key: bytes.Clone(e.Key), Err: fmt.Errorf("database %d holds the key twice", e.DB)}
	}
	*place = r
	return nil
}

// Holds reports whether some key has the given type.
func (ks *Keyspace) Holds(kind rdb.Type) bool {
	for _, db := range ks.databases {
		for _, r := range db.keys.all() {
			if r.value.kind() == kind {
				return true
			}
		}
	}
	return false
}

// Cursor reads keys out as entries: databases ascending, and keys in the order of their creation.
// Any number of cursors may work at once, while the keyspace does not change.
type Cursor struct {
	libraries []string
	databases []*database
	// walk is nil, or under way in the first of the databases.
	walk    *keyWalk
	target  rdb.Target
	builder rdb.Builder
}

// Keys returns a cursor on the function libraries and then the keys, apart from those set aside for
// modules. Values are built for target.
func (ks *Keyspace) Keys(target rdb.Target) *Cursor {
	cursor := newCursor(slices.Collect(maps.Values(ks.databases)), target)
	cursor.libraries = ks.librarySources()
	return cursor
}

func newCursor(databases []*database, target rdb.Target) *Cursor {
	slices.SortFunc(databases, func(a, b *database) int { return a.number - b.number })
	return &Cursor{databases: databases, target: target}
}

const largeString = 1 << 20

// Fill adds keys of the databases below limit to b, until it is full or there are no more.
func (c *Cursor) Fill(b *rdb.Batch, limit int) error {
	for ; len(c.libraries) > 0; c.libraries = c.libraries[1:] {
		b.Add(&rdb.Entry{Kind: rdb.KindFunction, Value: rdb.StringValue([]byte(c.libraries[0]))})
	}
	for len(c.databases) > 0 && c.databases[0].number < limit && !b.Full() {
		db := c.databases[0]
		if c.walk == nil {
			c.walk = db.keys.walk()
		}
		key, r := c.walk.next()
		if r == nil {
			c.databases, c.walk = c.databases[1:], nil
			continue
		}
		e := rdb.Entry{DB: db.number, Key: key, ExpiresAt: r.expiresAt(), HasExpiry: r.expires()}
		if x := r.extras; x != nil {
			e.Idle, e.HasIdle, e.Freq, e.HasFreq, e.Meta = x.idle, x.hasIdle, x.freq, x.hasFreq, x.currentMeta()
		}
		if s, ok := r.value.(*str); ok && len(s.data) > largeString {
			e.Value = values.BorrowString(s.data)
			b.Entries = append(b.Entries, e) // Add would make a second copy
			return nil
		}
		var err error
		if e.Value, err = r.value.encode(&c.builder, c.target); err != nil {
			return fmt.Errorf("key %.200q: %w", e.Key, err)
		}
		if e.Value.Encoding() == rdb.EncodingModule {
			if err := module.Rename(&e.Value, key, func(linked []byte) []byte { return linked }); err != nil {
				return fmt.Errorf("key %.200q: %w", e.Key, err)
			}
		}
		b.Add(&e)
	}
	return nil
}

// Format is an RDB version, with a server that loads it for which to build values.
type Format struct {
	Version rdb.Version
	Target  rdb.Target
}

// Fit returns the first of the formats that holds every key. It decodes the values whose encoding
// alone stands in the way, as that of a RESTORE payload can.
func (ks *Keyspace) Fit(formats []Format) (Format, error) {
	databases := slices.AppendSeq(ks.aside.starts(), maps.Values(ks.databases))
	databases = newCursor(databases, rdb.Target{}).databases
	var refusal error
	for _, format := range formats {
		toDecode, err := format.holds(databases)
		if ks.libraries.len() > 0 && !format.Target.Has(rdb.FeatureFunctions) {
			err = &rdb.UnsupportedError{What: "function libraries", By: format.Target.String()}
		}
		if err == nil {
			return format, decodeEach(toDecode)
		}
		if _, unsupported := errors.AsType[*rdb.UnsupportedError](err); !unsupported {
			return format, err
		}
		refusal = err
	}
	return Format{}, refusal
}

// holds changes nothing, so that a format that is refused leaves no trace in the output. It returns the
// keys whose values must be decoded first.
func (f Format) holds(databases []*database) (toDecode []tableKey, err error) {
	var b rdb.Builder
	for _, db := range databases {
		if f.holdsAsTheyAre(db.keys, &b) {
			continue
		}
		// The order decides which key an error names.
		for key, r := range db.keys.inOrder() {
			if err := f.holdsKey(r, &b); err != nil {
				return nil, fmt.Errorf("key %.200q: %w", key, err)
			}
			if f.mustDecode(r) {
				toDecode = append(toDecode, tableKey{db.keys, bytes.Clone(key)})
			}
		}
	}
	return toDecode, nil
}

type tableKey struct {
	keys *keyTable
	name []byte
}

func decodeEach(keys []tableKey) error {
	for _, key := range keys {
		if err := key.keys.pin(key.name).decode(); err != nil {
			return fmt.Errorf("key %.200q: %w", key.name, err)
		}
	}
	return nil
}

// holdsAsTheyAre spares most replays a sort of the keys.
func (f Format) holdsAsTheyAre(keys *keyTable, b *rdb.Builder) bool {
	for _, r := range keys.all() {
		if f.mustDecode(r) || f.holdsKey(r, b) != nil {
			return false
		}
	}
	return true
}

// mustDecode leaves out streams, since an older encoding of one would lose its bookkeeping.
func (f Format) mustDecode(r *record) bool {
	value, isEncoded := r.value.(*encoded)
	return isEncoded && value.kind() != rdb.TypeStream && !f.Version.Holds(value.value().Encoding())
}

func (f Format) holdsKey(r *record, b *rdb.Builder) error {
	if r.extras != nil && len(r.extras.meta) > 0 && !forkmeta.Is(r.extras.meta) && !f.Target.Has(rdb.FeatureKeyMeta) {
		return &rdb.UnsupportedError{What: "key metadata", By: f.Target.String()}
	}
	switch value := r.value.(type) {
	case *str, *list, *set:
		return nil
	case *moduleValue:
		if f.Version.Holds(rdb.EncodingModule) {
			return nil
		}
	case *zset:
		if f.Version.Holds(rdb.EncodingSortedSet) {
			return nil
		}
	case *hash:
		if value.latestExpiry() == noExpiry {
			return nil
		}
	case *encoded:
		if f.mustDecode(r) {
			r = &record{value: &encoded{value.packed}} // The walk's record is only to be read.
			if err := r.decode(); err != nil {
				return err
			}
		}
	}
	// The builder is the one authority on what a target holds.
	value, err := sample(r.value).encode(b, f.Target)
	if err == nil && !f.Version.Holds(value.Encoding()) {
		return &rdb.UnsupportedError{What: "a value of type " + value.Type().String(), By: f.Version.String()}
	}
	return err
}

// Names is a set of key names. The zero value is empty.
type Names struct{ names dict[struct{}] }

// Add adds a copy of name.
func (n *Names) Add(name []byte) { n.names.insert(name) }

// All yields the names.
func (n *Names) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		n.names.all()(func(name []byte, _ *struct{}) bool { return yield(name) })
	}
}

// Has reports whether name is in the set.
func (n *Names) Has(name []byte) bool { return n.names.find(name) != nil }
