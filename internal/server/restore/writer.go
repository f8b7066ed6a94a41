package restore

import (
	"bytes"
	"context"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	// A group of strings saves the server the work that it does for each command.
	maxGroupKeys  = 128
	maxGroupBytes = 16 << 10
)

func groupCommand(options Options) string {
	if options.OnConflict == Replace {
		return "MSET"
	}
	return "MSETNX"
}

// A writer is one worker of the second pass.
type writer struct {
	*writing
	ctx     context.Context
	outbox  outbox
	adapter *rdb.Adapter
	plain   plainWriter
	scratch []byte
	// group holds the keys and values of strings that wait for one command, all of groupDB.
	group     []byte
	groupKeys int
	groupDB   int
	// What the outbox and the group hold, for the rate.
	heldKeys, heldBytes int
}

func (w *writing) newWriter(ctx context.Context, turn *pipeline.Turn) *writer {
	paced := func(sh *shard, db int, b *batch) error {
		if err := w.pacer.wait(ctx, b.keys, len(b.wire)); err != nil {
			return err
		}
		return w.send(sh, db, b)
	}
	adapter := rdb.NewAdapter(rdb.AdaptOptions{Target: w.server.Target, KeepModules: true})
	return &writer{writing: w, ctx: ctx, outbox: w.server.newOutbox(turn, paced), adapter: adapter, plain: plainWriter{target: w.server.Target}}
}

func (w *writer) Put(e *rdb.Entry) (err error) {
	if e.Kind != rdb.KindKey {
		return nil
	}
	i := w.server.layout.ShardOf(e.Key)
	sh := w.server.shards[i]
	if e.HasExpiry && e.Expired(sh.now()) {
		w.tally.expired.Add(1)
		return nil
	}
	switch sh.wayOf(e, w.server.Target) {
	case inPieces:
		if err := w.Commit(); err != nil {
			return err
		}
		return w.sendPieces(w.ctx, sh, e)
	case inTransaction:
		err = w.sendTransaction(i, e)
	case byRestore:
		err = w.restore(i, e)
	case bySet:
		err = w.set(i, e)
	}
	if err != nil {
		return err
	}
	w.heldKeys++
	if w.heldBytes += len(e.Key) + len(w.scratch); w.options.Rate.fillsStep(w.heldKeys, w.heldBytes) {
		return w.Commit()
	}
	return nil
}

func (w *writer) restore(shard int, e *rdb.Entry) error {
	if keep, err := w.adapter.Adapt(e); err != nil || !keep {
		return err
	}
	b, err := w.outbox.batchFor(shard, e.DB)
	if err != nil {
		return err
	}
	if w.scratch, err = rdb.AppendDump(w.scratch[:0], e, w.server.Target.Version()); err != nil {
		return err
	}
	args, expiresAt := 4, int64(0)
	if e.HasExpiry {
		args, expiresAt = args+1, e.ExpiresAt
	}
	if w.options.OnConflict == Replace {
		args++
	}
	b.begin(args, e.Key, "RESTORE")
	b.wire = aof.AppendArg(aof.AppendInt(b.wire, expiresAt), w.scratch)
	if e.HasExpiry {
		b.word("ABSTTL")
	}
	if w.options.OnConflict == Replace {
		b.word("REPLACE")
	}
	return nil
}

func (w *writer) set(shard int, e *rdb.Entry) (err error) {
	if w.scratch, err = e.Value.AppendString(w.scratch[:0]); err != nil {
		return err
	}
	// One existing key fails a whole MSETNX, so groups are a waste where such keys are known.
	likelyFree := w.existing == 0 || w.options.OnConflict == Replace
	if !e.HasExpiry && likelyFree && w.server.shards[shard].takesGroups {
		return w.addToGroup(e)
	}
	b, err := w.outbox.batchFor(shard, e.DB)
	if err == nil {
		b.set(e, w.scratch, w.options)
	}
	return err
}

// set adds a SET for the name and expiry time of e.
func (b *batch) set(e *rdb.Entry, value []byte, options Options) {
	args := 3
	if e.HasExpiry {
		args += 2
	}
	if options.OnConflict != Replace {
		args++
	}
	b.begin(args, e.Key, "SET")
	b.wire = aof.AppendArg(b.wire, value)
	if e.HasExpiry {
		b.word("PXAT")
		b.wire = aof.AppendInt(b.wire, e.ExpiresAt)
	}
	if options.OnConflict != Replace {
		b.word("NX")
	}
}

func (w *writer) addToGroup(e *rdb.Entry) error {
	if e.DB != w.groupDB || w.groupKeys == maxGroupKeys || len(w.group)+len(w.scratch) > maxGroupBytes {
		if err := w.endGroup(); err != nil {
			return err
		}
	}
	w.group = aof.AppendArg(aof.AppendArg(w.group, e.Key), w.scratch)
	w.groupKeys, w.groupDB = w.groupKeys+1, e.DB
	return nil
}

func (w *writer) endGroup() error {
	if w.groupKeys == 0 {
		return nil
	}
	b, err := w.outbox.batchFor(0, w.groupDB) // no cluster takes groups
	if err != nil {
		return err
	}
	start := len(b.wire)
	b.wire = append(aof.AppendArg(aof.AppendHeader(b.wire, 1+2*w.groupKeys), groupCommand(w.options)), w.group...)
	b.commands = append(b.commands, command{group: span{start, len(b.wire)}, keys: w.groupKeys})
	b.keys += w.groupKeys
	w.group, w.groupKeys = w.group[:0], 0
	return nil
}

// singly returns a SET for each key and value of a group.
func singly(group []byte, options Options) *batch {
	b, scan := newBatch(), resp.New(bytes.NewReader(group))
	_ = scan.Next() // endGroup wrote it
	for pair := range slices.Chunk(scan.Args[1:], 2) {
		b.set(&rdb.Entry{Key: pair[0]}, pair[1], options)
	}
	return b
}

func (w *writer) Commit() error {
	if err := w.endGroup(); err != nil {
		return err
	}
	if err := w.outbox.flush(); err != nil {
		return err
	}
	w.heldKeys, w.heldBytes = 0, 0
	return w.sendAgain()
}
