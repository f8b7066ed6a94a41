package rewrite

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/budget"
	"github.com/rdbtool/rdbtool/internal/keyspace/script"
	"github.com/rdbtool/rdbtool/rdb"
)

// strategies has the ways to replay an AOF, of which those that size chooses are forced.
var strategies = map[string]strategy{
	"whole base":   {loadWhole: math.MaxInt64, lanes: 1},
	"touched keys": {loadWhole: -1, lanes: 3},
	"partitions":   {loadWhole: -1, partitions: 5},
	"tiny budget":  {loadWhole: -1, lanes: 2, gauge: func(_ budget.Budget, percent, _ int64) bool { return percent > percentInMemory }},
}

// valueText is the same for a value that a replay has decoded and for one that it has passed on.
func valueText(v *rdb.Value) (string, error) {
	switch v.Type() {
	case rdb.TypeString:
		text, err := v.AppendString(nil)
		return string(text), err
	case rdb.TypeStream, rdb.TypeModule, rdb.TypeArray:
		var text strings.Builder
		_, err := v.WriteTo(&text)
		return text.String(), err
	}
	var elements []string
	err := v.Elements(func(el *rdb.Element) error {
		elements = append(elements, fmt.Sprintf("%q %q %v %v %d", el.Field, el.Data, el.Score, el.HasExpiry, el.ExpiresAt))
		return nil
	})
	if v.Type() != rdb.TypeList {
		slices.Sort(elements)
	}
	return strings.Join(elements, ","), err
}

