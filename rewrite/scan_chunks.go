package rewrite

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/pipeline"
)

const chunkSize = 2 << 20

var chunks = private.Take[private.Chunks[aof.Log, aof.Reader]]()

// scanChunks is scan on every core. Each sums up chunks of its own. One reader passes over all in order: it skips
// those that only add to counts, and reads the others itself, so every place and error comes from it.
func (w *walker) scanChunks(ctx context.Context, size int64) (*Summary, error) {
	whole := &chunkScan{scanner: w.newScanner(), reader: w.log.Commands()}
	next := chunks.Split(w.log, size)
	err := pipeline.RunJobs(ctx, func(*pipeline.Turn) pipeline.Job {
		return &chunkJob{ctx: ctx, whole: whole, next: next, chunkScan: chunkScan{scanner: w.newScanner(), reader: new(aof.Reader)}}
	})
	if err == nil {
		chunks.EndAt(whole.reader, nil)
		err = whole.read(ctx)
	}
	if errors.Is(err, errTorn) {
		err = nil
	}
	return whole.end(err)
}

type chunkScan struct {
	*scanner
	reader *aof.Reader
}

var errTorn = errors.New("torn")

func (s *chunkScan) read(ctx context.Context) (err error) {
	s.summary.Torn, err = s.walkReader(ctx, s.reader, func(logged *aof.Command, command *keyspace.Command) error {
		s.visit(logged, command)
		return nil
	})
	if s.summary.Torn != nil {
		return errTorn
	}
	return err
}

type chunkJob struct {
	chunkScan
	ctx     context.Context
	whole   *chunkScan
	next    func(*aof.Reader) bool
	failure error
}

func (j *chunkJob) Take() error {
	if !j.next(j.reader) {
		return io.EOF
	}
	return nil
}

func (j *chunkJob) Work() error {
	j.scanner = j.newScanner()
	j.failure = j.read(j.ctx)
	return nil
}

func (j *chunkJob) Commit() error {
	whole := j.whole
	chunks.EndAt(whole.reader, j.reader)
	if err := whole.read(j.ctx); err != nil {
		return err
	}
	timeBefore, met := chunks.Meets(whole.reader, j.reader)
	if !met || j.failure != nil || !j.onlyCounts(whole.scanner, timeBefore) {
		return nil
	}
	whole.add(j.scanner, timeBefore)
	return chunks.Skip(whole.reader, j.reader)
}

func (s *scanner) allFindings() [3]*findings {
	return [...]*findings{&s.unknown, &s.wrongArity, &s.modules}
}

// onlyCounts reports whether a chunk has nothing whose number, database or time the summary of the whole would keep.
func (s *scanner) onlyCounts(whole *scanner, timeBefore int64) bool {
	dated := timeBefore != 0 || s.lastTime != private.NotYetKnown
	if s.summary.Commands == 0 || len(s.summary.Flushes)+len(s.summary.Swaps) > 0 || dated && whole.firstTime == 0 {
		return false
	}
	for _, need := range s.summary.needs {
		if !slices.ContainsFunc(whole.summary.needs, func(known commandNeed) bool { return known.Need == need.Need }) {
			return false
		}
	}
	for i, found := range s.allFindings() {
		for name := range found.byName {
			if _, known := whole.allFindings()[i].byName[name]; !known {
				return false
			}
		}
	}
	return true
}

// add takes in the counts of the next chunk.
func (s *scanner) add(chunk *scanner, timeBefore int64) {
	s.summary.Commands += chunk.summary.Commands
	s.summary.HighestDB = max(s.summary.HighestDB, chunk.summary.HighestDB)
	s.commandBytes += chunk.commandBytes
	s.lastTime = chunk.lastTime
	if s.lastTime == private.NotYetKnown {
		s.lastTime = timeBefore
	}
	for id, count := range chunk.counts {
		s.counts[id] += count
	}
	for name, count := range chunk.summary.ByName {
		s.summary.ByName[name] += count
	}
	for i, all := range s.allFindings() {
		for _, found := range chunk.allFindings()[i].list {
			all.list[all.byName[found.Name]].Count += found.Count
		}
	}
}
