package aofrepair_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
)

// aofOf has a server run each group of commands, and returns its AOF and the
// size that the AOF had after each.
func aofOf(t *testing.T, kind testserver.Kind, groups [][][]string) (log string, ends []int) {
	t.Helper()
	server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
	defer server.Stop()
	plan := inspect(t, server.AOFPath())
	last := plan.Parts[len(plan.Parts)-1].Path
	for _, group := range groups {
		server.DoAll(group)
		log = read(t, last)
		ends = append(ends, len(log))
	}
	return log, ends
}

func TestCutAtAnyByte(t *testing.T) {
	eachServer(t, func(t *testing.T, kind testserver.Kind) {
		log, ends := aofOf(t, kind, [][][]string{
			words("SET a 1"), words("MULTI", "INCR n", "RPUSH l x\r\ny", "EXEC"), words("SET nul \x00\x00\x00"),
			{{"SET", "resp", encoded("SET evil 1", "FLUSHALL")}}, words("MULTI", "SET b 1", "SELECT 1", "SET c 1", "EXEC"), words("DEL c"),
		})
		ends = append([]int{0, len(encoded("SELECT 0"))}, ends...)
		for size, choices := 0, 0; size <= len(log); size++ {
			for len(ends) > 1 && ends[1] <= size {
				ends = ends[1:]
			}
			plan := inspectBytes(t, log[:size])
			if got := repairBytes(t, plan, cut); got != log[:ends[0]] || plan.Healthy() != (size == ends[0]) {
				t.Fatalf("cut at %d: got %d bytes, want %d; %+v", size, len(got), ends[0], plan.Findings)
			}
			if plan.NeedsChoice() {
				choices++
				tail := log[ends[0]:size]
				if !strings.Contains(tail, encoded("SELECT 1")) && !strings.Contains(tail, encoded("SET evil 1")) {
					t.Errorf("cut at %d is no look-alike: %+v", size, plan.Findings)
				}
			}
			if size == len(log) && choices == 0 {
				t.Error("no cut was taken for a look-alike")
			}
		}
	})
}

// keysIn returns the commands of a healthy AOF by the key that they name.
func keysIn(t testing.TB, log string) map[string]string {
	t.Helper()
	if plan := inspectBytes(t, log); !plan.Healthy() {
		t.Fatalf("the result is damaged: %+v", plan.Findings)
	}
	keys := map[string]string{}
	for s := resp.New(strings.NewReader(log)); s.Next() == nil; {
		if len(s.Args) > 2 {
			keys[string(s.Args[1])] = string(s.Raw)
		}
	}
	return keys
}

func TestHoleCostsOnlyTheKeysItTouches(t *testing.T) {
	const hole = 4096
	random := rand.New(rand.NewPCG(1, 1))
	noise := func(n int) string {
		b := make([]byte, n)
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		return string(b)
	}
	var groups [][][]string
	for i := range 300 {
		key := "key:" + strconv.Itoa(i)
		groups = append(groups, [][][]string{
			words("SET " + key + " value"), words("HSET " + key + " name ann age 7"), {{"SET", key, noise(40)}},
			{{"RPUSH", key, "a\r\nb", "*1"}}, words("MULTI", "SET "+key+" 1", "SET "+key+":twin 1", "EXEC"),
			{{"SET", key, encoded("SET evil 1", "SET evil 2")}}, {{"SET", key, "text\r\n" + encoded("SET evil 1") + "and more"}},
		}[random.IntN(7)])
	}
	eachServer(t, func(t *testing.T, kind testserver.Kind) {
		log, ends := aofOf(t, kind, groups)
		want := keysIn(t, log)
		for trial := range trials(150) {
			at, fill := random.IntN(len(log)-hole), strings.Repeat("\x00", hole)
			if trial%3 == 0 {
				fill = noise(hole)
			}
			plan := inspectBytes(t, log[:at]+fill+log[at+hole:])
			repaired := repairBytes(t, plan, skip)
			got := keysIn(t, repaired)
			where := fmt.Sprintf("trial %d, at %d", trial, at)
			for key, command := range got {
				if want[key] != command {
					t.Errorf("%s: invented %.80q", where, command)
				}
			}
			for i, end := range ends {
				key := "key:" + strconv.Itoa(i)
				if clear := end <= at || i > 0 && ends[i-1] >= at+hole; clear && got[key] == "" {
					t.Errorf("%s: lost %s, which ends at %d; %+v", where, key, end, plan.Findings)
					break
				}
				if want[key+":twin"] != "" && (got[key] == "") != (got[key+":twin"] == "") {
					t.Errorf("%s: half of the transaction of %s", where, key)
				}
			}
			if trial == 1 {
				if state := testserver.StateOf(t, kind, publishCopy(t, plan, skip)); len(state.Keys) != len(got) {
					t.Errorf("%s: the server has %d keys, want %d", where, len(state.Keys), len(got))
				}
			}
		}
	})
}

