package backup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

const (
	// infoInterval and shutdownGrace together keep a server's shutdown under 2 seconds.
	infoInterval  = 400 * time.Millisecond
	shutdownGrace = time.Second
)

var errShuttingDown = errors.New("the server is shutting down")

// watchServer returns why the link must end. It leaves failures to answer to the link's own timeout.
func (f *follower) watchServer(ctx context.Context, node live.Node) (reason error) {
	var (
		wasCutOff bool
		savedAt   time.Time
	)
	look := func(conn *live.Conn) error {
		asked := time.Now()
		info, err := conn.Info()
		if err != nil {
			return err
		}
		// The link stays, since it may still hold the primary's last writes.
		if info.IsCutOff() && !wasCutOff {
			f.report("%s: %v, and so is this backup", node, errCutOff)
		} else if !info.IsCutOff() && wasCutOff {
			f.report("%s is up to date again", node)
		}
		wasCutOff = info.IsCutOff()
		f.noteOffset(asked, info)
		if asked.Unix() != savedAt.Unix() {
			savedAt = asked
			f.saveProgress()
		}
		f.abortFailover(ctx, node, info)
		reason = f.checkNotCounted(node, info)
		if isShuttingDown(info) {
			reason = f.leaveForShutdown(ctx, node, info.Int("master_repl_offset"))
		}
		return nil
	}
	waitForNext := func() bool { return reason == nil && sleep(ctx, min(f.poll, infoInterval)) }
	for waitForNext() { // with a new connection after each failure
		_ = node.Use(ctx, func(conn *live.Conn) error {
			err := look(conn)
			for err == nil && waitForNext() {
				err = look(conn)
			}
			return err
		})
	}
	return reason
}

// watchPlace returns an error once another server is the primary.
func (f *follower) watchPlace(ctx context.Context, node live.Node) error {
	for sleep(ctx, f.poll) {
		if primary, err := f.locate(ctx); err == nil && primary != node {
			return replica.LinkError{Err: fmt.Errorf("the primary is now %s", primary)}
		}
	}
	return nil
}

func (f *follower) noteOffset(asked time.Time, info live.Info) {
	if !info.IsCutOff() {
		f.progress.serverAt(asked, info.Int("master_repl_offset"))
	}
}

func (f *follower) saveProgress() {
	if err := f.progress.save(f.dir.path); f.progressFailures.isNews(err) {
		f.report("cannot note how recent the backup is: %v", err)
	}
}

func (f *follower) checkNotCounted(node live.Node, info live.Info) error {
	// INFO has this field only while the setting is in force, and needs no right to CONFIG.
	if _, counts := info["min_slaves_good_slaves"]; counts && info.IsPrimary() && !f.CountAsReplica {
		return fmt.Errorf("%s: %w", node, ErrWouldCount)
	}
	return nil
}

func isShuttingDown(info live.Info) bool {
	_, waits := info["shutdown_in_milliseconds"]
	return waits
}

// leaveForShutdown takes the last writes of a server that has paused them, and ends the link. The
// server waits for each replica to acknowledge or leave, and an acknowledgement would count for WAIT.
func (f *follower) leaveForShutdown(ctx context.Context, node live.Node, last int64) error {
	for deadline := time.Now().Add(shutdownGrace); !f.progress.has(last); {
		if time.Now().After(deadline) || !sleep(ctx, 10*time.Millisecond) {
			return replica.LinkError{Err: fmt.Errorf("%s: %w, and this backup lacks its last writes but will not hold it up", node, errShuttingDown)}
		}
	}
	return replica.LinkError{Err: fmt.Errorf("%s: %w", node, errShuttingDown)}
}

// abortFailover ends a FAILOVER that has only followers to choose from, and so pauses writes for good.
func (f *follower) abortFailover(ctx context.Context, node live.Node, info live.Info) {
	if !failsOverToFollower(info) {
		f.abortFailures = streak{}
		return
	}
	// The abort itself may end the link.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), topologyTimeout)
	defer cancel()
	_, err := node.Do(ctx, "FAILOVER", "ABORT")
	if err == nil {
		f.report("aborted a FAILOVER of %s, which has no replica that could take over", node)
	} else if f.abortFailures.isNews(err) {
		f.report("a FAILOVER has no replica that could take over, and writes hang until you send FAILOVER ABORT, which failed here: %v", err)
	}
}

// failsOverToFollower knows a follower by its port, which is 0.
func failsOverToFollower(info live.Info) bool {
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

// checkFailoverRight says what would happen if abortFailover cannot work.
func (f *follower) checkFailoverRight(ctx context.Context, node live.Node, info live.Info) {
	if _, hasFailover := info["master_failover_state"]; !hasFailover || !info.IsPrimary() || info.InCluster() {
		return
	}
	// A server checks the ACL before it finds that this is no option.
	_, err := node.Do(ctx, "FAILOVER", "NO-SUCH-OPTION")
	if _, lacks := errors.AsType[*live.RightsError](err); lacks {
		f.report("this user lacks the ACL right +failover: if FAILOVER is sent to %s while this backup is its only replica, all writes hang until you send FAILOVER ABORT", node)
	}
}
