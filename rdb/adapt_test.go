package rdb_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/codec/loadability"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

func targetOfKind(t *testing.T, kind testserver.Kind) rdb.Target {
	t.Helper()
	name := string(kind)
	target, err := rdb.ParseTarget(name[:strings.LastIndex(name, ".")])
	if err != nil {
		t.Fatal(err)
	}
	return target
}

// visitRDB returns the reader at its end.
func visitRDB(t *testing.T, path string, visit func(*rdb.Entry) error) *rdb.Reader {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	r, err := rdb.NewReader(bytes.NewReader(data))
	for err == nil {
		var e *rdb.Entry
		if e, err = r.Next(); err == nil {
			err = visit(e)
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return r
}

func adaptRDB(t *testing.T, path string, options rdb.AdaptOptions) (string, rdb.Losses) {
	t.Helper()
	var out bytes.Buffer
	w, err := rdb.NewWriter(&out, rdb.WriterOptions{Version: options.Target.Version()})
	if err != nil {
		t.Fatal(err)
	}
	adapter := rdb.NewAdapter(options)
	visitRDB(t, path, func(e *rdb.Entry) error {
		if keep, err := adapter.Adapt(e); !keep {
			return err
		}
		return w.WriteEntry(e)
	})
	adapted := filepath.Join(t.TempDir(), "adapted.rdb")
	if err := errors.Join(w.Close(), os.WriteFile(adapted, out.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return adapted, adapter.Losses()
}

// loadabilityOf shares the entries between two accumulators, as workers do.
func loadabilityOf(t *testing.T, path string) *loadability.Survey {
	t.Helper()
	var halves [2]loadability.Survey
	n := 0
	r := visitRDB(t, path, func(e *rdb.Entry) error {
		n++
		return halves[n%2].Observe(e)
	})
	halves[0].Merge(&halves[1])
	halves[0].ObserveFile(r.Version(), r.Traits())
	return &halves[0]
}

func lacksOf(t *testing.T, losses rdb.Losses) (lacks testserver.Lacks) {
	t.Helper()
	counts := map[rdb.LossKind]*int64{
		rdb.LossFieldTTLs: &lacks.FieldTTLs, rdb.LossArrays: &lacks.Arrays, rdb.LossFunctions: &lacks.Functions,
		rdb.LossReleasedEntries: &lacks.Released, rdb.LossIdempotency: &lacks.Idempotency, rdb.LossModuleValues: &lacks.VectorSets,
	}
	for _, loss := range losses {
		if count := counts[loss.Kind]; count != nil {
			*count += loss.Count
		} else if loss.Kind.IsData() {
			t.Errorf("unexpected loss of %v", loss)
		}
	}
	return lacks
}

func TestAdaptBetweenEveryPairOfServers(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, from testserver.Kind, seed uint64) {
		const everything = workload.All | workload.VectorSets
		source := testserver.Start(t, from, testserver.Options{})
		source.Pipeline(workload.Random(from, seed, 2000, everything&^workload.Flushes&^workload.Functions&^workload.PastExpiries))
		source.DoAll(workload.Populate(from, everything))
		source.DoAll(workload.Disputed(from))
		saved := source.Save()
		state := testserver.StateOf(t, from, saved)
		testserver.Each(t, func(t *testing.T, to testserver.Kind) { checkAdapted(t, saved, state, from, to) })
	})
}

func checkAdapted(t *testing.T, saved string, state *testserver.State, from, to testserver.Kind) {
	target := targetOfKind(t, to)
	adapted, losses := adaptRDB(t, saved, rdb.AdaptOptions{Target: target})
	want, lacks := state.HeldBy(to)
	if got := lacksOf(t, losses); got != lacks {
		t.Errorf("lost %+v, but the server lacks %+v", got, lacks)
	}
	if err := losses.Err(target.String()); (err == nil) != (lacks == testserver.Lacks{}) {
		t.Errorf("the error is %v, and the server lacks %+v", err, lacks)
	}
	if refusal := loadabilityOf(t, adapted).Refusal(target); refusal != "" {
		t.Errorf("the result is said not to load: %s", refusal)
	}
	// With the source's limits, listpacks stay listpacks and a wrong back-length shows.
	got := testserver.StateOf(t, to, adapted, "hash-max-ziplist-value 20000", "zset-max-ziplist-value 20000")
	if from != to {
		want, got = want.WithoutBookkeeping(), got.WithoutBookkeeping()
	}
	if diff := testserver.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// serves reports whether a server starts on an RDB and survives reading all of it.
func serves(t *testing.T, kind testserver.Kind, path string, want *testserver.State) bool {
	t.Helper()
	server, refused := testserver.TryStart(t, kind, testserver.Options{Load: path, Config: []string{"crash-log-enabled no", "crash-memcheck-enabled no"}})
	if refused != nil {
		return false
	}
	defer server.Stop()
	got, err := server.Process.State()
	return err == nil && (want == nil || testserver.Diff(want.WithoutBookkeeping(), got.WithoutBookkeeping()) == "")
}

func TestLoadabilityAgreesWithServers(t *testing.T) {
	testserver.Each(t, func(t *testing.T, from testserver.Kind) {
		source := testserver.Start(t, from, testserver.Options{})
		for _, commands := range [][][]string{workload.Populate(from, workload.All|workload.VectorSets), workload.Disputed(from)[:2]} {
			source.Do("FLUSHALL")
			source.DoAll(commands)
			saved, state := source.Save(), source.State()
			loadability := loadabilityOf(t, saved)
			for _, to := range testserver.Kinds {
				refusal := loadability.Refusal(targetOfKind(t, to))
				if served := serves(t, to, saved, state); served != (refusal == "") {
					t.Errorf("%s serves %d keys: %t, but the refusal is %q", to, len(state.Keys), served, refusal)
				}
			}
		}
	})
}

func TestAdaptOddPublicFiles(t *testing.T) {
	for _, test := range []struct {
		name, refusal string
		lost          []rdb.LossKind
	}{
		{"stream_listpacks_1.rdb", "stored length", []rdb.LossKind{rdb.LossStreamLength}},
		{"redis_ent_opcode_ram_lru.rdb", "Redis Enterprise", nil},
		{"future_v19.rdb", "REDIS0099", nil},
		{"redis_40_with_module.rdb", "ReJSON-RL", []rdb.LossKind{rdb.LossModuleValues}},
		{"redis_60_with_module_aux.rdb", "module", []rdb.LossKind{rdb.LossModuleAux}},
	} {
		t.Run(test.name, func(t *testing.T) {
			paths, _ := filepath.Glob(filepath.Join(testserver.Corpus(t), "*", test.name))
			if len(paths) == 0 {
				t.Fatal("not in the corpus")
			}
			loadability := loadabilityOf(t, paths[0])
			if refusal := loadability.Refusal(targetOfKind(t, testserver.Redis88)); !strings.Contains(refusal, test.refusal) {
				t.Errorf("the refusal is %q, want one about %q", refusal, test.refusal)
			}
			for _, kind := range testserver.Kinds {
				target := targetOfKind(t, kind)
				if refusal := loadability.Refusal(target); serves(t, kind, paths[0], nil) != (refusal == "") {
					t.Errorf("%s disagrees with the refusal %q", kind, refusal)
				}
				adapted, losses := adaptRDB(t, paths[0], rdb.AdaptOptions{Target: target, StripModules: true})
				if err := losses.Err(target.String()); err != nil || !serves(t, kind, adapted, nil) {
					t.Errorf("%s does not serve the result; the error is %v", kind, err)
				}
				if kind == testserver.Redis88 {
					checkLossKinds(t, losses, test.lost...)
				}
			}
		})
	}
}

func checkLossKinds(t *testing.T, losses rdb.Losses, kinds ...rdb.LossKind) {
	t.Helper()
	want := map[rdb.LossKind]bool{}
	for _, kind := range kinds {
		want[kind] = true
	}
	for _, loss := range losses {
		if !want[loss.Kind] && loss.Kind != rdb.LossReplication {
			t.Errorf("unexpected loss of %v", loss)
		}
		delete(want, loss.Kind)
	}
	for kind := range want {
		t.Errorf("the loss of %v was not counted", kind)
	}
}

func TestAdaptCutsValkeysFarFieldExpiries(t *testing.T) {
	source := testserver.Start(t, testserver.Valkey9, testserver.Options{})
	source.Do("HSETEX", "h", "PXAT", "900000000000000", "FIELDS", "1", "f", "v")
	adapted, losses := adaptRDB(t, source.Save(), rdb.AdaptOptions{Target: targetOfKind(t, testserver.Redis74)})
	checkLossKinds(t, losses, rdb.LossFarFieldTTLs)
	if got := testserver.StateOf(t, testserver.Redis74, adapted).Keys[0].Hash[0].ExpiresAt; got != rdb.MaxRedisFieldExpiry {
		t.Errorf("the field expires at %d", got)
	}
}

func TestAdaptKeepsValkeysLuaFromRedis(t *testing.T) {
	source := testserver.Start(t, testserver.Valkey9, testserver.Options{})
	libraries := []string{
		"#!lua name=both\n-- not server.call\nredis.register_function('a', function() return 1 end)",
		"#!lua name=renamed\nlocal server = redis\nserver.register_function('b', function() return 1 end)",
		"#!lua name=valkey\nserver.register_function('c', function() return 1 end)",
	}
	for _, library := range libraries {
		source.Do("FUNCTION", "LOAD", library)
	}
	saved := source.Save()
	for kind, held := range map[testserver.Kind]int{testserver.Redis88: 2, testserver.Valkey9: 3} {
		adapted, losses := adaptRDB(t, saved, rdb.AdaptOptions{Target: targetOfKind(t, kind)})
		if got := testserver.StateOf(t, kind, adapted).Functions; len(got) != held || len(losses) != len(libraries)-held {
			t.Errorf("%s holds %q, with the loss of %v", kind, got, losses)
		}
	}
	shared, _ := adaptRDB(t, saved, rdb.AdaptOptions{Target: targetOfKind(t, "valkey-8.1.0")})
	refusal := loadabilityOf(t, shared).Refusal(targetOfKind(t, testserver.Redis88))
	if serves(t, testserver.Redis88, shared, nil) || !strings.Contains(refusal, `"valkey"`) {
		t.Errorf("Redis should refuse the file that Valkey 8.1 writes; the refusal is %q", refusal)
	}
}

func TestAdaptModuleDataAndAux(t *testing.T) {
	// The ID of "vectorset", then of a module that no plain server has, each with no items.
	vectors, _ := rdb.NewValue(rdb.EncodingModule, []byte("\x81\xbd\xe7\x2d\xa2\xbb\x1e\xb4\x00\x00"))
	other, _ := rdb.NewValue(rdb.EncodingModule, []byte("\x81\x45\xe2\x52\x38\xdf\x91\x2c\x00\x00"))
	text := rdb.StringValue([]byte("1"))
	entries := map[string]rdb.Entry{
		"vectors": {Value: vectors},
		"json":    {Value: other},
		"aux":     {Kind: rdb.KindModuleAux, Value: other},
		"meta":    {Value: text, Meta: []byte("\x01\x18\xbf\xbf\x01\x00")},
		"lua":     {Kind: rdb.KindAux, Key: []byte("lua"), Value: text},
		"repl":    {Kind: rdb.KindAux, Key: []byte("repl-id"), Value: text},
		"own":     {Kind: rdb.KindAux, Key: []byte("made-by"), Value: text},
	}
	old, newest := targetOfKind(t, testserver.Redis62), targetOfKind(t, testserver.Redis88)
	for _, test := range []struct {
		options rdb.AdaptOptions
		whole   string
		refused bool
	}{
		{rdb.AdaptOptions{}, "vectors json aux meta lua own", false},
		{rdb.AdaptOptions{StripModules: true}, "lua own", false},
		{rdb.AdaptOptions{Commands: true}, "vectors json meta", true},
		{rdb.AdaptOptions{Target: newest}, "vectors own", true},
		{rdb.AdaptOptions{Target: newest, KeepModules: true}, "vectors json aux meta own", false},
		{rdb.AdaptOptions{Target: old, KeepModules: true}, "vectors json aux lua own", true},
		{rdb.AdaptOptions{Target: old, StripModules: true}, "lua own", false},
	} {
		adapter := rdb.NewAdapter(test.options)
		for name, e := range entries {
			keep, err := adapter.Adapt(&e)
			whole := keep && len(e.Meta) == len(entries[name].Meta)
			if err != nil || whole != strings.Contains(test.whole, name) {
				t.Errorf("%+v: %s is whole: %t, with error %v", test.options, name, whole, err)
			}
		}
		if err := adapter.Losses().Err("it"); (err != nil) != test.refused {
			t.Errorf("%+v: the error is %v", test.options, err)
		}
	}
}

func TestLossesDoNotDependOnTheOrderOfWork(t *testing.T) {
	var one, other rdb.Losses
	for i, key := range []string{"e", "b\x1b", "d", "a", "c"} {
		tally := &one
		if i%2 == 1 {
			tally = &other
		}
		tally.Add(rdb.LossArrays, &rdb.Entry{Key: []byte(key)})
	}
	one.Add(rdb.LossUsage, &rdb.Entry{Key: []byte("idle")})
	other.Add(rdb.LossFunctions, &rdb.Entry{Kind: rdb.KindFunction, Value: rdb.StringValue([]byte("#!lua name=lib\nreturn"))})
	other.Add(rdb.LossFieldTTLs, &rdb.Entry{DB: 3, Key: []byte("h")})
	const want = `redis-6.2 cannot hold:
  hash field TTLs: 1 key, "h" (db 3)
  arrays: 5 keys, such as "a", "b\x1b", "c"
  functions: 1 library, "lib"`
	for _, order := range [][]rdb.Losses{{one, other}, {other, one}} {
		var all rdb.Losses
		all.Merge(order[0])
		all.Merge(order[1])
		if err := all.Err("redis-6.2"); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
