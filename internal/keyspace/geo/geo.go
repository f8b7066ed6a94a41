// Package geo converts between positions and sorted-set scores, and searches
// such scores as a server does.
//
// The order of floating-point operations is significant throughout, since
// distances end up stored as scores. Conversions to float64 around products
// keep the compiler from fusing them with a following addition.
package geo

import "math"

const (
	maxLon = 180
	maxLat = 85.05112878

	// finestLevel is the number of bits that a score gives to each coordinate.
	finestLevel = 26

	earthRadius      = 6372797.560856 // metres
	radiansPerDegree = float64(math.Pi) / 180
)

// Point is a position in degrees.
type Point struct{ Lon, Lat float64 }

// Valid reports whether p lies on the part of the globe that scores cover.
func (p Point) Valid() bool { return math.Abs(p.Lon) <= maxLon && math.Abs(p.Lat) <= maxLat }

// Score returns the score of a valid point.
func (p Point) Score() float64 { return cellAt(p, finestLevel).firstScore() }

// FromScore returns the centre of the cell that score stands for.
func FromScore(score float64) Point {
	var code uint64
	switch { // Go leaves out-of-range conversions to the processor; these are amd64's.
	case score >= 1<<64:
	case score >= 0:
		code = uint64(score)
	default:
		code = uint64(int64(max(score, math.MinInt64)))
	}
	b := cell{evenBits(code >> 1), evenBits(code), finestLevel}.bounds()
	return Point{min((b.west+b.east)/2, maxLon), min((b.south+b.north)/2, maxLat)}
}

// Mask i has every other run of 2^i bits.
var runMasks = [...]uint64{0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f, 0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0xffffffff}

// evenBits gathers bits 0, 2, 4 and so on, and spreadBits puts them back.
func evenBits(n uint64) uint64 {
	for i, mask := range runMasks[:5] {
		n &= mask
		n |= n >> (1 << i)
	}
	return n & runMasks[5]
}

func spreadBits(n uint64) uint64 {
	for i := 4; i >= 0; i-- {
		n = (n | n<<(1<<i)) & runMasks[i]
	}
	return n
}

// cell is a square of the grid that has 2^level columns and rows.
type cell struct {
	x, y  uint64
	level int
}

type bounds struct{ west, east, south, north float64 }

func cellAt(p Point, level int) cell {
	side := float64(uint64(1) << level)
	return cell{uint64((p.Lon + maxLon) / (2 * maxLon) * side), uint64((p.Lat + maxLat) / (2 * maxLat) * side), level}
}

func (c cell) bounds() bounds {
	side := float64(uint64(1) << c.level)
	edge := func(i uint64, limit float64) float64 { return float64(float64(i)/side*(2*limit)) - limit }
	return bounds{edge(c.x, maxLon), edge(c.x+1, maxLon), edge(c.y, maxLat), edge(c.y+1, maxLat)}
}

// neighbour steps east and north, wrapping at the edges of the grid.
func (c cell) neighbour(east, north int) cell {
	mask := uint64(1)<<c.level - 1
	if east != 0 {
		c.x = (c.x + uint64(east)) & mask
	}
	if north != 0 {
		c.y = (c.y + uint64(north)) & mask
	}
	return c
}

// firstScore is the lowest score in c, and scoreSpan the number of them.
func (c cell) firstScore() float64 {
	mask := uint64(2)<<c.level - 1 // one more bit for points on the north and east edges
	code := spreadBits(c.y&mask) | spreadBits(c.x&mask)<<1
	return float64(code) * c.scoreSpan()
}

func (c cell) scoreSpan() float64 { return float64(uint64(1) << (2 * (finestLevel - c.level))) }

func radians(degrees float64) float64 { return float64(degrees * radiansPerDegree) }

func degrees(radians float64) float64 { return radians / radiansPerDegree }

// Rules selects between the arithmetic of server generations.
type Rules int

// The generations that give different results.
const (
	Current Rules = iota
	Redis6
)

// Distance returns the metres between two points along a great circle.
func (r Rules) Distance(a, b Point) float64 {
	lat1, lat2 := radians(a.Lat), radians(b.Lat)
	v := sin((radians(b.Lon) - radians(a.Lon)) / 2)
	if v == 0 && r == Current {
		return earthRadius * math.Abs(lat2-lat1)
	}
	u := sin((lat2 - lat1) / 2)
	return 2 * earthRadius * asin(math.Sqrt(float64(u*u)+float64(cos(lat1)*cos(lat2)*v*v)))
}

// isWithin reports whether Distance is at most limit. It needs every digit only for a point at the very edge.
func (r Rules) isWithin(a, b Point, limit float64) bool {
	lat1, lat2 := radians(a.Lat), radians(b.Lat)
	rough := earthRadius * math.Abs(lat2-lat1)
	margin := 1e-6 * (limit + 1)
	if rough > limit+margin {
		return false
	}
	if a.Lon != b.Lon {
		u, v := math.Sin((lat2-lat1)/2), math.Sin((radians(b.Lon)-radians(a.Lon))/2)
		rough = 2 * earthRadius * math.Asin(math.Sqrt(u*u+math.Cos(lat1)*math.Cos(lat2)*v*v))
	}
	if math.Abs(rough-limit) > margin {
		return rough < limit
	}
	return r.Distance(a, b) <= limit
}
