package source

import (
	"io"

	"github.com/rdbtool/rdbtool/rdb"
)

// Records returns a file in which each entry can be read again at its offset, or nil if the source is none.
// Dragonfly compresses runs of records.
func (d *Data) Records() *io.SectionReader {
	if d.Kind != RDB || d.storedAs != "" || d.Header.Fork == rdb.Dragonfly {
		return nil
	}
	return d.stored
}
