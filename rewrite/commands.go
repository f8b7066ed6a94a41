package rewrite

import (
	"io"
	"math"
	"strconv"

	"golang.org/x/sys/cpu"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/score"
	"github.com/rdbtool/rdbtool/rdb"
)

var dumps = private.Take[private.Dumps[rdb.Entry]]()

// SpellOptions says who will run the commands.
type SpellOptions struct {
	// Target decides which commands are used. The zero Target has only those of Redis 5.0.
	Target rdb.Target
	// NoSelect leaves every SELECT to the caller, so that several spellers can share one output.
	NoSelect bool
	// NoRestore is for a server without RESTORE. Streams then lose their bookkeeping, and
	// what only a payload can carry, such as a module value, is an [*rdb.UnsupportedError].
	NoRestore bool
}

// Speller writes entries as the fewest commands that make them on an empty
// server, whether it loads them as an AOF or receives them from a client. A key
// is one command where its type allows, split only to stay under 2 MiB.
// RESTORE carries what commands cannot say.
//
// It starts in database 0, and writes a SELECT wherever the database changes. Data
// that the target cannot hold is an [*rdb.UnsupportedError]: to list or drop
// such data, pass the entries through an [rdb.Adapter] first.
type Speller struct {
	out     commandWriter
	target  rdb.Target
	adapter *rdb.Adapter // for RESTORE payloads
	builder rdb.Builder
	losses  rdb.Losses

	noSelect, noRestore bool
	db                  int // selected in the output

	// The key being written, and the command that is collecting its elements.
	entry *rdb.Entry
	name  string
	timed timedFields

	// Method values, bound once so that a key allocates nothing.
	onString, onItem, onMember, onField, onIndexed func(*rdb.Element) error

	_ cpu.CacheLinePad // or it shares a line with that of the next core
}

// NewSpeller returns a speller that writes to w.
func NewSpeller(w io.Writer, options SpellOptions) *Speller {
	s := &Speller{out: commandWriter{w: w}, target: options.Target, noSelect: options.NoSelect, noRestore: options.NoRestore}
	if s.target == (rdb.Target{}) {
		s.target = rdb.Targets()[0]
	}
	s.adapter = rdb.NewAdapter(rdb.AdaptOptions{Target: s.target, KeepModules: true})
	s.onString, s.onItem, s.onMember, s.onField, s.onIndexed = s.set, s.addItem, s.addMember, s.addField, s.addIndexed
	return s
}

// Commands returns the number of commands written so far.
func (s *Speller) Commands() int64 { return s.out.commands }

// Losses returns the bookkeeping that was left out of streams too large for one RESTORE.
func (s *Speller) Losses() rdb.Losses { return s.losses }

// Flush writes out what the speller holds.
func (s *Speller) Flush() error { return s.out.flush() }

// Encode writes a key or a function library, and skips an aux field. After an
// error, the output may hold a part of the key.
func (s *Speller) Encode(e *rdb.Entry) (err error) {
	s.entry = e
	switch e.Kind {
	case rdb.KindKey:
		err = s.key()
	case rdb.KindFunction:
		err = s.function()
	case rdb.KindModuleAux:
		err = &rdb.UnsupportedError{What: "module aux data", By: "commands"}
	}
	if err != nil {
		s.out.abandon()
		return err
	}
	return s.out.err
}

func (s *Speller) require(f rdb.Feature, what rdb.LossKind) error {
	if s.target.Has(f) {
		return nil
	}
	return s.unsupported(what)
}

func (s *Speller) unsupported(what rdb.LossKind) error {
	return &rdb.UnsupportedError{What: what.String(), By: s.target.String()}
}

func (s *Speller) function() error {
	if err := s.require(rdb.FeatureFunctions, rdb.LossFunctions); err != nil {
		return err
	}
	source, err := s.entry.Value.AppendString(nil)
	if err != nil {
		return err
	}
	s.out.begin("FUNCTION", []byte("LOAD"))
	s.out.arg(source)
	s.out.end()
	return nil
}

func (s *Speller) key() (err error) {
	e := s.entry
	if e.DB != s.db && !s.noSelect {
		s.db = e.DB
		s.out.beginCounted(2, "SELECT", strconv.AppendInt(nil, int64(e.DB), 10))
		s.out.finish()
	}
	if forkmeta.Is(e.Meta) {
		return &rdb.UnsupportedError{What: rdb.LossMemberTTLs.String(), By: "commands"}
	}
	if len(e.Meta) > 0 {
		if err := s.require(rdb.FeatureKeyMeta, rdb.LossKeyMeta); err != nil {
			return err
		}
		return s.restore()
	}
	switch e.Value.Type() {
	case rdb.TypeString:
		return e.Value.Elements(s.onString)
	case rdb.TypeModule:
		return s.restore()
	case rdb.TypeStream:
		return s.stream()
	case rdb.TypeList:
		err = s.collect("RPUSH", s.onItem)
	case rdb.TypeSet:
		err = s.collect("SADD", s.onItem)
	case rdb.TypeSortedSet:
		err = s.collect("ZADD", s.onMember)
	case rdb.TypeHash:
		err = s.hash()
	case rdb.TypeArray:
		err = s.array()
	}
	if err == nil {
		s.expire()
	}
	return err
}

