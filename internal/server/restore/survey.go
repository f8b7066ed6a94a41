package restore

import (
	"cmp"
	"context"
	"fmt"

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
	// forecast counts the keys, and those that will not be sent.
	forecast Result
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
	// samples holds one of each plain command by its name, where there is no RESTORE.
	samples map[string][]byte
	// expired counts the keys that the server would drop at once.
	expired int64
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
	n.addSamples(other.samples)
	n.expired += other.expired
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
	// existing counts the keys that it has, and existingExpired those of them that will not be sent.
	existing, existingExpired int64
	examples                  examples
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
	if broken := s.drain(); broken != nil && s.isProxy && ctx.Err() == nil {
		return nil, beforeWriteError{fmt.Errorf("%w; twemproxy hangs up on a key whose name is about as long as its --mbuf-size", broken)}
	} else if err := cmp.Or(err, broken); err != nil {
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
		found.addToForecast(&found.needs[i], heard)
		for _, example := range heard.examples {
			found.conflicts.examples.add(func() string { return example })
		}
	}
	return found, nil
}

func (s *survey) addToForecast(n *need, heard *answers) {
	for _, count := range n.databases {
		s.forecast.Keys += count.keys
	}
	skipped := int64(0)
	if s.options.OnConflict == Skip {
		skipped = heard.existing - heard.existingExpired
	}
	s.forecast.Keys -= n.expired + skipped
	s.forecast.Expired += n.expired
	s.forecast.Skipped += skipped
	s.forecast.Existed += heard.existing - heard.existingExpired
}

func (sh *shard) hasMemoryLimit() bool { return sh.info.Int("maxmemory") > 0 }

// measures reports whether the size of an existing key matters.
func (s *survey) measures(sh *shard) bool {
	return s.options.OnConflict == Replace && sh.hasMemoryLimit() && !s.options.AllowEviction && sh.proxy == nil
}

func (s *survey) ask(sh *shard, db int, b *batch) error {
	heard, measures := s.answers[sh], s.measures(sh)
	return b.sendOver(sh.link, func(c command, r live.Reply) {
		switch {
		case c.role == triesRights:
			if r.FailedWith("NOPERM") && heard.forbidden == "" {
				heard.forbidden = fmt.Sprintf("%.200q: %s", b.bytes(c.name), r.Failure)
			}
		case r.Failed() && heard.failure == "":
			heard.failure = describeKey(db, b.bytes(c.name)) + ": " + r.Failure
		case r.Number > 0:
			heard.existing++
			if c.role == aboutExpiredKey {
				heard.existingExpired++
			}
			heard.examples.add(func() string { return describeKey(db, b.bytes(c.name)) })
			if measures {
				c.memory = r.Number
			}
			heard.spared += c.memory
		}
	})
}
