package modulecmd

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/codec/module"
)

// database is Keys in a map.
type database struct {
	values map[string]module.Editable
	// timed has the keys with a TTL, and changed those that the last command said it changed.
	timed, changed map[string]bool
}

var errTooLarge = errors.New("too large")

func newDatabase() *database {
	return &database{values: map[string]module.Editable{}, timed: map[string]bool{}}
}

func (db *database) Find(key []byte) (module.Editable, error) { return db.values[string(key)], nil }
func (db *database) Changed(key []byte)                       { db.changed[string(key)] = true }
func (db *database) HasTTL(key []byte) bool                   { return db.timed[string(key)] }

func (db *database) Put(key []byte, value module.Editable, keepTTL bool) {
	db.Changed(key)
	db.values[string(key)], db.timed[string(key)] = value, keepTTL && db.HasTTL(key)
}

func (db *database) Remove(key []byte) {
	db.Changed(key)
	delete(db.values, string(key))
}

func (*database) Reserve(bytes int64) error {
	if bytes > 1<<16 {
		return errTooLarge
	}
	return nil
}

// stored returns each value as it would be written, which must be readable.
func (db *database) stored(t *testing.T) map[string]string {
	all := map[string]string{}
	for key, value := range db.values {
		v, err := value.Encode()
		if err == nil {
			_, err = module.Decode(&v)
		}
		if err != nil {
			t.Fatalf("%s: %v", key, err)
		}
		var stored bytes.Buffer
		_, _ = v.WriteTo(&stored)
		all[key] = stored.String()
	}
	return all
}

// run applies commands, parted by "; ", up to the first error. It checks what every command promises.
func (db *database) run(t *testing.T, server Server, commands string) error {
	t.Helper()
	for line := range strings.SplitSeq(commands, "; ") {
		args := bytes.Split([]byte(line), []byte(" "))
		apply := Commands[string(args[0])]
		if apply == nil || len(args) < 2 {
			return errArguments
		}
		before := db.stored(t)
		db.changed = map[string]bool{}
		err := apply(&Call{Keys: db, Server: server, Args: args})
		if errors.Is(err, errTooLarge) {
			return err
		}
		after := db.stored(t)
		if err != nil && !maps.Equal(before, after) {
			t.Fatalf("%s has changed something, and returns %v", line, err)
		} else if err != nil {
			return err
		}
		for key := range before {
			if before[key] != after[key] && !db.changed[key] {
				t.Fatalf("%s changes %s in silence", line, key)
			}
		}
	}
	return nil
}

// outcome is the document, facts and rows of the key k after some commands, or "gone" or "unsure".
func outcome(t *testing.T, server Server, commands string) string {
	t.Helper()
	db := newDatabase()
	err := db.run(t, server, commands)
	if _, unsure := errors.AsType[Unsure](err); unsure {
		return "unsure"
	} else if err != nil {
		return err.Error()
	} else if db.values["k"] == nil {
		return "gone"
	}
	view := db.values["k"].View()
	text := string(view.Document)
	for _, fact := range view.Facts {
		text += fmt.Sprintf("%s=%s ", fact.Name, fact.Value.Bytes)
	}
	for _, table := range view.Tables {
		text += table.Name + "["
		_ = table.Rows(func(row ...module.Cell) error {
			text += fmt.Sprintf("(%s %s)", row[0].Bytes, row[1].Bytes)
			return nil
		})
		text += "] "
	}
	return text
}

