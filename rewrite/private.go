package rewrite

import (
	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

// access has the methods that only this module's own packages may call.
type access struct{}

func init() {
	private.Offer[private.Replays[aof.Log, Options, Place, Flush, Summary, rdb.Target]](access{})
	private.Offer[private.LiveUndos[UndoOptions, Rescue, Key, Counter, rdb.Entry]](access{})
}
