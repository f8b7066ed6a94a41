package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

// A survey is what the first pass finds.
type survey struct {
	server    *Server
	options   Options
	needs     []need // by shard
	libraries []library
	// answers holds what each shard's link heard, apart, since each has its own goroutine.
	answers   map[*shard]*answers
	conflicts ConflictError
}

// A need is what the data asks of one shard.
type need struct {
	databases map[int]*keyCount
	// memory is the rise in the server's memory, tables aside. It is known only under a maxmemory.
	memory int64
	// largest is the memory of the largest key, which is held twice for a moment.
	largest int64
	// The longest argument and command, and their keys.
	argument, command longest
	// A key of each kind of write, to try the server's permissions with.
	aString, anOther, aHuge []byte
}

type keyCount struct{ keys, expiring int64 }

type longest struct {
	size int64
	key  string
}

func (l *longest) note(size int, e *rdb.Entry) {
	if int64(size) > l.size {
		*l = longest{int64(size), describeKey(e.DB, e.Key)}
	}
}

func (l longest) max(other longest) longest {
	if other.size > l.size {
		return other
	}
	return l
}

func (n *need) count(db int) *keyCount {
	if n.databases[db] == nil {
		if n.databases == nil {
			n.databases = map[int]*keyCount{}
		}
		n.databases[db] = new(keyCount)
	}
	return n.databases[db]
}

func (n *need) add(other *need) {
	for db, c := range other.databases {
		sum := n.count(db)
		sum.keys += c.keys
		sum.expiring += c.expiring
	}
	n.memory += other.memory
	n.largest = max(n.largest, other.largest)
	n.argument, n.command = n.argument.max(other.argument), n.command.max(other.command)
	if n.aString == nil {
		n.aString = other.aString
	}
	if n.anOther == nil {
		n.anOther = other.anOther
	}
	if n.aHuge == nil {
		n.aHuge = other.aHuge
	}
}

// answers are a shard's replies about the keys that it may have already.
type answers struct {
	existing int64
	examples examples
	// spared is the memory that is freed, or not taken, because of those keys.
	spared  int64
	failure string
	// forbidden is the first key that the user may not write, with the server's words.
	forbidden string
}

func (s *Server) survey(ctx context.Context, data Data, options Options) (*survey, error) {
	found := &survey{server: s, options: options, needs: make([]need, len(s.shards)), answers: map[*shard]*answers{}}
	for _, sh := range s.shards {
		found.answers[sh] = new(answers)
	}
	err := data.Run(ctx, pipeline.SinkFunc(found.newSurveyor))
	if err := cmp.Or(err, s.drain()); err != nil {
		return nil, err
	}
	for i, sh := range s.shards {
		heard := found.answers[sh]
		if heard.forbidden != "" {
			return nil, sh.refusal(Other, "does not let this user write %s", heard.forbidden)
		}
		if heard.failure != "" {
			return nil, sh.refusal(Other, "will not say whether it has %s", heard.failure)
		}
		found.needs[i].memory -= heard.spared
		found.conflicts.Keys += heard.existing
		for _, example := range heard.examples {
			found.conflicts.examples.add(func() string { return example })
		}
	}
	return found, nil
}

func (sh *shard) hasMemoryLimit() bool { return sh.info.Int("maxmemory") > 0 }

// measures reports whether the size of an existing key matters.
func (s *survey) measures(sh *shard) bool {
	return s.options.OnConflict == Replace && sh.hasMemoryLimit() && !s.options.AllowEviction
}

func (s *survey) ask(sh *shard, db int, b *batch) error {
	heard, measures := s.answers[sh], s.measures(sh)
	return b.sendOver(sh.link, func(c command, r live.Reply) {
		switch {
		case c.isProbe:
			if r.FailedWith("NOPERM") && heard.forbidden == "" {
				heard.forbidden = fmt.Sprintf("%.200q: %s", b.bytes(c.name), r.Failure)
			}
		case r.Failed() && heard.failure == "":
			heard.failure = describeKey(db, b.bytes(c.name)) + ": " + r.Failure
		case r.Number > 0:
			heard.existing++
			heard.examples.add(func() string { return describeKey(db, b.bytes(c.name)) })
			if measures {
				c.memory = r.Number
			}
			heard.spared += c.memory
		}
	})
}

