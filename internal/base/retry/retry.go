// Package retry has the parts of a loop that tries again.
package retry

import (
	"context"
	"time"
)

// Sleep reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// A Delay grows with each wait. The zero Delay is short.
type Delay struct{ last time.Duration }

// Wait reports false if ctx ends first.
func (d *Delay) Wait(ctx context.Context) bool {
	const shortest, longest = 50 * time.Millisecond, 5 * time.Second
	d.last = min(max(2*d.last, shortest), longest)
	return Sleep(ctx, d.last)
}

// A Streak is a run of tries.
type Streak struct{ last string }

// IsNews takes the result of a try, and reports whether it is a failure that differs from the one before.
func (s *Streak) IsNews(err error) bool {
	before := s.last
	s.last = ""
	if err != nil {
		s.last = err.Error()
	}
	return err != nil && s.last != before
}
