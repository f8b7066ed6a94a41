package migrate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/rdb"
)

// A single copy writes the real TTLs, unless one could run out before it ends. The source may renew that
// meanwhile, so then it holds them all, and applies the writes that have arrived by its end.

// longestCopy is more than any takes.
const longestCopy = 7 * 24 * time.Hour

// expiresBefore reports whether a key, or one of its fields, does.
func expiresBefore(e *rdb.Entry, moment int64, fields *selection.FieldEditor) (bool, error) {
	expires := e.HasExpiry && e.ExpiresAt < moment
	_, _, err := fields.Edit(e, func(time int64) (int64, selection.FieldFate) {
		expires = expires || time < moment
		return time, selection.FieldTimed
	})
	return expires, err
}

func (s *session) finishOnce(ctx context.Context, recordings []*recording, positions []replica.Position) error {
	if s.holdsTTLs {
		s.enter("applying the writes that came during the copy")
		for i := range s.feeds {
			if err := s.applyArrived(ctx, i, recordings[i], positions[i]); err != nil {
				return err
			}
		}
		if err := s.readExactExpiries(ctx); err != nil {
			return err
		}
		if err := s.releaseAll(ctx); err != nil {
			return err
		}
	}
	if err := cmp.Or(s.feeds[0].source.checkSlots(ctx), s.checkTarget(ctx, s.control)); err != nil {
		return err
	}
	return s.finish()
}

// applyArrived ends early at a write that cannot be repeated: the target then has the data of an earlier moment.
func (s *session) applyArrived(ctx context.Context, shard int, r *recording, from replica.Position) error {
	a, err := s.newApplier(ctx, shard, r, from)
	if err != nil {
		return err
	}
	defer a.target.close()
	defer a.releaseLibraries()
	_, end, _ := r.commands.bounds()
	switch err = a.read(ctx, end); {
	case errors.Is(err, io.EOF), fault.Has[*aof.TornError](err):
		return nil
	case !fault.Has[haltError](err) || errors.Is(err, ErrFlush):
		return err
	}
	if failure := a.completeBefore(); failure != nil || !a.done.Known() {
		return cmp.Or(failure, err)
	}
	s.report("the copy is of the moment before this: %v", err)
	return nil
}

// readExactExpiries replaces those that were worked out from the TTLs in a stream.
func (s *session) readExactExpiries(ctx context.Context) error {
	if !sendsTTLs(lineOf(s.sourceInfo[0])) {
		return nil
	}
	conns, err := s.connectSource(ctx)
	if err != nil {
		return err
	}
	defer conns.close()
	return s.onEachShard(ctx, conns, func(ctx context.Context, f *feed, c *conn, t *target) error {
		return s.countSource(ctx, f, c, t, newCensus(), true)
	}).Wait()
}
