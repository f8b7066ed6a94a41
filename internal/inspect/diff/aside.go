package diff

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/spill"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// longestSorted is the size of the largest value that is sorted along with its name.
const longestSorted = 4 << 10

// An aside is an entry whose value differs. Its metadata and value follow each other in data, or else among the large values.
type aside struct {
	outline
	encoding               rdb.Encoding
	summarised             bool // it has a summary in place of a long string
	metaSize, size, offset int64
	data                   []byte
}

// appendHead appends all but the data.
func (s *aside) appendHead(dst []byte) []byte {
	var summarised byte
	if s.summarised {
		summarised = 1
	}
	dst = append(s.append(dst), byte(s.encoding), summarised)
	for _, n := range [...]int64{s.metaSize, s.size, s.offset} {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

func (s *aside) parse(b []byte) {
	b = s.outline.parse(b)
	s.encoding, s.summarised, s.data = rdb.Encoding(b[0]), b[1] != 0, b[2:]
	s.metaSize, s.size, s.offset = s.takeNumber(), s.takeNumber(), s.takeNumber()
}

func (s *aside) takeNumber() int64 {
	n, size := binary.Uvarint(s.data)
	s.data = s.data[size:]
	return int64(n)
}

// setAside adds the wanted values of a source to the differences.
func (c *comparison) setAside(ctx context.Context, side int) error {
	var proofs uint64
	err := c.sources[side].Run(ctx, pipeline.SinkFunc(func(turn *pipeline.Turn) pipeline.Worker {
		return &collector{comparison: c, side: side, turn: turn, out: c.differences.NewWriter(), allProofs: &proofs}
	}))
	if err != nil {
		return err
	}
	if err := c.wanted[side].Verify(proofs); err != nil {
		return fault.InFile(c.sources[side].Name, err)
	}
	return c.differences.Flush()
}

type collector struct {
	*comparison
	side      int
	turn      *pipeline.Turn
	out       *spill.Writer
	identity  []byte
	payload   bytes.Buffer
	proofs    uint64
	allProofs *uint64
}

func (c *collector) Put(e *rdb.Entry) (err error) {
	position := c.turn.Position()
	if !c.wanted[c.side].Has(position) {
		return nil
	}
	if c.identity, err = appendIdentity(c.identity[:0], e); err != nil {
		return err
	}
	c.proofs += pipeline.Proof(position, c.identity)
	s := aside{outline: c.outlineOf(e, c.side), encoding: e.Value.Encoding(), metaSize: int64(len(e.Meta))}
	if summary, err := summarise(&e.Value); err != nil {
		return err
	} else if summary != nil {
		e.Value, s.summarised = rdb.StringValue(summary), true
	}
	var data io.Writer = &c.payload
	if s.size = s.metaSize + e.Value.Size(); s.size > longestSorted {
		if data, s.offset, err = c.large.reserve(s.size); err != nil {
			return err
		}
	}
	c.payload.Reset()
	c.payload.Write(s.appendHead(append(c.payload.AvailableBuffer(), otherValue)))
	if _, err := data.Write(e.Meta); err != nil {
		return err
	}
	if _, err := e.Value.WriteTo(data); err != nil {
		return err
	}
	return c.out.Add(c.identity, c.payload.Bytes())
}

func (c *collector) Commit() error {
	*c.allProofs += c.proofs
	c.proofs = 0
	return nil
}

// largeValues is a temporary file for the values that are not sorted.
type largeValues struct {
	mutex sync.Mutex
	file  *os.File
	size  int64
}

func (l *largeValues) reserve(size int64) (_ io.Writer, offset int64, err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.file == nil {
		if l.file, err = fsys.CreateTemporary(); err != nil {
			return nil, 0, err
		}
	}
	offset, l.size = l.size, l.size+size
	return io.NewOffsetWriter(l.file, offset), offset, nil
}

// load makes e the entry that was set aside. A large one goes to room.
func (l *largeValues) load(e *rdb.Entry, s *aside, room *[]byte) (err error) {
	data := s.data
	if s.size > longestSorted {
		*room = slices.Grow((*room)[:0], int(s.size))[:s.size]
		if _, err := l.file.ReadAt(*room, s.offset); err != nil {
			return err
		}
		data = *room
	}
	e.ExpiresAt, e.HasExpiry, e.Meta = s.expiresAt, s.hasExpiry, data[:s.metaSize]
	e.Value, err = rdb.NewValue(s.encoding, data[s.metaSize:])
	return err
}

func (l *largeValues) close() {
	if l.file != nil {
		_ = l.file.Close() // nothing in it is needed any more
	}
}
