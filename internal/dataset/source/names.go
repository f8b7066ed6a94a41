package source

import (
	"context"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

var readers = private.Take[private.Readers[rdb.Reader]]()

// ForNames returns the data for a sink that reads no value, so that a compressed RDB needs no temporary file.
func (d *Data) ForNames() *Data {
	names := *d
	names.start = func(ctx context.Context) (rdb.Source, error) {
		entries, err := d.start(ctx)
		if r, ok := entries.(*rdb.Reader); ok && err == nil {
			readers.DropLarge(r, false)
		}
		return entries, err
	}
	return &names
}
