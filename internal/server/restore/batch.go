package restore

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// maxBatch bounds the bytes that a worker gathers before it sends them.
const maxBatch = 256 << 10

// A batch holds commands for one database of one shard.
type batch struct {
	wire     []byte
	commands []command
	keys     int
	// holders counts those who still need a batch that is being sent.
	holders atomic.Int32
}

// spareBatches saves growing and collecting as many bytes as the data has.
var spareBatches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch { return spareBatches.Get().(*batch) }

// sendOver gives the batch up. take gets each command with its reply, and must keep none of the batch's bytes.
func (b *batch) sendOver(l *link, take func(command, live.Reply)) error {
	b.holders.Store(2) // the write and the replies, which end in either order
	defer b.release()
	return l.Send(b.wire, len(b.commands), func(i int, r live.Reply) {
		take(b.commands[i], r)
		if i == len(b.commands)-1 {
			b.release()
		}
	})
}

func (b *batch) release() {
	if b.holders.Add(-1) == 0 {
		b.wire, b.commands, b.keys = b.wire[:0], b.commands[:0], 0
		spareBatches.Put(b)
	}
}

// A command is one of a batch, about one key or about a group of strings.
type command struct {
	// name is where the key stands in the batch.
	name span
	// group is where the command for a group stands, and keys is the number of its keys.
	group span
	keys  int
	// memory is what the key will take on the server.
	memory int64
	role   role
	// key is the name for an EXEC, which does not hold it.
	key []byte
}

// A role says what the reply to a command tells.
type role uint8

const (
	aboutKey role = iota
	// aboutExpiredKey asks for a key that will not be sent.
	aboutExpiredKey
	// triesRights is a write that changes nothing.
	triesRights
	// queued tells nothing, unless it is an error.
	queued
	commits
)

type span struct{ start, end int }

func (b *batch) bytes(s span) []byte { return b.wire[s.start:s.end] }

// begin starts a command about one key, up to and with the key.
func (b *batch) begin(args int, key []byte, words ...string) *command {
	b.wire = aof.AppendHeader(b.wire, args)
	for _, word := range words {
		b.wire = aof.AppendArg(b.wire, word)
	}
	b.wire = aof.AppendArg(b.wire, key)
	end := len(b.wire) - len("\r\n")
	b.commands = append(b.commands, command{name: span{end - len(key), end}, keys: 1})
	b.keys++
	return &b.commands[len(b.commands)-1]
}

func (b *batch) word(word string) { b.wire = aof.AppendArg(b.wire, word) }

// An outbox holds one worker's batches, one for each shard, all for one database.
type outbox struct {
	server  *Server
	turn    *pipeline.Turn
	db      int
	batches []*batch
	// send takes a batch for good. The shard's link has the database selected.
	send func(sh *shard, db int, b *batch) error
}

func (s *Server) newOutbox(turn *pipeline.Turn, send func(*shard, int, *batch) error) outbox {
	batches := make([]*batch, len(s.shards))
	for i := range batches {
		batches[i] = newBatch()
	}
	return outbox{server: s, turn: turn, batches: batches, send: send}
}

// flush waits for the worker's turn, and sends all that it holds.
func (o *outbox) flush() error {
	if err := o.turn.Wait(); err != nil {
		return err
	}
	for i, sh := range o.server.shards {
		b := o.batches[i]
		if len(b.commands) == 0 {
			continue
		}
		o.batches[i] = newBatch()
		if err := sh.link.use(o.db); err != nil {
			return err
		}
		if err := o.send(sh, o.db, b); err != nil {
			return err
		}
	}
	return nil
}

func (o *outbox) isEmpty() bool {
	for i := range o.batches {
		if len(o.batches[i].commands) > 0 {
			return false
		}
	}
	return true
}

// batchFor returns the batch for a key of db on a shard.
func (o *outbox) batchFor(shard, db int) (*batch, error) {
	if db != o.db && !o.isEmpty() || len(o.batches[shard].wire) >= maxBatch {
		if err := o.flush(); err != nil {
			return nil, err
		}
	}
	o.db = db
	return o.batches[shard], nil
}

// cleanupTime is how long an interrupted restore may take to hear its last replies and clean up.
const cleanupTime = 2 * time.Second

// A link is a connection that knows its database.
type link struct {
	*live.Link
	node    live.Node
	db      int
	isProxy bool
}

// trySelect waits for the answer, since commands behind a failed SELECT would act on another database.
func (l *link) trySelect(db int) (r live.Reply, err error) {
	if l.isProxy && db != 0 {
		return live.Reply{Failure: "a proxy has only database 0"}, nil
	}
	if db != l.db {
		if r, err = l.Ask("SELECT", strconv.Itoa(db)); err == nil && !r.Failed() {
			l.db = db
		}
	}
	return r, err
}

func (l *link) use(db int) error {
	r, err := l.trySelect(db)
	if r.Failed() {
		return fmt.Errorf("%v cannot select database %d: %s", l.node, db, r.Failure)
	}
	return err
}
