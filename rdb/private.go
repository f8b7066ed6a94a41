package rdb

import (
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
)

// access has the methods that only this module's own packages may call.
type access struct{}

func init() {
	private.Offer[private.Values[Value]](access{})
	private.Offer[private.Dumps[Entry]](access{})
	private.Offer[private.Records[Entry, Version]](access{})
	private.Offer[private.Writers[Writer, Entry]](access{})
}

func (access) NewEncoder(w *Writer, out io.Writer) private.Encoder[Writer, Entry] {
	return w.newEncoder(out)
}

func init() { private.Offer[private.FileValues[Value, Encoding]](access{}) }

func (access) ValueIn(e Encoding, file *io.SectionReader) Value {
	return Value{encoding: e, tail: &blob{at: file, size: file.Size()}}
}
