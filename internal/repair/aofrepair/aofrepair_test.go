package aofrepair_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dev/forkfiles"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/internal/repair/repairjob"
)

func replace(old, with string) func(string) string {
	return func(log string) string { return strings.Replace(log, old, with, 1) }
}

func cutAfter(text string) func(string) string {
	return func(log string) string { return log[:strings.Index(log, text)+len(text)] }
}

func add(tail string) func(string) string { return func(log string) string { return log + tail } }

func TestEachAccident(t *testing.T) {
	const first = "*2\r\n$6\r\nSELECT"
	setB := encoded("SET b two")
	afterB := []string{"b", "lines", "crlf", "c", "t1", "t2", "last"}
	accidents := []struct {
		name   string
		damage func(string) string
		kind   aofrepair.Kind
		choice aofrepair.Choice
		lost   []string
	}{
		{name: "torn command", damage: cutAfter("last\r\n$4\r\nfo"), kind: aofrepair.TornTail, lost: []string{"last"}},
		{name: "torn transaction", damage: cutAfter("t2\r"), kind: aofrepair.TornTail, lost: afterB[4:]},
		{name: "transaction without EXEC", damage: cutAfter(encoded("SET t2 y")), kind: aofrepair.TornTail, lost: afterB[4:]},
		{name: "NUL tail", damage: add(strings.Repeat("\x00", 5000)), kind: aofrepair.NULTail},
		{name: "NULs over the last value", kind: aofrepair.NULTail, lost: []string{"last"}, damage: replace("four\r\n", "fo\x00\x00\x00\x00")},
		{name: "LF", kind: aofrepair.LineEnds, damage: func(log string) string {
			i := strings.Index(log, first)
			return log[:i] + strings.ReplaceAll(log[i:], "\r\n", "\n")
		}},
		{name: "byte-order mark", damage: func(log string) string { return "\xef\xbb\xbf" + log }, kind: aofrepair.ByteOrderMark},
		{name: "blank lines", damage: replace(setB, "\r\n\n"+setB+"\r\n"), kind: aofrepair.BlankLines},
		{name: "final newline", damage: add("\n"), kind: aofrepair.BlankLines},
		{name: "half a FLUSHALL", damage: replace(setB, "*1\r\n$8\r\n"+setB), kind: aofrepair.FlushStub},
		{name: "half a FLUSHALL and its line end", damage: replace(setB, "*1\r\n$8\r\n\r\n"+setB), kind: aofrepair.FlushStub},
		{name: "half a FLUSHALL at the end", damage: add("*1\r\n$8\r\n"), kind: aofrepair.TornTail},
		{name: "half a FLUSHALL and a newline at the end", damage: add("*1\r\n$8\r\n\n"), kind: aofrepair.TornTail},

		{"hole, cut", replace("b\r\n$3\r\ntwo\r", strings.Repeat("\x00", 512)), aofrepair.Damage, cut, afterB},
		{"hole, skip", replace("b\r\n$3\r\ntwo\r", strings.Repeat("\x00", 512)), aofrepair.Damage, skip, afterB[:1]},
		{"hole in a transaction", replace("t1\r\n$1\r\nx\r", strings.Repeat("\x00", 512)), aofrepair.Damage, skip, []string{"t1", "t2"}},
		{"changed length, cut", replace("$3\r\ntwo", "$3000\r\ntwo"), aofrepair.ChangedLength, cut, afterB},
		{"changed length, skip", replace("$3\r\ntwo", "$3000\r\ntwo"), aofrepair.ChangedLength, skip, afterB[:1]},
		{"edited value", replace("two", "twenty"), aofrepair.Damage, skip, afterB[:1]},
		{"unknown command", replace(setB, encoded("SXT b two")), aofrepair.UnknownCommand, skip, afterB[:1]},
		{"inline command", replace(setB, "SET b two\r\n"), aofrepair.Damage, skip, afterB[:1]},
		{"restart in a transaction, cut", replace(encoded("EXEC"), encoded("SELECT 0")), aofrepair.OpenTransaction, cut, afterB[4:]},
		{"restart in a transaction, skip", replace(encoded("EXEC"), encoded("SELECT 0")), aofrepair.OpenTransaction, skip, []string{"t1", "t2"}},
	}
	eachServer(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.Do("SET", "base", "0")
		server.Rewrite()
		server.DoAll(words("SET a one", "SET b two", "SET lines x\ny\nz", "SET crlf x\r\ny", "RPUSH c 1 2", "MULTI", "SET t1 x", "SET t2 y", "EXEC", "SET last four"))
		want := server.State()
		if plan := inspect(t, server.AOFPath()); !plan.Healthy() {
			t.Fatalf("the server's own AOF: %+v", plan.Findings)
		}
		for _, a := range accidents {
			t.Run(a.name, func(t *testing.T) {
				log, last := copyAOF(t, server.AOFPath())
				write(t, last, a.damage(read(t, last)))
				plan := inspect(t, log)
				if !slices.Equal(kindsOf(plan), []aofrepair.Kind{a.kind}) {
					t.Fatalf("found %+v", plan.Findings)
				}
				if _, err := plan.Decide(aofrepair.Choice{}); errors.Is(err, aofrepair.ErrNeedsPolicy) != (a.choice.OnDamage != "") {
					t.Errorf("with no choice: %v", err)
				}
				expectLoads(t, kind, publishCopy(t, plan, a.choice), want, a.lost...)
			})
		}
	})
}

