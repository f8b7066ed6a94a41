package main

import (
	"bytes"
	"slices"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestSalvageAssumesNoDatabaseThatTheFileDoesNotProve(t *testing.T) {
	t.Parallel()
	const kind = testserver.Redis74
	server := testserver.Start(t, kind, testserver.Options{})
	server.DoAll(slices.Concat(numberedSets(0, 2000), [][]string{{"SELECT", "5"}}, numberedSets(2000, 2050)))
	want, whole := server.State(), readFile(t, server.Save())
	holed := func(from, to int) string {
		damaged := slices.Clone(whole)
		clear(damaged[from:to])
		return writeFile(t, scratch(t, "dump.rdb"), damaged)
	}
	salvaged := func(path string, flags ...string) {
		out := scratch(t, "out.rdb")
		rdbtool(t, append([]string{"salvage", path, "-o", out}, flags...)...).exits(0)
		got := testserver.StateOf(t, kind, out)
		if len(got.Keys) < 1800 || !slices.ContainsFunc(got.Keys, func(key testserver.Key) bool { return key.DB == 5 }) {
			t.Errorf("%d keys came out", len(got.Keys))
		}
		for _, key := range got.Keys {
			if want.Find(key.DB, string(key.Name)) == nil {
				t.Fatalf("%q is in database %d", key.Name, key.DB)
			}
		}
	}

	// The keys after this hole are like those before it, and fewer than database 0 still lacks.
	selectDB := bytes.Index(whole, []byte{0xfe, 5, 0xfb})
	hidden, out := holed(selectDB-2000, selectDB+100), scratch(t, "refused.rdb")
	rdbtool(t, "salvage", hidden, "-o", out).exits(1).says("--assume-db N")
	wantNothingBeside(t, out)
	salvaged(hidden, "--assume-db", "5")

	// By its count, database 0 has more keys to come than this hole could hold.
	salvaged(holed(1000, 3000))
}
