package restore

import (
	"fmt"
	"strconv"
	"time"

	"github.com/rdbtool/rdbtool/internal/server/live"
)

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
