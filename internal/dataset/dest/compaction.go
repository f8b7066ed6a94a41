package dest

import (
	"fmt"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
)

// A Compaction compares an AOF with what was written in its place. Its JSON form is that of `aof rewrite --json`.
type Compaction struct {
	Before   AOFSize `json:"before"`
	After    AOFSize `json:"after"`
	Keys     int64   `json:"keys"`
	Expired  int64   `json:"expired"`
	Original string  `json:"original,omitempty"`
}

// AOFSize is that of one side of a compaction.
type AOFSize struct {
	Commands int64 `json:"commands"`
	Bytes    int64 `json:"bytes"`
	// RDB is set if the commands follow one.
	RDB bool `json:"snapshot"`
}

func (s AOFSize) String() string {
	text := fmt.Sprintf("%s, %s", display.Count(s.Commands, "command"), display.Count(s.Bytes, "byte"))
	if s.RDB {
		return "an RDB and " + text
	}
	return text
}

// Compaction describes the Convert that wrote the stream from one source.
func (d *Dest) Compaction(data *source.Data, stream *convert.Stream) Compaction {
	before, written := AOFSize{Bytes: data.Size, RDB: data.Kind == source.RDB}, d.Written()
	if data.Kind == source.AOF {
		before.Bytes = 0
		for _, shard := range data.Each() {
			before = AOFSize{before.Commands + shard.Replay.Commands, before.Bytes + shard.AOF.Size(), before.RDB || shard.AOF.HasRDB()}
		}
	}
	after := AOFSize{written.Commands, written.Bytes, !d.Shape().Commands}
	return Compaction{before, after, stream.Tally.Keys, stream.Tally.Expired, written.Original}
}
