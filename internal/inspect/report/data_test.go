package report_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

var (
	written = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	// A report is made long after, so that a finding judged against the present shows.
	now       = written.AddDate(1, 0, 0).UnixMilli()
	options   = report.Options{Top: 10, Prefixes: prefix.Rules{Depth: 4}}
	target, _ = rdb.ParseTarget("redis-7.4")
)

const day = 24 * time.Hour

// data is a data set, and a source that gives it out once.
type data struct {
	entries []*rdb.Entry
	later   time.Duration // than the others it was written
}

func (*data) Version() rdb.Version { return target.Version() }

func (d *data) ReadBatch(b *rdb.Batch) error {
	b.Reset()
	if len(d.entries) == 0 {
		return io.EOF
	}
	for ; len(d.entries) > 0 && len(b.Entries) < 500; d.entries = d.entries[1:] {
		b.Add(d.entries[0])
	}
	return nil
}

// set adds a string. A ttl of 0 is none.
func (d *data) set(key, value string, ttl time.Duration) *rdb.Entry {
	e := &rdb.Entry{Key: []byte(key), Value: rdb.StringValue([]byte(value)), HasExpiry: ttl != 0, ExpiresAt: written.Add(ttl).UnixMilli()}
	d.entries = append(d.entries, e)
	return e
}

func (d *data) many(n int, format, value string, ttl time.Duration) {
	for i := range n {
		d.set(fmt.Sprintf(format, i), value, ttl)
	}
}

func (d *data) collection(key string, typ rdb.Type, n int) {
	var b rdb.Builder
	b.Begin(typ, target)
	for i := range n {
		text := strconv.AppendInt([]byte("item"), int64(i), 10)
		b.Add(&rdb.Element{Field: text, Data: text})
	}
	d.set(key, "", 0).Value, _ = b.Value()
}

// healthy returns 3,001 keys of an application with nothing wrong.
func healthy() *data {
	d, random := &data{}, rand.New(rand.NewPCG(1, 2))
	within := func(longest time.Duration) time.Duration { return 1 + time.Duration(random.Int64N(int64(longest))) }
	for i := range 500 {
		d.set(fmt.Sprintf("session:%016x", random.Uint64()), strings.Repeat("s", 200), within(day))
		d.set(fmt.Sprintf("rate:10.0.%d.%d", i/256, i%256), "3", within(30*time.Second))
		d.set(fmt.Sprintf("lock:order:%d", i), "owner", within(20*time.Second))
		d.set(fmt.Sprintf("商品:%d:库存", i), strconv.Itoa(i), 0)
		d.collection(fmt.Sprintf("{user:%d}:profile", i), rdb.TypeHash, 12)
		d.collection(fmt.Sprintf("{user:%d}:cart", i), rdb.TypeList, 5)
	}
	d.collection("leaderboard", rdb.TypeSortedSet, 2000)
	return d
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func reportOn(t testing.TB, sets ...*data) *report.Report {
	t.Helper()
	builder := report.NewBuilder(options)
	for i, d := range sets {
		source := &report.Source{Name: fmt.Sprintf("shard %d.rdb", i), Format: "snapshot", WrittenAt: written.Add(d.later), Now: now, Target: report.Target{Target: target}}
		check(t, pipeline.Run(t.Context(), d, builder.Add(source)))
	}
	return builder.Report()
}

// aofText is an AOF that starts when the data is written.
type aofText []byte

func (l *aofText) do(command string) { *l = aof.AppendCommand(*l, strings.Fields(command)...) }

func (l *aofText) repeat(n int, format string) {
	for i := range n {
		l.do(strings.ReplaceAll(format, "#", strconv.Itoa(i)))
	}
}

func (l *aofText) at(since time.Duration) { *l = aof.AppendTimestamp(*l, written.Add(since).Unix()) }

func reportOnAOF(t *testing.T, text aofText) *report.Report {
	t.Helper()
	log, err := aof.NewLog("my log.aof", bytes.NewReader(text), int64(len(text)))
	check(t, err)
	replayed, err := rewrite.Replay(t.Context(), log, rewrite.Options{})
	check(t, err)
	source := &report.Source{Name: "my log.aof", Format: "log", Size: log.Size(), WrittenAt: replayed.WrittenAt, Target: report.Target{Target: target}}
	source.AOF, err = report.ReadAOF(t.Context(), fsys.Disk{}, log, &replayed.Summary, nil, options.Top)
	check(t, err)
	measure, err := source.AOF.MeasureRewrite(replayed)
	check(t, err)
	entries, err := replayed.Source()
	check(t, err)
	builder := report.NewBuilder(options)
	check(t, pipeline.Run(t.Context(), entries, pipeline.Tee(measure, builder.Add(source))))
	return builder.Report()
}
