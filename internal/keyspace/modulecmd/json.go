package modulecmd

import (
	"bytes"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/jsondoc"
	"github.com/rdbtool/rdbtool/internal/codec/module"
)

const (
	// ErrWhichJSON is for a command whose effect [Server.JSON] would decide.
	ErrWhichJSON Unsure = "RedisJSON and valkey-json give it different effects, and the AOF does not show which of them wrote it"

	errJSONCase   Unsure = "its effect on this document is not known for certain"
	errNested     Unsure = "one match of its path lies inside another"
	errNoMatch    Unsure = "its path finds nothing that it could change"
	errDocument   Unsure = "its document is from RedisJSON 1, or has floats that the module rounds"
	errRepeatsKey Unsure = "it names a key twice"
)

// An edit changes a document, and cannot fail. A command first checks everything, and so comes by its edit.
type edit func()

func (c *Call) isRedisJSON() bool { return c.JSON == RedisJSON2 || c.JSON == RedisJSON8 }

// unsure makes the reason of an error from jsondoc, which may be nil.
func unsure(err error) error {
	if err == nil {
		return nil
	}
	return Unsure(err.Error())
}

func (c *Call) parse(text []byte) (*jsondoc.Node, error) {
	value, err := jsondoc.Parse(text)
	if err == nil && c.JSON == ValkeyJSON && bytes.Contains(text, []byte("-0")) {
		dropSignOfZero(value)
	}
	return value, unsure(err)
}

// dropSignOfZero reads -0 as the integer that valkey-json takes it for.
func dropSignOfZero(n *jsondoc.Node) {
	if n.Kind == jsondoc.Number && string(n.Text) == "-0" {
		n.Text = n.Text[1:]
	}
	for _, item := range n.Items {
		dropSignOfZero(item)
	}
}

// place is where a path leads in the document of a key.
type place struct {
	root    *jsondoc.Node
	path    jsondoc.Path
	matches []jsondoc.Match
}

func (c *Call) locate(key []byte, path jsondoc.Path) (p place, err error) {
	document, err := existing[*module.Document](c, key)
	if err != nil {
		return p, err
	} else if document.FromRedisJSON1 || document.HasNarrowFloats {
		return p, errDocument
	}
	if p.root, err = document.Root(); err == nil {
		p.path = path
		p.matches, err = path.Find(p.root)
	}
	return p, unsure(err)
}

// makeRoom checks that a copy of each value can go so many levels below each match.
func (c *Call) makeRoom(matches []jsondoc.Match, below int, values ...*jsondoc.Node) error {
	var size int64
	var depth int
	for _, value := range values {
		valueSize, valueDepth := value.Measure()
		size, depth = size+valueSize, max(depth, valueDepth)
	}
	if slices.ContainsFunc(matches, func(m jsondoc.Match) bool { return m.Depth+below+depth > jsondoc.MaxDepth }) {
		return errJSONCase
	} else if len(matches) < 2 {
		return nil // One copy is in proportion to the command.
	}
	return c.Reserve(size * int64(len(matches)))
}

// SetsWholeDocument reports whether a JSON command that worked has replaced or removed the whole value of a key.
func SetsWholeDocument(name string, args [][]byte, key []byte) bool {
	isRoot := func(path []byte) bool { return string(path) == "$" || string(path) == "." }
	switch name {
	case "JSON.DEL", "JSON.FORGET":
		return len(args) == 2 || isRoot(args[2])
	case "JSON.SET":
		return len(args) == 4 && isRoot(args[2])
	case "JSON.MSET":
		for set := range slices.Chunk(args[1:], 3) {
			if bytes.Equal(set[0], key) {
				return len(set) == 3 && isRoot(set[1])
			}
		}
	}
	return false
}

// condition is the NX or XX of a JSON.SET. A logged one has held.
type condition struct{ nx, xx bool }

func (cond condition) holds(exists bool) bool { return exists && !cond.nx || !exists && !cond.xx }

func jsonSet(c *Call) error {
	a := c.arguments()
	path, text := a.next(), a.next()
	cond := condition{nx: a.accept("NX")}
	cond.xx = !cond.nx && a.accept("XX")
	if a.end() != nil {
		return errArguments
	}
	apply, err := c.planSet(c.Args[1], path, text, cond)
	if err == nil {
		apply()
	}
	return err
}

func jsonMultiSet(c *Call) error {
	if len(c.Args)%3 != 1 {
		return errArguments
	}
	var edits []edit
	keys := map[string]bool{}
	for set := range slices.Chunk(c.Args[1:], 3) {
		// Releases differ in whether a later path sees an earlier change.
		if keys[string(set[0])] {
			return errRepeatsKey
		}
		apply, err := c.planSet(set[0], set[1], set[2], condition{})
		if err != nil {
			return err
		}
		keys[string(set[0])], edits = true, append(edits, apply)
	}
	for _, apply := range edits {
		apply()
	}
	return nil
}

