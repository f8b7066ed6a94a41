// Package jsondoc holds a JSON document as the JSON modules do: members keep their order, and numbers their text.
package jsondoc

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Kind is the JSON type of a node.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	String
	Array
	Object
)

// Node is a value in a document.
type Node struct {
	Kind Kind
	// Name is set for a member of an object.
	Name string
	// Text is the literal of a null, boolean or number, or the unescaped bytes of a string.
	Text []byte
	// Items are the elements of an array or the members of an object. Only the methods may change an object's,
	// and RemoveMember may leave a nil among them.
	Items []*Node

	// place is where a member is among the items of its object, and gaps is how many of an object's items are nil.
	place, gaps int32
	// byName is nil, or has every member of a large object.
	byName map[string]*Node
}

// IsContainer reports whether n is an array or an object.
func (n *Node) IsContainer() bool { return n.Kind >= Array }

// IsInteger reports whether n is a number that is written without a fraction or an exponent.
func (n *Node) IsInteger() bool { return n.Kind == Number && !bytes.ContainsAny(n.Text, ".eE") }

// Len returns how many elements or members n has.
func (n *Node) Len() int { return len(n.Items) - int(n.gaps) }

// Member returns the member of an object with this name, or nil.
func (n *Node) Member(name string) *Node {
	const mostSearched = 16
	if n.Kind != Object {
		return nil
	}
	if n.byName == nil && len(n.Items) > mostSearched {
		n.byName = make(map[string]*Node, len(n.Items))
		for _, member := range n.Items {
			n.byName[member.Name] = member
		}
	}
	if n.byName != nil {
		return n.byName[name]
	}
	for _, member := range n.Items {
		if member.Name == name {
			return member
		}
	}
	return nil
}

// AddMember makes value the last member of an object that lacks the name.
func (n *Node) AddMember(name string, value *Node) {
	value.Name, value.place, n.Items = name, int32(len(n.Items)), append(n.Items, value)
	if n.byName != nil {
		n.byName[name] = value
	}
}

// RemoveMember takes a member out of an object. Unless keepOrder is set, the last member moves into its place.
func (n *Node) RemoveMember(member *Node, keepOrder bool) {
	delete(n.byName, member.Name)
	i, last := member.place, int32(len(n.Items)-1)
	if !keepOrder || i == last-1 {
		n.Items[last].place = i
		n.Items[i], i = n.Items[last], last
	}
	n.Items[i], n.gaps = nil, n.gaps+1
	for len(n.Items) > 0 && n.Items[len(n.Items)-1] == nil {
		n.Items, n.gaps = n.Items[:len(n.Items)-1], n.gaps-1
	}
	// A large object must not move all its members for each one that goes.
	if n.byName == nil || int(n.gaps) > n.Len() {
		n.closeGaps()
	}
}

func (n *Node) closeGaps() {
	if n.gaps == 0 {
		return
	}
	n.Items, n.gaps = slices.DeleteFunc(n.Items, func(member *Node) bool { return member == nil }), 0
	for i, member := range n.Items {
		member.place = int32(i)
	}
}

// RemoveRange takes the elements from i up to j out of an array.
func (n *Node) RemoveRange(i, j int) {
	if i > 0 {
		n.Items = slices.Delete(n.Items, i, j)
		return
	}
	// An array that serves as a queue must not move all its elements for each pop.
	clear(n.Items[:j])
	n.Items = n.Items[j:]
}

// Replace gives n the contents of value, which must not be used again.
func (n *Node) Replace(value *Node) {
	value.Name, value.place = n.Name, n.place
	*n = *value
}

// Clone returns a copy that later changes to either side leave alone.
func (n *Node) Clone() *Node {
	clone := &Node{Kind: n.Kind, Name: n.Name, place: n.place, gaps: n.gaps, Text: slices.Clip(n.Text), Items: slices.Clone(n.Items)}
	for i, item := range clone.Items {
		if item != nil {
			clone.Items[i] = item.Clone()
		}
	}
	clone.closeGaps()
	return clone
}

// Measure returns about the bytes that n takes in memory, and how many containers deep it is.
func (n *Node) Measure() (size int64, depth int) {
	const nodeSize = 104
	size = nodeSize + int64(len(n.Name)+len(n.Text))
	for _, item := range n.Items {
		if item != nil {
			itemSize, itemDepth := item.Measure()
			size, depth = size+itemSize, max(depth, itemDepth)
		}
	}
	if n.IsContainer() {
		depth++
	}
	return size, depth
}

// Append appends n as compact JSON.
func (n *Node) Append(dst []byte) []byte {
	if n.Kind == String {
		return AppendString(dst, n.Text)
	} else if !n.IsContainer() {
		return append(dst, n.Text...)
	}
	dst = append(dst, "[{"[n.Kind-Array])
	start := len(dst)
	for _, item := range n.Items {
		if item == nil {
			continue
		} else if len(dst) > start {
			dst = append(dst, ',')
		}
		if n.Kind == Object {
			dst = append(AppendString(dst, item.Name), ':')
		}
		dst = item.Append(dst)
	}
	return append(dst, "]}"[n.Kind-Array])
}

// AppendString appends UTF-8 text as a JSON string, with only the escapes that JSON requires.
func AppendString[T string | []byte](dst []byte, text T) []byte {
	dst = append(dst, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c >= ' ':
			dst = append(dst, c)
		case c >= '\b' && c <= '\r' && c != '\v':
			dst = append(dst, '\\', "btn fr"[c-'\b'])
		default:
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(dst, '"')
}

// AppendNumber appends the shortest number that reads back as f, which must be finite, at this bit size.
func AppendNumber(dst []byte, f float64, bitSize int) []byte {
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e18) {
		return strconv.AppendFloat(dst, f, 'e', -1, bitSize)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bitSize)
}

// AppendFloat is AppendNumber for a number that must not be read back as an integer.
func AppendFloat(dst []byte, f float64, bitSize int) []byte {
	start := len(dst)
	if dst = AppendNumber(dst, f, bitSize); !bytes.ContainsAny(dst[start:], ".e") {
		dst = append(dst, ".0"...)
	}
	return dst
}
