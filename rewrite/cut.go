package rewrite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

// cutSearch looks for the first command that the options leave out.
type cutSearch struct {
	*walker
	options *Options

	// unit is the current command, or the MULTI of its transaction.
	unit  Place
	open  bool
	found *Place

	flushes     []Flush
	beforeFlush Place
	// suspect is the number of the first script that may flush, or 0.
	suspect int64
	// firstDated is the first command that has a timestamp.
	firstDated Place
	late       lateRun
}

// A lateRun is consecutive commands that a follower got late, and so could not date.
type lateRun struct {
	first, last int64
	from, to    int64 // Unix seconds
}

// take reports whether the command is late, and makes it the end of the run.
func (r *lateRun) take(logged *aof.Command) bool {
	if logged.NotBefore == 0 {
		return false
	}
	if r.first == 0 || logged.Number != r.last+1 || logged.NotBefore > r.to {
		r.first, r.from = logged.Number, logged.NotBefore
	}
	r.last, r.to = logged.Number, logged.Time
	return true
}

// finish extends the run to its end, and returns the refusal of a time inside it.
func (r lateRun) finish(ctx context.Context, log *aof.Log) error {
	for reader := log.Commands(); ctx.Err() == nil; {
		logged, err := reader.Next()
		if err != nil || logged.Number > r.last && (logged.NotBefore > r.to || !r.take(logged)) {
			break
		}
	}
	return &CutError{Reason: fmt.Sprintf("the follower was away from %s to %s, and got commands %d to %d only then, so it cannot say which of them ran by that time: give a command's number instead",
		formatTime(unixTime(r.from)), formatTime(unixTime(r.to)), r.first, r.last)}
}

var errInsideGap = errors.New("the time lies where commands were dated late")

func (access) FindTime(ctx context.Context, log *aof.Log, t time.Time) (int64, error) {
	options := &Options{Until: time.Unix(t.Unix()-1, 0)}
	w, err := newWalker(ctx, log, &Options{})
	if err != nil {
		return 0, err
	}
	s, last, err := w.search(ctx, options)
	if err != nil {
		return 0, err
	}
	if last >= log.FirstNumber() && s.firstDated.Number != log.FirstNumber() {
		if err := s.checkUntil(last); err != nil {
			return 0, err
		}
	}
	if s.found == nil {
		return last + 1, nil
	}
	return s.found.Number, nil
}

// search also returns the number of the last command that it has read.
func (w *walker) search(ctx context.Context, options *Options) (*cutSearch, int64, error) {
	s, last := &cutSearch{walker: w, options: options}, w.log.FirstNumber()-1
	_, err := w.walk(ctx, func(logged *aof.Command, command *keyspace.Command) error {
		last = logged.Number
		return s.visit(logged, command)
	})
	if errors.Is(err, errInsideGap) {
		err = s.late.finish(ctx, w.log)
	}
	return s, last, err
}

func (access) FindCut(ctx context.Context, log *aof.Log, options Options) (*Place, error) {
	w, err := newWalker(ctx, log, &options)
	if err != nil {
		return nil, err
	}
	return w.cut, nil
}

// findCut returns nil if the options keep the whole AOF. It reads no further than it must, so damage
// after a cut by time or number does no harm.
func (w *walker) findCut(ctx context.Context, options *Options) (*Place, error) {
	if first := w.log.FirstNumber(); options.Before > 0 && options.Before < first {
		return nil, &CutError{Reason: fmt.Sprintf("there is no command %d any more: the AOF begins with command %d", options.Before, first)}
	}
	s, last, err := w.search(ctx, options)
	if err != nil {
		return nil, err
	}
	if options.Before < 0 || s.found == nil && options.Before > last+1 {
		return nil, &CutError{Reason: fmt.Sprintf("there is no command %d: the AOF has %d", options.Before, last)}
	}
	if err := s.checkUntil(last); err != nil {
		return nil, err
	}
	switch n := len(s.flushes); {
	case !options.BeforeFlush:
		return s.found, nil
	case n == 0 && s.suspect > 0:
		return nil, &CutError{Reason: fmt.Sprintf("the AOF holds no flush command, but the script in command %d may flush: cut before its run by number", s.suspect)}
	case n == 0:
		return nil, &CutError{Reason: "the AOF holds no flush; if there was one, the AOF has been rewritten since and the data is gone from it"}
	case n > 1:
		return nil, &CutError{Reason: fmt.Sprintf("the AOF holds %d flushes: cut before one of them by its number", n), Flushes: s.flushes}
	}
	return &s.beforeFlush, nil
}

func (s *cutSearch) visit(logged *aof.Command, command *keyspace.Command) error {
	if !s.open {
		s.unit = s.place(logged)
	}
	s.open = logged.InTransaction && logged.Kind != aof.KindExec
	if logged.Time != 0 && s.firstDated.Number == 0 {
		s.firstDated = s.place(logged)
	}
	until, late := s.options.Until, s.late.take(logged)
	byNumber := s.options.Before > 0 && logged.Number >= s.options.Before
	if byNumber || !until.IsZero() && logged.Time != 0 && logged.Time > until.Unix() {
		if !byNumber && late && logged.NotBefore <= until.Unix() {
			return errInsideGap
		}
		s.found = &s.unit
		return errStop
	}
	if command != nil && command.Flushes(logged.Args) {
		s.flushes, s.beforeFlush = append(s.flushes, s.flush(logged, command)), s.unit
	}
	if s.suspect == 0 && command != nil && command.MentionsFlush(logged.Args) {
		s.suspect = logged.Number
	}
	return nil
}

// checkUntil refuses a time at which the AOF cannot show the data.
func (s *cutSearch) checkUntil(last int64) error {
	until, first := s.options.Until, s.firstDated
	if until.IsZero() {
		return nil
	}
	var baseTime time.Time
	if s.base != nil {
		baseTime = s.base.WrittenAt
	}
	// Only a dated base with nothing undated after it shows the time before the first timestamp.
	baseCovers := !baseTime.IsZero() && (last < s.log.FirstNumber() || first.Number == s.log.FirstNumber())
	switch {
	case !baseTime.IsZero() && baseTime.Unix() > until.Unix():
		return &CutError{Reason: fmt.Sprintf("the AOF's base was written at %s, and holds nothing of the time before: use an older AOF or RDB", formatTime(baseTime))}
	case baseCovers:
		return nil
	case first.Number == 0:
		return &CutError{Reason: "the AOF has no timestamps (the server's aof-timestamp-enabled was off): cut before a command's number instead"}
	case first.Time.Unix() > until.Unix():
		return &CutError{Reason: fmt.Sprintf("the AOF's timestamps begin at %s: for an earlier moment, cut before a command's number or use an older AOF", formatTime(first.Time))}
	}
	return nil
}
