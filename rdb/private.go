package rdb

import (
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
)

// access has the methods that only this module's own packages may call.
type access struct{}

func init() {
	private.Offer[private.Values[Value]](access{})
	private.Offer[private.Records[Entry, Version]](access{})
	private.Offer[private.Writers[Writer, Entry]](access{})
}

func (access) NewEncoder(w *Writer, out io.Writer) private.Encoder[Writer, Entry] {
	return w.newEncoder(out)
}
