package rewrite

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/base/spool"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/rdb"
)

// A spill has the entries of the partitions that are done, in a temporary file.
type spill struct {
	file *spool.File
	// streams is by database, and has the function libraries under rdb.NoDB.
	streams map[int]*spool.Stream
	// large is nil, or has the values above largestCopied. Sources leave them there, since each worker of a sink holds a batch.
	large     *os.File
	largeSize int64

	// format is that of the values, and hasStreams is as for formats. They outlast a reset.
	format     keyspace.Format
	hasStreams bool
}

const largestCopied = 2 << 20

var fileValues = private.Take[private.FileValues[rdb.Value, rdb.Encoding]]()

func (s *spill) close() {
	s.file.Close()
	if s.large != nil {
		_ = s.large.Close() // Nothing in it is needed any more.
	}
}

func (s *spill) reset() {
	s.close()
	*s = spill{format: s.format, hasStreams: s.hasStreams}
}

// fit chooses the format of the keys. In partitions, it then moves them to a spill.
func (r *replay) fit(summary *Summary, to *spill) (err error) {
	hasStreams := summary.Target.Has(rdb.FeatureStreamCounters) && r.ks.Holds(rdb.TypeStream)
	if r.strategy.plan == nil {
		r.format, err = r.ks.Fit(r.formats(summary.Target, hasStreams))
		return err
	}
	to.hasStreams = to.hasStreams || hasStreams
	formats := r.formats(summary.Target, to.hasStreams)
	if r.format, err = r.ks.Fit(formats[max(slices.Index(formats, to.format), 0):]); err != nil {
		return err
	}
	// Values that were built for an older server may lack what a newer keeps.
	isRaised := r.format != to.format && len(to.streams) > 0
	to.format, r.spilled = r.format, to
	if isRaised {
		return errAgain
	}
	// A value is built in memory before it is written.
	if _, heaviest := r.ks.Heaviest(); !r.strategy.fits(heaviest) && heaviest > mostChunk {
		return keyspace.ErrOverBudget
	}
	defer r.ks.Forget()
	return to.add(r.ks.Keys(r.format.Target))
}

func (s *spill) add(keys *keyspace.Cursor) (err error) {
	if s.file == nil {
		if s.file, err = spool.New(mostChunk); err != nil {
			return err
		}
		s.streams = map[int]*spool.Stream{}
	}
	var b rdb.Batch
	var record []byte
	open := s.file.NewStream()
	for {
		b.Reset()
		if err := keys.Fill(&b, math.MaxInt); err != nil || len(b.Entries) == 0 {
			open.Flush()
			return errors.Join(err, s.file.Err())
		}
		for i := range b.Entries {
			e := &b.Entries[i]
			if stream := s.streamOf(e); stream != open {
				open.Flush()
				open = stream
			}
			if record, err = s.appendEntry(record[:0], e); err != nil {
				return err
			}
			open.Add(record)
		}
	}
}

// appendEntry takes a large value out of e.
func (s *spill) appendEntry(dst []byte, e *rdb.Entry) (_ []byte, err error) {
	isLarge := e.Value.Size() > largestCopied
	if dst = spool.AppendBool(dst, isLarge); !isLarge {
		return keyspace.AppendEntry(dst, e)
	}
	if s.large == nil {
		if s.large, err = fsys.CreateTemporary(); err != nil {
			return nil, err
		}
	}
	size, err := e.Value.WriteTo(s.large)
	if err != nil {
		return nil, fmt.Errorf("write a temporary file (TMPDIR chooses where): %w", err)
	}
	dst = spool.AppendInt(spool.AppendInt(spool.AppendInt(dst, e.Value.Encoding()), s.largeSize), size)
	s.largeSize, e.Value = s.largeSize+size, rdb.Value{}
	return keyspace.AppendEntry(dst, e)
}

func (s *spill) parseEntry(record spool.Record, e *rdb.Entry) {
	if isLarge := record.Bool(); !isLarge {
		keyspace.ParseEntry(record, e)
		return
	}
	value := fileValues.ValueIn(rdb.Encoding(record.Int()), io.NewSectionReader(s.large, record.Int(), record.Int()))
	keyspace.ParseEntry(record, e)
	e.Value = value
}

func (s *spill) streamOf(e *rdb.Entry) *spool.Stream {
	db := e.DB
	if e.Kind != rdb.KindKey {
		db = rdb.NoDB
	}
	stream := s.streams[db]
	if stream == nil {
		stream = s.file.NewStream()
		s.streams[db] = stream
	}
	return stream
}

// A spillCursor is a [keyspace.Cursor] on a spill.
type spillCursor struct {
	spill     *spill
	databases []int
	// reader is nil, or under way in the first of the databases.
	reader *spool.Reader
}

func (s *spill) cursor() *spillCursor {
	return &spillCursor{spill: s, databases: slices.Sorted(maps.Keys(s.streams))}
}

func (c *spillCursor) Fill(b *rdb.Batch, limit int) error {
	var e rdb.Entry
	for len(c.databases) > 0 && c.databases[0] < limit && !b.Full() {
		if c.reader == nil {
			c.reader = c.spill.streams[c.databases[0]].NewReader()
		}
		record, err := c.reader.Next()
		if errors.Is(err, io.EOF) {
			c.databases, c.reader = c.databases[1:], nil
			continue
		} else if err != nil {
			return err
		}
		c.spill.parseEntry(record, &e)
		b.Add(&e)
	}
	return nil
}
