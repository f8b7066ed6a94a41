package main

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// wantLoadsAs fails unless a server that loads path holds what another gets from the commands.
func wantLoadsAs(t *testing.T, path string, commands ...string) {
	t.Helper()
	wantHeld(t, testserver.StateOf(t, testserver.Redis72, writeAOF(t, commands...)), testserver.StateOf(t, testserver.Redis72, path))
}

func TestUndoFlushGivesWhatTheServerHadWithoutIt(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		log := fixtures.Flush(kind)
		names := []string{"x.rdb", "x.aof"}
		if kind.HasAOFDir() {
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
	log := writeAOF(t, "SET a 1", "SET n 100", "FLUSHALL", "INCR n")
	before := string(readFile(t, log))
	rdbtool(t, "aof", "repair", log, "--undo-flush").exits(0).prints("FLUSHALL", "--undo-flush -o")
	if o := rdbtool(t, "aof", "repair", log, "--undo-flush", "--json").exits(0); !json.Valid([]byte(o.stdout)) || !strings.Contains(o.stdout, `"n"`) {
		t.Errorf("the plan does not name the key of both sides: %s", o.stdout)
	}
	if files, _ := filepath.Glob(filepath.Join(filepath.Dir(log), "*")); len(files) != 1 || string(readFile(t, log)) != before {
		t.Errorf("the plan left %q", files)
	}
	rdbtool(t, "aof", "repair", writeAOF(t, "SET a 1"), "--undo-flush").exits(1).says("flush")
}

func TestUndoSettlesKeysOfBothSides(t *testing.T) {
	t.Parallel()
	log := writeAOF(t, "SET a 1", "SET n 100", "RPUSH q a b", "FLUSHALL", "INCR n", "RPUSH q c d", "LPOP q", "SET new 1")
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
	rdbtool(t, "aof", "repair", log, "--undo-flush", "--only-restored", "-o", path).exits(1).says(`"q"`, "--apply")
	wantNothingBeside(t, path)
	rdbtool(t, "aof", "repair", log, "--undo-flush", "--only-restored", "--allow-loss", "-o", path).exits(0).says("rdbtool restore", "--on-conflict skip")
	wantLoadsAs(t, path, "SET a 1")
}

func TestUndoChoices(t *testing.T) {
	t.Parallel()
	flushes := []string{"SET a 1", "FLUSHALL", "SET b 2", "SET user:1 3", "FLUSHALL", "SET c 4"}
	deletes := []string{"SET a 1", "SET b 2", "SET user:1 3", "DEL a", "DEL b", "UNLINK user:1"}
	backup := scratch(t, "backup.rdb")
	rdbtool(t, "convert", writeAOF(t, "SET old 0", "SET c 0"), "-o", backup).exits(0)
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
			rdbtool(t, append([]string{"aof", "repair", writeAOF(t, c.log...), "-o", path}, args...)...).exits(0)
			wantLoadsAs(t, path, c.want...)
		})
	}
	path := scratch(t, "x.rdb")
	rdbtool(t, "aof", "repair", writeAOF(t, flushes...), "--undo-flush", "-o", path).exits(1).says("--undo-flush=")
	rdbtool(t, "aof", "repair", writeAOF(t, deletes...), "--undo-deletes", "-o", path).exits(2).says("--since")
	wantNothingBeside(t, path)
}

func TestUndoInPlaceKeepsTheOriginal(t *testing.T) {
	t.Parallel()
	log := writeAOF(t, "SET a 1", "FLUSHALL", "SET b 2")
	original := string(readFile(t, log))
	rdbtool(t, "aof", "repair", log, "--undo-flush", "--in-place").exits(0)
	wantLoadsAs(t, log, "SET a 1", "SET b 2")
	if kept, _ := filepath.Glob(log + "?*"); len(kept) != 1 || string(readFile(t, kept[0])) != original {
		t.Errorf("beside the AOF are %q", kept)
	}
}

func TestUndoInADamagedAOFNeedsAChoice(t *testing.T) {
	t.Parallel()
	log, path := writeAOF(t, "SET a 1", "SET lost 2", "SET b 3", "FLUSHALL", "SET c 4"), scratch(t, "x.rdb")
	writeFile(t, log, []byte(strings.Replace(string(readFile(t, log)), "$4\r\nlost", "\x00\x00\x00\x00\x00\x00\x00\x00", 1)))
	rdbtool(t, "aof", "repair", log, "--undo-flush", "-o", path).exits(1)
	wantNothingBeside(t, path)
	rdbtool(t, "aof", "repair", log, "--undo-flush", "--on-damage", "skip", "--assume-db", "0", "-o", path).exits(0)
	wantLoadsAs(t, path, "SET a 1", "SET b 3", "SET c 4")
}