func TestRepairKeepsWhatReplayWouldNot(t *testing.T) {
	log := "#TS:1700000000\r\n" + encoded("SELECT 0", "set gone 1 PXAT 5", "JSON.SET doc $ 1", "acme.do it", "flushall async", "SET a 1")
	plan := inspectBytes(t, log+"*3\r\n")
	if got := repairBytes(t, plan, aofrepair.Choice{}); got != log {
		t.Errorf("got %q", got)
	}
	if f := plan.Flushes; len(f) != 1 || f[0].Number != 5 || f[0].Name != "FLUSHALL" || !strings.HasPrefix(log[f[0].Offset:], encoded("flushall async")) {
		t.Errorf("flushes: %+v", f)
	}
}

func TestLineEndsThatTheLengthDoesNotProve(t *testing.T) {
	before, after := encoded("SELECT 0", "SET a 1"), encoded("SET c 3")
	plan := inspectBytes(t, strings.ReplaceAll(before+encoded("SET mixed x\r\ny\nz")+after, "\r\n", "\n"))
	if f := plan.Findings; len(f) != 2 || !f[1].NeedsChoice || !strings.Contains(f[1].Cause, "CRLF was turned into LF") {
		t.Fatalf("found %+v", f)
	}
	if got := repairBytes(t, plan, skip); strings.ReplaceAll(got, encoded("SELECT 0"), "") != encoded("SET a 1", "SET c 3") {
		t.Errorf("got %q", got)
	}
}

func TestLostSelect(t *testing.T) {
	hole := strings.Repeat("\x00", 512)
	for name, log := range map[string]string{
		"another database is in use":    encoded("SELECT 3", "SET x 1", "SELECT 0", "SET a 1") + hole + encoded("SET b 2"),
		"only the lost one is another":  encoded("SELECT 0", "SET a 1") + hole + encoded("SET b 2"),
		"the AOF comes back to its own": encoded("SELECT 0", "SET a 1") + hole + encoded("SET b 2", "SELECT 0", "SET c 3"),
	} {
		plan := inspectBytes(t, log)
		if _, err := plan.Decide(aofrepair.Choice{OnDamage: aofrepair.Skip}); !errors.Is(err, aofrepair.ErrNeedsDatabase) {
			t.Errorf("%s: got %v", name, err)
		}
		path := publishCopy(t, plan, aofrepair.Choice{OnDamage: aofrepair.Skip, Databases: []int{5}})
		if state := testserver.StateOf(t, testserver.Redis62, path); state.Find(5, "b") == nil || state.Find(0, "a") == nil {
			t.Errorf("%s: got %+v", name, state)
		}
	}

	if plan := inspectBytes(t, encoded("SELECT 1", "SET a 1")+hole+encoded("SELECT 2", "SET b 2")); len(plan.Doubts()) > 0 {
		t.Errorf("a SELECT follows at once, yet: %+v", plan.Doubts())
	}
}

