package script

import (
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

// The names of the guards that are not operators. No script can refer to any guard's name.
const (
	guardClosure = "(closure)"
	guardNumber  = "(number)"
	guardTable   = "(table)"
	guardNegate  = "(negate)"
	// reversed follows the name of an operator whose guard takes the right operand first.
	reversed = "(reversed)"
)

// maxNesting is above Lua's own limit on nested syntax, and leaves room for long chains of operators.
const maxNesting = 2000

// compile parses a script and makes it call a guard wherever gopher-lua would give another result
// than Lua 5.1, or take time or memory that the limit cannot see.
func (m *Machine) compile(source string) *function {
	// gopher-lua reserves "goto", which Lua 5.1 does not. So the parser is given a longer word, and
	// the guarder puts the real one back. No script can hold its own digest.
	g := &guarder{m: m, gotoAlias: "goto" + Digest([]byte(source))}
	m.allocate(256 * len(source))
	source = strings.ReplaceAll(source, "goto", g.gotoAlias)
	if strings.HasPrefix(source, "#!") {
		source = "--" + source
	}
	var proto *lua.FunctionProto
	chunk, err := parse.Parse(strings.NewReader(source), "script")
	if err == nil {
		proto, err = lua.Compile(g.block(chunk), "script")
	}
	if err != nil { // A server logs no script that it cannot compile, so this is not the script's own error.
		panic(refuse("it does not compile: %.200q", strings.TrimSpace(err.Error())))
	}
	return m.root.NewFunctionFromProto(proto)
}

// guarder rewrites syntax in place.
type guarder struct {
	m                  *Machine
	nesting, constants int
	usesDots           bool
	gotoAlias          string
	// locals has the variables in scope that belong to the function at hand.
	locals []string
}

func (g *guarder) unalias(text string) string { return strings.ReplaceAll(text, g.gotoAlias, "goto") }

func (g *guarder) declare(names []string) {
	for i := range names {
		names[i] = g.unalias(names[i])
	}
	g.locals = append(g.locals, names...)
}

// scope returns a function that forgets the variables declared from now on.
func (g *guarder) scope() (end func()) {
	outer := len(g.locals)
	return func() { g.locals = g.locals[:outer] }
}

// isLocal reports whether a guarded expression is a variable of the function at hand. Lua reads such an
// operand only when it needs it, so "a + f()" sees what f has done to a.
func (g *guarder) isLocal(e ast.Expr) bool {
	// Lua's compiler drops a constant that cannot decide an "and" or an "or".
	if either, ok := e.(*ast.LogicalOpExpr); ok {
		switch either.Lhs.(type) {
		case *ast.TrueExpr, *ast.NumberExpr, *ast.StringExpr:
			return either.Operator == "and" && g.isLocal(either.Rhs)
		case *ast.NilExpr, *ast.FalseExpr:
			return either.Operator == "or" && g.isLocal(either.Rhs)
		}
	}
	name, ok := e.(*ast.IdentExpr)
	g.m.spend(len(g.locals) / 16)
	return ok && slices.Contains(g.locals, name.Value)
}

func (g *guarder) enter() (leave func()) {
	if g.nesting++; g.nesting > maxNesting {
		panic(refuse("its syntax nests too deeply"))
	}
	return func() { g.nesting-- }
}

func callOnce(f ast.Expr, args ...ast.Expr) ast.Expr {
	return &ast.FuncCallExpr{Func: f, Args: args, AdjustRet: true}
}

func guard(name string, args ...ast.Expr) ast.Expr { return callOnce(variable(name), args...) }
func variable(name string) ast.Expr                { return &ast.IdentExpr{Value: name} }
func literal(n int) ast.Expr                       { return &ast.NumberExpr{Value: strconv.Itoa(n)} }

// temporaries returns a statement that puts values in n new locals, and those locals.
func temporaries(prefix string, n int, values ...ast.Expr) (ast.Stmt, []ast.Expr) {
	declaration := &ast.LocalAssignStmt{Exprs: values}
	var locals []ast.Expr
	for i := range n {
		name := "(" + prefix + strconv.Itoa(i) + ")"
		declaration.Names, locals = append(declaration.Names, name), append(locals, variable(name))
	}
	return declaration, locals
}

func assignment(target, v ast.Expr) ast.Stmt {
	return &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{v}}
}

func (g *guarder) block(statements []ast.Stmt) []ast.Stmt {
	defer g.scope()()
	return g.statements(statements)
}

