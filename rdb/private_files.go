package rdb

import (
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
)

func init() { private.Offer[private.FileValues[Value, Encoding]](access{}) }

func (access) ValueIn(e Encoding, file *io.SectionReader) Value {
	return Value{encoding: e, tail: &blob{at: file, size: file.Size()}}
}
