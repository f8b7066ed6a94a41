package source

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A History is all the commands that a source reaches, the oldest first. They are numbered
// throughout. Any AOF but a follower's is one stretch of one generation.
type History []Stretch

// A Stretch is consecutive generations with only rewrites between them, so that no write is missing.
type Stretch struct {
	// Generations has at least one, the oldest first.
	Generations []Generation
	Ended       Break
}

// A Generation is one AOF of a history.
type Generation = generation.Generation

// A Break says why the writes after a stretch are not known.
type Break uint8

// The breaks.
const (
	// NoBreak is that of the last stretch, which ends in the source's own AOF.
	NoBreak Break = iota
	FullSync
	MissingGeneration
)

func (b Break) String() string { return [...]string{"", "a full sync", "a missing generation"}[b] }

// First returns the number of the stretch's first command.
func (s Stretch) First() int64 { return s.Generations[0].First }

// Last returns the number of its last command, or First()-1 if it has none.
func (s Stretch) Last() int64 { return s.Newest().Last }

// Newest returns the generation that it ends in.
func (s Stretch) Newest() Generation { return s.Generations[len(s.Generations)-1] }

// From returns its end, from the generation with this index on.
func (s Stretch) From(index int) Stretch { return Stretch{s.Generations[index:], s.Ended} }

// History lists the history of an AOF. It counts the commands of the present one, and replays nothing.
func (s *Source) History(ctx context.Context) (History, error) {
	h, err := s.history(ctx)
	if err != nil {
		return nil, err
	}
	own := h[len(h)-1].Generations
	return h, own[len(own)-1].Count(ctx, s.AOF)
}

// history is History without the number of the very last command.
func (s *Source) history(ctx context.Context) (History, error) {
	if !s.IsFollowed() {
		err := s.number(ctx)
		own := generation.At(s.Tree, s.Path)
		own.First = s.AOF.FirstNumber()
		return History{{Generations: []Generation{own}}}, err
	}
	list, err := generation.Number(ctx, s.Tree, s.AOF)
	if err != nil {
		return nil, err
	}
	s.AOF.Parts[0].First = list[len(list)-1].First
	var h History
	for start, i := 0, 0; i < len(list); i++ {
		ended := MissingGeneration
		switch {
		case i == len(list)-1:
			ended = NoBreak
		case list[i].LeadsTo(&list[i+1]):
			continue
		case list[i].Cause == generation.EndedBySync:
			ended = FullSync
		}
		h, start = append(h, Stretch{list[start : i+1], ended}), i+1
	}
	return h, nil
}

// Over returns the source with a stretch of its history as its Log: the oldest base, then every incr
// file, with the history's numbers. Closing s closes it.
func (s *Source) Over(stretch Stretch) (*Source, error) {
	logs := make([]*aof.Log, len(stretch.Generations))
	for i, g := range stretch.Generations {
		logs[i] = s.AOF
		if g.End.IsZero() {
			continue
		}
		log, err := aof.OpenFS(s.Tree, g.Path)
		if err != nil {
			return nil, err
		}
		meter(log, s.events)
		log.Parts[0].First, logs[i], s.closers = g.First, log, append(s.closers, log)
	}
	over := *s
	over.AOF, over.closers = join(logs), nil
	over.AOF.ManifestPath, over.Size = s.AOF.ManifestPath, over.AOF.Size()
	return &over, nil
}

// FollowerDir returns the follower's directory if the source is one of its old generations, under any name.
func (s *Source) FollowerDir() (dir string, ok bool) {
	if s.AOF == nil || s.AOF.ManifestPath == "" {
		return "", false
	}
	own, err := fsys.Resolve(s.Tree, fsys.Dir(s.AOF.ManifestPath))
	parent, _ := filepath.Abs(fsys.Join(own, ".."))
	if err != nil || filepath.Base(parent) != generation.Dir {
		return "", false
	}
	dir = fsys.Join(own, "..", "..")
	return dir, holdsAOF(s.Tree, dir)
}

// IsFollowed reports whether the source is the present AOF of a follower.
func (s *Source) IsFollowed() bool { return s.AOF != nil && generation.IsPresent(s.Tree, s.AOF) }

// useRecordedNumbers gives the commands their numbers in a follower's history, if those are on record.
func (s *Source) useRecordedNumbers() Generation {
	own, _ := generation.Of(s.Tree, s.AOF) // a failure to read shows in the next pass
	s.AOF.Parts[0].First = own.First
	return own
}

