package modulecmd

import (
	"bytes"
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/codec/jsondoc"
)

// matching returns the matches of a path that are of one of the kinds. The modules pass over the others,
// but with the older form of path they fail. All the arguments must have been read.
func (c *Call) matching(a *arguments, pathText []byte, kinds ...jsondoc.Kind) ([]jsondoc.Match, error) {
	path, err := jsondoc.ParsePath(string(pathText))
	if err != nil || a.end() != nil {
		return nil, orArguments(err)
	}
	p, err := c.locate(c.Args[1], path)
	matches := slices.DeleteFunc(p.matches, func(m jsondoc.Match) bool { return !slices.Contains(kinds, m.Kind) })
	switch {
	case err != nil:
		return nil, err
	case path.Legacy && len(matches) == 0:
		return nil, errNoMatch
	case path.Nested(matches):
		return nil, errNested
	}
	return matches, nil
}

// editEach plans an edit for every match, and applies them if none is in doubt.
func (c *Call) editEach(matches []jsondoc.Match, plan func(jsondoc.Match) (edit, error)) (err error) {
	edits := make([]edit, len(matches))
	for i, m := range matches {
		if edits[i], err = plan(m); err != nil {
			return err
		}
	}
	for _, apply := range edits {
		c.Changed(c.Args[1])
		apply()
	}
	return nil
}

func setText(n *jsondoc.Node, text string) edit { return func() { n.Text = []byte(text) } }

func jsonClear(c *Call) error {
	a := c.arguments()
	kinds := []jsondoc.Kind{jsondoc.Array, jsondoc.Object, jsondoc.Number, jsondoc.String, jsondoc.Bool, jsondoc.Null}
	matches, err := c.matching(a, pathOrRoot(a), kinds...)
	if err != nil {
		return err
	}
	return c.editEach(matches, func(m jsondoc.Match) (edit, error) {
		switch {
		case m.IsContainer():
			return func() { m.Replace(&jsondoc.Node{Kind: m.Kind}) }, nil
		case m.Kind == jsondoc.Number:
			return setText(m.Node, "0"), nil
		case m.Kind == jsondoc.Null || c.isRedisJSON():
			return func() {}, nil
		case c.JSON != ValkeyJSON:
			return nil, ErrWhichJSON
		case m.Kind == jsondoc.Bool:
			return setText(m.Node, "false"), nil
		}
		return setText(m.Node, ""), nil
	})
}

func jsonToggle(c *Call) error {
	a := c.arguments()
	matches, err := c.matching(a, pathOrRoot(a), jsondoc.Bool)
	if err != nil {
		return err
	}
	return c.editEach(matches, func(m jsondoc.Match) (edit, error) {
		return setText(m.Node, strconv.FormatBool(string(m.Text) == "false")), nil
	})
}

func jsonStringAppend(c *Call) error {
	a, path := c.arguments(), []byte(".")
	if len(a.rest) > 1 {
		path = a.next()
	}
	suffix, err := c.parse(a.next())
	if err != nil {
		return err
	}
	a.require(suffix.Kind == jsondoc.String)
	matches, err := c.matching(a, path, jsondoc.String)
	if err == nil {
		err = c.makeRoom(matches, 0, suffix)
	}
	if err != nil {
		return err
	}
	return c.editEach(matches, func(m jsondoc.Match) (edit, error) {
		if !c.isRedisJSON() && (bytes.IndexByte(m.Text, 0) >= 0 || bytes.IndexByte(suffix.Text, 0) >= 0) {
			return nil, errJSONCase // valkey-json may end a string at a NUL.
		}
		return func() { m.Text = append(m.Text, suffix.Text...) }, nil
	})
}

type operation uint8

const (
	add operation = iota
	multiply
	power
)

func jsonArithmetic(op operation) func(*Call) error {
	return func(c *Call) error {
		a := c.arguments()
		path := a.next()
		operand, err := c.parse(a.next())
		if err != nil {
			return err
		}
		a.require(operand.Kind == jsondoc.Number && (op != power || c.JSON != ValkeyJSON))
		matches, err := c.matching(a, path, jsondoc.Number)
		if err != nil {
			return err
		}
		return c.editEach(matches, func(m jsondoc.Match) (edit, error) {
			text, err := c.calculate(op, m, operand)
			return func() { m.Text = text }, err
		})
	}
}

// exactFloat is the end of the integers that a float holds exactly.
const exactFloat = 1 << 53

