package keyspace

// A command on a large keyspace spends most of its time waiting for memory: from the index to the key,
// its record, its value and an element, each read depends on the one before. Warm takes each of those
// steps for many commands before the next step, so that the processor waits for them all at once.

// WarmWindow is how many commands Warm looks at.
const WarmWindow = 64

// Upcoming is a command that will soon be applied.
type Upcoming struct {
	DB   int
	Args [][]byte
}

type warming struct {
	db     *database
	args   [][]byte
	hash   uint32
	item   *dictItem[*record]
	value  object
	inside elementWarmer
}

// elementWarmer is a dict of any type. Each method reads what the next one needs, and returns a sum of it.
type elementWarmer interface {
	warmIndex(hash uint32) int
	warmItem(hash uint32) int
	warmName(hash uint32) int
}

// Warm brings into the processor's cache what the commands are likely to need. It changes no data, and
// a wrong guess costs only time.
func (ks *Keyspace) Warm(commands []Upcoming) {
	var room [WarmWindow]warming
	all, db, sum := room[:0], ks.logged.db, 0
	for _, command := range commands[:min(len(commands), WarmWindow)] {
		if db == nil || db.number != command.DB {
			db = ks.databases[command.DB]
		}
		if db != nil && len(command.Args) > 1 && db.keys.len() > fitsCache {
			all = append(all, warming{db: db, args: command.Args, hash: hashName(command.Args[1])})
		}
	}
	for i := range all {
		sum += all[i].db.keys.warmIndex(all[i].hash)
	}
	for i := range all {
		w := &all[i]
		if w.item = w.db.keys.candidate(w.hash); w.item != nil {
			sum += int(w.item.hash)
		}
	}
	for i := range all {
		if w := &all[i]; w.item != nil && !w.item.removed {
			sum += w.db.keys.names.warm(w.item.name, len(w.args[1]))
			w.value = w.item.value.value
		}
	}
	for i := range all {
		sum += all[i].warmHeader()
	}
	for i := range all {
		sum += all[i].warmContents()
	}
	for i := range all {
		if w := &all[i]; w.inside != nil {
			sum += w.inside.warmItem(w.hash)
		}
	}
	for i := range all {
		if w := &all[i]; w.inside != nil {
			sum += w.inside.warmName(w.hash)
		}
	}
	ks.warmed = sum
}

// fitsCache is a number of keys that need no warming.
const fitsCache = 1000

const cacheLine = 64

func (w *warming) warmHeader() int {
	switch value := w.value.(type) {
	case *str:
		return len(value.data)
	case *list:
		return value.n + len(value.elements.data)
	case *set:
		w.aim(&value.dict, 2)
		return len(value.items) + value.live
	case *hash:
		w.aim(&value.fields, 2)
		return len(value.fields.items) + len(value.values.data)
	case *zset:
		w.aim(&value.scores, len(w.args)-1)
		return len(value.scores.items) + value.scores.live
	}
	return 0
}

// aim turns the later steps to the element that an argument names.
func (w *warming) aim(inside elementWarmer, argument int) {
	if argument < len(w.args) {
		w.inside, w.hash = inside, hashName(w.args[argument])
	}
}

func (w *warming) warmContents() (sum int) {
	switch value := w.value.(type) {
	case *str:
		for i := 0; i < min(len(value.data), 4*cacheLine); i += cacheLine {
			sum += int(value.data[i])
		}
	case *list:
		sum = int(*value.slot(0)+*value.slot(value.n - 1)) + value.elements.warmEnd()
	case *hash:
		sum = value.values.warmEnd()
	}
	if w.inside != nil {
		sum += w.inside.warmIndex(w.hash)
	}
	return sum
}

func (d *dict[V]) warmIndex(hash uint32) (sum int) {
	if d.index != nil {
		return int(d.index[hash&uint32(len(d.index)-1)])
	}
	for i := 0; i < len(d.items); i += 2 {
		sum += int(d.items[i].hash)
	}
	return sum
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

func (d *dict[V]) warmItem(hash uint32) int {
	if item := d.candidate(hash); item != nil {
		return int(item.hash)
	}
	return int(d.items[len(d.items)-1].hash) + d.names.warmEnd()
}

func (d *dict[V]) warmName(hash uint32) int {
	if item := d.candidate(hash); item != nil {
		return d.names.warm(item.name, 0)
	}
	return 0
}

// warm reads both ends of a string that is thought to have some size.
func (a *arena) warm(at ref, size int) int {
	return int(a.data[at] + a.data[min(int(at)+size, len(a.data)-1)])
}

// warmEnd reads where the next string will go.
func (a *arena) warmEnd() int { return int(a.data[len(a.data)-1]) }
