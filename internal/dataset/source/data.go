package source

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// Data is the entries of a source, ready to be read.
type Data struct {
	*Source
	// Header has a version that holds the entries, the server that wrote them if
	// that is known, and the moment that they stand at.
	Header rdb.Header
	// Target is the server that wrote them, or the oldest that could have.
	Target rdb.Target
	// Replay is set for an AOF.
	Replay *rewrite.Result
	// Traits is set once a pass over an RDB has ended.
	Traits rdb.Traits
	// Now is the Unix millisecond against which expiry is judged. The caller sets it.
	Now int64

	start func(context.Context) (rdb.Source, error)
	// guessed is set while Target is that of the first of some JSON lines.
	guessed bool
	// parts has the data of each shard.
	parts []*Data
}

// Load makes the entries ready. For an AOF, that is the replay. With a cut, a follower's AOF becomes
// the part of its history that holds the cut.
func (s *Source) Load(ctx context.Context, options rewrite.Options) (*Data, error) {
	switch {
	case s.Shards != nil:
		return s.loadShards(ctx, options)
	case s.Kind == AOF:
		over, options, err := s.reach(ctx, options)
		if err != nil {
			return nil, err
		}
		s.AOF = over.AOF
		end := s.BeginReplay()
		result, err := rewrite.Replay(ctx, s.AOF, options)
		end()
		if err != nil {
			return nil, s.WithLine(err)
		}
		if !options.Until.IsZero() && result.Cut == nil && !s.IsFollowed() && !result.LastTime.IsZero() {
			s.events.Say(fmt.Sprintf("%q ends by that time; its last command is from %s.", s.Path, display.Time(result.LastTime)))
		}
		return s.Replayed(result), nil
	case !options.Until.IsZero() || options.Before != 0 || options.BeforeFlush:
		return nil, &Error{s.Path, fmt.Errorf("only an AOF can be read up to a time or a command, and its format is %v", s.Kind)}
	case s.Kind == JSONLines:
		return s.loadLines(ctx)
	}
	reader, err := s.startRDB()
	if err != nil {
		return nil, s.blame(err)
	}
	return s.With(reader.Header(), func(ctx context.Context) (rdb.Source, error) {
		r, err := s.pass(ctx)
		if err != nil {
			return nil, err
		}
		return rdb.NewReader(r)
	}), nil
}

// BeginReplay shows the progress of a replay of the AOF until end is called.
func (s *Source) BeginReplay() (end func()) {
	total := s.AOF.Size()
	if len(s.AOF.Parts) > 1 && s.AOF.HasRDB() {
		total += total - s.AOF.Parts[0].Size // the commands are read twice
	}
	return s.events.Begin("Replaying", total)
}

// With returns the source with other entries than its own, such as those that were salvaged from it.
func (s *Source) With(header rdb.Header, start func(context.Context) (rdb.Source, error)) *Data {
	return &Data{Source: s, Header: header, Target: header.Target(), start: start}
}

// WrittenAt returns when the source was written, by its own word or else by its date. It may be zero.
func (d *Data) WrittenAt() time.Time { return cmp.Or(d.Header.WrittenAt, d.ModTime) }

// HasChecksum reports whether a checksum is known to cover the stored values. That of a pipe, a
// compressed file or the start of a one-file AOF shows only when they have been read.
func (d *Data) HasChecksum() bool {
	file := d.stored
	switch {
	case d.Shards != nil:
		return false
	case d.Kind == JSONLines, d.Kind == AOF && !d.AOF.HasRDB():
		return true // no value is copied as it is stored
	case d.Kind == AOF:
		file = d.AOF.Parts[0].Open()
	case file == nil || d.storedAs != "":
		return false
	}
	tail, err := resp.Tail(file, resp.TrailerSize)
	// RDB 1 to 4 end in the end mark itself, and commands in a line end.
	return err == nil && resp.EndsLikeRDB(tail) && [8]byte(tail[1:]) != [8]byte{} && tail[8] != 0xff && tail[8] != '\n'
}

