package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/inspect/diff"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A HiddenRDBError says that the AOF of a data directory may not stand for its RDB.
type HiddenRDBError struct {
	AOF, RDB string
	// Reason is a clause, with no text from the data or its names.
	Reason string
}

func (e *HiddenRDBError) Error() string {
	return fmt.Sprintf("it holds the AOF %q and the RDB %q: %s", e.AOF, e.RDB, e.Reason)
}

const (
	// Files up to comparedSize are always compared, however their dates look.
	comparedSize = 16 << 20
	// The search for the RDB's moment in the AOF takes leastRounds, and more while they fit in searchedBytes.
	leastRounds, searchedBytes, roundOverhead = 4, 64 << 20, 128 << 10
	// No server happens to take back fewWrites commands exactly.
	fewWrites = 100
)

// refuseHiddenRDB lets the AOF of a data directory pass if it agrees with the RDB there, or goes on from it.
func (s *Source) refuseHiddenRDB(ctx context.Context, dir string, options Options) error {
	if s.Location.Passed == "" || s.AOF == nil || options.AsAOF || options.MeansAOF {
		return nil
	}
	// Copies with no events keep the comparison from reporting on either.
	log := *s
	log.events = nil
	other := &Source{Path: s.Location.Passed, Location: Location{Path: s.Location.Passed}, Tree: s.Tree, archive: s.archive, Kind: RDB}
	defer other.Close()
	if err := other.openBytes(ctx, nil); err != nil {
		return fmt.Errorf("%w\nThat RDB may be newer than the AOF beside it. To read the AOF all the same, give %s", err, display.Path(s.Location.Path))
	}
	saved, err := other.Load(ctx, rewrite.Options{})
	if err != nil {
		return ctx.Err() // what has no RDB's header holds no data to prefer
	}
	defer s.events.Begin("Comparing with the RDB", 0)()
	c := &comparison{log: &log, saved: saved}
	reason, err := c.judge(ctx)
	if reason == "" && c.beganEmptyAfterSave(ctx) {
		reason = "the AOF was begun empty after the RDB was saved with data, as when appendonly is turned on in the configuration file"
	}
	if reason == "" || err != nil {
		return err
	}
	s.HiddenRDB = (&HiddenRDBError{s.Location.Path, s.Location.Passed, reason})
	if options.ReportsHiddenRDB {
		return nil
	}
	return &Error{dir, s.HiddenRDB}
}

// A comparison holds an AOF against the RDB in its data directory.
type comparison struct {
	log   *Source
	saved *Data
	// ttlsDrift is set if the AOF holds TTLs that count from whenever it is read.
	ttlsDrift bool
}

// judge returns why the AOF may not stand for the RDB, or "".
func (c *comparison) judge(ctx context.Context) (reason string, err error) {
	savedAt := c.saved.WrittenAt()
	saved := "the RDB, saved at " + display.Time(savedAt) + ","
	if c.aofIsEmpty() && c.rdbHasData(ctx) {
		return "the AOF is empty while " + saved + " is not, as when appendonly is turned on in the configuration file", nil
	}
	var rewrittenAt time.Time
	if base, _ := c.log.AOF.RDB(); base != nil { // reading the AOF reports any damage
		rewrittenAt = base.Header().WrittenAt
	}
	size := c.log.Size + c.saved.Size
	if rewrittenAt.After(savedAt) || (size > comparedSize || c.rewrittenJustAfter()) && c.aheadByFileDates() {
		return "", nil
	}
	summary, err := rewrite.Scan(ctx, c.log.AOF, rewrite.Options{})
	if err != nil || summary.LastTime.After(savedAt) {
		return "", ctx.Err()
	}
	c.ttlsDrift = summary.ByName["RESTORE"] > 0 && c.log.AOF.ManifestPath == ""
	// A copy makes a file's date later, never earlier.
	endsBefore := func(t time.Time) bool { return !t.IsZero() && t.Before(savedAt.Add(-time.Second)) }
	mayBeAhead := !endsBefore(c.lastAppend()) && !endsBefore(summary.LastTime)

	// If the AOF is ahead, it held the RDB's data at some moment. Each key that differs must have been
	// written since, so that moment is before the last write of every one of them.
	before := summary.Commands + 1
	for round := int64(0); round < max(leastRounds, searchedBytes/(size+roundOverhead)); round++ {
		differing, err := c.differences(ctx, before, summary.Commands)
		switch damage, ok := errors.AsType[*Error](err); {
		case ok && damage.Path == c.saved.Path:
			return saved + " may be the newer of the two, but is damaged", nil
		case err != nil && round == 0 && isAOFError(err):
			return "", ctx.Err()
		case err != nil:
			return "", err
		case len(differing) == 0 && c.mayHaveReturned(ctx, summary, before):
			return saved + " holds the data of an earlier moment of the AOF, and no date shows whether the AOF went on from there or the server came back to it", nil
		case len(differing) == 0:
			return "", nil
		}
		if before, err = c.firstOfLastWrites(ctx, differing, before); err != nil {
			return "", err
		}
		if before == 0 || !mayBeAhead {
			return saved + " holds other data that the AOF does not lead on from, as when appendonly has been turned off", nil
		}
	}
	if c.aheadByFileDates() {
		return "", nil
	}
	return saved + " holds other data, and nothing shows which of the two is the newer", nil
}

