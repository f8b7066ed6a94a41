package report

import (
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// activity follows the commands of an AOF.
type activity struct {
	*AOF
	table    *command.Table
	commands *aof.Reader
	// end is the number of the first command to leave out, and ended is set once it or the end is reached.
	end    int64
	ended  bool
	counts *writeCounts
	keys   [][]byte
	// occupied has a few of the keys written to each database since its last flush.
	// A command that may write to any database files its keys under anyDB.
	occupied map[int][]Name
	// full is a database that has all the keys it needs there, or noDB.
	full int
	// scripted has the flushes of logged scripts.
	scripted map[int64][]rewrite.Flush
}

const anyDB, noDB = -1, -2

func (l *AOF) readActivity(ctx context.Context, log *aof.Log, summary *rewrite.Summary, renames map[string]string, top int) error {
	table, err := command.NewTable(renames)
	if err != nil {
		return err
	}
	a := &activity{
		AOF: l, table: table, commands: log.Commands(), end: math.MaxInt64,
		counts: new(writeCounts), occupied: map[int][]Name{}, full: noDB,
	}
	if holdsScripts(table, summary) {
		if a.scripted, err = replays.ScriptFlushes(ctx, log, rewrite.Options{Renames: renames}); a.scripted == nil {
			return err // damage among the commands may lie after the cut
		}
	}
	if len(summary.Flushes)+len(a.scripted) > 0 && log.HasRDB() {
		if err := a.readBase(ctx, log); err != nil {
			return err
		}
	}
	l.dividePeriods(summary.FirstTime, summary.LastTime)
	if summary.Cut != nil {
		a.end = summary.Cut.Number
	}
	if err := pipeline.RunJobs(ctx, func(*pipeline.Turn) pipeline.Job { return &activityJob{activity: a} }); err != nil {
		return err
	}
	ranked := a.counts.ranked(max(top, hotKeys))
	l.MostWritten, l.hot = ranked[:min(top, len(ranked))], a.counts.hot(ranked)
	return nil
}

// An activityJob counts the keys of some commands while another reads the next.
type activityJob struct {
	*activity
	written writeBatch
}

func (j *activityJob) Take() error {
	const batchCommands, batchBytes = 8192, 256 << 10
	if j.ended {
		return io.EOF
	}
	for n := 0; n < batchCommands && len(j.written.names) < batchBytes; n++ {
		logged, err := j.commands.Next()
		if err != nil || logged.Number >= j.end {
			j.ended = true
			if _, torn := errors.AsType[*aof.TornError](err); torn || errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		j.Commands++
		if spec := j.table.Lookup(logged.Args); spec != nil && logged.Kind == aof.KindPlain && !spec.Is(command.ReadOnly) {
			j.visit(logged, spec, &j.written)
		}
	}
	return nil
}

func (j *activityJob) Work() error { return nil }

func (j *activityJob) Commit() error {
	j.counts.take(&j.written)
	return nil
}

func holdsScripts(table *command.Table, summary *rewrite.Summary) bool {
	for id := range table.Len() {
		if spec := table.ByID(id); spec.MayHideFlush() && summary.ByName[spec.Name] > 0 {
			return true
		}
	}
	return false
}

// earlierFlushes returns those in the generations that a follower had before an AOF.
func earlierFlushes(ctx context.Context, tree fsys.Tree, log *aof.Log, renames map[string]string) ([]Flush, error) {
	if !generation.IsPresent(tree, log) {
		return nil, nil
	}
	list, err := generation.Number(ctx, tree, log)
	if err != nil {
		return nil, err
	}
	table, err := command.NewTable(renames)
	if err != nil {
		return nil, err
	}
	var flushes []Flush
	for _, g := range list[:len(list)-1] {
		var l AOF
		err := g.Read(func(old *aof.Log) error {
			summary, err := rewrite.Scan(ctx, old, rewrite.Options{Renames: renames})
			if summary == nil || len(summary.Flushes) == 0 && !holdsScripts(table, summary) {
				return err
			}
			return l.readActivity(ctx, old, summary, renames, 0)
		})
		// The follower has said so if one is damaged, and may have removed one meanwhile.
		if err != nil && !generation.IsMissingOrDamaged(err) {
			return nil, err
		}
		flushes = append(flushes, l.Flushes...)
	}
	return flushes, nil
}

func (a *activity) readBase(ctx context.Context, log *aof.Log) error {
	base, err := log.RDB()
	if err != nil {
		return err
	}
	for e, err := range rdb.Entries(ctx, base) {
		if err != nil {
			return err
		} else if e.Kind == rdb.KindKey {
			a.occupy(e.DB, e.Key)
		}
	}
	return nil
}

func (a *activity) occupy(db int, key []byte) {
	if db == a.full {
		return
	}
	if names := a.occupied[db]; len(names) == mostExamples {
		a.full = db
	} else if !slices.Contains(names, Name(key)) {
		a.occupied[db] = append(names, Name(key))
	}
}

func (a *activity) visit(logged *aof.Command, spec *command.Spec, written *writeBatch) {
	if len(a.Writes) > 0 && logged.Time != 0 {
		// A clock that was set back can date a command outside the first and the last.
		period := (logged.Time - a.Writes[0].From.Unix()) / a.Period
		a.Writes[min(max(period, 0), int64(len(a.Writes)-1))].Writes++
	}
	args := logged.Args
	a.keys = spec.AppendKeys(a.keys[:0], args)
	for _, key := range a.keys {
		written.add(logged.DB, key)
	}
	for _, flush := range a.scripted[logged.Number] {
		a.flush(logged, flush.DB, flush.All)
	}
	switch {
	case spec.Flushes(args):
		a.flush(logged, logged.DB, spec.Name == flushAll)
	case spec.Name == "SWAPDB":
		if x, y, ok := spec.Swaps(args); ok {
			a.occupied[x], a.occupied[y], a.full = a.occupied[y], a.occupied[x], noDB
		}
	case spec.ReachesUnnamed(args) && len(a.keys) == 0:
		a.occupied[anyDB] = append([]Name{}, a.occupied[anyDB]...)
	case len(a.keys) == 0, spec.Name == "DEL", spec.Name == "UNLINK":
	case spec.Name == "MOVE", spec.Name == "COPY":
		a.occupy(anyDB, a.keys[0])
	default:
		a.occupy(logged.DB, a.keys[0])
	}
}

func (a *activity) flush(logged *aof.Command, db int, all bool) {
	f := Flush{Number: logged.Number, Command: flushDB, DB: db}
	if logged.Time != 0 {
		f.Time = time.Unix(logged.Time, 0).UTC()
	}
	emptied := []int{db}
	if all {
		f.Command, emptied = flushAll, slices.Sorted(maps.Keys(a.occupied))
	}
	f.Undoable = a.occupied[anyDB] != nil
	for _, db := range emptied {
		f.Undoable = f.Undoable || a.occupied[db] != nil
		f.examples = append(f.examples, a.occupied[db][:min(len(a.occupied[db]), mostExamples-len(f.examples))]...)
		delete(a.occupied, db)
	}
	a.Flushes, a.full = append(a.Flushes, f), noDB
}

// dividePeriods covers the AOF's time with round periods.
func (l *AOF) dividePeriods(first, last time.Time) {
	const mostPeriods = 60
	if first.IsZero() {
		return
	}
	from, span := first.Unix(), max(last.Unix()-first.Unix(), 0)
	round := []int64{1, 2, 5, 10, 30, minute, 2 * minute, 5 * minute, 10 * minute, 30 * minute, hour, 3 * hour, 6 * hour, 12 * hour}
	l.Period = (span/(mostPeriods-1)/day + 1) * day
	if i := slices.IndexFunc(round, func(period int64) bool { return span/period < mostPeriods-1 }); i >= 0 {
		l.Period = round[i]
	}
	for i := range (from%l.Period+span)/l.Period + 1 {
		l.Writes = append(l.Writes, Period{From: time.Unix(from-from%l.Period+i*l.Period, 0).UTC()})
	}
}

type keyID struct {
	db   int
	name string
}

var replays = private.Take[private.Replays[aof.Log, rewrite.Options, rewrite.Place, rewrite.Flush, rewrite.Summary, rdb.Target]]()
