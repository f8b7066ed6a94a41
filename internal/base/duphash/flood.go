package duphash

// A Flood notices a key that comes over and over, so that a small compressed file of nothing else need not
// be read to its end. It watches one key at a time, each for twice as long as the one before.
type Flood struct {
	seen, next uint64
	hash       uint64
	db, times  int
	name       string
}

// Times takes the next key, and returns how often it is known to have come.
func (f *Flood) Times(hash uint64, db int, name []byte) int {
	if f.seen++; f.seen < f.next && hash != f.hash {
		return 1
	}
	return f.look(hash, db, name)
}

func (f *Flood) look(hash uint64, db int, name []byte) int {
	switch {
	case db == f.db && string(name) == f.name:
		f.times++
	case f.seen >= f.next:
		f.db, f.name, f.times = db, string(name), 1
	default:
		return 1
	}
	f.hash = hash
	if f.seen >= f.next {
		f.next = 2 * f.seen
	}
	return f.times
}
