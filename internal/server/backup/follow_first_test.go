package backup

import (
	"strconv"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestFollowerAsksAgainIfTheServerDropsItsFirstRDB(t *testing.T) {
	t.Parallel()
	primary, dir := startPrimary(t, testserver.Redis72, "repl-diskless-sync no", "rdb-key-save-delay 1000000"), t.TempDir()
	for i := range 600 {
		primary.Do("SET", strconv.Itoa(i), "v")
	}
	r := follow(t, urlOf(primary), dir, FollowOptions{}).await("full sync from", 1)
	// FLUSHALL kills the process that writes the RDB, and the server then closes the link.
	primary.DoAll([][]string{{"CONFIG", "SET", "rdb-key-save-delay", "0"}, {"FLUSHALL"}, {"SET", "after", "1"}})
	r.await("following", 1).catchUp(primary, dir)
	r.stop()
	wantState(t, primary.State(), primary.Kind, dir)
}
