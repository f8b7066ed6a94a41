package jsonl

import (
	"encoding/base64"
	"errors"

	"github.com/rdbtool/rdbtool/rdb"
)

// EncodeValue adds only what a line holds under "value", for formats that embed it.
func (enc *Encoder) EncodeValue(v *rdb.Value) error {
	enc.sawFieldTTL, enc.elements = false, 0
	switch v.Type() {
	case rdb.TypeString:
		return v.Elements(enc.lone)
	case rdb.TypeList, rdb.TypeSet:
		return enc.collection("[", v, enc.item, "]")
	case rdb.TypeSortedSet:
		return enc.collection("[", v, enc.member, "]")
	case rdb.TypeHash:
		return enc.collection("{", v, enc.field, "}")
	case rdb.TypeStream:
		return enc.stream(v)
	case rdb.TypeArray:
		return enc.array(v)
	default:
		return enc.module(v)
	}
}

// SawFieldExpiries reports whether a field of the value last encoded has an expiry time.
func (enc *Encoder) SawFieldExpiries() bool { return enc.sawFieldTTL }

// Elements counts those of the list, set, sorted set or hash last encoded.
func (enc *Encoder) Elements() int64 { return enc.elements }

// EncodeFieldExpiries adds only what a line holds under "field_expires_at_ms".
func (enc *Encoder) EncodeFieldExpiries(v *rdb.Value) error {
	return enc.collection("{", v, enc.fieldExpiry, "}")
}

func (enc *Encoder) collection(opening string, v *rdb.Value, each func(*rdb.Element) error, closing string) error {
	enc.raw(opening)
	err := v.Elements(each)
	enc.end(closing)
	return err
}

func (enc *Encoder) lone(el *rdb.Element) error {
	enc.string(el.Data)
	return enc.err
}

func (enc *Encoder) item(el *rdb.Element) error {
	enc.elements++
	enc.data(el.Data)
	enc.raw(",")
	return enc.err
}

func (enc *Encoder) member(el *rdb.Element) error {
	enc.elements++
	enc.raw(`{"member":`)
	enc.data(el.Data)
	enc.buf = append(appendScore(append(enc.buf, `,"score":`...), el.Score), "},"...)
	return enc.err
}

func (enc *Encoder) field(el *rdb.Element) error {
	enc.sawFieldTTL = enc.sawFieldTTL || el.HasExpiry
	enc.string(el.Field)
	enc.raw(":")
	return enc.item(el)
}

func (enc *Encoder) fieldExpiry(el *rdb.Element) error {
	if el.HasExpiry {
		enc.string(el.Field)
		enc.int(":", el.ExpiresAt)
		enc.raw(",")
	}
	return enc.err
}

// array writes indexes as strings, since many parsers round numbers above 2^53.
func (enc *Encoder) array(v *rdb.Value) error {
	cursor, hasCursor, err := v.ArrayCursor()
	if err != nil {
		return err
	}
	err = enc.collection(`{"items":[`, v, enc.arrayItem, "]")
	if hasCursor {
		enc.uint(`,"cursor":"`, cursor)
		enc.raw(`"`)
	}
	enc.raw("}")
	return err
}

func (enc *Encoder) arrayItem(el *rdb.Element) error {
	enc.uint(`{"index":"`, el.Index)
	enc.raw(`","value":`)
	enc.data(el.Data)
	enc.raw("},")
	return enc.err
}

func (enc *Encoder) module(v *rdb.Value) error {
	name, version, err := v.Module()
	if err != nil {
		return err
	}
	enc.text(`{"module":`, []byte(name))
	enc.int(`,"version":`, int64(version))
	enc.raw(`,"data":"` + Base64Prefix)
	data := base64.NewEncoder(base64.StdEncoding, rawWriter{enc})
	_, err = v.WriteTo(data)
	err = errors.Join(err, data.Close())
	enc.raw(`"}`)
	return err
}

// rawWriter adds bytes that need no escaping.
type rawWriter struct{ enc *Encoder }

func (w rawWriter) Write(p []byte) (int, error) {
	w.enc.flushIfFull()
	w.enc.buf = append(w.enc.buf, p...)
	return len(p), w.enc.err
}
