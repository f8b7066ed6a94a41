package keyspace

import "slices"

// A set of nothing but integers is a packing of them in ascending order, as it is on a server. They have
// one width, which is the packing's layout.

const mostIntegers = 512

// intWidth returns 0 for a packing that is not such a set.
func (p packing) intWidth() int {
	if l := p.layout(); l <= 8 {
		return int(l)
	}
	return 0
}

// seekInt returns where n is, or would be.
func (p packing) seekInt(n int64) (at int, found bool) {
	width, low := p.intWidth(), 0
	for left := p.len(); left > 0; {
		half := left / 2
		at = firstItem + (low+half)*width
		switch there := readInt(p[at : at+width]); {
		case there < n:
			low, left = low+half+1, left-half-1
		case there > n:
			left = half
		default:
			return at, true
		}
	}
	return firstItem + low*width, false
}

// addInt adds a missing integer, at the place that seekInt gave for it. The packing may be empty.
func (p *packing) addInt(n int64, at int) {
	if width := intWidth(n); width > p.intWidth() {
		p.widen(width)
		at, _ = p.seekInt(n)
	}
	writeInt(p.splice(at, at, p.intWidth(), 1), n)
}

func (p *packing) widen(width int) {
	old, count := slices.Clone(*p), p.len()
	room := p.splice(firstItem, p.end(), count*width, 0)
	p.setLayout(layout(width))
	for i := range count {
		writeInt(room[i*width:][:width], readInt(old[firstItem+i*old.intWidth():][:old.intWidth()]))
	}
}
