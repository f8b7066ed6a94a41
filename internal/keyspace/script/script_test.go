package script

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// cases returns the paragraphs of testdata/cases.lua, each as a script that stores what it returns.
func cases(t testing.TB) (scripts []string) {
	text, err := os.ReadFile("testdata/cases.lua")
	if err != nil {
		t.Fatal(err)
	}
	for body := range strings.SplitSeq(string(text), "\n\n") {
		scripts = append(scripts, `local function store(...)
			for i = 1, select('#', ...) do
				local v = select(i, ...)
				redis.call('RPUSH', KEYS[1], type(v) == 'number' and v or tostring(v))
			end
		end
		local function fails(f, ...) return not pcall(f, ...) end
		store((function() `+body+"\nend)())")
	}
	return scripts
}

func TestScriptsStoreWhatAServerStores(t *testing.T) {
	server := testserver.Start(t, testserver.Redis62, testserver.Options{})
	machine := New()
	for i, source := range cases(t) {
		key := fmt.Sprint("case", i)
		server.Do("EVAL", source, "1", key, "010", "text")
		want := server.Do("LRANGE", key, "0", "-1").Strings()

		var got []string
		err := machine.Eval(source, Invocation{
			Keys: [][]byte{[]byte(key)}, Args: [][]byte{[]byte("010"), []byte("text")},
			Host: func(args [][]byte) (Reply, error) {
				got = append(got, string(args[2]))
				return Reply{}, nil
			},
		})
		if err != nil || len(want) == 0 || fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			_, body, _ := strings.Cut(source, "store((function() ")
			t.Errorf("%s\nerror %v\n got %q\nwant %q", body, err, got, want)
		}
	}
}

func TestRefusalsCannotBeCaught(t *testing.T) {
	for source, want := range map[string]string{
		`while true do end`:                                                  "limit",
		`repeat until false`:                                                 "limit",
		`for i = 1, 0, 0 do end`:                                             "limit",
		`local s = 'x' while true do s = s .. s end`:                         "limit",
		`return ('x'):rep(2^31 - 1)`:                                         "limit",
		`local t = {} while true do t = {t} end`:                             "limit",
		`table.insert({}, -1e15, 1)`:                                         "limit",
		`return ('a'):rep(200):find('.-.-.-.-.-.-b')`:                        "limit",
		`local t = {} for i=1,50 do t={t,t} end cjson.encode(t)`:             "limit",
		`local function f() return 1 + f() end f()`:                          "too deeply",
		`local function f() pcall(f) end f()`:                                "too deeply",
		`cmsgpack.unpack(('\145'):rep(1e6))`:                                 "",
		`loadstring('return 1')`:                                             "loadstring",
		`coroutine.wrap(print)`:                                              "coroutine.wrap",
		`redis.setresp(3)`:                                                   "RESP3",
		`return 1 +`:                                                         "compile",
		`local f while true do local g = f f = function() return g end end`:  "limit",
		`local t = {} t[6e7] = 1 while true do pcall(error) end`:             "limit",
		`local function f(...) return f(...) end f(unpack({}, 1, 7000))`:     "limit",
		`for k in pairs({[{}] = 1, [{}] = 2}) do end`:                        "order",
		`redis.call("SET", "k", "failed: " .. select(2, pcall(error, "x")))`: "error message",
	} {
		err := New().Eval("pcall(function() "+source+" end)", Invocation{Limit: 2e6})
		if refusal := Refusal(""); !errors.As(err, &refusal) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal that mentions %q", source, err, want)
		}
	}
}

func TestScriptsCannotReachTheMachine(t *testing.T) {
	for _, name := range []string{"io.open", "os.execute", "os.getenv", "require", "dofile", "loadfile", "package.loadlib"} {
		var failure Error
		if err := New().Eval("assert("+name+")", Invocation{}); !errors.As(err, &failure) {
			t.Errorf("%s: got %v, want it to be undefined", name, err)
		}
	}
}

func TestAHostErrorStopsTheScript(t *testing.T) {
	stop := errors.New("stop")
	err := New().Eval(`pcall(redis.pcall, 'TIME')`, Invocation{Host: func([][]byte) (Reply, error) { return Reply{}, stop }})
	if !errors.Is(err, stop) {
		t.Errorf("got %v, want the host's error", err)
	}
}

func FuzzEval(f *testing.F) {
	for _, source := range cases(f) {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		var outcomes [2]string
		for i := range outcomes {
			err := New().Eval(source, Invocation{Keys: [][]byte{{'k'}}, Limit: 1e6, Host: func(args [][]byte) (Reply, error) {
				outcomes[i] += fmt.Sprintf("%q", args)
				return Reply{}, nil
			}})
			outcomes[i] += fmt.Sprint(err)
		}
		if outcomes[0] != outcomes[1] {
			t.Errorf("two runs differ:\n%s\n%s", outcomes[0], outcomes[1])
		}
	})
}