func (c *Call) calculate(op operation, m jsondoc.Match, operand *jsondoc.Node) ([]byte, error) {
	if m.IsInteger() && operand.IsInteger() {
		return c.calculateIntegers(op, m.Text, operand.Text)
	}
	x, errX := strconv.ParseFloat(string(m.Text), 64)
	y, errY := strconv.ParseFloat(string(operand.Text), 64)
	result := x + y
	if op == multiply {
		result = x * y
	}
	switch whole := result == math.Trunc(result); {
	case errX != nil || errY != nil || op == power || math.IsInf(result, 0): // C libraries round a power in different ways.
		return nil, errJSONCase
	case m.Parent != nil && m.Parent.Kind == jsondoc.Array && c.JSON != RedisJSON2 && c.JSON != ValkeyJSON:
		return nil, errJSONCase // RedisJSON 8 may keep an array of floats in fewer bits, and calculate in those.
	case !whole || c.isRedisJSON():
		return jsondoc.AppendFloat(nil, result, 64), nil
	case c.JSON != ValkeyJSON:
		return nil, ErrWhichJSON
	case math.Abs(result) >= exactFloat || result == 0 && math.Signbit(result):
		return nil, errJSONCase
	}
	return jsondoc.AppendNumber(nil, result, 64), nil
}

func (c *Call) calculateIntegers(op operation, xText, yText []byte) ([]byte, error) {
	x, errX := strconv.ParseInt(string(xText), 10, 64)
	y, errY := strconv.ParseInt(string(yText), 10, 64)
	// RedisJSON reads -0 as a float.
	if errX != nil || errY != nil || string(xText) == "-0" || string(yText) == "-0" || op == power && (y < 0 || y > 64) {
		return nil, errJSONCase
	}
	result := big.NewInt(x)
	switch op {
	case add:
		result.Add(result, big.NewInt(y))
	case multiply:
		result.Mul(result, big.NewInt(y))
	default:
		result.Exp(result, big.NewInt(y), nil)
	}
	// valkey-json multiplies as floats.
	if !result.IsInt64() || op == multiply && !c.isRedisJSON() && result.CmpAbs(big.NewInt(exactFloat)) >= 0 {
		return nil, errJSONCase
	}
	return result.Append(nil, 10), nil
}

func jsonArrayAppend(c *Call) error {
	a := c.arguments()
	return c.insert(a, a.next(), func(length int) int64 { return int64(length) })
}

func jsonArrayInsert(c *Call) error {
	a := c.arguments()
	path, index := a.next(), a.int()
	return c.insert(a, path, func(length int) int64 { return fromEnd(index, length) })
}

// fromEnd counts a negative index from the end.
func fromEnd(index int64, length int) int64 {
	if index < 0 {
		return index + int64(length)
	}
	return index
}

// insert puts the rest of the arguments into each array, at an index that may depend on its length.
func (c *Call) insert(a *arguments, path []byte, index func(length int) int64) (err error) {
	values := make([]*jsondoc.Node, len(a.rest))
	for i, text := range a.all() {
		if values[i], err = c.parse(text); err != nil {
			return err
		}
	}
	matches, err := c.matching(a, path, jsondoc.Array)
	if err == nil {
		err = c.makeRoom(matches, 1, values...)
	}
	if err != nil {
		return err
	}
	return c.editEach(matches, func(m jsondoc.Match) (edit, error) {
		at := index(len(m.Items))
		if at < 0 || at > int64(len(m.Items)) {
			return nil, errJSONCase
		}
		return func() { m.Items = slices.Insert(m.Items, int(at), (&jsondoc.Node{Items: values}).Clone().Items...) }, nil
	})
}

func jsonArrayPop(c *Call) error {
	a := c.arguments()
	path, index := pathOrRoot(a), int64(-1)
	if a.more() {
		index = a.int()
	}
	matches, err := c.matching(a, path, jsondoc.Array)
	if err != nil {
		return err
	}
	return c.editEach(matches, func(m jsondoc.Match) (edit, error) {
		// An index out of range stands for the nearer end.
		length := len(m.Items)
		at := int(max(min(fromEnd(index, length), int64(length-1)), 0))
		return func() { m.RemoveRange(at, min(at+1, length)) }, nil
	})
}

func jsonArrayTrim(c *Call) error {
	a := c.arguments()
	path, start, stop := a.next(), a.int(), a.int()
	matches, err := c.matching(a, path, jsondoc.Array)
	if err != nil {
		return err
	}
	return c.editEach(matches, func(m jsondoc.Match) (edit, error) {
		length := len(m.Items)
		first, last := fromEnd(start, length), min(fromEnd(stop, length), int64(length-1))
		switch {
		case start >= 0 && stop >= 0 || length == 0:
		case c.JSON == "":
			return nil, ErrWhichJSON
		case c.JSON == ValkeyJSON && start >= 0 && stop == -1:
			last = -1
		case c.JSON == ValkeyJSON || last < 0:
			return nil, errJSONCase
		default:
			first = max(first, 0)
		}
		if first > last || length == 0 {
			first, last = 0, -1
		}
		return func() {
			m.RemoveRange(int(last+1), length)
			m.RemoveRange(0, int(first))
		}, nil
	})
}
