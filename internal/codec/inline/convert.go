// Package inline reads commands that are typed one to a line, as a server takes them from redis-cli --pipe.
package inline

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/command"
)

// longestLine is a thousand times what a server is sure to take.
const longestLine = 64 << 20

const byteOrderMark = "\ufeff"

// respLine is a line that only RESP or an AOF has.
var respLine = regexp.MustCompile(`(?m)^([*$]\d+\r?$|#TS:)`)

// ErrRESP is the cause of a [LineError] for a file that is more likely an AOF with damage at its start.
var ErrRESP = errors.New("RESP follows commands as they are typed, so this may be an AOF that is damaged at its start")

// A LineError says why a line is no command.
type LineError struct {
	Line int64
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// Recognize reports whether the start of a file is that of typed commands: the first word is
// a command, no line is RESP, and some line has two words, as the tail of an AOF has not.
func Recognize(head []byte) bool {
	if bytes.IndexByte(head, 0) >= 0 || respLine.Match(head) || !twoWords.Match(head) {
		return false
	}
	words := bytes.Fields(bytes.TrimPrefix(head, []byte(byteOrderMark)))
	if len(words) == 0 || !commandName.Match(words[0]) {
		return false
	}
	return command.Standard().Lookup([][]byte{bytes.Trim(words[0], `"'`)}) != nil
}

var (
	twoWords = regexp.MustCompile(`\S[ \t]+\S`)
	// The table takes any word with a dot for a module's command, and the start of JSON may have one.
	commandName = regexp.MustCompile(`^["']?[\w.-]+["']?$`)
)

// Lines gives the line of a command by its number.
type Lines struct{ shifts []shift }

// A shift says that from a command on, so many empty lines lie before.
type shift struct{ command, empty int64 }

// Of returns the line of a command. Both count from 1.
func (l *Lines) Of(command int64) int64 {
	i := sort.Search(len(l.shifts), func(i int) bool { return l.shifts[i].command > command })
	if i == 0 {
		return command
	}
	return command + l.shifts[i-1].empty
}

// ToRESP writes the commands of r as the AOF of a server that is sent them at a moment, and returns its size. What is wrong with the text is a [*LineError].
func ToRESP(w io.Writer, r io.Reader, now time.Time) (_ *Lines, size int64, err error) {
	client := session{table: command.Standard(), now: now, expired: map[string]int64{}}
	in, out := bufio.NewScanner(r), bufio.NewWriterSize(w, 256<<10)
	in.Buffer(make([]byte, 256<<10), longestLine)
	var (
		splitter       resp.Splitter
		lines          Lines
		line, commands int64
	)
	for line = 1; in.Scan(); line++ {
		text := in.Bytes()
		if line == 1 {
			text = bytes.TrimPrefix(text, []byte(byteOrderMark))
		}
		words, err := splitter.Split(text)
		if err == nil && len(words) > 0 {
			if err = checkStart(text, words); err == nil {
				words, err = client.admit(line, words)
			}
		}
		if err != nil && in.Err() == nil { // or the line is only cut short
			return nil, 0, &LineError{line, err}
		} else if len(words) == 0 {
			continue
		}
		if commands++; lines.Of(commands) != line {
			lines.shifts = append(lines.shifts, shift{commands, line - commands})
		}
		n, err := out.Write(aof.AppendCommand(out.AvailableBuffer(), words...))
		size += int64(n)
		if err != nil {
			return nil, 0, err
		}
	}
	if errors.Is(in.Err(), bufio.ErrTooLong) {
		return nil, 0, &LineError{line, fmt.Errorf("it is longer than the limit of %d MiB", longestLine>>20)}
	}
	return &lines, size, errors.Join(in.Err(), out.Flush())
}

func checkStart(text []byte, words [][]byte) error {
	switch {
	case text[0] == '*' || text[0] == '$' || bytes.HasPrefix(text, []byte("#TS:")):
		return ErrRESP
	case bytes.HasPrefix(words[0], []byte("#")):
		return errors.New("a server takes no comments; remove the lines that start with #")
	case bytes.IndexByte(bytes.Trim(text, resp.Spaces), '\r') >= 0:
		return errors.New(`it holds a CR, which ends no line for a server; end lines with LF or CRLF, and write one in a value as "\r"`)
	}
	return nil
}
