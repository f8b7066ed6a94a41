package source

import (
	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/events"
)

// OfLog returns a source of a log that the caller keeps open, such as the mended form of the one at path.
func OfLog(path string, log *aof.Log, events *events.Sink) *Source {
	log.OnRead(events.Advance)
	return &Source{Path: path, Kind: Log, Size: log.Size(), ModTime: log.Parts[len(log.Parts)-1].ModTime, Log: log, events: events}
}
