// Package backup copies the data of running servers: once, or continuously as a
// replica that writes an AOF instead of holding the data.
package backup

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

const copyBuffer = 256 << 10

// A Job copies the data of a server or a cluster once.
type Job struct {
	// Scan uses SCAN and DUMP in place of replication, and so gives no single moment.
	Scan bool
	ScanOptions
	// OnReceive is told of the bytes as they arrive, by all shards at once.
	OnReceive func(bytes int)
	// Report gets a line for each event. Shards call it concurrently.
	Report func(line string)
	// Previous, if set, is what WriteFile or WriteShards replaces.
	Previous *Previous
	// FromReplicas reads a replica that is up to date in the place of each primary.
	FromReplicas bool
	// Selection limits the keys of the RDB, which is then no longer as the server sent it.
	Selection selection.Selection
	// Keys, if it is set, has the only keys to read, with ordinary commands.
	Keys [][]byte
	// ShardCompression is empty, .gz or .zst.
	ShardCompression string

	node live.Node
	info live.Info
}

// NewJob connects to the server and learns what it is.
func NewJob(ctx context.Context, endpoint *live.Endpoint) (j *Job, err error) {
	j = &Job{OnReceive: func(int) {}, Report: func(string) {}}
	if j.node, j.info, err = live.Identify(ctx, endpoint.Node); err != nil {
		return nil, err
	}
	return j, nil
}

// InCluster reports whether the job is for WriteShards rather than WriteFile or Spool.
func (j *Job) InCluster() bool { return j.info.InCluster() }

// An RDB describes a file that has been verified.
type RDB struct {
	Name string // of the file, for a shard
	From live.Node
	rdb.Header
	Keys, Size int64
	// HasChecksum is not set if the server has rdbchecksum no. Every value has been decoded even so.
	HasChecksum bool
	ScanLosses

	slots    []live.SlotRange // of a shard
	replicas []live.Node      // as its cluster lists them
	counts   *keyCounts
}

// receive copies the RDB to w, and verifies it on the way.
func (j *Job) receive(ctx context.Context, s *RDB, w io.Writer) error {
	if j.FromReplicas {
		node, err := s.From.Replica(ctx, s.replicas...)
		if err != nil {
			return err
		}
		s.From = node
	}
	received, pipe := io.Pipe()
	verified := make(chan error, 1)
	go func() {
		err := j.verify(ctx, s, received, w)
		received.CloseWithError(err)
		verified <- err
	}()
	buffer := bufio.NewWriterSize(pipe, copyBuffer)
	if j.Selection.IsZero() {
		buffer.Reset(io.MultiWriter(w, pipe))
	}
	err := j.copy(ctx, s, buffer)
	if err == nil {
		err = buffer.Flush()
	}
	pipe.CloseWithError(err)
	return cmp.Or(err, <-verified)
}

func (j *Job) copy(ctx context.Context, s *RDB, w io.Writer) error {
	node := s.From
	info, err := node.Info(ctx)
	if err != nil {
		return err
	}
	w = events.Counting(w, j.OnReceive)
	if j.Scan || j.Keys != nil {
		s.ScanLosses, err = scan(ctx, node, info, j.ScanOptions, keysIn(s.slots, j.Keys), w)
		return err
	}
	if err := replica.CheckBacklogRoom(node, info, "backup"); err != nil && !j.AllowEviction {
		return err
	}
	return replica.CopyRDB(ctx, node, info, w, j.Report)
}

// WriteFile publishes the server's RDB as it was sent.
func (j *Job) WriteFile(ctx context.Context, out *storage.Output) (RDB, error) {
	s := RDB{From: j.node}
	err := out.WriteFile(ctx, func(w io.Writer) error {
		if err := j.receive(ctx, &s, w); err != nil {
			return err
		}
		return j.Previous.KeepIfLarger(ctx, s)
	}, nil)
	return s, err
}

// Spool returns the server's RDB, verified, in a file that vanishes when it is closed.
func (j *Job) Spool(ctx context.Context) (*os.File, RDB, error) {
	s := RDB{From: j.node}
	f, err := j.spool(ctx, &s)
	return f, s, err
}

func (j *Job) spool(ctx context.Context, s *RDB) (*os.File, error) {
	f, err := fsys.CreateTemporary()
	if err != nil {
		return nil, err
	}
	if err := j.receive(ctx, s, io.NewOffsetWriter(f, 0)); err != nil { // which leaves f at its start
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// verify decodes an RDB and, with a selection, writes that to out.
func (j *Job) verify(ctx context.Context, s *RDB, f io.Reader, out io.Writer) error {
	s.counts = newKeyCounts(s.slots != nil)
	r, err := rdb.NewReader(f)
	if err == nil && j.Selection.IsZero() {
		private.Take[private.Readers[rdb.Reader]]().DropLarge(r, true)
		err = pipeline.Run(ctx, r, s.counts.sink(true))
		s.Size = r.Offset()
	} else if err == nil {
		s.Size, err = j.writeSelected(ctx, r, out, s.counts.sink(true))
	}
	if err != nil {
		return fmt.Errorf("verifying the RDB from %s: %w", s.From, err)
	}
	s.Header, s.Keys, s.HasChecksum = r.Header(), s.counts.total, r.Traits().Checksummed
	// A move that began and was cancelled between the two looks at the cluster shows only here.
	if r.Traits().SlotImport {
		return fmt.Errorf("%s: %w", s.From, live.ErrResharding)
	}
	if s.slots != nil && s.counts.inSlots(s.slots) != s.Keys {
		return fault.Dataf("%s holds keys of slots that it does not serve (%d), as a move of slots leaves them; "+
			"try again, or find them with redis-cli --cluster check --cluster-search-multiple-owners", s.From, s.Keys-s.counts.inSlots(s.slots))
	}
	return nil
}

// writeSelected writes an RDB of the selected keys and of all that is no key, and returns its size. It shows those entries to also.
func (j *Job) writeSelected(ctx context.Context, r *rdb.Reader, out io.Writer, also pipeline.Sink) (size int64, err error) {
	h, now := r.Header(), time.Now().UnixMilli()
	w, err := rdb.NewWriter(events.Counting(out, func(n int) { size += int64(n) }), rdb.WriterOptions{Version: r.Version(), Fork: h.Fork, Release: h.Release, WrittenAt: h.WrittenAt})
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
