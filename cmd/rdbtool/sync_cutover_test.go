//go:build unix

package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// takesWrites tries a plain write and a script's, and fails the test if only one is refused.
func takesWrites(t *testing.T, server *testserver.Server) bool {
	t.Helper()
	replies := server.Pipeline([][]string{{"DEL", "probe"}, {"EVAL", "return redis.call('DEL', 'probe')", "0"}})
	if (replies[0].Err == "") != (replies[1].Err == "") {
		t.Errorf("the fence has a gap: %+v", replies)
	}
	return replies[0].Err == ""
}

// cliPrelude makes redis-cli that of a release.
func cliPrelude(t *testing.T, kind testserver.Kind) string {
	cli, err := kind.Program("cli")
	succeed(t, err)
	return fmt.Sprintf("redis-cli() { %s -e \"$@\"; }\n", display.Shell(cli))
}

func TestCutOverFencesTheSourceAndSaysHowToLiftThat(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		source, target := startSource(t, kind, "min-replicas-max-lag 0", "user reader on nopass ~* -@all +get"), startEmpty(t)
		source.DoAll(lines("SET a 1 EX 5000; SET b 2"))
		users := strings.Join(source.Do("ACL", "LIST").Strings(), "\n")
		o := rdbtool(t, "sync", urlOf(source), urlOf(target), "--cutover").exits(0).says("both sides have 2 keys")
		wantHeld(t, source.State(), target.State())
		if takesWrites(t, source) {
			t.Error("the source takes writes")
		}
		for line := range strings.Lines(o.stdout) {
			runLine(t, t.TempDir(), cliPrelude(t, kind), line)
		}
		if !takesWrites(t, source) || source.Do("CONFIG", "GET", "min-replicas-max-lag").Array[1].Text != "0" ||
			strings.Join(source.Do("ACL", "LIST").Strings(), "\n") != users {
			t.Errorf("this has not put the source back:\n%s", o.stdout)
		}
	})
}

func TestACutOverThatFailsLiftsTheFence(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis62), startEmpty(t)
	source.DoAll(lines("SET a 1 EX 5000; SET b 2; SET c 3"))
	args := []string{"sync", urlOf(source), hidingCounts(target)}
	startSync(t, args[1:]...).await(inSync).stop()
	target.DoAll(lines("DEL b"))
	rdbtool(t, append(args, "--cutover")...).exits(exitData).says("the source has 3 keys", "lifted the fence", "not ready for clients")
	if !takesWrites(t, source) {
		t.Error("the fence is up")
	}
	rdbtool(t, append(args, "--cutover")...).exits(0).says("copied 3 keys")
	wantHeld(t, source.State(), target.State())
}

func TestTheRunAfterAKilledCutOverLiftsTheFence(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	source.DoAll(lines("SET counted 1 EX 5000"))
	// The cut-over hangs when it checks that the fence still stands.
	resume := make(chan struct{})
	relay := source.Relay(func(replies string) string {
		if strings.Contains(replies, "$7\r\n1000000\r\n") {
			<-resume
		}
		return replies
	})
	args := []string{"redis://" + relay, urlOf(target)}
	func() {
		defer close(resume)
		startSync(t, append(args, "--cutover")...).await("CONFIG SET min-replicas-to-write 0").until("the fence", func() bool {
			return source.Do("CONFIG", "GET", "min-replicas-to-write").Array[1].Text != "0"
		}).kill()
	}()
	if takesWrites(t, source) {
		t.Error("the fence is down")
	}
	p := startSync(t, args...).await("lifted the fence")
	source.DoAll(lines("SET later 1"))
	p.awaitValue(target, "later", "1").stop()
	startSync(t, append(args, "--cutover")...).exits(0)
	wantHeld(t, source.State(), target.State())
}

