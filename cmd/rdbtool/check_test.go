package main

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/inspect/check"
)

func TestCheckListsTheServersThatLoadAFile(t *testing.T) {
	testserver.Each(t, func(t *testing.T, writer testserver.Kind) {
		fixture := fixtures.RDB(writer)
		var report check.Report
		succeed(t, json.Unmarshal([]byte(rdbtool(t, "check", "--json", fixture.Path(t)).exits(0).stdout), &report))
		if want := len(fixture.Answers(t).State.Keys); !report.Whole || report.Keys != int64(want) {
			t.Errorf("%+v, want %d keys", report, want)
		}
		for _, kind := range testserver.Kinds {
			target := string(kind[:strings.LastIndexByte(string(kind), '.')])
			_, refusal := testserver.TryStart(t, kind, testserver.Options{Load: fixture.Path(t)})
			passed := rdbtool(t, "check", fixture.Path(t), "--target", target).code == 0
			if loads := refusal == nil; slices.Contains(report.LoadsOn, target) != loads || passed != loads {
				t.Errorf("%s loads it: %v, but check lists %q and passes it: %v", kind, loads, report.LoadsOn, passed)
			}
		}
		rdbtool(t, "check", fixtures.AOF(writer).Path(t), fixtures.Flush(writer).Path(t)).exits(0).prints("1 flush")
	})
}

func TestCheckCatchesWhatServersRefuse(t *testing.T) {
	snapshot := func(records string) string {
		return writeFile(t, scratch(t, "dump.rdb"), []byte("REDIS0009"+records+"\xff\x00\x00\x00\x00\x00\x00\x00\x00"))
	}
	emptyManifest := filepath.Dir(writeFile(t, scratch(t, "appendonly.aof.manifest"), nil))
	repeated := snapshot("\x00\x011\x01a\xfe\x01\x00\x011\x01b\xfe\x00\x00\xc0\x01\x01c")
	for path, cause := range map[string]string{
		repeated:                            `"1" in db 0, 2 times`,
		snapshot("\x02\x01s\x02\x01m\x01m"): `"m" twice`,
		writeAOF(t, "SET a 1", "WIPE"):      `"WIPE"`,
		emptyManifest:                       "manifest",
	} {
		if _, refusal := testserver.TryStart(t, testserver.Redis88, testserver.Options{Load: path}); refusal == nil {
			t.Errorf("%s: the server loads it", cause)
		}
		rdbtool(t, "check", path).exits(1).prints("DAMAGED").says(cause)
	}
	rdbtoolWith(t, strings.NewReader(string(readFile(t, repeated))), "check", "-").exits(1).says(`"1" in db 0`)
	rdbtool(t, "convert", repeated, "-o", scratch(t, "x.rdb")).exits(1).says("twice")
	rdbtool(t, "check", writeAOF(t, "WIPE"), "--rename-command", "WIPE=FLUSHALL").exits(0)
	rdbtool(t, "check", writeAOF(t, "JSON.SET doc $ 1", "PUBLISH a b")).exits(0).prints("JSON.SET (1)")
}

func TestATornAOFReadsButIsNotWhole(t *testing.T) {
	whole := writeAOF(t, "SET a 1", "SET b 2")
	data := readFile(t, whole)
	torn := writeFile(t, scratch(t, "appendonly.aof"), data[:len(data)-3])
	rdbtool(t, "dump", torn).exits(0).prints(`"key":"a"`).says("torn")
	rdbtool(t, "check", torn, whole).exits(1).prints("DAMAGED", ": OK").says("torn", "rdbtool aof repair")
	rdbtool(t, "check", torn, scratch(t, "missing")).exits(2)
}
