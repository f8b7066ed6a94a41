// Package duplicate finds keys that occur more than once, which a server refuses
// to load. It keeps a hash of each key, and confirms suspects on their names.
package duplicate

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Key is a name in a database.
type Key struct {
	DB   int
	Name string
}

// Repeats counts the occurrences of each key that has several.
type Repeats map[Key]int

// Sorted returns the keys by database and name.
func (r Repeats) Sorted() []Key {
	return slices.SortedFunc(maps.Keys(r), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.DB, b.DB), cmp.Compare(a.Name, b.Name))
	})
}

// A Finder is a sink that notes the keys of any number of passes, one after another.
type Finder struct {
	// CountAll is for a caller that resolves repeats. Without it, a key that comes over and over ends the pass with an [*Error].
	CountAll bool

	seed uint64
	// sets go to the workers in turn, so that no two of one pass share one.
	sets    []*duphash.SpillingSet
	workers int
	// names keeps the keys of input that cannot be read again.
	names *os.File
}

// NewFinder returns a finder, which must be closed. With keepNames, it keeps the
// names in a temporary file, and needs no second pass.
func NewFinder(keepNames bool) (f *Finder, err error) {
	f = &Finder{seed: rand.Uint64()}
	if keepNames {
		f.names, err = fsys.CreateTemporary()
	}
	return f, err
}

// Close removes any temporary files.
func (f *Finder) Close() {
	for _, set := range f.sets {
		set.Close()
	}
	if f.names != nil {
		_ = f.names.Close() // it held nothing that is still wanted
	}
}

func (f *Finder) hash(db int, name []byte) uint64 { return duphash.OfKey(f.seed, db, name) }

// NewWorker implements pipeline.Sink.
func (f *Finder) NewWorker(*pipeline.Turn) pipeline.Worker {
	if len(f.sets) < pipeline.MostWorkers {
		f.sets = append(f.sets, new(duphash.SpillingSet))
	}
	w := &worker{finder: f, set: f.sets[f.workers%pipeline.MostWorkers]}
	f.workers++
	return w
}

type worker struct {
	finder *Finder
	set    *duphash.SpillingSet
	names  []byte
	flood  duphash.Flood
}

const mostRepeats = 1000

func (w *worker) Put(e *rdb.Entry) error {
	if e.Kind != rdb.KindKey {
		return nil
	}
	hash := w.finder.hash(e.DB, e.Key)
	w.set.Add(hash)
	if w.flood.Times(hash, e.DB, e.Key) > mostRepeats && !w.finder.CountAll {
		return &Error{Repeats: Repeats{{e.DB, string(e.Key)}: mostRepeats}, Stopped: true}
	}
	if w.finder.names != nil {
		w.names = binary.AppendUvarint(binary.AppendUvarint(w.names, uint64(e.DB)), uint64(len(e.Key)))
		w.names = append(w.names, e.Key...)
	}
	return nil
}

func (w *worker) Commit() (err error) {
	if len(w.names) > 0 {
		_, err = w.finder.names.Write(w.names)
	}
	w.names = w.names[:0]
	return err
}

// Repeats returns the keys that were seen more than once. Only if there are
// suspects does it call again, which must send the same keys once more.
func (f *Finder) Repeats(again func(pipeline.Sink) error) (Repeats, error) {
	suspects, err := duphash.Repeated(f.sets)
	if err != nil || len(suspects) == 0 {
		return nil, err
	}
	slices.Sort(suspects)
	repeats := Repeats{}
	see := func(db int, name []byte) {
		if _, suspect := slices.BinarySearch(suspects, f.hash(db, name)); suspect {
			repeats[Key{db, string(name)}]++
		}
	}
	if f.names != nil {
		err = f.eachName(see)
	} else {
		err = again(pipeline.Serial(func(e *rdb.Entry) error {
			if e.Kind == rdb.KindKey {
				see(e.DB, e.Key)
			}
			return nil
		}))
	}
	maps.DeleteFunc(repeats, func(_ Key, count int) bool { return count < 2 })
	return repeats, err
}

func (f *Finder) eachName(see func(db int, name []byte)) error {
	if _, err := f.names.Seek(0, io.SeekStart); err != nil {
		return err
	}
	r := bufio.NewReader(f.names)
	var name []byte
	for {
		db, err := binary.ReadUvarint(r)
		if errors.Is(err, io.EOF) {
			return nil
		}
		size, sizeErr := binary.ReadUvarint(r)
		name = slices.Grow(name[:0], int(size))[:size]
		_, nameErr := io.ReadFull(r, name)
		if err := errors.Join(err, sizeErr, nameErr); err != nil {
			return err
		}
		see(int(db), name)
	}
}

// An Error lists keys that occur more than once.
type Error struct {
	Repeats Repeats
	// Stopped is set if there were too many to count.
	Stopped bool
}

func (e *Error) Error() string {
	const mostListed = 10
	var text strings.Builder
	fmt.Fprintf(&text, "the same key twice in one database, which a server refuses (%s):", display.Count(int64(len(e.Repeats)), "duplicate key"))
	for i, key := range e.Repeats.Sorted() {
		if i == mostListed {
			fmt.Fprintf(&text, "\n  and %d more", len(e.Repeats)-i)
			break
		}
		fmt.Fprintf(&text, "\n  %.200q in db %d, %d times", key.Name, key.DB, e.Repeats[key])
	}
	if e.Stopped {
		text.WriteString(" and more: the rest was not read")
	}
	return text.String()
}

// Is makes it an error about the data.
func (*Error) Is(target error) bool { return target == fault.ErrData }

// Refuse has run send the entries of the source of this name to sink, and fails with an [*Error] if a key comes twice.
func Refuse(name string, rereadable bool, run func(pipeline.Sink) error, sink pipeline.Sink) error {
	finder, err := NewFinder(!rereadable)
	if err != nil {
		return err
	}
	defer finder.Close()
	if err := run(pipeline.Tee(finder, sink)); err != nil {
		return err
	}
	repeats, err := finder.Repeats(run)
	if err == nil && len(repeats) > 0 {
		err = fmt.Errorf("%q: %w", name, &Error{Repeats: repeats})
	}
	return err
}
