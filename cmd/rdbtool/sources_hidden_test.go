package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// copiedLater copies a data directory so that its dates call the AOF the newer.
func copiedLater(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	succeed(t, os.CopyFS(copied, os.DirFS(dir)))
	succeed(t, filepath.WalkDir(copied, func(path string, entry os.DirEntry, _ error) error {
		date := time.Now().Add(2 * time.Hour)
		if entry.Name() == "dump.rdb" {
			date = date.Add(-time.Hour)
		}
		return os.Chtimes(path, date, date)
	}))
	return copied
}

func wantConvertsTo(t *testing.T, kind testserver.Kind, source string, want *testserver.State) {
	t.Helper()
	if diff := testserver.Diff(want, testserver.StateOf(t, kind, converted(t, "x.rdb", source))); diff != "" {
		t.Error(diff)
	}
}

func TestAStaleAOFIsNotTakenForTheData(t *testing.T) {
	t.Parallel()
	eachRepairedServer(t, func(t *testing.T, kind testserver.Kind) {
		for _, later := range [][]string{{"SET", "new", "1"}, {"INCR", "n"}, {"DEL", "key:1"}, {"EXPIRE", "key:2", "9000"}} {
			server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
			server.DoAll(append(numberedSets(0, 5), []string{"INCR", "n"}, []string{"INCR", "n"}))
			log := filepath.Base(server.AOFPath())
			server.DoAll([][]string{{"CONFIG", "SET", "appendonly", "no"}, later, {"SAVE"}})
			archive := writeFile(t, scratch(t, "data.tar"), tarOf(t, server.Dir, ""))
			for _, dir := range []string{server.Dir, copiedLater(t, server.Dir), archive} {
				out := scratch(t, "x.rdb")
				for _, command := range [][]string{{"convert", "-o", out}, {"salvage", "-o", out}, {"check"}, {"dump"}} {
					rdbtool(t, append(command, dir)...).exits(1).says("holds other data", "rdbtool diff")
				}
				wantNothingBeside(t, out)
				rdbtool(t, "inspect", dir, "--fail-on", "aof-hides-rdb").exits(1).prints("aof-hides-rdb", "dump.rdb -o")
				rdbtool(t, "dump", filepath.Join(dir, log)).exits(0).prints("key:1")
				rdbtool(t, "aof", "log", dir).exits(0).prints("key:1")
				rdbtool(t, "aof", "repair", dir).exits(0)
				rdbtool(t, "aof", "rewrite", dir, "-o", out).exits(0)
			}
			wantConvertsTo(t, kind, filepath.Join(archive, "dump.rdb"), server.State())
			server.Stop()
		}
	})
}

func TestAnAOFThatAgreesOrIsAheadNeedsNoChoice(t *testing.T) {
	t.Parallel()
	eachRepairedServer(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.DoAll(append(numberedSets(0, 50), []string{"INCR", "n"}, []string{"EXPIRE", "key:9", "9000"}, []string{"SAVE"}))
		for _, later := range [][][]string{
			{{"PING"}},
			append(numberedSets(50, 150), lines("SET new 1; DEL key:1; MULTI; INCR n; RENAME key:2 key:3; EXEC")...),
			slices.Repeat([][]string{{"INCR", "n"}}, 30),
			{{"FLUSHDB"}},
		} {
			server.DoAll(later)
			server.AOFPath()
			wantConvertsTo(t, kind, copiedLater(t, server.Dir), server.State())
			rdbtool(t, "inspect", server.Dir, "--fail-on", "aof-hides-rdb").exits(0)
		}
		server.Do("SET", "last", "1")
		server.Rewrite()
		wantConvertsTo(t, kind, server.Dir, server.State())
	})
}

func TestAServerMayHaveComeBackToAnEarlierStateOfItsAOF(t *testing.T) {
	t.Parallel()
	for _, later := range []string{"DEL lock", "FLUSHALL"} {
		server := testserver.Start(t, testserver.Redis74, testserver.Options{AppendOnly: true})
		server.DoAll(append(numberedSets(0, 200), lines("SAVE; SET lock 1")...))
		server.AOFPath()
		wantConvertsTo(t, server.Kind, server.Dir, server.State()) // its own dates show that the AOF is ahead
		server.DoAll(lines("CONFIG SET appendonly no; " + later + "; SAVE"))
		rdbtool(t, "dump", copiedLater(t, server.Dir)).exits(1).says("no date shows", "rdbtool diff")
		rdbtool(t, "dump", server.Dir).exits(1).says("rdbtool diff")
	}
}

func TestAnEmptyAOFDoesNotHideAFullRDB(t *testing.T) {
	t.Parallel()
	eachRepairedServer(t, func(t *testing.T, kind testserver.Kind) {
		dir := t.TempDir()
		server := testserver.Start(t, kind, testserver.Options{Dir: dir})
		server.DoAll(append(numberedSets(0, 5), []string{"SAVE"}))
		want := server.State()
		server.Stop()
		server = testserver.Start(t, kind, testserver.Options{Dir: dir, AppendOnly: true})
		log := server.AOFPath()
		server.Stop()

		rdbtool(t, "convert", dir, "-o", scratch(t, "x.rdb")).exits(1).says("the AOF is empty")
		server = testserver.Start(t, kind, testserver.Options{Dir: dir, AppendOnly: true})
		server.Do("SET", "heartbeat", "1")
		server.Stop()
		rdbtool(t, "convert", dir, "-o", scratch(t, "x.rdb")).exits(1).says("dump.rdb")
		rdbtool(t, "inspect", dir).exits(0).prints("aof-hides-rdb", "rdbtool convert "+filepath.Join(dir, "dump.rdb"))
		succeed(t, os.RemoveAll(log))
		rdbtool(t, "convert", filepath.Join(dir, "dump.rdb"), "-o", log).exits(0)
		if diff := testserver.Diff(want, testserver.Start(t, kind, testserver.Options{Dir: dir, AppendOnly: true}).State()); diff != "" {
			t.Error(diff)
		}
		rdbtool(t, "check", dir).exits(0)
	})
}

