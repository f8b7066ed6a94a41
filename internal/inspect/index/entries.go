package index

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

var records = private.Take[private.Records[rdb.Entry, rdb.Version]]()

var errChanged = errors.New("the source has changed since it was read")

// Entry returns the key of a row. A large value stays in its file until it is decoded.
func (s *Snapshot) Entry(row *Row) (*rdb.Entry, error) {
	// The first window holds most records whole, and the second any metadata before the name.
	const usual, largest = 2 << 10, 16 << 20
	file, offset := s.source, s.chunks[row.ID.chunk].keys[row.ID.key].record
	if offset < 0 {
		file, offset = s.file, ^offset
	}
	var failure error
	for _, size := range []int{usual, largest} {
		window := make([]byte, min(int64(size+2*len(row.Name)), file.Size()-offset))
		if _, err := file.ReadAt(window, offset); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		e, record := new(rdb.Entry), new(private.Record)
		failure = records.NewProbe(s.version, e, record)(file, window, offset, file.Size())
		if failure == nil && record.Role == private.RoleEntry && e.Kind == rdb.KindKey && bytes.Equal(e.Key, row.Name) {
			e.DB = row.DB
			return e, nil
		}
	}
	return nil, fmt.Errorf("read the key %q again: %w", row.Name, cmp.Or(failure, errChanged))
}

// Entries returns the keys that a query picks, in the order of the source.
func (s *Snapshot) Entries(q Query) rdb.Source {
	return &entries{cursor: s.newCursor(&q, true)}
}

// EntriesOf returns the keys of some rows.
func (s *Snapshot) EntriesOf(rows ...Row) rdb.Source {
	return &entries{cursor: &cursor{Snapshot: s}, next: len(s.chunks), rows: rows}
}

type entries struct {
	*cursor
	next int   // chunk
	rows []Row // that are still to be read
}

func (e *entries) Version() rdb.Version { return e.version }

func (e *entries) ReadBatch(b *rdb.Batch) error {
	b.Reset()
	for ; len(e.rows) == 0; e.next++ {
		if e.next == len(e.chunks) {
			return io.EOF
		}
		if err := e.scan(e.next, func(row *Row) { e.rows = append(e.rows, *row) }); err != nil {
			return err
		}
	}
	for ; len(e.rows) > 0 && !b.Full(); e.rows = e.rows[1:] {
		entry, err := e.Entry(&e.rows[0])
		if err != nil {
			b.Reset()
			return err
		}
		b.Add(entry)
	}
	return nil
}
