package split

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/dataset/split/twemproxy"
)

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
