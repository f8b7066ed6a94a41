// Package twemproxy reads a configuration of twemproxy, and places keys on its servers as that proxy does.
package twemproxy

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sort"
)

// A Server is one of a pool.
type Server struct {
	// Address is host:port or the path of a socket. Name is empty unless the configuration gives one.
	Address, Name string

	weight uint32
	// label is what places it on the ring.
	label string
}

// A Pool is the servers behind one listening address, with all of them up.
type Pool struct {
	// Servers is in the order of the configuration.
	Servers []Server
	// DB is the database in which the servers hold the keys.
	DB int

	hash func([]byte) uint32
	tag  string
	// ring is ordered by value for ketama. For modula, the values are the ends of the servers' shares.
	ring    []point
	modulus uint32
}

type point struct {
	value  uint32
	server int
}

// byLabel returns the indexes of the servers in the order in which the proxy holds them.
func (p *Pool) byLabel() []int {
	order := make([]int, len(p.Servers))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := p.Servers[i].label, p.Servers[j].label
		return cmp.Or(len(a)-len(b), cmp.Compare(a, b))
	})
	return order
}

func (p *Pool) buildKetama(totalWeight uint32) {
	const pointsPerServer, pointsPerDigest = 160, md5.Size / 4
	for _, i := range p.byLabel() {
		// Each step is rounded to single precision, which costs some servers a digest.
		share := float32(p.Servers[i].weight) / float32(totalWeight)
		digests := float32(float32(share*pointsPerServer) / pointsPerDigest * float32(len(p.Servers)))
		for n := range int(math.Floor(float64(digests))) {
			sum := md5.Sum(fmt.Appendf(nil, "%s-%d", p.Servers[i].label, n))
			for word := range slices.Chunk(sum[:], 4) {
				p.ring = append(p.ring, point{binary.LittleEndian.Uint32(word), i})
			}
		}
	}
	slices.SortStableFunc(p.ring, func(a, b point) int { return cmp.Compare(a.value, b.value) })
}

func (p *Pool) buildModula() {
	for _, i := range p.byLabel() {
		p.modulus += p.Servers[i].weight
		p.ring = append(p.ring, point{p.modulus - 1, i})
	}
}

// ServerOf returns the index in Servers of the one that holds key.
func (p *Pool) ServerOf(key []byte) int {
	if p.tag != "" {
		if start := bytes.IndexByte(key, p.tag[0]) + 1; start > 0 {
			if length := bytes.IndexByte(key[start:], p.tag[1]); length > 0 {
				key = key[start : start+length]
			}
		}
	}
	var h uint32
	if len(key) > 0 {
		h = p.hash(key)
	}
	if p.modulus > 0 {
		h %= p.modulus
	}
	i := sort.Search(len(p.ring), func(i int) bool { return p.ring[i].value >= h })
	return p.ring[i%len(p.ring)].server
}