// number is useRecordedNumbers, and counts the older generations if a follower has left no record.
func (s *Source) number(ctx context.Context) error {
	if s.AOF.Parts[0].First > 0 || s.AOF.ManifestPath == "" {
		return nil
	}
	own, present := s.useRecordedNumbers(), s.AOF
	dir, isOld := s.FollowerDir()
	if own.Recorded || !isOld && !s.IsFollowed() {
		return nil
	}
	if isOld {
		var err error
		if present, err = aof.OpenFS(s.Tree, dir); err != nil {
			return nil //nolint:nilerr // a generation is also readable alone
		}
		defer func() { _ = present.Close() }()
	}
	list, err := generation.Number(ctx, s.Tree, present)
	if i := slices.IndexFunc(list, func(g Generation) bool { return g.Base == own.Base }); i >= 0 {
		s.AOF.Parts[0].First = list[i].First
	}
	return err
}

// FromCommand returns the end of a stretch, from the generation that holds a command on. It is a
// [*rewrite.CutError] if that generation has been removed.
func (h History) FromCommand(number int64) (Stretch, error) {
	i, from := h.lastThat(func(g Generation) bool { return g.First <= number })
	switch {
	case i < 0:
		return from, cutErrorf("command %d has been removed with its generation: the history begins with command %d", number, h[0].First())
	case from.Ended != NoBreak && number > from.Last()+1:
		return from, cutErrorf("command %d has been removed with its generation: the history stops after command %d, and goes on with %d", number, from.Last(), h[i+1].First())
	}
	return from, nil
}

// FromTime returns the end of a stretch, from the last generation whose base is of the second of t or
// earlier. For an earlier time than any it returns the oldest stretch. A time between two stretches is
// a [*rewrite.CutError]; for one when the follower was away inside a stretch, see FindTime of [Replays].
func (h History) FromTime(t time.Time) (Stretch, error) {
	i, from := h.lastThat(func(g Generation) bool { return g.Start.Unix() <= t.Unix() })
	if i < 0 {
		return h[0], nil
	}
	if from.Ended == NoBreak {
		return from, nil
	}
	last, next := from.Newest(), h[i+1].Generations[0]
	known := last.KnownUntil()
	if t.Unix() < known.Unix() {
		return from, nil
	}
	return from, cutErrorf("the writes from %s to %s are not known, because of %v between commands %d and %d. The data before that is in %q, and the data after it stands before command %d",
		display.Time(known), display.Time(next.Start), from.Ended, from.Last(), next.First, last.Path, next.First)
}

// lastThat returns the index of the stretch with the last generation that fits, or -1, and its end from there.
func (h History) lastThat(fits func(Generation) bool) (int, Stretch) {
	for i, stretch := range slices.Backward(h) {
		for j, g := range slices.Backward(stretch.Generations) {
			if fits(g) {
				return i, stretch.From(j)
			}
		}
	}
	return -1, Stretch{}
}

func cutErrorf(format string, args ...any) error {
	return &rewrite.CutError{Reason: fmt.Sprintf(format, args...)}
}

// FirstNumber returns that of the first command in an AOF directory: 1, unless a follower's history says otherwise.
func FirstNumber(ctx context.Context, dir string) int64 {
	tree := storage.TreeOf(ctx, dir)
	if !fsys.IsDir(tree, dir) {
		return 1
	}
	log, err := aof.OpenFS(tree, dir)
	if err != nil {
		return 1 // With no manifest, nothing ties it to a history.
	}
	defer func() { _ = log.Close() }()
	_ = (&Source{Path: dir, Tree: tree, AOF: log}).number(ctx) // The caller reports damage.
	return log.FirstNumber()
}

// IsOldGeneration reports whether the source is one that a follower has ended, wherever it has been copied to.
func (s *Source) IsOldGeneration() bool {
	if s.AOF == nil || s.AOF.ManifestPath == "" {
		return false
	}
	own, err := generation.Of(s.Tree, s.AOF)
	return err == nil && (!own.End.IsZero() || own.Recorded && own.Last >= own.First && !s.IsFollowed())
}

// join returns the first AOF as it would be without the rewrites that ended it: its base, and the incr files of all.
func join(logs []*aof.Log) *aof.Log {
	joined := *logs[0]
	joined.Parts = slices.Clone(joined.Parts)
	for _, next := range logs[1:] {
		first := next.Parts[0].First
		for _, part := range next.Parts {
			if part.Type != aof.Base {
				part.First, first = first, 0
				joined.Parts = append(joined.Parts, part)
			}
		}
	}
	joined.History = logs[len(logs)-1].History
	return &joined
}
