package report

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// Options shape a report.
type Options struct {
	// Top is how many keys each ranking lists.
	Top      int
	Prefixes prefix.Rules
	// GroupBy, unless it is nil, has a capture by which keys are grouped.
	GroupBy *regexp.Regexp
}

// Builder gathers a report from one source after another.
type Builder struct {
	options Options
	sources []*Source
	workers []*worker // of the last source, until they are merged

	total           *tally
	databases       map[int]Totals
	tableBytes      int64
	prefixes        *prefix.Tree
	slots, expiries groupCounts
	groups          *groupSums

	comparison *comparison
	side       prefix.Side
}

// Expiry times are counted in ticks. The cells tell the ticks of nearly four days apart.
const tickMillis, tickCells = 5000, 1 << 16

// NewBuilder returns a builder with no source.
func NewBuilder(options Options) *Builder {
	return &Builder{
		options: options, total: newTally(options.Top), databases: map[int]Totals{},
		prefixes: prefix.NewTree(options.Prefixes), slots: newGroupCounts(checksum.Slots), expiries: newGroupCounts(tickCells),
		groups: newGroupSums(options.GroupBy),
	}
}

// Add starts a source, and returns the sink for its entries. The run of the source before must be over.
// The sink holds on to each key's name until the commit.
func (b *Builder) Add(source *Source) pipeline.Sink {
	b.finishSource()
	index := len(b.sources)
	b.sources = append(b.sources, source)
	return pipeline.SinkFunc(func(*pipeline.Turn) pipeline.Worker {
		w := &worker{
			tally: newTally(b.options.Top), builder: b, estimator: memory.New(source.Target.Target),
			now: source.Now, writtenAt: source.writtenAt(), key: seenKey{source: index},
			databases: map[int]*Totals{}, prefixes: b.prefixes.NewBatch(), groups: newGroupSums(b.options.GroupBy),
		}
		if source.AOF != nil {
			w.hotWrites = source.AOF.hot
		}
		b.workers = append(b.workers, w)
		return w
	})
}

func (s *Source) writtenAt() int64 {
	if s.WrittenAt.IsZero() {
		return s.Now
	}
	return s.WrittenAt.UnixMilli()
}

func (b *Builder) finishSource() {
	if len(b.workers) == 0 {
		return
	}
	source, own, databases := b.sources[len(b.sources)-1], newTally(b.options.Top), map[int]Totals{}
	for _, w := range b.workers {
		own.merge(w.tally)
		for db, totals := range w.databases {
			addTo(databases, db, *totals)
		}
	}
	for db, totals := range databases {
		tables := memory.Tables(source.Target.Target, totals.Keys, totals.WithTTL)
		totals.Memory, b.tableBytes = totals.Memory+tables, b.tableBytes+tables
		source.Add(totals)
		addTo(b.databases, db, totals)
	}
	source.largest, b.workers = own.byMemory.best(mostExamples), nil
	b.total.merge(own)
}

func addTo(databases map[int]Totals, db int, totals Totals) {
	totals.Add(databases[db])
	databases[db] = totals
}

// Report returns the report, once the run of the last source is over.
func (b *Builder) Report() *Report {
	b.finishSource()
	t := b.total
	r := &Report{
		Expired: t.expired.Keys, ExpiredMemory: t.expired.Memory, TableBytes: b.tableBytes, Functions: t.functions,
		Sources: b.sources, Databases: []Database{}, Types: t.types(),
		Modules:       slices.AppendSeq([]Module{}, maps.Values(t.modules)),
		SearchIndexes: sortIndexes(t.indexes), OpaqueSearchIndexes: t.opaqueIndexes,
		LargestByMemory: t.byMemory.best(b.options.Top), LargestByElements: t.byElements.best(b.options.Top),
		Prefixes: prefixesOf(b.prefixes.Groups()),
		Expiry:   t.expiry.bins(expiryBounds), Timeline: t.expiry.bins(timeBounds[:]),
	}
	for _, db := range slices.Sorted(maps.Keys(b.databases)) {
		r.Databases = append(r.Databases, Database{db, b.databases[db]})
		r.Add(b.databases[db])
	}
	slices.SortFunc(r.Modules, func(a, b Module) int { return cmp.Or(cmp.Compare(b.Memory, a.Memory), cmp.Compare(a.Module, b.Module)) })
	if sum(t.idle[:]).Keys > 0 {
		r.Idle = t.idle.bins(idleBounds)
	}
	if sum(t.frequency[:]).Keys > 0 {
		r.Frequency = t.frequency.bins()
	}
	r.Grouping = b.groups.grouping()
	if b.side == prefix.New {
		r.Growth = b.growth(r)
	}
	r.Findings = judge{b, r}.findings()
	return r
}

// types lists the types and their encodings, largest first.
func (t *tally) types() []Type {
	types := []Type{}
	for typ, encodings := range t.encodings {
		row := Type{Type: rdb.Type(typ).String(), Totals: sum(encodings[:])}
		for encoding, totals := range encodings {
			if totals.Keys > 0 {
				row.Encodings = append(row.Encodings, Encoding{memory.Encoding(encoding).String(), totals})
			}
		}
		slices.SortStableFunc(row.Encodings, func(a, b Encoding) int { return cmp.Compare(b.Memory, a.Memory) })
		if row.Keys > 0 {
			types = append(types, row)
		}
	}
	slices.SortStableFunc(types, func(a, b Type) int { return cmp.Compare(b.Memory, a.Memory) })
	return types
}
