package reuse

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	// recentCounters is how many other counters may move between an increment and the object that it names.
	recentCounters = 16
	// mostLag is how many IDs other clients may take meanwhile.
	mostLag = 64
	// fewObjects are too few to show by themselves that one of many counters named them.
	fewObjects = 3
)

// A Watcher sees the commands after an accident, and finds the objects that were made in step with a
// restarted counter. The zero value is ready.
type Watcher struct {
	counters map[Counter]*counter
	// recent has the counters that moved last, the latest first.
	recent []*counter
	series map[uint64]*series
	links  map[linkKey]*link
	// byPrefix has one link for each prefix that has any.
	byPrefix map[string]*link
}

type counter struct {
	Restart
	// previous is its value before the last increment.
	previous, increments int64
	// numbered and space keep the answers of IsNumbered and namespace, which each new object asks for.
	numbered bool
	space    string
}

// isStranger reports whether a counter is one of many, and the objects of a prefix lie elsewhere.
// It often passes their IDs by chance.
func (c *counter) isStranger(prefix string) bool { return c.numbered && !isWithin(prefix, c.space) }

// A series is the objects that differ only in their ID, and that one kind of command made. A worker that
// finishes an old job thus does not count against the producer of new ones.
type series struct {
	prefix, hash  string
	made, highest int64
	// fresh counts those whose ID is not the latest again, as that of a key which comes and goes is.
	fresh, latest int64
	// opening counts those with the first ID. No stranger is linked to them: where names end in a token,
	// each has a series to itself, and the links would outweigh the data.
	opening int64
	// ahead counts those whose ID no recent counter had reached.
	ahead int64
}

type linkKey struct {
	*counter
	*series
}

// A link is a series that may take its IDs from a counter.
type link struct {
	linkKey
	// exact counts the objects whose ID the last increment gave out.
	exact int64
	// reached is the counter's value when the last object was made that it may have named.
	reached int64
}

// Watching reports whether any counter has restarted, so that Made has something to compare with.
func (w *Watcher) Watching() bool { return len(w.recent) > 0 }

// Counted notes an increment of a counter that was lost at old.
func (w *Watcher) Counted(name Counter, old, from, to int64) {
	if old <= 0 || to <= max(from, 0) {
		return
	}
	c := w.counters[name]
	if c == nil {
		if w.counters == nil {
			w.counters, w.series, w.links, w.byPrefix = map[Counter]*counter{}, map[uint64]*series{}, map[linkKey]*link{}, map[string]*link{}
		}
		c = &counter{Restart: Restart{Counter: name, Old: old}, numbered: name.IsNumbered(), space: name.namespace()}
		w.counters[name] = c
	}
	c.previous, c.New, c.increments = from, max(c.New, to), c.increments+1
	at := slices.Index(w.recent, c)
	if at < 0 {
		if len(w.recent) < recentCounters {
			w.recent = append(w.recent, nil)
		}
		at = len(w.recent) - 1
	}
	copy(w.recent[1:], w.recent[:at])
	w.recent[0] = c
}

// Made notes a new object. For a field, name is its [FieldName] in hash. How tells kinds of commands apart.
func (w *Watcher) Made(name, hash []byte, how uint64) {
	numbered := false
	for n := range Numbers(name) {
		if n.Start >= len(hash) && n.Value > 0 {
			numbered = true
			w.madeWithID(name[:n.Start], hash, n.Value, xxh3.HashSeed(name[n.End:], xxh3.HashSeed(name[:n.Start], how)))
		}
	}
	// Some queues also count the jobs that have IDs of their own.
	if numbered || len(w.byPrefix) == 0 {
		return
	}
	for _, space := range namespaces(string(name)) {
		if l := w.byPrefix[space]; l != nil && space != "" {
			l.reached = l.New
		}
	}
}

