package migrate

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// resumesFrom returns an unknown position for a shard that must be copied.
func (s *session) resumesFrom(f *feed) replica.Position {
	if !s.state.exists() || s.Once || s.state[fieldReleased] != "" || s.state.evictedSince(s.evicted) {
		return replica.Position{}
	}
	return s.state.position(f.id(), s.incarnation)
}

func (s *session) hasPosition() bool {
	return slices.ContainsFunc(s.feeds, func(f *feed) bool { return s.resumesFrom(f).Known() })
}

// resumeCounting goes on with the count of writes that belongs to the positions, if there are any.
func (s *session) resumeCounting() error {
	if !s.hasPosition() {
		return nil
	}
	if err := s.resumeCount(); err != nil {
		return err
	}
	return s.notePositions(s.control, nil)
}

// suspendCount comes before a check of the data, which tries the target with writes that change nothing.
func (s *session) suspendCount() error {
	s.writes.isStored.Store(false)
	if !s.hasPosition() {
		return nil
	}
	return s.control.unsetState(fieldProcesses)
}

// countAgain comes after that check, whatever it has found: a refusal leaves the positions as they are.
func (s *session) countAgain(ctx context.Context) error {
	if !s.hasPosition() {
		return s.startCount()
	}
	if err := s.checkWriters(ctx, s.control); err != nil {
		return err
	}
	if err := s.startCount(); err != nil {
		return err
	}
	return s.notePositions(s.control, nil)
}

func (s *session) voidPositions() error {
	s.writes.isStored.Store(false)
	st, err := s.control.readState()
	return cmp.Or(err, s.control.unsetState(st.fields(positionPrefix)...))
}

// notePositions is for a moment at which no write is on its way. It notes the count of writes with them.
func (s *session) notePositions(t *target, positions map[*feed]replica.Position) error {
	s.writes.isStored.Store(false)
	withThis := s.writes.expected.Load() + 1
	pairs := []string{fieldWrites, strconv.FormatInt(withThis, 10), fieldProcesses, s.control.processes()}
	if s.writes.isShared.Load() {
		pairs = append(pairs, fieldShared, "true")
	}
	if s.writes.isUncounted.Load() {
		pairs = append(pairs, fieldUncounted, "true")
	}
	for f, at := range positions {
		text := at.String()
		if !s.provesPositions {
			text += " " + s.incarnation
		}
		pairs = append(pairs, positionPrefix+f.id(), text)
	}
	defer s.writes.isStored.Store(s.provesPositions)
	return t.setState(pairs...)
}

// noteStop gives a target that cannot prove positions those at which the appliers have ended.
func (s *session) noteStop() {
	var (
		reached = map[*feed]replica.Position{}
		through *target
	)
	for _, a := range s.appliers {
		if a.done.Known() {
			a.done.ID = a.feed.historyOf(a.recording)
			reached[a.feed], through = a.done, a.target
		}
	}
	if s.provesPositions || through == nil {
		return
	}
	if err := s.notePositions(through, reached); err != nil {
		s.report("cannot note the position on the target, so the next run will copy again: %v", err)
	}
}
