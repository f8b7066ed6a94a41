package migrate

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// stopTime is how long a sync that is stopped may take to hear its last replies and note its position.
const stopTime = 10 * time.Second

// A conn is a connection to a primary of either side. Every use names its database.
type conn struct {
	*live.Link
	node live.Node
	// info is from when it was made.
	info      live.Info
	line      release.Line
	databases map[int]bool // that the server is known to have
	// writes is nil for the source.
	writes *writeCount
	// isAskedNotToTouch is set once CLIENT NO-TOUCH has been sent.
	isAskedNotToTouch bool
}

func dial(ctx context.Context, node live.Node) (*conn, error) {
	link, err := node.Link(ctx, stopTime)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", node, err)
	}
	c := &conn{Link: link, node: node, databases: map[int]bool{0: true}}
	if c.info, err = link.Info(); err != nil {
		link.Close()
		return nil, err
	}
	c.line = lineOf(c.info)
	return c, nil
}

func lineOf(info live.Info) release.Line {
	target, _ := info.Target() // one that is too old has no feature
	return release.Of(target)
}

// needDatabase asks once, since the commands behind a SELECT that fails would act on another database.
func (c *conn) needDatabase(db int) error {
	if c.databases[db] {
		return nil
	}
	r, err := c.Ask("SELECT", strconv.Itoa(db))
	if r.Failed() {
		return c.replyError(fmt.Sprint("SELECT ", db), r.Failure)
	}
	c.databases[db] = err == nil
	return err
}

// A request is commands for one round trip.
type request struct {
	wire  []byte
	count int
	// mayLackKeys lets a command on a stream fail because that is gone.
	mayLackKeys bool
}

func (r *request) add(args ...string) {
	r.wire, r.count = aof.AppendCommand(r.wire, args...), r.count+1
}

func (r *request) isFailure(reply live.Reply) bool {
	lacksKey := reply.FailedWith("ERR no such key") || reply.FailedWith("NOGROUP") || strings.Contains(reply.Failure, "requires the key to exist")
	return reply.Failed() && (!lacksKey || !r.mayLackKeys)
}

// describe names the command at an index, with its first argument but no value.
func (r *request) describe(index int) string {
	commands := resp.New(bytes.NewReader(r.wire))
	for range index + 1 {
		if commands.Next() != nil {
			return "a command"
		}
	}
	return describe(commands.Args)
}

func describe(args [][]byte) string {
	name := strings.ToUpper(fmt.Sprintf("%.40s", args[0]))
	switch {
	case len(args) > 3 && name == "EVAL":
		return fmt.Sprintf("the script for %.120q", args[3])
	case len(args) > 2 && slices.Contains([]string{"XGROUP", "BITOP", "MSETEX"}, name):
		return fmt.Sprintf("%s %.20s %.120q", name, args[1], args[2])
	case len(args) > 1:
		return fmt.Sprintf("%s %.120q", name, args[1])
	}
	return name
}

// run sends a request for a database. An error reply is an error.
func (c *conn) run(db int, r request) ([]live.Reply, error) {
	if r.count == 0 {
		return nil, nil
	}
	if err := c.needDatabase(db); err != nil {
		return nil, err
	}
	var first request
	if storing := c.writes.storing(r.wire); storing != nil {
		// If a kill cuts the request short, the count is too high, and so blames nobody.
		first.add("SELECT", "0")
		first.add(storing...)
	}
	first.add("SELECT", strconv.Itoa(db))
	r.wire, r.count = append(first.wire, r.wire...), first.count+r.count
	replies, err := c.AskRaw(r.wire, r.count)
	if i := slices.IndexFunc(replies, r.isFailure); i >= 0 {
		err = c.replyError(r.describe(i), replies[i].Failure)
	}
	return replies[first.count:], err
}

// do is run for one command.
func (c *conn) do(db int, args ...string) (live.Reply, error) {
	var r request
	r.add(args...)
	replies, err := c.run(db, r)
	if err != nil {
		return live.Reply{}, err
	}
	return replies[0], nil
}

// each is run for one command on each of some keys.
func (c *conn) each(db int, name string, keys []string) ([]live.Reply, error) {
	var r request
	for _, key := range keys {
		r.add(name, key)
	}
	return c.run(db, r)
}

// timed runs commands whose replies count from the present, and returns the Unix millisecond at which each ran. That
// is known if the server's clock shows the same before and after; otherwise the command is sent again.
func (c *conn) timed(db int, commands [][]string) (replies []live.Reply, clocks []int64, err error) {
	const mostTries = 1000
	replies, clocks = make([]live.Reply, len(commands)), make([]int64, len(commands))
	open := make([]int, len(commands))
	for i := range open {
		open[i] = i
	}
	for try := 0; len(open) > 0; try++ {
		if try == mostTries {
			return nil, nil, fmt.Errorf("%v never runs %s within a millisecond", c.node, commands[open[0]][0])
		}
		r := request{mayLackKeys: true}
		r.add("TIME")
		for _, i := range open {
			r.add(commands[i]...)
			r.add("TIME")
		}
		answers, err := c.run(db, r)
		if err != nil {
			return nil, nil, err
		}
		var again []int
		for n, i := range open {
			if clocks[i], replies[i] = clockOf(answers[2*n]), answers[2*n+1]; clocks[i] != clockOf(answers[2*n+2]) {
				again = append(again, i)
			}
		}
		open = again
	}
	return replies, clocks, nil
}

// clockOf is for a TIME that has not failed.
func clockOf(r live.Reply) int64 {
	now, _ := r.Clock()
	return now
}

// scan calls visit with each page of a SCAN or the like, whose words before the cursor are given.
func (c *conn) scan(ctx context.Context, db int, words []string, visit func(page []string) error, options ...string) error {
	for cursor := "0"; ctx.Err() == nil; {
		r, err := c.do(db, slices.Concat(words, []string{cursor, "COUNT", "1000"}, options)...)
		if err == nil {
			err = visit(texts(r.Item(1)))
		}
		if cursor = string(r.Item(0).Text); err != nil || cursor == "0" {
			return err
		}
	}
	return context.Cause(ctx)
}

func texts(r live.Reply) []string {
	all := make([]string, len(r.Items))
	for i, item := range r.Items {
		all[i] = string(item.Text)
	}
	return all
}

// passingReplies start the errors of a server that is failing over, starting, or giving slots away.
var passingReplies = []string{"READONLY", "REDIRECT", "LOADING", "MASTERDOWN", "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "BUSY"}

// replyError returns an error about the data, unless the cause may pass.
func (c *conn) replyError(command, failure string) error {
	err := fmt.Errorf("%v answers %s with: %.300s", c.node, command, failure)
	code, _, _ := strings.Cut(strings.TrimPrefix(failure, "EXECABORT Transaction discarded because of: "), " ")
	if slices.Contains(passingReplies, code) {
		return err
	}
	return fault.Data(err)
}
