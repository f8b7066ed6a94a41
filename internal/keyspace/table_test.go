package keyspace

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

func standardTable(t testing.TB) *Table {
	t.Helper()
	table, err := NewTable(nil)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func byteArgs(words []string) [][]byte {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return args
}

// notReplayed holds the write commands that the table knows and replay cannot run. No server logs them.
var notReplayed = []string{"MIGRATE"}

func TestTableHasEveryCommandOfEveryServer(t *testing.T) {
	table := standardTable(t)
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		rows, writes := testserver.Start(t, kind, testserver.Options{}).Do("COMMAND").Array, 0
		for i := 0; i < len(rows); i++ {
			row := rows[i].Array
			if len(row) > 9 && len(row[9].Array) > 0 {
				rows = append(rows, row[9].Array...)
				continue
			}
			name, arity := row[0].Text, int(row[1].Int)
			command := table.Lookup(byteArgs(strings.Split(name, "|")))
			if table.Unlisted(command) {
				t.Errorf("the table lacks %s", name)
				continue
			}
			if command.subcommands != nil {
				continue // Redis 6.2 describes only the container
			}
			if least := max(arity, -arity); !command.Accepts(least) || arity < 0 && !command.Accepts(least+1) {
				t.Errorf("%s has arity %d on the server, and %d in the table", name, arity, command.Arity)
			}
			if !slices.Contains(row[2].Strings(), "write") {
				continue
			}
			writes++
			if command.Is(ReadOnly) || command.apply == nil && !command.Is(Module) && !slices.Contains(notReplayed, command.Name) {
				t.Errorf("%s writes, and replay does not apply it", name)
			}
		}
		if writes < 90 {
			t.Errorf("the server lists only %d write commands", writes)
		}
	})
}

// A key that the table overlooks would not be loaded from the base.
func TestTableFindsTheKeysThatServersFind(t *testing.T) {
	table := standardTable(t)
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		commands := workload.Random(kind, 1, 5000, workload.All|workload.VectorSets)
		questions := make([][]string, len(commands))
		for i, command := range commands {
			questions[i] = append([]string{"COMMAND", "GETKEYS"}, command...)
		}
		for i, reply := range testserver.Start(t, kind, testserver.Options{}).Pipeline(questions) {
			args := byteArgs(commands[i])
			command := table.Lookup(args)
			if command == nil {
				t.Fatalf("the table lacks %.40q", commands[i])
			}
			if command.Name == "PFMERGE" && len(args) == 2 {
				continue // most servers overlook the destination when there is no source
			}
			var got []string
			for _, key := range command.AppendKeys(nil, args) {
				got = append(got, string(key))
			}
			if want := reply.Strings(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Fatalf("%.40q: got keys %q, want %q", commands[i], got, want)
			}
		}
	})
}

func TestRenamedCommandsAnswerToBothNames(t *testing.T) {
	table, err := NewTable(map[string]string{"wipe": "flushall", "LPUSH": "RPUSH", "RPUSH": "LPUSH", "grp": "XGROUP"})
	if err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"WIPE": "FLUSHALL", "flushall": "FLUSHALL", "lpush": "RPUSH", "rpush": "LPUSH", "GRP create": "XGROUP CREATE",
	} {
		if got := table.Name(byteArgs(strings.Fields(line))); got != want {
			t.Errorf("%s is taken for %s, want %s", line, got, want)
		}
	}
	if _, err := NewTable(map[string]string{"x": "NOSUCH"}); err == nil || !strings.Contains(err.Error(), strconv.Quote("NOSUCH")) {
		t.Errorf("renaming an unknown command gives %v", err)
	}
}
