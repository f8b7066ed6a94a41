package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/fixtures"
	"github.com/rdbtool/rdbtool/internal/testserver"
)

// wantLoadsAs fails unless a server that loads path holds what another gets from the commands.
func wantLoadsAs(t *testing.T, path string, commands ...string) {
	t.Helper()
	wantHeld(t, testserver.StateOf(t, testserver.Redis72, writeLog(t, commands...)), testserver.StateOf(t, testserver.Redis72, path))
}

func TestUndoFlushGivesWhatTheServerHadWithoutIt(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		log := fixtures.Flush(kind)
		names := []string{"x.rdb", "x.aof"}
		if kind.HasLogDir() {
			names = append(names, "rescued")
		}
		for _, name := range names {
			path := scratch(t, name)
			rdbtool(t, "aof", "repair", log.Path(t), "--undo-flush", "-o", path).exits(0)
			wantHeld(t, log.Undone().Answers(t).State, testserver.StateOf(t, kind, path))
		}
	})
}

func TestUndoWithoutAnOutputOnlyPlans(t *testing.T) {
	t.Parallel()
	log := writeLog(t, "SET a 1", "SET n 100", "FLUSHALL", "INCR n")
	before := string(readFile(t, log))
	rdbtool(t, "aof", "repair", log, "--undo-flush").exits(0).prints("FLUSHALL", "--undo-flush -o")
	if o := rdbtool(t, "aof", "repair", log, "--undo-flush", "--json").exits(0); !json.Valid([]byte(o.stdout)) || !strings.Contains(o.stdout, `"n"`) {
		t.Errorf("the plan does not name the key of both sides: %s", o.stdout)
	}
	if files, _ := filepath.Glob(filepath.Join(filepath.Dir(log), "*")); len(files) != 1 || string(readFile(t, log)) != before {
		t.Errorf("the plan left %q", files)
	}
	rdbtool(t, "aof", "repair", writeLog(t, "SET a 1"), "--undo-flush").exits(1).says("flush")
}

func TestUndoSettlesKeysOfBothSides(t *testing.T) {
	t.Parallel()
	log := writeLog(t, "SET a 1", "SET n 100", "RPUSH q a b", "FLUSHALL", "INCR n", "RPUSH q c d", "LPOP q", "SET new 1")
	for how, want := range map[string][]string{
		"merge": {"SET n 101", "RPUSH q a b d"},
		"new":   {"SET n 1", "RPUSH q d"},
		"old":   {"SET n 100", "RPUSH q a b"},
	} {
		path := scratch(t, "x.rdb")
		rdbtool(t, "aof", "repair", log, "--undo-flush", "--on-conflict", how, "-o", path).exits(0)
		wantLoadsAs(t, path, append(want, "SET a 1", "SET new 1")...)
		if how == "merge" {
			wantLoadsAs(t, path+".conflicts.rdb", "SET n 100", "RPUSH q a b")
		}
	}
	path := scratch(t, "x.rdb")
	rdbtool(t, "aof", "repair", log, "--undo-flush", "--on-conflict", "fail", "-o", path).exits(1)
	wantNothingBeside(t, path)
	rdbtool(t, "aof", "repair", log, "--undo-flush", "--only-restored", "-o", path).exits(0).says("rdbtool restore", "--on-conflict skip")
	wantLoadsAs(t, path, "SET a 1")
}

func TestUndoChoices(t *testing.T) {
	t.Parallel()
	flushes := []string{"SET a 1", "FLUSHALL", "SET b 2", "SET user:1 3", "FLUSHALL", "SET c 4"}
	deletes := []string{"SET a 1", "SET b 2", "SET user:1 3", "DEL a", "DEL b", "UNLINK user:1"}
	backup := scratch(t, "backup.rdb")
	rdbtool(t, "convert", writeLog(t, "SET old 0", "SET c 0"), "-o", backup).exits(0)
	for flags, c := range map[string]struct{ log, want []string }{
		"--undo-flush=2":                          {flushes, []string{"SET a 1", "SET c 4"}},
		"--undo-flush=last":                       {flushes, []string{"SET b 2", "SET user:1 3", "SET c 4"}},
		"--undo-flush=all":                        {flushes, []string{"SET a 1", "SET b 2", "SET user:1 3", "SET c 4"}},
		"--undo-flush=last --match user:*":        {flushes, []string{"SET user:1 3", "SET c 4"}},
		"--undo-flush --from BACKUP":              {[]string{"SET c 4"}, []string{"SET old 0", "SET c 4"}},
		"--undo-deletes --since 5":                {deletes, []string{"SET b 2", "SET user:1 3"}},
		"--undo-deletes --since 4 --before 6":     {deletes, []string{"SET a 1", "SET b 2"}},
		"--undo-deletes --since 1 --match user:*": {deletes, []string{"SET user:1 3"}},
	} {
		t.Run(flags, func(t *testing.T) {
			args := strings.Fields(flags)
			for i := range args {
				args[i] = strings.Replace(args[i], "BACKUP", backup, 1)
			}
			path := scratch(t, "x.rdb")
			rdbtool(t, append([]string{"aof", "repair", writeLog(t, c.log...), "-o", path}, args...)...).exits(0)
			wantLoadsAs(t, path, c.want...)
		})
	}
	path := scratch(t, "x.rdb")
	rdbtool(t, "aof", "repair", writeLog(t, flushes...), "--undo-flush", "-o", path).exits(1).says("--undo-flush=")
	rdbtool(t, "aof", "repair", writeLog(t, deletes...), "--undo-deletes", "-o", path).exits(2).says("--since")
	wantNothingBeside(t, path)
}

func TestUndoInPlaceKeepsTheOriginal(t *testing.T) {
	t.Parallel()
	log := writeLog(t, "SET a 1", "FLUSHALL", "SET b 2")
	original := string(readFile(t, log))
	rdbtool(t, "aof", "repair", log, "--undo-flush", "--in-place").exits(0)
	wantLoadsAs(t, log, "SET a 1", "SET b 2")
	if kept, _ := filepath.Glob(log + "?*"); len(kept) != 1 || string(readFile(t, kept[0])) != original {
		t.Errorf("beside the log are %q", kept)
	}
}

func TestUndoInADamagedLogNeedsAChoice(t *testing.T) {
	t.Parallel()
	log, path := writeLog(t, "SET a 1", "SET lost 2", "SET b 3", "FLUSHALL", "SET c 4"), scratch(t, "x.rdb")
	writeFile(t, log, []byte(strings.Replace(string(readFile(t, log)), "$4\r\nlost", "\x00\x00\x00\x00\x00\x00\x00\x00", 1)))
	rdbtool(t, "aof", "repair", log, "--undo-flush", "-o", path).exits(1)
	wantNothingBeside(t, path)
	rdbtool(t, "aof", "repair", log, "--undo-flush", "--on-damage", "skip", "-o", path).exits(0)
	wantLoadsAs(t, path, "SET a 1", "SET b 3", "SET c 4")
}