// expire comes last: a live server deletes a key at once if its expiry time has passed.
func (s *Speller) expire() {
	if e := s.entry; e.HasExpiry {
		s.out.begin("PEXPIREAT", e.Key)
		s.out.int(max(e.ExpiresAt, 0))
		s.out.end()
	}
}

func (s *Speller) set(el *rdb.Element) error {
	if e := s.entry; e.HasExpiry && e.ExpiresAt > 0 && s.target.Has(rdb.FeatureSetWithExpiryTime) {
		s.out.beginSet(5, e.Key, el.Data)
		s.out.word("PXAT")
		s.out.int(e.ExpiresAt)
		s.out.finish()
	} else {
		s.out.beginSet(3, e.Key, el.Data)
		s.out.finish()
		s.expire()
	}
	return nil
}

// collect writes the elements that add accepts as commands of one name.
func (s *Speller) collect(name string, add func(*rdb.Element) error) error {
	s.name = name
	err := s.entry.Value.Elements(add)
	if err == nil && s.out.isOpen() {
		s.out.end()
	}
	return err
}

// makeRoom leaves a command open that has room for an element of the given size.
func (s *Speller) makeRoom(size int) {
	if s.out.isOpen() && s.out.fits(size) {
		return
	}
	if s.out.isOpen() {
		s.out.end()
	}
	s.out.begin(s.name, s.entry.Key)
}

func (s *Speller) addItem(el *rdb.Element) error {
	s.makeRoom(len(el.Data))
	s.out.arg(el.Data)
	return s.out.err
}

func (s *Speller) addMember(el *rdb.Element) error {
	s.makeRoom(len(el.Data))
	var room [32]byte
	s.out.arg(appendScore(room[:0], el.Score))
	s.out.arg(el.Data)
	return s.out.err
}

// appendScore is never longer than the servers' form, and is quicker for ordinary fractions.
func appendScore(dst []byte, f float64) []byte {
	if f != math.Trunc(f) && math.Abs(f) >= 0.001 {
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	return score.Append(dst, f)
}

func (s *Speller) addIndexed(el *rdb.Element) error {
	s.makeRoom(len(el.Data))
	s.out.uint(el.Index)
	s.out.arg(el.Data)
	return s.out.err
}

func (s *Speller) array() error {
	if err := s.require(rdb.FeatureArrays, rdb.LossArrays); err != nil {
		return err
	}
	if err := s.collect("ARMSET", s.onIndexed); err != nil {
		return err
	}
	last, hasCursor, err := s.entry.Value.ArrayCursor()
	if hasCursor {
		s.out.begin("ARSEEK", s.entry.Key)
		s.out.uint(last + 1)
		s.out.end()
	}
	return err
}

// restore writes the key as a payload.
func (s *Speller) restore() error {
	if s.noRestore {
		what := "a stream that refers to IDs after its last"
		if len(s.entry.Meta) > 0 {
			what = rdb.LossKeyMeta.String()
		} else if s.entry.Value.Type() == rdb.TypeModule {
			what = rdb.LossModuleValues.String()
		}
		return &rdb.UnsupportedError{What: what, By: "commands other than RESTORE"}
	}
	e := *s.entry
	if _, err := s.adapter.Adapt(&e); err != nil {
		return err
	}
	for _, loss := range s.adapter.Losses() {
		if loss.Kind.IsData() {
			s.adapter = rdb.NewAdapter(rdb.AdaptOptions{Target: s.target, KeepModules: true})
			return s.unsupported(loss.Kind)
		}
	}
	return s.restoreAsItIs(e)
}

func (s *Speller) restoreAsItIs(e rdb.Entry) error {
	args, expiresAt := 4, int64(0)
	if e.HasExpiry {
		args, expiresAt = 5, max(e.ExpiresAt, 1) // 0 means none
	}
	s.out.beginCounted(args, "RESTORE", e.Key)
	s.out.int(expiresAt)
	err := s.out.streamArg(dumps.DumpSize(&e), func(w io.Writer) error { return rdb.WriteDump(w, &e, s.payloadVersion(&e)) })
	if err != nil {
		return err
	}
	if e.HasExpiry {
		s.out.word("ABSTTL")
	}
	s.out.finish()
	return nil
}

// payloadVersion returns the oldest version that holds e, so that most servers take the payload.
func (s *Speller) payloadVersion(e *rdb.Entry) rdb.Version {
	for _, t := range rdb.Targets() {
		if v := t.Version(); s.target.Loads(v) && v.Holds(e.Value.Encoding()) && (len(e.Meta) == 0 || t.Has(rdb.FeatureKeyMeta)) {
			return v
		}
	}
	return s.target.Version()
}
