// Package release is the table of forks and release lines, and of the features in which they differ.
// Other packages ask for a feature by name, and never compare version numbers.
package release

import (
	"fmt"
	"slices"
)

// Line is a release line of a fork, such as Redis 7.2.
type Line uint8

// The lines, by fork and then by age.
const (
	Unknown Line = iota
	Redis50
	Redis60
	Redis62
	Redis70
	Redis72
	Redis74
	Redis80
	Redis82
	Redis84
	Redis86
	Redis88
	Redis810
	Valkey72
	Valkey80
	Valkey81
	Valkey90
	Valkey91
	Valkey92
)

// Row describes a line.
type Row struct {
	Fork         string
	Major, Minor int
	// RDB is the number of the RDB version that it writes.
	RDB int
	// parent is the line whose features it inherits.
	parent Line
}

var rows = [...]Row{
	Redis50:  {"redis", 5, 0, 9, Unknown},
	Redis60:  {"redis", 6, 0, 9, Redis50},
	Redis62:  {"redis", 6, 2, 9, Redis60},
	Redis70:  {"redis", 7, 0, 10, Redis62},
	Redis72:  {"redis", 7, 2, 11, Redis70},
	Redis74:  {"redis", 7, 4, 12, Redis72},
	Redis80:  {"redis", 8, 0, 12, Redis74},
	Redis82:  {"redis", 8, 2, 12, Redis80},
	Redis84:  {"redis", 8, 4, 12, Redis82},
	Redis86:  {"redis", 8, 6, 13, Redis84},
	Redis88:  {"redis", 8, 8, 14, Redis86},
	Redis810: {"redis", 8, 10, 15, Redis88},
	Valkey72: {"valkey", 7, 2, 11, Redis72},
	Valkey80: {"valkey", 8, 0, 11, Valkey72},
	Valkey81: {"valkey", 8, 1, 11, Valkey80},
	Valkey90: {"valkey", 9, 0, 80, Valkey81},
	Valkey91: {"valkey", 9, 1, 80, Valkey90},
	Valkey92: {"valkey", 9, 2, 80, Valkey91},
}

var names = func() (names [len(rows)]string) {
	for _, l := range Lines() {
		names[l] = fmt.Sprintf("%s-%d.%d", rows[l].Fork, rows[l].Major, rows[l].Minor)
	}
	return names
}()

// Lines returns every known line.
func Lines() (lines []Line) {
	for l := Unknown + 1; int(l) < len(rows); l++ {
		lines = append(lines, l)
	}
	return lines
}

// Of returns the line of an rdb.Target, which has the same name, or Unknown.
func Of(target fmt.Stringer) Line { return Line(max(slices.Index(names[:], target.String()), 0)) }

// String returns a name such as "redis-7.2".
func (l Line) String() string { return names[l] }

// Row returns the line's row of the table.
func (l Line) Row() Row { return rows[l] }

// Has reports whether the line is known to have a feature.
func (l Line) Has(f Feature) bool { return l != Unknown && !l.Lacks(f) }

// Lacks reports whether the line is known to lack a feature. Unknown neither has nor lacks any.
func (l Line) Lacks(f Feature) bool { return f>>(l%64)&1 != 0 }

// Feature has a bit for each line that lacks it. So every line has the zero Feature, and a|b asks for both.
type Feature uint64

// Where returns the feature of the lines that pass a test.
func Where(has func(Line) bool) (f Feature) {
	for _, l := range Lines() {
		if !has(l) {
			f |= 1 << l
		}
	}
	return f
}

// Since returns the feature of the given lines and of all that descend from them, in any fork.
func Since(first ...Line) Feature {
	return Where(func(l Line) bool {
		for l != Unknown && !slices.Contains(first, l) {
			l = rows[l].parent
		}
		return l != Unknown
	})
}