func TestAnUnlistedIncrFileStopsEveryReader(t *testing.T) {
	t.Parallel()
	for _, unlisted := range []string{"2", "3"} {
		dir, manifest := t.TempDir(), ""
		for _, n := range []string{"1", "2", "3"} {
			name := "appendonly.aof." + n + ".incr.aof"
			writeFile(t, filepath.Join(dir, name), readFile(t, writeAOF(t, "RPUSH l "+n)))
			if n != unlisted {
				manifest += "file " + name + " seq " + n + " type i\n"
			}
		}
		writeFile(t, filepath.Join(dir, "appendonly.aof.1.base.aof"), nil)
		writeFile(t, filepath.Join(dir, "appendonly.aof.manifest"), []byte("file appendonly.aof.1.base.aof seq 1 type b\n"+manifest))
		out := scratch(t, "x.rdb")
		for _, source := range []string{dir, writeFile(t, scratch(t, "x.tar"), tarOf(t, dir, ""))} {
			for _, command := range [][]string{{"convert", "-o", out}, {"aof", "rewrite", "-o", out}, {"dump"}, {"digest"}, {"check"}, {"aof", "log"}} {
				rdbtool(t, append(command, source)...).exits(1).says(unlisted+".incr.aof", "rdbtool aof repair")
			}
		}
		wantNothingBeside(t, out)
		rdbtool(t, "aof", "repair", dir, "--on-damage", "skip", "--in-place").exits(0)
		wantLoadsAs(t, dir, "RPUSH l 1 2 3")
	}
}

func TestJunkAfterTheLastCommandNeedsNoChoice(t *testing.T) {
	t.Parallel()
	const kind = testserver.Redis88
	s := newStoppedServer(t, kind)
	whole := readFile(t, s.last)
	for _, junk := range []string{"junk\xff\xfe\x93\x01junk", tornCommand + "\x93\x01 noise \xff", "\x00\x00\x00stale block\n\x00\x00", "*1\r\n$5\r\nMULTI\r\n\x93\x01"} {
		writeFile(t, s.last, append(slices.Clip(whole), junk...))
		rdbtool(t, "aof", "repair", s.dir, "--in-place").exits(0)
		if !bytes.Equal(readFile(t, s.last), whole) || string(readFile(t, s.log+".dropped")) != junk {
			t.Errorf("%q was not moved aside", junk)
		}
		succeed(t, os.Remove(s.log+".dropped"))
	}
	s.wantAll(t, kind, s.log)

	for _, data := range []string{"SET typed 1\n", "junk" + string(readFile(t, writeAOF(t, "SET a 1"))), "?*1\r\r\n$4\r\r\nPING\r\r\n"} {
		writeFile(t, s.last, append(slices.Clip(whole), data...))
		rdbtool(t, "aof", "repair", s.dir, "--in-place").exits(1).prints("--on-damage")
	}
}

func TestRepairRemovesCommentedOutCommands(t *testing.T) {
	t.Parallel()
	before, after := readFile(t, writeAOF(t, "SELECT 0", "SET a 1")), readFile(t, writeAOF(t, "SET b 2"))
	for _, lines := range []string{"#*1\r\n#$8\r\n#FLUSHALL\r\n", "# a slip\n# *2\n# $3\n# DEL\n#$3\n#A:1\n"} {
		path := writeFile(t, scratch(t, "appendonly.aof"), slices.Concat(before, []byte(lines), after, []byte(lines)))
		if _, refused := testserver.TryStart(t, testserver.Redis62, testserver.Options{Load: path}); refused == nil {
			t.Error("Redis 6.2 takes comments")
		}
		rdbtool(t, "aof", "repair", path).exits(1).prints("commented out")
		rdbtool(t, "aof", "repair", path, "--in-place").exits(0)
		if state := testserver.StateOf(t, testserver.Redis62, path); len(state.Keys) != 2 {
			t.Errorf("got %+v", state)
		}
	}
	rdbtool(t, "aof", "repair", writeFile(t, scratch(t, "x.aof"), slices.Concat([]byte("#TS:5\r\n"), before, []byte("#MARK:7\r\n")))).exits(0)
}

func TestACommandOfTooManyArgumentsIsRefusedByName(t *testing.T) {
	t.Parallel()
	header := []byte("*50000000\r\n$3\r\nDEL\r\n")
	path := writeFile(t, scratch(t, "x.aof"), append(header, bytes.Repeat([]byte("$0\r\n\r\n"), 5_000_001)...))
	for _, command := range [][]string{{"dump"}, {"aof", "repair"}} {
		rdbtool(t, append(command, path)...).exits(1).says("50000000 arguments", "limit")
	}
	// A count alone is a torn command.
	rdbtool(t, "dump", writeFile(t, path, header)).exits(0).says("torn")
}