func TestCutOverScansBeforeTheFenceAndMissesNoLaterKey(t *testing.T) {
	t.Parallel()
	const group = "XADD @ 1 f v; XGROUP CREATE @ g 0; XREADGROUP GROUP g ann STREAMS @ >; XREADGROUP GROUP g ann STREAMS @ 0"
	for _, swap := range []string{"PING", "SWAPDB 0 3"} {
		source, target := startSource(t, testserver.Redis74), startSource(t, testserver.Valkey9)
		source.DoAll(lines("1..2500 SET k# 1 EX 5000; SET plain 1; HSET h a 1 b 2; HEXPIRE h 5000 FIELDS 1 a; " +
			strings.ReplaceAll(group, "@", "s1") + "; " + strings.ReplaceAll(group, "@", "s2") + "; XADD s3 1 f v"))
		late := lines("SET new 1 EX 5000; EXPIRE plain 5000; RENAME k1 renamed; COPY k2 copy DB 1; MOVE k3 2; PERSIST k4; DEL k5; " +
			"HSET h2 a 1; HEXPIRE h2 5000 FIELDS 1 a; RENAME h h3; RENAME s1 moved; SET s3 1; " + strings.ReplaceAll(group, "@", "s4") + "; " + swap)
		rdbtool(t, "sync", beforeFence(t, source, late), urlOf(target), "--cutover").exits(0).says("both sides have 2,508 keys")
		if swap == "PING" && wasScanned(source) {
			t.Error("the source was scanned behind the fence")
		}
		wantHeld(t, source.State(), target.State())
	}
}

// beforeFence returns a URL of a source that runs some commands between a cut-over's scans and its fence, when sync reads
// the setting for the second time. Its statistics start there.
func beforeFence(t *testing.T, source *testserver.Server, commands [][]string) string {
	writer, err := testserver.Dial("unix", source.Socket)
	succeed(t, err)
	var reads atomic.Int32
	return "redis://" + source.Relay(func(replies string) string {
		if strings.Contains(replies, "min-replicas-max-lag") && reads.Add(1) == 2 {
			_, err := writer.Pipeline(append(commands, []string{"CONFIG", "RESETSTAT"}))
			if err = errors.Join(err, writer.Close()); err != nil {
				t.Error(err)
			}
		}
		return replies
	})
}

func wasScanned(server *testserver.Server) bool {
	return strings.Contains(server.Do("INFO", "commandstats").Text, "cmdstat_scan:")
}

func TestCutOverOfASelectionScansNothingBehindTheFence(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		from        testserver.Kind
		flags, keys string
	}{
		{testserver.Redis72, "--exclude out*", "2,503"},
		{testserver.Redis72, "--exclude out* --rename-prefix k=to: --rename-prefix n=m --map-db 1=5", "2,503"},
		{testserver.Redis62, "", "2,505"},
	} {
		source, target, flags := startSource(t, c.from), startEmpty(t), strings.Fields(c.flags)
		source.DoAll(lines("1..1500 SET k# 1 EX 5000; 1..1000 SET p# 1; SET out 1"))
		startSync(t, append(flags, urlOf(source), urlOf(target))...).await(inSync).stop()
		source.DoAll(lines("SET earlier 1 EX 5000; EXPIRE k9 7000"))
		late := lines("SET new 1 EX 5000; EXPIRE p1 5000; RENAME k1 renamed; COPY k2 copy DB 1; MOVE k3 2; PERSIST k4; DEL k5 p2; " +
			"SET brief 1; DEL brief; DEL p3; SET p3 2; MSET out2 1 n1 1 n2 1; INCR k6; INCR k6")
		rdbtool(t, append(flags, "sync", beforeFence(t, source, late), urlOf(target), "--cutover")...).exits(0).says("both sides have " + c.keys)
		if wasScanned(source) {
			t.Errorf("with %q, %v was scanned behind the fence", c.flags, c.from)
		}
		want := scratch(t, "want.rdb")
		rdbtool(t, append(flags, "convert", source.Save(), "-o", want)...).exits(0)
		wantHeld(t, testserver.StateOf(t, target.Kind, want), target.State())
	}
}

func TestCutOverOfASelectionFindsAKeyThatOnlyOneSideHas(t *testing.T) {
	t.Parallel()
	source := startSource(t, testserver.Redis72)
	source.DoAll(lines("1..3 SET k# 1"))
	for _, c := range []struct{ flags, change, says string }{
		{"--match k*", "DEL k2", "the target has 2"},
		{"--match k*", "SET k9 1", "the target has 4"},
		{"--on-conflict skip", "DEL k2", "the target has 2"},
	} {
		target := startEmpty(t)
		args := append(strings.Fields(c.flags), urlOf(source), hidingCounts(target))
		startSync(t, args...).await(inSync).stop()
		target.DoAll(lines(c.change))
		startSync(t, append(args, "--cutover")...).exits(exitData).says("the source has 3 keys", c.says, "lifted the fence")
	}
}

