package prepare

import (
	"crypto/sha256"
	"fmt"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/funclib"
	"github.com/rdbtool/rdbtool/internal/pipeline"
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

// A merger leaves one of each shared thing, in one pass over the sources.
type merger struct {
	choice OnConflict
	// copies counts the occurrences, if an earlier pass has found them.
	copies map[shared]int

	seenShared map[shared]int
	contents   map[shared][sha256.Size]byte
	inSource   map[shared]int
}

func (s *Stream) newMerger() *merger {
	return &merger{
		choice: s.options.OnConflict, copies: s.copies,
		seenShared: map[shared]int{}, contents: map[shared][sha256.Size]byte{},
	}
}

func (m *merger) nextSource() { m.inSource = map[shared]int{} }

func (m *merger) wins(nth, of int) bool {
	if m.choice == KeepLast {
		return nth == of
	}
	return nth == 1
}

func (m *merger) keeps(e *rdb.Entry, turn *pipeline.Turn) (keep bool, err error) {
	if e.Kind == rdb.KindKey || e.Kind == rdb.KindAux {
		return true, nil
	}
	if err := turn.Wait(); err != nil {
		return false, err
	}
	id, what, content := shared{kind: e.Kind}, "the function library", sha256.New()
	if e.Kind == rdb.KindFunction {
		var code []byte
		code, err = e.Value.AppendString(nil)
		id.name = string(funclib.Name(code))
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
