package rescue

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

func (r *run) write(data *source.Data) error {
	return r.writeWithNotes(r.Dest.Path(), func() (err error) {
		r.Stream, err = r.Dest.Convert(r.ctx, []*source.Data{data}, r.options.Convert)
		return err
	})
}

// writeWithNotes publishes what goes beside a result first, so that the result never stands without it.
func (r *run) writeWithNotes(result string, write func() error) (err error) {
	defer func() {
		for _, path := range []string{r.ConflictsFile, r.IDFile} {
			if err != nil && path != "" {
				err = errors.Join(err, storage.Remove(context.WithoutCancel(r.ctx), path))
			}
		}
	}()
	if err := r.saveConflicts(result); err != nil {
		return err
	}
	if err := r.saveIDs(result); err != nil {
		return err
	}
	return write()
}

// placeBeside returns a free name beside an output.
func (r *run) placeBeside(output, suffix string) (place storage.Place, err error) {
	place.Sources = source.FilesOf(r.sources)
	place.Path, err = storage.FreeName(r.ctx, output, "", suffix)
	return place, err
}

func (r *run) saveConflicts(beside string) (err error) {
	if len(r.Conflicts) > 0 {
		r.ConflictsFile, err = r.saveKeys(beside, r.Saved().Version(), r.Saved)
	}
	return err
}

func (r *run) saveKeys(beside string, version rdb.Version, entries func() rdb.Source) (path string, err error) {
	place, err := r.placeBeside(beside, ".conflicts.rdb")
	if err != nil {
		return "", err
	}
	out, err := dest.New(r.ctx, dest.Options{Place: place, ReadBack: true})
	if err != nil {
		return "", err
	}
	saved := r.Source.With(rdb.Header{Version: version, Fork: version.Fork}, func(context.Context) (rdb.Source, error) { return entries(), nil })
	if _, err := out.Convert(r.ctx, []*source.Data{saved}, convert.Options{KeepExpired: true}); err != nil {
		return "", err
	}
	return place.Path, nil
}

// saveIDs writes a line of JSON for each object that has a new ID, if any has.
func (r *run) saveIDs(beside string) error {
	if !slices.ContainsFunc(r.Reused, func(ids rewrite.Reuse) bool { return ids.NewIDs != nil }) {
		return nil
	}
	place, err := r.placeBeside(beside, ".ids.jsonl")
	if err != nil {
		return err
	}
	out, err := storage.NewFile(r.ctx, place)
	if err != nil {
		return err
	}
	err = out.WriteFile(r.ctx, func(w io.Writer) error {
		buffered := bufio.NewWriter(w)
		for _, ids := range r.Reused {
			start := fmt.Appendf(nil, `{"db":%d,`, ids.Counter.DB)
			if ids.Hash != nil {
				start = append(jsonl.AppendString(append(start, `"hash":`...), ids.Hash), ',')
			}
			start = jsonl.AppendString(append(start, `"prefix":`...), ids.Prefix)
			for _, pair := range ids.NewIDs {
				_, _ = fmt.Fprintf(buffered, "%s,\"old_id\":%d,\"new_id\":%d}\n", start, pair[0], pair[1]) // Flush returns the error
			}
		}
		return buffered.Flush()
	}, nil)
	if err == nil {
		r.IDFile = place.Path
	}
	return err
}
