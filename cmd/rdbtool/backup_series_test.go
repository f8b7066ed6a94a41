//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/server/backupjob"
)

// A shelf is a directory of backups, on the disk or in a bucket.
type shelf struct {
	dir   string
	put   func(name string, data []byte)
	names func() []string
}

func shelfOnDisk(t *testing.T) shelf {
	dir := t.TempDir()
	put := func(name string, data []byte) {
		succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		writeFile(t, filepath.Join(dir, name), data)
	}
	return shelf{dir, put, func() (names []string) {
		entries, err := os.ReadDir(dir)
		succeed(t, err)
		for _, e := range entries {
			names = append(names, e.Name())
		}
		return names
	}}
}

func shelfInBucket(t *testing.T, s3 *testserver.S3, prefix string) shelf {
	return shelf{inBucket + prefix, func(name string, data []byte) { s3.Put(t, prefix+"/"+name, data) }, func() (names []string) {
		for _, key := range s3.Keys(t, prefix+"/") {
			name, _, _ := strings.Cut(key, "/")
			names = append(names, name)
		}
		return slices.Compact(names)
	}}
}

func (s shelf) want(t *testing.T, names ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(s.names())); !slices.Equal(got, slices.Sorted(slices.Values(names))) {
		t.Fatalf("the directory holds %q, want %q", got, names)
	}
}

func backUpAsJSON(t *testing.T, args ...string) (report backupjob.Report) {
	t.Helper()
	o := rdbtool(t, append([]string{"backup", "--json"}, args...)...).exits(0)
	succeed(t, json.Unmarshal([]byte(o.stdout), &report))
	return report
}

// holding gives the server so many keys in each database.
func holding(server *testserver.Server, counts ...int) *testserver.Server {
	commands := [][]string{{"FLUSHALL"}}
	for db, count := range counts {
		commands = append(commands, []string{"SELECT", fmt.Sprint(db)})
		for i := range count {
			commands = append(commands, []string{"SET", fmt.Sprint("k", i), "v"})
		}
	}
	server.DoAll(commands)
	return server
}

func testRetention(t *testing.T, s shelf) {
	server := startEmpty(t, syncAtOnce)
	saved := func(counts ...int) []byte { return readFile(t, holding(server, counts...).Save()) }
	day := func(n int) string { return fmt.Sprintf("db-202001%02dT030000Z.rdb.gz", n) }
	full := saved(400, 100)
	for n, data := range [][]byte{
		1: full, 2: full, // which is the last with database 1
		3: saved(400, 49), 4: full[:len(full)/2], 5: saved(224, 1), 6: saved(200), // which is the last before a flush
		7: saved(0), 8: saved(300), 9: saved(300), 10: saved(300),
	} {
		if data != nil {
			s.put(day(n), gzipped(t, data))
		}
	}
	others := []string{day(8) + ".keep", "db-29990101T030000Z.rdb.gz", "db-20200101T030000Z.rdb", "db-20201301T030000Z.rdb.gz", "db-latest.rdb.gz", "a" + day(1)}
	for _, name := range others {
		s.put(name, full)
	}
	pattern, before := s.dir+"/db-{time}.rdb.gz", s.names()
	rdbtool(t, "backup", "unix://"+scratch(t, "no-server"), "-o", pattern, "--keep", "1").exits(2)
	s.want(t, before...)

	report := backUpAsJSON(t, urlOf(server), "-o", pattern, "--keep", "2")
	held := append(others, day(2), day(2)+".keep", day(4), day(6), day(6)+".keep", day(8))
	s.want(t, append(held, day(10), filepath.Base(report.Path))...)
	if len(report.Removed) != 5 || len(report.Held) != 5 || report.Keys != 300 || !strings.Contains(report.Held[0].Reason, "dated later") || !strings.Contains(report.Held[1].Reason, "database 1") {
		t.Errorf("%+v", report)
	}
	rdbtool(t, "diff", report.Path, server.Save()).exits(0)

	// The successors that showed the losses are gone now.
	var o outcome
	testserver.Eventually(t, "a new second", func() bool {
		o = rdbtool(t, "backup", urlOf(server), "-o", pattern, "--keep", "1")
		return o.code == 0
	})
	o.says("Removed", "is kept as")
	if len(s.names()) != len(held)+1 || slices.ContainsFunc(held, func(name string) bool { return !slices.Contains(s.names(), name) }) {
		t.Errorf("the directory holds %q", s.names())
	}
	if strings.Contains(o.stderr, "stop the server") {
		t.Error(o.stderr)
	}
}

