// Package script runs the Lua 5.1 scripts that Redis before 7.0 logged in place of their effects.
//
// gopher-lua compiles and runs them. What a script stores must match the server to the byte, and the
// limit on work must see every allocation, so operators, tables and the libraries are this package's.
//
// A script can reach nothing but its Host: there are no files, clocks or modules.
package script

import (
	"fmt"
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// DefaultLimit is the number of steps that one script may take: some seconds of work.
// A step is about one instruction, or BytesPerStep bytes allocated.
const DefaultLimit = 100_000_000

// BytesPerStep makes the limit on steps a limit on memory too. Garbage counts, so that the point
// at which a script is stopped never depends on the collector.
const BytesPerStep = 4

// Error is an error that a script raised and did not catch. A server would have met it too.
type Error string

func (e Error) Error() string { return string(e) }

// Refusal says why a script cannot be run to its end here. A script cannot catch it.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// ErrLimit is the refusal of a script that takes too many steps.
var ErrLimit error = Refusal("the script cannot be replayed: it passes the limit")

// Invocation is one run of a script.
type Invocation struct {
	Keys, Args [][]byte
	Host       Host
	// ReplicateCommands answers the script's call of that name. Nil answers true.
	ReplicateCommands func() bool
	// Limit is the most steps to take, or 0 for DefaultLimit.
	Limit int64
}

// Machine holds the globals that scripts share. It is not safe for concurrent use.
type Machine struct {
	// root runs nothing. It makes functions and threads, of which thread is the one now running.
	root, thread *lua.LState
	idle         []*lua.LState
	events       *lua.LTable
	null         *lua.LUserData
	// nextPair and nextIndex are what pairs and ipairs return.
	nextPair, nextIndex *function

	globals, strings *table
	scripts          map[string]*function // by source

	run              Invocation
	stepsLeft        int64
	depth, protected int
	// ownWords has the error messages that the script has seen and that a server words otherwise.
	ownWords map[string]bool
	random   uint64
	objects  uint32
}

// raised and halted are the panics that unwind a script. Neither leaves this package.
type (
	raised struct {
		value value
		// exact is set if a server would give the same value.
		exact bool
	}
	halted struct{ err error }
)

// New returns a machine with the libraries that a server gives to scripts.
func New() *Machine {
	m := &Machine{stepsLeft: math.MaxInt64, scripts: map[string]*function{}}
	m.startVM()
	m.nextPair, m.nextIndex = m.newFunction(luaNext), m.newFunction(luaNextIndex)
	m.globals, m.strings = m.newLibrary(baseLibrary), m.newLibrary(stringLibrary)
	server, json, maths := m.newLibrary(serverLibrary), m.newLibrary(jsonLibrary), m.newLibrary(mathLibrary())
	for i, name := range []string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"} {
		server.set(name, float64(i))
	}
	for i, name := range []string{"REPL_NONE", "REPL_AOF", "REPL_REPLICA", "REPL_ALL"} {
		server.set(name, float64(i))
	}
	server.set("REPL_SLAVE", server.get("REPL_REPLICA"))
	json.set("null", jsonNull{})
	maths.set("huge", math.Inf(1))
	maths.set("pi", math.Pi)
	for _, global := range []struct {
		name  string
		value value
	}{
		{"_G", m.globals}, {"_VERSION", "Lua 5.1"}, {"string", m.strings}, {"math", maths},
		{"table", m.newLibrary(tableLibrary)}, {"redis", server}, {"cjson", json},
		{"bit", m.newLibrary(bitLibrary)}, {"struct", m.newLibrary(structLibrary)}, {"cmsgpack", m.newLibrary(msgpackLibrary)},
	} {
		m.globals.set(global.name, global.value)
	}
	m.addLacking()
	return m
}

