package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/release"
)

// A DUMP payload is one record without its key, a u16 version and a CRC of both.
const dumpFooterSize = 10

// dumpVersion gives the fork that a bare version number implies.
func dumpVersion(number int) Version {
	if number >= firstValkeyNumber {
		return Version{Fork: Valkey, Number: number}
	}
	return Version{Fork: Redis, Number: number}
}

func (access) DumpSize(e *Entry) int64 {
	size := 1 + e.Value.Size() + dumpFooterSize
	if len(e.Meta) > 0 {
		size += 1 + int64(len(e.Meta))
	}
	return size
}

// WriteDump writes the value and metadata of e as the payload that RESTORE
// takes, for servers that load version v. The value is copied as it is.
func WriteDump(w io.Writer, e *Entry, v Version) error {
	if lacked := (&encoder{version: v}).lacks(&Entry{Value: e.Value, Meta: e.Meta}); lacked != "" {
		return &UnsupportedError{What: lacked, By: v.String()}
	}
	var crc uint64
	summed := writerFunc(func(p []byte) error {
		crc = checksum.Update(crc, p)
		_, err := w.Write(p)
		return err
	})
	var head []byte
	if len(e.Meta) > 0 {
		head = append([]byte{opKeyMeta}, e.Meta...)
	}
	if err := summed(append(head, e.Value.encoding.recordByte())); err != nil {
		return err
	}
	if _, err := e.Value.WriteTo(summed); err != nil {
		return err
	}
	footer := binary.LittleEndian.AppendUint16(nil, uint16(v.Number))
	_, err := w.Write(binary.LittleEndian.AppendUint64(footer, checksum.Update(crc, footer)))
	return err
}

// AppendDump appends to dst the payload that [WriteDump] writes.
func AppendDump(dst []byte, e *Entry, v Version) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	err := WriteDump(out, e, v)
	return out.Bytes(), err
}

// ParseDump verifies a payload from DUMP, and returns its version and an entry
// with its value and metadata. The entry borrows payload. Bytes after the value
// are ignored, as a server ignores them. A type from a newer or foreign format is
// an [*UnknownRecordError].
func ParseDump(payload []byte) (Entry, Version, error) {
	c, version, err := openDump(payload)
	if err != nil {
		return Entry{}, version, err
	}
	var e Entry
	first := c.byte()
	if first == opKeyMeta && version.Fork == Redis {
		e.Meta = c.keyMeta()
		first = c.byte()
	}
	encoding, ok := encodingOf(first, version.Fork)
	if !ok && c.err == nil {
		header := Header{Version: version}
		switch layout := header.dialect().Record(first).Layout; layout {
		case release.HashWithNames, release.PackedHashWithNames:
			var cv converter
			cv.value(c, &e, layout, first)
			return e, version, c.err
		case release.HashWithTemplate, release.PackedHashWithTemplate:
			c.fail(errors.New("the hash refers to a template, which only an RDB has"))
			return e, version, c.err
		}
		unknown, announced := header.unknownRecord(int64(c.pos-1), first)
		if checksummed := binary.LittleEndian.Uint64(payload[len(payload)-8:]) != 0; checksummed || announced {
			return Entry{}, version, unknown
		}
		c.fail(fmt.Errorf("unknown value type %d", first))
	}
	start := c.pos
	c.skipValue(encoding)
	e.Value = Value{data: c.buf[start:c.pos], offset: int64(start), encoding: encoding, compressed: c.sawLZF}
	if c.err == nil && isEmptyCollection(&e.Value) {
		c.fail(fmt.Errorf("the %v is empty", encoding.Type()))
	}
	return e, version, c.err
}

// ParseFunctionDump verifies a payload from FUNCTION DUMP, and returns the source of each library.
func ParseFunctionDump(payload []byte) ([][]byte, error) {
	c, _, err := openDump(payload)
	if err != nil {
		return nil, err
	}
	var sources [][]byte
	for c.pos < len(c.buf) {
		if first := c.byte(); first != opFunction {
			c.fail(fmt.Errorf("record type %d is not a function library", first))
		}
		sources = append(sources, c.ownedText())
	}
	return sources, c.err
}

func openDump(payload []byte) (*cursor, Version, error) {
	end := len(payload) - dumpFooterSize
	if end < 0 {
		return nil, Version{}, &FormatError{Offset: int64(len(payload)), Err: ErrTruncated}
	}
	version := dumpVersion(int(binary.LittleEndian.Uint16(payload[end:])))
	if stored := binary.LittleEndian.Uint64(payload[end+2:]); stored != 0 && stored != checksum.Update(0, payload[:end+2]) {
		return nil, version, &FormatError{Offset: int64(end + 2), Err: ErrChecksum}
	}
	return &cursor{buf: payload[:end:end]}, version, nil
}
