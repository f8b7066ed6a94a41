package restore

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// A reply is as much of a RESP2 reply as a restore needs: the content of
// strings and arrays is passed over.
type reply struct {
	// failure is the text of an error reply.
	failure string
	number  int64
	isNull  bool
}

func (r reply) failed() bool { return r.failure != "" }

func (r reply) failedWith(code string) bool { return strings.HasPrefix(r.failure, code) }

func readReply(in *bufio.Reader) (reply, error) {
	var first reply
	for left, isFirst := int64(1), true; left > 0; left, isFirst = left-1, false {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return reply{}, err
		}
		var r reply
		switch kind, text := line[0], bytes.TrimRight(line[1:], "\r\n"); kind {
		case '+':
		case '-':
			r.failure = cmp.Or(string(text), "ERR")
		case ':', '$', '*':
			if r.number, err = strconv.ParseInt(string(text), 10, 64); err != nil {
				return reply{}, fmt.Errorf("unexpected reply %.40q", line)
			}
			switch r.isNull = kind != ':' && r.number < 0; {
			case r.isNull:
			case kind == '*':
				left += r.number
			case kind == '$':
				if _, err := in.Discard(int(r.number) + len("\r\n")); err != nil {
					return reply{}, err
				}
			}
		default:
			return reply{}, fmt.Errorf("unexpected reply %.40q", line)
		}
		if isFirst {
			first = r
		}
	}
	return first, nil
}