// lacking lists what some server offers and this package does not.
var lacking = []string{
	"collectgarbage", "gcinfo", "getfenv", "setfenv", "load", "loadstring", "newproxy", "string.dump",
	"coroutine.create", "coroutine.wrap", "coroutine.running", "debug.traceback", "debug.getinfo",
	"cjson.new", "cjson.encode_sparse_array", "cjson.encode_max_depth", "cjson.decode_max_depth", "cjson.encode_number_precision",
	"cjson.encode_keep_buffer", "cjson.encode_invalid_numbers", "cjson.decode_invalid_numbers",
	"cmsgpack.unpack_one", "cmsgpack.unpack_limit",
}

func (m *Machine) addLacking() {
	for _, name := range lacking {
		owner, field := m.globals, name
		if library, rest, dotted := strings.Cut(name, "."); dotted {
			if m.globals.get(library) == nil {
				m.globals.set(library, m.newTable(0, 0))
			}
			owner, _ = m.globals.get(library).(*table)
			field = rest
		}
		owner.set(field, m.newFunction(func(arguments) []value { panic(refuse("it calls %s, which replay lacks", name)) }))
	}
}

// maxCompiled bounds the scripts that are kept compiled, for clients that write a new one each time.
const maxCompiled = 1000

// Eval runs a script. The error is an Error, a Refusal, or one that the host returned.
func (m *Machine) Eval(source string, run Invocation) (err error) {
	if run.Limit <= 0 {
		run.Limit = DefaultLimit
	}
	m.run, m.stepsLeft, m.depth, m.protected, m.ownWords = run, run.Limit, 0, 0, nil
	m.seedRandom(0)
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case halted:
			err = cause.err
		default: // gopher-lua panics on some of its limits.
			err = stopped(fmt.Sprint(cause)).err
		}
	}()
	if m.scripts[source] == nil {
		if len(m.scripts) == maxCompiled {
			clear(m.scripts)
		}
		m.scripts[source] = m.compile(source)
	}
	m.globals.set("KEYS", m.stringList(run.Keys))
	m.globals.set("ARGV", m.stringList(run.Args))
	if _, failure := m.try(m.scripts[source], nil); failure != nil {
		return Error(fmt.Sprintf("ERR the script failed: %.200q", m.describe(failure.value)))
	}
	return nil
}

// shown notes an error message in this package's own words that the script is about to see.
func (m *Machine) shown(message value) {
	if text, ok := message.(string); ok && text != "" {
		m.allocate(valueSize + len(text))
		if m.ownWords == nil {
			m.ownWords = map[string]bool{}
		}
		m.ownWords[text] = true
	}
}

// describe words an error value without running any of the script.
func (m *Machine) describe(v value) string {
	if text, ok := toString(v); ok {
		return text
	}
	return "an error of type " + typeName(v)
}

func raise(format string, args ...any) raised { return raised{value: fmt.Sprintf(format, args...)} }

func refuse(format string, args ...any) halted {
	return halted{Refusal("the script cannot be replayed: " + fmt.Sprintf(format, args...))}
}

// spend counts work that is about to be done.
func (m *Machine) spend(steps int) {
	if m.stepsLeft -= int64(steps); m.stepsLeft < 0 {
		panic(halted{fmt.Errorf("%w of %d steps of work and memory", ErrLimit, m.run.Limit)})
	}
}

// allocate counts memory that is about to be taken.
func (m *Machine) allocate(bytes int) { m.spend(1 + bytes/BytesPerStep) }

// scan counts a quick pass over bytes.
func (m *Machine) scan(bytes int) { m.spend(bytes / 64) }

func (m *Machine) stringList(items [][]byte) *table {
	t := m.newTable(0, 0)
	for i, item := range items {
		m.allocate(len(item))
		t.set(float64(i+1), string(item))
	}
	return t
}

// buffer builds a string within the limit.
type buffer struct {
	m    *Machine
	text strings.Builder
}

func (b *buffer) add(parts ...string) {
	for _, part := range parts {
		b.m.allocate(2 * len(part)) // Growing takes more than it keeps.
		b.text.WriteString(part)
	}
}

func (b *buffer) String() string { return b.text.String() }
