package rewrite

import (
	"context"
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
}

// FindCut returns the first command that the options leave out of a log, or nil if they keep it all.
func FindCut(ctx context.Context, log *aof.Log, options Options) (*Place, error) {
	w, err := newWalker(ctx, log, &options)
	if err != nil {
		return nil, err
	}
	return w.cut, nil
}

// findCut returns nil if the options keep the whole log. It reads no further than it must, so damage
// after a cut by time or number does no harm.
func (w *walker) findCut(ctx context.Context, options *Options) (*Place, error) {
	s := &cutSearch{walker: w, options: options}
	var last int64
	_, err := w.walk(ctx, func(logged *aof.Command, command *keyspace.Command) error {
		last = logged.Number
		return s.visit(logged, command)
	})
	if err != nil {
		return nil, err
	}
	if options.Before < 0 || s.found == nil && options.Before > last+1 {
		return nil, &CutError{Reason: fmt.Sprintf("there is no command %d: the log has %d", options.Before, last)}
	}
	if err := s.checkUntil(last); err != nil {
		return nil, err
	}
	switch n := len(s.flushes); {
	case !options.BeforeFlush:
		return s.found, nil
	case n == 0 && s.suspect > 0:
		return nil, &CutError{Reason: fmt.Sprintf("the log holds no flush command, but the script in command %d may flush: cut before its run by number", s.suspect)}
	case n == 0:
		return nil, &CutError{Reason: "the log holds no flush; if there was one, the log has been rewritten since and the data is gone from it"}
	case n > 1:
		return nil, &CutError{Reason: fmt.Sprintf("the log holds %d flushes: cut before one of them by its number", n), Flushes: s.flushes}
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
	until := s.options.Until
	if logged.Number == s.options.Before || !until.IsZero() && logged.Time != 0 && logged.Time > until.Unix() {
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

// checkUntil refuses a time at which the log cannot show the data.
func (s *cutSearch) checkUntil(commands int64) error {
	until, first := s.options.Until, s.firstDated
	if until.IsZero() {
		return nil
	}
	var baseTime time.Time
	if s.base != nil {
		baseTime = s.base.WrittenAt
	}
	// Only a dated base with nothing undated after it shows the time before the first timestamp.
	baseCovers := !baseTime.IsZero() && (commands == 0 || first.Number == 1)
	switch {
	case !baseTime.IsZero() && baseTime.Unix() > until.Unix():
		return &CutError{Reason: fmt.Sprintf("the log's base was written at %s, and holds nothing of the time before: use an older log or snapshot", formatTime(baseTime))}
	case baseCovers:
		return nil
	case first.Number == 0:
		return &CutError{Reason: "the log has no timestamps (the server's aof-timestamp-enabled was off): cut before a command's number instead"}
	case first.Time.Unix() > until.Unix():
		return &CutError{Reason: fmt.Sprintf("the log's timestamps begin at %s: for an earlier moment, cut before a command's number or use an older log", formatTime(first.Time))}
	}
	return nil
}
