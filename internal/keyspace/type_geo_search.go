package keyspace

import (
	"cmp"
	"math"

	"github.com/rdbtool/rdbtool/internal/base/partsort"
	"github.com/rdbtool/rdbtool/internal/keyspace/geo"
)

type geoShape uint8

const (
	noShape geoShape = iota
	circleShape
	boxShape
	polygonShape
)

// geoQuery is any of the GEORADIUS and GEOSEARCH commands.
type geoQuery struct {
	source *zset // nil for a missing key
	// modern is true for GEOSEARCH and GEOSEARCHSTORE, whose options give the centre and shape.
	modern bool

	centre              geo.Point
	byPoint, byMember   bool
	shape               geoShape
	width, height, unit float64 // in metres; a circle's radius is its width
	vertices            []geo.Point

	order    int // 1 for nearest first, -1 for farthest first
	count    int64
	anyFirst bool

	stores, storesDistance        bool
	destination                   []byte
	withDist, withHash, withCoord bool
}

type geoMatch struct {
	// rank stands for the member, whose name is read only if the match is kept.
	rank            int
	score, distance float64
}

func georadiusCommand(c *call) error {
	var q geoQuery
	return q.run(c, c.args[1], c.args[6:], func() error {
		return cmp.Or(q.parseCentre(c.args[2:]), q.parseSize(circleShape, c.args[4], c.args[4], c.args[5]))
	})
}

func georadiusByMemberCommand(c *call) error {
	var q geoQuery
	return q.run(c, c.args[1], c.args[5:], func() error {
		return cmp.Or(q.findCentre(c.args[2]), q.parseSize(circleShape, c.args[3], c.args[3], c.args[4]))
	})
}

func geosearchCommand(c *call) error {
	q := geoQuery{modern: true}
	return q.run(c, c.args[1], c.args[2:], nil)
}

func geosearchStoreCommand(c *call) error {
	q := geoQuery{modern: true, stores: true, destination: c.args[1]}
	return q.run(c, c.args[2], c.args[3:], nil)
}

func (q *geoQuery) run(c *call, key []byte, options [][]byte, parseFixed func() error) (err error) {
	if q.source, err = lookup[*zset](c, key); err != nil {
		return err
	}
	if parseFixed != nil {
		err = parseFixed()
	}
	for used := 0; err == nil && len(options) > 0; options = options[used:] {
		used, err = q.parseOption(options[0], options[1:])
	}
	switch hasCentre := q.byPoint || q.byMember; {
	case err != nil:
		return err
	case q.shape == noShape, hasCentre == (q.shape == polygonShape), q.byPoint && q.byMember,
		q.anyFirst && q.count == 0, q.stores && (q.withDist || q.withHash || q.withCoord):
		return errSyntax
	case !q.stores:
		if c.wantsReply {
			q.reply(c, q.search(c.ks.geoRules()))
		}
		return nil
	}
	result := new(zset)
	for _, match := range q.search(c.ks.geoRules()) {
		if q.storesDistance {
			match.score = match.distance / q.unit
		}
		result.set(q.source.at(match.rank).member, match.score)
	}
	return c.store(q.destination, result)
}

// parseOption returns how many arguments the option takes up, its name included.
func (q *geoQuery) parseOption(word []byte, rest [][]byte) (used int, err error) {
	switch {
	case isWord(word, "WITHDIST"):
		q.withDist = true
	case isWord(word, "WITHHASH"):
		q.withHash = true
	case isWord(word, "WITHCOORD"):
		q.withCoord = true
	case isWord(word, "ANY"):
		q.anyFirst = true
	case isWord(word, "ASC"):
		q.order = 1
	case isWord(word, "DESC"):
		q.order = -1
	case isWord(word, "COUNT") && len(rest) >= 1:
		q.count, err = parseIntIn(rest[0], 1, math.MaxInt64)
		return 2, err
	case q.modern:
		return q.parseModernOption(word, rest)
	case (isWord(word, "STORE") || isWord(word, "STOREDIST")) && len(rest) >= 1:
		q.stores, q.storesDistance, q.destination = true, isWord(word, "STOREDIST"), rest[0]
		return 2, nil
	default:
		return 0, errSyntax
	}
	return 1, nil
}

