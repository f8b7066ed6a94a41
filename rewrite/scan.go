package rewrite

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Summary describes the commands of an AOF, up to its cut.
type Summary struct {
	// Base is the header of the RDB that the AOF starts with, or nil.
	Base *rdb.Header
	// Commands is how many there are.
	Commands int64
	// ByName counts them by standard name, such as "SET" or "XGROUP CREATE". The names of commands
	// that no supported server has are as the AOF writes them, in capitals.
	ByName  map[string]int64
	Flushes []Flush
	Swaps   []Swap
	// HighestDB is the highest database that a command runs in or names.
	HighestDB int

	// Unknown lists the commands that no supported server has; WrongArity those with too few or too
	// many arguments; and Modules those of modules. Each name comes once, in order of first use.
	Unknown, WrongArity, Modules []Finding

	// Torn is the unfinished command or transaction at the end of the AOF, which is left out, or nil.
	Torn *aof.TornError
	// Cut is the first command that the options left out, or nil.
	Cut *Place

	// FirstTime and LastTime are the timestamps of the first and last commands that have one.
	FirstTime, LastTime time.Time
	// WrittenAt is when the AOF was last written: the timestamp of its last command if it is read
	// whole and has one, or else the time of its newest file, or of its base. It is zero if none is known.
	WrittenAt time.Time
	// Reached is the moment that the data stands at, or zero if the AOF does not date its cut.
	Reached time.Time
	// Target is the oldest server that could have written the AOF, to judge by its base, layout and commands.
	Target rdb.Target

	needs       []commandNeed
	isMultiPart bool
	// hasHashLines is set if any line between the commands starts with "#".
	hasHashLines bool
}

// A Flush is a FLUSHALL, or a FLUSHDB of its database.
type Flush struct {
	Place
	All bool
}

func (f Flush) String() string {
	text := fmt.Sprintf("command %d: FLUSHDB of database %d", f.Number, f.DB)
	if f.All {
		text = fmt.Sprintf("command %d: FLUSHALL", f.Number)
	}
	if !f.Time.IsZero() {
		text += " at " + formatTime(f.Time)
	}
	return text
}

func (w *walker) flush(logged *aof.Command, command *keyspace.Command) Flush {
	return Flush{w.place(logged), command.Name == "FLUSHALL"}
}

// A Swap is a SWAPDB of the databases A and B.
type Swap struct {
	Place
	A, B int
}

// A Finding counts the commands of one name that share some trait.
type Finding struct {
	Name  string
	First Place
	Count int64
}

// findings collects one Finding for each name.
type findings struct {
	list   []Finding
	byName map[string]int
}

func (f *findings) add(name string, place Place) {
	f.merge(Finding{name, place, 1})
}

// merge counts the commands of another finding too.
func (f *findings) merge(other Finding) {
	name := other.Name
	i, seen := f.byName[name]
	if !seen {
		if f.byName == nil {
			f.byName = map[string]int{}
		}
		i, f.byName[name] = len(f.list), len(f.list)
		f.list = append(f.list, Finding{Name: name, First: other.First})
	}
	if other.First.Number < f.list[i].First.Number {
		f.list[i].First = other.First
	}
	f.list[i].Count += other.Count
}

// inOrder returns the findings by their first commands.
func (f *findings) inOrder() []Finding {
	return slices.SortedStableFunc(slices.Values(f.list), func(a, b Finding) int { return cmp.Compare(a.First.Number, b.First.Number) })
}

// Scan reads the commands of an AOF without applying them. It does not decode the base. If the AOF is
// damaged, it returns a summary of the commands before the damage together with the error.
func Scan(ctx context.Context, log *aof.Log, options Options) (*Summary, error) {
	w, err := newWalker(ctx, log, &options)
	if err != nil {
		return nil, err
	}
	if w.cut == nil {
		return w.scanChunks(ctx, chunkSize)
	}
	return w.scan(ctx, nil)
}

type scanner struct {
	*walker
	summary                      Summary
	counts                       []int64 // by command ID
	unknown, wrongArity, modules findings
	firstTime, lastTime          int64
	commandBytes                 int64
	// lastNeed spares most commands a search of the summary's needs. It is by command ID.
	lastNeed []command.Need
}

func (w *walker) newScanner() *scanner {
	s := &scanner{walker: w, counts: make([]int64, w.table.Len()), lastNeed: make([]command.Need, w.table.Len())}
	s.summary = Summary{Base: w.base, Cut: w.cut, ByName: map[string]int64{}}
	return s
}

