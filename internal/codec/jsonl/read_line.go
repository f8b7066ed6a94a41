package jsonl

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"

	"github.com/rdbtool/rdbtool/rdb"
)

// A parser turns one object after another into entries.
type parser struct {
	lx     lexer
	target rdb.Target
	// needs is set during a survey, which builds no values, and while a guessed target is checked.
	needs   *needs
	surveys bool
	inArray bool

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
	valueType  rdb.Type // a function is a string
	hasElement bool
	hasKey     bool
	hasValue   bool
	described  bool
	disordered bool // the indexes of an array do not ascend
	expiries   map[string]int64
}

// next reads an object into p.line.
func (p *parser) next() error {
	lx, l := &p.lx, &p.line
	more := p.findObject()
	*l = line{Entry: rdb.Entry{Key: l.Key[:0]}, number: lx.line}
	if more {
		p.object()
	} else if p.inArray {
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

// deliver adds the line's entry to b. In a survey, it makes sure that some server meets the needs so far.
func (p *parser) deliver(b *rdb.Batch) error {
	if !p.surveys {
		b.Add(&p.line.Entry)
	} else if !p.needs.canBeMet() {
		return &LineError{Line: p.line.number, Err: errors.New(
			"no server holds both a hash field that expires after the year 4199, which takes Valkey, and data that only Redis 8 has")}
	}
	return nil
}

// findObject passes what may stand between objects, and reports whether anything follows.
func (p *parser) findObject() bool {
	for lx := &p.lx; ; {
		switch {
		case lx.accept(','), lx.acceptText(byteOrderMark):
		case !p.inArray && lx.accept('['), p.inArray && lx.accept(']'):
			p.inArray = !p.inArray
		default:
			return lx.peek() != endOfInput
		}
	}
}

var lineShape = shape{"the line", 0, []string{
	"db", "key", "type", "value", "expires_at_ms", "field_expires_at_ms", "idle_seconds", "freq", "meta",
	"expired", "source", "encoding", "elements", "size", "memory_bytes", typeError, typeUnreplayed, fieldDecoded,
}}

func (p *parser) object() {
	lx, l := &p.lx, &p.line
	var early *lexer // a value that came before its type
	defer lx.earlier.discard()
	lx.fields(&lineShape, func(name string) {
		switch {
		case name != "value":
			p.attribute(name)
		case l.typeName == "":
			raw := lx.raw()
			l.hasValue, early = true, &raw
		default:
			l.hasValue, l.Value = true, p.value(lx)
		}
	})
	p.checkFields()
	if early != nil && lx.err == nil {
		l.Value = p.value(early)
		if early.err != nil {
			lx.fail(early.err)
		}
	}
	if lx.err == nil {
		if err := p.finish(); err != nil {
			lx.fail(err)
		}
	}
}

func (p *parser) attribute(name string) {
	switch lx, l := &p.lx, &p.line; name {
	case "db":
		l.DB = int(lx.uint(name, rdb.MaxDB))
	case "key":
		if l.Key = lx.text(l.Key[:0]); len(l.Key) > rdb.MaxKey {
			lx.failf("a key name of %d bytes is above the limit of %d MiB", len(l.Key), rdb.MaxKey>>20)
		}
		l.hasKey = lx.err == nil
	case "type":
		p.setType(lx.number())
	case "expires_at_ms":
		l.ExpiresAt, l.HasExpiry = lx.int(name), true
		// A server reads -1 as none, and PEXPIRETIME says it for none.
		if l.ExpiresAt == -1 {
			l.ExpiresAt, l.HasExpiry = 0, false
		}
	case "field_expires_at_ms":
		p.fieldExpiries()
	case "idle_seconds":
		l.Idle, l.HasIdle = lx.uint(name, math.MaxUint64), true
	case "freq":
		l.Freq, l.HasFreq = uint8(lx.uint(name, math.MaxUint8)), true
	case typeError:
		p.refuseFailedDump()
	case typeUnreplayed:
		p.refuseUnreplayed()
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

func (p *parser) setType(text []byte) {
	l := &p.line
	var known bool
	l.valueType, known = rdb.ParseType(string(text))
	if known {
		l.typeName = l.valueType.String()
		return
	}
	switch l.typeName = strings.ToLower(string(text)); l.typeName {
	case typeError:
		p.refuseFailedDump()
	case typeUnreplayed:
		p.refuseUnreplayed()
	case typeFunction:
		l.Kind = rdb.KindFunction
	case typeModuleAux:
		l.Kind = rdb.KindModuleAux
	default:
		if l.valueType, known = rdb.ParseType(l.typeName); !known {
			p.lx.failf("unknown type %s: the types are string, list, set, zset, hash, stream, array, module, %s and %s",
				quote(text), typeFunction, typeModuleAux)
		}
	}
}

func (p *parser) fieldExpiries() {
	lx, expiries := &p.lx, map[string]int64{}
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
	p.line.expiries = expiries
}

func (p *parser) checkFields() {
	switch lx, l := &p.lx, &p.line; {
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
