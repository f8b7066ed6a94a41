package aofrepair

import (
	"bytes"
	"context"
	"errors"
	"io"
	"regexp"

	"github.com/rdbtool/rdbtool/internal/codec/frame"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// A gap is the unreadable bytes from a fault to the next true record.
type gap struct {
	end      int64
	unproven int64 // commands inside that may be the contents of a value
	content
}

// content is what a gap may have held.
type content struct{ mayHoldSelect, mayHoldExec bool }

var anything = content{mayHoldSelect: true, mayHoldExec: true}

// contentOf judges a command by its shape, as its name may be what is damaged.
func contentOf(args [][]byte) content {
	_, numbered := resp.Selected(args)
	return content{
		mayHoldSelect: len(args[0]) == len("SELECT") && len(args) == 2 && numbered,
		mayHoldExec:   len(args[0]) == len("EXEC") && len(args) == 1,
	}
}

const (
	shortestSelect = len("*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n")
	shortestExec   = len("*1\r\n$4\r\nEXEC\r\n")
)

// resync finds the first true record after the fault in the current one.
//
// A value can hold anything, commands included, and the header that would say
// so may be what was destroyed. So arguments whose lengths survive are passed
// over, and a run of commands is judged by how it ends: inside a value it runs
// into the rest of that value or into its closing CRLF, while a true run goes
// on to the end of the file or to fresh damage.
func (c *cursor) resync(ctx context.Context, fault *resp.Fault) (gap, error) {
	start := c.start
	if errors.Is(fault, errUnknown) {
		return gap{end: c.offset(), content: contentOf(c.args)}, nil
	}
	if g, err := c.inlineCommand(start); g.end > 0 || err != nil {
		return g, err
	}
	signs, err := c.examine(start, fault, true)
	if err != nil {
		return gap{}, err
	}
	from := start + 1
	if signs.overwritten || signs.filled || errors.Is(fault, errLineEndsLost) {
		// The lengths up to the fault are sound, so what they cover is values.
		from, signs.repairs = max(from, fault.At), nil
	}
	g := gap{content: anything}
	for {
		if g.end, err = c.nextCandidate(ctx, from); err != nil || g.end == c.file.Size() {
			return g, err
		}
		r, err := c.follow(ctx, g.end)
		if err != nil {
			return g, err
		}
		held, explained := signs.repairs[g.end]
		if size := g.end - start; !explained && fault.At == start && size < int64(shortestSelect) {
			// Too few bytes to hide the header of a value.
			held, explained = content{mayHoldExec: size >= int64(shortestExec)}, true
		}
		accept := r.commands > 0 && (r.proven || explained && !r.atBlankLine)
		if accept && !explained && errors.Is(fault, resp.ErrSwallowed) {
			if accept, err = c.followsArgument(g.end, fault); err != nil {
				return g, err
			}
			explained = g.unproven == 0
		}
		if accept {
			if explained {
				g.content = held
			}
			return g, nil
		}
		g.unproven += r.commands
		from = max(g.end+1, r.end)
	}
}

// overrun looks inside the command from start to end for a command that reaches
// past end, and so shows that a length has grown. It returns where the true
// commands begin, or 0.
func (c *cursor) overrun(start, end int64) (int64, error) {
	const reach = 1 << 10
	from := max(start+1, end-reach)
	b, err := resp.Bytes(c.file, from, int(end-from)+probeSize)
	var first int64
	for i := int(end - from); err == nil; {
		if i = bytes.LastIndexByte(b[:i], '*'); i < 2 {
			break
		}
		scan := resp.New(bytes.NewReader(b[i:]))
		if string(b[i-2:i]) != "\r\n" || scan.Next() != nil || !c.known(scan.Args) {
			continue
		}
		if stop := from + int64(i) + scan.Offset(); first == 0 && stop > end || stop == first {
			first = from + int64(i)
		}
	}
	return first, err
}

// followsRDB reports whether the bytes before offset end as an RDB does, and not as a command.
func (w *walk) followsRDB(offset int64) (bool, error) {
	// A checksum may end in NUL bytes, which have been taken for padding, or in CRLF.
	last, file := offset, resp.Section(w.part.data, w.part.Size)
	if offset == w.part.end {
		last = min(offset+resp.TrailerSize-1, w.part.Size)
	}
	for end := last; end >= max(offset, resp.TrailerSize); end-- {
		trailer, err := resp.Bytes(file, end-resp.TrailerSize, resp.TrailerSize)
		if err != nil || resp.EndsLikeRDB(trailer) {
			return err == nil, err
		}
		trailer[resp.TrailerSize-1] = 0
		if resp.EndsLikeRDB(trailer) {
			isArgument, err := w.cursor.endsArgument(end)
			return !isArgument, err
		}
	}
	return w.followsFrame(offset)
}

// followsFrame is followsRDB for an RDB that Valkey has compressed whole. That has no end mark, so
// where its start is gone too, the sign is binary data up to what a server writes first after a base.
func (w *walk) followsFrame(offset int64) (bool, error) {
	const reach = 64
	file := resp.Section(w.part.data, w.part.Size)
	head, err := resp.Bytes(file, 0, reach)
	if err != nil || frame.FollowsWrapper(head) || offset < reach {
		return err == nil && frame.FollowsWrapper(head), err
	}
	around, err := resp.Bytes(file, offset-reach, 2*reach)
	if err != nil {
		return false, err
	}
	end, next := around[:reach], around[reach:]
	compressed := isBinary(end, noiseBytes) && runAt(end, reach-1) < reach && !bytes.HasSuffix(end, []byte("\r\n"))
	return compressed && firstAfterBase.Match(next), nil
}

var firstAfterBase = regexp.MustCompile(`^(#TS:|\*2\r\n\$6\r\nSELECT\r|\*1\r\n\$5\r\nMULTI\r)`)

// endsArgument reports whether some length before end leads exactly there.
func (c *cursor) endsArgument(end int64) (bool, error) {
	for from := int64(0); from < end; from += probeSize {
		b, err := resp.Bytes(c.file, from, probeSize+lookahead)
		if err != nil {
			return false, err
		}
		for i := range b {
			if size, line := header(b[i:], '$', "\r\n"); line > 0 && from+int64(i+line)+size+2 == end {
				return true, nil
			}
		}
	}
	return false, nil
}

// inlineCommand returns the gap of a command typed as one line of words, if
// that is what stands at start.
func (c *cursor) inlineCommand(start int64) (gap, error) {
	b, err := c.peekAt(start, probeSize)
	if err != nil {
		return gap{}, err
	}
	line, _, ended := bytes.Cut(b, []byte("\n"))
	if words := bytes.Fields(line); ended && len(words) > 0 && !isBinary(line, 1) && c.known(words) {
		return gap{end: start + int64(len(line)) + 1, content: contentOf(words)}, nil
	}
	return gap{}, nil
}

// followsArgument reports whether the argument of the fault could end, with
// its CRLF, just before offset, as it does if only its length was changed.
func (c *cursor) followsArgument(offset int64, fault *resp.Fault) (bool, error) {
	b, err := c.peekAt(fault.Length, lookahead)
	if err != nil {
		return false, err
	}
	if _, line := header(b, '$', "\r\n"); offset < fault.Length+int64(line)+2 {
		return false, nil
	}
	b, err = c.peekAt(offset-2, 2)
	return string(b) == "\r\n", err
}

// nextCandidate returns the first offset from from on that starts like a record
// and lies in no intact argument, or the end of the file.
func (c *cursor) nextCandidate(ctx context.Context, from int64) (int64, error) {
	for from < c.file.Size() {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		b, err := c.peekAt(from, probeSize)
		if err != nil {
			return 0, err
		}
		i := bytes.IndexAny(b, "*#$")
		switch {
		case i < 0:
			from += int64(len(b))
		case i > 0:
			from += int64(i)
		case startsRecord(b):
			return from, nil
		default:
			size, err := c.argumentAt(from, b)
			if err != nil {
				return 0, err
			}
			from += max(size, 1)
		}
	}
	return c.file.Size(), nil
}

// argumentAt returns the size of the intact argument at offset, whose first
// bytes are b, or 0 if there is none.
func (c *cursor) argumentAt(offset int64, b []byte) (int64, error) {
	size, line := header(b, '$', "\r\n")
	if line == 0 {
		return 0, nil
	}
	size += int64(line)
	after, err := resp.Bytes(c.file, offset+size, 3)
	if err != nil || !bytes.HasPrefix(after, []byte("\r\n")) || len(after) == 3 && !bytes.ContainsAny(after[2:], "$*#") {
		return 0, err
	}
	return size + 2, nil
}

// A run is the records that follow one another from some offset.
type run struct {
	end         int64
	commands    int64
	proven      bool // it ends as only the AOF's own commands do
	atBlankLine bool // it ends as a value made of whole commands does
}

func (c *cursor) follow(ctx context.Context, from int64) (run, error) {
	var r run
	if err := c.scan.MoveTo(from); err != nil {
		return r, err
	}
	lineEnd := int64(len("\r\n"))
	for n := 0; ; n++ {
		if n%pollEvery == 0 && ctx.Err() != nil {
			return r, ctx.Err()
		}
		err := c.next()
		r.end = c.start
		switch {
		case err == nil && c.edit == BlankLines && c.offset()-c.start >= lineEnd:
			r.atBlankLine = true
			return r, nil
		case err == nil:
			if len(c.args) > 0 {
				r.commands++
			}
			if c.edit == LineEnds {
				lineEnd = int64(len("\n"))
			}
			continue
		case errors.Is(err, errUnknown):
			continue
		case errors.Is(err, io.EOF), errors.Is(err, resp.ErrTorn), errors.Is(err, errLineEndsLost) && lineEnd == 1:
			r.proven = true
			return r, nil
		}
		fault, ok := errors.AsType[*resp.Fault](err)
		if !ok {
			return r, err
		}
		if r.commands == 0 {
			return r, nil
		}
		// Another length is no proof here: a value that ends inside a command has one.
		signs, err := c.examine(r.end, fault, false)
		r.proven = signs.overwritten || len(signs.repairs) > 0
		return r, err
	}
}

// peekAt returns up to n bytes from offset on, lent until the cursor moves.
func (c *cursor) peekAt(offset int64, n int) ([]byte, error) {
	if err := c.scan.MoveTo(offset); err != nil {
		return nil, err
	}
	b, err := c.scan.Peek(n)
	return b[:min(len(b), n)], err
}
