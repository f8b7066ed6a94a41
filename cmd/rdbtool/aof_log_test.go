package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// listedNumbers returns the first column of a listing.
func listedNumbers(o outcome) string {
	var numbers []string
	for line := range strings.Lines(o.stdout) {
		numbers = append(numbers, strings.Fields(line)[0])
	}
	return strings.TrimPrefix(strings.Join(numbers, " "), "NUMBER ")
}

func TestAofLogFilters(t *testing.T) {
	log := aof.AppendTimestamp(nil, 1798761600)
	for i, command := range []string{
		"SET a 1", "SET b a", "rename b c", "XGROUP CREATE s g 0 MKSTREAM", "MOVE a 2",
		"SELECT 2", "FLUSHDB", "SWAPDB 0 1", "wipe", "NOSUCH a",
	} {
		if i == 5 {
			log = aof.AppendTimestamp(log, 1798761660)
		}
		log = aof.AppendCommand(log, strings.Fields(command)...)
	}
	path := writeFile(t, scratch(t, "appendonly.aof"), log)
	for flags, want := range map[string]string{
		"":                                       "1 2 3 4 5 6 7 8 9 10",
		"--key a":                                "1 5 7 8",
		"--key a --db 2":                         "5 7",
		"--key c --db 0":                         "3 8",
		"--match [bs] --exclude b --before 5":    "4",
		"--command xgroup,Rename":                "3 4",
		"--command flushall":                     "",
		"--key z --rename-command wipe=FLUSHALL": "7 8 9",
		"--since @1798761601":                    "6 7 8 9 10",
		"--until @1798761601 --since 4":          "4 5",
		"--until @1798761601 --from 4":           "4 5",
	} {
		if got := listedNumbers(rdbtool(t, append([]string{"aof", "log", path}, strings.Fields(flags)...)...).exits(0)); got != want {
			t.Errorf("%s: listed %q, want %q", flags, got, want)
		}
	}
	rdbtool(t, "aof", "log", writeAOF(t, "SET a 1"), "--since", "@1").exits(1).says("no timestamps")
}

func TestAofLogKeepsDataText(t *testing.T) {
	long := strings.Repeat("x", 100)
	path := writeAOF(t, "SET \x1b[2J\n\xff\u202e "+long, "SADD s"+strings.Repeat(" m", 20))
	rdbtool(t, "aof", "log", path).exits(0).prints(`SET "\x1b[2J\n\xff\u202e" "xxx`, `"...(100 bytes)`, "m (6 more)")
	rdbtool(t, "aof", "log", path, "--full").exits(0).prints(" " + long + "\n")
	rdbtool(t, "aof", "log", path, "--json").exits(0).prints(`"args":["SET","base64:G1sySgr/4oCu","` + long)
}

func TestAofLogListsUpToDamage(t *testing.T) {
	whole := readFile(t, writeAOF(t, "SET a 1", "SET b 2"))
	torn := writeFile(t, scratch(t, "torn.aof"), whole[:len(whole)-3])
	damaged := writeFile(t, scratch(t, "damaged.aof"), slices.Concat(whole, []byte("junk"), whole))
	if got := listedNumbers(rdbtool(t, "aof", "log", torn).exits(0).says("Listed up to there")); got != "1" {
		t.Errorf("of a torn AOF, listed %q", got)
	}
	if got := listedNumbers(rdbtool(t, "aof", "log", damaged).exits(1).says("aof repair")); got != "1 2" {
		t.Errorf("of a damaged AOF, listed %q", got)
	}
}

func TestAofLogPointsAtTheServersBytes(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{AppendOnly: true, Config: []string{"aof-timestamp-enabled yes", "aof-use-rdb-preamble no"}})
	start := time.Now().Add(-2 * time.Second)
	server.Do("SET", "in base", "1")
	server.Rewrite()
	server.DoAll([][]string{{"SELECT", "4"}, {"RPUSH", "list", "a", "b"}})
	rdbtool(t, "aof", "log", server.Save()).exits(1).says("only an AOF holds commands")

	var names []string
	for line := range strings.Lines(rdbtool(t, "aof", "log", server.AOFPath(), "--json").exits(0).stdout) {
		var row struct {
			Number, Offset, DB int
			Part, Command      string
			Time               time.Time
			Args               []string
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		names = append(names, row.Command)
		part, err := os.ReadFile(filepath.Join(server.AOFPath(), row.Part))
		if err != nil || !strings.HasPrefix(string(part[row.Offset:]), string(testserver.AppendCommand(nil, row.Args...))) {
			t.Errorf("%s is not where it is said to be (%v)", line, err)
		}
		if row.Number != len(names) || row.Time.Before(start) || row.DB != []int{0, 0, 4, 4}[len(names)-1] {
			t.Errorf("command %d is listed as %s", len(names), line)
		}
	}
	if want := []string{"SELECT", "SET", "SELECT", "RPUSH"}; !slices.Equal(names, want) {
		t.Errorf("listed %v, want %v", names, want)
	}
}