// jsonCases have a document, a command on it, and the outcome for every module; or else one each for
// valkey-json, RedisJSON 2, RedisJSON 8 and an unknown module.
var jsonCases = [][]string{
	{`{"a":1}`, `SET $.b [1.50,"\u00e9"]`, `{"a":1,"b":[1.50,"é"]}`},
	{`{"a":{"b":[1,2]}}`, `SET a.b[-1] 9 XX`, `{"a":{"b":[1,9]}}`},
	{`[{"v":1},{"v":2},3]`, `SET $[*].v [0]; JSON.ARRAPPEND k $[0].v 1`, `[{"v":[0,1]},{"v":[0]},3]`},
	{`[{"v":1},{}]`, `SET $[*].v 0`, "unsure"},
	{`[{"v":1}]`, `SET $[?(@.v>0)].v 0`, "unsure"},
	{`{"a":{"a":1}}`, `SET $..a 0`, "unsure"},
	{`{"a":1}`, `SET $.a 2 NX`, "unsure"},
	{`{"a":1}`, `SET $.x.y 2`, "unsure"},
	{`{"a":1}`, `SET $ [0.1] FPHA FP16`, "unsure"},
	{`{"a":1}`, `SET $ {"a":1,"a":2}`, "unsure"},
	{`{"a":1}`, `SET $ [-0]`, `[0]`, `[-0]`, `[-0]`, `[-0]`},
	{`{"a":1}`, `MSET $.b 2 other $ 1`, `{"a":1,"b":2}`},
	{`{"a":1}`, `MSET $.b 2 other $.x 1`, "unsure"},
	{`{"a":1}`, `MSET $.b {} k $.b.c 1`, "unsure"},

	{`{"a":1}`, `DEL`, "gone"},
	{`{"a":1}`, `FORGET $`, "gone"},
	{`{"a":1}`, `DEL $.nothing`, `{"a":1}`},
	{`[0,1,2,3,4]`, `DEL $[1:3]`, `[0,3,4]`},
	{`{"x":{"a":1,"b":2,"c":3}}`, `DEL $.x.*`, `{"x":{}}`},
	{`{"a":1,"b":2,"c":3}`, `DEL $.b`, `{"a":1,"c":3}`},
	{`{"a":1,"b":2,"c":3,"d":4}`, `DEL $.a`, `{"b":2,"c":3,"d":4}`, `{"d":4,"b":2,"c":3}`, `{"d":4,"b":2,"c":3}`, "unsure"},
	{`{"a":1}`, `DEL $.a`, `{}`, `{}`, "gone", "unsure"},

	{`{"a":"b","c":{"d":"e"}}`, `MERGE $ {"a":"z","c":{"f":[null]},"g":{"h":1}}`, "unsure",
		`{"a":"z","c":{"d":"e","f":[null]},"g":{"h":1}}`, `{"a":"z","c":{"d":"e","f":[null]},"g":{"h":1}}`, `{"a":"z","c":{"d":"e","f":[null]},"g":{"h":1}}`},
	{`{"a":1,"b":2,"c":3}`, `MERGE $ {"a":null,"b":{"x":null}}`, "unsure", `{"c":3,"b":{}}`, `{"c":3,"b":{}}`, "unsure"},
	{`{"a":1}`, `MERGE $.b 2`, "unsure", `{"a":1,"b":2}`, `{"a":1,"b":2}`, `{"a":1,"b":2}`},
	{`{"a":1}`, `MERGE $.a null`, "unsure"},

	{`{"o":{"a":1},"l":[1],"i":5,"n":null}`, `CLEAR $.*`, `{"o":{},"l":[],"i":0,"n":null}`},
	{`["x",true]`, `CLEAR $.*`, `["",false]`, `["x",true]`, `["x",true]`, "unsure"},
	{`{"t":true,"f":false,"n":1}`, `TOGGLE $.*`, `{"t":false,"f":true,"n":1}`},
	{`{"n":1}`, `TOGGLE .n`, "unsure"},
	{`"x"`, `STRAPPEND "\"y"`, `"x\"y"`},
	{`["a","b"]`, `STRAPPEND $[0] "c"`, `["ac","b"]`},

	{`{"a":1,"b":{"a":2}}`, `NUMINCRBY $..a 10`, `{"a":11,"b":{"a":12}}`},
	{`{"a":0.1}`, `NUMINCRBY $.a 0.2`, `{"a":0.30000000000000004}`},
	{`{"a":1.5}`, `NUMMULTBY .a 2`, `{"a":3}`, `{"a":3.0}`, `{"a":3.0}`, "unsure"},
	{`[1.5]`, `NUMINCRBY $[0] 1`, `[2.5]`, `[2.5]`, "unsure", "unsure"},
	{`[1,9223372036854775807]`, `NUMINCRBY $.* 1`, "unsure"},
	{`9007199254740993`, `NUMMULTBY $ 3`, "unsure", "27021597764222979", "27021597764222979", "unsure"},
	{`3`, `NUMPOWBY $ 4`, "unsure", "81", "81", "81"},

	{`[1,2,3]`, `ARRINSERT $ -1 "a" {}`, `[1,2,"a",{},3]`},
	{`[[1],[]]`, `ARRINSERT $.* 1 0`, "unsure"},
	{`[1,2,3]`, `ARRPOP`, `[1,2]`},
	{`[[1,2],[],7]`, `ARRPOP $.* -9`, `[[2],[],7]`},
	{`[0,1,2,3]`, `ARRTRIM $ 1 2`, `[1,2]`},
	{`[0,1,2,3]`, `ARRTRIM $ 4 9`, `[]`},
	{`[0,1,2,3]`, `ARRTRIM $ 1 -1`, `[]`, `[1,2,3]`, `[1,2,3]`, "unsure"},
	{`[0,1,2,3]`, `ARRTRIM $ -9 -2`, "unsure", `[0,1,2]`, `[0,1,2]`, "unsure"},
}

