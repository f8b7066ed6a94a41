package workload

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func setting(t *testing.T, name string, usually int) int {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return usually
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

// A Seed is one that matters on one kind of server.
type Seed struct {
	Kind   testserver.Kind
	Number int
}

// EachSeed runs a test on every server with so many seeds, and then with those of also. RDBTOOL_SEEDS
// overrides their number, and RDBTOOL_FIRST_SEED says where they start.
func EachSeed(t *testing.T, seeds int, test func(t *testing.T, kind testserver.Kind, seed uint64), also ...Seed) {
	t.Helper()
	first, seeds := setting(t, "RDBTOOL_FIRST_SEED", 0), setting(t, "RDBTOOL_SEEDS", seeds)
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		run := func(seed int) {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { test(t, kind, uint64(seed)) })
		}
		for seed := first; seed < first+seeds; seed++ {
			run(seed)
		}
		for _, seed := range also {
			if seed.Kind == kind && (seed.Number < first || seed.Number >= first+seeds) {
				run(seed.Number)
			}
		}
	})
}

// The forms of base, which seeds take in turn.
const (
	rdbBase = iota
	commandBase
	noBase
	baseForms
)

// Untouched is the name of a key in several databases of a [Log]'s base, which no later command names.
const Untouched = "untouched"

// AOF has a server log 2,000 random commands, or RDBTOOL_COMMANDS, and returns the AOF's path. Seeds take
// turns at an RDB for a base, commands for a base, and no base. Half of them leave out Sort, whose
// patterns make a replay load the whole base.
func AOF(t *testing.T, kind testserver.Kind, seed uint64, groups Group) string {
	t.Helper()
	options, n := testserver.Options{AppendOnly: true, Dir: t.TempDir()}, setting(t, "RDBTOOL_COMMANDS", 2000)
	form := seed % baseForms
	if form != rdbBase {
		options.Config = append(options.Config, "aof-use-rdb-preamble no")
	}
	if kind.HasAOFDir() && seed%4 < 2 {
		options.Config = append(options.Config, "aof-timestamp-enabled yes")
	}
	if seed%2 == 0 {
		groups &^= Sort
	}
	server := testserver.Start(t, kind, options)
	defer server.Stop()
	if form != noBase {
		for _, db := range []string{"7", "1", "0"} {
			server.DoAll([][]string{{"SELECT", db}, {"SET", Untouched, db}})
		}
		server.Pipeline(Random(kind, ^seed, n/3, groups&^Flushes))
		server.Rewrite()
	}
	server.Pipeline(Random(kind, seed, n, groups))
	if form == noBase && kind.HasAOFDir() {
		// The base that a server starts with is empty.
		manifest := filepath.Join(server.AOFPath(), "appendonly.aof.manifest")
		if err := os.WriteFile(manifest, []byte("file appendonly.aof.1.incr.aof seq 1 type i\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return server.AOFPath()
}
