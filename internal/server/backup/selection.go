package backup

import (
	"context"
	"io"
	"time"

	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// writeSelected writes an RDB of the selected keys and of all that is no key, and returns its size. It shows those entries to also.
func (j *Job) writeSelected(ctx context.Context, r *rdb.Reader, out io.Writer, also pipeline.Sink) (size int64, err error) {
	h, now := r.Header(), time.Now().UnixMilli()
	w, err := rdb.NewWriter(counted{out, func(n int) { size += int64(n) }}, rdb.WriterOptions{Version: r.Version(), Fork: h.Fork, Release: h.Release, WrittenAt: h.WrittenAt})
	if err != nil {
		return 0, err
	}
	picks := func(e *rdb.Entry) (bool, error) {
		if e.Kind != rdb.KindKey {
			return true, nil
		}
		return j.Selection.Picks(e, now)
	}
	if err := pipeline.Run(ctx, r, pipeline.Filter(func(*pipeline.Turn) pipeline.Step { return picks }, pipeline.Tee(also, pipeline.ToRDB(w)))); err != nil {
		return 0, err
	}
	err = w.Close()
	return size, err
}
