package joint

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

type counterName struct {
	db int
	reuse.Counter
}

// A counter is a string or a hash field that was incremented after the accident. New is the sum of that.
type counter struct {
	db int
	reuse.Restart
	// reached is the sum as far as the commands have been written.
	reached int64
}

// incrementOf returns 0 or less for a command that is no increment.
func incrementOf(c *cursor) (name counterName, by int64) {
	switch args := c.logged.Args; {
	case c.spec == nil || c.shard.Spared:
	case c.spec.Name == "INCR":
		return counterName{c.logged.DB, reuse.Counter{Key: string(args[1])}}, 1
	case c.spec.Name == "INCRBY":
		by, _ = reuse.ParseID(args[2])
		name = counterName{c.logged.DB, reuse.Counter{Key: string(args[1])}}
	case c.spec.Name == "HINCRBY":
		by, _ = reuse.ParseID(args[3])
		name = counterName{c.logged.DB, reuse.Counter{Key: string(args[1]), Field: string(args[2]), InHash: true}}
	}
	return name, by
}

func (j *AOF) noteIncrement(c *cursor) {
	name, by := incrementOf(c)
	if by <= 0 {
		return
	}
	if j.counters[name] == nil {
		j.counters[name] = &counter{db: name.db, Restart: reuse.Restart{Counter: name.Counter}}
	}
	j.counters[name].New += by
	// An entry with no increment marks a hash that holds counters.
	if whole := (counterName{name.db, reuse.Counter{Key: name.Key}}); j.counters[whole] == nil {
		j.counters[whole] = new(counter)
	}
}

// noteOldValues is given each key that is lost.
func (j *AOF) noteOldValues(e *rdb.Entry) error {
	c := j.counters[counterName{e.DB, reuse.Counter{Key: string(e.Key)}}]
	switch {
	case c == nil:
	case e.Value.Type() == rdb.TypeString:
		text, err := e.Value.AppendString(nil)
		c.Old, _ = reuse.ParseID(text)
		return err
	case e.Value.Type() == rdb.TypeHash:
		return e.Value.Elements(func(field *rdb.Element) error {
			if c := j.counters[counterName{e.DB, reuse.Counter{Key: string(e.Key), Field: string(field.Field), InHash: true}}]; c != nil {
				c.Old, _ = reuse.ParseID(field.Data)
			}
			return nil
		})
	}
	return nil
}

// busiest returns some of the counters, first those that are not one of many alike, and that have counted furthest.
func busiest(counters map[counterName]*counter, most int) []*counter {
	var single, numbered []*counter
	for _, c := range counters {
		if c.New > 0 && c.IsNumbered() {
			numbered = append(numbered, c)
		} else if c.New > 0 {
			single = append(single, c)
		}
	}
	order := func(a, b *counter) int {
		return cmp.Or(cmp.Compare(b.New, a.New), a.db-b.db, cmp.Compare(a.Key, b.Key), cmp.Compare(a.Field, b.Field))
	}
	slices.SortFunc(single, order)
	slices.SortFunc(numbered, order)
	return append(single, numbered...)[:min(len(single)+len(numbered), most)]
}

// Overwritten is old objects whose counter was lost, and gave their IDs to new ones.
type Overwritten struct {
	Counter rewrite.Counter
	// Prefix stands before the ID in their names.
	Prefix  string
	Objects int64
}

// Glob returns a pattern for their names.
func (o Overwritten) Glob() string { return reuse.Suspect{Prefix: o.Prefix}.Glob() }

// Has reports whether a key is named after one of the IDs.
func (o Overwritten) Has(key rewrite.Key) bool {
	for n := range reuse.Numbers(key.Name) {
		if key.DB == o.Counter.DB && string(key.Name[:n.Start]) == o.Prefix && n.Value <= min(o.Counter.Old, o.Counter.New) {
			return true
		}
	}
	return false
}

type prefixName struct {
	db     int
	prefix string
}

// A series is the keys whose names differ in one number.
type series struct {
	// written has the IDs that were written after the accident, and held those from before it.
	written map[int64]bool
	held    []int64
}

// objects must be told of the writes first.
type objects map[prefixName]*series

func (o objects) written(db int, key []byte) {
	for n := range reuse.Numbers(key) {
		name := prefixName{db, string(key[:n.Start])}
		if o[name] == nil {
			o[name] = &series{written: map[int64]bool{}}
		}
		o[name].written[n.Value] = true
	}
}

func (o objects) held(db int, key []byte) {
	for n := range reuse.Numbers(key) {
		if s := o[prefixName{db, string(key[:n.Start])}]; s != nil && n.Value > 0 {
			s.held = append(s.held, n.Value)
		}
	}
}

// overwritten finds the series whose IDs reach as far as a lost counter did, and of which most were written again as far as it has counted again.
func (o objects) overwritten(counters map[counterName]*counter) (found []Overwritten) {
	const mostTried = 256
	maps.DeleteFunc(counters, func(_ counterName, c *counter) bool { return c.Old == 0 })
	restarted := busiest(counters, mostTried)
	for name, s := range o {
		slices.Sort(s.held)
		s.held = slices.Compact(s.held)
		for _, c := range restarted {
			if count := s.overwrittenBy(c, name); count > 0 {
				lost := rewrite.Counter{Key: rewrite.Key{DB: c.db, Name: []byte(c.Key)}, Old: c.Old, New: c.New}
				if c.InHash {
					lost.Field = []byte(c.Field)
				}
				found = append(found, Overwritten{lost, name.prefix, count})
				break
			}
		}
	}
	slices.SortFunc(found, func(a, b Overwritten) int { return cmp.Or(a.Counter.DB-b.Counter.DB, cmp.Compare(a.Prefix, b.Prefix)) })
	return found
}

func (s *series) overwrittenBy(c *counter, name prefixName) (count int64) {
	twice, _ := slices.BinarySearch(s.held, c.Twice()+1)
	if twice == 0 || c.db != name.db {
		return 0
	}
	var census reuse.Census
	census.Again(strconv.AppendInt([]byte(name.prefix), c.Twice(), 10))
	census.Lost(strconv.AppendInt([]byte(name.prefix), s.held[len(s.held)-1], 10))
	// A shard with no timestamps shows only its last state, in which new IDs may have passed the old.
	fitting := reuse.Restart{Counter: c.Counter, Old: max(c.Old, c.New), New: c.New}
	if !slices.ContainsFunc(census.Suspects([]reuse.Restart{fitting}), func(s reuse.Suspect) bool { return s.Prefix == name.prefix }) {
		return 0
	}
	for _, id := range s.held[:twice] {
		if s.written[id] {
			count++
		}
	}
	if 2*count < int64(twice) {
		return 0
	}
	return count
}
