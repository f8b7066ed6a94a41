package source

import (
	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/term"
)

// OfLog returns a source of a log that the caller keeps open, such as the mended form of the one at path.
func OfLog(path string, log *aof.Log, console *term.Console) *Source {
	log.OnRead(console.Advance)
	return &Source{Path: path, Kind: Log, Size: log.Size(), ModTime: log.Parts[len(log.Parts)-1].ModTime, Log: log, console: console}
}