func TestUndoKnowsADamagedAOFsFlushesByThePlansNumbers(t *testing.T) {
	t.Parallel()
	before := readFile(t, writeAOF(t, "SELECT 0", "SET a 1", "MULTI", "SET x 1"))
	after := readFile(t, writeAOF(t, "SET y 1", "EXEC", "FLUSHALL", "SET f 1", "SET f 2", "FLUSHALL", "SET g 1"))
	log := writeFile(t, scratch(t, "x.aof"), slices.Concat(before, make([]byte, 300), after))
	rdbtool(t, "aof", "repair", log).exits(1).prints("FLUSHALL, command 7", "FLUSHALL, command 10")
	for flush, want := range map[string]string{"7": "SET a 1", "10": "SET f 2"} {
		dest := scratch(t, "rescued.aof")
		rdbtool(t, "aof", "repair", log, "--on-damage", "skip", "--assume-db", "0", "--undo-flush="+flush, "-o", dest).exits(0).prints("command 7:", "command 10:")
		wantLoadsAs(t, dest, want, "SET g 1")
	}
	rdbtool(t, "aof", "repair", log, "--on-damage", "cut", "--undo-flush").exits(1).says("repair drops")
}

func TestUndoDoesNotTakeAnotherFlushForTheBackups(t *testing.T) {
	t.Parallel()
	backup, _ := rdbOf(t, testserver.Redis72, [][]string{{"SET", "a", "1"}})
	log, dest := writeAOF(t, "SET x 1", "SELECT 5", "SET cache 1", "FLUSHDB"), scratch(t, "rescued.aof")
	rdbtool(t, "aof", "repair", log, "--undo-flush", "--from", backup, "-o", dest).exits(1).says("1 of the backup's keys", "=earlier")
	rdbtool(t, "aof", "repair", log, "--undo-flush=earlier", "--from", backup, "-o", dest).exits(0)
	wantLoadsAs(t, dest, "SET a 1", "SET x 1")
	rdbtool(t, "aof", "repair", log, "--undo-flush=last", "--from", backup).exits(1).says("brings nothing back")
	rdbtool(t, "aof", "repair", writeAOF(t, "SET x 1"), "--undo-flush", "--from", writeAOF(t, "SET a 1", "FLUSHALL", "SET b 1")).exits(1).says("--before 2 -o backup.rdb")
}

func TestUndoAFlushDBFromABackupOfSeveralDatabases(t *testing.T) {
	t.Parallel()
	backup, _ := rdbOf(t, testserver.Redis72, [][]string{{"SET", "a", "1"}, {"SELECT", "5"}, {"SET", "other", "1"}})
	log, dest := writeAOF(t, "FLUSHDB", "SET x 1"), scratch(t, "rescued.aof")
	rdbtool(t, "aof", "repair", log, "--undo-flush", "--from", backup, "--db", "0", "-o", dest).exits(0)
	wantLoadsAs(t, dest, "SET a 1", "SET x 1")
}

func TestValkeyLoadsWhatIsMadeOfItsAOFOfCommands(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Valkey9, testserver.Options{AppendOnly: true, Config: []string{"aof-use-rdb-preamble no", "appendfsync always"}})
	server.DoAll([][]string{{"HSET", "h", "a", "1"}, {"HEXPIRE", "h", "99999", "FIELDS", "1", "a"}})
	want := server.State()
	wantLoaded(t, server.Kind, converted(t, "dir", server.AOFPath()), want)
	rdbtool(t, "convert", server.AOFPath(), "-o", scratch(t, "x.rdb")).exits(0).says("add --target valkey-9.2")
	server.Do("FLUSHALL")
	dest := scratch(t, "rescued")
	rdbtool(t, "aof", "repair", server.AOFPath(), "--undo-flush", "-o", dest).exits(0)
	wantLoaded(t, server.Kind, dest, want)
}

func TestAScriptsFlushIsPointedAt(t *testing.T) {
	t.Parallel()
	log := writeAOF(t, "SET a 1", "EVAL redis.call('flushall') 0")
	rdbtool(t, "aof", "repair", log).exits(0).prints("script in command 2 may flush", "--undo-flush")
	rdbtool(t, "dump", log, "--before", "flush").exits(1).says("script in command 2")
}

func TestAnOldServersScriptSeesLongScores(t *testing.T) {
	t.Parallel()
	commands := []string{"EVAL redis.call('set','s',table.concat(redis.call('zrange','z',0,-1,'withscores'),',')) 0"}
	log := writeAOF(t, append([]string{"ZADD z 0.1 a 3 b 1e21 c 1e-7 d inf e -inf f 0.5 g 1e16 h"}, commands...)...)
	wantLoaded(t, testserver.Redis62, converted(t, "x.rdb", log), testserver.StateOf(t, testserver.Redis62, log))
}
