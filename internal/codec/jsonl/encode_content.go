package jsonl

import (
	"errors"
	"unicode"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/codec/hll"
	"github.com/rdbtool/rdbtool/internal/codec/unwrap"
	"github.com/rdbtool/rdbtool/rdb"
)

// content adds "decoded" and "value" after some text, if it is known what is inside data. It reports whether it did.
func (enc *Encoder) content(before string, data []byte) bool {
	if sketch, err := hll.Open(data); err == nil {
		if count, err := sketch.Count(); err == nil {
			enc.uint(before+`"`+fieldDecoded+`":"hyperloglog","value":{"count":`, count)
			enc.raw("}")
			return true
		}
	}
	content := enc.expander.Open(data)
	if len(content.Formats) == 0 {
		return false
	}
	enc.flushIfFull()
	enc.raw(before)
	enc.raw(`"` + fieldDecoded + `":"`)
	for _, format := range content.Formats {
		for _, c := range string(format) {
			enc.buf = utf8.AppendRune(enc.buf, unicode.ToLower(c))
		}
		enc.raw("+")
	}
	enc.buf = append(enc.buf[:len(enc.buf)-1], `","value":`...)
	if content.Kind == unwrap.Document {
		enc.buf = AppendDocument(enc.buf, content.Data)
	} else {
		enc.string(content.Data)
	}
	return true
}

// data adds an element, or in a decoded line an object with what is inside it.
func (enc *Encoder) data(text []byte) {
	if enc.opensElements && enc.content("{", text) {
		enc.raw("}")
	} else {
		enc.string(text)
	}
}

var errOpens = errors.New("an element can be opened")

// open starts a line for a value that is no module's. It reports whether it has added the value too.
func (enc *Encoder) open(v *rdb.Value) (done bool, err error) {
	try := func(data []byte) error {
		if len(enc.expander.Open(data).Formats) > 0 {
			return errOpens
		}
		return nil
	}
	switch v.Type() {
	case rdb.TypeString:
		err = v.Elements(func(el *rdb.Element) error {
			done = enc.content(",", el.Data)
			return nil
		})
		return done, err
	case rdb.TypeStream:
		_, err = v.Stream(func(e *rdb.StreamEntry) (err error) {
			for i := 1; i < len(e.Fields) && err == nil; i += 2 {
				err = try(e.Fields[i])
			}
			return err
		})
	default:
		err = v.Elements(func(el *rdb.Element) error { return try(el.Data) })
	}
	if enc.opensElements = errors.Is(err, errOpens); enc.opensElements {
		enc.raw(`,"` + fieldDecoded + `":"elements"`)
		return false, nil
	}
	return false, err
}
