package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

// watchServer returns why the link must end. It leaves failures to answer to the link's own timeout.
func (f *follower) watchServer(ctx context.Context, node live.Node) error {
	var (
		wasCutOff bool
		savedAt   time.Time
	)
	return watchInfo(ctx, node, min(f.poll, infoInterval), func(asked time.Time, info live.Info) error {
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
		f.failover.abort(ctx, node, info, f.Report)
		if isShuttingDown(info) {
			return f.leaveForShutdown(ctx, node, info.Int("master_repl_offset"))
		}
		return f.checkNotCounted(node, info)
	})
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

// checkFailoverRight says what would happen if a failoverGuard cannot work.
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
