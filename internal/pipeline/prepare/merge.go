package prepare

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/duplicate"
	"github.com/rdbtool/rdbtool/rdb"
)

// OnConflict says which of the keys of one name is kept.
type OnConflict string

// The choices. With the empty one, a conflict is an error.
const (
	KeepFirst OnConflict = "first"
	KeepLast  OnConflict = "last"
)

// A ConflictError says that the sources disagree about something outside the keys.
type ConflictError struct{ What string }

func (e *ConflictError) Error() string { return "the sources hold different versions of " + e.What }

// Is makes it an error about the data.
func (*ConflictError) Is(target error) bool { return target == fault.ErrData }

// A shared thing is a function library or a module's record. Every shard of a cluster has a copy.
type shared struct {
	kind rdb.Kind
	name string
	// nth tells apart the records that one module has in one source.
	nth int
}

// A merger leaves one of each key and shared thing, in one pass over the sources.
type merger struct {
	choice OnConflict
	// repeats and copies count the occurrences, if an earlier pass has found them.
	repeats duplicate.Repeats
	copies  map[shared]int

	seenKeys   map[duplicate.Key]int
	seenShared map[shared]int
	contents   map[shared][sha256.Size]byte
	inSource   map[shared]int
}

func (s *Stream) newMerger() *merger {
	return &merger{
		choice: s.options.OnConflict, repeats: s.repeats, copies: s.copies,
		seenKeys: map[duplicate.Key]int{}, seenShared: map[shared]int{}, contents: map[shared][sha256.Size]byte{},
	}
}

func (m *merger) nextSource() { m.inSource = map[shared]int{} }

func (m *merger) keeps(e *rdb.Entry, turn *pipeline.Turn, tally *Tally) (bool, error) {
	if e.Kind == rdb.KindAux || e.Kind == rdb.KindKey && (len(m.repeats) == 0 || m.repeats[duplicate.Key{DB: e.DB, Name: string(e.Key)}] == 0) {
		return true, nil
	}
	if err := turn.Wait(); err != nil {
		return false, err
	}
	if e.Kind != rdb.KindKey {
		return m.keepsShared(e)
	}
	key := duplicate.Key{DB: e.DB, Name: string(e.Key)}
	m.seenKeys[key]++
	if !m.wins(m.seenKeys[key], m.repeats[key]) {
		tally.Overruled++
		return false, nil
	}
	return true, nil
}

func (m *merger) wins(nth, of int) bool {
	if m.choice == KeepLast {
		return nth == of
	}
	return nth == 1
}

func (m *merger) keepsShared(e *rdb.Entry) (keep bool, err error) {
	id, what, content := shared{kind: e.Kind}, "the function library", sha256.New()
	if e.Kind == rdb.KindFunction {
		var code []byte
		code, err = e.Value.AppendString(nil)
		id.name = string(rdb.LibraryName(code))
		content.Write(code)
	} else if id.name, _, err = e.Value.Module(); err == nil {
		m.inSource[id]++
		id.nth, what = m.inSource[id], "the aux data of module"
		_, err = e.Value.WriteTo(content)
	}
	if err != nil {
		return false, err
	}
	sum := [sha256.Size]byte(content.Sum(nil))
	if earlier, seen := m.contents[id]; seen && earlier != sum && m.choice == "" {
		return false, &ConflictError{fmt.Sprintf("%s %.200q", what, id.name)}
	}
	m.contents[id] = sum
	m.seenShared[id]++
	return m.wins(m.seenShared[id], m.copies[id]), nil
}

// findConflicts makes the pass that tells the merger what is to come.
func (s *Stream) findConflicts(ctx context.Context) error {
	finder, err := duplicate.NewFinder(false)
	if err != nil {
		return err
	}
	defer finder.Close()
	finder.CountAll = true
	survey := s.newMerger()
	if _, err := s.pass(ctx, survey, finder, pipeline.Discard); err != nil {
		return err
	}
	s.repeats, err = s.confirm(ctx, finder)
	s.copies = survey.seenShared
	return err
}

func (s *Stream) confirm(ctx context.Context, finder *duplicate.Finder) (duplicate.Repeats, error) {
	return finder.Repeats(func(sink pipeline.Sink) error {
		_, err := s.pass(ctx, s.newMerger(), sink, pipeline.Discard)
		return err
	})
}
