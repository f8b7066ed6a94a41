package source

import (
	"context"
	"errors"
	"io"

	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/rdb"
)

// JSON lines name no version, and one more pass finds the oldest that holds them. Work that can
// be done again is spared that pass: it goes by the first lines, and fails if the rest disagree.

func (s *Source) loadLines(ctx context.Context) (*Data, error) {
	if s.mayGuess {
		return s.surveyLines(ctx, jsonl.SurveyStart)
	}
	return s.surveyLines(ctx, surveyAll)
}

func surveyAll(r io.Reader) (jsonl.Guess, error) {
	target, err := jsonl.Survey(r)
	return jsonl.Guess{Target: target, IsSure: true}, err
}

func (s *Source) surveyLines(ctx context.Context, survey func(io.Reader) (jsonl.Guess, error)) (*Data, error) {
	defer s.events.Begin("Reading", s.Size)()
	r, err := s.pass(ctx)
	if err != nil {
		return nil, err
	}
	guess, err := survey(interruptible{ctx, r})
	if unfinished, ok := r.(*stream); ok {
		_ = unfinished.Close() // it only ends the reading ahead
	}
	if err != nil {
		return nil, s.blame(err)
	}
	d := s.With(rdb.Header{Version: guess.Target.Version(), Fork: guess.Target.Fork()}, func(ctx context.Context) (rdb.Source, error) {
		r, err := s.pass(ctx)
		if err != nil {
			return nil, err
		}
		return guess.NewReader(r), nil
	})
	d.Target, d.guessed = guess.Target, !guess.IsSure
	return d, nil
}

// Reconsider follows a failure of work on data that was opened with [Options.MayGuess]. It reads
// all the lines, and returns the error to report, or nil if the work is to be done again on d.
func (d *Data) Reconsider(ctx context.Context, failure error) error {
	if !d.guessed || ctx.Err() != nil {
		return failure
	}
	sure, err := d.surveyLines(ctx, surveyAll)
	if err != nil {
		return err
	}
	if sure.Target == d.Target && !errors.Is(failure, jsonl.ErrWrongGuess) {
		return failure
	}
	sure.Now = d.Now
	*d = *sure
	return nil
}