func jsonCommands(c []string) string {
	name, rest, _ := strings.Cut(c[1], " ")
	return strings.TrimSpace("JSON.SET k $ " + c[0] + "; JSON." + name + " k " + rest)
}

var jsonModules = []JSONModule{ValkeyJSON, RedisJSON2, RedisJSON8, ""}

func TestJSONFollowsItsModule(t *testing.T) {
	for _, c := range jsonCases {
		for i, dialect := range jsonModules {
			if got, want := outcome(t, Server{JSON: dialect}, jsonCommands(c)), c[min(2+i, len(c)-1)]; got != want {
				t.Errorf("%s on %s with %q gives %s, want %s", c[1], c[0], dialect, got, want)
			}
		}
	}
}

func TestOnlyRedisJSONKeepsTheTTLOfAReplacedDocument(t *testing.T) {
	for i, dialect := range jsonModules {
		db := newDatabase()
		_ = db.run(t, Server{}, "JSON.SET k $ 1")
		db.timed["k"] = true
		err := db.run(t, Server{JSON: dialect}, "JSON.SET k $ 2")
		if kept := db.timed["k"]; kept != (i > 0) || (err == nil) != (dialect != "") {
			t.Errorf("%q: the TTL is kept: %t; %v", dialect, kept, err)
		}
	}
}

func TestLargeObjectsKeepTheirIndex(t *testing.T) {
	commands, want := "JSON.SET k $ {}", ""
	for i := range 40 {
		commands += fmt.Sprintf("; JSON.SET k $.m%d %d", i, i)
	}
	for i := 0; i < 40; i += 2 {
		commands += fmt.Sprintf("; JSON.DEL k $.m%d; JSON.NUMINCRBY k $.m%[1]d 1; JSON.SET k $.m%d 0", i, i+1)
		want += fmt.Sprintf(`"m%d":0,`, i+1)
	}
	if got := outcome(t, Server{JSON: ValkeyJSON}, commands+"; JSON.SET k $.m0 7"); got != "{"+want+`"m0":7}` {
		t.Errorf("got %s", got)
	}
}

func items(n int) (text string) {
	for i := range n {
		text += fmt.Sprint(" item:", i)
	}
	return text
}

