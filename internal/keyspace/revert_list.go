package keyspace

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

// A shadowList is the shadow of a list. It knows which of its elements are which of the real list's, so that
// a pop takes the one that it really took, and one that a chosen command removed keeps its place.
type shadowList struct {
	// nodes is a ring of the elements of both lists. Node 0 stands between the last and the first.
	nodes []listNode
	// actual has the number of the node of each element of the real list.
	actual         list
	kept, doubtful int
}

type listNode struct {
	value []byte
	// links has the neighbours on the left and on the right.
	links [2]uint32
	// kept is set if the shadow has the element. A doubtful one was moved here, and a chosen command made it.
	kept, doubtful bool
}

func (*shadowList) kind() rdb.Type { return rdb.TypeList }
func (l *shadowList) len() int     { return l.kept }

func (l *shadowList) clone() object {
	return &shadowList{slices.Clone(l.nodes), *l.actual.clone().(*list), l.kept, l.doubtful}
}

func (l *shadowList) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	return l.plain().encode(b, target)
}

func (l *shadowList) plain() *list {
	result := &list{}
	for n := l.nodes[0].links[1]; n != 0; n = l.nodes[n].links[1] {
		if l.nodes[n].kept {
			result.push(l.nodes[n].value, right)
		}
	}
	return result
}

func (l *shadowList) size() (size int64) {
	for i := range l.nodes {
		size += elementOverhead + int64(len(l.nodes[i].value))
	}
	return size
}

func (l *shadowList) nodeAt(position int) uint32 {
	return binary.LittleEndian.Uint32(l.actual.at(position))
}

func nodeName(n uint32) []byte { return binary.LittleEndian.AppendUint32(nil, n) }

// set gives a node the contents of another.
func (l *shadowList) set(n uint32, to listNode) {
	count := func(node *listNode, by int) {
		if node.kept {
			l.kept += by
		}
		if node.doubtful {
			l.doubtful += by
		}
	}
	count(&l.nodes[n], -1)
	to.links = l.nodes[n].links
	if !to.kept {
		to.value = nil
	}
	to.value = bytes.Clone(to.value)
	l.nodes[n] = to
	count(&to, 1)
}

// link adds a node on one side of another, and returns its name.
func (l *shadowList) link(node listNode, beside uint32, on side) []byte {
	n, links := uint32(len(l.nodes)), [2]uint32{l.nodes[beside].links[0], beside}
	if on == right {
		links = [2]uint32{beside, l.nodes[beside].links[1]}
	}
	l.nodes = append(l.nodes, listNode{links: links})
	l.nodes[links[0]].links[1], l.nodes[links[1]].links[0] = n, n
	l.set(n, node)
	return nodeName(n)
}

func (l *shadowList) push(node listNode, to side) { l.actual.push(l.link(node, 0, !to), to) }

// release follows the removal of a real element, and returns what the shadow had for it.
func (l *shadowList) release(position int, chosen bool) listNode {
	n := l.nodeAt(position)
	node := l.nodes[n]
	if !chosen {
		l.set(n, listNode{})
		l.nodes[node.links[0]].links[1], l.nodes[node.links[1]].links[0] = node.links[1], node.links[0]
	}
	return node
}

// drop follows the removal of elements from one end, and returns the last.
func (l *shadowList) drop(from side, count int, chosen bool) (last listNode) {
	for distance := range count {
		last = l.release(l.actual.index(from, distance), chosen)
	}
	if count > 0 {
		l.actual.drop(from, count)
	}
	return last
}

// asList returns the shadow of a list that had so many real elements before the present command.
func (s *shadow) asList(length int) *shadowList {
	l, ok := s.value.(*shadowList)
	if !ok {
		l = &shadowList{nodes: make([]listNode, 1)}
		for value := range s.value.(*list).all() {
			l.push(listNode{value: value, kept: true}, right)
		}
		s.value = l
	}
	if s.parted {
		l.actual, s.parted = list{}, false
		for range length {
			l.push(listNode{}, right)
		}
	}
	return l
}

// noteList notes the length of the real list, and the places of the elements that a command finds by their value.
func noteList(e *write, _ *call, k *writtenKey) {
	l := realValue[*list](k)
	if l == nil {
		return
	}
	k.length = l.len()
	switch e.command.Name {
	case "LREM":
		count, _ := parseInt(e.args[2])
		from, limit := removalOf(count)
		k.places = l.positionsOf(e.args[3], from, limit)
	case "LINSERT":
		k.places = l.positionsOf(e.args[3], left, 1)
	}
}

func followList(e *write, k *writtenKey, s *shadow) error {
	name, args, length := e.command.Name, e.args, 0
	if actual := realValue[*list](k); actual != nil {
		length = actual.len()
	}
	moves := e.command.Is(command.IntoLast)
	if k.idle = k.idle || length == k.length && !moves && name != "LSET"; k.idle {
		return nil
	}
	if !s.open(rdb.TypeList) {
		s.parted, e.element.kept = true, false
		if !k.chosen && (length > k.length || name == "LSET") {
			s.suspect(undecidedMisfit)
		}
		return nil
	}
	l := s.asList(k.length)
	switch {
	case moves:
		followListMove(e, k, l)
	case l.actual.len() != k.length: // A pop has named the key twice.
	case strings.Contains(name, "PUSH"):
		for _, value := range args[2:] {
			l.push(listNode{value: value, kept: !k.chosen}, name[0] == 'R')
		}
	case name == "LTRIM":
		start, stop, _ := parseIntPair(args[2], args[3])
		from, to := clampRange(start, stop, k.length)
		l.drop(right, k.length-to, k.chosen)
		l.drop(left, from, k.chosen)
	case name == "LINSERT":
		at, on := k.places[0], side(isWord(args[2], "AFTER"))
		node := l.link(listNode{value: args[4], kept: !k.chosen}, l.nodeAt(at), on)
		if on == right {
			at++
		}
		l.actual.insert(at, node)
	case name == "LSET":
		if i, _ := parseInt(args[2]); !k.chosen {
			l.set(l.nodeAt((int(i)+k.length)%k.length), listNode{value: args[3], kept: true})
		}
	case name == "LREM":
		for _, i := range k.places {
			l.release(i, k.chosen)
			l.actual.replace(i, nodeName(0))
		}
		l.actual.removeEqual(nodeName(0), args[2][0] == '-', uint64(len(k.places)))
	default:
		l.drop(popOf(e.command, args).from, k.length-length, k.chosen)
	}
	return nil
}

// followListMove is called for the source, and then for the destination, which may be the same list.
func followListMove(e *write, k *writtenKey, l *shadowList) {
	from, to, _ := parseMoveSides(e.args)
	switch {
	case k == &e.keys[0]:
		e.element = l.drop(from, 1, k.chosen)
	case k.chosen:
		l.push(listNode{}, to)
	default:
		e.element.doubtful = e.element.doubtful || !e.element.kept && !bytes.Equal(e.args[1], e.args[2])
		l.push(e.element, to)
	}
}
