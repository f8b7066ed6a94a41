// Package convert makes one prepared stream of entries out of opened sources,
// and decides what becomes of the module commands of an AOF.
package convert

import (
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/rdb"
)

// Options say what becomes of the entries.
type Options = prepare.Options

// Shape describes an output.
type Shape struct {
	// Commands is set if entries are written as commands.
	Commands bool
	// AOF is set if commands may follow the entries, so that module commands can be kept.
	AOF bool
}

// A Stream is the entries for one output.
type Stream struct {
	*prepare.Stream

	data    []*source.Data
	options Options
	modules *moduleWork // nil unless module commands are kept
}

// New plans a stream. It reads no entries yet.
func New(data []*source.Data, options Options, shape Shape) (s *Stream, err error) {
	s = &Stream{options: options}
	for _, d := range data {
		s.data = append(s.data, d.Each()...)
	}
	if err := s.planModuleWork(shape); err != nil {
		return nil, err
	}
	var inputs []prepare.Input
	for _, d := range s.data {
		inputs = append(inputs, inputOf(d))
	}
	if s.Stream, err = prepare.New(inputs, options, shape.Commands); err != nil {
		return nil, err
	}
	if s.modules != nil {
		s.AppendUnchanged(inputOf(s.modules.start))
	}
	return s, nil
}

func inputOf(d *source.Data) prepare.Input {
	return prepare.Input{
		Name: d.Path, Header: d.Header, Target: d.Target, Now: d.Now,
		Rereadable: d.Rereadable(), HasChecksum: d.HasChecksum(), Unordered: d.Replay != nil, Run: d.Run,
	}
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
	return valkey, !valkey.Loads(s.Header.Version) && (d.Replay == nil || source.Replays.Refusal(&d.Replay.Summary, valkey) == "")
}
