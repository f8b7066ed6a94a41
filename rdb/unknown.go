package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/rdbtool/rdbtool/checksum"
)

// UnknownRecordError reports a newer or foreign format: a record that this
// package cannot read, in a file that shows no damage. It is also an [*UnsupportedError].
type UnknownRecordError struct {
	Offset int64
	// Record is the byte that starts it.
	Record byte
	// What and Format name it, such as "a hash template" of "Redis 8.10 or later". Either may be empty.
	What, Format string
}

func (e *UnknownRecordError) Error() string {
	what, format := fmt.Sprintf("record type %d", e.Record), ""
	if e.What != "" {
		what = fmt.Sprintf("%s (%s)", e.What, what)
	}
	if e.Format != "" {
		format = ", that of " + e.Format
	}
	return fmt.Sprintf("offset %d: the RDB has a newer or foreign format%s: this release cannot read %s", e.Offset, format, what)
}

func (e *UnknownRecordError) Unwrap() error {
	return &UnsupportedError{What: fmt.Sprintf("record type %d", e.Record), By: "this release"}
}

// unknownRecord names a record as well as the header allows. It also reports
// whether the header itself says that such records are to be expected.
func (h *Header) unknownRecord(offset int64, first byte) (e *UnknownRecordError, announced bool) {
	record := h.dialect().Record(first)
	e = &UnknownRecordError{Offset: offset, Record: first, What: record.What, Format: record.Writer}
	_, known := OldestTarget(h.Version)
	if !known && e.Format == "" {
		e.Format = h.Version.String()
	}
	return e, record.What != "" && (!known || h.Fork == Dragonfly)
}

// A doubt is a record that cannot be read, either for damage or for a reason that holds in a sound file too.
type doubt struct {
	damage *FormatError
	sound  error
	// likely says to take a file that stores no checksum for sound, if it reaches this offset.
	likely  bool
	reaches int64
}

func (d *doubt) Error() string { return d.damage.Error() }

func (d *doubt) Unwrap() error { return d.damage }

func (r *Reader) failUnknown(c *cursor, offset int64, first byte) {
	unknown, announced := r.header.unknownRecord(offset, first)
	c.stop(&doubt{damage: &FormatError{Offset: offset, Err: fmt.Errorf("unknown record type %d", first)}, sound: unknown, likely: announced})
}

// settle lets the checksum decide a doubt. Any other error is returned as it is.
func (r *Reader) settle(err error) error {
	d, ok := errors.AsType[*doubt](err)
	if !ok {
		return err
	}
	matches, absent := r.findChecksum()
	if err := r.in.failure(); err != nil && !matches {
		return err
	}
	if matches || absent && d.likely && r.in.offset >= d.reaches {
		return d.sound
	}
	return d.damage
}

// findChecksum reads on, without parsing, to an end mark that the checksum of all before it follows. It
// cannot just look at the last bytes, since commands or padding may come after that. If there is none, it
// reports whether the last end mark of the input has a checksum of zero.
func (r *Reader) findChecksum() (matches, absent bool) {
	const checksumSize = 8
	var window []byte
	for {
		if window = r.in.peek(window, batchBytes); len(window) <= checksumSize {
			return false, absent
		}
		size, used := len(window)-checksumSize, 0
		for {
			i := bytes.IndexByte(window[used:size], opEOF)
			if i < 0 {
				break
			}
			r.crc, used = checksum.Update(r.crc, window[used:used+i+1]), used+i+1
			stored := binary.LittleEndian.Uint64(window[used:])
			if absent = stored == 0; !absent && stored == r.crc {
				return true, false
			}
		}
		r.crc = checksum.Update(r.crc, window[used:size])
		r.in.advance(window, size)
	}
}
