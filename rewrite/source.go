package rewrite

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/rdb"
)

// Source starts a pass over the data. It may be called any number of times, and gives the same entries
// in the same order. If module commands decide part of the data, it returns a [*ModuleError]: choose
// what to do through [Result.ModuleWork].
func (r *Result) Source() (rdb.Source, error) {
	if r.ModuleWork != nil {
		return nil, &ModuleError{r.ModuleWork}
	}
	return r.source()
}

// Close removes the temporary files of a replay in partitions, after which sources fail. Without it, they
// go when the result is collected as garbage or the process ends.
func (r *Result) Close() { r.replay.close() }

func (r *replay) close() {
	r.strategy.data.close()
	r.strategy.saved.close()
}

// Header returns what an RDB of the data says about itself: its version, its server and its time.
func (r *Result) Header() rdb.Header {
	header := rdb.Header{Version: r.Version, Fork: r.Target.Fork(), WrittenAt: cmp.Or(r.Reached, r.WrittenAt)}
	if r.Base != nil && r.Base.Target() == r.Target {
		header.Fork, header.Release = r.Base.Fork, r.Base.Release
	}
	return header
}

func (r *Result) source() (rdb.Source, error) { return r.replay.source(r) }

func (r *replay) source(result *Result) (rdb.Source, error) {
	base, err := r.log.RDB()
	if err != nil {
		return nil, err
	}
	s := r.keySource(r.keyCursor())
	s.result = result
	if base != nil {
		s.base, s.limit = base, 0
		s.isLoaded, s.survivors, s.stale = r.loadedTest(), r.ks.Survivors(), result.Commands > 0
	}
	return s, nil
}

// source merges the untouched keys of the base with the replayed ones. The replayed keys of a database
// follow its untouched keys directly, so that a writer selects each database once.
type source struct {
	// result is nil for a pass over only some of the keys, such as the saved ones.
	result   *Result
	replay   *replay
	replayed cursor
	// limit is the database that the base has reached. Replayed keys of lower ones are due.
	limit int

	// base is nil once it is used up.
	base      *rdb.Reader
	isLoaded  func(*rdb.Entry) bool
	survivors func(db int) (int, bool)
	// stale is set if the data has moved on since the base.
	stale bool
	// waiting has entries of the base from a higher database, which wait for the keys that are due.
	waiting     rdb.Batch
	nextWaiting int
}

// A cursor reads replayed keys out, from memory or from a temporary file.
type cursor interface {
	Fill(b *rdb.Batch, limit int) error
}

func (r *replay) keyCursor() cursor {
	if r.spilled != nil {
		return r.spilled.cursor()
	}
	return r.ks.Keys(r.format.Target)
}

func (r *replay) keySource(keys cursor) *source {
	return &source{replay: r, replayed: keys, limit: math.MaxInt}
}

func (s *source) Version() rdb.Version { return s.replay.format.Version }

func (s *source) ReadBatch(b *rdb.Batch) error {
	for {
		b.Reset()
		err := s.replayed.Fill(b, s.limit)
		switch {
		case err != nil || len(b.Entries) > 0:
		case s.nextWaiting < len(s.waiting.Entries):
			s.takeWaiting(b)
		case s.base != nil:
			err = s.readBase(b)
		default:
			s.waiting.Reset()
			return io.EOF
		}
		if err != nil {
			b.Reset()
			return err
		}
		if only := s.replay.only; only != nil {
			b.Entries = slices.DeleteFunc(b.Entries, func(e rdb.Entry) bool { return e.Kind == rdb.KindKey && !only.Has(e.Key) })
		}
		if len(b.Entries) > 0 {
			return nil
		}
	}
}

// advances reports whether e starts a higher database, and then makes that the limit.
func (s *source) advances(e *rdb.Entry) bool {
	if e.Kind != rdb.KindKey || e.DB <= s.limit {
		return false
	}
	s.limit = e.DB
	return true
}

func (s *source) takeWaiting(b *rdb.Batch) {
	for ; s.nextWaiting < len(s.waiting.Entries); s.nextWaiting++ {
		e := &s.waiting.Entries[s.nextWaiting]
		if s.advances(e) {
			return
		}
		b.Add(e)
	}
}

func (s *source) readBase(b *rdb.Batch) error {
	if err := s.base.ReadBatch(b); errors.Is(err, io.EOF) {
		s.base, s.limit = nil, math.MaxInt
		return nil
	} else if err != nil {
		return s.replay.inBase(err)
	}
	s.waiting.Reset()
	s.nextWaiting = 0
	kept, origin, db, alive := 0, -1, 0, false
	for i := range b.Entries {
		e := &b.Entries[i]
		if e.Kind == rdb.KindKey {
			if e.DB != origin {
				origin = e.DB
				db, alive = s.survivors(origin)
			}
			e.DB = db
		}
		switch {
		case !s.passes(e, alive) || s.replay.undo != nil && !s.replay.undo.keeps(e):
		case len(s.waiting.Entries) > 0 || s.advances(e):
			s.waiting.Add(e)
		default:
			if kept != i {
				b.Entries[kept] = *e
			}
			kept++
		}
	}
	b.Entries = b.Entries[:kept]
	return nil
}

// passes reports whether an entry of the base is part of the result as it stands.
func (s *source) passes(e *rdb.Entry, databaseAlive bool) bool {
	switch e.Kind {
	case rdb.KindKey:
		return !s.isLoaded(e) && databaseAlive
	case rdb.KindFunction:
		return false // The keyspace has them all.
	case rdb.KindAux:
		// A replica that believed the base's replication offset would be sent the same commands again.
		return !s.stale || !bytes.HasPrefix(e.Key, []byte("repl-"))
	default:
		return !s.replay.ks.DroppedIndexes || !module.IsSearchData(e)
	}
}
