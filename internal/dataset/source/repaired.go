package source

import (
	"context"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/rewrite"
)

// OfAOF returns a source of an AOF that the caller keeps open, such as the repaired form of the one at path.
func OfAOF(tree fsys.Tree, path string, log *aof.Log, events *events.Sink) *Source {
	meter(log, events)
	return &Source{Path: path, Tree: tree, Kind: AOF, Size: log.Size(), ModTime: log.Parts[len(log.Parts)-1].ModTime, AOF: log, events: events}
}

// OpenData opens a source and loads all of it. The caller closes the result.
func OpenData(ctx context.Context, path string, options Options) (*Data, error) {
	src, err := Open(ctx, path, options)
	if err != nil {
		return nil, err
	}
	data, err := src.Load(ctx, rewrite.Options{})
	if err != nil {
		src.Close()
	}
	return data, err
}
