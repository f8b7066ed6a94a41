// Package spill groups and sorts more records than memory should hold. A record is a key and a payload,
// both of any bytes. The first few megabytes stay in memory, and the rest goes to a temporary file.
package spill

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

const (
	blockSize = 32 << 10
	heldBytes = 8 << 20
)

// AppendRecord appends a key and its payload in the form that [NextRecord] reads.
func AppendRecord(dst, key, payload []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(key))), uint64(len(payload)))
	return append(append(dst, key...), payload...)
}

// NextRecord splits the first record off some that [AppendRecord] wrote.
func NextRecord(records []byte) (key, payload, rest []byte) {
	keySize, payloadSize, start := uint64(records[0]), uint64(records[1]), 2
	if keySize|payloadSize >= 0x80 {
		var n int
		keySize, start = binary.Uvarint(records)
		payloadSize, n = binary.Uvarint(records[start:])
		start += n
	}
	records = records[start:]
	return records[:keySize], records[keySize:][:payloadSize], records[keySize+payloadSize:]
}

// A block is whole records, in memory or else in the file.
type block struct {
	data   []byte
	offset int64
	size   int
}

// A store keeps blocks for any number of goroutines.
type store struct {
	mutex   sync.Mutex
	held    int
	file    *os.File
	size    int64
	failure error
}

// put copies records. If the file cannot be written, it returns a block in memory together with the error.
func (s *store) put(records []byte) (block, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.held >= heldBytes && s.failure == nil {
		b := block{offset: s.size, size: len(records)}
		if s.failure = s.write(records); s.failure == nil {
			return b, nil
		}
	}
	s.held += len(records)
	return block{data: bytes.Clone(records)}, s.failure
}

func (s *store) write(records []byte) (err error) {
	if s.file == nil {
		if s.file, err = fsys.CreateTemporary(); err != nil {
			return err
		}
	}
	s.size += int64(len(records))
	_, err = s.file.Write(records)
	return err
}

// get returns the records of a block, for which it may use room.
func (s *store) get(b block, room *[]byte) ([]byte, error) {
	if b.data != nil {
		return b.data, nil
	}
	*room = slices.Grow((*room)[:0], b.size)[:b.size]
	if _, err := s.file.ReadAt(*room, b.offset); err != nil {
		return nil, errors.New("read a temporary file: " + err.Error()) // an early end must not pass for the last record
	}
	return *room, nil
}

func (s *store) close() {
	if s.file != nil {
		_ = s.file.Close() // it held nothing that is still wanted
	}
}
