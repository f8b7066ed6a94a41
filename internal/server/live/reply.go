package live

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	maxReplyDepth = 16
	// firstAllocation bounds the memory that a string's stated length alone can claim.
	firstAllocation = 64 << 20
)

// A Reply is a RESP2 reply. The text of a status is not kept.
type Reply struct {
	// Failure is the text of an error reply.
	Failure string
	// Number is an integer, or the length of a string or array.
	Number int64
	IsNull bool
	Text   []byte
	Items  []Reply
}

// Failed reports whether this is an error reply.
func (r Reply) Failed() bool { return r.Failure != "" }

// FailedWith reports whether this is an error reply that starts so.
func (r Reply) FailedWith(start string) bool { return strings.HasPrefix(r.Failure, start) }

// Err returns an error reply as an error, and nil for any other.
func (r Reply) Err() error {
	if r.Failed() {
		return errors.New(r.Failure)
	}
	return nil
}

// Item returns an item of an array, or a null if there is none.
func (r Reply) Item(i int) Reply {
	if i >= len(r.Items) {
		return Reply{IsNull: true}
	}
	return r.Items[i]
}

// Field returns the value of a name in an array of names and values, or a null.
func (r Reply) Field(name string) Reply {
	for i := 0; i < len(r.Items); i += 2 {
		if string(r.Items[i].Text) == name {
			return r.Item(i + 1)
		}
	}
	return Reply{IsNull: true}
}

func readReply(in *bufio.Reader, depth int) (r Reply, err error) {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return r, err
	}
	kind, text := line[0], bytes.TrimRight(line[1:], "\r\n")
	switch kind {
	case '+':
		return r, nil
	case '-':
		return Reply{Failure: cmp.Or(string(text), "ERR")}, nil
	}
	if r.Number, err = strconv.ParseInt(string(text), 10, 64); err != nil || depth > maxReplyDepth || kind != ':' && kind != '$' && kind != '*' {
		return r, fmt.Errorf("unexpected reply %.40q", line)
	}
	switch r.IsNull = kind != ':' && r.Number < 0; {
	case r.IsNull:
	case kind == '$':
		r.Text, err = readString(in, r.Number)
	case kind == '*':
		r.Items = make([]Reply, 0, min(r.Number, 1024))
		for i := int64(0); i < r.Number && err == nil; i++ {
			var item Reply
			item, err = readReply(in, depth+1)
			r.Items = append(r.Items, item)
		}
	}
	return r, err
}

func readString(in *bufio.Reader, size int64) (text []byte, err error) {
	for have := 0; int64(have) < size; have = len(text) {
		more := int(min(size-int64(have), int64(max(3*have, firstAllocation))))
		text = slices.Grow(text, more)[:have+more]
		if _, err := io.ReadFull(in, text[have:]); err != nil {
			return nil, err
		}
	}
	_, err = in.Discard(len("\r\n"))
	return text, err
}
