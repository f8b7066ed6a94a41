package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

const (
	// clientPrefix starts the name of each connection to the target. That of the run follows.
	clientPrefix = "rdbtool-sync-"
	// deadAfter is the idle time of connections that are of no live sync, which sends something several times a second.
	deadAfter = 15
	// closeTime is how long the connections of a sync that has just been killed may linger.
	closeTime = 2 * time.Second
)

// A target is one goroutine's connections to the primaries of the target.
type target struct {
	*topology
	conns []*conn
	// ledgers names a key on each shard, which so fails over together with the keys that it tells of.
	ledgers []string
}

func (t *topology) connect(ctx context.Context) (*target, error) {
	connected := &target{topology: t}
	for i, shard := range t.Shards {
		n := 0
		for t.ShardOf([]byte(ledgerPrefix+strconv.Itoa(n))) != i {
			n++
		}
		connected.ledgers = append(connected.ledgers, ledgerPrefix+strconv.Itoa(n))
		c, err := dial(ctx, shard.Primary())
		if err != nil {
			connected.close()
			return nil, err
		}
		c.writes = t.writes
		connected.conns = append(connected.conns, c)
	}
	return connected, nil
}

func (t *target) close() {
	for _, c := range t.conns {
		c.Close()
	}
}

func (t *target) refreshInfo() (err error) {
	for i := 0; i < len(t.conns) && err == nil; i++ {
		t.conns[i].info, err = t.conns[i].Info()
	}
	return err
}

func (t *target) connOf(key string) *conn { return t.conns[t.ShardOf([]byte(key))] }

// onKey runs a command on one of the keys that sync keeps for itself.
func (t *target) onKey(name, key string, args ...string) (live.Reply, error) {
	return t.connOf(key).do(0, append([]string{name, key}, args...)...)
}

// excludeOthers refuses a target that another sync is connected to. It ends the connections that a dead
// sync, or this one, has left behind: writes that are still on their way could otherwise arrive twice.
func (t *target) excludeOthers(ctx context.Context, name string) error {
	for _, c := range t.conns {
		for deadline := time.Now().Add(closeTime); ; {
			alive, left, err := c.otherSyncs(name)
			if err != nil {
				return err
			}
			if alive == "" {
				if err := c.kill(left); err != nil {
					return err
				}
				break
			}
			if time.Now().After(deadline) || !retry.Sleep(ctx, 20*time.Millisecond) {
				return fmt.Errorf("%w: it is connected to %v from %s", ErrOtherSync, c.node, alive)
			}
		}
	}
	return nil
}

// otherSyncs returns the address of a live one, and the IDs of all connections of syncs but this.
func (c *conn) otherSyncs(name string) (alive string, ids []string, err error) {
	var r request
	r.add("CLIENT", "SETNAME", name) // a failure at the login went unheard
	r.add("CLIENT", "ID")
	r.add("CLIENT", "LIST")
	replies, err := c.run(0, r)
	if err != nil {
		return "", nil, err
	}
	for _, client := range parseClients(replies[2]) {
		if !strings.HasPrefix(client["name"], clientPrefix) || client["id"] == strconv.FormatInt(replies[1].Number, 10) {
			continue
		}
		ids = append(ids, client["id"])
		if idle, _ := strconv.Atoi(client["idle"]); idle < deadAfter && client["name"] != name {
			alive = client["addr"]
		}
	}
	return alive, ids, nil
}

// parseClients reads the reply to CLIENT LIST.
func parseClients(list live.Reply) (clients []map[string]string) {
	for line := range strings.Lines(string(list.Text)) {
		client := map[string]string{}
		for field := range strings.FieldsSeq(line) {
			name, value, _ := strings.Cut(field, "=")
			client[name] = value
		}
		clients = append(clients, client)
	}
	return clients
}

func (c *conn) kill(ids []string) error {
	var r request
	for _, id := range ids {
		r.add("CLIENT", "KILL", "ID", id)
	}
	_, err := c.run(0, r)
	return err
}

// refuseSource fails if a primary of the target has the replication history of a shard of the source.
func (t *target) refuseSource(source []live.Info) error {
	for _, c := range t.conns {
		for _, info := range source {
			switch {
			case info["run_id"] != "" && info["run_id"] == c.info["run_id"]:
				return fault.Dataf("the target %v is the source", c.node)
			case info["master_replid"] == "" || info["master_replid"] != c.info["master_replid"]:
			case c.info.IsPrimary():
				return fault.Dataf("the source is a replica of the target %v", c.node)
			default:
				return fault.Dataf("the target %v is a replica of the source", c.node)
			}
		}
	}
	return nil
}

// incarnation changes when a primary restarts or fails over, and so may have lost writes, and when slots move.
func (t *target) incarnation() string {
	var ids strings.Builder
	for i, c := range t.conns {
		fmt.Fprint(&ids, c.info["run_id"], c.info["master_replid"], t.Shards[i].Slots)
	}
	return strconv.FormatUint(xxh3.HashString(ids.String()), 16)
}

// totals returns the keys that the target has, and those that it has evicted. It fails if a server is no primary.
func (t *target) totals() (keys, evicted int64, err error) {
	for _, c := range t.conns {
		info, err := c.Info()
		switch {
		case err != nil:
			return 0, 0, err
		case !info.IsPrimary():
			return 0, 0, fmt.Errorf("the target %v has become a replica", c.node)
		case !info.ListsDatabases():
			return 0, 0, fault.Dataf("the target %v does not list its databases in INFO", c.node)
		}
		for _, db := range info.Databases() {
			keys += info.Part(fmt.Sprint("db", db), "keys")
		}
		evicted += info.Int("evicted_keys")
	}
	return keys, evicted, nil
}

var errTargetMoved = errors.New("the target has failed over, or has moved slots")

// checkPlace fails if other servers now take the target's writes. It leaves a failure to answer to the links.
func (t *topology) checkPlace(ctx context.Context) error {
	shards, err := t.presentShards(ctx)
	if err == nil && !slices.EqualFunc(shards, t.Shards, func(a, b live.Shard) bool { return a.Primary() == b.Primary() && sameSlots(a, b) }) {
		return errTargetMoved
	}
	return nil
}
