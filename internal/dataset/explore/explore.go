// Package explore holds a source open while a person looks around in it: at its keys, at the commands
// of an AOF, and at the data as it was before any of those.
package explore

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/index"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// Options say how a source is opened and read.
type Options struct {
	Open func(context.Context, *events.Sink) (*source.Source, error)
	// Load makes the entries ready. It is given Replay, with a cut or keys added.
	Load   func(context.Context, *source.Source, rewrite.Options) (*source.Data, error)
	Replay rewrite.Options
	// Show sends the selected entries to a sink. ChangesValues is set if it may leave out parts of them.
	Show          func(context.Context, *source.Data, pipeline.Sink) error
	ChangesValues bool
	Prefixes      prefix.Rules
}

// A Session is safe for concurrent use.
type Session struct {
	options Options
	events  *events.Sink

	// turn is held by whoever opens or reads the source.
	turn  chan struct{}
	src   *source.Source
	views []*View

	keepsNotes atomic.Bool
	notesMutex sync.Mutex
	notes      []string
}

// NewSession returns a session that must be opened, and closed.
func NewSession(options Options, progress *events.Sink) *Session {
	s := &Session{options: options, turn: make(chan struct{}, 1)}
	s.keepsNotes.Store(true)
	s.events = &events.Sink{OnStep: progress.Begin, OnAdvance: progress.Advance, OnNote: func(note string) {
		s.notesMutex.Lock()
		defer s.notesMutex.Unlock()
		if s.keepsNotes.Load() {
			s.notes = append(s.notes, note)
		}
	}}
	return s
}

// Notes returns what was said about the source when it was first read.
func (s *Session) Notes() []string {
	s.notesMutex.Lock()
	defer s.notesMutex.Unlock()
	return slices.Clip(s.notes)
}

func (s *Session) inTurn(ctx context.Context, work func() error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Open opens the source unless it is open. It stays tied to ctx.
func (s *Session) Open(ctx context.Context) error {
	return s.inTurn(ctx, func() (err error) {
		if s.src == nil {
			s.src, err = s.options.Open(ctx, s.events)
		}
		return err
	})
}

// Close releases the source and all views, once nothing uses them.
func (s *Session) Close() {
	for _, view := range s.views {
		view.Close()
	}
	if s.src != nil {
		s.src.Close()
	}
}

// A View is the data at one moment.
type View struct {
	*index.Index
	// Description names the format and the server, as in "RDB, redis 8.8.0".
	Description string
	// Now is the Unix millisecond against which expiry is judged.
	Now     int64
	IsAOF   bool
	Flushes int

	// The view does not hold the source's Data, so that the keys of a replay do not stay in memory.
	name   string
	header rdb.Header
	target rdb.Target
	files  []string
}

// Read indexes the data as it was before a command, or with nil as it is. It calls begin with the view, and then fills that.
func (s *Session) Read(ctx context.Context, before *Command, begin func(*View)) error {
	return s.inTurn(ctx, func() error {
		defer s.keepsNotes.Store(false)
		data, err := s.load(ctx, before, nil)
		if err != nil {
			return err
		}
		options := index.Options{Version: data.Header.Version, Target: data.Target, Prefixes: s.options.Prefixes}
		if !s.options.ChangesValues {
			options.RDB = data.Records()
		}
		view := &View{Description: data.Kind.String(), Now: data.Now, IsAOF: data.Kind == source.AOF, files: s.src.Files()}
		if view.name, view.header, view.target = data.Path, data.Header, data.Target; view.header.Release != "" {
			view.Description += fmt.Sprintf(", %v %s", view.header.Fork, view.header.Release)
		}
		for _, shard := range data.Each() {
			if shard.Replay != nil {
				view.Flushes += len(shard.Replay.Flushes)
			}
		}
		if view.Index, err = index.New(options); err != nil {
			return err
		}
		s.views = append(s.views, view)
		begin(view)
		return s.options.Show(ctx, data, view)
	})
}

func (s *Session) load(ctx context.Context, before *Command, keys [][]byte) (*source.Data, error) {
	src, options := s.src, s.options.Replay
	if before != nil {
		src = before.src
		options.Before, options.BeforeFlush, options.Keys = before.Number, false, keys
	}
	// A cut turns a follower's AOF into a part of its history.
	if log := src.AOF; log != nil {
		defer func() { src.AOF = log }()
	}
	return s.options.Load(ctx, src, options)
}