// A surveyor is one worker of the first pass.
type surveyor struct {
	*survey
	outbox     outbox
	estimators []*memory.Estimator // by shard
	own        []need
	found      []library
	// inUse holds, for each shard, the databases that have keys.
	inUse [][]int
}

func (s *survey) newSurveyor(turn *pipeline.Turn) pipeline.Worker {
	w := &surveyor{survey: s, outbox: s.server.newOutbox(turn, s.ask), own: make([]need, len(s.needs))}
	for _, sh := range s.server.shards {
		w.inUse = append(w.inUse, sh.info.Databases())
		w.estimators = append(w.estimators, memory.NewConfigured(s.server.Target, sh.packing))
	}
	return w
}

func (w *surveyor) Put(e *rdb.Entry) error {
	switch e.Kind {
	case rdb.KindKey:
		return w.key(e)
	case rdb.KindFunction:
		code, err := e.Value.AppendString(nil)
		w.found = append(w.found, library{string(rdb.LibraryName(code)), string(code)})
		return err
	}
	return nil
}

func (w *surveyor) key(e *rdb.Entry) error {
	if err := e.Value.Check(); err != nil {
		return err
	}
	i := w.server.shardOf(e.Key)
	sh, n := w.server.shards[i], &w.own[i]
	count := n.count(e.DB)
	count.keys++
	if e.HasExpiry {
		count.expiring++
	}
	var size memory.Size
	if sh.hasMemoryLimit() {
		var err error
		if size, err = w.estimators[i].Estimate(e); err != nil {
			return err
		}
		n.memory += size.Bytes
		n.largest = max(n.largest, size.Bytes)
	}
	if err := n.noteWrite(e, w.server.Target); err != nil {
		return err
	}
	if sh.limitsKeys {
		if err := w.probe(i, e); err != nil {
			return err
		}
	}
	if sh.info.ListsDatabases() && !slices.Contains(w.inUse[i], e.DB) {
		return nil
	}
	b, err := w.outbox.batchFor(i, e.DB)
	if err != nil {
		return err
	}
	if w.measures(sh) {
		b.begin(3, e.Key, "MEMORY", "USAGE")
	} else {
		b.begin(2, e.Key, "EXISTS").memory = size.Bytes
	}
	return nil
}

// probe tries the user's right to write one key.
func (w *surveyor) probe(shard int, e *rdb.Entry) error {
	db := 0 // which every server has
	if slices.Contains(w.inUse[shard], e.DB) {
		db = e.DB
	}
	b, err := w.outbox.batchFor(shard, db)
	if err != nil {
		return err
	}
	words := restoreProbe("")
	if wayOf(e, w.server.Target) == bySet {
		words = setProbe("")
	}
	b.begin(len(words), e.Key, words[0]).isProbe = true
	for _, word := range words[2:] {
		b.word(word)
	}
	return nil
}

// noteWrite records what the way that e is written asks of the server.
func (n *need) noteWrite(e *rdb.Entry, target rdb.Target) error {
	if len(e.Key) > hugeKey {
		n.argument.note(len(e.Key), e)
	}
	sample := &n.anOther
	switch wayOf(e, target) {
	case inPieces:
		n.aHuge = append([]byte{}, e.Key...)
		_, err := eachPiece(e, e.Key, target, func(c *aof.Command) error {
			n.command.note(len(c.Raw), e)
			for _, arg := range c.Args {
				n.argument.note(len(arg), e)
			}
			return nil
		})
		return err
	case bySet:
		sample = &n.aString
	}
	if *sample == nil {
		*sample = append([]byte{}, e.Key...)
	}
	return nil
}

func (w *surveyor) Commit() error {
	for i := range w.own {
		w.needs[i].add(&w.own[i])
		w.own[i] = need{}
	}
	w.libraries, w.found = append(w.libraries, w.found...), nil
	return w.outbox.flush()
}
