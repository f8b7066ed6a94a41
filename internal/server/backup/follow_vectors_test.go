package backup

import (
	"errors"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestFollowerGetsReplacedVectors(t *testing.T) {
	t.Parallel()
	primary, dir := startPrimary(t, testserver.Redis88), t.TempDir()
	add := func(words string) { primary.Do(strings.Fields("VADD v VALUES 2 " + words)...) }
	wantSame := func(r *run) {
		t.Helper()
		r.catchUp(primary, dir)
		r.cancel()
		<-r.ended
		noErrors(t, r.err)
		if diff := testserver.Diff(primary.State(), testserver.StateOf(t, primary.Kind, dir)); diff != "" {
			t.Error(diff)
		}
	}
	add("1 0 a")
	r := follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 1)
	add("1 1 b")
	add("2 1 c CAS")
	primary.Do("CLIENT", "KILL", "TYPE", "replica")
	r.await("following", 2).catchUp(primary, dir)
	add("0 1 a")
	r.await("replaced vectors", 1).await("following", 3)
	if n := primary.Info("sync_full"); n != "2" {
		t.Errorf("%s full syncs", n)
	}

	// The next has to wait, so the follower does not end as if it were complete.
	add("3 1 a")
	r.await("keeps the old ones", 1).cancel()
	<-r.ended
	if !errors.Is(r.err, ErrOldVectors) {
		t.Errorf("it ended with %v", r.err)
	}
	wantSame(follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 2))
}

func TestOnlyAVADDThatWasNotSentIsMissed(t *testing.T) {
	w := &vectorWatch{watching: true, atFork: vaddCount{runID: "a", ran: 7, offset: 100}}
	w.synced()
	for _, offset := range []int64{90, 100, 150, 150, 200} {
		w.receive(offset)
	}
	if w.compare(vaddCount{runID: "a", ran: 9, offset: 200}) {
		t.Error("both VADDs up to the count were sent")
	}
	w.receive(300)
	if !w.compare(vaddCount{runID: "a", ran: 11, offset: 250}) {
		t.Error("a later VADD hides the one that was not sent")
	}
}
