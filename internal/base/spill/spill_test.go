package spill

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// randomKey gives keys that share long starts, end in NULs, and are prefixes of each other.
func randomKey(random *rand.Rand) string {
	starts := []string{"", "a", "tenant:0000000000000000:", strings.Repeat("x", 300)}
	return starts[random.IntN(len(starts))] + strconv.Itoa(random.IntN(20_000))[1:] + strings.Repeat("\x00", random.IntN(3)*random.IntN(6))
}

func TestSorter(t *testing.T) {
	for _, count := range []int{0, 1, 1000, 100_000} {
		var (
			s         Sorter
			got, want [][2]string
		)
		defer s.Close()
		random, writers := rand.New(rand.NewPCG(1, 2)), []*Writer{s.NewWriter(), s.NewWriter()}
		for i := range count {
			record := [2]string{randomKey(random), strconv.Itoa(i)}
			if err := writers[i%2].Add([]byte(record[0]), []byte(record[1])); err != nil {
				t.Fatal(err)
			}
			want = append(want, record)
		}
		r, err := s.Sorted()
		for err == nil {
			var key, payload []byte
			if key, payload, err = r.Next(); err == nil {
				got = append(got, [2]string{string(key), string(payload)})
			}
		}
		if !errors.Is(err, io.EOF) || count > 1000 && s.store.file == nil {
			t.Fatalf("%d records: %v, file %v", count, err, s.store.file)
		}
		if !slices.IsSortedFunc(got, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) }) {
			t.Errorf("%d records are not in order", count)
		}
		keys := map[string]string{}
		for _, record := range got {
			keys[record[1]] = record[0]
		}
		if len(got) != count || slices.ContainsFunc(want, func(record [2]string) bool { return keys[record[1]] != record[0] }) {
			t.Errorf("%d records came out as %d others", count, len(got))
		}
	}
}

type joiner map[string]string

func (joiner) Add(joined *string, _, payload []byte) { *joined += string(payload) }

func (j joiner) End(joined *string, key []byte) error {
	j[string(key)] += *joined
	return nil
}

func testGrouper(t *testing.T, count int) (spilled bool) {
	var (
		g       Grouper
		batch   Batch
		joiners []joiner
	)
	defer g.Close()
	random, got, want := rand.New(rand.NewPCG(3, 4)), joiner{}, joiner{}
	for i := range count {
		key, payload := randomKey(random), fmt.Sprint(i, " ")
		want[key] += payload
		batch.Add([]byte(key), []byte(payload))
		if i%100 == 0 {
			g.Take(&batch)
		}
	}
	g.Take(&batch)
	if err := Reduce(t.Context(), &g, func() Reducer[string] {
		joiners = append(joiners, joiner{})
		return joiners[len(joiners)-1]
	}); err != nil {
		t.Fatal(err)
	}
	for _, j := range joiners {
		maps.Copy(got, j)
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %d keys, want %d, or their records differ", len(got), len(want))
	}
	return g.store.file != nil
}

func TestGrouperSpills(t *testing.T) {
	if !testGrouper(t, 150_000) {
		t.Error("all stayed in memory")
	}
}

func TestGrouperNeedsNoTemporaryFile(t *testing.T) {
	for _, name := range []string{"TMPDIR", "TMP"} {
		t.Setenv(name, filepath.Join(t.TempDir(), "missing"))
	}
	if testGrouper(t, 150_000) {
		t.Error("it made a file")
	}
}

func TestGrouperTellsApartKeysOfOneHash(t *testing.T) {
	defer func(usual func([]byte) uint64) { hashKey = usual }(hashKey)
	hashKey = func([]byte) uint64 { return 7 }
	testGrouper(t, 3000)
}
