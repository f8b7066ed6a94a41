package aofrepair

import (
	"bytes"
	"errors"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

var errLineEndsLost = errors.New("CRLF was turned into LF, and the length of this value does not prove which of its own line ends were CRLF")

// A restoredCommand is a command with its CRLFs put back.
type restoredCommand struct {
	raw   []byte
	spans [][2]int // of the arguments in raw
	args  [][]byte
}

// restoreLineEnds takes a command whose every CRLF was turned into LF. It
// returns fault for anything else.
func (c *cursor) restoreLineEnds(fault *resp.Fault) error {
	b, err := c.scan.Peek(lookahead)
	if err != nil {
		return err
	}
	count, i := header(b, '*', "\n")
	if count == 0 || count > c.file.Size() {
		return fault
	}
	r := &c.restored
	r.raw, r.spans = aof.AppendHeader(r.raw[:0], int(count)), r.spans[:0]
	for ; count > 0; count-- {
		if len(r.spans) == resp.MaxArguments {
			return resp.TooManyArguments(c.start, count+resp.MaxArguments)
		}
		if b, err = c.scan.Peek(i + lookahead); err != nil {
			return err
		}
		size, line := header(b[i:], '$', "\n")
		i += line
		// A value at most halves when it loses its CRs.
		if left := c.file.Size() - c.start - int64(i); line == 0 || size/2 > left || c.wasted > 4*c.file.Size() && size > lookahead {
			c.wasted += int64(i)
			return &resp.Fault{At: c.start + int64(i), Cause: errLineEndsLost}
		}
		if b, err = c.scan.Peek(i + int(size) + lookahead); err != nil {
			return err
		}
		value, ok := valueOf(b[i:], int(size), count > 1)
		if !ok {
			c.wasted += int64(i) + size
			return &resp.Fault{At: c.start + int64(i+len(value)), Cause: errLineEndsLost}
		}
		i += len(value) + 1
		if len(value) < int(size) {
			value = bytes.ReplaceAll(value, []byte("\n"), []byte("\r\n"))
		}
		r.raw = aof.AppendArg(r.raw, value)
		r.spans = append(r.spans, [2]int{len(r.raw) - 2 - len(value), len(r.raw) - 2})
	}
	r.args = r.args[:0]
	for _, span := range r.spans {
		r.args = append(r.args, r.raw[span[0]:span[1]])
	}
	c.args, c.raw, c.edit = r.args, r.raw, LineEnds
	if err := c.scan.MoveTo(c.start + int64(i)); err != nil {
		return err
	}
	if !c.known(c.args) {
		return &resp.Fault{At: c.start, Cause: errUnknown}
	}
	return nil
}

// valueOf finds a value that had size bytes at the start of b. Each of its LFs
// may have lost a CR, so several LFs can be its end. The length proves the
// value only if just one of them fits, and none or all of the LFs inside lost
// their CR. Otherwise the result is the shortest that the value can be.
func valueOf(b []byte, size int, moreArguments bool) (value []byte, proven bool) {
	window := b[:min(len(b), size+1)]
	fits := 0
	for end, inside := 0, 0; ; end, inside = end+1, inside+1 {
		n := bytes.IndexByte(window[end:], '\n')
		if n < 0 {
			return value, proven && fits == 1
		}
		end += n
		lost := size - end
		if lost == 0 && inside == 0 {
			return b[:end], true
		}
		if lost <= inside && followsValue(b[end+1:], moreArguments) {
			if fits++; fits == 1 {
				value, proven = b[:end], lost == 0 || lost == inside
			}
		}
	}
}

func followsValue(b []byte, moreArguments bool) bool {
	b = b[:min(len(b), lookahead-1)]
	if moreArguments {
		_, size := header(b, '$', "\n")
		return size > 0
	}
	return startsRecord(bytes.TrimPrefix(b, []byte("\n")))
}
