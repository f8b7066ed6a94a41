package mend_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/mend"
	"github.com/rdbtool/rdbtool/internal/publish"
	"github.com/rdbtool/rdbtool/internal/source"
	"github.com/rdbtool/rdbtool/internal/testserver"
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
	setB := resp("SET b two")
	afterB := []string{"b", "lines", "crlf", "c", "t1", "t2", "last"}
	accidents := []struct {
		name   string
		damage func(string) string
		kind   mend.Kind
		choice mend.Choice
		lost   []string
	}{
		{name: "torn command", damage: cutAfter("last\r\n$4\r\nfo"), kind: mend.TornTail, lost: []string{"last"}},
		{name: "torn transaction", damage: cutAfter("t2\r"), kind: mend.TornTail, lost: afterB[4:]},
		{name: "transaction without EXEC", damage: cutAfter(resp("SET t2 y")), kind: mend.TornTail, lost: afterB[4:]},
		{name: "NUL tail", damage: add(strings.Repeat("\x00", 5000)), kind: mend.NULTail},
		{name: "NULs over the last value", kind: mend.NULTail, lost: []string{"last"}, damage: replace("four\r\n", "fo\x00\x00\x00\x00")},
		{name: "LF", kind: mend.LineEnds, damage: func(log string) string {
			i := strings.Index(log, first)
			return log[:i] + strings.ReplaceAll(log[i:], "\r\n", "\n")
		}},
		{name: "byte-order mark", damage: func(log string) string { return "\xef\xbb\xbf" + log }, kind: mend.ByteOrderMark},
		{name: "blank lines", damage: replace(setB, "\r\n\n"+setB+"\r\n"), kind: mend.BlankLines},
		{name: "final newline", damage: add("\n"), kind: mend.BlankLines},
		{name: "half a FLUSHALL", damage: replace(setB, "*1\r\n$8\r\n"+setB), kind: mend.FlushStub},
		{name: "half a FLUSHALL and its line end", damage: replace(setB, "*1\r\n$8\r\n\r\n"+setB), kind: mend.FlushStub},
		{name: "half a FLUSHALL at the end", damage: add("*1\r\n$8\r\n"), kind: mend.TornTail},
		{name: "half a FLUSHALL and a newline at the end", damage: add("*1\r\n$8\r\n\n"), kind: mend.TornTail},

		{"hole, cut", replace("b\r\n$3\r\ntwo\r", strings.Repeat("\x00", 512)), mend.Damage, cut, afterB},
		{"hole, skip", replace("b\r\n$3\r\ntwo\r", strings.Repeat("\x00", 512)), mend.Damage, skip, afterB[:1]},
		{"hole in a transaction", replace("t1\r\n$1\r\nx\r", strings.Repeat("\x00", 512)), mend.Damage, skip, []string{"t1", "t2"}},
		{"changed length, cut", replace("$3\r\ntwo", "$3000\r\ntwo"), mend.ChangedLength, cut, afterB},
		{"changed length, skip", replace("$3\r\ntwo", "$3000\r\ntwo"), mend.ChangedLength, skip, afterB[:1]},
		{"edited value", replace("two", "twenty"), mend.Damage, skip, afterB[:1]},
		{"unknown command", replace(setB, resp("SXT b two")), mend.UnknownCommand, skip, afterB[:1]},
		{"inline command", replace(setB, "SET b two\r\n"), mend.Damage, skip, afterB[:1]},
		{"restart in a transaction, cut", replace(resp("EXEC"), resp("SELECT 0")), mend.OpenTransaction, cut, afterB[4:]},
		{"restart in a transaction, skip", replace(resp("EXEC"), resp("SELECT 0")), mend.OpenTransaction, skip, []string{"t1", "t2"}},
	}
	eachServer(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.Do("SET", "base", "0")
		server.Rewrite()
		server.DoAll(words("SET a one", "SET b two", "SET lines x\ny\nz", "SET crlf x\r\ny", "RPUSH c 1 2", "MULTI", "SET t1 x", "SET t2 y", "EXEC", "SET last four"))
		want := server.State()
		if plan := inspect(t, server.LogPath()); !plan.Healthy() {
			t.Fatalf("the server's own log: %+v", plan.Findings)
		}
		for _, a := range accidents {
			t.Run(a.name, func(t *testing.T) {
				log, last := copyLog(t, server.LogPath())
				write(t, last, a.damage(read(t, last)))
				plan := inspect(t, log)
				if !slices.Equal(kindsOf(plan), []mend.Kind{a.kind}) {
					t.Fatalf("found %+v", plan.Findings)
				}
				if _, err := plan.Decide(mend.Choice{}); errors.Is(err, mend.ErrNeedsPolicy) != (a.choice.OnDamage != "") {
					t.Errorf("with no choice: %v", err)
				}
				expectLoads(t, kind, publishCopy(t, plan, a.choice), want, a.lost...)
			})
		}
	})
}

