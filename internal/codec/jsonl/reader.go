package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/rdb"
)

// LineError reports a line that cannot become an entry.
type LineError struct {
	// Line is where the object starts, counted from 1.
	Line int64
	// Key is nil if the line has none, or the fault came before it.
	Key []byte
	Err error
}

func (e *LineError) Error() string {
	if e.Key != nil {
		return fmt.Sprintf("line %d, key %s: %v", e.Line, quote(e.Key), e.Err)
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

// Is makes it an error about the data.
func (*LineError) Is(target error) bool { return target == fault.ErrData }

func (e *LineError) Unwrap() error { return e.Err }

const byteOrderMark = "\xEF\xBB\xBF"

// Recognize reports whether a file that starts so is meant as JSON lines, or as an array of them.
func Recognize(start []byte) bool {
	start = bytes.TrimLeft(start, byteOrderMark+"\xFF\xFE\x00 \t\r\n")
	if inside, ok := bytes.CutPrefix(start, []byte("[")); ok {
		start = bytes.TrimLeft(inside, "\x00 \t\r\n")
		return bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("]"))
	}
	return bytes.HasPrefix(start, []byte("{"))
}

func isUTF16(start []byte) bool {
	return len(start) >= 2 && (start[0] == 0 != (start[1] == 0) || string(start[:2]) == "\xFF\xFE" || string(start[:2]) == "\xFE\xFF")
}

// Reader reads JSON lines as an [rdb.Source]. It also takes objects that span
// lines, and arrays of objects. It does not notice a key that is on two lines.
type Reader struct {
	lx      lexer
	target  rdb.Target
	needs   *needs // set during a survey, which has no target yet
	inArray bool
	err     error

	line      line
	builder   rdb.Builder
	rebuilder rdb.Builder
	element   rdb.Element
	entry     rdb.StreamEntry
}

// line is what has been read of one object.
type line struct {
	rdb.Entry
	number     int64
	typeName   string
	hasKey     bool
	hasValue   bool
	described  bool
	disordered bool // the indexes of an array do not ascend
	expiries   map[string]int64
}

// NewReader returns a reader that builds values for target, which [Survey] finds.
func NewReader(r io.Reader, target rdb.Target) *Reader {
	reader := &Reader{target: target, lx: lexer{src: failureMarker{r}, buf: make([]byte, 0, bufferSize), line: 1}}
	if isUTF16(reader.lx.ahead(2)) {
		reader.err = &LineError{Line: 1, Err: errors.New(
			"the file is UTF-16, as > writes it in Windows PowerShell: save it as UTF-8, or write it with dump -o")}
	}
	return reader
}

// Version implements [rdb.Source].
func (r *Reader) Version() rdb.Version { return r.target.Version() }

// ReadBatch implements [rdb.Source].
func (r *Reader) ReadBatch(b *rdb.Batch) error {
	for b.Reset(); r.err == nil && !b.Full(); {
		if r.err = r.next(); r.err == nil {
			b.Add(&r.line.Entry)
		}
	}
	if len(b.Entries) > 0 {
		return nil
	}
	return r.err
}

// next reads an object into r.line.
func (r *Reader) next() error {
	lx, l := &r.lx, &r.line
	more := r.findObject()
	*l = line{Entry: rdb.Entry{Key: l.Key[:0]}, number: lx.line}
	if more {
		r.object()
	} else if r.inArray {
		lx.failf("the input ends before the ] that closes the array")
	}
	var diskFailure *fs.PathError
	switch {
	case lx.err == nil && !more:
		return io.EOF
	case lx.fault == nil || errors.As(lx.fault, &diskFailure):
		return lx.err
	}
	bad := &LineError{Line: l.number, Err: lx.fault}
	if l.hasKey {
		bad.Key = append([]byte{}, l.Key...)
	}
	if lx.line > l.number && !errors.Is(lx.fault, errCutShort) {
		bad.Err = fmt.Errorf("%w (seen on line %d)", lx.fault, lx.line)
	}
	return bad
}

// findObject passes what may stand between objects, and reports whether anything follows.
func (r *Reader) findObject() bool {
	for lx := &r.lx; ; {
		switch {
		case lx.accept(','), lx.acceptText(byteOrderMark):
		case !r.inArray && lx.accept('['), r.inArray && lx.accept(']'):
			r.inArray = !r.inArray
		default:
			return lx.peek() != endOfInput
		}
	}
}

var lineShape = shape{"the line", 0, []string{
	"db", "key", "type", "value", "expires_at_ms", "field_expires_at_ms", "idle_seconds", "freq", "meta",
	"expired", "source", "encoding", "elements", "size", "memory_bytes", typeError, typeUnreplayed, fieldDecoded,
}}

func (r *Reader) object() {
	lx, l := &r.lx, &r.line
	var early *lexer // a value that came before its type
	defer lx.earlier.discard()
	lx.fields(&lineShape, func(name string) {
		switch {
		case name != "value":
			r.attribute(name)
		case l.typeName == "":
			raw := lx.raw()
			l.hasValue, early = true, &raw
		default:
			l.hasValue, l.Value = true, r.value(lx)
		}
	})
	r.checkFields()
	if early != nil && lx.err == nil {
		l.Value = r.value(early)
		if early.err != nil {
			lx.fail(early.err)
		}
	}
	if lx.err == nil {
		if err := r.finish(); err != nil {
			lx.fail(err)
		}
	}
}

func (r *Reader) attribute(name string) {
	switch lx, l := &r.lx, &r.line; name {
	case "db":
		l.DB = int(lx.uint(name, rdb.MaxDB))
	case "key":
		if l.Key = lx.text(l.Key[:0]); len(l.Key) > rdb.MaxKey {
			lx.failf("a key name of %d bytes is above the limit of %d MiB", len(l.Key), rdb.MaxKey>>20)
		}
		l.hasKey = lx.err == nil
	case "type":
		r.setType(lx.number())
	case "expires_at_ms":
		l.ExpiresAt, l.HasExpiry = lx.int(name), true
		// A server reads -1 as none, and PEXPIRETIME says it for none.
		if l.ExpiresAt == -1 {
			l.ExpiresAt, l.HasExpiry = 0, false
		}
	case "field_expires_at_ms":
		r.fieldExpiries()
	case "idle_seconds":
		l.Idle, l.HasIdle = lx.uint(name, math.MaxUint64), true
	case "freq":
		l.Freq, l.HasFreq = uint8(lx.uint(name, math.MaxUint8)), true
	case typeError:
		r.refuseFailedDump()
	case typeUnreplayed:
		r.refuseUnreplayed()
	case fieldDecoded:
		lx.failf("the value is a view from dump --decode, which cannot be read back: dump again without --decode")
	case "meta":
		l.Meta = lx.text(nil)
	case "encoding", "elements", "size", "memory_bytes":
		l.described = true
		lx.number()
	default:
		lx.number()
	}
}

func (r *Reader) setType(text []byte) {
	l := &r.line
	switch l.typeName = strings.ToLower(string(text)); l.typeName {
	case typeError:
		r.refuseFailedDump()
	case typeUnreplayed:
		r.refuseUnreplayed()
	case typeFunction:
		l.Kind = rdb.KindFunction
	case typeModuleAux:
		l.Kind = rdb.KindModuleAux
	default:
		if _, ok := rdb.ParseType(l.typeName); !ok {
			r.lx.failf("unknown type %s: the types are string, list, set, zset, hash, stream, array, module, %s and %s",
				quote(text), typeFunction, typeModuleAux)
		}
	}
}

func (r *Reader) fieldExpiries() {
	lx, expiries := &r.lx, map[string]int64{}
	var room []byte
	lx.members(&room, func() bool {
		if lx.acceptText("null") {
			return true
		}
		field, at := string(lx.decodeBase64(room, 0)), lx.int("a field's expiry time")
		if earlier, ok := expiries[field]; ok && earlier != at {
			lx.failf("field %s has two expiry times", quote([]byte(field)))
		}
		expiries[field] = at
		return true
	})
	r.line.expiries = expiries
}

func (r *Reader) checkFields() {
	switch lx, l := &r.lx, &r.line; {
	case !l.hasValue && l.described:
		lx.failf("the line describes a value but does not hold it: dump again without --no-values")
	case l.typeName == "":
		lx.failf(`the line has no "type"`)
	case l.Kind == rdb.KindKey && !l.hasKey:
		lx.failf(`the line has no "key"`)
	case !l.hasValue:
		lx.failf(`the line has no "value"`)
	case l.Kind != rdb.KindKey && (l.hasKey || l.HasExpiry || len(l.Meta) > 0):
		lx.failf("a line of type %s has no key, expiry time or metadata", l.typeName)
	case len(l.expiries) > 0 && l.typeName != rdb.TypeHash.String():
		lx.failf(`only a hash has "field_expires_at_ms"`)
	}
}
