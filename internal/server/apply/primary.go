package apply

import (
	"cmp"
	_ "embed"
	"errors"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

//go:embed step.lua
var stepScript string

// A primary is the server, or one shard of a cluster.
type primary struct {
	// name is what messages call it.
	name string
	link *live.Link
	db   int
	// slots is nil outside a cluster.
	slots []live.SlotRange
	// marker is the name of the one that this run appends to, and markers has its length in each database, as this run last saw it.
	marker  string
	markers map[int]int64
}

func (s *primary) String() string { return s.name }

// sentCommands are those of step.lua, in which K stands for a key.
const sentCommands = "EVAL return 0,GET K,GETRANGE K 0 1,STRLEN K,APPEND K x,TYPE K,EXISTS K,DUMP K,RESTORE K 0 x,RENAME K K,UNLINK K,PTTL K,PERSIST K,PEXPIREAT K 1,PEXPIRE K 1,TIME," +
	"SET K x,INCRBY K 1,PFMERGE K K,BITOP OR K K,HGET K f,HSET K f x,HDEL K f,HINCRBY K f 1,ZSCORE K m,ZADD K 1 m,ZREM K m,SISMEMBER K m,SADD K m,SREM K m," +
	"LLEN K,LRANGE K 0 1,LPUSH K x,RPUSH K x,LTRIM K 0 1,LINDEX K 0,LSET K 0 x,LREM K 1 x,XINFO GROUPS K,XGROUP CREATE K g 0,XADD K * f x,XDEL K 1"

// needRights queues each command in a transaction that it then discards: a server checks rights as it queues.
func (s *primary) needRights() error {
	if err := s.link.NeedRights(live.Probe{Right: "+discard", Command: []string{"DISCARD"}}); err != nil {
		return err
	}
	var wire []byte
	commands := strings.Split(sentCommands, ",")
	for _, command := range commands {
		words := strings.Fields(command)
		if words[0] != "EVAL" && s.link.IsRenamed(words[0]) {
			return fault.Dataf("it has renamed %s, which the script of an undo calls. Nothing was written", words[0])
		}
		for i := range words {
			if words[i] == "K" && i > 0 {
				words[i] = s.marker
			}
		}
		wire = aof.AppendCommand(wire, words...)
	}
	if r, err := s.link.Ask("MULTI"); err != nil || r.Failed() {
		return cmp.Or(err, fault.Dataf("it does not take MULTI: %s", r.Failure))
	}
	replies, err := s.link.AskRaw(aof.AppendCommand(wire, "DISCARD"), len(commands)+1)
	var refusals []string
	for i, r := range replies[:len(commands)] {
		if r.Failed() {
			refusals = append(refusals, strings.Fields(commands[i])[0]+": "+r.Failure)
		}
	}
	if err == nil && refusals != nil {
		return fault.Dataf("it refuses %d of the commands that an undo sends, the first being %s\nThe user needs +@read +@write +@transaction +eval +time +info +select, "+
			"on the keys that come back and on rdbtool:*. Nothing was written", len(refusals), refusals[0])
	}
	return err
}

func (s *primary) use(db int) error {
	if db == s.db {
		return nil
	}
	r, err := s.link.Ask("SELECT", strconv.Itoa(db))
	if err != nil || r.Failed() {
		return cmp.Or(err, fault.Dataf("%v cannot select database %d: %s", s, db, r.Failure))
	}
	s.db = db
	return nil
}

// ask turns an error reply into an error.
func (s *primary) ask(db int, args ...string) (live.Reply, error) {
	if err := s.use(db); err != nil {
		return live.Reply{}, err
	}
	r, err := s.link.Ask(args...)
	if r.Failed() {
		err = fault.Dataf("%v answers %s with: %s", s, args[0], r.Failure)
	}
	return r, err
}

// existing returns the positions of the keys that exist. Mostly none does, which one command shows.
func (s *primary) existing(db int, keys [][]byte) (positions []int, err error) {
	if err := s.use(db); err != nil {
		return nil, err
	}
	exists := []byte("EXISTS")
	if s.slots == nil { // In a cluster, one command takes the keys of one slot only.
		replies, err := s.link.AskRaw(aof.AppendCommand(nil, append([][]byte{exists}, keys...)...), 1)
		if err != nil || replies[0].Number == 0 {
			return nil, cmp.Or(err, replies[0].Err())
		}
	}
	var each []byte
	for _, key := range keys {
		each = aof.AppendCommand(each, exists, key)
	}
	replies, err := s.link.AskRaw(each, len(keys))
	for i, r := range replies {
		err = cmp.Or(err, r.Err())
		if r.Number > 0 {
			positions = append(positions, i)
		}
	}
	return positions, err
}

// readMarkers returns the markers of each database that has any.
func (s *primary) readMarkers() (markers [][]byte, err error) {
	info, err := s.link.Info("keyspace")
	if err != nil {
		return nil, err
	}
	s.markers = map[int]int64{}
	for _, db := range info.Databases() {
		names, err := s.markerNames(db)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			data, err := s.readString(db, name)
			if err != nil {
				return nil, err
			} else if len(data) > 0 {
				markers = append(markers, data)
			}
			if name == s.marker {
				s.markers[db] = int64(len(data))
			}
		}
	}
	return markers, nil
}

