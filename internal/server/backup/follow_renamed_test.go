package backup

import (
	"context"
	"strconv"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

func TestFollowerUnderPrivateNames(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		t.Parallel()
		primary := startPrimary(t, kind, "rename-command PSYNC my-psync", "rename-command RPUSH my-rpush")
		primary.DoAll([][]string{{"SELECT", "2"}, {"my-rpush", "l", "before"}})
		endpoint, err := live.ParseURL(urlOf(primary), live.Options{Renames: map[string]string{"my-psync": "PSYNC", "my-rpush": "RPUSH"}})
		noErrors(t, err)
		ctx, stop := context.WithCancel(t.Context())
		dir, ended := t.TempDir(), make(chan error, 1)
		go func() { ended <- Follow(ctx, endpoint, dir, FollowOptions{Report: func(string) {}}) }()
		reached := func() replica.Position { return replica.ParsePosition(generation.ReadSeen(fsys.Disk{}, dir).Position) }
		for link := range 2 {
			if link > 0 {
				primary.Do("CLIENT", "KILL", "TYPE", "replica")
			}
			testserver.Eventually(t, "a full sync", func() bool { return primary.Info("sync_full") >= strconv.Itoa(link+1) })
			primary.Do("my-rpush", "l", "after")
			offset, _ := strconv.ParseInt(primary.Info("master_repl_offset"), 10, 64)
			testserver.Eventually(t, "the write", func() bool { return reached().Offset >= offset })
			if sent, _ := strconv.ParseInt(primary.Info("master_repl_offset"), 10, 64); reached().ID != primary.Info("master_replid") || reached().Offset > sent+100 {
				t.Errorf("the follower is at %v, and the server at %d", reached(), sent)
			}
		}
		stop()
		noErrors(t, <-ended)
		loader := kind
		if !kind.HasAOFDir() {
			loader = testserver.Redis72
		}
		if diff := testserver.Diff(primary.State(), testserver.StateOf(t, loader, dir)); diff != "" {
			t.Error(diff)
		}
	})
}
