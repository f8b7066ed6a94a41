package tabular

import (
	"bytes"
	"encoding/base64"
	"io"
	"regexp"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/cpu"

	"github.com/rdbtool/rdbtool/internal/base/swar"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	// flushAbove is well over what a batch encodes to, so that it is written in one piece.
	flushAbove = 1 << 20
	// pieceSize is how much of a long string is added at a time. As a multiple
	// of 3, it also cuts base64 where no padding arises.
	pieceSize = 48 << 10
)

// CSVHeader returns the line that names the columns, which goes before all rows.
func CSVHeader(options jsonl.Options) string {
	header := "db,key,type,expires_at_ms,expired,idle_seconds,freq,"
	if options.Source != "" {
		header = "source," + header
	}
	switch {
	case !options.NoValues:
		return header + "value,field_expires_at_ms,meta\n"
	case options.NewEstimator != nil:
		return header + "encoding,elements,size,memory_bytes\n"
	}
	return header + "encoding,elements,size\n"
}

// CSVEncoder writes entries as rows of CSV. After an error it is of no further use.
type CSVEncoder struct {
	out      io.Writer
	options  jsonl.Options
	estimate jsonl.Estimator
	json     *jsonl.Encoder // writes inside the quotes of a cell
	buf      []byte
	err      error // from out

	_ cpu.CacheLinePad // or it shares a line with that of the next core
}

// NewCSVEncoder returns an encoder that writes to out.
func NewCSVEncoder(out io.Writer, options jsonl.Options) *CSVEncoder {
	enc := &CSVEncoder{out: out, options: options, estimate: options.Estimator()}
	enc.json = jsonl.NewEncoder(quotedWriter{enc}, jsonl.Options{})
	return enc
}

// Encode adds the row of an entry.
func (enc *CSVEncoder) Encode(e *rdb.Entry) error {
	if e.Kind == rdb.KindAux {
		return nil
	}
	enc.flushIfFull()
	if enc.options.Source != "" {
		enc.text([]byte(enc.options.Source))
		enc.raw(",")
	}
	if e.Kind == rdb.KindKey {
		enc.buf = append(strconv.AppendInt(enc.buf, int64(e.DB), 10), ',')
		enc.text(e.Key)
	} else {
		enc.raw(",")
	}
	enc.buf = append(append(enc.buf, ','), jsonl.TypeName(e)...)
	enc.number(e.ExpiresAt, e.HasExpiry)
	enc.buf = strconv.AppendBool(append(enc.buf, ','), e.Expired(enc.options.Now))
	enc.number(idleSeconds(e), e.HasIdle)
	enc.number(int64(e.Freq), e.HasFreq)
	enc.raw(",")
	var err error
	if enc.options.NoValues {
		err = enc.description(e)
	} else {
		err = enc.contents(e)
	}
	if err != nil {
		return err
	}
	enc.raw("\n")
	return enc.err
}

func (enc *CSVEncoder) description(e *rdb.Entry) error {
	elements, err := e.Value.Len()
	enc.raw(e.Value.Encoding().String())
	enc.number(elements, true)
	enc.number(e.Value.Size(), true)
	if err != nil || enc.estimate == nil {
		return err
	}
	var memory int64
	if e.Kind == rdb.KindKey {
		memory, err = enc.estimate(e)
	}
	enc.number(memory, e.Kind == rdb.KindKey)
	return err
}

func (enc *CSVEncoder) contents(e *rdb.Entry) error {
	var err error
	if e.Value.Type() == rdb.TypeString {
		err = e.Value.Elements(func(el *rdb.Element) error {
			enc.text(el.Data)
			return enc.err
		})
	} else {
		err = enc.jsonCell(enc.json.EncodeValue, &e.Value)
	}
	enc.raw(",")
	if err == nil && e.Value.Type() == rdb.TypeHash && enc.json.SawFieldExpiries() {
		err = enc.jsonCell(enc.json.EncodeFieldExpiries, &e.Value)
	}
	enc.raw(",")
	if len(e.Meta) > 0 {
		enc.text(e.Meta)
	}
	return err
}

func (enc *CSVEncoder) jsonCell(encode func(*rdb.Value) error, v *rdb.Value) error {
	enc.raw(`"`)
	if err := encode(v); err != nil {
		return err
	}
	err := enc.json.Flush()
	enc.raw(`"`)
	return err
}

