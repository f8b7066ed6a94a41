package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// inspection is what scripts read of inspect --json.
type inspection struct {
	Keys, Expired int64
	Memory        int64 `json:"memory_bytes"`
	Tables        int64 `json:"table_bytes"`
	Findings      []struct {
		ID       string
		Examples []string
	}
	Sources []struct {
		Writer, Target string
		Keys           int64
		AOF            struct {
			Flushes   []struct{ Number int64 }
			Rewritten int64 `json:"rewritten_bytes"`
		} `json:"log"`
	}
	Databases []struct{ DB, Keys int }
	Types     []struct {
		Type string
		Keys int
	}
	Modules  []struct{ Module string }
	Prefixes []struct{ Prefix string }
	Largest  []struct{ Key string } `json:"largest_by_memory"`
}

func inspected(t *testing.T, args ...string) (got inspection) {
	t.Helper()
	if err := json.Unmarshal([]byte(rdbtool(t, append([]string{"inspect", "--json"}, args...)...).exits(0).stdout), &got); err != nil {
		t.Fatal(err)
	}
	return got
}

func (in inspection) findings() string {
	var all []string
	for _, f := range in.Findings {
		all = append(all, f.ID)
	}
	return strings.Join(all, " ")
}

func TestInspectCountsWhatTheServerHolds(t *testing.T) {
	for _, kind := range testserver.Kinds {
		for _, fixture := range []fixtures.Fixture{fixtures.RDB(kind), fixtures.AOF(kind), fixtures.Flush(kind)} {
			want, counted := map[string]int{}, map[string]int{}
			for _, key := range fixture.Answers(t).State.Keys {
				want[key.Type]++
				want[strconv.Itoa(key.DB)]++
			}
			got := inspected(t, fixture.Path(t), "--skip-expired")
			for _, db := range got.Databases {
				counted[strconv.Itoa(db.DB)] = db.Keys
			}
			for _, typ := range got.Types {
				counted[typ.Type] = typ.Keys
			}
			if !maps.Equal(counted, want) {
				t.Errorf("%s: counted %v, want %v", fixture, counted, want)
			}
			if flushed := strings.Contains(got.findings(), "flush-in-log"); flushed != (fixture == fixtures.Flush(kind)) {
				t.Errorf("%s: found %q", fixture, got.findings())
			}
		}
		if got := inspected(t, fixtures.RDB(kind).Path(t)).Sources[0]; got.Writer != strings.Replace(string(kind), "-", " ", 1) {
			t.Errorf("%s wrote it, not %q", kind, got.Writer)
		}
	}
}

func TestInspectAgreesWithDumpOnMemory(t *testing.T) {
	path := fixtures.RDB(testserver.Redis62).Path(t)
	totals := map[int64]bool{}
	for _, target := range []string{"redis-6.2", "valkey-9.1"} {
		got := inspected(t, path, "--target", target)
		sum := got.Tables
		for line := range strings.Lines(rdbtool(t, "dump", path, "--no-values", "--target", target).exits(0).stdout) {
			var key inspection
			if err := json.Unmarshal([]byte(line), &key); err != nil {
				t.Fatal(err)
			}
			sum += key.Memory
		}
		if sum != got.Memory || totals[sum] || got.Sources[0].Target != target {
			t.Errorf("on %s the keys and tables take %d, and the total is %d", target, sum, got.Memory)
		}
		totals[sum] = true
	}
}

func TestInspectFlags(t *testing.T) {
	log := writeAOF(t, "SET a;b;1 1 PXAT 5000", "SET a;c;2 1", "SET d;e;3 "+strings.Repeat("x", 100))
	if got := inspected(t, log, "--separator", ";", "--depth", "1", "--top", "1"); got.Keys != 3 || got.Expired != 1 ||
		fmt.Sprint(got.Prefixes, got.Largest) != "[{d;} {a;}] [{d;e;3}]" {
		t.Errorf("got %+v", got)
	}
	if got := inspected(t, log, "--now", "@4"); got.Expired != 0 {
		t.Errorf("%d keys had expired before their time", got.Expired)
	}
	whole, part := inspected(t, log), inspected(t, log, log, "--match", "a*")
	if part.Keys != 4 || part.Sources[1].Keys != 2 || part.Sources[1].AOF.Rewritten != whole.Sources[0].AOF.Rewritten {
		t.Errorf("got %+v", part)
	}
	if got := inspected(t, fixtures.Vectors.Path(t)); fmt.Sprint(got.Modules) != "[{vectorset}]" {
		t.Errorf("got modules %v", got.Modules)
	}
	for _, wrong := range []string{"--top=0", "--top=10001", "--depth=0", "--depth=17", "--html=-", "--fail-on=big-key,typo", "--target=redis-1"} {
		rdbtool(t, "inspect", log, wrong).exits(2).says(wrong[:strings.Index(wrong, "=")])
	}
}

