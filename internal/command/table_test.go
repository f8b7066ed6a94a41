package command

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

func TestTableHasEveryCommandOfEveryServer(t *testing.T) {
	table := Standard()
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		rows, writes := testserver.Start(t, kind, testserver.Options{}).Do("COMMAND").Array, 0
		line, lacking := lineOf(kind), map[*Spec]bool{}
		for _, command := range table.commands {
			lacking[command] = !command.Is(ReadOnly|Module) && (kind != testserver.Redis62 || !strings.Contains(command.Name, " "))
		}
		for i := 0; i < len(rows); i++ {
			row := rows[i].Array
			if len(row) > 9 && len(row[9].Array) > 0 {
				rows = append(rows, row[9].Array...)
				continue
			}
			name, arity := row[0].Text, int(row[1].Int)
			command := table.Lookup(workload.Args(strings.Split(name, "|")))
			if table.Unlisted(command) {
				t.Errorf("the table lacks %s", name)
				continue
			}
			delete(lacking, command)
			if command.Subcommands != nil {
				continue // Redis 6.2 describes only the container
			}
			if least := max(arity, -arity); !command.Accepts(least) || arity < 0 && !command.Accepts(least+1) {
				t.Errorf("%s has arity %d on the server, and %d in the table", name, arity, command.Arity)
			}
			flags := row[2].Strings()
			namesSlot := slices.Contains([]string{"ssubscribe", "sunsubscribe", "spublish", "clusterscan"}, name)
			if row[3].Int > 0 && !command.HasKeys() && !namesSlot {
				t.Errorf("%s names a key, and the table finds none", name)
			}
			if kind == testserver.Redis62 {
				checkUseInScripts(t, command, flags)
			}
			if !slices.Contains(flags, "write") {
				continue
			}
			writes++
			if line.Lacks(command.since) {
				t.Errorf("the table has %s only in later releases", name)
			}
			if command.Is(ReadOnly) {
				t.Errorf("%s writes, and the table says that it only reads", name)
			}
		}
		for command, isWrite := range lacking {
			if isWrite && line.Has(command.since) {
				t.Errorf("the server lacks %s, and the table gives it no later first release", command.Name)
			}
		}
		if writes < 90 {
			t.Errorf("the server lists only %d write commands", writes)
		}
	})
}

func lineOf(kind testserver.Kind) release.Line {
	target, _ := rdb.ParseTarget(string(kind[:strings.LastIndexByte(string(kind), '.')]))
	return release.Of(target)
}

// checkUseInScripts compares a command on data with its flags on a server that AOFs scripts.
func checkUseInScripts(t *testing.T, command *Spec, flags []string) {
	t.Helper()
	if !command.HasKeys() && command.unnamed == nil {
		return
	}
	if command.Is(SortedInScripts) != slices.Contains(flags, "sort_for_script") ||
		command.Is(NoScript) != slices.Contains(flags, "noscript") ||
		command.Is(Random) && !slices.Contains(flags, "random") {
		t.Errorf("%s has the flags %q on the server, and %b in the table", command.Name, flags, command.Flags)
	}
}

func TestEveryRowIsComplete(t *testing.T) {
	table := Standard()
	for _, row := range rows {
		words := strings.Fields(row.Name)
		found := table.Lookup(workload.Args(words))
		undoFlags := row.Flags
		if row.Is(Module) && !row.Is(ReadOnly) {
			undoFlags &^= IntoFirst | KeepsSources // All that an undo asks of a module's write is which keys it only reads.
		}
		switch isCoreWrite := !row.Is(ReadOnly | Module); {
		case row.Name != strings.ToUpper(row.Name) || table.Unlisted(found) || found.Name != row.Name:
			t.Errorf("%s is not found by its name", row.Name)
		case max(row.Arity, -row.Arity) < len(words):
			t.Errorf("%s has the arity %d", row.Name, row.Arity)
		case isCoreWrite && !row.HasKeys() && row.unnamed == nil && !row.Is(Flush|NoScript) && row.Name != "SWAPDB":
			t.Errorf("%s writes, and does not say to which keys", row.Name)
		case row.Is(ReadOnly) && (row.since != 0 || row.options != nil || row.Is(Flush|RunsScript)):
			t.Errorf("%s only reads, and has the columns of a write", row.Name)
		case !isCoreWrite && (undoFlags >= Conditional || row.SameAs != ""), row.Is(KeepsSources) && !row.Is(IntoFirst|IntoLast):
			t.Errorf("%s has a meaning in an undo that does not fit it", row.Name)
		case row.SameAs != "" && table.Lookup(workload.Args([]string{row.SameAs})) == nil:
			t.Errorf("%s is the same as %s, which has no row", row.Name, row.SameAs)
		default: // The columns that are functions must stay within the fewest arguments.
			args := workload.Args(append(words, slices.Repeat([]string{"1"}, max(row.Arity, -row.Arity)-len(words))...))
			found.AppendKeys(nil, args)
			found.ReachesUnnamed(args)
			found.Need(args)
		}
	}
	seen := map[string]bool{}
	for _, command := range table.commands {
		if seen[command.Name] {
			t.Errorf("%s has two rows", command.Name)
		}
		seen[command.Name] = true
	}
}

// A key that the table overlooks would not be loaded from the base.
func TestTableFindsTheKeysThatServersFind(t *testing.T) {
	table := Standard()
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		commands := workload.Random(kind, 1, 5000, workload.All|workload.VectorSets)
		questions := make([][]string, len(commands))
		for i, command := range commands {
			questions[i] = append([]string{"COMMAND", "GETKEYS"}, command...)
		}
		for i, reply := range testserver.Start(t, kind, testserver.Options{}).Pipeline(questions) {
			args := workload.Args(commands[i])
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

func TestLookupIgnoresOnlyTheCaseOfLetters(t *testing.T) {
	table := Standard()
	for name, known := range map[string]bool{
		"sEt": true, "FlushAll": true, "host:": true, "sort_ro": true,
		"": false, "\x00SET": false, "xFLUSHALL": false, "HOST\x1a": false, "SORT\x7fRO": false, "S\xc5T": false,
	} {
		if got := table.Lookup(workload.Args([]string{name})); (got != nil) != known {
			t.Errorf("%q is taken for %v", name, got)
		}
	}
}

func TestRenamedCommandsAnswerToBothNames(t *testing.T) {
	table, err := NewTable(map[string]string{"wipe": "flushall", "LPUSH": "RPUSH", "RPUSH": "LPUSH", "grp": "XGROUP"})
	if err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"WIPE": "FLUSHALL", "flushall": "FLUSHALL", "lpush": "RPUSH", "rpush": "LPUSH", "GRP create": "XGROUP CREATE",
	} {
		if got := table.Name(workload.Args(strings.Fields(line))); got != want {
			t.Errorf("%s is taken for %s, want %s", line, got, want)
		}
	}
	if _, err := NewTable(map[string]string{"x": "NOSUCH"}); err == nil || !strings.Contains(err.Error(), strconv.Quote("NOSUCH")) {
		t.Errorf("renaming an unknown command gives %v", err)
	}
}
