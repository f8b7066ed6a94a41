package rewrite

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

func numberedLines(n int, format string) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, "\n"+format, i)
	}
	return lines.String()
}

func TestSmallAOFCannotMakeHugeData(t *testing.T) {
	const large = "SETRANGE s 100000 x\n"
	members := strings.ReplaceAll(numberedLines(1000, "%d"), "\n", " ")
	for name, c := range map[string]struct {
		lines string
		limit int64
	}{
		"string offset":  {lines: "SETRANGE k 9223372036854775807 x"},
		"bit offset":     {lines: "SETBIT k 9223372036854775807 1"},
		"field offset":   {lines: "BITFIELD k SET i64 #9223372036854775807 1"},
		"longest twice":  {lines: "SETBIT a 4294967295 1\nSETBIT b 4294967295 1"},
		"many strings":   {numberedLines(100, "SETRANGE k%d 100000 x"), 1 << 20},
		"copies":         {large + numberedLines(100, "COPY s k%d"), 1 << 20},
		"small copies":   {"SADD s" + members[:150] + numberedLines(1000, "COPY s k%d"), 1 << 20},
		"bit operations": {large + numberedLines(100, "BITOP NOT k%d s"), 1 << 20},
		"unions":         {"SADD s" + members + numberedLines(100, "SUNIONSTORE k%d s"), 1 << 20},
		"streams":        {"XADD s 1 " + members + numberedLines(1000, "COPY s k%d"), 1 << 20},
		"sort":           {large + "RPUSH l s s s s\nSORT l BY nosort GET * GET * GET * STORE k", 1 << 20},
	} {
		_, err := Replay(t.Context(), aofOfLines(t, c.lines), Options{MaxData: c.limit})
		if _, named := errors.AsType[*CommandError](err); !named || !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestDeletedDataDoesNotCountAgainstTheLimit(t *testing.T) {
	lines := "SETRANGE s 100000 x" + numberedLines(100, "COPY s k%[1]d\nBITOP NOT last s\nDEL k%[1]d")
	if _, err := Replay(t.Context(), aofOfLines(t, lines), Options{MaxData: 1 << 20}); err != nil {
		t.Error(err)
	}
}

func TestDatabaseThatNoServerHasIsAFailedCommand(t *testing.T) {
	result := noError(Replay(t.Context(), aofOfLines(t, "SET k v\nMOVE k 2000000000\nSWAPDB 0 2000000000\nCOPY k k DB 2000000000"), Options{AllowLoss: true}))(t)
	if got := stringsOf(t, result); got != "0:k=v" || len(result.Skipped) != 3 {
		t.Errorf("got %s, and the failures %v", got, result.Skipped)
	}
}

// FuzzReplay takes commands as lines of words, since few changes to their framing would reach the keyspace.
// Whatever they are, replay must stop with a named error or give an RDB that is whole.
func FuzzReplay(f *testing.F) {
	f.Add(handWritten)
	f.Add("JSON.SET j $ 1\nRENAME j k\nSWAPDB 0 1\nMOVE k 2\nFLUSHDB")
	for seed := range uint64(40) {
		var lines strings.Builder
		groups := []workload.Group{workload.All, workload.Streams, workload.Basic, workload.Arrays | workload.FieldTTLs}[seed%4]
		for _, command := range workload.Random([]testserver.Kind{testserver.Redis88, testserver.Valkey9}[seed/4%2], seed, 30, groups) {
			lines.WriteString(strings.Join(command, " ") + "\n")
		}
		f.Add(lines.String())
	}
	f.Fuzz(func(t *testing.T, lines string) {
		result, err := Replay(t.Context(), aofOfLines(t, lines), Options{MaxData: 1 << 20, ScriptLimit: 1e6, AllowLoss: true})
		_, command := errors.AsType[*CommandError](err)
		_, damage := errors.AsType[*aof.FormatError](err)
		_, unsupported := errors.AsType[*rdb.UnsupportedError](err)
		if command || damage || unsupported {
			return
		}
		source := noError(noError(result, err)(t).source())(t)
		var out bytes.Buffer
		w := noError(rdb.NewWriter(&out, rdb.WriterOptions{Version: source.Version()}))(t)
		if err := errors.Join(visitEntries(source, w.WriteEntry), w.Close()); err != nil {
			t.Fatal(err)
		}
		check := func(e *rdb.Entry) error { return e.Value.Check() }
		if err := visitEntries(noError(rdb.NewReader(&out))(t), check); err != nil {
			t.Fatal(err)
		}
		if work := result.ModuleWork; work != nil {
			if err := errors.Join(visitEntries(work.Start(), check), work.Each(t.Context(), func(int, [][]byte) error { return nil })); err != nil {
				t.Fatal(err)
			}
		}
	})
}