// entryLines has a line for each entry of a source.
func entryLines(t testing.TB, source rdb.Source) (lines []string) {
	t.Helper()
	err := visitEntries(source, func(e *rdb.Entry) error {
		value, err := valueText(&e.Value)
		if e.Kind != rdb.KindKey {
			e.DB = 0
		}
		lines = append(lines, fmt.Sprintf("%d %d %q %v %d %d %d %q %v %q", e.Kind, e.DB, e.Key, e.HasExpiry, e.ExpiresAt, e.Idle, e.Freq, e.Meta, e.Value.Type(), value))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

// account has all that a replay gives. Unless it is to be in order, the entries are sorted.
func account(t testing.TB, r *Result, err error, inOrder bool) []string {
	t.Helper()
	if err != nil {
		return []string{err.Error()}
	}
	lines := entryLines(t, noError(r.source())(t))
	if !inOrder {
		slices.Sort(lines)
	}
	lines = append(lines, fmt.Sprint(r.Version, r.Target, r.Commands, r.ByName, r.Flushes, r.Torn, r.Failed, r.ModuleDefaults))
	for _, skip := range r.Skipped {
		lines = append(lines, fmt.Sprint(skip.Finding, skip.Cause))
	}
	if work := r.ModuleWork; work != nil {
		lines = append(append(lines, entryLines(t, work.Start())...), fmt.Sprint(work.Keys, work.Commands, work.Keyless, work.Cause))
		err = work.Each(t.Context(), func(db int, args [][]byte) error {
			lines = append(lines, fmt.Sprintf("%d %q", db, args))
			return nil
		})
	}
	return append(lines, fmt.Sprint(err))
}

func rescueAccount(t testing.TB, r *Rescue, err error) []string {
	t.Helper()
	if err != nil {
		return []string{err.Error()}
	}
	lines := append(account(t, r.Result, nil, false), slices.Sorted(slices.Values(entryLines(t, r.Saved())))...)
	return append(lines, fmt.Sprint(r.Saved().Version(), r.Losses, r.Deleted, r.Reverted, r.Databases, r.Expired, r.Unselected, r.Uncovered, r.Moved, r.Applied),
		fmt.Sprint(r.Conflicts), fmt.Sprint(r.Uncertain), fmt.Sprint(r.Undecided), fmt.Sprint(r.Unread), fmt.Sprintf("%#v", r.Reused))
}

// replayEachWay requires lanes and partitions to give what one replay in memory does, and returns the result in partitions.
func replayEachWay(t testing.TB, log *aof.Log, options Options) (*Result, error) {
	t.Helper()
	options.LoadedAt = time.Now()
	result, err := replayAOF(t.Context(), log, &options, strategy{loadWhole: -1, lanes: 1})
	inOrder, sorted := account(t, result, err, true), account(t, result, err, false)
	result, err = replayAOF(t.Context(), log, &options, strategies["touched keys"])
	if diff := cmp.Diff(inOrder, account(t, result, err, true)); diff != "" {
		t.Errorf("in lanes:\n%s", diff)
	}
	result, err = replayAOF(t.Context(), log, &options, strategies["partitions"])
	if diff := cmp.Diff(sorted, account(t, result, err, false)); diff != "" {
		t.Errorf("in partitions:\n%s", diff)
	}
	return result, err
}

// undoEachWay is replayEachWay for an undo. It returns the rescue under a tiny budget, for the caller's server to judge.
func undoEachWay(t testing.TB, log *aof.Log, options UndoOptions) (rescue *Rescue, err error) {
	t.Helper()
	now := time.Now()
	if options.From != nil {
		options.FromAgain = rereadable(t, options.From)
	}
	var want []string
	for _, name := range []string{"touched keys", "partitions", "tiny budget"} {
		if options.From != nil {
			options.From = noError(options.FromAgain())(t)
		}
		s := strategies[name]
		s.now = now
		rescue, err = undoAOF(t.Context(), log, &options, s)
		if got := rescueAccount(t, rescue, err); want == nil {
			want = got
		} else if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
	return rescue, err
}

func rereadable(t testing.TB, source rdb.Source) func() (rdb.Source, error) {
	t.Helper()
	var out bytes.Buffer
	w := noError(rdb.NewWriter(&out, rdb.WriterOptions{Version: source.Version()}))(t)
	if err := errors.Join(visitEntries(source, w.WriteEntry), w.Close()); err != nil {
		t.Fatal(err)
	}
	return func() (rdb.Source, error) { return rdb.NewReader(bytes.NewReader(out.Bytes())) }
}

// repeated has a copy of lines for each number from first to last, with that in place of each @.
func repeated(last int, lines string) string {
	var text strings.Builder
	for i := 1; i <= last; i++ {
		text.WriteString(strings.ReplaceAll(lines, "@", fmt.Sprint(i)) + "\n")
	}
	return text.String()
}

func TestTiesLeaveTheOtherKeysApart(t *testing.T) {
	const job = "EVAL redis.call('HSET',ARGV[1]..redis.call('INCR',KEYS[1]),'f','v') 1 bull:q:id bull:q:"
	for name, c := range map[string]struct{ lines, a, b string }{
		"renames":           {repeated(50, "SET tmp:@ 1\nRENAME tmp:@ done:@"), "tmp:7", "done:7"},
		"a queue":           {repeated(50, "LPUSH wait @\nRPOPLPUSH wait active"), "wait", "active"},
		"a chain":           {"SADD a 1\nSUNIONSTORE b a\nSUNIONSTORE c b\nSMOVE c d 1", "a", "d"},
		"a script's names":  {repeated(50, job), "bull:q:id", "bull:q:50"},
		"a sort by pattern": {"RPUSH ids 1 2\nMSET weight:1 2 weight:2 1\nSORT ids BY weight:* STORE sorted", "weight:2", "sorted"},
		"a server's work":   {"VADD v VALUES 1 1 e\nRENAME v w", "v", "w"},
	} {
		log := aofOfLines(t, repeated(500, "SET user:@ v")+c.lines+"\nDEL user:1 user:2 user:3 user:4")
		plan, counts := noError(replayEachWay(t, log, Options{}))(t).replay.(*replay).strategy.plan, map[int]int{}
		for i := range 500 {
			counts[plan.Of(fmt.Append(nil, "user:", i))]++
		}
		if plan.Of([]byte(c.a)) != plan.Of([]byte(c.b)) {
			t.Errorf("%s: %s and %s lie apart", name, c.a, c.b)
		}
		for index, count := range counts {
			if count > 200 {
				t.Errorf("%s: partition %d has %d of 500 untied keys", name, index, count)
			}
		}
	}
}

func TestStrategiesAgreeOnErrorsAndScripts(t *testing.T) {
	keys := repeated(40, "SET k@ v")
	for _, lines := range []string{
		keys + repeated(40, "INCR k@\nLPUSH k@ x") + "NOSUCH\nSWAPDB 0 x",
		keys + "FLUSHDB never\n" + repeated(40, "SADD k@ x"),
		keys + "EVAL redis.call('SET','n',redis.call('DBSIZE')) 0",
		keys + "EVAL redis.call('FLUSHALL') 1 k1\nSET after 1",
		"EVAL redis.call('INCR',KEYS[1]) 1 n0\n" + repeated(20, "EVALSHA "+script.Digest([]byte("redis.call('INCR',KEYS[1])"))+" 1 n@"),
		keys + "SWAPDB 0 3\nMSET a 1 b 2 c 3 a 4\nSELECT 3\nMOVE k1 0\nUNLINK k2 k3 k2\nTRIMSLOTS RANGES 1 0 8000\nSET k1 again",
		keys + "SETRANGE long 200000000 x\nDEL long",
		keys + "VADD v VALUES 1 1 e\nMSET k1 1 v 2 k2 3",
	} {
		for _, allowLoss := range []bool{false, true} {
			_, _ = replayEachWay(t, aofOfLines(t, lines), Options{AllowLoss: allowLoss})
		}
	}
}

// The search for reused IDs looks across partitions.
func TestPartitionsAgreeOnReusedIDs(t *testing.T) {
	const enqueue = "INCR q:id\nHSET q:job:@ data %s\nLPUSH q:wait @\nSET user:@ %[1]s\nSADD seen @"
	before, after := repeated(60, fmt.Sprintf(enqueue, "old"))+repeated(30, "SADD friends:@ 1 2 @"), repeated(20, "INCR q:id\nHSET q:job:@ data new\nLPUSH q:wait @")
	globs := [][]byte{[]byte("q:*")}
	for name, c := range map[string]struct {
		options UndoOptions
		// want is the start of the error, or the number of objects in the report.
		want string
	}{
		"no choice":     {UndoOptions{}, "new objects have taken"},
		"give up":       {UndoOptions{AllowLoss: true}, "20"},
		"keep new":      {UndoOptions{OnConflict: KeepNew}, "60"},
		"renumber":      {UndoOptions{RenumberIDs: globs}, "20"},
		"half renumber": {UndoOptions{RenumberIDs: [][]byte{[]byte("q:job:*")}}, `"q:wait" (db 0): it holds IDs`},
		"no match":      {UndoOptions{RenumberIDs: [][]byte{[]byte("x*")}}, "no lost key has"},
		"other prefix":  {UndoOptions{RenamePrefixes: []Prefix{{[]byte("q:"), []byte("old:")}}}, "0"},
		"other db":      {UndoOptions{MapDB: map[int]int{0: 4}}, "0"},
		"no such db":    {UndoOptions{MapDB: map[int]int{3: 4}}, "no lost key has"},
	} {
		for _, fromBackup := range []bool{false, true} {
			options, lines := c.options, before+"FLUSHALL\n"+after
			options.Flush = OnlyFlush
			if fromBackup {
				options.From, lines = noError(noError(Replay(t.Context(), aofOfLines(t, before), Options{}))(t).Source())(t), after
			}
			rescue, err := undoEachWay(t, aofOfLines(t, lines), options)
			got := fmt.Sprint(err)
			if err == nil {
				var objects int64
				for _, ids := range rescue.Reused {
					objects += ids.Objects
				}
				got = fmt.Sprint(objects)
			}
			if !strings.HasPrefix(got, c.want) {
				t.Errorf("%s, from a backup %v: %s, want %s", name, fromBackup, got, c.want)
			}
		}
	}
}
