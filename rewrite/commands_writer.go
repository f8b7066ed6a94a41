package rewrite

import (
	"io"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	// largestCommand also keeps a command below the 2^20 arguments that servers before Redis 7 take.
	largestCommand = 2 << 20
	// elementOverhead bounds what an element takes besides its text: lengths, and a score or index.
	elementOverhead = 64
	// flushAbove is well over what most batches come to, so that each is written in one piece.
	flushAbove = 2 << 20
	// usualHeader keeps the place of an argument count that is not known yet.
	usualHeader = "*00\r\n"
)

// commandWriter buffers commands. One whose length is not known runs from
// begin to end; one whose length is known, from beginCounted or beginSet to finish.
type commandWriter struct {
	w        io.Writer
	buf      []byte
	start    int // of the open command in buf
	args     int // in the open command; 0 if there is none
	commands int64
	err      error // the first from w
}

func (c *commandWriter) isOpen() bool { return c.args > 0 }

func (c *commandWriter) fits(size int) bool {
	return len(c.buf)-c.start+size+elementOverhead <= largestCommand
}

// begin starts a command with its name and first argument.
func (c *commandWriter) begin(name string, first []byte) {
	c.buf = append(c.buf, usualHeader...)
	c.word(name)
	c.arg(first)
}

func (c *commandWriter) end() {
	var room [16]byte
	c.buf = slices.Replace(c.buf, c.start, c.start+len(usualHeader), aof.AppendHeader(room[:0], c.args)...)
	c.finish()
}

func (c *commandWriter) beginCounted(args int, name string, key []byte) {
	c.buf = aof.AppendHeader(c.buf, args)
	c.word(name)
	c.arg(key)
}

// beginSet is beginCounted for the commonest command. It does not copy a long value.
func (c *commandWriter) beginSet(args int, key, value []byte) {
	c.buf = append(c.buf, '*', byte('0'+args), '\r', '\n', '$', '3', '\r', '\n', 'S', 'E', 'T', '\r', '\n')
	c.arg(key)
	if len(value) <= flushAbove {
		c.arg(value)
		return
	}
	c.err = c.streamArg(int64(len(value)), func(w io.Writer) error {
		_, err := w.Write(value)
		return err
	})
}

func (c *commandWriter) finish() {
	c.commands++
	if c.start, c.args = len(c.buf), 0; c.start > flushAbove {
		c.err = c.flush()
	}
}

// abandon takes back the open command.
func (c *commandWriter) abandon() { c.buf, c.args = c.buf[:c.start], 0 }

func (c *commandWriter) arg(text []byte) {
	c.buf = aof.AppendArg(c.buf, text)
	c.args++
}

func (c *commandWriter) word(text string) {
	c.buf = aof.AppendArg(c.buf, text)
	c.args++
}

func (c *commandWriter) int(n int64) {
	c.buf = aof.AppendInt(c.buf, n)
	c.args++
}

func (c *commandWriter) uint(n uint64) {
	var room [20]byte
	c.arg(strconv.AppendUint(room[:0], n, 10))
}

func (c *commandWriter) id(id rdb.StreamID) {
	var room [41]byte
	c.arg(id.Append(room[:0]))
}

// streamArg adds an argument that need not fit in memory to a counted command.
func (c *commandWriter) streamArg(size int64, write func(io.Writer) error) error {
	c.buf = append(strconv.AppendInt(append(c.buf, '$'), size, 10), '\r', '\n')
	err := write(c)
	c.buf = append(c.buf, '\r', '\n')
	return err
}

// Write takes the bytes of a streamArg.
func (c *commandWriter) Write(p []byte) (int, error) {
	if len(c.buf)+len(p) <= flushAbove {
		c.buf = append(c.buf, p...)
		return len(p), nil
	}
	if err := c.flush(); err != nil {
		return 0, err
	}
	n, err := c.w.Write(p)
	c.err = err
	return n, err
}

func (c *commandWriter) flush() error {
	if len(c.buf) > 0 && c.err == nil {
		_, c.err = c.w.Write(c.buf)
	}
	c.buf, c.start = c.buf[:0], 0
	return c.err
}
