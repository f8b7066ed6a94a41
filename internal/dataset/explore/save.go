package explore

import (
	"context"
	"fmt"
	"io"

	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Selection starts a pass over some keys.
type Selection func() rdb.Source

// Save writes keys to a new file, whose name says its format, and counts them. What has expired is saved too, as it is shown.
func (v *View) Save(ctx context.Context, path string, keys Selection) (int64, error) {
	place := storage.Place{Path: path}
	place.Sources = v.files
	switch extension, _ := storage.SplitName(path); extension {
	case ".jsonl":
		return v.saveLines(ctx, place, keys)
	case ".rdb", ".aof":
	default:
		return 0, fmt.Errorf("%q does not say which format to write: end it in .rdb, .aof or .jsonl", path)
	}
	d, err := dest.New(ctx, dest.Options{Place: place})
	if err != nil {
		return 0, err
	}
	data := (&source.Source{Path: v.name, Kind: source.RDB}).With(v.header, func(context.Context) (rdb.Source, error) { return keys(), nil })
	data.Target, data.Now = v.target, v.Now
	stream, err := d.Convert(ctx, []*source.Data{data}, convert.Options{KeepExpired: true})
	if err != nil {
		return 0, err
	}
	return stream.Tally.Keys, nil
}

func (v *View) saveLines(ctx context.Context, place storage.Place, keys Selection) (count int64, err error) {
	out, err := storage.NewFile(ctx, place)
	if err != nil {
		return 0, err
	}
	err = out.WriteFile(ctx, func(w io.Writer) error {
		lines := pipeline.EncodeTo(w, func(w io.Writer) *jsonl.Encoder { return jsonl.NewEncoder(w, jsonl.Options{Now: v.Now}) })
		return pipeline.Run(ctx, keys(), pipeline.Tee(lines, pipeline.Serial(func(*rdb.Entry) error {
			count++
			return nil
		})))
	}, nil)
	return count, err
}
