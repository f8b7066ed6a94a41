package keyspace

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/score"
	"github.com/rdbtool/rdbtool/internal/keyspace/geo"
)

// withoutStore makes the read-only form of a command whose only key after the first is a destination.
func withoutStore(writer string, apply func(*call) error) func(*call) error {
	return func(c *call) error {
		if len(c.ks.table.Lookup([][]byte{[]byte(writer)}).AppendKeys(nil, c.args)) > 1 {
			return errSyntax
		}
		return apply(c)
	}
}

func (ks *Keyspace) geoRules() geo.Rules {
	if ks.Writer.Lacks(release.CurrentGeoSearch) {
		return geo.Redis6
	}
	return geo.Current
}

func parsePoint(lon, lat []byte) (p geo.Point, err error) {
	if p.Lon, err = parseFloat(lon); err != nil {
		return p, err
	}
	if p.Lat, err = parseFloat(lat); err == nil && !p.Valid() {
		return p, errOutOfRange
	}
	return p, err
}

// parseUnit returns the metres in a unit of length.
func parseUnit(arg []byte) (float64, error) {
	if i := whichWord(arg, "M", "KM", "FT", "MI"); i >= 0 {
		return [...]float64{1, 1000, 0.3048, 1609.34}[i], nil
	}
	return 0, errSyntax
}

// geoaddCommand applies the ZADD that a server would have logged.
func geoaddCommand(c *call) error {
	points := c.args[2:]
	for len(points) > 0 && whichWord(points[0], "NX", "XX", "CH") >= 0 {
		points = points[1:]
	}
	if len(points) == 0 || len(points)%3 != 0 {
		return errSyntax
	}
	zadd := slices.Clone(c.args[:len(c.args)-len(points)])
	for ; len(points) > 0; points = points[3:] {
		p, err := parsePoint(points[0], points[1])
		if err != nil {
			return err
		}
		zadd = append(zadd, score.Append(nil, p.Score()), points[2])
	}
	c.args = zadd
	return zaddCommand(c)
}

// position finds a member of a sorted set that may be nil.
func position(z *zset, member []byte) (geo.Point, bool) {
	s, found := z.score(member)
	return geo.FromScore(s), found
}

func (c *call) addDistance(distance float64) {
	c.addBulk(strconv.AppendFloat(nil, distance, 'f', 4, 64))
}

func (c *call) addPoint(p geo.Point) {
	c.addArray(2)
	for _, degrees := range []float64{p.Lon, p.Lat} {
		text := strconv.AppendFloat(nil, degrees, 'f', 17, 64)
		c.addBulk(bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte(".")))
	}
}

func geodist(c *call, z *zset) (err error) {
	unit := 1.0
	if len(c.args) > 4 {
		if unit, err = parseUnit(c.args[4]); err != nil || len(c.args) > 5 {
			return errSyntax
		}
	}
	a, foundA := position(z, c.args[2])
	b, foundB := position(z, c.args[3])
	if !foundA || !foundB {
		return c.replyNil()
	}
	c.addDistance(c.ks.geoRules().Distance(a, b) / unit)
	return nil
}

func geopos(c *call, z *zset, member []byte) {
	if p, found := position(z, member); found {
		c.addPoint(p)
	} else {
		c.addNil()
	}
}