func TestCutOverCopiesWhatNoReplicaIsToldOfAGroup(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis62), startEmpty(t)
	for _, stream := range []string{"read", "deleted", "claimed"} {
		source.DoAll(lines(strings.ReplaceAll("1..450 XADD @ # f v; XGROUP CREATE @ g 0; XREADGROUP GROUP g ann STREAMS @ >; EXPIRE @ 5000", "@", stream)))
	}
	p := startSync(t, urlOf(source), urlOf(target)).await(inSync)
	source.DoAll(lines("XREADGROUP GROUP g ann STREAMS read deleted 190 440; XREADGROUP GROUP g idle STREAMS read 0; " +
		"XDEL deleted 445; XDEL claimed 300; XCLAIM claimed g bob 0 300"))
	p.stop()
	startSync(t, urlOf(source), urlOf(target), "--cutover").exits(0)
	wantHeld(t, source.State(), target.State())
}

func TestCutOverCopiesAVectorThatNoReplicaIsToldOf(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis88), startSource(t, testserver.Redis88)
	source.DoAll(lines("VADD v VALUES 3 1 0 0 a; VADD v VALUES 3 0 1 0 b; EXPIRE v 5000"))
	p := startSync(t, urlOf(source), urlOf(target)).await(inSync)
	source.DoAll(lines(`VADD v VALUES 3 0 0 1 a SETATTR {"n":1}`))
	p.stop()
	startSync(t, urlOf(source), urlOf(target), "--cutover").exits(0)
	wantHeld(t, source.State(), target.State())
}

func TestCutOverNeedsOneVersionOfALibrary(t *testing.T) {
	t.Parallel()
	sources, target := testserver.StartCluster(t, testserver.Redis72, 2, syncAtOnce), startEmpty(t)
	load := func(node *testserver.Server, version int) {
		node.Do("FUNCTION", "LOAD", "REPLACE", fmt.Sprintf("#!lua name=lib\nredis.register_function('f', function() return %d end)", version))
	}
	load(sources[0], 1)
	load(sources[1], 2)
	args := []string{"sync", urlOf(sources[0]), urlOf(target)}
	wantNoWrite(t, target, func() { rdbtool(t, append(args, "--once")...).exits(exitData).says("different versions") })
	rdbtool(t, append(args, "--cutover")...).exits(exitData).says("different versions", "lifted the fence")
	load(sources[0], 2)
	rdbtool(t, append(args, "--cutover")...).exits(0)
	wantHeld(t, stateOfCluster(sources), target.State())
}

func TestCutOverOfASourceThatForbidsConfig(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72, `rename-command CONFIG ""`), startEmpty(t)
	source.DoAll(lines("SET a 1 EX 5000"))
	args := []string{"sync", urlOf(source), urlOf(target), "--cutover"}
	wantNoWrite(t, target, func() { rdbtool(t, args...).exits(exitData).says("cannot be fenced", "--no-fence") })
	// A client writes each time that sync has asked how far the source is.
	var writing sync.Mutex
	writer, err := testserver.Dial("unix", source.Socket)
	succeed(t, err)
	relay := source.Relay(func(replies string) string {
		if strings.Contains(replies, "master_repl_offset") {
			writing.Lock()
			defer writing.Unlock()
			_, _ = writer.Do("INCR", "n") // it gets closed
		}
		return replies
	})
	rdbtool(t, "sync", "redis://"+relay, urlOf(target), "--cutover", "--no-fence").exits(exitData).says("still takes writes", `INCR "n"`)
	writing.Lock()
	succeed(t, writer.Close())
	writing.Unlock()
	if o := rdbtool(t, append(args, "--no-fence")...).exits(0); o.stdout != "" {
		t.Errorf("it printed %q", o.stdout)
	}
	wantHeld(t, source.State(), target.State())
}
