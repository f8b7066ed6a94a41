package rdb

import (
	"context"
	"errors"
	"io"
	"iter"
)

// Entries returns the rest of src for a range loop. Each entry is lent until the
// next. An error comes last, with a nil entry; a loop that ends without one has
// read all of src, and verified its checksum if it has one.
//
// It reads ahead, so after a break src cannot go on where the loop stopped.
func Entries(ctx context.Context, src Source) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		var batch Batch
		defer batch.Reset()
		for {
			err := ctx.Err()
			if err == nil {
				err = src.ReadBatch(&batch)
			}
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, err)
				}
				return
			}
			for i := range batch.Entries {
				if !yield(&batch.Entries[i], nil) {
					return
				}
			}
		}
	}
}