// mayHaveReturned is for an RDB with the data that the AOF had before a command. With appendonly turned off, a
// server can have come back to that by taking back a few writes, or by a flush.
func (c *comparison) mayHaveReturned(ctx context.Context, summary *rewrite.Summary, before int64) bool {
	later := summary.Commands + 1 - before
	if later == 0 || c.trustsFileDates() && !c.lastAppend().Before(c.saved.ModTime) {
		return false
	}
	return later < fewWrites || len(summary.Flushes) == 0 && !c.rdbHasData(ctx)
}

// isAOFError reports whether reading the AOF will report err, with the advice that goes with it.
func isAOFError(err error) bool {
	return fault.Has[*rewrite.CommandError](err) || fault.Has[*rdb.FormatError](err)
}

// beganEmptyAfterSave reports whether the AOF is the newer, and yet never held what the RDB does.
func (c *comparison) beganEmptyAfterSave(ctx context.Context) bool {
	base, _ := c.log.AOF.RDB() // reading the AOF reports any damage
	return base != nil && c.log.AOF.Parts[0].Seq == 1 && base.Header().WrittenAt.After(c.saved.WrittenAt()) && isEmpty(base) && c.rdbHasData(ctx)
}

func (c *comparison) rdbHasData(ctx context.Context) bool {
	entries, err := c.saved.Entries(ctx)
	return err != nil || !isEmpty(entries)
}

func (c *comparison) aofIsEmpty() bool {
	base, err := c.log.AOF.RDB()
	if err != nil || base != nil && !isEmpty(base) {
		return false
	}
	_, err = c.log.AOF.Commands().Next()
	return errors.Is(err, io.EOF)
}

func isEmpty(entries rdb.Source) bool {
	for e, err := range rdb.Entries(context.Background(), entries) {
		if err != nil || e.Kind == rdb.KindKey || e.Kind == rdb.KindFunction {
			return false
		}
	}
	return true
}

func (c *comparison) lastAppend() time.Time {
	return slices.MaxFunc(c.log.AOF.Parts, func(a, b aof.Part) int { return a.ModTime.Compare(b.ModTime) }).ModTime
}

// rewrittenJustAfter orders a rewrite and a save of the same second. An empty base is a server's start.
func (c *comparison) rewrittenJustAfter() bool {
	base, _ := c.log.AOF.RDB() // reading the AOF reports any damage
	return base != nil && base.Header().WrittenAt.Equal(c.saved.WrittenAt()) && c.log.AOF.Parts[0].ModTime.After(c.saved.ModTime) && !isEmpty(base)
}

func (c *comparison) aheadByFileDates() bool {
	return c.trustsFileDates() && c.lastAppend().After(c.saved.ModTime)
}

