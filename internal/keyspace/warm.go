package keyspace

import "unsafe"

// A command on a large keyspace spends most of its time waiting for memory: from the index to the key,
// its record, its value and an element, each read depends on the one before. Warm takes each of those
// steps for many commands before the next step, so that the processor waits for them all at once.

// WarmWindow is how many commands Warm looks at.
const WarmWindow = 64

const (
	// fitsCache is a number of keys that need no warming.
	fitsCache = 1000
	cacheLine = 64
)

// Upcoming is a command that will soon be applied.
type Upcoming struct {
	DB   int
	Args [][]byte
}

// warmer lists addresses and then reads them in one tight loop, where no read waits for another.
type warmer struct {
	trails []trail
	wanted []*byte
	// sum keeps the compiler from dropping the reads.
	sum byte
}

// trail is how far Warm has followed one command.
type trail struct {
	keys *dict[*record]
	args [][]byte
	// hash is that of the key, and later that of an element of inside.
	hash   uint32
	item   *dictItem[*record]
	value  object
	inside interface {
		wantIndex(w *warmer, hash uint32)
		wantItem(w *warmer, hash uint32)
		wantName(w *warmer, hash uint32)
	}
}

// want lists the first byte of *p, and the last if that is likely to lie in another cache line.
// Taking the address of a field would not do: the check for nil reads from p.
func want[T any](w *warmer, p *T) {
	w.wanted = append(w.wanted, (*byte)(unsafe.Pointer(p)))
	if size := unsafe.Sizeof(*p); size > cacheLine/4 {
		w.wanted = append(w.wanted, (*byte)(unsafe.Add(unsafe.Pointer(p), size-1)))
	}
}

func (w *warmer) step(follow func(*trail, *warmer)) {
	w.wanted = w.wanted[:0]
	for i := range w.trails {
		follow(&w.trails[i], w)
	}
	var sum byte
	for _, p := range w.wanted {
		sum += *p
	}
	w.sum = sum
}

// Warm brings into the processor's cache what the commands are likely to need. It changes no data, and
// a wrong guess costs only time.
func (ks *Keyspace) Warm(commands []Upcoming) {
	w, db := &ks.warmer, ks.logged.db
	w.trails = w.trails[:0]
	for _, command := range commands[:min(len(commands), WarmWindow)] {
		if db == nil || db.number != command.DB {
			db = ks.databases[command.DB]
		}
		if db != nil && len(command.Args) > 1 && db.keys.len() > fitsCache {
			w.trails = append(w.trails, trail{keys: &db.keys, args: command.Args, hash: hashName(command.Args[1])})
		}
	}
	for _, follow := range warmSteps {
		w.step(follow)
	}
}

var warmSteps = []func(*trail, *warmer){
	func(t *trail, w *warmer) { t.keys.wantIndex(w, t.hash) },
	func(t *trail, w *warmer) {
		if t.item = t.keys.candidate(t.hash); t.item != nil {
			want(w, t.item)
		}
	},
	func(t *trail, w *warmer) {
		if t.item != nil && !t.item.removed {
			t.keys.names.want(w, t.item.name, len(t.args[1]))
			want(w, t.item.value)
		}
	},
	(*trail).wantHeader,
	(*trail).wantContents,
	func(t *trail, w *warmer) {
		if t.inside != nil {
			t.inside.wantItem(w, t.hash)
		}
	},
	func(t *trail, w *warmer) {
		if t.inside != nil {
			t.inside.wantName(w, t.hash)
		}
	},
}

func (t *trail) wantHeader(w *warmer) {
	if t.item == nil || t.item.removed {
		return
	}
	t.value = t.item.value.value
	switch value := t.value.(type) {
	case *str:
		want(w, value)
	case *list:
		want(w, value)
	case *set:
		want(w, value)
	case *hash:
		want(w, value)
	case *zset:
		want(w, value)
	}
}

func (t *trail) wantContents(w *warmer) {
	element := min(2, len(t.args)-1)
	switch value := t.value.(type) {
	case *str:
		for i := 0; i < min(len(value.data), 4*cacheLine); i += cacheLine {
			want(w, &value.data[i])
		}
	case *list:
		want(w, value.slot(0))
		want(w, value.slot(value.n-1))
		value.elements.wantEnd(w)
	case *set:
		t.inside = &value.dict
	case *hash:
		t.inside = &value.fields
		value.values.wantEnd(w)
	case *zset:
		t.inside, element = &value.scores, len(t.args)-1
	}
	if t.inside != nil {
		t.hash = hashName(t.args[element])
		t.inside.wantIndex(w, t.hash)
	}
}

func (d *dict[V]) wantIndex(w *warmer, hash uint32) {
	if d.index != nil {
		want(w, &d.index[hash&uint32(len(d.index)-1)])
		return
	}
	for i := 0; i < len(d.items); i += 2 {
		want(w, &d.items[i])
	}
}

// candidate returns the item that most likely has a hash, or nil. Given an index, it reads no item.
func (d *dict[V]) candidate(hash uint32) *dictItem[V] {
	if d.index == nil {
		for i := range d.items {
			if d.items[i].hash == hash {
				return &d.items[i]
			}
		}
		return nil
	}
	mask := uint32(len(d.index) - 1)
	for slot := hash & mask; d.index[slot] != 0; slot = (slot + 1) & mask {
		if entry := d.index[slot]; entry^hash <= mask {
			return &d.items[entry&mask-1]
		}
	}
	return nil
}

func (d *dict[V]) wantItem(w *warmer, hash uint32) {
	if item := d.candidate(hash); item != nil {
		want(w, item)
		return
	}
	want(w, &d.items[len(d.items)-1])
	d.names.wantEnd(w)
}

func (d *dict[V]) wantName(w *warmer, hash uint32) {
	if item := d.candidate(hash); item != nil {
		want(w, &d.names.data[item.name])
	}
}

// want asks for both ends of a string that is thought to have some size.
func (a *arena) want(w *warmer, at ref, size int) {
	want(w, &a.data[at])
	want(w, &a.data[min(int(at)+size, len(a.data)-1)])
}

// wantEnd asks for where the next string will go.
func (a *arena) wantEnd(w *warmer) { want(w, &a.data[len(a.data)-1]) }
