// Package grep finds text in the values, fields and members of keys, and inside what is packed in them.
package grep

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Search counts what it finds in one source after another.
type Search struct {
	Pattern *Pattern
	Style   Style

	// Matches counts the places that hold a match, and Keys the keys. Where only names are wanted, a key has one match.
	Matches, Keys int64
	// Unopened has the places without a match that could not be searched to their end. CutShort has instead
	// those with base64 of compressed data that breaks off, of which all that is there was searched.
	Unopened, CutShort Failures
}

// Failures counts places, and describes the first.
type Failures struct {
	Count int64
	Key   []byte
	Err   error
}

func (f *Failures) add(more Failures) {
	if f.Count == 0 {
		f.Key, f.Err = bytes.Clone(more.Key), more.Err
	}
	f.Count += more.Count
}

// Sink returns the sink for a source, which writes the matches to out. If source is set, each line names it.
func (s *Search) Sink(out io.Writer, source string) pipeline.Sink {
	return pipeline.SinkFunc(func(turn *pipeline.Turn) pipeline.Worker {
		w := &worker{search: s, turn: turn, out: out, finder: finder{pattern: s.Pattern}, printer: printer{Style: s.Style, source: source}}
		w.onElement, w.onStreamEntry = w.element, w.streamEntry
		return w
	})
}

type worker struct {
	search  *Search
	turn    *pipeline.Turn
	out     io.Writer
	finder  finder
	printer printer
	// The callbacks are bound once, because binding allocates.
	onElement     func(*rdb.Element) error
	onStreamEntry func(*rdb.StreamEntry) error

	entry *rdb.Entry
	typ   rdb.Type
	index uint64
	found Search // since the last commit
}

var errNameIsEnough = errors.New("the key has a match")

func (w *worker) Put(e *rdb.Entry) (err error) {
	if e.Kind != rdb.KindKey {
		return nil
	}
	w.entry, w.typ, w.index = e, e.Value.Type(), 0
	matches, unopened, cutShort := w.found.Matches, w.found.Unopened.Count, w.found.CutShort.Count
	switch w.typ {
	case rdb.TypeStream:
		_, err = e.Value.Stream(w.onStreamEntry)
	case rdb.TypeModule:
		err = w.module(&e.Value)
	default:
		err = e.Value.Elements(w.onElement)
	}
	if w.found.Matches > matches {
		w.found.Keys++
	}
	if err != nil && errors.Is(err, errNameIsEnough) {
		w.found.Unopened.Count, w.found.CutShort.Count = unopened, cutShort
		return nil
	}
	return err
}

// holds reports whether data has a match, and counts it if that cannot be told.
func (w *worker) holds(data []byte) bool {
	found := w.finder.search(data)
	if w.finder.err == nil {
		return found
	}
	failures := &w.found.Unopened
	if errors.Is(w.finder.err, errCutInBase64) {
		failures = &w.found.CutShort
	}
	if !found {
		failures.add(Failures{1, w.entry.Key, w.finder.err})
	}
	w.finder.err = nil
	return found
}

func (w *worker) report(at place) error {
	const mostHeld = 1 << 20
	w.found.Matches++
	w.printer.add(w.entry, at, &w.finder)
	if w.search.Style.NamesOnly {
		return errNameIsEnough
	}
	if len(w.printer.lines) < mostHeld {
		return nil
	}
	if err := w.turn.Wait(); err != nil {
		return err
	}
	return w.flush()
}

func (w *worker) element(el *rdb.Element) error {
	w.index++
	switch isHash := w.typ == rdb.TypeHash; {
	case w.finder.shortLacksMatch(el.Data) && (!isHash || w.finder.shortLacksMatch(el.Field)): // saves three calls
		return nil
	case isHash:
		return w.pair(nil, el.Field, el.Data)
	case !w.holds(el.Data):
		return nil
	}
	switch w.typ {
	case rdb.TypeList:
		return w.report(place{kind: inItem, index: strconv.AppendUint(nil, w.index-1, 10)})
	case rdb.TypeArray:
		return w.report(place{kind: inItem, index: strconv.AppendUint(nil, el.Index, 10)})
	case rdb.TypeString:
		return w.report(place{kind: inValue})
	}
	return w.report(place{kind: inMember})
}

// pair searches a field and its value, of a hash or of the stream entry with an ID.
func (w *worker) pair(id *rdb.StreamID, field, value []byte) error {
	if w.holds(field) {
		if err := w.reportField(inFieldName, id, field); err != nil {
			return err
		}
	}
	if w.holds(value) {
		return w.reportField(inField, id, field)
	}
	return nil
}

func (w *worker) reportField(kind placeKind, id *rdb.StreamID, field []byte) error {
	at := place{kind: kind, field: field}
	if id != nil {
		at.entry = id.Append(nil)
	}
	return w.report(at)
}

func (w *worker) streamEntry(e *rdb.StreamEntry) error {
	for pair := range slices.Chunk(e.Fields, 2) {
		if err := w.pair(&e.ID, pair[0], pair[1]); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) whole(kind placeKind, data []byte) error {
	if !w.holds(data) {
		return nil
	}
	return w.report(place{kind: kind})
}

// module searches a JSON document, the text in the view of another known type, or else each string that the module saved.
func (w *worker) module(v *rdb.Value) error {
	content, err := module.Decode(v)
	if errors.Is(err, module.ErrOpaque) {
		return v.ModuleItems(func(item rdb.ModuleItem) error {
			if !item.IsText {
				return nil
			}
			return w.whole(inModule, item.Text)
		})
	} else if err != nil {
		return err
	}
	view := content.View()
	if view.Document != nil {
		return w.whole(inValue, view.Document)
	}
	cells := func(row ...module.Cell) (err error) {
		for i := 0; i < len(row) && err == nil; i++ {
			if row[i].IsText {
				err = w.whole(inModule, row[i].Bytes)
			}
		}
		return err
	}
	for i := 0; i < len(view.Tables) && err == nil; i++ {
		err = view.Tables[i].Rows(cells)
	}
	return err
}

func (w *worker) flush() (err error) {
	if len(w.printer.lines) > 0 {
		_, err = w.out.Write(w.printer.lines)
	}
	w.printer.lines = w.printer.lines[:0]
	return err
}

func (w *worker) Commit() error {
	s := w.search
	s.Matches, s.Keys = s.Matches+w.found.Matches, s.Keys+w.found.Keys
	s.Unopened.add(w.found.Unopened)
	s.CutShort.add(w.found.CutShort)
	w.found = Search{}
	w.finder.shrink()
	return w.flush()
}
