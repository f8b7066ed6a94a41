package report_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/inspect/report"
	"github.com/rdbtool/rdbtool/rdb"
)

// expect checks that the findings are those with the given IDs, and that the first one's example starts so.
func expect(t *testing.T, r *report.Report, ids, example string) {
	t.Helper()
	var got []string
	for _, f := range r.Findings {
		got = append(got, f.ID)
		if f.Evidence == "" || f.Cure == "" || f.Command == "" {
			t.Errorf("a part is missing from %+v", f)
		}
	}
	if !slices.Equal(got, strings.Fields(ids)) {
		t.Fatalf("got findings %+v, want %q", r.Findings, ids)
	}
	if ids != "" && (len(r.Findings[0].Examples) == 0 || !strings.HasPrefix(string(r.Findings[0].Examples[0]), example)) {
		t.Errorf("got examples %q, want one like %q", r.Findings[0].Examples, example)
	}
}

func withCounters(d *data, hot uint8, ttl time.Duration) {
	for _, e := range d.entries {
		e.HasFreq, e.Freq = true, 5
	}
	e := d.set("home:page", "html", ttl)
	e.HasFreq, e.Freq = true, hot
}

func withArchive(d *data, n int, idle, ttl time.Duration) {
	for i := range n {
		e := d.set(fmt.Sprint("archive:", i), strings.Repeat("a", 4000), ttl*time.Duration(i+1))
		e.HasIdle, e.Idle = true, uint64(idle.Seconds())
	}
}

func TestFindingsInData(t *testing.T) {
	for _, c := range []struct {
		name, id, example string
		add               func(d *data)
	}{
		{"healthy", "", "", func(*data) {}},

		{"one expiry time", "expiry-spike", "warm:", func(d *data) { d.many(400, "warm:%d", "v", time.Hour) }},
		{"expiry times across two ticks, weeks ahead", "expiry-spike", "warm:", func(d *data) {
			d.many(200, "warm:a:%d", "v", 30*day-time.Second)
			d.many(200, "warm:b:%d", "v", 30*day+time.Second)
		}},
		{"one expiry time for under a tenth", "", "", func(d *data) { d.many(300, "warm:%d", "v", time.Hour) }},
		{"one expiry time that had passed", "", "", func(d *data) { d.many(400, "warm:%d", "v", -time.Hour) }},
		{"expiry times over two minutes", "", "", func(d *data) {
			for i := range 1200 {
				d.set(fmt.Sprint("warm:", i), "v", time.Hour+time.Duration(i)*time.Second/10)
			}
		}},

		{"hot key with a minute left", "hot-key-expiring", "home:page", func(d *data) { withCounters(d, 80, time.Minute) }},
		{"hot key with six minutes left", "", "", func(d *data) { withCounters(d, 80, 6*time.Minute) }},
		{"lukewarm key with a minute left", "", "", func(d *data) { withCounters(d, 9, time.Minute) }},

		{"markers for ever", "empty-markers", "miss:", func(d *data) {
			d.many(40, "miss:a:%d", "", 0)
			d.many(30, "miss:b:%d", "NULL", 0)
			d.many(30, "miss:c:%d", "nil", day)
		}},
		{"too few markers", "", "", func(d *data) { d.many(99, "miss:%d", "null", 0) }},
		{"markers that expire", "", "", func(d *data) { d.many(200, "miss:%d", "null", 10*time.Minute) }},
		{"short values", "", "", func(d *data) { d.many(200, "flag:%d", "nul", 0) }},

		{"lock", "lock-without-ttl", "job:7:lock", func(d *data) { d.set("job:7:lock", "owner", 0) }},
		{"lock in camel case", "lock-without-ttl", "orderLock", func(d *data) { d.collection("orderLock", rdb.TypeHash, 1) }},
		{"mutex in capitals", "lock-without-ttl", "SYNC_MUTEX", func(d *data) { d.set("SYNC_MUTEX", "1", 0) }},
		{"words that hold lock", "", "", func(d *data) {
			for _, key := range []string{"block:1", "clock", "user:1:locked", "unlock", "BLOCKS", "locksmith:2", "k"} {
				d.set(key, "1", 0)
			}
			d.collection("locks:history", rdb.TypeList, 3)
		}},

		{"many elements", "big-key", "followers", func(d *data) { d.collection("followers", rdb.TypeList, 50_000) }},
		{"long string", "big-key", "blob", func(d *data) { d.set("blob", strings.Repeat("x", 5<<20), 0) }},
		{"nearly big", "", "", func(d *data) {
			d.collection("followers", rdb.TypeList, 49_999)
			d.set("blob", strings.Repeat("x", 3<<20), 0)
		}},

		{"idle for a month", "idle", "archive:", func(d *data) { withArchive(d, 100, 30*day, 0) }},
		{"idle for six days", "", "", func(d *data) { withArchive(d, 100, 6*day, 0) }},
		{"idle with TTLs", "", "", func(d *data) { withArchive(d, 100, 30*day, time.Hour) }},
		{"little is idle", "", "", func(d *data) { withArchive(d, 30, 30*day, 0) }},

		{"one hash tag", "slot-skew", "{shop}:", func(d *data) { d.many(200, "{shop}:%d", "v", 0) }},
		{"one hash tag on few keys", "", "", func(d *data) { d.many(140, "{shop}:%d", "v", 0) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := healthy()
			c.add(d)
			expect(t, reportOn(t, d), c.id, c.example)
		})
	}
}