func TestDroppedBytesAreSaved(t *testing.T) {
	damage, tail := "*3\r\n$3\r\nSET"+strings.Repeat("\x00", 300), "*2\r\n$3"
	path := filepath.Join(t.TempDir(), "appendonly.aof")
	write(t, path, encoded("SELECT 0", "SET a 1")+damage+encoded("SET b 2", "SET c 3")+tail)
	plan := inspect(t, path)
	for i, test := range []struct {
		choice        aofrepair.Choice
		name, dropped string
		kept, lost    int64
	}{
		{skip, ".dropped", damage + tail, 4, 0},
		{cut, ".dropped.2", damage + encoded("SET b 2", "SET c 3") + tail, 2, 2},
	} {
		m, err := plan.Decide(test.choice)
		check(t, err)
		name, err := repairjob.SaveDropped(background, m, path, publish.Options{Sources: plan.Sources(), Force: true})
		if err != nil || name != path+test.name || read(t, name) != test.dropped || m.Kept != test.kept || m.Lost != test.lost {
			t.Errorf("%d: saved as %q, %v; %+v", i, name, err, m)
		}
	}
}

func TestDamagedRDBCannotBeRepaired(t *testing.T) {
	server := testserver.Start(t, testserver.Redis62, testserver.Options{AppendOnly: true})
	server.Do("SET", "base", "value")
	server.Rewrite()
	server.Do("SET", "a", "1")
	log := read(t, server.AOFPath())
	headerless, checksumAt := strings.Repeat("\x00", 20)+log[20:], strings.Index(log, "*2\r\n$6\r\nSELECT")-8
	cases := map[string]string{
		"a comment's mark, then a line end": "#\n" + log[2:],
		"flipped":                           strings.Replace(log, "value", "valve", 1),
		"headerless":                        headerless,
		// One checksum in 256 starts with the byte of the end mark.
		"headerless, checksum like an end mark": headerless[:checksumAt] + "\xff" + headerless[checksumAt+1:],
		"headerless, checksum like a line end":  headerless[:checksumAt+6] + "\r\n" + headerless[checksumAt+8:],
		"headerless, no checksum or commands":   headerless[:checksumAt] + strings.Repeat("\x00", 8),
	}
	for codec, base := range forkfiles.Wrapped(log[:checksumAt+8]) {
		commands := log[checksumAt+8:]
		cases[codec+", no wrapper"] = "X" + base[1:] + commands
		cases[codec+", no wrapper or commands"] = "X" + base[1:]
		cases[codec+", no wrapper or frame header"] = strings.Repeat("\x00", 20) + base[20:] + commands
	}
	isDamagedRDB := func(f aofrepair.Finding) bool { return f.Kind == aofrepair.DamagedRDB }
	for name, damaged := range cases {
		plan := inspectBytes(t, damaged)
		if _, err := plan.Decide(skip); !errors.Is(err, aofrepair.ErrUnrepairable) || !slices.ContainsFunc(plan.Findings, isDamagedRDB) {
			t.Errorf("%s: got %v, %+v", name, err, plan.Findings)
		}
	}
}

func TestAFirstCommandThatEndsLikeAnRDBIsSkipped(t *testing.T) {
	rest := encoded("SET b 2")
	plan := inspectBytes(t, "\x00\x00"+encoded("SET a \xff123456")[2:]+rest)
	if got := repairBytes(t, plan, skip); !strings.HasSuffix(got, rest) || plan.Findings[0].Kind != aofrepair.Damage {
		t.Errorf("got %q, %+v", got, plan.Findings)
	}
}