func TestMendingKeepsWhatReplayWouldNot(t *testing.T) {
	log := "#TS:1700000000\r\n" + resp("SELECT 0", "set gone 1 PXAT 5", "JSON.SET doc $ 1", "acme.do it", "flushall async", "SET a 1")
	plan := inspectBytes(t, log+"*3\r\n")
	if got := mendBytes(t, plan, mend.Choice{}); got != log {
		t.Errorf("got %q", got)
	}
	if f := plan.Flushes; len(f) != 1 || f[0].Number != 5 || f[0].Name != "FLUSHALL" || !strings.HasPrefix(log[f[0].Offset:], resp("flushall async")) {
		t.Errorf("flushes: %+v", f)
	}
}

func TestLineEndsThatTheLengthDoesNotProve(t *testing.T) {
	before, after := resp("SELECT 0", "SET a 1"), resp("SET c 3")
	plan := inspectBytes(t, strings.ReplaceAll(before+resp("SET mixed x\r\ny\nz")+after, "\r\n", "\n"))
	if f := plan.Findings; len(f) != 2 || !f[1].NeedsChoice || !strings.Contains(f[1].Cause, "CRLF was turned into LF") {
		t.Fatalf("found %+v", f)
	}
	if got := mendBytes(t, plan, skip); strings.ReplaceAll(got, resp("SELECT 0"), "") != resp("SET a 1", "SET c 3") {
		t.Errorf("got %q", got)
	}
}

func TestLostSelect(t *testing.T) {
	hole := strings.Repeat("\x00", 512)
	for name, log := range map[string]string{
		"another database is in use":    resp("SELECT 3", "SET x 1", "SELECT 0", "SET a 1") + hole + resp("SET b 2"),
		"the log comes back to its own": resp("SELECT 0", "SET a 1") + hole + resp("SET b 2", "SELECT 0", "SET c 3"),
	} {
		plan := inspectBytes(t, log)
		if _, err := plan.Decide(skip); !errors.Is(err, mend.ErrNeedsDatabase) {
			t.Errorf("%s: got %v", name, err)
		}
		path := publishCopy(t, plan, mend.Choice{OnDamage: mend.Skip, Databases: []int{5}})
		if state := testserver.StateOf(t, testserver.Redis62, path); state.Find(5, "b") == nil || state.Find(0, "a") == nil {
			t.Errorf("%s: got %+v", name, state)
		}
	}

	plan := inspectBytes(t, resp("SELECT 0", "SET a 1")+hole+resp("SET b 2"))
	if m, err := plan.Decide(skip); err != nil || !slices.Equal(m.Databases, []int{0}) {
		t.Errorf("a log of one database must say what it assumes: %+v, %v", m, err)
	}
	if plan := inspectBytes(t, resp("SELECT 1", "SET a 1")+hole+resp("SELECT 2", "SET b 2")); len(plan.Doubts()) > 0 {
		t.Errorf("a SELECT follows at once, yet: %+v", plan.Doubts())
	}
}

func TestDroppedBytesAreSaved(t *testing.T) {
	damage, tail := "*3\r\n$3\r\nSET"+strings.Repeat("\x00", 300), "*2\r\n$3"
	path := filepath.Join(t.TempDir(), "appendonly.aof")
	write(t, path, resp("SELECT 0", "SET a 1")+damage+resp("SET b 2", "SET c 3")+tail)
	plan := inspect(t, path)
	for i, test := range []struct {
		choice        mend.Choice
		name, dropped string
		kept, lost    int64
	}{
		{skip, ".dropped", damage + tail, 4, 0},
		{cut, ".dropped.2", damage + resp("SET b 2", "SET c 3") + tail, 2, 2},
	} {
		m, err := plan.Decide(test.choice)
		check(t, err)
		name, err := m.SaveDropped(background, path, publish.Options{Sources: plan.Sources(), Force: true})
		if err != nil || name != path+test.name || read(t, name) != test.dropped || m.Kept != test.kept || m.Lost != test.lost {
			t.Errorf("%d: saved as %q, %v; %+v", i, name, err, m)
		}
	}
}