// Rereadable reports whether Run may be called more than once.
func (d *Data) Rereadable() bool { return d.AOF != nil || d.stored != nil || d.Shards != nil }

// ModuleWork returns the part of an AOF that only a server can replay, or nil.
func (d *Data) ModuleWork() *rewrite.ModuleWork {
	if d.Replay == nil {
		return nil
	}
	return d.Replay.ModuleWork
}

// WithoutModuleWork returns the data that does not depend on module commands.
func (d *Data) WithoutModuleWork() *Data {
	if d.parts != nil {
		rest, _ := d.Map(func(shard *Data) (*Data, error) { return shard.WithoutModuleWork(), nil })
		return rest
	}
	work := d.ModuleWork()
	if work == nil {
		return d
	}
	rest, replay := *d, *d.Replay
	replay.ModuleWork = nil
	rest.Replay, rest.start = &replay, func(context.Context) (rdb.Source, error) { return work.Rest() }
	return &rest
}

// DropModuleWork is WithoutModuleWork, and says what is lost.
func (d *Data) DropModuleWork() *Data {
	if work := d.ModuleWork(); work != nil {
		d.events.Say(fmt.Sprintf("Left out %s of %q: %v.", display.Count(int64(len(work.Keys)), "key"), d.Path, &rewrite.ModuleError{Work: work}))
	}
	return d.WithoutModuleWork()
}

// Entries starts a pass, for a reader that is no sink.
func (d *Data) Entries(ctx context.Context) (rdb.Source, error) { return d.start(ctx) }

// Run sends all the entries to sink.
func (d *Data) Run(ctx context.Context, sink pipeline.Sink) error {
	defer d.events.Begin("Reading", d.Size)()
	entries, err := d.start(ctx)
	if err == nil {
		err = pipeline.Run(ctx, entries, sink)
	}
	if reader, ok := entries.(*rdb.Reader); ok && err == nil {
		d.Traits = reader.Traits()
	}
	return d.blame(err)
}

// blame adds the path to an error about the data, unless that names a file already.
func (s *Source) blame(err error) error {
	if (fault.Has[*rdb.FormatError](err) || fault.Has[*jsonl.LineError](err) || fault.Has[*rdb.UnknownRecordError](err)) && namedFiles(err) == nil {
		return &Error{s.Path, err}
	}
	return err
}

// OfAOF returns a source of an AOF that the caller keeps open, such as the repaired form of the one at path.
func OfAOF(tree fsys.Tree, path string, log *aof.Log, events *events.Sink) *Source {
	meter(log, events)
	return &Source{Path: path, Tree: tree, Kind: AOF, Size: log.Size(), ModTime: log.Parts[len(log.Parts)-1].ModTime, AOF: log, events: events}
}

// OpenData opens a source and loads all of it. The caller closes the result.
func OpenData(ctx context.Context, path string, options Options) (*Data, error) {
	src, err := Open(ctx, path, options)
	if err != nil {
		return nil, err
	}
	data, err := src.Load(ctx, rewrite.Options{})
	if err != nil {
		src.Close()
	}
	return data, err
}

// Records returns a file in which each entry can be read again at its offset, or nil if the source is none.
// Dragonfly compresses runs of records.
func (d *Data) Records() *io.SectionReader {
	if d.Kind != RDB || d.storedAs != "" || d.Header.Fork == rdb.Dragonfly {
		return nil
	}
	return d.stored
}

var readers = private.Take[private.Readers[rdb.Reader]]()

// ForNames returns the data for a sink that reads no value, so that a compressed RDB needs no temporary file.
func (d *Data) ForNames() *Data {
	names := *d
	names.start = func(ctx context.Context) (rdb.Source, error) {
		entries, err := d.start(ctx)
		if r, ok := entries.(*rdb.Reader); ok && err == nil {
			readers.DropLarge(r, false)
		}
		return entries, err
	}
	return &names
}
