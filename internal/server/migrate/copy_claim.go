package migrate

import (
	"context"
	"io"

	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
)

// claimKeys marks the keys of a copy as the sync's own, before any is written.
func (c *copying) claimKeys(ctx context.Context) error {
	if c.hasLedger {
		return c.readAll(ctx, c.claimAll())
	}
	// The target was empty just before the first copy, but may have got keys of its own before a later one.
	if c.state.exists() && c.OnConflict != restore.Replace {
		if err := c.readAll(ctx, c.checkAllFree()); err != nil {
			return err
		}
	}
	return c.noteGathered(ctx)
}

func (c *copying) readAll(ctx context.Context, sink pipeline.Sink) error {
	for _, shard := range c.shards {
		if err := c.read(ctx, shard, sink); err != nil {
			return err
		}
	}
	return nil
}

// claimAll enters every key in the ledger, and finds those that are to be skipped.
func (c *copying) claimAll() pipeline.Sink {
	type worker struct {
		claims  []claim
		scratch []byte
	}
	return pipeline.EachKey(func(w *worker, e *rdb.Entry) error {
		w.claims = append(w.claims, claim{key{c.Adjustments.DB(e.DB), string(c.Adjustments.Name(&w.scratch, e.Key))}, originOf(e.DB, e.Key)})
		return nil
	}, func(w *worker) error {
		skipped, err := c.claim(c.control, w.claims, true)
		for i := 0; i < len(skipped) && err == nil; i++ {
			err = c.skipped.load(hashOf(skipped[i].db, []byte(skipped[i].name)))
		}
		c.skippedKeys += int64(len(skipped))
		w.claims = w.claims[:0]
		return err
	})
}

func (c *copying) checkAllFree() pipeline.Sink {
	return pipeline.EachKey(func(keys *[]key, e *rdb.Entry) error {
		*keys = append(*keys, key{e.DB, string(e.Key)})
		return nil
	}, func(keys *[]key) error {
		err := c.makeWay(c.control, *keys)
		*keys = (*keys)[:0]
		return err
	})
}

// gatherNames takes only keys. It is a part of the check, which saves a pass while the target waits.
func (c *copying) gatherNames() pipeline.Sink {
	return pipeline.SinkFunc(func(*pipeline.Turn) pipeline.Worker {
		names := make(newNames, len(c.gathered))
		return pipeline.Funcs{
			OnPut: func(e *rdb.Entry) error {
				names.add(c.control.ShardOf(e.Key), hashOf(e.DB, e.Key))
				return nil
			},
			OnCommit: func() error {
				for shard, hashes := range names {
					if _, err := c.gathered[shard].Write(hashes); err != nil {
						return err
					}
					names[shard] = hashes[:0]
				}
				return nil
			},
		}
	})
}

func (c *copying) noteGathered(ctx context.Context) error {
	gathered, names, page := c.gathered, make(newNames, len(c.gathered)), make([]byte, 8*chunkNames*hashSize)
	c.gathered = nil
	for shard := range gathered {
		hashes := &spoolReader{ctx: ctx, spool: &gathered[shard]}
		for _, left, _ := hashes.spool.bounds(); left > 0; left -= int64(len(page)) {
			names[shard] = page[:min(left, int64(len(page)))]
			if _, err := io.ReadFull(hashes, names[shard]); err != nil {
				return err
			}
			if err := c.control.noteNames(names); err != nil {
				return err
			}
		}
	}
	return nil
}
