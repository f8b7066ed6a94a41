package replica

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// A server takes a backup or a sync for a replica. This file keeps that from harming it.

const (
	// infoInterval and shutdownGrace together keep a server's shutdown under 2 seconds.
	infoInterval  = 400 * time.Millisecond
	shutdownGrace = time.Second
	// briefTimeout bounds a command that must be sent even after an interrupt.
	briefTimeout = 3 * time.Second
)

var errShuttingDown = errors.New("the server is shutting down")

// ErrBacklog is the cause of a refusal to replicate from a server that has no room for a backlog.
var ErrBacklog = errors.New("it would evict keys")

// CheckBacklogRoom is needed because a primary makes a backlog for its first replica, counts it
// against maxmemory, and keeps it when the replica has left. Its error calls the replica by name.
func CheckBacklogRoom(node live.Node, info live.Info, name string) error {
	size := info.Int("repl_backlog_size")
	if free, limited := info.Room(); limited && free < size && Evicts(info) && info["repl_backlog_active"] == "0" {
		return fault.Dataf("%s: this %s would make it keep a replication backlog of %s, which does not fit under its maxmemory, so %w",
			node, name, display.Size(size), ErrBacklog)
	}
	return nil
}

// Evicts reports whether the server deletes keys at its maxmemory. A replica leaves that to its primary.
func Evicts(info live.Info) bool { return info.IsPrimary() && info["maxmemory_policy"] != "noeviction" }

// watchInfo gives look the server's INFO at each interval, and returns its first error, or nil when ctx ends.
func watchInfo(ctx context.Context, node live.Node, interval time.Duration, look func(asked time.Time, info live.Info) error) (reason error) {
	waitForNext := func() bool { return reason == nil && retry.Sleep(ctx, interval) }
	for waitForNext() { // with a new connection after each failure
		_ = node.Use(ctx, func(conn *live.Conn) error {
			for more := true; more; more = waitForNext() {
				asked := time.Now()
				info, err := conn.Info()
				if err != nil {
					return err
				}
				reason = look(asked, info)
			}
			return nil
		})
	}
	return reason
}

func isShuttingDown(info live.Info) bool {
	_, waits := info["shutdown_in_milliseconds"]
	return waits
}

// A failoverGuard ends a FAILOVER that has only backups to choose from, and so pauses writes for good.
type failoverGuard struct{ failures retry.Streak }

func (g *failoverGuard) abort(ctx context.Context, node live.Node, info live.Info, report func(string)) {
	if !failsOverToBackup(info) {
		g.failures = retry.Streak{}
		return
	}
	// The abort itself may end the link.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefTimeout)
	defer cancel()
	_, err := node.Do(ctx, "FAILOVER", "ABORT")
	if err == nil {
		report(fmt.Sprintf("aborted a FAILOVER of %s, which has no replica that could take over", node))
	} else if g.failures.IsNews(err) {
		report(fmt.Sprintf("a FAILOVER has no replica that could take over, and writes hang until you send FAILOVER ABORT, which failed here: %v", err))
	}
}

// failsOverToBackup knows a backup by its port, which is 0.
func failsOverToBackup(info live.Info) bool {
	switch info["master_failover_state"] {
	case "failover-in-progress": // a server that has not yet sent a byte takes offset 0 for caught up
		return info["master_port"] == "0"
	case "waiting-for-sync":
		for i := range info.Int("connected_slaves") {
			if !strings.Contains(info[fmt.Sprint("slave", i)], ",port=0,") {
				return false
			}
		}
		return true
	}
	return false
}
