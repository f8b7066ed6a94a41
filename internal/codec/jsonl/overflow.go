package jsonl

import (
	"io"
	"os"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/rdb"
)

// mostHeld is how much of a token grows in memory. A growing slice leaves several times its size as garbage.
const mostHeld = 8 << 20

// longestString is the longest that a value may be, in base64. Tests lower it.
var longestString int64 = rdb.MaxString / 3 * 4

// An overflow keeps the start of a long token in a temporary file until its end has come.
type overflow struct {
	file *os.File
	size int64
}

func (o *overflow) add(p []byte) (err error) {
	if o.file == nil {
		if o.file, err = fsys.CreateTemporary(); err != nil {
			return err
		}
	}
	o.size += int64(len(p))
	_, err = o.file.Write(p)
	return err
}

func (o *overflow) reader() io.Reader { return io.NewSectionReader(o.file, 0, o.size) }

// insert puts what the file holds at dst[at].
func (o *overflow) insert(dst []byte, at int) ([]byte, error) {
	size := int(o.size)
	dst = slices.Grow(dst, size)[:len(dst)+size]
	copy(dst[at+size:], dst[at:])
	_, err := o.file.ReadAt(dst[at:at+size], 0)
	return dst, err
}

func (o *overflow) discard() {
	if o.file != nil {
		_ = o.file.Close() // nothing in it is needed any more
		*o = overflow{}
	}
}
