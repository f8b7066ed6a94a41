package digest

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

func sum(t *testing.T, src rdb.Source, options Options) (string, error) {
	d := New(options)
	err := pipeline.Run(t.Context(), src, d)
	return d.Sum().String(), err
}

func checkRDB(t *testing.T, path string, fork rdb.Fork, want string) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	src, err := rdb.NewReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := sum(t, src, Options{Fork: fork, MaxGaps: DefaultMaxGaps}); err != nil || got != want {
		t.Errorf("got %s, %v; the server says %s", got, err, want)
	}
}

// dropSparseArrays deletes what would stall the server's own digest.
func dropSparseArrays(server *testserver.Server) {
	for _, key := range server.State().Keys {
		if key.Array != nil && key.Array.Items[len(key.Array.Items)-1].Index > 20_000 {
			server.DoAll([][]string{{"SELECT", strconv.Itoa(key.DB)}, {"DEL", string(key.Name)}, {"SELECT", "0"}})
		}
	}
}

func TestEqualsTheServers(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		fork, judge := rdb.Redis, kind
		if kind.IsValkey() {
			fork = rdb.Valkey
		} else if kind == testserver.Redis62 { // it formats scores in another way
			judge = testserver.Redis72
		}
		server := testserver.Start(t, kind, testserver.Options{})
		checkRDB(t, server.Save(), fork, server.Digest())

		server.Pipeline(workload.Random(kind, 2, 3000, (workload.All|workload.VectorSets)&^(workload.Flushes|workload.PastExpiries)))
		server.Pipeline(workload.Populate(kind, workload.All|workload.VectorSets))
		random := rand.New(rand.NewPCG(1, 2))
		commands := [][]string{{"ZADD", "shrunk", "-0", "zero", "1", strings.Repeat("x", 65)}, {"ZREMRANGEBYSCORE", "shrunk", "1", "1"}}
		for i := range 3000 {
			if f := math.Float64frombits(random.Uint64()); !math.IsNaN(f) {
				text := strconv.FormatFloat(f, 'g', -1, 64)
				commands = append(commands, []string{"ZADD", "doubles", text, text, "-0", "zero"}, []string{"ZADD", "few" + strconv.Itoa(i%50), text, text})
			}
		}
		server.DoAll(commands)
		if kind.HasVectorSets() {
			server.Do("VADD", "reduced", "REDUCE", "2", "VALUES", "3", "1", "2", "3", "a", "NOQUANT")
		}
		dropSparseArrays(server)
		saved := server.Save()
		checkRDB(t, saved, fork, testserver.Start(t, judge, testserver.Options{Load: saved}).Digest())
	})
}

func array(items string) rdb.Source {
	target, _ := rdb.OldestTarget(rdb.Targets()[0].Version(), rdb.FeatureArrays)
	line := `{"key":"a","type":"array","value":{"items":[` + items + `]}}`
	return jsonl.NewReader(strings.NewReader(line+strings.Replace(line, `"a"`, `"b"`, 1)), target)
}

func TestArrayOutOfOrder(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.DoAll([][]string{{"ARMSET", "a", "2", "x", "5", "y"}, {"COPY", "a", "b"}})
	if got, err := sum(t, array(`{"index":5,"value":"y"},{"index":2,"value":"x"}`), Options{MaxGaps: 8}); got != server.Digest() {
		t.Errorf("got %s, %v; the server says %s", got, err, server.Digest())
	}
}

func TestGapsAreLimitedOverAllArrays(t *testing.T) {
	for _, index := range []string{"51", "18446744073709551614"} {
		_, err := sum(t, array(`{"value":1,"index":`+index+`}`), Options{MaxGaps: 100})
		if _, refused := errors.AsType[*rdb.UnsupportedError](err); !refused {
			t.Errorf("index %s: %v", index, err)
		}
	}
}
