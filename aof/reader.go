package aof

import (
	"errors"
	"fmt"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/poison"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

var errTornEarly = errors.New("the file ends inside a command or transaction, and is not the last of the AOF")

// A Reader reads the commands of an AOF in order.
//
// It returns a MULTI only once it has seen the matching EXEC, so a caller can
// apply each command as it comes and never applies half of a transaction.
type Reader struct {
	log  *Log // nil for a stream
	scan *resp.Scanner
	file string
	cmd  Command
	open bool // between a MULTI and its EXEC
	err  error

	// start is that of a chunk, and pause is where the reader of the whole AOF waits for one.
	start spot
	pause *spot

	loans poison.Loans
}

// NewReader returns a Reader of the commands in r, which must not start with an
// RDB. It needs as much memory as the largest command or transaction.
func NewReader(r io.Reader) *Reader {
	return &Reader{scan: resp.New(r)}
}

// Next returns the next command. At the end it returns io.EOF, or a
// [*TornError] if the end is torn; damage is a [*FormatError]. The first error
// repeats on every later call.
func (r *Reader) Next() (*Command, error) {
	if poison.Enabled {
		r.loans.Expire()
	}
	for r.err == nil {
		s, c := r.scan, &r.cmd
		c.Offset = s.Offset()
		if p := r.pause; p != nil && !r.open && (c.Part > p.part || c.Part == p.part && c.Offset >= p.offset) {
			return nil, io.EOF
		}
		if err := s.Next(); err != nil {
			r.err = r.stopped(err)
			continue
		}
		if len(s.Args) == 0 {
			if seconds, ok := resp.Timestamp(s.Raw); ok {
				c.Time, c.NotBefore = seconds, 0
			} else if seconds, ok := parseLate(s.Raw); ok {
				c.NotBefore = seconds
			}
			continue
		}
		c.Kind, c.InTransaction = Kind(resp.KindOf(s.Args[0])), r.open // both count the kinds in one order
		if c.Kind != KindPlain {
			if r.err = r.steer(); r.err != nil {
				break
			}
		}
		c.Args, c.Raw = s.Args, s.Raw
		if poison.Enabled {
			c.Args, c.Raw = make([][]byte, len(s.Args)), r.loans.Lend(s.Raw)
			for i, arg := range s.Args {
				c.Args[i] = r.loans.Lend(arg)
			}
		}
		c.Number++
		return c, nil
	}
	return nil, r.err
}

func (r *Reader) inLastFile() bool {
	return r.log == nil || r.cmd.Part == len(r.log.Parts)-1
}

func (r *Reader) startFile(i int) error {
	part := &r.log.Parts[i]
	r.scan, r.file = resp.NewFile(part.Data, part.Size), part.Path
	r.cmd.Part, r.cmd.DB = i, 0
	if part.First > 0 {
		r.cmd.Number = part.First - 1
	}
	if i > 0 {
		return nil
	}
	start, err := r.log.RDBSize()
	if err != nil {
		return err
	}
	return r.scan.MoveTo(start)
}

// steer follows a SELECT, MULTI or EXEC.
func (r *Reader) steer() error {
	switch r.cmd.Kind {
	case KindSelect:
		if db, ok := resp.Selected(r.scan.Args); ok {
			r.cmd.DB = db
		}
	case KindMulti:
		r.open, r.cmd.InTransaction = true, true
		return r.awaitExec()
	case KindExec:
		r.open = false
	}
	return nil
}

// awaitExec looks ahead from a MULTI to its EXEC and comes back.
func (r *Reader) awaitExec() error {
	s := r.scan
	if err := s.MoveTo(r.cmd.Offset); err != nil {
		return err
	}
	s.Hold()
	first, selects := r.cmd.Number+1, false
	for number := first; ; {
		offset := s.Offset()
		if err := s.Next(); err != nil {
			end, ended := tornAt(err, offset)
			switch {
			case !ended:
				return r.damage(offset, number, err)
			case selects:
				return r.openTransaction()
			}
			return r.torn(end, true)
		}
		if len(s.Args) == 0 {
			continue
		}
		switch kind := resp.KindOf(s.Args[0]); {
		case kind == resp.Select:
			selects = true
		case kind == resp.Multi && number > first:
			return r.openTransaction()
		case kind == resp.Exec:
			if err := s.MoveTo(r.cmd.Offset); err != nil {
				return err
			}
			return s.Next()
		}
		number++
	}
}

// tornAt returns the end of the file, if that is what stopped the scanner at offset.
func tornAt(err error, offset int64) (end int64, ok bool) {
	if fault, ok := errors.AsType[*resp.Fault](err); ok {
		return fault.At, errors.Is(fault, resp.ErrTorn)
	}
	return offset, errors.Is(err, io.EOF)
}

// stopped goes on to the next file, or explains why there is no record.
func (r *Reader) stopped(err error) error {
	if errors.Is(err, io.EOF) {
		if r.inLastFile() {
			return io.EOF
		}
		return r.startFile(r.cmd.Part + 1)
	}
	if end, ok := tornAt(err, r.cmd.Offset); ok {
		return r.torn(end, false)
	}
	return r.damage(r.cmd.Offset, r.cmd.Number+1, err)
}

func (r *Reader) torn(end int64, inTransaction bool) error {
	c := &r.cmd
	if !r.inLastFile() {
		return &FormatError{File: r.file, Offset: c.Offset, Number: c.Number + 1, Err: errTornEarly}
	}
	return &TornError{File: r.file, Offset: c.Offset, Size: end - c.Offset, Number: c.Number, InTransaction: inTransaction}
}

func (r *Reader) openTransaction() error {
	return &FormatError{File: r.file, Offset: r.cmd.Offset, Number: r.cmd.Number + 1, Err: resp.ErrOpenTransaction}
}

// damage locates a fault in the record at offset. A failure to read passes through.
func (r *Reader) damage(offset, number int64, err error) error {
	fault, ok := errors.AsType[*resp.Fault](err)
	if !ok {
		return err
	}
	cause := fault.Cause
	if fault.At != offset && !errors.Is(cause, resp.ErrSwallowed) {
		cause = fmt.Errorf("%w (at offset %d)", cause, fault.At)
	}
	return &FormatError{File: r.file, Offset: offset, Number: number, Err: cause}
}