func (c *Call) planSet(key, pathText, text []byte, cond condition) (edit, error) {
	path, err := jsondoc.ParsePath(string(pathText))
	if err != nil {
		return nil, unsure(err)
	}
	value, err := c.parse(text)
	if err != nil {
		return nil, err
	} else if path.IsRoot() {
		return c.planSetRoot(key, value, cond)
	}
	p, err := c.locate(key, path)
	switch {
	case err != nil:
		return nil, err
	case !cond.holds(len(p.matches) > 0):
		return nil, errJSONCase
	case len(p.matches) == 0:
		return c.planNewMember(key, p, value)
	}
	if err := c.checkReplacing(p, value); err != nil {
		return nil, err
	}
	return func() {
		c.Changed(key)
		for _, m := range p.matches[1:] {
			m.Replace(value.Clone())
		}
		p.matches[0].Replace(value)
	}, nil
}

func (c *Call) planSetRoot(key []byte, value *jsondoc.Node, cond condition) (edit, error) {
	old, err := find[*module.Document](c, key)
	switch {
	case err != nil:
		return nil, err
	case !cond.holds(old != nil):
		return nil, errJSONCase
	case old != nil && old.FromRedisJSON1:
		return nil, errDocument
	case c.JSON == "" && c.HasTTL(key):
		return nil, ErrWhichJSON // valkey-json makes a new key, which has no TTL.
	}
	return func() { c.Put(key, module.NewDocument(value), c.isRedisJSON()) }, nil
}

// checkReplacing checks that a value can be put at each of the matches, and belongs nowhere else.
func (c *Call) checkReplacing(p place, value *jsondoc.Node) error {
	if p.path.Nested(p.matches) {
		return errNested
	}
	// The modules differ on whether a path with many matches adds a member where there is none.
	if parentPath, name, ok := p.path.SplitName(); ok && !p.path.IsDefinite() {
		parents, _ := parentPath.Find(p.root) // It is the start of a path that was found.
		if slices.ContainsFunc(parents, func(m jsondoc.Match) bool { return m.Kind == jsondoc.Object && m.Member(name) == nil }) {
			return errJSONCase
		}
	}
	return c.makeRoom(p.matches, 0, value)
}

func (c *Call) planNewMember(key []byte, p place, value *jsondoc.Node) (edit, error) {
	parentPath, name, ok := p.path.SplitName()
	parents, _ := parentPath.Find(p.root) // It is the start of a path that was found.
	if !ok || !p.path.IsDefinite() || len(parents) == 0 || parents[0].Kind != jsondoc.Object {
		return nil, errNoMatch
	}
	return func() {
		c.Changed(key)
		parents[0].AddMember(name, value)
	}, c.makeRoom(parents, 1, value)
}

// pathOrRoot reads a path that may be left out.
func pathOrRoot(a *arguments) []byte {
	if a.more() {
		return a.next()
	}
	return []byte(".")
}

func jsonDelete(c *Call) error {
	a, key := c.arguments(), c.Args[1]
	path, err := jsondoc.ParsePath(string(pathOrRoot(a)))
	if err != nil || a.end() != nil {
		return orArguments(err)
	}
	if document, err := find[*module.Document](c, key); err != nil || document == nil {
		return err
	} else if path.IsRoot() {
		c.Remove(key)
		return nil
	}
	p, err := c.locate(key, path)
	if err != nil {
		return err
	} else if path.Nested(p.matches) {
		return errNested
	}
	left, groups := p.root.Len(), byParent(p.matches)
	for _, group := range groups {
		if group[0].Parent == p.root {
			left -= len(group)
		}
		if len(group) == 1 && c.JSON == "" && movesMember(group[0].Parent, group[0].Node) {
			return ErrWhichJSON
		}
	}
	switch emptied := left == 0 && p.root.IsContainer(); {
	case emptied && c.JSON == "":
		return ErrWhichJSON
	case emptied && c.JSON == RedisJSON8 && len(p.matches) == 0:
		return errJSONCase
	case emptied && c.JSON == RedisJSON8:
		c.Remove(key)
	case len(groups) > 0:
		c.Changed(key)
		for _, group := range groups {
			c.remove(group)
		}
	}
	return nil
}

func orArguments(err error) error {
	if err != nil {
		return unsure(err)
	}
	return errArguments
}

func byParent(matches []jsondoc.Match) (groups [][]jsondoc.Match) {
	for start, i := 0, 1; i <= len(matches); i++ {
		if i == len(matches) || matches[i].Parent != matches[start].Parent {
			groups, start = append(groups, matches[start:i]), i
		}
	}
	return groups
}

// movesMember reports whether RedisJSON, in removing an item, changes the order of the other members of an object.
func movesMember(parent, item *jsondoc.Node) bool {
	return parent.Kind == jsondoc.Object && !slices.Contains(parent.Items[max(len(parent.Items)-2, 0):], item)
}

// remove takes out the matches that have one parent: a run of an array, or one or all members of an object.
func (c *Call) remove(group []jsondoc.Match) {
	switch first := group[0]; {
	case first.Parent.Kind == jsondoc.Array:
		first.Parent.RemoveRange(first.Index, first.Index+len(group))
	case len(group) == 1:
		first.Parent.RemoveMember(first.Node, !c.isRedisJSON())
	default:
		first.Parent.Replace(&jsondoc.Node{Kind: jsondoc.Object})
	}
}
