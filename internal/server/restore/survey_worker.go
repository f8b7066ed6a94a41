package restore

import (
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/funclib"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

var dumps = private.Take[private.Dumps[rdb.Entry]]()

// A surveyor is one worker of the first pass.
type surveyor struct {
	*survey
	outbox     outbox
	estimators []*memory.Estimator // by shard
	own        []need
	found      []library
	plain      plainWriter
	scratch    []byte
	// inUse holds, for each shard, the databases that have keys.
	inUse [][]int
}

func (s *survey) newSurveyor(turn *pipeline.Turn) pipeline.Worker {
	w := &surveyor{survey: s, outbox: s.server.newOutbox(turn, s.ask), own: make([]need, len(s.needs))}
	w.plain.target = s.server.Target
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
		w.found = append(w.found, library{string(funclib.Name(code)), string(code)})
		return err
	}
	return nil
}

func (w *surveyor) key(e *rdb.Entry) error {
	if err := e.Value.Check(); err != nil {
		return err
	}
	i := w.server.layout.ShardOf(e.Key)
	sh, n := w.server.shards[i], &w.own[i]
	count := n.count(e.DB)
	count.keys++
	if e.HasExpiry {
		count.expiring++
	}
	question := aboutKey
	if e.HasExpiry && e.Expired(sh.now()) {
		question, n.expired = aboutExpiredKey, n.expired+1
	}
	var size memory.Size
	if sh.hasMemoryLimit() {
		var err error
		if size, err = w.estimators[i].Estimate(e); err != nil {
			return err
		}
		n.memory += size.Bytes
		if w.options.Overhead != nil {
			n.memory += w.options.Overhead(e.Key)
		}
		n.largest = max(n.largest, size.Bytes)
	}
	if err := w.noteWrite(sh, n, e); err != nil {
		return sh.needsRestore(e, err)
	}
	if sh.limitsKeys {
		if err := w.probe(i, e); err != nil {
			return err
		}
	}
	if sh.info.ListsDatabases() && !slices.Contains(w.inUse[i], e.DB) || sh.proxy != nil && e.DB != 0 {
		return nil
	}
	b, err := w.outbox.batchFor(i, e.DB)
	if err != nil {
		return err
	}
	if w.measures(sh) {
		b.begin(3, e.Key, "MEMORY", "USAGE").role = question
	} else {
		c := b.begin(2, e.Key, "EXISTS")
		c.role, c.memory = question, size.Bytes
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
	sh, words, names := w.server.shards[shard], restoreProbe(""), [][]byte{e.Key}
	way := sh.wayOf(e, w.server.Target)
	if way == bySet || sh.noRestore != "" {
		words = setProbe("")
	}
	if way == inTransaction && w.options.OnConflict != Replace {
		names = append(names, sh.partialName(e.Key))
	}
	for _, name := range names {
		b.begin(len(words), name, words[0]).role = triesRights
		for _, word := range words[2:] {
			b.word(word)
		}
	}
	return nil
}

// noteWrite records what the way that e is written asks of the server.
func (w *surveyor) noteWrite(sh *shard, n *need, e *rdb.Entry) (err error) {
	if len(e.Key) > hugeKey {
		n.argument.note(len(e.Key), e)
	}
	sample := &n.anOther
	switch sh.wayOf(e, w.server.Target) {
	case inTransaction:
		if w.scratch, _, err = w.plain.transaction(w.scratch[:0], e, sh, w.options); err == nil {
			n.noteCommands(w.scratch)
		}
		return err
	case byRestore:
		if e.Value.Size() > hugeKey {
			n.argument.note(int(dumps.DumpSize(e)), e)
		}
	case inPieces:
		n.aHuge = append([]byte{}, e.Key...)
		_, err := sh.eachPiece(e, e.Key, w.server.Target, func(c *aof.Command) error {
			if sh.proxy != nil && splitForScript(c.Args) == nil {
				return sh.refusal(NoRestore, "does not take RESTORE, and %s needs a longer %s than a proxy can pass on", describeKey(e.DB, e.Key), c.Args[0])
			} else if sh.noRestore != "" {
				n.noteCommands(c.Raw)
			}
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