// otherCases have commands, and text that their outcome must hold. The counts of the filters are RedisBloom's own.
var otherCases = [][2]string{
	{"BF.ADD k a; BF.ADD k a", "capacity=100 items=1 "},
	{"BF.RESERVE k 0.001 50 EXPANSION 4; BF.MADD k" + items(400), "capacity=1050 items=400 "},
	{"BF.RESERVE k 0.05 20 NONSCALING; BF.MADD k" + items(40), "capacity=20 items=20 "},
	{"BF.INSERT k CAPACITY 7 ERROR 0.5 ITEMS a; BF.INSERT k CAPACITY 9 NOCREATE ITEMS b", "capacity=7 items=2 "},
	{"BF.RESERVE k 0.5 7", "planned_error_rate=0.25 "},
	{"BF.INSERT k NOCREATE ITEMS a", "unsure"},
	{"BF.INSERT k CAPACITY 100 ERROR 0.01 TIGHTENING 0.5 SEED x EXPANSION 2 ITEMS a", "unsure"},
	{"BF.RESERVE k 0.01 9007199254740992", "too large"},
	{"BF.ADD k a; BF.RESERVE k 0.1 5", "unsure"},
	{"BF.ADD k a; CF.ADD k a", "unsure"},
	{"BF.LOADCHUNK k 1 short", "unsure"},
	{"BF.ADD k a; BF.LOADCHUNK k 146 xy", "unsure"},

	{"CF.ADD k a; CF.ADD k a; CF.ADDNX k a; CF.DEL k a", "capacity=1024 items=1 "},
	{"CF.RESERVE k 64 BUCKETSIZE 3 MAXITERATIONS 7 EXPANSION 3; CF.INSERT k ITEMS" + items(400), "sub_filters=3 expansion=4 buckets=32 bucket_size=3 "},
	{"CF.RESERVE k 16 EXPANSION 0; CF.INSERT k ITEMS" + items(40), "capacity=16 items=16 "},
	{"CF.RESERVE k 4; CF.INSERT k ITEMS a a a a a; CF.DEL k a; CF.DEL k a; CF.DEL k a; CF.COMPACT k", "sub_filters=1 "},
	{"CF.RESERVE k 4; CF.INSERT k ITEMS" + items(200) + "; CF.ADD k a", "unsure"},

	{"CMS.INITBYPROB k 0.01 0.01; CMS.INCRBY k a 3 b 4", "width=200 depth=7 count=7 "},
	{"CMS.INITBYPROB k 0.01 0.125", "unsure"},
	{"CMS.INITBYDIM k 5 2; CMS.INITBYDIM j 5 2; CMS.INCRBY k a 1; CMS.INCRBY j a 2; CMS.MERGE k 2 k j WEIGHTS 1 3", "count=7 "},
	{"CMS.INITBYDIM k 5 2; CMS.INITBYDIM j 5 3; CMS.MERGE k 1 j", "unsure"},
	{"CMS.INITBYDIM k 5 2; CMS.INCRBY k a 4294967295; CMS.MERGE k 2 k k", "unsure"},
	{"CMS.INITBYDIM k 5 2; CMS.INCRBY k a 1 b", "unsure"},

	{"TS.ADD k 30 1; TS.ADD k 10 nan; TS.MADD k 20 2 k 40 4", "samples[(10 nan)(20 2)(30 1)(40 4)]"},
	{"TS.ADD k 1 1 RETENTION 9 ENCODING UNCOMPRESSED LABELS a b; TS.ADD k 2 2 LABELS c d", "encoding=uncompressed chunk_size=4096 labels[(a b)]"},
	{"TS.CREATE k RETENTION 10; TS.MADD k 1 1 k 10 2 k 20 3", "samples[(10 2)(20 3)]"},
	{"TS.CREATE k RETENTION 10; TS.MADD k 1 1 k 20 3; TS.ALTER k RETENTION 50", "unsure"},
	{"TS.CREATE k RETENTION 10; TS.MADD k 1 1 k 20 3; TS.DEL k 20 20", "unsure"},
	{"TS.CREATE k RETENTION 10; TS.MADD k 20 3 k 1 1", "unsure"},
	{"TS.ADD k 1 1; TS.ADD k 20 2; TS.ALTER k RETENTION 5 LABELS z 1", "labels[(z 1)] rules[] samples[(20 2)]"},
	{"TS.ADD k 1 5; TS.ADD k 1 7", "unsure"},
	{"TS.ADD k 1 5; TS.ADD k 1 9 ON_DUPLICATE SUM", "[(1 14)]"},
	{"TS.CREATE k DUPLICATE_POLICY LAST; TS.MADD k 1 5 k 1 7 k 1 3", "[(1 3)]"},
	{"TS.CREATE k DUPLICATE_POLICY first; TS.MADD k 1 5 k 1 7 k 1 3", "[(1 5)]"},
	{"TS.CREATE k DUPLICATE_POLICY MIN; TS.MADD k 1 5 k 1 3 k 1 7", "[(1 3)]"},
	{"TS.CREATE k DUPLICATE_POLICY MAX; TS.MADD k 1 5 k 1 7 k 1 3", "[(1 7)]"},
	{"TS.CREATE k DUPLICATE_POLICY SUM; TS.ADD k 1 5; TS.MADD k 1 1 k 2 2 missing 1 1", "unsure"},
	{"TS.CREATE k DUPLICATE_POLICY LAST IGNORE 10 0.5; TS.ADD k 100 1; TS.ADD k 108 2", "[(100 1)(108 2)]"},
	{"TS.CREATE k DUPLICATE_POLICY LAST IGNORE 10 0.5; TS.ADD k 100 1; TS.ADD k 105 1.2", "unsure"},
	{"TS.INCRBY k 5 TIMESTAMP 10; TS.INCRBY k 2 TIMESTAMP 10; TS.DECRBY k 1 LABELS a b TIMESTAMP 11", "labels[] rules[] samples[(10 7)(11 6)]"},
	{"TS.INCRBY k 1 LABELS a b TIMESTAMP 11", "unsure"},
	{"TS.INCRBY k 1", "unsure"},
	{"TS.ADD k * 1", "unsure"},
	{"TS.ADD retention 5 1", "unsure"},
	{"TS.CREATE k LABELS retention 5", "unsure"},
	{"TS.ADD k 1 1; TS.MADD k 2 2 k 3 3 k 4 4; TS.DEL k 2 3; TS.DEL k - 1", "samples[(4 4)]"},
}

