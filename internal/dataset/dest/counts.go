package dest

import (
	"context"
	"io"

	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// countKeysFirst makes a pass over the stream, for an output in which the counts cannot be filled in afterwards.
func countKeysFirst(ctx context.Context, stream *convert.Stream) (map[int]rdb.KeyCount, error) {
	counts := map[int]rdb.KeyCount{}
	return counts, stream.Run(ctx, pipeline.SinkFunc(func(*pipeline.Turn) pipeline.Worker {
		type run struct {
			db int
			rdb.KeyCount
		}
		var runs []run
		return pipeline.Funcs{
			OnPut: func(e *rdb.Entry) error {
				if e.Kind != rdb.KindKey {
					return nil
				}
				if len(runs) == 0 || runs[len(runs)-1].db != e.DB {
					runs = append(runs, run{db: e.DB})
				}
				runs[len(runs)-1].Add(e)
				return nil
			},
			OnCommit: func() error {
				for _, r := range runs {
					counts[r.db] = counts[r.db].Plus(r.KeyCount)
				}
				runs = runs[:0]
				return nil
			},
		}
	}))
}

// counting returns w with its bytes added to size. It stays an rdb.Overwriter if it was one.
func counting(w io.Writer, size *int64) io.Writer {
	if o, ok := w.(rdb.Overwriter); ok {
		return struct {
			countingWriter
			rdb.Overwriter
		}{countingWriter{w, size}, o}
	}
	return countingWriter{w, size}
}
