package salvage

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	// longestKey bounds the part of a record before its value.
	longestKey = 1 << 20
	// lookBehind is how much of the window lies before the offset it was loaded for.
	lookBehind = 16 << 10
	// holeSize is the shortest run of one byte that counts as a hole: half a sector.
	holeSize = 256
	// checksumSize is the bytes after the end mark.
	checksumSize = 8

	endMark, expiryOpcode, firstOpcode = 0xff, 0xfc, 0xf3
)

// A file reads the records of an RDB at any offset. A failure to read, or
// the end of the context, sticks in err and makes the file look empty.
type file struct {
	ctx      context.Context
	data     io.ReaderAt
	size     int64
	padding  int64 // where the NUL bytes at the end start
	marked   bool  // an end mark stands where it would in a whole RDB
	version  rdb.Version
	lastType byte // the highest that a key can have
	probe    private.Probe
	record   record // what probe has read last
	err      error

	window []byte
	base   int64 // of window
}

// A record is lent until the next is read.
type record struct {
	rdb.Entry
	private.Record
}

var records = private.Take[private.Records[rdb.Entry, rdb.Version]]()

// readAs says which version the records have.
func (f *file) readAs(v rdb.Version) {
	const sinceTemplates, lastTemplateType = 15, 32
	f.version, f.probe = v, records.NewProbe(v, &f.record.Entry, &f.record.Record)
	f.lastType = byte(rdb.EncodingArray)
	if v.Fork == rdb.Redis && v.Number >= sinceTemplates {
		f.lastType = lastTemplateType
	}
}

// from returns the bytes from offset on: at least n, unless the file ends first.
// They are lent until the next call of any method.
func (f *file) from(offset int64, n int) []byte {
	if offset < 0 || offset >= f.size || f.err != nil {
		return nil
	}
	if offset < f.base || min(offset+int64(n), f.size) > f.base+int64(len(f.window)) {
		if f.window == nil {
			f.window = make([]byte, min(f.size, lookBehind+2*longestKey))
		}
		f.base = max(0, offset-lookBehind)
		f.window = f.window[:min(int64(cap(f.window)), f.size-f.base)]
		if got, err := f.data.ReadAt(f.window, f.base); got < len(f.window) {
			f.err = err
		} else {
			f.err = f.ctx.Err()
		}
		if f.err != nil {
			return nil
		}
	}
	return f.window[offset-f.base:]
}

// between is from for a short range, which is clipped to the file.
func (f *file) between(start, end int64) []byte {
	start = max(start, 0)
	b := f.from(start, int(end-start))
	return b[:max(0, min(int64(len(b)), end-start))]
}

// frame finds the outline of the record at offset, which must end by limit.
func (f *file) frame(offset, limit int64) (*record, error) {
	limit = min(limit, f.size)
	err := f.probe(f.data, f.from(offset, int(min(limit-offset, longestKey))), offset, max(offset, limit))
	return &f.record, f.sift(err)
}

// sift keeps a failure to read from passing for damage.
func (f *file) sift(err error) error {
	if err != nil && !fault.Has[*rdb.FormatError](err) && !fault.Has[*rdb.UnsupportedError](err) && f.err == nil {
		f.err = err
	}
	return err
}

var errUnloadable = errors.New("no server writes such a record")

// read is frame, and also decodes the value.
func (f *file) read(offset, limit int64) (*record, error) {
	rec, err := f.frame(offset, limit)
	if err != nil || rec.Role != private.RoleEntry {
		return rec, err
	}
	if err = checkLoadable(&rec.Entry); errors.Is(err, errUnloadable) {
		return rec, err
	}
	return rec, f.sift(err)
}

// checkLoadable decodes a value, and also fails for those that would make a server refuse the whole result.
func checkLoadable(e *rdb.Entry) error {
	if err := e.Value.Check(); err != nil {
		return err
	}
	switch {
	case e.Kind == rdb.KindFunction:
		source, err := e.Value.AppendString(nil)
		if err == nil && (!bytes.HasPrefix(source, []byte("#!")) || bytes.Contains(source, []byte("\x00\x00\x00"))) {
			return errUnloadable
		}
		return err
	case e.Value.Type() == rdb.TypeModule:
		name, _, err := e.Value.Module()
		if err == nil && name[:4] == "AAAA" {
			return errUnloadable // the ID is too small to hold a name
		}
		return err
	}
	return nil
}

// runEnd returns the end of the run of equal bytes that starts at offset, or limit.
func (f *file) runEnd(offset, limit int64) int64 {
	b := f.from(offset, 1)
	if len(b) == 0 {
		return offset
	}
	for fill := b[0]; len(b) > 0; b = f.from(offset, 1) {
		for _, c := range b {
			if c != fill || offset >= limit {
				return offset
			}
			offset++
		}
	}
	return offset
}

// lookAtEnd sets marked and padding.
func (f *file) lookAtEnd() {
	trailer := f.between(f.size-checksumSize-1, f.size)
	f.marked = len(trailer) > checksumSize && trailer[0] == endMark
	if f.err == nil {
		f.padding, f.err = resp.SizeWithoutNULs(resp.Section(f.data, f.size))
	}
}

// firstHole returns where the first run of holeSize NUL bytes in a range starts.
func (f *file) firstHole(start, end int64) (int64, bool) {
	var hole [holeSize]byte
	for ; start < end && f.err == nil; start += longestKey - holeSize {
		if i := bytes.Index(f.between(start, min(start+longestKey, end+holeSize-1)), hole[:]); i >= 0 {
			return start + int64(i), true
		}
	}
	return 0, false
}

// endsAt returns the size of the RDB, if an end mark that reaches to
// offset is followed by nothing but what follows an RDB.
func (f *file) endsAt(offset int64) (size int64, ok bool) {
	const transferMarkSize = 40 // what a diskless transfer ends with
	size = min(offset+checksumSize, f.size)
	rest := f.between(size, size+transferMarkSize+1)
	switch {
	case size >= f.padding, startsCommands(rest):
		return size, true
	case len(rest) == transferMarkSize && len(bytes.Trim(rest, "0123456789abcdef")) == 0:
		return size, true
	}
	return size, false
}

func startsCommands(b []byte) bool {
	count, isCommand := bytes.CutPrefix(b, []byte("*"))
	after := bytes.TrimLeft(count, "0123456789")
	return isCommand && len(after) < len(count) && bytes.HasPrefix(after, []byte("\r\n$")) || bytes.HasPrefix(b, []byte("#TS:"))
}

// An allowance keeps the work on records that turn out false in proportion to
// the file, whatever lengths they declare.
type allowance int64

func newAllowance(size int64) allowance { return allowance(64<<20 + 8*size) }

// limit returns how far a record at offset may be followed.
func (a allowance) limit(offset int64) int64 {
	const least = 128
	return offset + max(int64(a), least)
}

func (a *allowance) spend(bytes int64) { *a = max(0, *a-allowance(bytes)) }

// earn is called for bytes that are done with.
func (a *allowance) earn(bytes int64) { *a += allowance(16 * bytes) }
