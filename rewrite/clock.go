package rewrite

import (
	"cmp"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/keyspace"
)

// An undatedClock says when a command with no timestamp counts as run, in Unix milliseconds.
//
// What a server logged ran by the date of its file. Any earlier guess, such as the time of the base, could make a live
// key count as expired. But a TTL in a form that no server logs comes from a file that was made to be loaded,
// however long ago, and starts when it is.
type undatedClock struct {
	loggedAt, loadedAt int64
	// byServer is set if the AOF has a base, a manifest or the name that servers give it.
	byServer bool
}

func newUndatedClock(w *walker, options *Options, now time.Time) undatedClock {
	loadedAt := cmp.Or(options.Now, options.LoadedAt, now)
	return undatedClock{
		loggedAt: cmp.Or(options.Now, w.fileDate(), loadedAt).UnixMilli(),
		loadedAt: loadedAt.UnixMilli(),
		byServer: w.base != nil || w.log.ManifestPath != "" || len(w.log.Parts) > 0 && strings.Contains(w.log.Parts[0].Name, ".aof"),
	}
}

func (c *undatedClock) at(command *keyspace.Command) int64 {
	if command == nil {
		return c.loadedAt
	}
	switch name := command.Name; {
	case name[0] == 'X' && name != "XADD": // the clocks of consumers
		return c.loggedAt
	case c.byServer && (name == "RESTORE" || name == "RESTORE-ASKING" || name == "EVAL" || name == "EVALSHA"): // as Redis 6.2 logs them
		return c.loggedAt
	}
	return c.loadedAt
}
