package jsonl

import (
	"cmp"
	"encoding/base64"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/codec/unwrap"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	// flushAbove is well over what a batch encodes to, so that it is written in one piece.
	flushAbove = 1 << 20
	// pieceSize is how much of a long string is escaped at a time. As a
	// multiple of 3, it also cuts base64 where no padding arises.
	pieceSize = 48 << 10
)

// Options says what a dump holds, in this and the other text formats.
type Options struct {
	// Now is the Unix millisecond against which keys are marked as expired.
	Now int64
	// NoValues describes each value instead of giving it.
	NoValues bool
	// Decode gives known module values, and what is inside strings, as plain JSON, which cannot be read back.
	Decode bool
	// NewEstimator, if set, is called once for each worker, and adds memory_bytes to descriptions.
	NewEstimator func() Estimator
	// Source, if set, names on every line where it came from.
	Source string
}

// Estimator returns the bytes that a key takes in a server's memory.
type Estimator = func(*rdb.Entry) (int64, error)

// Estimator returns an estimator for one worker, or nil if the options ask for none.
func (o Options) Estimator() Estimator {
	if o.NewEstimator == nil {
		return nil
	}
	return o.NewEstimator()
}

// TypeName returns the type that a dump gives an entry, or "" for an auxiliary
// field, which describes the file and is not data.
func TypeName(e *rdb.Entry) string {
	switch e.Kind {
	case rdb.KindKey:
		return e.Value.Type().String()
	case rdb.KindFunction:
		return typeFunction
	case rdb.KindModuleAux:
		return typeModuleAux
	default:
		return ""
	}
}

// Encoder writes entries as JSON lines. After an error it is of no further
// use, but its output still ends in a whole object, so that jq passes on what follows.
type Encoder struct {
	out      io.Writer
	options  Options
	estimate Estimator
	opening  []byte // of every line
	buf      []byte
	err      error // from out
	midLine  bool  // out has only the start of a line

	expander      unwrap.Expander
	opensElements bool  // of the value being written
	elements      int64 // of the same
	sawFieldTTL   bool  // in the hash being written
	sawDisputed   bool  // in the stream being written
}

// NewEncoder returns an encoder that writes to out.
func NewEncoder(out io.Writer, options Options) *Encoder {
	enc := &Encoder{out: out, options: options, estimate: options.Estimator(), opening: []byte("{")}
	if options.Source != "" {
		enc.opening = append(AppendString([]byte(`{"source":`), []byte(options.Source)), ',')
	}
	return enc
}

// Encode adds the line of an entry.
func (enc *Encoder) Encode(e *rdb.Entry) error {
	if e.Kind == rdb.KindAux {
		return nil
	}
	enc.flushIfFull()
	enc.buf = append(enc.buf, enc.opening...)
	if e.Kind == rdb.KindKey {
		enc.int(`"db":`, int64(e.DB))
		enc.text(`,"key":`, e.Key)
		enc.raw(",")
	}
	enc.buf = append(append(append(enc.buf, `"type":"`...), TypeName(e)...), '"')
	enc.attributes(e)
	var err error
	if enc.options.NoValues {
		err = enc.description(e)
	} else {
		err = enc.contents(e)
	}
	if err != nil {
		enc.buf = appendCause(enc.buf, err)
	} else {
		enc.raw("}\n")
	}
	if enc.midLine {
		enc.err = enc.Flush()
	}
	return cmp.Or(err, enc.err)
}

func (enc *Encoder) attributes(e *rdb.Entry) {
	if e.HasExpiry {
		enc.int(`,"expires_at_ms":`, e.ExpiresAt)
	}
	if e.Expired(enc.options.Now) {
		enc.raw(`,"expired":true`)
	}
	if e.HasIdle {
		enc.uint(`,"idle_seconds":`, e.Idle)
	}
	if e.HasFreq {
		enc.int(`,"freq":`, int64(e.Freq))
	}
}

func (enc *Encoder) description(e *rdb.Entry) error {
	elements, err := e.Value.Len()
	if err != nil {
		return err
	}
	enc.buf = append(append(append(enc.buf, `,"encoding":"`...), e.Value.Encoding().String()...), '"')
	enc.int(`,"elements":`, elements)
	enc.int(`,"size":`, e.Value.Size())
	if enc.estimate == nil || e.Kind != rdb.KindKey {
		return nil
	}
	memory, err := enc.estimate(e)
	enc.int(`,"memory_bytes":`, memory)
	return err
}

func (enc *Encoder) contents(e *rdb.Entry) error {
	if len(e.Meta) > 0 {
		enc.text(`,"meta":`, e.Meta)
	}
	enc.opensElements = false
	if enc.options.Decode && e.Kind == rdb.KindKey {
		if done, err := enc.view(&e.Value); done || err != nil {
			return err
		}
	}
	enc.raw(`,"value":`)
	if err := enc.EncodeValue(&e.Value); err != nil || !enc.sawFieldTTL {
		if enc.buf[len(enc.buf)-1] == ':' {
			enc.raw("null")
		}
		return err
	}
	enc.raw(`,"field_expires_at_ms":`)
	return enc.EncodeFieldExpiries(&e.Value)
}

// Flush writes out what the encoder holds.
func (enc *Encoder) Flush() error {
	if len(enc.buf) > 0 && enc.err == nil {
		_, enc.err = enc.out.Write(enc.buf)
		enc.midLine = enc.buf[len(enc.buf)-1] != '\n'
	}
	enc.buf = enc.buf[:0]
	return enc.err
}

// flushIfFull is only ever called before more is added, so that end finds the last comma.
func (enc *Encoder) flushIfFull() {
	if len(enc.buf) > flushAbove {
		enc.err = enc.Flush()
	}
}

func (enc *Encoder) raw(json string) { enc.buf = append(enc.buf, json...) }

// end closes an array or object whose members each end in a comma.
func (enc *Encoder) end(closing string) {
	if last := len(enc.buf) - 1; enc.buf[last] == ',' {
		enc.buf = enc.buf[:last]
	}
	enc.raw(closing)
}

func (enc *Encoder) int(before string, n int64) {
	enc.buf = strconv.AppendInt(append(enc.buf, before...), n, 10)
}

func (enc *Encoder) uint(before string, n uint64) {
	enc.buf = strconv.AppendUint(append(enc.buf, before...), n, 10)
}

func (enc *Encoder) text(before string, text []byte) {
	enc.raw(before)
	enc.string(text)
}

func (enc *Encoder) string(text []byte) {
	enc.flushIfFull()
	if len(text) > pieceSize {
		enc.longString(text)
	} else {
		enc.buf = AppendString(enc.buf, text)
	}
}

// longString writes in pieces, which cannot be taken back, so it validates first.
func (enc *Encoder) longString(text []byte) {
	enc.raw(`"`)
	isText := !HasBase64Prefix(text) && utf8.Valid(text)
	if !isText {
		enc.raw(Base64Prefix)
	}
	for len(text) > 0 && enc.err == nil {
		enc.flushIfFull()
		n := min(pieceSize, len(text))
		if isText {
			for n < len(text) && !utf8.RuneStart(text[n]) {
				n++
			}
			enc.buf, _ = appendEscaped(enc.buf, text[:n])
		} else {
			enc.buf = base64.StdEncoding.AppendEncode(enc.buf, text[:n])
		}
		text = text[n:]
	}
	enc.raw(`"`)
}
