package selection

import (
	"fmt"
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

// A List is a set of exact names, which notes those that it has been asked for.
// Once it is filled, several goroutines may use it.
type List struct {
	// items gives the index of the item that a name stands for.
	items map[string]int
	met   []atomic.Bool
}

// NewList returns an empty list with room for so many items. An empty list picks no key.
func NewList(items int) *List { return &List{items: make(map[string]int, items)} }

// Add adds an item that stands for any of some names, unless all are there. It reports whether it did.
func (l *List) Add(names ...string) (added bool) {
	for _, name := range names {
		if _, has := l.items[name]; !has {
			l.items[name], added = len(l.met), true
		}
	}
	if added {
		l.met = append(l.met, atomic.Bool{})
	}
	return added
}

// Has reports whether a name is on the list.
func (l *List) Has(name []byte) bool {
	i, has := l.items[string(name)]
	if has {
		l.met[i].Store(true)
	}
	return has
}

// String is the same for lists of the same names, in any order. A nil list has one too.
func (l *List) String() string {
	if l == nil {
		return "no list"
	}
	var sum uint64
	for name := range l.items {
		sum += xxh3.HashString(name)
	}
	return fmt.Sprintf("a list with the hash %x", sum)
}

// Met reports whether [List.Has] has found the item that was added as number i, from 0.
func (l *List) Met(i int) bool { return l.met[i].Load() }
