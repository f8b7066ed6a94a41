package aofrepair

import (
	"bytes"
	"errors"
	"io"
	"regexp"

	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/command"
)

var errUnknown = errors.New("no server has this command with this many arguments")

var editCauses = map[Kind]string{
	LineEnds:      "lines end in LF, not CRLF, as after an editor or a text-mode copy",
	ByteOrderMark: resp.ErrByteOrderMark.Error(),
	BlankLines:    "blank lines",
	Comments:      "lines commented out with #, which Redis 6 refuses and later servers skip",
	FlushStub:     "the first lines of a flush whose name was deleted",
}

var (
	flushStub = regexp.MustCompile(`^(\*1\r?\n(?:\$[78]\r?\n)?(?:\r?\n)*)(?:\*[0-9]+\r?\n\$|#TS:)`)
	// annotation matches what programs write, such as #TS: and #MARK:.
	annotation      = regexp.MustCompile(`^#[A-Z][A-Z_-]*:`)
	commentedLength = regexp.MustCompile(`^#\s*\$[0-9]+\r?\n`)
	bareStamp       = regexp.MustCompile(`^#TS:[0-9]+\n`)
)

// lookahead is enough bytes to recognise the start of any record.
const lookahead = 64

// A cursor reads the records of one file, and undoes on the way what editors do.
type cursor struct {
	scan  *resp.Scanner
	file  *io.SectionReader
	table *command.Table

	// The current record.
	start   int64
	args    [][]byte      // none for an annotation or for filler
	raw     []byte        // as it should be written; empty for filler
	command *command.Spec // of the latest args that were known
	edit    Kind          // what was undone, if anything

	// commentedArgument is where a commented-out argument starts, which may look like an annotation.
	commentedArgument int64
	restored          restoredCommand
	// wasted counts the bytes searched in vain for line ends, to keep that linear.
	wasted int64
}

func newCursor(part *Part, table *command.Table) *cursor {
	return &cursor{
		scan:  resp.NewFile(part.data, part.end),
		file:  resp.Section(part.data, part.end),
		table: table, commentedArgument: -1,
	}
}

// known reports whether args are a command that a server or a module has.
func (c *cursor) known(args [][]byte) bool {
	c.command = c.table.Lookup(args)
	return c.command != nil && c.command.Accepts(len(args))
}

// offset is the end of the current record.
func (c *cursor) offset() int64 { return c.scan.Offset() }

// next advances to the next record. It returns io.EOF, a *resp.Fault, or a
// failure to read. After the fault errUnknown, the command is the current record.
func (c *cursor) next() error {
	c.start, c.edit = c.offset(), ""
	err := c.scan.Next()
	if err != nil {
		if fault, ok := errors.AsType[*resp.Fault](err); ok {
			return c.forgive(fault)
		}
		return err
	}
	c.args, c.raw = c.scan.Args, c.scan.Raw
	switch {
	case len(c.args) == 0 && !bytes.HasPrefix(c.raw, []byte("#TS:")) && (c.start == c.commentedArgument || !annotation.Match(c.raw)):
		if commentedLength.Match(c.raw) {
			c.commentedArgument = c.offset()
		}
		c.raw, c.edit = nil, Comments
	case len(c.args) == 0:
		if line := len(c.raw) - 1; c.raw[line-1] != '\r' && bareStamp.Match(c.raw) {
			c.raw, c.edit = append(c.raw[:line:line], '\r', '\n'), LineEnds
		}
	case !c.known(c.args):
		// A stub can take the first lines of the next command for its name.
		if err := c.scan.MoveTo(c.start); err != nil {
			return err
		}
		if found, err := c.skipFiller(); found || err != nil {
			return err
		}
		if err := c.scan.Next(); err != nil {
			return err
		}
		c.args, c.raw = c.scan.Args, c.scan.Raw
		return &resp.Fault{At: c.start, Cause: errUnknown}
	}
	return nil
}

// forgive takes the record at the fault if an editor's work explains it.
func (c *cursor) forgive(fault *resp.Fault) error {
	if found, err := c.skipFiller(); found || err != nil {
		return err
	}
	if errors.Is(fault, resp.ErrLineFeed) {
		return c.restoreLineEnds(fault)
	}
	return fault
}

// skipFiller passes over bytes that hold nothing.
func (c *cursor) skipFiller() (found bool, err error) {
	b, err := c.scan.Peek(lookahead)
	if err != nil {
		return false, err
	}
	b = b[:min(len(b), lookahead)]
	var size int
	switch {
	case bytes.HasPrefix(b, []byte("\n")):
		c.edit, size = BlankLines, 1
	case bytes.HasPrefix(b, []byte("\r\n")):
		c.edit, size = BlankLines, 2
	case bytes.HasPrefix(b, []byte(resp.ByteOrderMark)):
		c.edit, size = ByteOrderMark, len(resp.ByteOrderMark)
	case bytes.HasPrefix(b, []byte("*1")) && flushStub.Match(b):
		c.edit, size = FlushStub, len(flushStub.FindSubmatch(b)[1])
	default:
		return false, nil
	}
	c.args, c.raw = nil, nil
	return true, c.scan.MoveTo(c.start + int64(size))
}

// header reads a marker, a number and the line end eol at the start of b.
// The size of the line is 0 if they are not there.
func header(b []byte, marker byte, eol string) (value int64, size int) {
	const maxDigits = 18
	if len(b) == 0 || b[0] != marker {
		return 0, 0
	}
	i := 1
	for ; i < len(b) && i <= maxDigits && isDigit(b[i]); i++ {
		value = value*10 + int64(b[i]-'0')
	}
	if i == 1 || !bytes.HasPrefix(b[i:], []byte(eol)) {
		return 0, 0
	}
	return value, i + len(eol)
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

// startsRecord reports whether b is empty or starts as a command or timestamp does.
func startsRecord(b []byte) bool {
	for _, eol := range [...]string{"\r\n", "\n"} {
		if _, size := header(b, '*', eol); size > 0 {
			return size == len(b) || b[size] == '$'
		}
	}
	return len(b) == 0 || bytes.HasPrefix(b, []byte("#TS:"))
}
