package keyspace

import (
	"errors"

	"github.com/rdbtool/rdbtool/rdb"
)

// object is a value of one data type. Each type is a pointer to a struct.
type object interface {
	// clone returns a copy that later changes to either side leave alone.
	clone() object
	// kind works on a nil pointer too.
	kind() rdb.Type
	// encode builds the value for a target. It changes nothing, so that several readers can share the object.
	encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error)
}

// record is what a database knows about one key.
type record struct {
	value object
	expiry
	// extras is nil for most keys. It may be shared, so it is replaced and never changed.
	extras *extras
}

// extras is what an RDB or RESTORE can say about a key besides its value and expiry time.
type extras struct {
	idle             uint64
	freq             uint8
	hasIdle, hasFreq bool
	meta             []byte
	members          *memberChange
}

// database is the contents of one database. SWAPDB changes its number.
type database struct {
	number int
	keys   *keyTable
	// origin is the number that it had before the first command.
	origin        int
	flushed, used bool
	// bySlot lists every key, and some that are gone, from the first command that deletes by cluster slot.
	bySlot map[int][]string
	// held has the keys that are set aside for a module, which keys then lacks.
	held map[string]*heldKey
}

// place returns where the record of a key is kept. The caller must fill a place that was added.
func (db *database) place(key []byte) (place **record, added bool) {
	place, added = db.keys.place(key)
	if added && db.bySlot != nil {
		db.fileBySlot(key)
	}
	return place, added
}

// find returns the record of a key, or nil. Like all that a command looks up, it lasts until the command ends.
func (db *database) find(key []byte) *record { return db.keys.find(key) }

// blank returns a record with an empty value in a flat form, for a key of this database.
func (db *database) blank(f form) *record { return db.keys.scratch.lend(f, nil, expiry{}) }

// put gives a key a new value and no expiry time, whatever it held.
func (db *database) put(key []byte, value object) { db.attach(key, &record{value: value}) }

func (db *database) attach(key []byte, r *record) {
	slot, _ := db.place(key)
	*slot = r
}

// overwrite is a short cut to making a key a string. It reports whether it could be taken.
func (db *database) overwrite(key, data []byte, e expiry) bool {
	return len(data) <= flatBytes && db.bySlot == nil && db.keys.overwrite(key, formString, data, e)
}

// remove deletes a key and reports whether it existed.
func (db *database) remove(key []byte) bool { return db.keys.remove(key) }

// valueOf returns a record's value as a T, decoding it if it came from an RDB. It returns nil for
// a nil record, and errWrongType for a value of another type.
func valueOf[T object](r *record) (T, error) {
	var none T
	if r == nil {
		return none, nil
	}
	if value, ok := r.value.(T); ok {
		return value, nil
	}
	stored, ok := r.value.(*encoded)
	if !ok || stored.kind() != none.kind() {
		return none, errWrongType
	}
	if err := r.decode(); err != nil {
		return none, err
	}
	return r.value.(T), nil
}

// decode opens up a value that came from an RDB, unless it is a module's.
func (r *record) decode() error {
	stored, ok := r.value.(*encoded)
	if !ok || stored.kind() == rdb.TypeModule {
		return nil
	}
	value, err := stored.decode()
	if elements, ok := value.(collection); ok && err == nil && elements.len() == 0 {
		err = &rdb.FormatError{Err: errors.New("a collection declares elements and holds none")}
	}
	if err == nil {
		r.value, stored.packed = countUnforeseen(value), nil // The record may share its allocation with stored.
	}
	return err
}

// lookup returns the value of a key in the selected database, as valueOf does.
func lookup[T object](c *call, key []byte) (T, error) { return valueOf[T](c.db.find(key)) }

// lookupOrCreate is lookup, but gives a missing key a zero value, which the caller must not leave empty.
func lookupOrCreate[V any, T interface {
	*V
	object
}](c *call, key []byte) (T, error) {
	slot, added := c.db.place(key)
	if added {
		if f := emptyForm(T(nil).kind()); f != formOpen {
			*slot = c.db.blank(f)
		} else {
			*slot = &record{value: T(new(V))}
		}
	}
	return valueOf[T](*slot)
}
