package geo

import (
	"iter"
	"math"
	"slices"
)

// Area is a region to search. Make one with Circle, Box or Polygon.
type Area struct {
	rules  Rules
	centre Point
	reach  float64 // metres from the centre to the farthest part
	bounds bounds
	holds  func(Point) bool
}

// Circle returns the area within radius metres of centre.
func (r Rules) Circle(centre Point, radius float64) Area {
	return Area{r, centre, radius, boundsAround(centre, radius, radius),
		func(p Point) bool { return r.isWithin(centre, p, radius) }}
}

// Box returns the area of width by height metres around centre.
func (r Rules) Box(centre Point, width, height float64) Area {
	return Area{r, centre, math.Hypot(width/2, height/2), boundsAround(centre, width/2, height/2),
		func(p Point) bool {
			return r.isWithin(p, Point{p.Lon, centre.Lat}, height/2) && r.isWithin(p, Point{centre.Lon, p.Lat}, width/2)
		}}
}

// Polygon returns the area inside the vertices. Distances count from their centroid.
func (r Rules) Polygon(vertices []Point) Area {
	b := bounds{west: maxLon, east: -maxLon, south: maxLat, north: -maxLat}
	var x, y, z float64
	for _, v := range vertices {
		b = bounds{min(b.west, v.Lon), max(b.east, v.Lon), min(b.south, v.Lat), max(b.north, v.Lat)}
		lon, lat := radians(v.Lon), radians(v.Lat)
		x, y, z = x+float64(cos(lat)*cos(lon)), y+float64(cos(lat)*sin(lon)), z+sin(lat)
	}
	centre := Point{degrees(atan2(y, x)), degrees(atan2(z, math.Sqrt(float64(x*x)+float64(y*y))))}
	reach := 0.0
	for _, corner := range []Point{{b.west, b.north}, {b.east, b.north}, {b.west, b.south}, {b.east, b.south}} {
		reach = max(reach, r.Distance(centre, corner))
	}
	return Area{r, centre, reach, b, func(p Point) bool { return encloses(vertices, p) }}
}

// encloses reports whether a ray going east from p crosses an odd number of sides.
func encloses(vertices []Point, p Point) bool {
	inside := false
	from := vertices[len(vertices)-1]
	for _, to := range vertices {
		if (to.Lat > p.Lat) != (from.Lat > p.Lat) && p.Lon < (from.Lon-to.Lon)*(p.Lat-to.Lat)/(from.Lat-to.Lat)+to.Lon {
			inside = !inside
		}
		from = to
	}
	return inside
}

func boundsAround(centre Point, halfWidth, halfHeight float64) bounds {
	dLat := degrees(halfHeight / earthRadius)
	polewardEdge := centre.Lat + dLat
	if centre.Lat < 0 {
		polewardEdge = centre.Lat - dLat
	}
	dLon := degrees(halfWidth / earthRadius / cos(radians(polewardEdge)))
	return bounds{centre.Lon - dLon, centre.Lon + dLon, centre.Lat - dLat, centre.Lat + dLat}
}

// Holds reports whether the point with this score is in the area.
func (a *Area) Holds(score float64) bool { return a.holds(FromScore(score)) }

// Distance returns how many metres the point with this score lies from the centre.
func (a *Area) Distance(score float64) float64 { return a.rules.Distance(a.centre, FromScore(score)) }

// Ranges yields the score ranges, each from inclusive to exclusive, in which a
// server looks for matches, in the order that it does. They can miss parts of
// a very large area, and so does the server.
func (a *Area) Ranges() iter.Seq2[float64, float64] {
	return func(yield func(from, to float64) bool) {
		home := a.homeCell()
		own := home.bounds()
		seen := make([]cell, 0, 9)
		for _, step := range [9]struct{ east, north int }{{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}} {
			needless := step.north < 0 && own.south < a.bounds.south || step.north > 0 && own.north > a.bounds.north ||
				step.east < 0 && own.west < a.bounds.west || step.east > 0 && own.east > a.bounds.east
			c := home.neighbour(step.east, step.north)
			if needless && home.level > 1 || slices.Contains(seen, c) {
				continue
			}
			seen = append(seen, c)
			if from := c.firstScore(); !yield(from, from+c.scoreSpan()) {
				return
			}
		}
	}
}

// homeCell returns the cell around the centre, large enough that it and its
// neighbours cover the area.
func (a *Area) homeCell() cell {
	const halfEquator = 20037726.37
	level := finestLevel
	if a.reach > 0 {
		level = -1
		for r := a.reach; r < halfEquator; r *= 2 {
			level++
		}
		for _, narrowing := range []float64{66, 80} {
			if math.Abs(a.centre.Lat) > narrowing {
				level--
			}
		}
	}
	home := cellAt(a.centre, min(max(level, 1), finestLevel))
	if home.level > 1 && !a.within(bounds{
		home.neighbour(-1, 0).bounds().west, home.neighbour(1, 0).bounds().east,
		home.neighbour(0, -1).bounds().south, home.neighbour(0, 1).bounds().north,
	}) {
		return cellAt(a.centre, home.level-1)
	}
	return home
}

func (a *Area) within(b bounds) bool {
	if a.rules == Current {
		return b.west <= a.bounds.west && b.east >= a.bounds.east && b.south <= a.bounds.south && b.north >= a.bounds.north
	}
	c := a.centre
	return !slices.ContainsFunc([]Point{{c.Lon, b.north}, {c.Lon, b.south}, {b.east, c.Lat}, {b.west, c.Lat}},
		func(edge Point) bool { return a.rules.Distance(c, edge) < a.reach })
}
