package unwrap

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/rdbtool/rdbtool/internal/codec/jsondoc"
)

var errNotMessagePack = errors.New("this is not MessagePack")

// messagePackAsJSON takes data that is exactly one map or array with something in it. Any short string
// would pass for a scalar.
func messagePackAsJSON(data []byte) ([]byte, bool) {
	const shortest = 3
	if len(data) < shortest || !isMap(data[0]) && !isArray(data[0]) {
		return nil, false
	}
	t := transcoder{input: bytes.NewReader(data)}
	t.decoder = msgpack.NewDecoder(t.input)
	err := t.value(0)
	return t.out, err == nil && t.input.Len() == 0
}

func isMap(code byte) bool {
	return msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32
}

func isArray(code byte) bool {
	return msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32
}

// A transcoder writes MessagePack as JSON, and keeps the order of a map.
type transcoder struct {
	input   *bytes.Reader
	decoder *msgpack.Decoder
	out     []byte
}

func (t *transcoder) value(depth int) error {
	code, err := t.decoder.PeekCode()
	switch {
	case err != nil:
		return err
	case depth > jsondoc.MaxDepth || len(t.out) > MaxExpanded:
		return errNotMessagePack
	case isMap(code):
		return t.container("{}", t.decoder.DecodeMapLen, func() error { return t.member(depth + 1) })
	case isArray(code):
		return t.container("[]", t.decoder.DecodeArrayLen, func() error { return t.value(depth + 1) })
	case msgpcode.IsString(code), msgpcode.IsBin(code):
		size, err := t.decoder.DecodeBytesLen()
		if err != nil {
			return err
		}
		return t.text(size)
	case msgpcode.IsExt(code):
		return t.extension()
	}
	return t.scalar()
}

func (t *transcoder) container(brackets string, length func() (int, error), item func() error) error {
	n, err := length()
	t.out = append(t.out, brackets[0])
	for i := 0; i < n && err == nil; i++ {
		if i > 0 {
			t.out = append(t.out, ',')
		}
		err = item()
	}
	t.out = append(t.out, brackets[1])
	return err
}

func (t *transcoder) member(depth int) error {
	start := len(t.out)
	if err := t.value(depth); err != nil {
		return err
	}
	switch t.out[start] {
	case '{', '[':
		return errNotMessagePack
	case '"':
	default:
		t.out = jsondoc.AppendString(t.out[:start], string(t.out[start:]))
	}
	t.out = append(t.out, ':')
	return t.value(depth)
}

// text writes other bytes than UTF-8 as a dump does.
func (t *transcoder) text(size int) error {
	if size < 0 || size > t.input.Len() {
		return errNotMessagePack
	}
	text := make([]byte, size)
	err := t.decoder.ReadFull(text)
	if !utf8.Valid(text) {
		text = base64.StdEncoding.AppendEncode([]byte("base64:"), text)
	}
	t.out = jsondoc.AppendString(t.out, text)
	return err
}

func (t *transcoder) extension() error {
	const timestamp = -1
	start := t.input.Size() - int64(t.input.Len())
	id, size, err := t.decoder.DecodeExtHeader()
	if err != nil {
		return err
	}
	if id == timestamp && size <= t.input.Len() {
		_, seekErr := t.input.Seek(start, 0)
		moment, err := t.decoder.DecodeTime()
		t.out = jsondoc.AppendString(t.out, moment.UTC().Format(time.RFC3339Nano))
		return errors.Join(seekErr, err)
	}
	t.out = fmt.Appendf(t.out, `{"extension":%d,"data":`, id)
	err = t.text(size)
	t.out = append(t.out, '}')
	return err
}

func (t *transcoder) scalar() error {
	value, err := t.decoder.DecodeInterface()
	switch value := value.(type) {
	case nil:
		t.out = append(t.out, "null"...)
	case float32:
		t.float(float64(value), 32)
	case float64:
		t.float(value, 64)
	default:
		t.out = fmt.Append(t.out, value)
	}
	return err
}

func (t *transcoder) float(f float64, bitSize int) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		t.out = jsondoc.AppendString(t.out, strconv.FormatFloat(f, 'g', -1, bitSize))
	} else {
		t.out = jsondoc.AppendFloat(t.out, f, bitSize)
	}
}
