// Package prepare makes one stream of entries for a server out of any number
// of sources: selected, adjusted, without what has expired, with each key
// once, and fitted to a target.
package prepare

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/duplicate"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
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

// An Input is one source of entries.
type Input struct {
	// Name is for errors, and may be empty.
	Name string
	// Header has a version that holds the entries, and Target is the server that wrote them, or could have.
	Header rdb.Header
	Target rdb.Target
	// Now is the Unix millisecond against which expiry is judged.
	Now int64
	// Rereadable is set if Run may be called more than once, and HasChecksum if a checksum covers the values.
	Rereadable, HasChecksum bool
	// Unordered is set if the order of the keys depends on the machine, and so must decide no conflict.
	Unordered bool
	Run       func(context.Context, pipeline.Sink) error
}

// A Stream is the entries for one output.
type Stream struct {
	// Target is the server that they are for, and Header describes an RDB of them.
	Target rdb.Target
	Header rdb.Header
	// Tally is that of the latest Run.
	Tally Tally

	inputs, unchanged []Input
	options           Options
	adapt             rdb.AdaptOptions

	// overruled has for each input the keys that lose a conflict.
	overruled []*pipeline.Marks
	copies    map[shared]int
	// distinct is set once it is known that no key comes out twice.
	distinct bool
}

// New plans a stream for an output of commands, or else an RDB. It reads nothing yet.
func New(inputs []Input, options Options, commands bool) (*Stream, error) {
	s := &Stream{inputs: inputs, options: options}
	s.adapt = rdb.AdaptOptions{
		Target: options.Target, Commands: commands, StripModules: options.StripModules, KeepModules: options.KeepModules,
	}
	return s, s.chooseTarget()
}

// AppendUnchanged adds entries that follow the others, and are not selected, adjusted or expired.
func (s *Stream) AppendUnchanged(in Input) { s.unchanged = append(s.unchanged, in) }

func (s *Stream) chooseTarget() error {
	first := s.inputs[0]
	s.Target, s.Header = first.Target, first.Header
	s.Header.InAOF = false
	alike := true
	for _, d := range s.inputs {
		alike = alike && d.Header.Fork != rdb.Dragonfly && d.Target == first.Target && d.Header.Version == first.Header.Version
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
		for _, d := range s.inputs {
			candidates = append(candidates, d.Target)
		}
		slices.SortStableFunc(candidates, func(a, b rdb.Target) int { return cmp.Compare(release.Of(b), release.Of(a)) })
		i := slices.IndexFunc(candidates, s.loadsAll)
		if i < 0 {
			return ErrNoCommonTarget
		}
		s.Target, s.adapt.KeepModules = candidates[i], true
	}
	s.adapt.Target = s.Target
	if s.Header.Target() != s.Target || s.Header.Release == "" || s.Header.Fork == rdb.Dragonfly {
		s.Header.Release = s.Target.Release() + ".0"
	}
	s.Header.Version, s.Header.Fork = s.Target.Version(), s.Target.Fork()
	return nil
}

func (s *Stream) loadsAll(t rdb.Target) bool {
	return !slices.ContainsFunc(s.inputs, func(d Input) bool { return !t.Loads(d.Target.Version()) })
}

// Rereadable reports whether the stream can be run more than once.
func (s *Stream) Rereadable() bool {
	return !slices.ContainsFunc(s.inputs, func(d Input) bool { return !d.Rereadable })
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
	var names nameSink
	if !s.distinct {
		finder = duplicate.NewFinder(!s.Rereadable())
		defer finder.Close()
		names = forAllInputs(finder)
	}
	if s.Tally, err = s.pass(ctx, s.newMerger(), names, sink); err != nil {
		return err
	}
	if !s.distinct {
		if repeats, err := s.confirm(ctx, finder); err != nil {
			return err
		} else if repeats != nil {
			return s.blame(repeats)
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

func (s *Stream) confirm(ctx context.Context, finder *duplicate.Finder) (repeats *duplicate.Error, err error) {
	return finder.Repeats(ctx, func(sink pipeline.Sink) error {
		_, err := s.pass(ctx, s.newMerger(), forAllInputs(sink), nil)
		return err
	})
}

// A nameSink is a sink that is told which input a worker is for, and which worker feeds it.
type nameSink func(input int, from *worker) pipeline.Worker

func forAllInputs(sink pipeline.Sink) nameSink {
	return func(_ int, from *worker) pipeline.Worker { return sink.NewWorker(from.turn) }
}

func (s *Stream) blame(err error) error {
	if len(s.inputs) == 1 && s.inputs[0].Name != "" {
		return fault.InFile(s.inputs[0].Name, err)
	}
	return err
}

// pass reads every source once. If names is set, it gets the entries before expiry is judged: a key
// that has expired still conflicts with an older one, which must not come back unnoticed. Without a sink, they go no further.
func (s *Stream) pass(ctx context.Context, merge *merger, names nameSink, sink pipeline.Sink) (Tally, error) {
	var total Tally
	for i, d := range slices.Concat(s.inputs, s.unchanged) {
		options := &s.options
		if i >= len(s.inputs) {
			options = &Options{KeepExpired: true}
		}
		var workers []*worker
		merge.nextSource()
		err := d.Run(ctx, pipeline.SinkFunc(func(turn *pipeline.Turn) pipeline.Worker {
			w := &worker{merge: merge, turn: turn, verify: !d.HasChecksum, adapter: rdb.NewAdapter(s.adapt)}
			w.adjuster = adjuster{Options: options, now: d.Now, tally: &w.tally}
			if s.adapt.Target != (rdb.Target{}) {
				w.target = &s.adapt.Target
			}
			w.dropsEmptySearchData = w.target != nil || s.adapt.Commands || len(s.inputs) > 1
			if s.overruled != nil {
				w.overruled = s.overruled[i]
			}
			if sink != nil {
				w.out = sink.NewWorker(turn)
			}
			if names != nil {
				w.names = names(i, w)
			}
			workers = append(workers, w)
			return w
		}))
		var proofs uint64
		for _, w := range workers {
			w.tally.Losses.Merge(w.adapter.Losses())
			total.add(&w.tally)
			proofs += w.proofs
		}
		if err == nil && s.overruled != nil {
			err = s.overruled[i].Verify(proofs)
		}
		if err != nil {
			return Tally{}, err
		}
	}
	return total, nil
}