func TestDamagedSnapshotCannotBeMended(t *testing.T) {
	server := testserver.Start(t, testserver.Redis62, testserver.Options{AppendOnly: true})
	server.Do("SET", "base", "value")
	server.Rewrite()
	server.Do("SET", "a", "1")
	log := read(t, server.LogPath())
	for name, damaged := range map[string]string{
		"flipped":    strings.Replace(log, "value", "valve", 1),
		"headerless": strings.Repeat("\x00", 20) + log[20:],
	} {
		plan := inspectBytes(t, damaged)
		if _, err := plan.Decide(skip); !errors.Is(err, mend.ErrUnmendable) || plan.Findings[0].Kind != mend.DamagedSnapshot {
			t.Errorf("%s: got %v, %+v", name, err, plan.Findings)
		}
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
		whole, _ := copyLog(t, server.LogPath())
		server.Do("CONFIG", "SET", "appendonly", "no") // which ends the child

		for _, test := range []struct {
			name   string
			damage func(*testing.T, string)
			kind   mend.Kind
			choice mend.Choice
			lost   []string
		}{
			{name: "missing", damage: remove(manifest), kind: mend.RebuiltManifest},
			{name: "empty", damage: edit(func(string) string { return "" }), kind: mend.RebuiltManifest},
			{name: "blank line", damage: edit(add("\n")), kind: mend.RebuiltManifest},
			{name: "no line end", damage: edit(strings.TrimSpace), kind: mend.RebuiltManifest},
			{name: "misspelt", damage: edit(replace("base.rdb", "bsae.rdb")), kind: mend.RebuiltManifest},
			{name: "base left out", damage: edit(replace("file "+base, "# ")), kind: mend.RebuiltManifest},
			{name: "path", damage: edit(replace("file "+base, "file ../"+base)), kind: mend.RebuiltManifest},
			{"last part left out", edit(replace("file "+second, "# ")), mend.UnlistedPart, skip, nil},
			{"part missing, skip", remove(first), mend.MissingPart, skip, []string{"a"}},
			{"part missing, cut", remove(first), mend.MissingPart, cut, []string{"a", "b"}},
			{"earlier part torn", func(t *testing.T, dir string) {
				write(t, filepath.Join(dir, first), read(t, filepath.Join(dir, first))+"*3\r\n")
			}, mend.TornTail, skip, nil},
		} {
			t.Run(string(kind)+"/"+test.name, func(t *testing.T) {
				dir, _ := copyLog(t, whole)
				test.damage(t, dir)
				plan := inspect(t, dir)
				if !slices.Equal(kindsOf(plan), []mend.Kind{test.kind}) || plan.NeedsChoice() != (test.choice.OnDamage != "") {
					t.Fatalf("found %+v", plan.Findings)
				}
				expectLoads(t, kind, publishCopy(t, plan, test.choice), want, test.lost...)
			})
		}

		t.Run(string(kind)+"/as one file", func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "one.aof")
			write(t, path, mendBytes(t, inspect(t, whole), mend.Choice{}))
			expectLoads(t, kind, path, want)
		})
		t.Run(string(kind)+"/order uncertain", func(t *testing.T) {
			dir, _ := copyLog(t, whole)
			remove(manifest)(t, dir)
			write(t, filepath.Join(dir, "appendonly.aof.3.base.rdb"), read(t, filepath.Join(dir, base)))
			if _, err := inspect(t, dir).Decide(skip); !errors.Is(err, mend.ErrUnmendable) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLinkOutOfTheDirectoryIsNotFollowed(t *testing.T) {
	dir, secret := t.TempDir(), filepath.Join(t.TempDir(), "secret")
	write(t, secret, resp("SET secret 1"))
	if err := os.Symlink(secret, filepath.Join(dir, "a.1.base.aof")); err != nil {
		t.Skip(err)
	}
	if plan, err := mend.Inspect(background, dir, table, source.Options{}); err == nil {
		t.Errorf("read %d commands", plan.Commands)
	}
}
