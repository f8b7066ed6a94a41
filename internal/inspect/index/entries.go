package index

import (
	"bytes"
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
	offset := s.chunks[row.ID.chunk].keys[row.ID.key].record
	if offset < 0 {
		return s.readCopy(row, ^offset)
	}
	const usualRecord = 2 << 10
	window := make([]byte, min(int64(usualRecord+2*len(row.Name)), s.source.Size()-offset))
	e, record := new(rdb.Entry), new(private.Record)
	_, err := s.source.ReadAt(window, offset)
	if err == nil {
		err = records.NewProbe(s.version, e, record)(s.source, window, offset, s.source.Size())
	}
	if errors.Is(err, io.EOF) || err == nil && (record.Role != private.RoleEntry || !bytes.Equal(e.Key, row.Name)) {
		err = errChanged
	}
	e.DB = row.DB
	if err != nil {
		return nil, fmt.Errorf("read the key %q again: %w", row.Name, err)
	}
	return e, nil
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