func testClusterRetention(t *testing.T, s shelf) {
	nodes := testserver.StartCluster(t, testserver.Redis72, 3, syncAtOnce)
	fillCluster(nodes, 30)
	day := func(n int) string { return fmt.Sprintf("c-202001%02dT030000Z", n) }
	for n := range 3 {
		rdbtool(t, "backup", urlOf(nodes[0]), "-o", s.dir+"/"+day(n+1)).exits(0)
	}
	s.put(day(1)+"/notes.txt", nil)
	nodes[1].Do("FLUSHALL")
	report := backUpAsJSON(t, urlOf(nodes[0]), "-o", s.dir+"/c-{time}/", "--keep", "1")
	s.want(t, day(1), day(3), day(3)+".keep", filepath.Base(report.Path))
	if len(report.Files) != 3 || !strings.Contains(report.Held[1].Reason, "shard-2.rdb") {
		t.Errorf("%+v", report)
	}
	rdbtool(t, "diff", s.dir+"/c-{time}", report.Path).exits(0)

	// --force keeps what it replaces, for the same reason.
	kept := backUpAsJSON(t, urlOf(nodes[0]), "-o", s.dir+"/"+day(3), "--force").Held[0].Path
	rdbtool(t, "diff", s.dir+"/"+day(3), report.Path).exits(0)
	rdbtool(t, "check", kept).exits(0)
	if !strings.Contains(kept, ".kept-2") {
		t.Errorf("%q does not have the backup's date", kept)
	}
	rdbtool(t, "diff", kept, report.Path).exits(1)
}

func TestRetentionOnDisk(t *testing.T) {
	t.Parallel()
	testRetention(t, shelfOnDisk(t))
}

func TestRetentionOfAClusterOnDisk(t *testing.T) {
	t.Parallel()
	testClusterRetention(t, shelfOnDisk(t))
}

func TestASeriesRefusesWrongUsage(t *testing.T) {
	t.Parallel()
	server := "unix://" + scratch(t, "no-server")
	for text, flags := range map[string][]string{
		"needs {time}":      {"-o", "x.rdb", "--keep", "3"},
		"from 1 up":         {"-o", "x-{time}.rdb", "--keep", "0"},
		"last part":         {"-o", "{time}/x.rdb", "--keep", "3"},
		"--follow":          {"-o", "x-{time}/", "--follow"},
		"needs a directory": {"-o", "s3://backups/x/", "--follow"},
		"standard output":   {"-o", "-", "--to", "aof", "--json"},
	} {
		rdbtool(t, append([]string{"backup", server}, flags...)...).exits(2).says(text)
	}
	rdbtool(t, "check", scratch(t, "x-{time}.rdb")).exits(2).says("x-{time}.rdb")
}

var unattendedCommand = regexp.MustCompile(`(?m)^(?:ExecStart=/usr/local/bin/| +- exec | +- )?((?:test .*)?rdbtool .*\{time\}.*)$`)

func testUnattendedRecipes(t *testing.T, _ *testserver.S3) {
	server, drill, dir := holding(startEmpty(t, syncAtOnce), 1000), startEmpty(t, syncAtOnce), t.TempDir()
	here := strings.NewReplacer("redis://db:6379", urlOf(server), "redis://drill:6379", urlOf(drill), "/var/lib/rdbtool", t.TempDir(), "/data", dir)
	_, section, _ := strings.Cut(string(readFile(t, inModule(t, "docs/backup.md"))), "\n## Unattended\n")
	commands := unattendedCommand.FindAllStringSubmatch(section, -1)
	if len(commands) != 6 {
		t.Fatalf("found %q", commands)
	}
	for _, command := range slices.Insert(commands, 2, commands[2]) { // a pod can restart
		runLine(t, dir, "", here.Replace(command[1]))
	}
	restarted := testserver.Start(t, server.Kind, testserver.Options{Dir: dir, AppendOnly: true})
	for _, other := range []*testserver.Server{drill, restarted} {
		if diff := testserver.Diff(server.State(), other.State()); diff != "" {
			t.Error(diff)
		}
	}
}
