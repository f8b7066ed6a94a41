// Package convert makes one stream of entries for a server out of any number
// of sources: selected, adjusted, without what has expired, with each key
// once, and fitted to a target.
package convert

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/duplicate"
	"github.com/rdbtool/rdbtool/internal/dataset/selection"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// ErrNoCommonTarget is returned for sources that no one server loads, if no target is given.
var ErrNoCommonTarget = fault.Data(errors.New("no one server loads all of these sources"))

// Options say what becomes of the entries.
type Options struct {
	Selection selection.Selection
	Adjustments
	KeepExpired bool
	// OnConflict needs sources that can be read again.
	OnConflict OnConflict
	// Target is the server to write for. Without one, the sources' version is kept.
	Target                               rdb.Target
	AllowLoss, StripModules, KeepModules bool
}

// Shape describes an output.
type Shape struct {
	// Commands is set if entries are spelled as commands.
	Commands bool
	// Log is set if commands may follow the entries, so that module commands can be kept.
	Log bool
}

// A Stream is the entries for one output.
type Stream struct {
	// Target is the server that they are for, and Header describes a snapshot of them.
	Target rdb.Target
	Header rdb.Header
	// Tally is that of the latest Run.
	Tally Tally

	data    []*source.Data
	options Options
	adapt   rdb.AdaptOptions
	modules *moduleWork // nil unless module commands are kept

	repeats duplicate.Repeats
	copies  map[shared]int
	// distinct is set once it is known that no key comes out twice.
	distinct bool
}

// New plans a stream. It reads nothing yet.
func New(data []*source.Data, options Options, shape Shape) (*Stream, error) {
	s := &Stream{data: slices.Clone(data), options: options}
	s.adapt = rdb.AdaptOptions{
		Target: options.Target, Commands: shape.Commands, StripModules: options.StripModules, KeepModules: options.KeepModules,
	}
	if err := s.chooseTarget(); err != nil {
		return nil, err
	}
	if err := s.planModuleWork(shape); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Stream) chooseTarget() error {
	first := s.data[0]
	s.Target, s.Header = first.Target, first.Header
	s.Header.InLog = false
	alike := true
	for _, d := range s.data {
		alike = alike && d.Target == first.Target && d.Header.Version == first.Header.Version
		if d.Header.WrittenAt.After(s.Header.WrittenAt) {
			s.Header.WrittenAt = d.Header.WrittenAt
		}
	}
	switch {
	case s.options.Target != rdb.Target{}:
		s.Target = s.options.Target
	case alike && first.Target.Loads(first.Header.Version):
		return nil
	default:
		// A source's own server comes first, so that its fork and release are kept.
		var candidates []rdb.Target
		for _, d := range s.data {
			candidates = append(candidates, d.Target)
		}
		slices.SortStableFunc(candidates, func(a, b rdb.Target) int {
			return slices.Index(rdb.Targets(), b) - slices.Index(rdb.Targets(), a)
		})
		i := slices.IndexFunc(candidates, s.loadsAll)
		if i < 0 {
			return ErrNoCommonTarget
		}
		s.Target, s.adapt.KeepModules = candidates[i], true
	}
	s.adapt.Target = s.Target
	if s.Header.Target() != s.Target || s.Header.Release == "" {
		s.Header.Release = s.Target.Release() + ".0"
	}
	s.Header.Version, s.Header.Fork = s.Target.Version(), s.Target.Fork()
	return nil
}

func (s *Stream) loadsAll(t rdb.Target) bool {
	return !slices.ContainsFunc(s.data, func(d *source.Data) bool { return !t.Loads(d.Target.Version()) })
}

// ShutsOut returns a Valkey that may have written the only source, if the version was a guess that it does not load.
func (s *Stream) ShutsOut() (rdb.Target, bool) {
	d := s.data[0]
	guessed := d.Kind == source.JSONLines || d.Replay != nil && d.Replay.Base == nil
	if !guessed || len(s.data) > 1 || s.options.Target != (rdb.Target{}) {
		return rdb.Target{}, false
	}
	targets := rdb.Targets()
	valkey := targets[len(targets)-1]
	return valkey, !valkey.Loads(s.Header.Version) && (d.Replay == nil || d.Replay.Refusal(valkey) == "")
}

// Rereadable reports whether the stream can be run more than once.
func (s *Stream) Rereadable() bool {
	return !slices.ContainsFunc(s.data, func(d *source.Data) bool { return !d.Rereadable() })
}

// Run sends the entries to sink. Damage, a repeated key or a loss may show only
// at the end, so what sink received counts only if Run succeeds.
func (s *Stream) Run(ctx context.Context, sink pipeline.Sink) (err error) {
	if s.options.OnConflict != "" && !s.distinct {
		if err := s.findConflicts(ctx); err != nil {
			return err
		}
		s.distinct = true
	}
	var finder *duplicate.Finder
	var names pipeline.Sink
	if !s.distinct {
		if finder, err = duplicate.NewFinder(!s.Rereadable()); err != nil {
			return err
		}
		defer finder.Close()
		names = finder
	}
	if s.Tally, err = s.pass(ctx, s.newMerger(), names, sink); err != nil {
		return err
	}
	if !s.distinct {
		if repeats, err := s.confirm(ctx, finder); err != nil {
			return err
		} else if len(repeats) > 0 {
			return s.blame(&duplicate.Error{Repeats: repeats})
		}
		s.distinct = true
	}
	if s.options.AllowLoss {
		return nil
	}
	if s.adapt.Commands && s.options.Target == (rdb.Target{}) {
		return s.Tally.Losses.Err("commands")
	}
	return s.Tally.Losses.Err(s.Target.String())
}

func (s *Stream) blame(err error) error {
	if len(s.data) == 1 {
		return fmt.Errorf("%q: %w", s.data[0].Path, err)
	}
	return err
}

// pass reads every source once. If names is set, it gets the entries before expiry is judged: a key
// that has expired still conflicts with an older one, which must not come back unnoticed.
func (s *Stream) pass(ctx context.Context, merge *merger, names, sink pipeline.Sink) (Tally, error) {
	var workers []*worker
	run := func(d *source.Data, options *Options) error {
		merge.nextSource()
		verify := !d.HasChecksum()
		return d.Run(ctx, pipeline.SinkFunc(func(turn *pipeline.Turn) pipeline.Worker {
			w := &worker{merge: merge, turn: turn, verify: verify, adapter: rdb.NewAdapter(s.adapt), out: sink.NewWorker(turn)}
			w.adjuster = adjuster{Options: options, now: d.Now, tally: &w.tally}
			if names != nil {
				w.names = names.NewWorker(turn)
			}
			workers = append(workers, w)
			return w
		}))
	}
	for _, d := range s.data {
		if err := run(d, &s.options); err != nil {
			return Tally{}, err
		}
	}
	if s.modules != nil {
		if err := run(s.modules.start, &Options{KeepExpired: true}); err != nil {
			return Tally{}, err
		}
	}
	var total Tally
	for _, w := range workers {
		w.tally.Losses = w.adapter.Losses()
		total.add(&w.tally)
	}
	return total, nil
}
