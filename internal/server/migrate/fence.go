package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// A fence makes a primary refuse writes, by asking for more replicas than it can have. Unlike
// a pause, it fails each write at once, and leaves reads and Sentinel's checks alone.
const (
	fenceSetting  = "min-replicas-to-write"
	fenceReplicas = "1000000"
	// lagSetting turns fenceSetting off if it is 0.
	lagSetting = "min-replicas-max-lag"
)

// A Fence has, for each primary of the source, the commands that let it take writes again.
type Fence []Lift

// A Lift is the commands for one server.
type Lift struct {
	Addr     string     `json:"addr"`
	Commands [][]string `json:"commands"`
}

func parseFence(text string) (f Fence) {
	if json.Unmarshal([]byte(text), &f) != nil {
		return nil
	}
	return f
}

// ShellLines returns the commands as redis-cli takes them, without a login.
func (f Fence) ShellLines() (lines []string) {
	for _, lift := range f {
		server := []string{"redis-cli", "-s", lift.Addr}
		if host, port, err := net.SplitHostPort(lift.Addr); err == nil && !strings.HasPrefix(lift.Addr, "/") {
			server = []string{"redis-cli", "-h", host, "-p", port}
		}
		for _, command := range lift.Commands {
			words := slices.Concat(server, command)
			for i, word := range words {
				words[i] = display.Shell(word)
			}
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return lines
}

func (c *conn) setting(name string) (string, error) {
	r, err := c.do(0, "CONFIG", "GET", name)
	return string(r.Item(1).Text), err
}

// hasOnlyFence is true of a server that will not count a follower as a replica, since it asks for none or for too many.
func hasOnlyFence(ctx context.Context, node live.Node) bool {
	r, err := node.Do(ctx, "CONFIG", "GET", fenceSetting)
	if err != nil {
		return !r.Failed() && !fault.Has[*live.RightsError](err) // the next look will tell
	}
	value := string(r.Item(1).Text)
	return value == fenceReplicas || value == "0"
}

// planFence returns the commands that raise and lift the fence of a server. It makes sure that they are allowed, and changes nothing.
func (c *conn) planFence() (raise, lift [][]string, err error) {
	defer func() {
		if err != nil && !mayPass(err) {
			err = fmt.Errorf("%w: %w", ErrNoFence, err)
		}
	}()
	replicas, err := c.setting(fenceSetting)
	if err != nil {
		return nil, nil, err
	}
	if _, err := c.do(0, "CONFIG", "SET", fenceSetting, replicas); err != nil {
		return nil, nil, err
	}
	if replicas == fenceReplicas { // of a cut-over to another target
		replicas = "0"
	}
	change := func(name, from, to string) {
		raise, lift = append(raise, []string{"CONFIG", "SET", name, to}), append(lift, []string{"CONFIG", "SET", name, from})
	}
	change(fenceSetting, replicas, fenceReplicas)
	if lag, err := c.setting(lagSetting); err != nil {
		return nil, nil, err
	} else if lag == "0" {
		change(lagSetting, lag, "10")
	}
	if c.line.Has(release.ScriptsHeedMinReplicas) {
		return raise, lift, nil
	}
	users, err := c.do(0, "ACL", "USERS")
	for _, user := range texts(users) {
		rights, err := c.do(0, "ACL", "GETUSER", user)
		if err == nil {
			_, err = c.do(0, "ACL", "SETUSER", user)
		}
		if err != nil {
			return nil, nil, err
		}
		// The rules start with +@all or -@all, and so replace all that a user has for commands.
		raise = append(raise, []string{"ACL", "SETUSER", user, "-eval", "-evalsha"})
		lift = append(lift, append([]string{"ACL", "SETUSER", user}, strings.Fields(string(rights.Field("commands").Text))...))
	}
	return raise, lift, err
}

// raiseFence first notes on the target how to lift it, for the run after a kill.
func (s *session) raiseFence(conns sourceConns) error {
	var fence Fence
	raises := make([]request, len(conns))
	for i, c := range conns {
		raise, lift, err := c.planFence()
		if err != nil {
			return err
		}
		for _, command := range raise {
			raises[i].add(command...)
		}
		fence = append(fence, Lift{c.node.Addr, lift})
	}
	text, err := json.Marshal(fence)
	if err == nil {
		err = s.control.setState(fieldFence, string(text))
	}
	if err != nil {
		return err
	}
	s.result.Fence = fence
	s.report("fencing the source. If this run is killed, the next lifts the fence, and so does:\n  %s", strings.Join(fence.ShellLines(), "\n  "))
	for i, c := range conns {
		if _, err := c.run(0, raises[i]); err != nil {
			return err
		}
	}
	return nil
}

// checkStillFenced fails if a failover or another client has opened a way around the fence.
func (s *session) checkStillFenced(ctx context.Context, conns sourceConns) error {
	for i, c := range conns {
		primary, err := s.feeds[i].primary(ctx)
		if err == nil && primary != c.node {
			err = fmt.Errorf("%v has failed over to %v during the cut-over", s.feeds[i], primary)
		}
		if err == nil && !s.NoFence {
			var replicas string
			if replicas, err = c.setting(fenceSetting); err == nil && replicas != fenceReplicas {
				err = fmt.Errorf("%w: another client has changed %s on %v", ErrStillWritten, fenceSetting, c.node)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// liftFence outlasts ctx, and leaves in the result what it could not lift.
func (s *session) liftFence(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
	defer cancel()
	known := s.feeds[0].source
	present, _ := known.presentShards(ctx) // those that were known may do
	var (
		nodes    []live.Node
		failures []error
	)
	for _, shard := range slices.Concat(present, known.Shards) {
		nodes = append(nodes, shard.Nodes...)
	}
	s.result.Fence = slices.DeleteFunc(s.result.Fence, func(lift Lift) bool {
		err := fmt.Errorf("%s is no longer a part of the source", lift.Addr)
		if i := slices.IndexFunc(nodes, func(n live.Node) bool { return n.Addr == lift.Addr }); i >= 0 {
			err = lift.run(ctx, nodes[i])
		}
		failures = append(failures, err)
		return err == nil
	})
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("cannot lift the fence: %w", err)
	}
	s.result.Fence = nil
	s.report("lifted the fence: the source takes writes again")
	_ = s.control.unsetState(fieldFence) // to lift it twice does no harm
	return nil
}

// run takes only what planFence makes, since the commands may have been read from the target.
func (l Lift) run(ctx context.Context, node live.Node) error {
	return node.Use(ctx, func(conn *live.Conn) error {
		for _, command := range l.Commands {
			if !liftsFence(command) {
				return fmt.Errorf("%.100q does not lift a fence", command)
			}
			if _, err := conn.Do(command...); err != nil {
				return err
			}
		}
		return nil
	})
}

func liftsFence(command []string) bool {
	if len(command) < 4 {
		return false
	}
	if command[0] == "CONFIG" {
		return len(command) == 4 && command[1] == "SET" && (command[2] == fenceSetting || command[2] == lagSetting)
	}
	return command[0] == "ACL" && command[1] == "SETUSER" &&
		!slices.ContainsFunc(command[3:], func(rule string) bool { return !strings.HasPrefix(rule, "+") && !strings.HasPrefix(rule, "-") })
}
