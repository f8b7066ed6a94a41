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
	c := cell{level: finestLevel}
	for i := range 32 {
		c.y |= code >> (2 * i) & 1 << i
		c.x |= code >> (2*i + 1) & 1 << i
	}
	b := c.bounds()
	return Point{min((b.west+b.east)/2, maxLon), min((b.south+b.north)/2, maxLat)}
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
	var code uint64
	for i := range c.level + 1 { // one more bit for points on the north and east edges
		code |= c.y>>i&1<<(2*i) | c.x>>i&1<<(2*i+1)
	}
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
