package prepare

import (
	"context"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// WriterOptions returns the options for an RDB of the stream.
func (s *Stream) WriterOptions() rdb.WriterOptions {
	h := s.Header
	return rdb.WriterOptions{Version: h.Version, Fork: h.Fork, Release: h.Release, WrittenAt: h.WrittenAt}
}

// WriteRDB writes the stream as an RDB. After an error, the output has no end mark, so nothing loads it.
func (s *Stream) WriteRDB(ctx context.Context, out io.Writer, options rdb.WriterOptions) (err error) {
	var counts map[int]private.KeyCount
	if _, later := out.(private.Overwriter); !later && s.Rereadable() {
		if counts, err = s.countKeysFirst(ctx); err != nil {
			return err
		}
	}
	w, err := rdb.NewWriter(out, options)
	if err != nil {
		return err
	}
	pipeline.Writers.DeclareKeys(w, counts)
	if err := s.Run(ctx, pipeline.ToRDB(w)); err != nil {
		return err
	}
	return w.Close()
}

// countKeysFirst makes a pass over the stream, for an output in which the counts cannot be filled in afterwards.
func (s *Stream) countKeysFirst(ctx context.Context) (map[int]private.KeyCount, error) {
	counts := map[int]private.KeyCount{}
	return counts, s.Run(ctx, pipeline.CountKeys(func(db int, count private.KeyCount) { counts[db] = counts[db].Plus(count) }))
}