func TestFiltersSketchesAndSeries(t *testing.T) {
	for _, c := range otherCases {
		if got := outcome(t, Server{Defaults: true}, c[0]); !strings.Contains(got, c[1]) {
			t.Errorf("%.120s gives %s, want %s", c[0], got, c[1])
		}
	}
}

func TestSettingsAreAssumedOnlyWhereTheyDecideNoData(t *testing.T) {
	for commands, want := range map[string]reliance{
		"JSON.SET k $ 1": onNothing, "CMS.INITBYDIM k 5 2": onNothing,

		"BF.RESERVE k 0.1 5 NONSCALING; BF.ADD k a": onNothing,
		"BF.ADD k a": forLayout, "BF.RESERVE k 0.1 5": forLayout,
		"BF.INSERT k NONSCALING ITEMS a": forData, "BF.INSERT k ERROR 0.1 EXPANSION 0 ITEMS a": forData,

		"CF.RESERVE k 64 BUCKETSIZE 2 MAXITERATIONS 9 EXPANSION 0; CF.ADD k a; CF.DEL k a": onNothing,
		"CF.ADD k a": forLayout, "CF.RESERVE k 64": forLayout,
		"CF.RESERVE k 64 EXPANSION 0": forData, "CF.ADD k a; CF.DEL k b": forData,

		"TS.CREATE k RETENTION 5 DUPLICATE_POLICY MIN; TS.ADD k 1 1": onNothing,
		"TS.CREATE k RETENTION 5; TS.ADD k 1 1":                      forLayout,
		"TS.CREATE k DUPLICATE_POLICY MIN":                           forData, "TS.INCRBY k 1 TIMESTAMP 1": forData,
		"TS.ADD k 1 1 RETENTION 5 DUPLICATE_POLICY MIN": forData,
	} {
		for server, most := range map[Server]reliance{{NoDefaults: true}: onNothing, {}: forLayout, {Defaults: true}: forData} {
			if err := newDatabase().run(t, server, commands); want <= most && err != nil || want > most && !errors.Is(err, ErrSettings) {
				t.Errorf("%s with %+v: %v", commands, server, err)
			}
		}
	}
}

func FuzzCommands(f *testing.F) {
	for i, c := range jsonCases {
		f.Add(uint8(i), jsonCommands(c))
	}
	for _, c := range slices.DeleteFunc(slices.Clone(otherCases), func(c [2]string) bool { return len(c[0]) > 200 }) {
		f.Add(uint8(0), c[0])
	}
	f.Fuzz(func(t *testing.T, dialect uint8, commands string) {
		_ = newDatabase().run(t, Server{JSON: jsonModules[dialect%4], Defaults: true}, commands)
	})
}