func (w *Watcher) madeWithID(prefix, hash []byte, id int64, kind uint64) {
	s := w.series[kind]
	if s == nil {
		s = &series{prefix: string(prefix), hash: string(hash)}
		w.series[kind] = s
	}
	s.made, s.highest = s.made+1, max(s.highest, id)
	if id != s.latest {
		s.fresh, s.latest = s.fresh+1, id
	}
	if s.fresh == 1 {
		s.opening++
	}
	ahead := true
	for i, c := range w.recent {
		if id > c.New {
			continue
		}
		ahead = false
		exact := id > c.previous
		if !exact && (i > 0 || c.New-id > mostLag) || c.belongsToObject(s.prefix) || s.fresh == 1 && c.isStranger(s.prefix) {
			continue
		}
		l := w.links[linkKey{c, s}]
		if l == nil {
			l = &link{linkKey: linkKey{c, s}}
			w.links[l.linkKey], w.byPrefix[l.prefix] = l, cmp.Or(w.byPrefix[l.prefix], l)
		}
		l.reached = max(l.reached, id)
		if exact {
			l.exact++
		}
	}
	if ahead {
		s.ahead++
	}
}

// inStep holds for one producer, whose objects follow each increment, and for many at once, who leave
// no ID unused. A cache beside a count of page views does neither for long.
func (l *link) inStep() bool {
	compared := l.made
	if l.isStranger(l.prefix) {
		if l.fresh < fewObjects {
			return false
		}
		compared -= l.opening
	}
	oneByOne := 2*l.exact > compared && 2*l.reached >= l.New
	together := 5*l.made >= 4*l.increments && 10*l.ahead <= l.made && l.highest <= l.New && 2*l.highest >= l.New
	return oneByOne || together
}

// Suspects returns, for each prefix that has one, the counter that fits its objects best. They are in order of
// prefix. Lost yields the names that were lost, and is run only if there is a suspect.
func (w *Watcher) Suspects(lost iter.Seq[[]byte]) (suspects []Suspect) {
	links := slices.DeleteFunc(slices.Collect(maps.Values(w.links)), func(l *link) bool { return !l.inStep() })
	if len(links) == 0 {
		return nil
	}
	census := Census{prefixes: map[string]*idRange{}}
	for _, l := range links {
		census.prefixes[l.prefix] = new(idRange)
	}
	for name := range lost {
		census.Lost(name)
	}
	// A counter that never reached the old IDs did not give them out, unless some were the application's own.
	isShort := func(l *link) bool { return l.Old < census.prefixes[l.prefix].lost }
	links = slices.DeleteFunc(links, func(l *link) bool { return isShort(l) && l.made < fewObjects && !l.isBeside(l.prefix) })
	// Two queues that fill by turns are each in step with both counters, and so is a count of requests.
	slices.SortFunc(links, func(a, b *link) int {
		return cmp.Or(cmp.Compare(a.prefix, b.prefix), cmp.Compare(b.shared(), a.shared()), lastIf(isShort(a))-lastIf(isShort(b)),
			cmp.Compare(b.exact, a.exact), cmp.Compare(a.Old, b.Old), cmp.Compare(b.made, a.made), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Field, b.Field))
	})
	for _, l := range slices.CompactFunc(links, func(a, b *link) bool { return a.prefix == b.prefix }) {
		suspects = append(suspects, Suspect{l.Restart, l.prefix, l.hash})
	}
	return suspects
}

func lastIf(last bool) int {
	if last {
		return 1
	}
	return 0
}

// shared returns the length of the namespace that holds both the counter and the objects.
func (l *link) shared() int {
	spaces := namespaces(l.Key)
	return len(spaces[slices.IndexFunc(spaces, func(space string) bool { return strings.HasPrefix(l.prefix, space) })])
}

// Reached returns how far a counter has counted since it restarted.
func (w *Watcher) Reached(name Counter) int64 {
	if c := w.counters[name]; c != nil {
		return c.New
	}
	return 0
}