func (g *guarder) statements(statements []ast.Stmt) (guarded []ast.Stmt) {
	defer g.enter()()
	for _, s := range statements {
		// The parser gives a last line only to the form "local function f", whose body can see f.
		if local, ok := s.(*ast.LocalAssignStmt); ok && local.LastLine() != 0 {
			guarded = append(guarded, g.statement(&ast.LocalAssignStmt{Names: local.Names}))
			s = assignment(variable(local.Names[0]), local.Exprs[0])
		}
		guarded = append(guarded, g.statement(s))
	}
	return guarded
}

func (g *guarder) statement(s ast.Stmt) ast.Stmt {
	switch s := s.(type) {
	case *ast.AssignStmt:
		s.Lhs, s.Rhs = g.list(s.Lhs), g.list(s.Rhs)
		field, ok := s.Lhs[0].(*ast.AttrGetExpr)
		if len(s.Lhs) > 1 || len(s.Rhs) > 1 || ok && (g.isLocal(field.Object) || g.isLocal(field.Key)) {
			return g.simultaneous(s)
		}
	case *ast.LocalAssignStmt:
		g.list(s.Exprs)
		g.declare(s.Names)
	case *ast.FuncCallStmt:
		s.Expr = g.expression(s.Expr)
	case *ast.ReturnStmt:
		g.list(s.Exprs)
	case *ast.DoBlockStmt:
		s.Stmts = g.block(s.Stmts)
	case *ast.WhileStmt:
		s.Condition, s.Stmts = g.expression(s.Condition), g.block(s.Stmts)
	case *ast.RepeatStmt:
		defer g.scope()()
		s.Stmts, s.Condition = g.statements(s.Stmts), g.expression(s.Condition)
	case *ast.IfStmt:
		s.Condition, s.Then, s.Else = g.expression(s.Condition), g.block(s.Then), g.block(s.Else)
	case *ast.NumberForStmt:
		for _, bound := range []*ast.Expr{&s.Init, &s.Limit, &s.Step} {
			if *bound != nil {
				*bound = guard(guardNumber, g.expression(*bound))
			}
		}
		defer g.scope()()
		s.Name = g.unalias(s.Name)
		g.declare([]string{s.Name})
		s.Stmts = g.block(s.Stmts)
	case *ast.GenericForStmt:
		// gopher-lua does not fill a short list with nil.
		var declaration ast.Stmt
		declaration, s.Exprs = temporaries("loop", 3, g.list(s.Exprs)...)
		defer g.scope()()
		g.declare(s.Names)
		s.Stmts = g.block(s.Stmts)
		return &ast.DoBlockStmt{Stmts: []ast.Stmt{declaration, s}}
	case *ast.FuncDefStmt:
		target := s.Name.Func
		if target == nil {
			target = &ast.AttrGetExpr{Object: s.Name.Receiver, Key: &ast.StringExpr{Value: s.Name.Method}}
			s.Func.ParList.Names = append([]string{"self"}, s.Func.ParList.Names...)
		}
		return g.statement(assignment(target, s.Func))
	}
	return s
}

// simultaneous evaluates both sides before it assigns, last target first. gopher-lua gets "a, b = b, a" wrong.
func (g *guarder) simultaneous(s *ast.AssignStmt) ast.Stmt {
	var steps []ast.Stmt
	for i, target := range s.Lhs {
		field, ok := target.(*ast.AttrGetExpr)
		if !ok {
			continue
		}
		for j, part := range []*ast.Expr{&field.Object, &field.Key} {
			// A local is read at the store, unless the statement assigns to it before that.
			if !g.isLocal(*part) || slices.ContainsFunc(s.Lhs[i+1:], func(e ast.Expr) bool { return sameVariable(e, *part) }) {
				declaration, place := temporaries("place"+strconv.Itoa(2*i+j), 1, *part)
				steps, *part = append(steps, declaration), place[0]
			}
		}
	}
	declaration, values := temporaries("value", len(s.Lhs), s.Rhs...)
	steps = append(steps, declaration)
	for i := len(values) - 1; i >= 0; i-- {
		steps = append(steps, assignment(s.Lhs[i], values[i]))
	}
	return &ast.DoBlockStmt{Stmts: steps}
}

func sameVariable(a, b ast.Expr) bool {
	x, _ := a.(*ast.IdentExpr)
	y, _ := b.(*ast.IdentExpr)
	return x != nil && y != nil && x.Value == y.Value
}

func (g *guarder) list(expressions []ast.Expr) []ast.Expr {
	for i, e := range expressions {
		expressions[i] = g.expression(e)
	}
	return expressions
}