// markerNames looks in every slot of a shard, since its first slot may have been another when an earlier undo ran.
func (s *primary) markerNames(db int) (names []string, err error) {
	if s.slots == nil {
		return []string{s.marker}, nil
	}
	var candidates [][]byte
	for slot := range live.EachSlot(s.slots) {
		candidates = append(candidates, []byte(marker.KeyInSlot(slot)))
	}
	found, err := s.existing(db, candidates)
	for _, i := range found {
		names = append(names, string(candidates[i]))
	}
	return names, err
}

// readString reads in pieces, since a reply counts against the server's maxmemory.
func (s *primary) readString(db int, key string) (data []byte, err error) {
	const piece = 1 << 20
	for more := true; more; {
		r, err := s.ask(db, "GETRANGE", key, strconv.Itoa(len(data)), strconv.Itoa(len(data)+piece-1))
		if err != nil {
			return nil, err
		}
		data, more = append(data, r.Text...), len(r.Text) == piece
	}
	return data, nil
}

// declare returns the keys of a step as step.lua takes them. A shard refuses a script that declares keys of
// several slots, but lets it use any of its own. Each key then comes with a name for scratch work in its slot.
func (s *primary) declare(keys [][]byte) (declared, undeclared [][]byte) {
	if s.slots == nil {
		return keys, nil
	}
	for _, key := range keys {
		undeclared = append(undeclared, key, []byte(marker.KeyInSlot(checksum.Slot(key))+":scratch"))
	}
	return nil, undeclared
}

// ErrMarkerChanged ends a run beside which something else has written, flushed or evicted the marker.
var ErrMarkerChanged = fault.Data(errors.New("the key " + marker.Key + " has changed on the server: another undo is running, or the key was flushed or evicted"))

// A status is what step.lua says of a key.
type status int64

const (
	_ status = iota // done, with nothing to say
	// kept: what the application has written since stays, in place of some or all of the old value.
	kept
	// exists: the key is no longer missing, and needs a patch that merges.
	exists
	// unknown: a number was written since, and nothing shows whether it counts on from zero.
	unknown
	// unread: a stream has old entries that a group is owed.
	unread
	// beside: the old stream lies beside the live one.
	beside
	// left: it does, with entries that a group is owed.
	left
	// gone: the key had a TTL that is to be taken back, and has expired or been deleted since.
	gone
)

// A stepReply is what one run of step.lua did.
type stepReply struct {
	statuses []status
	// counters has a record for each counter that the application has started again.
	counters    []byte
	redelivered int64
}

// step runs patches on keys of one database. After an error, the reply covers the keys before the one at fault.
func (s *primary) step(db int, write bool, keys [][]byte, patches []patch) (reply stepReply, err error) {
	if err := s.use(db); err != nil {
		return reply, err
	}
	mode := "try"
	if write {
		mode = "write"
	}
	declared, undeclared := s.declare(keys)
	args := append([][]byte{[]byte("EVAL"), []byte(stepScript), strconv.AppendInt(nil, int64(1+len(declared)), 10), []byte(s.marker)}, declared...)
	args = append(args, []byte(mode), strconv.AppendInt(nil, s.markers[db], 10), marker.Record{Kind: marker.Begin}.Append(nil), marker.Record{Kind: marker.End}.Append(nil))
	for _, p := range patches {
		args = append(args, p)
	}
	replies, err := s.link.AskRaw(aof.AppendCommand(nil, append(args, undeclared...)...), 1)
	switch r := replies[0]; {
	case err != nil:
		return reply, err
	case r.FailedWith("MARKER"):
		return reply, ErrMarkerChanged
	case r.Failed():
		return reply, fault.Dataf("%v refuses a step of the undo: %s", s, r.Failure)
	default:
		s.markers[db], reply.counters, reply.redelivered = r.Item(0).Number, r.Item(1).Text, r.Item(2).Number
		for i, item := range r.Item(3).Items {
			if item.Text != nil {
				return reply, fault.Dataf("%v refuses %.200q (db %d): %s", s, keys[i], db, item.Text)
			}
			reply.statuses = append(reply.statuses, status(item.Number))
		}
	}
	return reply, nil
}
