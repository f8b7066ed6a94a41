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

// A foreignRecord is a range of first bytes that another server gives a meaning.
type foreignRecord struct {
	first, last  byte
	what, format string
}

const (
	redis810, redis812 = "Redis 8.10 or later", "Redis 8.12 or later"
	valkey92           = "Valkey 9.2 or later"
	dragonfly          = "Dragonfly"
	enterprise         = "Redis Enterprise"
)

// The same byte means different things to different servers, so the header chooses the list.
var (
	newerRedisRecords = []foreignRecord{
		{29, 32, "a hash that uses a template", redis810},
		{242, 242, "a hash template", redis810},
		{33, 33, "a bitmap", redis812},
		{34, 35, "a set with member TTLs", redis812},
		{36, 36, "a rate limiter", redis812},
		{241, 241, "a key that is never evicted", redis812},
	}
	newerValkeyRecords = []foreignRecord{
		{23, 23, "a path hash", valkey92},
		{242, 242, "a command inside the RDB", valkey92},
	}
	dragonflyRecords = []foreignRecord{
		{30, 30, "a JSON value", dragonfly},
		{31, 31, "a hash with field TTLs", dragonfly},
		{32, 32, "a set with member TTLs", dragonfly},
		{33, 37, "a filter or sketch", dragonfly},
		{201, 202, "a compressed block", dragonfly},
		{220, 220, "the flags of a key", dragonfly},
		{222, 223, "a search index", dragonfly},
		{224, 224, "a piece of a large value", dragonfly},
	}
	otherRecords = []foreignRecord{
		{64, 64, "a scheduled script", "KeyDB"},
		{100, 100, "a compression dictionary", enterprise},
		{101, 102, "memcached data", enterprise},
		{121, 121, "a slot number", enterprise},
	}
)

// unknownRecord names a record as well as the header allows. It also reports
// whether the header itself says that such records are to be expected.
func (r *Reader) unknownRecord(offset int64, first byte) (e *UnknownRecordError, announced bool) {
	e = &UnknownRecordError{Offset: offset, Record: first}
	find := func(records []foreignRecord) bool {
		for _, record := range records {
			if record.first <= first && first <= record.last {
				e.What, e.Format = record.what, record.format
			}
		}
		return e.What != ""
	}
	const dragonflyNumber = 9
	switch v := r.header.Version; {
	case v.isNewer() && v.Fork == Valkey:
		e.Format = v.String()
		return e, find(newerValkeyRecords)
	case v.isNewer():
		e.Format = v.String()
		return e, find(newerRedisRecords)
	case v == Version{Redis, dragonflyNumber} && (r.byDragonfly || r.header.Release == dragonflyRelease && !r.sawKeyCount) && find(dragonflyRecords):
		return e, true
	}
	find(otherRecords)
	return e, false
}

// dragonflyRelease is the release of Redis that Dragonfly claims to be. Its older
// releases do not name themselves, but differ from Redis in storing no key counts.
const dragonflyRelease = "6.2.11"

func (v Version) isNewer() bool {
	_, known := OldestTarget(v)
	return !known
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
	unknown, announced := r.unknownRecord(offset, first)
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
