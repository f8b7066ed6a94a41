package rewrite

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/budget"
	"github.com/rdbtool/rdbtool/rdb"
)

// An undo repeats a write on the lost string, which may be the very step that exceeds the budget.
func TestARefusalOfMemoryChangesNoOutcome(t *testing.T) {
	log := aofOfLines(t, "SET k old\nFLUSHALL\nSETRANGE k 1000000 x")
	for refused := 1; ; refused++ {
		asked := 0
		gauge := func(budget.Budget, int64, int64) bool { asked++; return asked != refused }
		rescue := noError(undoAOF(t.Context(), log, &UndoOptions{Flush: OnlyFlush}, strategy{gauge: gauge}))(t)
		if got := fmt.Sprint(rescue.Conflicts); got != `["k" (db 0): merged]` {
			t.Errorf("after a refusal of question %d: %s", refused, got)
		}
		if asked < refused {
			break
		}
	}
}

// A short command can open a value that is far larger in memory than in the base.
func TestValuesOfTheBaseCountWhenTheyAreDecoded(t *testing.T) {
	const keys = 20
	var base bytes.Buffer
	source := noError(noError(Replay(t.Context(), aofOfLines(t, repeated(keys, "SETRANGE k@ 1000000 x")), Options{}))(t).Source())(t)
	w := noError(rdb.NewWriter(&base, rdb.WriterOptions{Version: source.Version()}))(t)
	if err := visitEntries(source, w.WriteEntry); err != nil || w.Close() != nil || base.Len() > keys*20000 {
		t.Fatalf("the base has %d bytes: %v", base.Len(), err)
	}
	data := append(base.Bytes(), encodeLines(repeated(keys, "SETBIT k@ 1 1"))...)
	log, asked := noError(aof.NewLog("bits.aof", bytes.NewReader(data), int64(len(data))))(t), 0
	gauge := func(budget.Budget, int64, int64) bool { asked++; return true }
	noError(replayAOF(t.Context(), log, &Options{}, strategy{loadWhole: math.MaxInt64, gauge: gauge}))(t)
	if asked < keys {
		t.Errorf("%d MB were decoded, and the budget was checked %d times", keys, asked)
	}
}

func TestPartitionsNameTheFirstWriteThatCannotBeTakenBack(t *testing.T) {
	log := aofOfLines(t, "SET k 1\n"+repeated(20, "VADD v@ VALUES 1 1 e"))
	_, err := undoEachWay(t, log, UndoOptions{Writes: &Writes{Span: Span{First: 2}}, AllowLoss: true})
	if !strings.HasPrefix(fmt.Sprint(err), "command 2, VADD") {
		t.Error(err)
	}
}

func TestAKeyIsBlamedOnlyOnceItIsAlone(t *testing.T) {
	for keys, want := range map[int]string{3: "<nil>", 1: `the key "k1" (db 0) does not fit the memory limit of 48 MiB`} {
		// The first attempt has no room for the last key.
		large := 0
		gauge := func(_ budget.Budget, _, more int64) bool {
			if more < 1e6 {
				return true
			}
			large++
			return large != keys
		}
		log := aofOfLines(t, repeated(keys, "SETRANGE k@ 1000000 x"))
		if _, err := replayAOF(t.Context(), log, &Options{MaxMemory: LeastMemory}, strategy{partitions: 2, gauge: gauge}); fmt.Sprint(err) != want {
			t.Errorf("%d keys: %v, want %s", keys, err, want)
		}
	}
}

func TestLargeValuesOfPartitionsStayInTheirFile(t *testing.T) {
	long := strings.Repeat("x", largestCopied/2)
	lines := repeated(3, "APPEND a @"+long+"\nRPUSH l @"+long+"\nXADD s @-1 f "+long+"\nSET small@ 1")
	result := noError(replayEachWay(t, aofOfLines(t, lines+"PEXPIREAT a 9999999999999\nBF.RESERVE b 0.001 2000000"), Options{}))(t)
	if size := result.replay.(*replay).strategy.data.largeSize; size < 3*int64(len(long)) {
		t.Errorf("the file of large values has %d bytes", size)
	}
}