func TestManifest(t *testing.T) {
	const manifest, base, first, second = "appendonly.aof.manifest", "appendonly.aof.2.base.rdb", "appendonly.aof.2.incr.aof", "appendonly.aof.3.incr.aof"
	edit := func(change func(string) string) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			write(t, filepath.Join(dir, manifest), change(read(t, filepath.Join(dir, manifest))))
		}
	}
	remove := func(name string) func(*testing.T, string) {
		return func(t *testing.T, dir string) { check(t, os.Remove(filepath.Join(dir, name))) }
	}
	for _, kind := range []testserver.Kind{testserver.Redis88, testserver.Valkey9} {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.Do("SET", "base", "0")
		server.Rewrite()
		server.DoAll(words("SELECT 1", "SET a 1", "SELECT 0"))
		// A rewrite that never ends leaves two increments.
		server.DoAll(words("CONFIG SET rdb-key-save-delay 100000000", "BGREWRITEAOF", "SET b 2"))
		want := server.State()
		whole, _ := copyAOF(t, server.AOFPath())
		server.Do("CONFIG", "SET", "appendonly", "no") // which ends the child

		for _, test := range []struct {
			name   string
			damage func(*testing.T, string)
			kind   aofrepair.Kind
			choice aofrepair.Choice
			lost   []string
		}{
			{name: "missing", damage: remove(manifest), kind: aofrepair.RebuiltManifest},
			{name: "empty", damage: edit(func(string) string { return "" }), kind: aofrepair.RebuiltManifest},
			{name: "blank line", damage: edit(add("\n")), kind: aofrepair.RebuiltManifest},
			{name: "no line end", damage: edit(strings.TrimSpace), kind: aofrepair.RebuiltManifest},
			{name: "misspelt", damage: edit(replace("base.rdb", "bsae.rdb")), kind: aofrepair.RebuiltManifest},
			{name: "base left out", damage: edit(replace("file "+base, "# ")), kind: aofrepair.RebuiltManifest},
			{name: "path", damage: edit(replace("file "+base, "file ../"+base)), kind: aofrepair.RebuiltManifest},
			{"last file left out", edit(replace("file "+second, "# ")), aofrepair.UnlistedFile, skip, nil},
			{"file missing, skip", remove(first), aofrepair.MissingFile, skip, []string{"a"}},
			{"file missing, cut", remove(first), aofrepair.MissingFile, cut, []string{"a", "b"}},
			{"earlier file torn", func(t *testing.T, dir string) {
				write(t, filepath.Join(dir, first), read(t, filepath.Join(dir, first))+"*3\r\n")
			}, aofrepair.TornTail, skip, nil},
		} {
			t.Run(string(kind)+"/"+test.name, func(t *testing.T) {
				dir, _ := copyAOF(t, whole)
				test.damage(t, dir)
				plan := inspect(t, dir)
				if !slices.Equal(kindsOf(plan), []aofrepair.Kind{test.kind}) || plan.NeedsChoice() != (test.choice.OnDamage != "") {
					t.Fatalf("found %+v", plan.Findings)
				}
				expectLoads(t, kind, publishCopy(t, plan, test.choice), want, test.lost...)
			})
		}

		t.Run(string(kind)+"/as one file", func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "one.aof")
			write(t, path, repairBytes(t, inspect(t, whole), aofrepair.Choice{}))
			expectLoads(t, kind, path, want)
		})
		t.Run(string(kind)+"/order uncertain", func(t *testing.T) {
			dir, _ := copyAOF(t, whole)
			remove(manifest)(t, dir)
			write(t, filepath.Join(dir, "appendonly.aof.3.base.rdb"), read(t, filepath.Join(dir, base)))
			if _, err := inspect(t, dir).Decide(skip); !errors.Is(err, aofrepair.ErrUnrepairable) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLinkOutOfTheDirectoryIsNotFollowed(t *testing.T) {
	dir, secret := t.TempDir(), filepath.Join(t.TempDir(), "secret")
	write(t, secret, encoded("SET secret 1"))
	if err := os.Symlink(secret, filepath.Join(dir, "a.1.base.aof")); err != nil {
		t.Skip(err)
	}
	if plan, err := repairjob.Open(background, dir, repairjob.Options{}); err == nil {
		t.Errorf("read %d commands", plan.Commands)
	}
}
