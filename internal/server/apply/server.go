package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// lastReplyWait is how long an interrupted run waits to hear how its last step went.
const lastReplyWait = 2 * time.Second

// A Server is what an undo is applied to: one primary, or those of a cluster.
type Server struct {
	// checker answers whether the server can take the data, and builds huge keys.
	checker   *restore.Server
	layout    live.Layout
	primaries []*primary
}

// Connect logs in, and fails unless the user may run all that an undo sends.
func Connect(ctx context.Context, endpoint *live.Endpoint) (_ *Server, err error) {
	node, info, err := live.Identify(ctx, endpoint.Node)
	if err != nil {
		return nil, err
	}
	s := new(Server)
	if s.layout, err = node.Layout(ctx, info); err != nil {
		return nil, err
	}
	if s.checker, err = restore.Connect(ctx, endpoint); err != nil {
		return nil, err
	}
	for _, shard := range s.layout.Shards {
		if err := s.connectTo(ctx, shard); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

func (s *Server) connectTo(ctx context.Context, shard live.Shard) (err error) {
	p := &primary{name: s.String(), slots: shard.Slots, marker: marker.Key}
	if p.link, err = shard.Primary().Link(ctx, lastReplyWait); err != nil {
		return err
	}
	s.primaries = append(s.primaries, p)
	if shard.Slots != nil {
		p.name, p.marker = shard.Primary().String(), marker.KeyInSlot(shard.Slots[0].First)
	}
	if err := p.needRights(); err != nil {
		return fmt.Errorf("%v: %w", shard.Primary(), err)
	}
	return nil
}

// Close ends the connections.
func (s *Server) Close() {
	for _, p := range s.primaries {
		p.link.Close()
	}
	s.checker.Close()
}

func (s *Server) String() string { return s.checker.String() }

// Shards returns how many the cluster has, or 0 for a server that is in none.
func (s *Server) Shards() int {
	if !s.layout.InCluster() {
		return 0
	}
	return len(s.primaries)
}

func (s *Server) primaryOf(key []byte) *primary { return s.primaries[s.layout.ShardOf(key)] }

// beside returns a name that starts or ends as that of a key with a suffix does, and in a cluster lies in its slot.
func (s *Server) beside(key []byte, suffix string) []byte {
	name := slices.Concat(key, []byte(suffix))
	if !s.layout.InCluster() {
		return name
	}
	return marker.InSlot(name, checksum.Slot(key))
}

func (s *Server) readMarkers() (markers [][]byte, err error) {
	for _, p := range s.primaries {
		own, err := p.readMarkers()
		if err != nil {
			return nil, err
		}
		markers = append(markers, own...)
	}
	return markers, nil
}

var undos = private.Take[private.LiveUndos[rewrite.UndoOptions, rewrite.Rescue, rewrite.Key, rewrite.Counter, rdb.Entry]]()

// Shown is what the running server shows, and the AOF may not.
type Shown = private.Live[rewrite.Key, rewrite.Counter]

// ForServer returns the options of an undo into a server. If shown is nil, they stay those of an undo into a file.
func ForServer(options rewrite.UndoOptions, shown *Shown) rewrite.UndoOptions {
	undos.SetLive(&options, shown)
	return options
}

// A Plan is what a replay says should be done.
type Plan struct {
	*rewrite.Rescue
	// Missing has the keys that the server lacks, as far as the AOF shows, fitted to its release.
	Missing  restore.Data
	Accident Accident

	changes []Change
}

// A Change is a key as the AOF leaves it, and as the undo wants it. Either may be nil, and they are the same
// pointer if nothing changes. For a stream that a flush or a delete destroyed, Result is the old one alone.
type Change struct {
	rewrite.Key
	Had, Result *rdb.Entry
}