func (q *geoQuery) parseModernOption(word []byte, rest [][]byte) (used int, err error) {
	switch {
	case isWord(word, "STOREDIST") && q.stores:
		q.storesDistance = true
		return 1, nil
	case isWord(word, "FROMMEMBER") && len(rest) >= 1:
		return 2, q.findCentre(rest[0])
	case isWord(word, "FROMLONLAT") && len(rest) >= 2:
		return 3, q.parseCentre(rest)
	case isWord(word, "BYRADIUS") && len(rest) >= 2:
		return 3, q.parseSize(circleShape, rest[0], rest[0], rest[1])
	case isWord(word, "BYBOX") && len(rest) >= 3:
		return 4, q.parseSize(boxShape, rest[0], rest[1], rest[2])
	case isWord(word, "BYPOLYGON") && len(rest) >= 1 && q.shape == noShape:
		n, err := parseIntIn(rest[0], 3, int64(len(rest)-1)/2)
		q.shape, q.unit, q.vertices = polygonShape, 1, make([]geo.Point, n)
		for i := 0; i < len(q.vertices) && err == nil; i++ {
			q.vertices[i], err = parsePoint(rest[1+2*i], rest[2+2*i])
		}
		if err == nil {
			used = 2 + 2*len(q.vertices)
		}
		return used, err
	}
	return 0, errSyntax
}

func (q *geoQuery) parseCentre(args [][]byte) (err error) {
	q.byPoint = true
	q.centre, err = parsePoint(args[0], args[1])
	return err
}

func (q *geoQuery) findCentre(member []byte) error {
	centre, found := position(q.source, member)
	if !found && q.source != nil {
		return Failure("ERR no such member")
	}
	q.byMember, q.centre = true, centre
	return nil
}

func (q *geoQuery) parseSize(shape geoShape, width, height, unit []byte) error {
	w, widthErr := parseFloat(width)
	h, heightErr := parseFloat(height)
	metres, unitErr := parseUnit(unit)
	if w < 0 || h < 0 || q.shape != noShape && q.shape != shape {
		return errSyntax
	}
	q.shape, q.width, q.height, q.unit = shape, w*metres, h*metres, metres
	return cmp.Or(widthErr, heightErr, unitErr)
}

func (q *geoQuery) area(rules geo.Rules) geo.Area {
	switch q.shape {
	case polygonShape:
		return rules.Polygon(q.vertices)
	case boxShape:
		return rules.Box(q.centre, q.width, q.height)
	default:
		return rules.Circle(q.centre, q.width)
	}
}

func (q *geoQuery) search(rules geo.Rules) []geoMatch {
	if q.source == nil {
		return nil
	}
	area := q.area(rules)
	matches := q.collect(area)
	keep := len(matches)
	if q.count > 0 {
		keep = int(min(int64(keep), q.count))
	}
	if q.order == 0 && q.count > 0 && !q.anyFirst {
		q.order = 1
	}
	if q.order != 0 || q.storesDistance || q.withDist {
		for i := range matches {
			matches[i].distance = area.Distance(matches[i].score)
		}
	}
	if q.order != 0 {
		partsort.Range(matches, 0, keep, func(a, b geoMatch) int { return q.order * cmp.Compare(a.distance, b.distance) })
	}
	return matches[:keep]
}

func (q *geoQuery) collect(area geo.Area) []geoMatch {
	matches := make([]geoMatch, 0, 64)
	for from, to := range area.Ranges() {
		for rank, score := range q.source.scoresBetween(q.source.rankOfScore(from, false), q.source.rankOfScore(to, false)) {
			if area.Holds(score) {
				matches = append(matches, geoMatch{rank: rank, score: score})
			}
			if q.anyFirst && int64(len(matches)) == q.count {
				return matches
			}
		}
	}
	return matches
}

func (q *geoQuery) reply(c *call, matches []geoMatch) {
	parts := 1
	for _, with := range []bool{q.withDist, q.withHash, q.withCoord} {
		if with {
			parts++
		}
	}
	c.addArray(len(matches))
	for _, match := range matches {
		if parts > 1 {
			c.addArray(parts)
		}
		c.addBulk(q.source.at(match.rank).member)
		if q.withDist {
			c.addDistance(match.distance / q.unit)
		}
		if q.withHash {
			c.addInt(int64(match.score))
		}
		if q.withCoord {
			c.addPoint(geo.FromScore(match.score))
		}
	}
}
