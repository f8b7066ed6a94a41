package rdb

import (
	"errors"
	"io"
	"slices"
)

// input reads straight into the windows that batches own, and keeps back what
// a window's last whole record leaves over.
type input struct {
	src    io.Reader
	err    error // from src; it shows once ahead is used up
	ahead  []byte
	room   []byte // behind ahead
	offset int64  // of the next byte to give out

	// at reads the input again, where it can seek; origin is where the RDB starts in it.
	at     io.ReaderAt
	origin int64
}

func (in *input) open(src io.Reader) {
	in.src = src
	if file, ok := src.(interface {
		io.ReaderAt
		io.Seeker
	}); ok {
		if origin, err := file.Seek(0, io.SeekCurrent); err == nil {
			in.at, in.origin = file, origin
		}
	}
}

// peek fills window with the next size bytes, or all that are left. The caller
// must then call advance with the result.
func (in *input) peek(window []byte, size int) []byte {
	window = slices.Grow(window[:0], size)[:size]
	n := copy(window, in.ahead)
	for n < size && in.err == nil {
		var got int
		got, in.err = in.src.Read(window[n:])
		n += got
	}
	return window[:n]
}

// advance consumes the first used bytes of a window from peek.
func (in *input) advance(window []byte, used int) {
	in.offset += int64(used)
	if len(window) <= len(in.ahead) {
		in.ahead = in.ahead[used:]
		return
	}
	in.room = append(roomFor(in.room[:0], len(window)-used), window[used:]...)
	in.ahead = in.room
}

// unread puts back the end of what Read gave.
func (in *input) unread(p []byte) {
	in.offset -= int64(len(p))
	in.room = slices.Insert(append(in.room[:0], in.ahead...), 0, p...)
	in.ahead = in.room
}

func (in *input) Read(p []byte) (n int, err error) {
	switch {
	case len(in.ahead) > 0:
		n = copy(p, in.ahead)
		in.ahead = in.ahead[n:]
	case in.err != nil:
		return 0, in.err
	default:
		if n, in.err = in.src.Read(p); n == 0 {
			err = in.err
		}
	}
	in.offset += int64(n)
	return n, err
}

// failure returns the error that ended the input, unless that was its plain end.
func (in *input) failure() error {
	if errors.Is(in.err, io.EOF) {
		return nil
	}
	return in.err
}

// endError explains why peek gave only got bytes.
func (in *input) endError(got int) error {
	if err := in.failure(); err != nil {
		return err
	}
	return &FormatError{Offset: in.offset + int64(got), Err: ErrTruncated}
}

// startsWith reports whether text comes next.
func (in *input) startsWith(text string) bool {
	if len(in.ahead) < len(text) {
		in.advance(in.peek(nil, len(text)), 0)
	}
	return len(in.ahead) >= len(text) && string(in.ahead[:len(text)]) == text
}
