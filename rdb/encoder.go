package rdb

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
)

// flushAbove is well over what a batch encodes to, so that it is written in one piece.
const flushAbove = 1 << 20

// An encoder turns entries into records for a [Writer]. Several may work at once, to spread compression over cores.
type encoder struct {
	out        io.Writer
	version    Version
	compressor *textCompressor // nil for no compression
	buf        []byte

	writer  *Writer // that its keys count for
	tally   *tally
	tallies map[tallyPlace]*tally

	// recoding is the value that recompress is working on. The two functions are made once, and not for each value.
	recoding     *decoder
	addBytes     func([]byte) error
	recodeString func()
}

func (w *Writer) newEncoder(out io.Writer) *encoder {
	enc := &encoder{out: out, version: w.options.Version, writer: w, tallies: map[tallyPlace]*tally{}}
	enc.addBytes, enc.recodeString = enc.add, enc.recompressString
	if !w.options.NoCompression {
		enc.compressor = new(textCompressor)
	}
	return enc
}

// Encode adds an entry, under the rules of [Writer.WriteEntry].
func (enc *encoder) Encode(e *Entry) error {
	if lacked := enc.lacks(e); lacked != "" {
		return &UnsupportedError{What: lacked, By: enc.version.String()}
	}
	switch e.Kind {
	case KindKey:
		enc.count(e)
		enc.keyAttributes(e)
		if isScript := e.Value.opaqueName() != ""; isScript || forkmeta.Is(e.Meta) {
			return enc.keyDBKey(e, isScript)
		}
		enc.buf = append(enc.buf, e.Value.encoding.recordByte())
		enc.text(e.Key)
	case KindAux:
		if !enc.version.has(sinceAux) || slices.Contains(fileAux, string(e.Key)) {
			return nil
		}
		enc.buf = appendText(append(enc.buf, opAux), e.Key)
	case KindFunction:
		enc.buf = append(enc.buf, opFunction)
	case KindModuleAux:
		enc.buf = append(enc.buf, opModuleAux)
	}
	return enc.value(&e.Value)
}

// lacks names what the version has no place for in e, if anything.
func (enc *encoder) lacks(e *Entry) string {
	switch v := enc.version; {
	case e.Value.Size() == 0:
		return "an entry with no value"
	case e.Kind == KindKey && (e.DB < 0 || e.DB > MaxDB):
		return fmt.Sprintf("database number %d", e.DB)
	case len(e.Key) > MaxKey:
		return longName(uint64(len(e.Key)))
	case !v.Holds(e.Value.encoding):
		return fmt.Sprintf("a value of type %v in encoding %d", e.Value.Type(), e.Value.encoding.recordByte())
	case e.Kind == KindFunction && !v.has(sinceFunctions):
		return "function libraries"
	case e.Kind == KindModuleAux && !v.has(sinceModuleAux):
		return "module data outside keys"
	case forkmeta.Is(e.Meta) || e.Value.opaqueName() != "":
		return enc.lacksOfFork(e)
	case len(e.Meta) > 0 && !v.has(sinceKeyMeta):
		return "key metadata"
	case e.HasExpiry && !v.has(sinceMillisecondExpiry) && (e.ExpiresAt%1000 != 0 || e.ExpiresAt/1000 > math.MaxInt32):
		return "an expiry time that is not a whole second before 2038"
	}
	return ""
}

func (enc *encoder) keyAttributes(e *Entry) {
	switch {
	case e.HasExpiry && enc.version.has(sinceMillisecondExpiry):
		// A negative expiry time is as long past as 0, and -1 would be read as none.
		enc.buf = appendInt64(append(enc.buf, opExpiryMillis), max(e.ExpiresAt, 0))
	case e.HasExpiry:
		enc.buf = binary.LittleEndian.AppendUint32(append(enc.buf, opExpirySeconds), uint32(max(e.ExpiresAt, 0)/1000))
	}
	if e.HasIdle && enc.version.has(sinceUsage) {
		enc.buf = appendLength(append(enc.buf, opIdle), e.Idle)
	}
	if e.HasFreq && enc.version.has(sinceUsage) {
		enc.buf = append(enc.buf, opFreq, e.Freq)
	}
	if len(e.Meta) > 0 && !forkmeta.Is(e.Meta) {
		enc.buf = append(append(enc.buf, opKeyMeta), e.Meta...)
	}
}

func (enc *encoder) text(text []byte) {
	if enc.compressor != nil {
		enc.buf = enc.compressor.append(enc.buf, text)
	} else {
		enc.buf = appendText(enc.buf, text)
	}
}

func (enc *encoder) value(v *Value) error {
	asItIs := v.encoding == EncodingModule ||
		enc.compressor != nil && (v.compressed || v.Size() <= longestUncompressed || v.encoding == EncodingString && v.Size() > MaxString)
	switch {
	case !asItIs:
		return enc.recompress(v)
	case v.tail == nil:
		return enc.add(v.data)
	}
	if err := enc.Flush(); err != nil {
		return err
	}
	_, err := v.WriteTo(enc.out)
	return err
}

// recompress copies v, but stores each string in it as the encoder's options say.
func (enc *encoder) recompress(v *Value) error {
	d := newDecoder(v)
	enc.recoding, d.tee, d.onString = d, enc.addBytes, enc.recodeString
	d.skipValue(v.encoding)
	d.flushTee()
	enc.recoding = nil // it may have grown for a huge string
	return d.close()
}

func (enc *encoder) recompressString() {
	d := enc.recoding
	// Short strings are stored one way only, and can stay part of the copy.
	if d.pos < len(d.buf) && d.buf[d.pos] <= longestUncompressed {
		d.skip(1 + uint64(d.buf[d.pos]))
		return
	}
	d.flushTee()
	d.tee = nil
	if text := d.text(&d.dataRoom); d.err == nil {
		d.tee, d.mark = enc.addBytes, d.pos
		if err := enc.addText(text); err != nil {
			d.stop(err)
		}
	}
}

// addText writes a huge string in pieces, and not as a second copy.
func (enc *encoder) addText(text []byte) error {
	if len(text) <= flushAbove {
		enc.text(text)
		return enc.add(nil)
	}
	if enc.compressor != nil {
		enc.buf, text = enc.compressor.appendHead(enc.buf, text)
		enc.compressor.room = nil // or each core would keep room for the largest
	} else {
		enc.buf = appendCount(enc.buf, len(text))
	}
	for piece := range slices.Chunk(text, flushAbove) {
		if err := enc.add(piece); err != nil {
			return err
		}
	}
	return nil
}

func (enc *encoder) add(p []byte) error {
	if enc.buf = append(roomFor(enc.buf, len(p)), p...); len(enc.buf) > flushAbove {
		return enc.Flush()
	}
	return nil
}

// Flush writes out what the encoder holds.
func (enc *encoder) Flush() error {
	if len(enc.buf) == 0 {
		return nil
	}
	_, err := enc.out.Write(enc.buf)
	enc.buf = enc.buf[:0]
	return err
}
