package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestSalvageCountsWhatIsMissingFromOurOwnRDB(t *testing.T) {
	t.Parallel()
	// Database 0 comes in two places, which no server's file shows.
	var lines strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&lines, `{"db":%d,"key":"key:%d","type":"string","value":"value"}`+"\n", i/1000%2, i)
	}
	source, written := writeFile(t, scratch(t, "keys.jsonl"), []byte(lines.String())), scratch(t, "dump.rdb")
	rdbtool(t, "convert", source, "-o", written).exits(0)
	whole := readFile(t, written)
	if rdbtool(t, "convert", source, "-o", "-", "--to", "rdb").exits(0).stdout != string(whole) {
		t.Error("a file and standard output differ")
	}
	for _, kind := range testserver.Kinds {
		if keys := len(testserver.StateOf(t, kind, written).Keys); keys != 3000 {
			t.Errorf("%s loads %d keys", kind, keys)
		}
	}
	holed := slices.Clone(whole)
	clear(holed[2000:6000])
	for name, damaged := range map[string][]byte{"holed": holed, "cut": whole[:len(whole)/2]} {
		path := writeFile(t, scratch(t, "damaged.rdb"), damaged)
		run := rdbtool(t, "salvage", path, "--assume-db", "0", "--json", "-o", scratch(t, "out.rdb")).exits(0)
		var report struct{ Keys, Missing int }
		if err := json.Unmarshal([]byte(run.stdout), &report); err != nil || report.Missing == 0 || report.Keys+report.Missing != 3000 {
			t.Errorf("%s: got %+v, %v", name, report, err)
		}
	}
	uncounted := writeFile(t, scratch(t, "cut.rdb"), []byte("REDIS0009\xfe\x00\x00\x04key1\x01v\x00\x04ke"))
	rdbtool(t, "salvage", uncounted, "--json", "-o", scratch(t, "out.rdb")).exits(0).prints("missing_unknown").says("not known")
}