// trustsFileDates reports whether those of the RDB and of a base file show no copy since the save.
func (c *comparison) trustsFileDates() bool {
	const slowestSave = 5 << 20 // bytes a second
	isOwnDate := func(date, inside time.Time, size int64) bool {
		return date.Sub(inside) <= time.Duration(2+size/slowestSave)*time.Second
	}
	savedAt, parts := c.saved.WrittenAt(), c.log.AOF.Parts
	if base, _ := c.log.AOF.RDB(); base != nil && len(parts) > 1 && parts[0].ModTime.After(savedAt) &&
		!isOwnDate(parts[0].ModTime, base.Header().WrittenAt, parts[0].Size) {
		return false
	}
	return isOwnDate(c.saved.ModTime, savedAt, c.saved.Size)
}

// differences returns the names that differ between the RDB and the AOF before a command, each with the value 0.
func (c *comparison) differences(ctx context.Context, before, commands int64) (map[string]int64, error) {
	options := rewrite.Options{AllowLoss: true}
	if before <= commands {
		options.Before = before
	}
	result, err := rewrite.Replay(ctx, c.log.AOF, options)
	if err != nil {
		return nil, err
	}
	data, now := c.log.Replayed(result), c.saved.WrittenAt().UnixMilli()
	differing := map[string]int64{}
	_, err = diff.Compare(ctx,
		diff.Source{Name: data.Path, Now: now, Run: data.WithoutModuleWork().Run},
		diff.Source{Name: c.saved.Path, Now: now, Run: c.saved.Run},
		diff.Options{MostDetails: 100},
		func(change *diff.Change) error {
			if c.matters(change) {
				differing[string(change.Name)] = 0
			}
			return nil
		})
	if work := data.ModuleWork(); work != nil {
		for _, key := range work.Keys {
			delete(differing, string(key.Name))
		}
	}
	return differing, err
}

// matters leaves out what can differ between the two files of one server at one moment.
func (c *comparison) matters(change *diff.Change) bool {
	if change.Kind != rdb.KindKey && change.Kind != rdb.KindFunction {
		return false
	}
	if change.Verb != diff.Changed {
		return !change.Expired
	}
	return change.Unlisted > 0 || slices.ContainsFunc(change.Details, func(d diff.Detail) bool {
		if d.Verb == diff.Changed && d.Part == diff.PartExpiry { // Redis 6 reads the clock again to log a TTL
			before, _ := strconv.ParseInt(string(d.Before), 10, 64)
			after, _ := strconv.ParseInt(string(d.After), 10, 64)
			return !c.ttlsDrift && max(before-after, after-before) > time.Second.Milliseconds()
		}
		// Not every read of a stream is logged, but each entry that becomes pending is, and each XACK.
		return d.Part != diff.PartConsumer && (d.Part != diff.PartPending || d.Verb != diff.Changed)
	})
}

// firstOfLastWrites finds for each name the last command before a number that can have changed it,
// and returns the first of those. It returns 0 if some name has none.
func (c *comparison) firstOfLastWrites(ctx context.Context, lastWrites map[string]int64, before int64) (int64, error) {
	table, err := command.NewTable(nil)
	var (
		keys    [][]byte
		lastAny int64 // the last command that can change keys without naming them
	)
	for reader := c.log.AOF.Commands(); err == nil; err = ctx.Err() {
		logged, end := reader.Next()
		if end != nil || logged.Number >= before { // the replay has read this far
			break
		}
		if logged.Kind != aof.KindPlain {
			continue
		}
		spec := table.Lookup(logged.Args)
		keys = keys[:0]
		if spec != nil && !spec.ReachesUnnamed(logged.Args) {
			keys = spec.AppendKeys(keys, logged.Args)
		}
		if len(keys) == 0 {
			lastAny = logged.Number
		}
		for _, key := range keys {
			if _, differs := lastWrites[string(key)]; differs {
				lastWrites[string(key)] = logged.Number
			}
		}
	}
	for _, number := range lastWrites {
		before = min(before, max(number, lastAny))
	}
	return before, err
}