// text adds a cell that neither a terminal nor a spreadsheet acts on.
func (enc *CSVEncoder) text(text []byte) {
	if jsonl.HasBase64Prefix(text) || !showable(text) {
		enc.raw(jsonl.Base64Prefix)
		for ; len(text) > 0; text = text[min(pieceSize, len(text)):] {
			enc.flushIfFull()
			enc.buf = base64.StdEncoding.AppendEncode(enc.buf, text[:min(pieceSize, len(text))])
		}
		return
	}
	quoted := len(text) == 0 || slices.ContainsFunc(text, func(c byte) bool { return needsQuotes[c] })
	if quoted {
		enc.raw(`"`)
	}
	if needsApostrophe(text) {
		enc.raw("'")
	}
	enc.doubleQuotes(text)
	if quoted {
		enc.raw(`"`)
	}
}

// Spreadsheets in many countries split at semicolons, and some at tabs.
var needsQuotes = [256]bool{'"': true, ',': true, ';': true, '\t': true, '\n': true, ' ': true}

// showable reports whether text is UTF-8 with no control but tabs and line feeds.
func showable(text []byte) bool {
	for i := 0; i < len(text); {
		for i+8 <= len(text) && swar.Unprintable(swar.Load(text[i:])) == 0 {
			i += 8
		}
		if i == len(text) || i+8 > len(text) && len(text) >= 8 && swar.Unprintable(swar.Load(text[len(text)-8:])) == 0 {
			break
		}
		if c := text[i]; c >= ' ' && c <= '~' || c == '\t' || c == '\n' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size == 1 || jsonl.MovesTerminal(r) {
			return false
		}
		i += size
	}
	return true
}

var negativeNumber = regexp.MustCompile(`^-[0-9]+(\.[0-9]+)?$`)

// needsApostrophe reports whether a spreadsheet could take text for a formula.
// Text that starts with an apostrophe gets another, so that one can always be taken off.
func needsApostrophe(text []byte) bool {
	if len(text) == 0 || text[0] > '@' && text[0] < utf8.RuneSelf {
		return false
	}
	switch first, _ := utf8.DecodeRune(bytes.TrimLeftFunc(text, unicode.IsSpace)); first {
	case '=', '+', '@', '＝', '＋', '－', '＠':
		return true
	case '-':
		return !negativeNumber.Match(text)
	}
	return text[0] == '\'' || text[0] == '\t'
}

func (enc *CSVEncoder) doubleQuotes(text []byte) {
	for ; len(text) > 0; text = text[min(pieceSize, len(text)):] {
		enc.flushIfFull()
		enc.buf = appendDoubled(enc.buf, text[:min(pieceSize, len(text))])
	}
}

// appendDoubled appends text with each quote twice.
func appendDoubled(dst, text []byte) []byte {
	n := len(dst)
	dst = slices.Grow(dst, 2*len(text)+16)
	dst = dst[:cap(dst)]
	read, written := swar.Escape(dst[n:], text, '"', false)
	n += written
	for _, c := range text[read:] {
		dst[n], dst[n+1] = c, c
		n += 1 + int(oneIf(c == '"'))
	}
	return dst[:n]
}

// quotedWriter adds bytes inside the quotes of a cell.
type quotedWriter struct{ enc *CSVEncoder }

func (w quotedWriter) Write(p []byte) (int, error) {
	w.enc.doubleQuotes(p)
	return len(p), w.enc.err
}

func (enc *CSVEncoder) raw(text string) { enc.buf = append(enc.buf, text...) }

// number starts a cell, which stays empty unless present is set.
func (enc *CSVEncoder) number(n int64, present bool) {
	enc.raw(",")
	if present {
		enc.buf = strconv.AppendInt(enc.buf, n, 10)
	}
}

// Flush writes out what the encoder holds.
func (enc *CSVEncoder) Flush() error {
	if len(enc.buf) > 0 && enc.err == nil {
		_, enc.err = enc.out.Write(enc.buf)
	}
	enc.buf = enc.buf[:0]
	return enc.err
}

func (enc *CSVEncoder) flushIfFull() {
	if len(enc.buf) > flushAbove {
		enc.err = enc.Flush()
	}
}
