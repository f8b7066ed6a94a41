package rewrite

import (
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/rdb"
)

// candidates returns the server that wrote the base and its successors, or all servers if there is no
// base. Valkey succeeds Redis 7.2, but is never preferred to Redis.
func (w *walker) candidates() []rdb.Target {
	targets := rdb.Targets()
	if w.base == nil {
		return targets
	}
	targets = targets[slices.Index(targets, w.base.Target()):]
	return append(targets[:1], slices.DeleteFunc(targets[1:], func(t rdb.Target) bool { return !t.Loads(w.base.Version) })...)
}

// evidence returns the oldest server with all that the AOF shows of its writer.
func (s *scanner) evidence() rdb.Target {
	candidates := s.candidates()
	for _, t := range candidates {
		if (access{}).Refusal(&s.summary, t) == "" {
			return t
		}
	}
	return candidates[0]
}

// formats lists the RDB formats that the result may take, best first: that of the base, or else
// the oldest. Streams need a newer one if the AOF's writer kept counters for them.
func (w *walker) formats(writer rdb.Target, streamCounters bool) []keyspace.Format {
	var formats []keyspace.Format
	candidates := w.candidates()
	if w.base != nil {
		formats = append(formats, keyspace.Format{Version: w.base.Version, Target: candidates[0]})
	}
	for _, t := range candidates {
		if w.base == nil && streamCounters && !t.Has(rdb.FeatureStreamCounters) || w.base != nil && !t.Loads(w.base.Version) {
			continue
		}
		if writer.Fork() == rdb.Valkey && !writer.Loads(t.Version()) {
			continue
		}
		if len(formats) == 0 || formats[len(formats)-1].Version != t.Version() {
			formats = append(formats, keyspace.Format{Version: t.Version(), Target: t})
		}
	}
	return formats
}

// writerOf returns the server whose behaviour the commands of a file expect. A directory's base file
// may have been the single file of an older server, whose successor is then unknown.
func (w *walker) writerOf(part int) release.Line {
	single := w.log.ManifestPath == ""
	switch {
	case w.base == nil && single:
		return release.Redis62
	case w.base == nil:
		return release.Unknown
	case w.base.Fork == rdb.Valkey:
		return release.Valkey91
	}
	if line := release.Of(w.base.Target()); line.Has(release.MultiPartAOF) || single || part == 0 {
		return line
	}
	return release.Unknown
}

// A commandNeed is something that not every server takes, with the first command that uses it.
type commandNeed struct {
	command.Need
	name   string
	number int64
}

func (s *Summary) addNeed(need command.Need, name string, number int64) {
	if !slices.ContainsFunc(s.needs, func(known commandNeed) bool { return known.Need == need }) {
		s.needs = append(s.needs, commandNeed{need, name, number})
	}
}

func (access) Refusal(s *Summary, t rdb.Target) string {
	if (s.isMultiPart || !s.FirstTime.IsZero()) && !t.Has(rdb.FeatureMultiPartAOF) {
		return "it reads neither an AOF directory nor timestamps"
	}
	if s.hasHashLines && !t.Has(rdb.FeatureMultiPartAOF) {
		return `it refuses an AOF with lines that start with "#"`
	}
	for _, need := range s.needs {
		switch {
		case !release.Of(t).Lacks(need.Feature):
		case need.Option == "":
			return fmt.Sprintf("it has no %s (command %d)", need.name, need.number)
		default:
			return fmt.Sprintf("it has no %s with %s (command %d)", need.name, need.Option, need.number)
		}
	}
	return ""
}
