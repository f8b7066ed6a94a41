package report_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rdbtool/rdbtool/internal/inspect/report"
	"github.com/rdbtool/rdbtool/rdb"
)

func TestEveryViewAddsUp(t *testing.T) {
	other := healthy()
	other.set("far", "v", 2*365*day).DB = 7
	r := reportOn(t, healthy(), other)
	if r.Keys != 6003 || r.WithTTL != 3001 || r.Expired != 3000 {
		t.Errorf("got %+v with %d expired", r.Totals, r.Expired)
	}
	var sources, databases report.Totals
	types, prefixes := report.Totals{Memory: r.TableBytes}, report.Totals{Memory: r.TableBytes}
	for _, s := range r.Sources {
		sources.Add(s.Totals)
	}
	for _, db := range r.Databases {
		databases.Add(db.Totals)
	}
	for _, typ := range r.Types {
		types.Add(typ.Totals)
	}
	for _, p := range r.Prefixes {
		prefixes.Add(p.Totals)
	}
	for _, sum := range []report.Totals{sources, databases, types, prefixes} {
		if sum != r.Totals {
			t.Errorf("a view adds up to %+v, not %+v", sum, r.Totals)
		}
	}
	if top := r.LargestByElements; top[0].Name != "leaderboard" || top[0].Elements != 2000 || top[1].Source != 1 || len(top) != options.Top {
		t.Errorf("the largest are %+v", top)
	}
}

func TestTimesFallIntoTheirBins(t *testing.T) {
	d := &data{}
	for i, ttl := range []time.Duration{-time.Millisecond, time.Millisecond, time.Minute - time.Millisecond, time.Minute, day, 400 * day} {
		e := d.set(fmt.Sprint(i), "v", ttl)
		e.HasIdle, e.Idle, e.HasFreq, e.Freq = true, uint64(i*30), true, uint8(i*51)
	}
	r := reportOn(t, d)
	for want, bins := range map[string][]report.Bin{
		"overdue=1 under 1 min=2 1-10 min=1 1-7 d=1 over 30 d=1":             r.Expiry,
		"overdue=1 under 10 s=1 30 s-1 min=1 1-2 min=1 1-2 d=1 over 365 d=1": r.Timeline,
		"under 1 min=2 1-10 min=4":                                           r.Idle,
		"0=1 50-99=1 100-255=4":                                              r.Frequency,
	} {
		var got []string
		for _, bin := range bins {
			if bin.Keys > 0 {
				got = append(got, fmt.Sprintf("%s=%d", bin.Label, bin.Keys))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

// troubled returns data that raises most findings, and overflows the prefix tree.
func troubled() *data {
	d := healthy()
	withCounters(d, 200, 40*time.Second)
	d.many(2000, "cache:page:%d", strings.Repeat("p", 600), time.Hour)
	d.many(600, "{shop}:miss:%d", "null", 0)
	d.collection("订单:排行榜:"+strings.Repeat("很长的名字", 12), rdb.TypeSet, 60_000)
	d.set("lock:\x1b[2J\xff", "1", 0)
	for i := range 3000 {
		name := strings.Map(func(r rune) rune { return r - '0' + 'g' }, fmt.Sprint(i))
		d.set("name:"+name+":inbox", "v", 0)
	}
	d.many(200, "name:late:%d", strings.Repeat("l", 2000), 0)
	d.set("name:late:inbox", "v", 0)
	return d
}

func TestTheNumberOfCoresChangesNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var outputs [2][]byte
	for i, cores := range []int{1, 8} {
		runtime.GOMAXPROCS(cores)
		var err error
		outputs[i], err = json.Marshal(reportOn(t, troubled()))
		check(t, err)
	}
	if !bytes.Equal(outputs[0], outputs[1]) {
		t.Error(cmp.Diff(string(outputs[0]), string(outputs[1])))
	}
	if want := `"base64:bG9jazobWzJK/w=="`; !bytes.Contains(outputs[0], []byte(want)) {
		t.Errorf("the binary key is not there as %s", want)
	}
}

func TestNothingIsAllocatedForEachKey(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools drop what they are given")
	}
	d := healthy()
	allocations := func(times int) float64 {
		entries := slices.Repeat(d.entries[:3000], times)
		return testing.AllocsPerRun(1, func() { reportOn(t, &data{entries: entries}) })
	}
	if few, many := allocations(1), allocations(11); many-few > 3000 {
		t.Errorf("30,000 more keys took %.0f more allocations", many-few)
	}
}

func busyAOF() (l aofText) {
	for minute := range 90 {
		l.at(time.Duration(minute) * time.Minute)
		l.repeat(1+minute%30, "HINCRBY stats:# hits 1")
		if minute == 40 || minute == 70 {
			l.do("FLUSHALL")
		}
	}
	l.do("MULTI")
	l.do("MSET a 1 stats:0 2")
	l.do("EXEC")
	return l
}

func TestAOFActivity(t *testing.T) {
	r := reportOnAOF(t, append(busyAOF(), "*2\r\n$3\r\nDEL"...))
	log := r.Sources[0].AOF
	var writes int64
	for _, period := range log.Writes {
		writes += period.Writes
	}
	if writes != 3*465+3 || log.Period != 120 || len(log.Writes) != 45 || log.Writes[1].Writes != 3+4 || log.TornBytes != 11 {
		t.Errorf("%d writes in %+v", writes, log)
	}
	if want := (report.WrittenKey{Name: "stats:0", Writes: 91}); log.MostWritten[0] != want {
		t.Errorf("the most written is %+v", log.MostWritten[0])
	}
	want := fmt.Sprintf("rdbtool aof repair 'my log.aof' --undo-flush=%d -o rescued/", 2*465+66+2)
	if len(log.Flushes) != 2 || r.Findings[0].Command != want {
		t.Errorf("got %+v and %+v", log.Flushes, r.Findings)
	}
}

func TestAHotKeyIsFoundAmongMoreKeysThanFit(t *testing.T) {
	var l aofText
	l.repeat(2500, "DEL "+strings.Repeat("k", 8000)+"#")
	l.repeat(20, "INCR late")
	want := report.WrittenKey{Name: "late", Writes: 20, Approximate: true}
	if got := reportOnAOF(t, l).Sources[0].AOF.MostWritten[0]; got != want {
		t.Errorf("got %.40v", got)
	}
}
