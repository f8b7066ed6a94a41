package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// finishWithoutSource makes the target ready with what it has.
func (r *run) finishWithoutSource(ctx context.Context) error {
	s, err := r.openSession(ctx)
	if err != nil {
		return err
	}
	defer s.control.close()
	if !s.state.exists() {
		return fault.Data(errors.New("the target holds no unfinished sync"))
	}
	isUnproven := func(shard string) bool { return !s.state.position(shard, s.incarnation).Known() }
	switch {
	case s.AllowUnproven:
	case s.state.evictedSince(s.evicted):
		return fmt.Errorf("%w: it has evicted keys", ErrUnproven)
	case slices.ContainsFunc(strings.Fields(s.state[fieldShards]), isUnproven):
		return fmt.Errorf("%w: the sync ended during a copy or a transaction, or could not note its position", ErrUnproven)
	}
	if !s.AllowUnproven {
		err := s.resumeCount()
		if err == nil && s.writes.isShared.Load() {
			err = ErrOtherWriter
		}
		if err != nil {
			return fmt.Errorf("%w: %v", ErrUnproven, err) //nolint:errorlint // the advice for that would not fit
		}
	}
	s.result.Fence = parseFence(s.state[fieldFence])
	if err := s.releaseAll(ctx); err != nil {
		return err
	}
	return s.finish()
}

// releaseAll gives the target's keys their real TTLs, with nothing to compare them to.
func (s *session) releaseAll(ctx context.Context) error {
	s.enter("setting the real TTLs")
	if err := s.control.setState(fieldReleased, "true"); err != nil {
		return err
	}
	counted, err := s.countOwn(ctx, s.control, everything, true)
	if err == nil {
		_, s.result.Keys = counted.outlasting(time.Now())
	}
	return err
}
