package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

var (
	// ErrWouldCount is the cause of a refusal to follow a primary that counts its replicas.
	ErrWouldCount = fault.Data(errors.New("min-replicas-to-write is set"))
	// ErrCutOff says that a server's data is old, or none.
	ErrCutOff = errors.New("this replica has no link to its primary, so its data is out of date")
)

// watchServer returns why the link must end. It leaves failures to answer to the link's own timeout.
func (f *Follower) watchServer(ctx context.Context, node live.Node) error {
	wasCutOff := false
	return watchInfo(ctx, node, min(f.Poll, infoInterval), func(asked time.Time, info live.Info) error {
		// The link stays, since it may still hold the primary's last writes.
		if info.IsCutOff() && !wasCutOff {
			f.report("%s: %v, and so is this %s", node, ErrCutOff, f.Name)
		} else if !info.IsCutOff() && wasCutOff {
			f.report("%s is up to date again", node)
		}
		wasCutOff = info.IsCutOff()
		f.noteOffset(asked, info)
		f.failover.abort(ctx, node, info, f.Report)
		if isShuttingDown(info) {
			return f.leaveForShutdown(ctx, node, info.Int("master_repl_offset"))
		}
		return f.checkNotCounted(ctx, node, info)
	})
}

// watchPlace returns an error once another server is the primary.
func (f *Follower) watchPlace(ctx context.Context, node live.Node) error {
	for retry.Sleep(ctx, f.Poll) {
		if primary, err := f.Locate(ctx); err == nil && primary != node {
			return LinkError{fmt.Errorf("the primary is now %s", primary)}
		}
	}
	return nil
}

func (f *Follower) noteOffset(asked time.Time, info live.Info) {
	if !info.IsCutOff() {
		offset := info.Int("master_repl_offset")
		f.Progress.ServerAt(asked, offset)
		f.Sink.Observe(asked, offset)
	}
}

func (f *Follower) checkNotCounted(ctx context.Context, node live.Node, info live.Info) error {
	// INFO has this field only while the setting is in force, and needs no right to CONFIG.
	if _, counts := info["min_slaves_good_slaves"]; counts && info.IsPrimary() && !f.MayCount(ctx, node) {
		return fmt.Errorf("%s: %w, and would count this %s as a replica although it can never take over", node, ErrWouldCount, f.Name)
	}
	return nil
}

// leaveForShutdown takes the last writes of a server that has paused them, and ends the link. The
// server waits for each replica to acknowledge or leave, and an acknowledgement would count for WAIT.
func (f *Follower) leaveForShutdown(ctx context.Context, node live.Node, last int64) error {
	for deadline := time.Now().Add(shutdownGrace); !f.Progress.Has(last); {
		if time.Now().After(deadline) || !retry.Sleep(ctx, 10*time.Millisecond) {
			return LinkError{fmt.Errorf("%s: %w, and this %s lacks its last writes but will not hold it up", node, errShuttingDown, f.Name)}
		}
	}
	return LinkError{fmt.Errorf("%s: %w", node, errShuttingDown)}
}

// checkFailoverRight says what would happen if a failoverGuard cannot work.
func (f *Follower) checkFailoverRight(ctx context.Context, node live.Node, info live.Info) {
	if _, hasFailover := info["master_failover_state"]; !hasFailover || !info.IsPrimary() || info.InCluster() {
		return
	}
	// A server checks the ACL before it finds that this is no option.
	_, err := node.Do(ctx, "FAILOVER", "NO-SUCH-OPTION")
	if _, lacks := errors.AsType[*live.RightsError](err); lacks {
		f.report("this user lacks the ACL right +failover: if FAILOVER is sent to %s while this %s is its only replica, all writes hang until you send FAILOVER ABORT", node, f.Name)
	}
}