func (g *guarder) expression(e ast.Expr) ast.Expr {
	defer g.enter()()
	g.constants++
	g.m.spend(g.constants / 4) // The compiler searches a list for each constant.
	switch e := e.(type) {
	case *ast.NumberExpr: // gopher-lua takes 010 for octal.
		f, _ := g.m.toNumber(e.Value)
		e.Value = strconv.FormatFloat(f, 'e', -1, 64)
	case *ast.IdentExpr:
		e.Value = g.unalias(e.Value)
	case *ast.StringExpr:
		e.Value = g.unalias(e.Value)
	case *ast.Comma3Expr:
		g.usesDots = true
	case *ast.AttrGetExpr:
		e.Object, e.Key = g.expression(e.Object), g.expression(e.Key)
	case *ast.FuncCallExpr:
		e.Func, e.Receiver, e.Args = g.expression(e.Func), g.expression(e.Receiver), g.list(e.Args)
		e.Method = g.unalias(e.Method)
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = g.expression(e.Lhs), g.expression(e.Rhs)
	case *ast.UnaryNotOpExpr:
		e.Expr = g.expression(e.Expr)
	case *ast.UnaryLenOpExpr:
		e.Expr = g.expression(e.Expr)
	case *ast.UnaryMinusOpExpr:
		return guard(guardNegate, g.expression(e.Expr))
	case *ast.ArithmeticOpExpr:
		return g.operator(e.Operator, e.Lhs, e.Rhs)
	case *ast.RelationalOpExpr:
		return g.operator(e.Operator, e.Lhs, e.Rhs)
	case *ast.StringConcatOpExpr:
		return g.concatenation(e)
	case *ast.TableExpr:
		return g.constructor(e.Fields)
	case *ast.FunctionExpr:
		return g.function(e)
	}
	return e
}

// operator passes the operands as one value each, since a call that yields none stands for nil.
func (g *guarder) operator(name string, lhs, rhs ast.Expr) ast.Expr {
	if lhs, rhs = g.expression(lhs), g.expression(rhs); g.isLocal(lhs) {
		return guard(name+reversed, rhs, lhs, &ast.NilExpr{})
	}
	return guard(name, lhs, rhs, &ast.NilExpr{})
}

// concatenation joins a whole chain in one call, as Lua does.
func (g *guarder) concatenation(e *ast.StringConcatOpExpr) ast.Expr {
	parts := []ast.Expr{e.Lhs}
	for next, ok := e.Rhs.(*ast.StringConcatOpExpr); ok; next, ok = e.Rhs.(*ast.StringConcatOpExpr) {
		parts, e = append(parts, next.Lhs), next
	}
	return guard("..", append(g.list(append(parts, e.Rhs)), &ast.NilExpr{})...)
}

func (g *guarder) function(e *ast.FunctionExpr) ast.Expr {
	outerDots, outerLocals := g.usesDots, g.locals
	g.usesDots, g.locals = false, nil
	g.declare(e.ParList.Names)
	e.Stmts = g.block(e.Stmts)
	if e.ParList.HasVargs && !g.usesDots { // Lua 5.1 then offers the arguments in the table arg.
		count := callOnce(variable("select"), &ast.StringExpr{Value: "#"}, &ast.Comma3Expr{})
		arg := g.constructor([]*ast.Field{{Key: &ast.StringExpr{Value: "n"}, Value: count}, {Value: &ast.Comma3Expr{}}})
		e.Stmts = append([]ast.Stmt{&ast.LocalAssignStmt{Names: []string{"arg"}, Exprs: []ast.Expr{arg}}}, e.Stmts...)
	}
	g.usesDots, g.locals = outerDots, outerLocals
	return guard(guardClosure, e)
}

// constructor becomes a chain of calls, one for each field, because one call takes few arguments.
// See buildTable for their meaning.
func (g *guarder) constructor(fields []*ast.Field) ast.Expr {
	start := &ast.FuncCallExpr{Func: variable(guardTable), AdjustRet: true}
	chain, last := ast.Expr(start), []ast.Expr{literal(lastItems)}
	listed, keyed := 0, 0
	for i, field := range fields {
		switch {
		case field.Key != nil:
			if key, v := g.expression(field.Key), g.expression(field.Value); g.isLocal(key) {
				chain = callOnce(chain, literal(reversedItem), v, key)
			} else {
				chain = callOnce(chain, literal(keyedItem), key, v)
			}
			keyed++
		case i == len(fields)-1 && spreads(field.Value):
			last = append(last, g.expression(field.Value))
		default:
			chain = callOnce(chain, literal(listedItem), g.expression(field.Value))
			listed++
		}
	}
	start.Args = []ast.Expr{literal(listed), literal(keyed)}
	return callOnce(chain, last...)
}

func spreads(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		return !e.AdjustRet
	case *ast.Comma3Expr:
		return !e.AdjustRet
	}
	return false
}