func TestInspectFailsOnlyOnTheNamedFindings(t *testing.T) {
	demo := fixtures.Demo.Path(t)
	flush := strconv.FormatInt(inspected(t, demo).Sources[0].AOF.Flushes[0].Number, 10)
	rdbtool(t, "inspect", demo, "--fail-on", "big-key, flush-in-log").exits(1).
		prints("FLUSHALL", "command "+flush, "--undo-flush", "incr.aof").says("flush-in-log")
	rdbtool(t, "inspect", demo, "--fail-on", "big-key").exits(0)
	rdbtool(t, "inspect", demo, "--fail-on", "flush-in-log", "--before", flush).exits(0)
}

func TestInspectWritesThePageWholeOrNotAtAll(t *testing.T) {
	whole := readFile(t, fixtures.RDB(testserver.Redis74).Path(t))
	path, html := writeFile(t, scratch(t, "dump.rdb"), whole), scratch(t, "report.html")
	rdbtoolWith(t, bytes.NewReader(whole[:len(whole)-9]), "inspect", "-", "--html", html).exits(1).says("offset")
	wantNothingBeside(t, html)

	rdbtool(t, "inspect", path, "--html", html).exits(0).prints("redis 7.4.7", "REDIS0012")
	if !bytes.HasPrefix(readFile(t, html), []byte("<!doctype html>")) {
		t.Error("that is no page")
	}
	rdbtool(t, "inspect", path, "--html", html).exits(2).says("--force")
	rdbtool(t, "inspect", path, "--html", html, "--force").exits(0)
	rdbtool(t, "inspect", path, "--html", path, "--force").exits(2)
}

func TestInspectOnWhatAServerTracks(t *testing.T) {
	server := testserver.Start(t, testserver.Redis74, testserver.Options{AppendOnly: true, Config: []string{"maxmemory-policy allkeys-lfu"}})
	var commands [][]string
	for i := range 1000 {
		id := strconv.Itoa(i)
		commands = append(commands,
			[]string{"SET", "session:" + id, strings.Repeat(id, 40), "EX", strconv.Itoa(600 + i*37)},
			[]string{"HSET", "user:" + id, "name", "Ann", "visits", id},
			[]string{"GET", "session:7"})
	}
	server.DoAll(commands)
	snapshot := server.Save()
	if found := inspected(t, snapshot).findings() + inspected(t, server.AOFPath()).findings(); found != "" {
		t.Errorf("healthy data raises %q", found)
	}
	saved, err := os.Stat(snapshot)
	if err != nil {
		t.Fatal(err)
	}
	// The server also saves access counters, and its packed hashes take more room than plain ones.
	if got := inspected(t, server.AOFPath()).Sources[0].AOF.Rewritten; got < saved.Size()*7/10 || got > saved.Size() {
		t.Errorf("a rewrite would leave %d bytes, but the server saved %d", got, saved.Size())
	}

	server.Do("EXPIRE", "session:7", "200")
	if got := inspected(t, server.Save()); got.findings() != "hot-key-expiring" || got.Findings[0].Examples[0] != "session:7" {
		t.Errorf("got %+v", got.Findings)
	}

	server.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	server.Do("FLUSHALL")
	server.Do("SET", "fresh", "value")
	server.Do("RESTORE", "old", "0", server.Do("DUMP", "fresh").Text, "IDLETIME", "3000000")
	if got := inspected(t, server.Save()); got.findings() != "idle" || got.Findings[0].Examples[0] != "old" {
		t.Errorf("got %+v", got.Findings)
	}
}
