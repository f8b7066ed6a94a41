package duplicate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/spill"
	"github.com/rdbtool/rdbtool/internal/pipeline"
)

const mostListed = 10

// A Repeat is a key that occurs several times.
type Repeat struct {
	DB    int
	Name  string
	Times int
}

// An Error tells of the keys that occur more than once.
type Error struct {
	// Keys counts them, and First has the first few by database and name.
	Keys  int64
	First []Repeat
	// Stopped is set if there were too many to count.
	Stopped bool
}

func (e *Error) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "the same key twice in one database, which a server refuses (%s):", display.Count(e.Keys, "duplicate key"))
	for _, key := range e.First {
		fmt.Fprintf(&text, "\n  %.200q in db %d, %d times", key.Name, key.DB, key.Times)
	}
	if more := e.Keys - int64(len(e.First)); more > 0 {
		fmt.Fprintf(&text, "\n  and %d more", more)
	}
	if e.Stopped {
		text.WriteString(" and more: the rest was not read")
	}
	return text.String()
}

// Is makes it an error about the data.
func (*Error) Is(target error) bool { return target == fault.ErrData }

// list adds a key to First, if it is among the first.
func (e *Error) list(db int, name []byte, times int) {
	at := len(e.First)
	for at > 0 && (db < e.First[at-1].DB || db == e.First[at-1].DB && string(name) < e.First[at-1].Name) {
		at--
	}
	if at < mostListed {
		e.First = slices.Insert(e.First[:min(len(e.First), mostListed-1)], at, Repeat{db, string(name), times})
	}
}

type counter struct{ found Error }

func (*counter) Add(times *int, _, _ []byte) { *times++ }

func (c *counter) End(times *int, identity []byte) error {
	if *times > 1 {
		_, db, name := pipeline.ParseIdentity(identity)
		c.found.Keys++
		c.found.list(db, name, *times)
	}
	return nil
}

// count returns the repeats among names, or nil.
func count(ctx context.Context, names *spill.Grouper) (repeats *Error, err error) {
	var counters []*counter
	err = spill.Reduce(ctx, names, func() spill.Reducer[int] {
		counters = append(counters, new(counter))
		return counters[len(counters)-1]
	})
	repeats = new(Error)
	for _, c := range counters {
		repeats.Keys += c.found.Keys
		for _, key := range c.found.First {
			repeats.list(key.DB, []byte(key.Name), key.Times)
		}
	}
	if err != nil || repeats.Keys == 0 {
		return nil, err
	}
	return repeats, nil
}
