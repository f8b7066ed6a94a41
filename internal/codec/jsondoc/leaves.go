package jsondoc

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Leaves calls yield with the JSONPath and the JSON of each scalar and empty container, in lent bytes.
// Two documents have the same leaves if they differ only in the order of members and in how numbers
// are written. It changes n to that plain form.
func (n *Node) Leaves(yield func(path, value []byte)) {
	// What lies below a longer path counts as one leaf, or a long name would be repeated without bound.
	const longestPath = 200
	var value []byte
	var walk func(n *Node, path []byte)
	walk = func(n *Node, path []byte) {
		if len(n.Items) == 0 || len(path) > longestPath {
			n.normalize()
			value = n.Append(value[:0])
			yield(path, value)
			return
		}
		for i, item := range n.Items {
			switch {
			case n.Kind == Array:
				walk(item, append(strconv.AppendInt(append(path, '['), int64(i), 10), ']'))
			case item.Name != "" && plainNameLength(item.Name) == len(item.Name):
				walk(item, append(append(path, '.'), item.Name...))
			default:
				walk(item, append(AppendString(append(path, '['), item.Name), ']'))
			}
		}
	}
	walk(n, append(make([]byte, 0, longestPath), '$'))
}

func (n *Node) normalize() {
	switch n.Kind {
	case Number:
		n.Text = plainNumber(n)
	case Object:
		slices.SortFunc(n.Items, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	}
	for _, item := range n.Items {
		item.normalize()
	}
}

// plainNumber gives 1.50 as 1.5 and 1e2 as 100. It leaves a number with more digits than a float holds as it is.
func plainNumber(n *Node) []byte {
	const floatDigits = 17
	mantissa, _, _ := bytes.Cut(bytes.ToLower(n.Text), []byte("e"))
	digits := bytes.Trim(bytes.Replace(mantissa, []byte("."), nil, 1), "-0")
	if len(digits) == 0 {
		return []byte("0")
	}
	f, err := strconv.ParseFloat(string(n.Text), 64)
	if n.IsInteger() || err != nil || f == 0 || len(digits) > floatDigits {
		return n.Text
	}
	if f == math.Trunc(f) && math.Abs(f) < 1e40 {
		return strconv.AppendFloat(nil, f, 'f', -1, 64)
	}
	return AppendNumber(nil, f, 64)
}
