package rewrite

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

func noError[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func aofAt(t testing.TB, path string) *aof.Log {
	t.Helper()
	log := noError(aof.Open(path))(t)
	t.Cleanup(func() { _ = log.Close() })
	return log
}

// encodeLines turns lines of words into an AOF. A line that starts with # is an annotation, and "" an empty word.
func encodeLines(lines string) []byte {
	var data []byte
	for line := range strings.Lines(lines) {
		switch words := strings.Fields(line); {
		case len(words) == 0:
		case words[0][0] == '#':
			data = append(data, words[0]+"\r\n"...)
		default:
			for i, word := range words {
				words[i] = strings.ReplaceAll(word, `""`, "")
			}
			data = testserver.AppendCommand(data, words...)
		}
	}
	return data
}

func aofOfLines(t testing.TB, lines string) *aof.Log {
	t.Helper()
	data := encodeLines(lines)
	return noError(aof.NewLog("lines.aof", bytes.NewReader(data), int64(len(data))))(t)
}

func scratchFile(t testing.TB, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func visitEntries(source rdb.Source, visit func(*rdb.Entry) error) error {
	return eachEntry(context.Background(), source, visit)
}

func targetOfKind(t testing.TB, kind testserver.Kind) rdb.Target {
	t.Helper()
	return noError(rdb.ParseTarget(string(kind[:strings.LastIndexByte(string(kind), '.')])))(t)
}

// rdbFor writes the entries of a source as an RDB for a kind of server, and returns its path.
func rdbFor(t testing.TB, kind testserver.Kind, source rdb.Source) string {
	t.Helper()
	var out bytes.Buffer
	var options rdb.AdaptOptions
	version := source.Version()
	// Only an RDB base says which fork wrote an AOF.
	if target := targetOfKind(t, kind); kind.IsValkey() && !target.Loads(version) {
		options.Target, version = target, target.Version()
	}
	adapter, w := rdb.NewAdapter(options), noError(rdb.NewWriter(&out, rdb.WriterOptions{Version: version}))(t)
	err := visitEntries(source, func(e *rdb.Entry) error {
		if keep, err := adapter.Adapt(e); !keep {
			return err
		}
		return w.WriteEntry(e)
	})
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return scratchFile(t, "replayed.rdb", out.Bytes())
}

// replayedState returns what a server loads from the RDB that replay makes of an AOF.
func replayedState(t testing.TB, kind testserver.Kind, log *aof.Log, options Options) *testserver.State {
	t.Helper()
	return resultState(t, kind, noError(replayEachWay(t, log, options))(t))
}

func resultState(t testing.TB, kind testserver.Kind, result *Result) *testserver.State {
	t.Helper()
	return testserver.StateOf(t, kind, rdbFor(t, kind, noError(result.Source())(t)))
}

// requireSameState compares all but the clocks of consumers, which a server sets as it loads an AOF.
// Releases count a group's reads differently, so the other bookkeeping counts only if the AOF names its server.
func requireSameState(t testing.TB, what string, log *aof.Log, want, got *testserver.State) {
	t.Helper()
	if !log.HasRDB() {
		want, got = want.WithoutBookkeeping(), got.WithoutBookkeeping()
	}
	for _, state := range []*testserver.State{want, got} {
		for _, key := range state.Keys {
			for i := 0; key.Stream != nil && i < len(key.Stream.Groups); i++ {
				for j, consumer := range key.Stream.Groups[i].Consumers {
					key.Stream.Groups[i].Consumers[j] = testserver.Consumer{Name: consumer.Name}
				}
			}
		}
	}
	if diff := testserver.Diff(want, got); diff != "" {
		t.Fatalf("%s:\n%s", what, diff)
	}
}
