package rdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/private"
)

// WriterOptions describes an RDB to write.
type WriterOptions struct {
	// Version is the format. The zero value means REDIS0009, which every
	// server since Redis 5.0 loads.
	Version Version
	// Fork, Release, WrittenAt and InAOF are recorded, if set, as [Header] describes.
	Fork      Fork
	Release   string
	WrittenAt time.Time
	InAOF     bool
	// NoCompression stores every string plain, except inside module data.
	NoCompression bool
	// NoChecksum stores a zero checksum, which loaders do not verify.
	NoChecksum bool
}

// Writer writes an RDB. The first error sticks. It does not notice a key
// that is written twice to one database, which a server refuses.
type Writer struct {
	out     io.Writer
	options WriterOptions
	crc     uint64
	db      int // selected in out
	err     error

	encoder   *encoder // for WriteEntry
	encoderDB int

	size         int64
	countsAt     map[int]int64 // where the key count of each database is stored
	declared     map[int]private.KeyCount
	talliesMutex sync.Mutex
	tallies      []*tally
}

var errClosed = errors.New("rdb: the writer is closed")

// NewWriter writes the header of an RDB to w.
func NewWriter(w io.Writer, options WriterOptions) (*Writer, error) {
	if options.Version == (Version{}) {
		options.Version = targets[0].Version()
	}
	head := []byte(options.Version.String())
	if _, ok := parseMagic(head); !ok {
		return nil, fmt.Errorf("rdb: %v is not an RDB version", options.Version)
	}
	if options.Version.has(sinceAux) {
		header := Header{options.Version, options.Fork, options.Release, options.WrittenAt, options.InAOF}
		for _, field := range header.aux() {
			head = appendText(appendText(append(head, opAux), []byte(field[0])), []byte(field[1]))
		}
	}
	writer := &Writer{out: w, options: options, db: NoDB, encoderDB: NoDB, countsAt: map[int]int64{}}
	writer.encoder = writer.newEncoder(writerFunc(func(p []byte) error { return access{}.WriteEncoded(writer, writer.encoderDB, p) }))
	return writer, writer.write(head)
}

// WriteEntry adds an entry, copying its value without decoding it. An idle
// time, frequency or auxiliary field that the version has no place for is left
// out; anything else that it cannot hold is an [*UnsupportedError].
//
// It also leaves out the auxiliary fields that describe the source file and its
// server, such as ctime, repl-id and repl-offset. A replica that believed them
// would resume from data that it lacks. [WriterOptions] describes the new file.
func (w *Writer) WriteEntry(e *Entry) error {
	if w.err == nil && e.Kind == KindKey && e.DB != w.encoderDB {
		w.err = w.encoder.Flush()
		w.encoderDB = e.DB
	}
	if w.err == nil {
		w.err = w.encoder.Encode(e)
	}
	return w.err
}

// NoDB stands for the database of what is no key, such as a function library.
const NoDB = -1

func (access) WriteEncoded(w *Writer, db int, p []byte) error {
	if db != w.db && db != NoDB {
		w.db = db
		if err := w.write(w.appendSelect(nil, db)); err != nil {
			return err
		}
	}
	return w.write(p)
}

// Close ends the RDB with its checksum. It does not close the underlying writer.
func (w *Writer) Close() error {
	if err := w.encoder.Flush(); err != nil {
		return err
	}
	if w.err == nil {
		w.err = w.settleCounts()
	}
	if err := w.write([]byte{opEOF}); err != nil {
		return err
	}
	if w.options.Version.has(sinceChecksum) {
		if err := w.write(binary.LittleEndian.AppendUint64(nil, w.crc)); err != nil {
			return err
		}
	}
	w.err = errClosed
	return nil
}

func (w *Writer) write(p []byte) error {
	if w.err == nil {
		if !w.options.NoChecksum {
			w.crc = checksum.Update(w.crc, p)
		}
		w.size += int64(len(p))
		_, w.err = w.out.Write(p)
	}
	return w.err
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) {
	if err := f(p); err != nil {
		return 0, err
	}
	return len(p), nil
}
