package index

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/rdbtool/rdbtool/internal/base/glob"
	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func indexOf(t *testing.T, file []byte, inPlace bool) *Snapshot {
	t.Helper()
	r, err := rdb.NewReader(bytes.NewReader(file))
	check(t, err)
	options := Options{Version: r.Version(), Target: r.Header().Target(), Prefixes: prefix.Rules{Depth: 4}}
	if inPlace && r.Header().Fork != rdb.Dragonfly {
		options.RDB = io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
	}
	x, err := New(options)
	check(t, err)
	t.Cleanup(x.Close)
	check(t, pipeline.Run(t.Context(), r, x))
	return x.Snapshot()
}

func keysOf(t *testing.T, src rdb.Source) (keys []string, err error) {
	err = pipeline.Run(t.Context(), src, pipeline.Serial(func(e *rdb.Entry) error {
		if e.Kind != rdb.KindKey {
			return nil
		}
		var value bytes.Buffer
		_, err := e.Value.WriteTo(&value)
		keys = append(keys, fmt.Sprint(e.DB, string(e.Key), e.HasExpiry, e.ExpiresAt, e.HasIdle, e.Idle, e.HasFreq, e.Freq, string(e.Meta), e.Value.Encoding())+value.String())
		return err
	}))
	return keys, err
}

func wantTheSameKeys(t *testing.T, path string, mustBeWhole bool) {
	file, err := os.ReadFile(path)
	check(t, err)
	var want []string
	r, err := rdb.NewReader(bytes.NewReader(file))
	if err == nil {
		want, err = keysOf(t, r)
	}
	if err != nil && !mustBeWhole {
		return
	}
	check(t, err)
	for _, inPlace := range []bool{false, true} {
		if got, err := keysOf(t, indexOf(t, file, inPlace).Entries(Query{})); err != nil || len(got) != len(want) || !slices.Equal(got, want) {
			t.Errorf("%s, in place %v: %d keys of %d, and they differ (%v)", path, inPlace, len(got), len(want), err)
		}
	}
}

func TestKeysAreReadBackAsTheyWere(t *testing.T) {
	for _, kind := range testserver.Kinds {
		wantTheSameKeys(t, fixtures.RDB(kind).Path(t), true)
	}
	server := testserver.Start(t, testserver.Redis88, testserver.Options{Config: []string{"rdbcompression no", "maxmemory-policy allkeys-lfu"}})
	server.DoAll([][]string{{"SETRANGE", "large", "20000000", "end"}, {"SETRANGE", "medium", "300000", "end"}, {"SET", strings.Repeat("name", 9000), "v"}, {"SET", "", "v"}})
	wantTheSameKeys(t, server.Save(), true)
}

func TestTheCorpusIsReadBack(t *testing.T) {
	check(t, filepath.WalkDir(testserver.Corpus(t), func(path string, _ os.DirEntry, err error) error {
		if extension := filepath.Ext(path); extension == ".rdb" || extension == ".dfs" {
			wantTheSameKeys(t, path, false)
		}
		return err
	}))
}

// manyNames has more names than the tree keeps apart.
func manyNames(t *testing.T) []byte {
	var file bytes.Buffer
	random := rand.New(rand.NewPCG(1, 2))
	w, err := rdb.NewWriter(&file, rdb.WriterOptions{NoCompression: true})
	check(t, err)
	for i := range 20_000 {
		e := rdb.Entry{
			DB: i / 15_000, Key: fmt.Appendf(nil, "%c:n%c%c%c:%d", 'x'+i%3, 'g'+random.IntN(20), 'g'+random.IntN(20), 'g'+random.IntN(4), i),
			Value: rdb.StringValue(make([]byte, random.IntN(300))), HasExpiry: i%2 == 0, ExpiresAt: random.Int64N(1000),
		}
		check(t, w.WriteEntry(&e))
	}
	check(t, w.Close())
	return file.Bytes()
}

func TestGroupsHoldTheKeysThatTheyCount(t *testing.T) {
	if size := unsafe.Sizeof(key{}); size != 32 {
		t.Errorf("a key takes %d bytes", size)
	}
	s := indexOf(t, manyNames(t), true)
	var walk func(g *prefix.Group)
	walk = func(g *prefix.Group) {
		page, err := s.Page(t.Context(), Query{Group: g}, Anchor{}, 3)
		check(t, err)
		if page.Totals != g.Totals || !glob.Match([]byte(g.Prefix+"*"), page.Rows[0].Name) {
			t.Errorf("%s counts %+v, and holds %+v, such as %s", g.Prefix, g.Totals, page.Totals, page.Rows[0].Name)
		}
		for i := range min(len(g.Children), 20) {
			walk(&g.Children[i])
		}
	}
	walk(&s.Root)
}

func TestPagesFollowEachOther(t *testing.T) {
	s := indexOf(t, manyNames(t), false)
	for order, compare := range map[Order]func(a, b Row) int{
		ByMemory: func(a, b Row) int { return cmp.Compare(b.Memory, a.Memory) },
		ByName:   func(a, b Row) int { return bytes.Compare(a.Name, b.Name) },
		ByTTL:    func(a, b Row) int { return cmp.Compare(a.ExpiresAt, b.ExpiresAt) },
	} {
		q := Query{Order: order, Globs: [][]byte{[]byte("x:*0")}}
		all, err := s.Page(t.Context(), q, Anchor{}, 20_000)
		check(t, err)
		if len(all.Rows) != 667 || !slices.IsSortedFunc(all.Rows, compare) {
			t.Fatalf("order %d: %d rows, or not sorted", order, len(all.Rows))
		}
		for at, want := range map[Anchor][2]int{{}: {0, 50}, {Row: &all.Rows[20]}: {0, 70}, {Row: &all.Rows[400]}: {350, 450}, {End: true}: {617, 667}} {
			page, err := s.Page(t.Context(), q, at, 50)
			check(t, err)
			if page.Skipped != int64(want[0]) || !slices.EqualFunc(page.Rows, all.Rows[want[0]:want[1]], func(a, b Row) bool { return a.ID == b.ID }) {
				t.Errorf("order %d: %d rows from %d, want those of %v", order, len(page.Rows), page.Skipped, want)
			}
		}
	}
}
