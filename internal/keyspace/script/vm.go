package script

import (
	"context"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Lua allows more of each, so a script that passes one is refused and not failed.
const (
	maxFrames         = 4000
	maxStackValues    = 1 << 16
	maxProtectedCalls = 32
)

// meter is a context that is never done. gopher-lua asks it before each instruction, which is
// how instructions are counted.
type meter struct {
	context.Context
	m *Machine
}

func (c meter) Done() <-chan struct{} {
	c.m.spend(1 + c.m.thread.GetTop()/16) // An instruction can move all the values of its frame.
	return nil
}

// startVM makes a state with none of gopher-lua's libraries. Tables are userdata to it, and every
// value shares one metatable, which leads here.
func (m *Machine) startVM() {
	m.root = lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxFrames, MinimizeStackMemory: true,
		RegistrySize: 256, RegistryGrowStep: 2048, RegistryMaxSize: maxStackValues,
	})
	m.events = m.newVMTable([]builtin{
		{"__index", single(func(a arguments) value { return a.index(a.at(0), a.at(1)) })},
		{"__newindex", func(a arguments) []value { a.assign(a.at(0), a.at(1), a.at(2)); return nil }},
		{"__len", single(func(a arguments) float64 { return lengthOf(a.at(0)) })},
		{"__call", func(a arguments) []value { return a.call(a.at(0), a.from(1)...) }},
	})
	for _, sample := range []lua.LValue{lua.LNil, lua.LTrue, lua.LNumber(0), lua.LString(""), m.newFunction(doNothing)} {
		m.root.SetMetatable(sample, m.events)
	}
	m.null = &lua.LUserData{Value: jsonNull{}, Metatable: m.events}
	m.root.Env = m.newVMTable(guards())
	m.root.Env.Metatable = m.newVMTable([]builtin{
		{"__index", single(func(a arguments) value { return a.index(a.globals, a.at(1)) })},
		{"__newindex", func(a arguments) []value { a.assign(a.globals, a.at(1), a.at(2)); return nil }},
	})
}

func (m *Machine) newVMTable(functions []builtin) *lua.LTable {
	t := m.root.NewTable()
	for _, f := range functions {
		t.RawSetString(f.name, m.newFunction(f.body))
	}
	return t
}

func (m *Machine) toVM(v value) lua.LValue {
	switch v := v.(type) {
	case bool:
		return lua.LBool(v)
	case float64:
		return lua.LNumber(v)
	case string:
		return lua.LString(v)
	case *table:
		return &v.handle
	case *function:
		return v
	case jsonNull:
		return m.null
	}
	return lua.LNil
}

func fromVM(v lua.LValue) value {
	switch v := v.(type) {
	case lua.LBool:
		return bool(v)
	case lua.LNumber:
		return float64(v)
	case lua.LString:
		return string(v)
	case *lua.LUserData:
		return v.Value
	case *function:
		return v
	}
	return nil
}

// valuesAbove returns what lies on a thread's stack above base.
func (m *Machine) valuesAbove(thread *lua.LState, base int) []value {
	values := make([]value, thread.GetTop()-base)
	m.spend(8 + len(values))
	for i := range values {
		values[i] = fromVM(thread.Get(base + 1 + i))
	}
	return values
}

func (m *Machine) push(thread *lua.LState, values []value) int {
	m.spend(len(values))
	for _, v := range values {
		thread.Push(m.toVM(v))
	}
	return len(values)
}

func (m *Machine) newFunction(body func(arguments) []value) *function {
	return m.root.NewFunction(func(thread *lua.LState) int {
		return m.push(thread, body(arguments{m, m.valuesAbove(thread, 0)}))
	})
}

func (m *Machine) call(callee value, args ...value) []value {
	f, ok := callee.(*function)
	if !ok {
		if f, ok = metamethod(callee, "__call").(*function); !ok {
			panic(raise("attempt to call a %s value", typeName(callee)))
		}
		args = append([]value{callee}, args...)
	}
	m.descend(100)
	thread := m.thread
	base := thread.GetTop()
	thread.Push(f)
	thread.Call(m.push(thread, args), lua.MultRet)
	results := m.valuesAbove(thread, base)
	thread.SetTop(base)
	m.depth -= 100
	return results
}

// try calls f and catches what the script may catch. It uses a thread of its own, which an error
// ends: gopher-lua's own protected call detaches the callers' variables from their closures.
func (m *Machine) try(f value, args []value) (results []value, failure *raised) {
	if m.protected++; m.protected > maxProtectedCalls {
		panic(refuse("its calls nest too deeply"))
	}
	caller, depth := m.thread, m.depth
	m.thread = m.takeThread()
	var cause any
	func() {
		defer func() { cause = recover() }()
		results = m.call(f, args...)
		m.idle = append(m.idle, m.thread)
	}()
	m.thread, m.depth, m.protected = caller, depth, m.protected-1
	switch cause := cause.(type) {
	case nil:
		return results, nil
	case raised:
		return nil, &cause
	}
	panic(cause)
}

func (m *Machine) takeThread() (thread *lua.LState) {
	if last := len(m.idle) - 1; last >= 0 {
		thread, m.idle = m.idle[last], m.idle[:last]
		return thread
	}
	m.allocate(48 << 10)
	thread, _ = m.root.NewThread()
	thread.SetContext(meter{context.Background(), m})
	// The guards raise every error that Lua has, which leaves gopher-lua only its limits to report.
	thread.Panic = func(thread *lua.LState) { panic(stopped(thread.Get(-1).String())) }
	return thread
}

func stopped(message string) halted {
	if strings.Contains(message, "overflow") {
		return refuse("its calls nest too deeply")
	}
	return refuse("the Lua machine stopped: %.200q", message)
}
