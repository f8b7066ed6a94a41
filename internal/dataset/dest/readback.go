package dest

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rewrite"
)

// readBack checks that the output at path is whole, and holds as many keys and commands as were written.
func (d *Dest) readBack(ctx context.Context, path string, stream *convert.Stream) error {
	if d.form == Directory {
		path = filepath.Join(path, d.options.Prefix+aof.ManifestSuffix)
	}
	keys, commands, err := count(ctx, path)
	wantKeys := stream.Tally.Keys
	if d.writesCommands() {
		wantKeys = 0
	}
	if err == nil && (keys != wantKeys || commands != d.written.Commands) {
		err = fmt.Errorf("it holds %d keys and %d commands, not %d and %d", keys, commands, wantKeys, d.written.Commands)
	}
	if err != nil && ctx.Err() == nil {
		// The fault is the disk's or ours, so it must not pass for damage to the source.
		return fmt.Errorf("%q did not read back as it was written, and was not published: %s", d.options.Path, err.Error())
	}
	return err
}

func count(ctx context.Context, path string) (keys, commands int64, err error) {
	src, err := source.Open(ctx, path, source.Options{AsAOF: true})
	if err != nil {
		return 0, 0, err
	}
	defer src.Close()
	if keys, err = countKeys(ctx, src.AOF); err != nil {
		return 0, 0, err
	}
	summary, err := rewrite.Scan(ctx, src.AOF, rewrite.Options{})
	if err != nil {
		return 0, 0, err
	}
	if summary.Torn != nil {
		return 0, 0, summary.Torn
	}
	return keys, summary.Commands, nil
}

func countKeys(ctx context.Context, log *aof.Log) (keys int64, err error) {
	baseRDB, err := log.RDB()
	if baseRDB == nil {
		return 0, err
	}
	err = pipeline.Run(ctx, baseRDB, pipeline.TotalKeys(&keys))
	return keys, err
}