// scan makes a pass that sums up the commands, and also shows each to a visitor if there is one.
func (w *walker) scan(ctx context.Context, also visitor) (*Summary, error) {
	s := w.newScanner()
	var err error
	s.summary.Torn, err = w.walk(ctx, func(logged *aof.Command, command *keyspace.Command) error {
		s.visit(logged, command)
		if also != nil {
			return also(logged, command)
		}
		return nil
	})
	return s.end(err)
}

// end returns the summary of a pass that has ended in err.
func (s *scanner) end(err error) (*Summary, error) {
	summary := s.finish()
	if err == nil && !summary.isMultiPart {
		summary.hasHashLines, err = s.hasGaps()
	}
	return summary, err
}

// hasGaps reports whether a single file holds more than its RDB and the commands that were visited.
func (s *scanner) hasGaps() (bool, error) {
	end := s.log.Size()
	if s.cut != nil {
		end = s.cut.Offset
	} else if s.summary.Torn != nil {
		end = s.summary.Torn.Offset
	}
	start, err := s.log.RDBSize()
	return start+s.commandBytes < end, err
}

func (s *scanner) visit(logged *aof.Command, command *keyspace.Command) {
	args := logged.Args
	if logged.Raw != nil { // and so is not inside another
		s.summary.Commands++
	}
	s.lastTime = logged.Time
	s.summary.HighestDB = max(s.summary.HighestDB, logged.DB)
	s.commandBytes += int64(len(logged.Raw))
	if s.firstTime == 0 {
		s.firstTime = logged.Time
	}
	if s.table.Unlisted(command) {
		name, list := s.table.Name(args), &s.modules
		if command == nil {
			list = &s.unknown
		}
		s.summary.ByName[name]++
		list.add(name, s.place(logged))
		return
	}
	s.counts[command.ID]++
	if need := command.Need(args); need.Feature != 0 && need != s.lastNeed[command.ID] {
		s.lastNeed[command.ID] = need
		s.summary.addNeed(need, command.Name, logged.Number)
	}
	switch {
	case !command.Accepts(len(args)):
		s.wrongArity.add(command.Name, s.place(logged))
	case command.Is(keyspace.Module):
		s.modules.add(command.Name, s.place(logged))
	case command.Flushes(args):
		s.summary.Flushes = append(s.summary.Flushes, s.flush(logged, command))
	case command.Name == "SWAPDB":
		if a, b, ok := command.Swaps(args); ok {
			s.summary.Swaps = append(s.summary.Swaps, Swap{s.place(logged), a, b})
			s.summary.HighestDB = max(s.summary.HighestDB, a, b)
		}
	case command.Name == "MOVE" || command.Name == "COPY":
		if db, ok := command.Destination(args); ok {
			s.summary.HighestDB = max(s.summary.HighestDB, db)
		}
	}
}

func (s *scanner) finish() *Summary {
	summary := &s.summary
	for id, count := range s.counts {
		if count > 0 {
			summary.ByName[s.table.ByID(id).Name] = count
		}
	}
	summary.Unknown, summary.WrongArity, summary.Modules = s.unknown.list, s.wrongArity.list, s.modules.list
	summary.FirstTime, summary.LastTime = unixTime(s.firstTime), unixTime(s.lastTime)
	summary.isMultiPart = s.log.ManifestPath != ""
	summary.Target = s.evidence()

	summary.WrittenAt, summary.Reached = s.modifiedAt(), summary.LastTime
	switch {
	case s.cut == nil && s.lastTime != 0:
		summary.WrittenAt = summary.LastTime
	case summary.Commands == 0 && s.base != nil && !s.base.WrittenAt.IsZero():
		summary.Reached = s.base.WrittenAt
	case s.cut == nil:
		summary.Reached = summary.WrittenAt
	}
	return summary
}

// firstYear is that of Redis. Archives and images that keep no dates give their files an earlier one, such as 1970 or 1980.
const firstYear = 2009

// fileDate returns the time of the newest file, or zero if none has a date.
func (w *walker) fileDate() (newest time.Time) {
	for _, part := range w.log.Parts {
		if part.ModTime.After(newest) && part.ModTime.Year() >= firstYear {
			newest = part.ModTime
		}
	}
	return newest
}

// modifiedAt returns the time of the newest file, or failing that of the base.
func (w *walker) modifiedAt() time.Time {
	newest := w.fileDate()
	if newest.IsZero() && w.base != nil {
		return w.base.WrittenAt
	}
	return newest
}
