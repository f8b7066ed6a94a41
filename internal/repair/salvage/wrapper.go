package salvage

import (
	"bufio"
	"cmp"
	"errors"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/codec/frame"
)

// unwrap puts, in place of an RDB that Valkey has compressed whole, as much of it as can be decompressed.
// It returns what the frame says about those bytes.
func (f *file) unwrap() Verdict {
	head := f.between(0, frame.WrapperSize)
	if len(head) < frame.WrapperSize || !frame.IsWrapped(head) {
		return Absent
	}
	codec, unknown := frame.Unwrap([frame.WrapperSize]byte(head))
	if unknown != "" {
		f.err = fault.Limitf("this release cannot read %s", unknown)
		return Absent
	}
	plain, err := fsys.CreateTemporary() // it has no name, and goes with the salvage
	if err != nil {
		f.err = err
		return Absent
	}
	var contents frame.Reader
	stored := bufio.NewReader(io.NewSectionReader(f.data, frame.WrapperSize, f.size-frame.WrapperSize))
	contents.Reset(codec, stored)
	size, err := f.copy(plain, io.MultiReader(&contents, stored))
	f.data, f.size, f.window = plain, size, nil
	switch _, damaged := errors.AsType[*frame.Error](err); {
	case err == nil && contents.Checksummed():
		return Matched
	case !damaged:
		f.err = err
	case !errors.Is(err, io.ErrUnexpectedEOF) || contents.Checksummed():
		return Mismatched
	}
	return Absent
}

// copy is io.Copy until the context ends.
func (f *file) copy(w io.Writer, r io.Reader) (size int64, err error) {
	for err == nil {
		var n int64
		n, err = io.CopyN(w, r, longestKey)
		size, err = size+n, cmp.Or(err, f.ctx.Err())
	}
	if errors.Is(err, io.EOF) {
		return size, nil
	}
	return size, err
}
