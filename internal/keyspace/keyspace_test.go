package keyspace

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

var awkwardWords = append(strings.Fields(`0 1 -1 2147483648 4294967296 9223372036854775807 -9223372036854775808
	18446744073709551615 18446744073709551615-18446744073709551615 0-0 nan inf -inf 1e308 * $ > - + ( [ # ~`), "")

// mangle drops, repeats, replaces or cuts off arguments.
func mangle(random *rand.Rand, words []string) []string {
	if len(words) < 2 {
		return words
	}
	switch at := 1 + random.IntN(len(words)-1); random.IntN(8) {
	case 0:
		return slices.Delete(words, at, at+1)
	case 1:
		return slices.Insert(words, at, words[random.IntN(len(words))])
	case 2:
		return words[:at]
	case 3, 4:
		words[at] = awkwardWords[random.IntN(len(awkwardWords))]
	}
	return words
}

func requireWhole(t *testing.T, ks *Keyspace, kind testserver.Kind) {
	t.Helper()
	target, _ := rdb.OldestTarget(rdb.Version{Number: 9}, rdb.FeatureArrays)
	if kind.IsValkey() {
		target, _ = rdb.ServerTarget(rdb.Valkey, "9.1")
	}
	var batch rdb.Batch
	for keys := ks.Keys(target); ; batch.Reset() {
		if err := keys.Fill(&batch, math.MaxInt); err != nil {
			t.Fatal(err)
		}
		if len(batch.Entries) == 0 {
			return
		}
		for _, e := range batch.Entries {
			if err := e.Value.Check(); err != nil {
				t.Fatalf("%q: %v", e.Key, err)
			}
		}
	}
}

func TestMangledCommandsLeaveWholeValues(t *testing.T) {
	table := withFunctions(command.Standard())
	for seed := range uint64(8) {
		kind := []testserver.Kind{testserver.Redis88, testserver.Valkey9}[seed%2]
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			ks, random := New(table), rand.New(rand.NewPCG(seed, 0))
			ks.MaxSize = 8 << 20
			ks.Writer = []release.Line{release.Redis88, release.Valkey91}[seed%2]
			for i := range fitsCache { // so that Warm has work to do
				ks.database(0).put([]byte(strconv.Itoa(i)), &str{})
			}
			for i, words := range workload.Random(kind, seed, 20000, workload.All&^(workload.Flushes|workload.Databases|workload.Scripts)) {
				args := workload.Args(mangle(random, words))
				ks.Warm([]Hint{NewHint(0, args)})
				if command := table.Lookup(args); i%4 == 0 {
					_, _ = ks.logged.nested().ask(command, args)
				} else {
					_ = ks.Apply(0, command, args)
				}
				if i%1000 == 0 {
					requireWhole(t, ks, kind)
				}
			}
		})
	}
}

func TestDictAgreesWithAMapAndKeepsOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var d dict[int]
	added := map[string]int{}
	for step := range 200_000 {
		// The range of names and the share of removals swing, so that the dict grows and shrinks through every form.
		name := strconv.Itoa(random.IntN([]int{8, 40, 3000}[step/20_000%3]))
		want, present := added[name]
		if step/10_000%2 == 1 && random.IntN(10) > 0 || random.IntN(4) == 0 {
			if got, found := d.remove([]byte(name)); found != present || got != want {
				t.Fatalf("step %d: removing %s gives %d, %v", step, name, got, found)
			}
			delete(added, name)
		} else if got, isNew := d.insert([]byte(name)); isNew == present || *got != want {
			t.Fatalf("step %d: inserting %s gives %d, %v", step, name, *got, isNew)
		} else if isNew {
			*got, added[name] = step, step
		}
		if step%5000 != 0 {
			continue
		}
		var order []int
		for _, step := range d.all() {
			order = append(order, *step)
		}
		if len(order) != len(added) || d.len() != len(added) || !slices.IsSorted(order) {
			t.Fatalf("step %d: %d names of %d, in the order %v", step, len(order), len(added), order)
		}
	}
}
