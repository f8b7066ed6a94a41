package index

import (
	"encoding/binary"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

// A copy of an entry is a head, its metadata and its value. It is no RDB record, since no one version holds what every fork stores.
const (
	copyFlags, copyFreq, copyEncoding = 0, 1, 2
	copyIdle, copyMetaSize, copySize  = 3, 11, 19
	copyHead                          = 27

	hasIdle, hasFreq = 1, 2
)

var fileValues = private.Take[private.FileValues[rdb.Value, rdb.Encoding]]()

func (w *worker) copy(e *rdb.Entry) error {
	head := w.head[:]
	head[copyFlags], head[copyFreq], head[copyEncoding] = 0, e.Freq, byte(e.Value.Encoding())
	if e.HasIdle {
		head[copyFlags] |= hasIdle
	}
	if e.HasFreq {
		head[copyFlags] |= hasFreq
	}
	binary.LittleEndian.PutUint64(head[copyIdle:], e.Idle)
	binary.LittleEndian.PutUint64(head[copyMetaSize:], uint64(len(e.Meta)))
	binary.LittleEndian.PutUint64(head[copySize:], uint64(e.Value.Size()))
	for _, p := range [...][]byte{head, e.Meta} {
		if _, err := w.Write(p); err != nil {
			return err
		}
	}
	_, err := e.Value.WriteTo(w)
	return err
}

func (s *Snapshot) readCopy(row *Row, offset int64) (_ *rdb.Entry, err error) {
	const largestInMemory = 256 << 10
	var head [copyHead]byte
	if _, err := s.file.ReadAt(head[:], offset); err != nil {
		return nil, err
	}
	e := &rdb.Entry{
		DB: row.DB, Key: row.Name, HasIdle: head[copyFlags]&hasIdle != 0, HasFreq: head[copyFlags]&hasFreq != 0,
		Freq: head[copyFreq], Idle: binary.LittleEndian.Uint64(head[copyIdle:]),
	}
	if row.ExpiresAt != NoExpiry {
		e.HasExpiry, e.ExpiresAt = true, row.ExpiresAt
	}
	metaSize, size := int64(binary.LittleEndian.Uint64(head[copyMetaSize:])), int64(binary.LittleEndian.Uint64(head[copySize:]))
	encoding, inMemory := rdb.Encoding(head[copyEncoding]), metaSize
	if size <= largestInMemory {
		inMemory += size
	}
	data := make([]byte, inMemory)
	if _, err := s.file.ReadAt(data, offset+copyHead); err != nil {
		return nil, err
	}
	if metaSize > 0 {
		e.Meta = data[:metaSize]
	}
	if size <= largestInMemory {
		e.Value, err = rdb.NewValue(encoding, data[metaSize:])
	} else {
		e.Value = fileValues.ValueIn(encoding, io.NewSectionReader(s.file, offset+copyHead+metaSize, size))
	}
	return e, err
}
