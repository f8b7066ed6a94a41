package salvage

import (
	"errors"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/duplicate"
	"github.com/rdbtool/rdbtool/rdb"
)

var errNotIntact = errors.New("the RDB needs a closer look")

// readIntact decodes, on every core, an RDB that may be whole. It reports false if no checksum proves that, and at
// anything that a server would refuse or that only a fork writes, all of which the walk then deals with.
func (s *Salvage) readIntact(f *file) bool {
	finder := duplicate.NewFinder(false)
	defer finder.Close()
	r, err := f.newReader()
	if err != nil || r.Header().Fork == rdb.Dragonfly {
		return false
	}
	// The reader forgives an unknown version if the checksum fits a known one. One wrong byte looks just so, and can be corrected.
	if _, known := rdb.OldestTarget(r.Header().Version); !known {
		return false
	}
	var (
		header    = r.Header()
		allKeys   int64
		libraries = map[string]bool{}
	)
	err = pipeline.Run(f.ctx, r, pipeline.Tee(finder, pipeline.SinkFunc(func(turn *pipeline.Turn) pipeline.Worker {
		var keys int64
		return pipeline.Funcs{
			OnPut: func(e *rdb.Entry) error {
				if err := checkLoadable(e); err != nil || !holds(&header, e) {
					return errNotIntact
				}
				if e.Kind == rdb.KindKey {
					keys++
				} else if e.Kind == rdb.KindFunction && (turn.Wait() != nil || isRepeatedLibrary(libraries, e)) {
					return errNotIntact
				}
				return nil
			},
			OnCommit: func() error {
				allKeys, keys = allKeys+keys, 0
				return nil
			},
		}
	})))
	if traits := r.Traits(); err != nil || !traits.Checksummed || traits.OnlyFor != "" || traits.TrailingBytes > 0 {
		return false
	}
	if repeats, err := finder.Repeats(f.ctx, func(pipeline.Sink) error { return errNotIntact }); err != nil || repeats != nil {
		return false
	}
	s.Header, s.Keys, s.Checksum, s.file, s.intact = header, allKeys, Matched, f, true
	return true
}

func (f *file) newReader() (*rdb.Reader, error) {
	return rdb.NewReader(io.NewSectionReader(f.data, 0, f.size))
}

// An intactPass reads an RDB that needs no walk.
type intactPass struct {
	salvage *Salvage
	reader  *rdb.Reader
}

func (p *intactPass) Version() rdb.Version { return p.salvage.Header.Version }

func (p *intactPass) Header() rdb.Header { return p.salvage.Header }

func (p *intactPass) ReadBatch(b *rdb.Batch) (err error) {
	b.Reset()
	if p.reader == nil {
		p.reader, err = p.salvage.file.newReader()
	}
	for err == nil && len(b.Entries) == 0 {
		err = p.reader.ReadBatch(b)
		b.Entries = slices.DeleteFunc(b.Entries, func(e rdb.Entry) bool { return e.Kind == rdb.KindAux })
	}
	return err
}
