// Package split shares a data set out among the primaries of a cluster, by hash slot, or among the servers behind a twemproxy.
package split

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/dataset/split/twemproxy"
)

// MaxShards is the most primaries that the servers' makers advise for one cluster.
const MaxShards = 1000

// Shard is one primary. Node and Address are set only if it comes from a list of nodes.
type Shard struct {
	File    string         `json:"file"`
	Node    string         `json:"node,omitempty"`
	Address string         `json:"address,omitempty"`
	Slots   []shards.Range `json:"slots"`
	Keys    int64          `json:"keys"`
}

// Layout says which shard owns each slot.
type Layout struct {
	// Shards is ordered by lowest slot. Those with no slots come last.
	Shards []Shard
	owners [checksum.Slots]int16 // an index into Shards plus one, or 0 for none
	// pool takes the place of slots for the servers behind a twemproxy.
	pool *twemproxy.Pool
}

// Even shares the slots out as redis-cli --cluster create does.
func Even(n int) (*Layout, error) {
	if n < 1 || n > MaxShards {
		return nil, fmt.Errorf("the number of shards must be from 1 to %d, not %d", MaxShards, n)
	}
	all := make([]Shard, n)
	// Its sums are in single precision, which moves some boundaries by a slot.
	share, cursor, first := checksum.Slots/float32(n), float32(0), 0
	for i := range all {
		cursor += share
		last := int(math.Round(float64(cursor - 1)))
		if i == n-1 {
			last = checksum.Slots - 1
		}
		all[i].Slots, first = []shards.Range{{First: first, Last: last}}, last+1
	}
	return newLayout(all)
}

// largestNodeList is far above a list that names every slot on its own.
const largestNodeList = 16 << 20

// ParseNodes reads a nodes.conf or the output of CLUSTER NODES.
func ParseNodes(r io.Reader) (*Layout, error) {
	data, err := io.ReadAll(io.LimitReader(r, largestNodeList+1))
	if err != nil {
		return nil, err
	}
	if len(data) > largestNodeList {
		return nil, errors.New("it is too large to be a list of nodes")
	}
	text := strings.TrimPrefix(string(data), "\ufeff")
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return nil, errors.New("it is in UTF-16: save it as UTF-8")
	}
	var all []Shard
	for i, line := range strings.Split(text, "\n") {
		shard, isPrimary, err := parseNode(strings.Fields(line))
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		if isPrimary {
			all = append(all, shard)
		}
	}
	switch {
	case !slices.ContainsFunc(all, func(s Shard) bool { return len(s.Slots) > 0 }):
		return nil, errors.New("it lists no primary that has slots")
	case len(all) > MaxShards:
		return nil, fmt.Errorf("it lists %d primaries, above the limit of %d", len(all), MaxShards)
	}
	return newLayout(all)
}

var (
	nodeID     = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)
	notForName = regexp.MustCompile(`[^0-9A-Za-z.]+`)
)

// parseNode reads: ID, address, flags, primary, ping, pong, epoch, link, slots.
func parseNode(words []string) (shard Shard, isPrimary bool, err error) {
	const fixedWords = 8
	if len(words) == 0 || words[0] == "vars" {
		return shard, false, nil
	}
	if len(words) < fixedWords || !nodeID.MatchString(words[0]) {
		return shard, false, errors.New("it is not a line of nodes.conf or CLUSTER NODES, which has a node ID and 7 more words")
	}
	shard.Node, shard.Slots = words[0], []shards.Range{}
	// A node that has met no other does not know its own address.
	if address, _, _ := strings.Cut(words[1], "@"); address != ":0" {
		shard.Address = address
	}
	for _, word := range words[fixedWords:] {
		// A slot on the move is in brackets, and still belongs to the node that lists it plainly.
		if strings.HasPrefix(word, "[") {
			continue
		}
		slots, err := parseRange(word)
		if err != nil {
			return shard, false, err
		}
		shard.Slots = append(shard.Slots, slots)
	}
	slices.SortFunc(shard.Slots, func(a, b shards.Range) int { return a.First - b.First })
	flags := strings.Split(words[2], ",")
	has := func(names ...string) bool {
		return slices.ContainsFunc(flags, func(flag string) bool { return slices.Contains(names, flag) })
	}
	isGone := len(shard.Slots) == 0 && has("fail", "noaddr", "handshake")
	return shard, has("master", "primary") && !isGone, nil
}

func parseRange(word string) (shards.Range, error) {
	from, to, isRange := strings.Cut(word, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.ParseUint(from, 10, 16)
	last, errLast := strconv.ParseUint(to, 10, 16)
	if errFirst != nil || errLast != nil || first > last || last >= checksum.Slots {
		return shards.Range{}, fmt.Errorf("%.40q is not a slot or a range of slots from 0 to %d", word, checksum.Slots-1)
	}
	return shards.Range{First: int(first), Last: int(last)}, nil
}

func newLayout(all []Shard) (*Layout, error) {
	lowest := func(s Shard) int {
		if len(s.Slots) == 0 {
			return checksum.Slots
		}
		return s.Slots[0].First
	}
	slices.SortFunc(all, func(a, b Shard) int { return cmp.Or(lowest(a)-lowest(b), cmp.Compare(a.Node, b.Node)) })
	l := &Layout{Shards: all}
	for i := range all {
		shard := &all[i]
		name := fmt.Sprintf("shard-%0*d-%s", len(strconv.Itoa(len(all))), i+1, shard.Address)
		shard.File = strings.Trim(notForName.ReplaceAllString(name, "-"), "-") + ".rdb"
		for _, slots := range shard.Slots {
			for slot := slots.First; slot <= slots.Last; slot++ {
				if other := l.owners[slot]; other != 0 {
					return nil, fmt.Errorf("slot %d is listed twice, for nodes %s and %s", slot, all[other-1].Node, shard.Node)
				}
				l.owners[slot] = int16(i + 1)
			}
		}
	}
	return l, nil
}

// shardOf returns the index of the shard that owns the key's slot, or -1.
func (l *Layout) shardOf(key []byte) int {
	if l.pool != nil {
		return l.pool.ServerOf(key)
	}
	return int(l.owners[checksum.Slot(key)]) - 1
}

// longestLabel leaves room in the name of a file.
const longestLabel = 100

// OfPool returns the layout of the servers behind a twemproxy, in the order of its configuration. It has no slots.
func OfPool(pool *twemproxy.Pool) (*Layout, error) {
	if len(pool.Servers) > MaxShards {
		return nil, fmt.Errorf("it lists %d servers, above the limit of %d", len(pool.Servers), MaxShards)
	}
	l := &Layout{pool: pool}
	for i, server := range pool.Servers {
		label := cmp.Or(server.Name, server.Address)
		name := fmt.Sprintf("server-%0*d-%.*s", len(strconv.Itoa(len(pool.Servers))), i+1, longestLabel, label)
		file := strings.Trim(notForName.ReplaceAllString(name, "-"), "-") + ".rdb"
		l.Shards = append(l.Shards, Shard{File: file, Node: server.Name, Address: server.Address, Slots: []shards.Range{}})
	}
	return l, nil
}

// A PoolDatabaseError reports a key outside the one database that a twemproxy reaches.
type PoolDatabaseError struct {
	Key      []byte
	DB, Want int
}

func (e *PoolDatabaseError) Error() string {
	return fmt.Sprintf("key %.200q is in database %d, and the proxy reaches only database %d (its redis_db)", e.Key, e.DB, e.Want)
}

// Is makes it an error about the data.
func (*PoolDatabaseError) Is(target error) bool { return target == fault.ErrData }