func TestAShardWithTwiceItsShare(t *testing.T) {
	for keys, id := range map[int]string{2100: "slot-skew", 1900: ""} {
		shards := []*data{{}, {}, {}}
		shards[0].many(1000, "a:%d", "value", 0)
		shards[1].many(keys, "b:%d", "value", 0)
		shards[2].many(1000, "c:%d", "value", 0)
		expect(t, reportOn(t, shards...), id, "b:")
	}
}

func TestShortTTLsOfALaterShardAreNoSpike(t *testing.T) {
	later := healthy()
	later.later = time.Hour
	for _, e := range later.entries {
		e.ExpiresAt += time.Hour.Milliseconds()
	}
	expect(t, reportOn(t, healthy(), later), "", "")
}

func TestFindingsInAOFs(t *testing.T) {
	for _, c := range []struct {
		name, ids, example string
		write              func(l *aofText)
	}{
		{"no waste", "", "", func(l *aofText) { l.repeat(500, "SET page:# "+strings.Repeat("x", 500)) }},

		{"flush", "flush-in-log", "user:", func(l *aofText) { l.repeat(5, "SET user:# v"); l.do("FLUSHALL") }},
		{"flush after a swap", "flush-in-log", "user:", func(l *aofText) {
			l.do("SET user:1 v")
			l.do("SWAPDB 0 3")
			l.do("SELECT 3")
			l.do("FLUSHDB")
		}},
		{"flush of nothing", "", "", func(l *aofText) { l.do("FLUSHALL"); l.do("SET user:1 v") }},
		{"flush of an empty database", "", "", func(l *aofText) { l.do("SET user:1 v"); l.do("SELECT 3"); l.do("FLUSHDB") }},

		{"churn", "rewrite-due", "counter", func(l *aofText) { l.repeat(5000, "INCR counter") }},
		{"a little churn", "", "", func(l *aofText) { l.repeat(500, "INCR counter") }},
		{"all written three times", "", "", func(l *aofText) {
			for range 3 {
				l.repeat(2000, "SET key:# value")
			}
		}},

		{"written key with a minute left", "hot-key-expiring", "views", func(l *aofText) {
			l.repeat(100, "SET user:# v EX 30")
			l.repeat(60, "INCR views")
			l.do("EXPIRE views 60")
			l.repeat(1000, "SET item:# v")
		}},
		{"written key with an hour left", "", "", func(l *aofText) { l.repeat(60, "INCR views"); l.do("EXPIRE views 3600") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			var l aofText
			l.at(0)
			c.write(&l)
			expect(t, reportOnAOF(t, l), c.ids, c.example)
		})
	}
}

func TestCommandsAreSafeToPaste(t *testing.T) {
	for key, want := range map[string]string{
		"lock:$(rm x)":     `redis-cli EXPIRE 'lock:$(rm x)' 60`,
		"lock:\x1b[2J\nrm": `redis-cli EXPIRE KEY 60`,
	} {
		d := &data{}
		d.set(key, "1", 0)
		if got := reportOn(t, d).Findings[0].Command; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