func TestCommandsInALargeValueStayInIt(t *testing.T) {
	before, after := encoded("SELECT 0", "SET a 1"), encoded("SET b 2", "SET c 3")
	large := string(testserver.AppendCommand(nil, "SET", "large", strings.Repeat(encoded("SET evil 1", "FLUSHALL"), 500)))
	for at := range 80 {
		log := before + large[:at] + strings.Repeat("\x00", 4096) + large[at+4096:] + after
		if plan := inspectBytes(t, log); !plan.Healthy() { // a hole inside a value leaves no trace
			if got := strings.ReplaceAll(repairBytes(t, plan, skip), encoded("SELECT 0"), ""); got != encoded("SET a 1")+after {
				t.Errorf("hole at %d: got %.200q", at, got)
			}
		}
	}
}

func TestOneFlippedBitCostsOneCommandOrTransaction(t *testing.T) {
	log := encoded("SELECT 0", "SET a 1", "MULTI", "SET b 2", "SET c 3", "EXEC", "HSET d field value", "SET e 5", "SET f 6")
	for at := range len(log) - len(encoded("SET f 6")) {
		for bit := range 8 {
			plan := inspectBytes(t, log[:at]+string([]byte{log[at] ^ 1<<bit})+log[at+1:])
			got := keysIn(t, repairBytes(t, plan, aofrepair.Choice{OnDamage: aofrepair.Skip, Databases: []int{0}}))
			if len(got) < 4 || got["f"] == "" || strings.Contains(got["e"], "\r\n*3") {
				t.Errorf("bit %d of byte %d: only %d keys are left; %+v", bit, at, len(got), plan.Findings)
			}
		}
	}
}

// expectSound checks that every choice gives a healthy AOF with the commands that it promised.
func expectSound(t *testing.T, log string) {
	plan := inspectBytes(t, log)
	for _, choice := range []aofrepair.Choice{cut, {OnDamage: aofrepair.Skip, Databases: []int{0}}} {
		m, err := plan.Decide(choice)
		if errors.Is(err, aofrepair.ErrUnrepairable) {
			return
		}
		check(t, err)
		repaired := repairBytes(t, plan, choice)
		result := inspectBytes(t, repaired)
		if added := result.Commands - m.Kept; !result.Healthy() || added < 0 || added > int64(len(plan.Findings)) || plan.Healthy() && repaired != log {
			t.Fatalf("%q\n%s gives %q with %d commands, not %d\n%+v", log, choice.OnDamage, repaired, result.Commands, m.Kept, plan.Findings)
		}
	}
}

func TestAnyJumbleRepairsToAHealthyAOF(t *testing.T) {
	pieces := []string{
		encoded("SELECT 0"), encoded("SELECT 1"), encoded("MULTI"), encoded("EXEC"), encoded("SET a 1"), encoded("SET b x\r\ny"), encoded("FLUSHALL"), encoded("NOPE"),
		"#TS:1\r\n", "\r\n", "\n", "*1\r\n$8\r\n", "*2\r\n$3\r\nDEL\r\n$30\r\n", "\xef\xbb\xbf", "DEL a\r\n", strings.Repeat("\x00", 300),
	}
	random := rand.New(rand.NewPCG(2, 2))
	for range trials(3000) {
		var log string
		for range random.IntN(12) {
			piece := pieces[random.IntN(len(pieces))]
			switch random.IntN(12) {
			case 0:
				piece = piece[:random.IntN(len(piece))]
			case 1:
				piece = piece[random.IntN(len(piece)):]
			case 2:
				piece = strings.ReplaceAll(piece, "\r", "")
			}
			log += piece
		}
		expectSound(t, log)
	}
}

func FuzzRepair(f *testing.F) {
	log := encoded("SELECT 1", "SET a 1", "MULTI", "SET b 2", "EXEC") + "#TS:1\r\n" + encoded("DEL a")
	f.Add(log)
	f.Add(log[:40] + "\x00\x00\x00\x00" + log[50:] + log)
	f.Add("\xef\xbb\xbf" + strings.ReplaceAll(log, "\r", "") + "*1\r\n$8\r\n" + log + "\n")
	f.Add(encoded("MULTI", "SET a 1") + log + "*2\r\n$99\r\n" + log)
	f.Fuzz(expectSound)
}
