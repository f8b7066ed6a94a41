package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// No store changes several objects in one step. So while the files of a directory are put in place or removed, a mark lies
// among them, and readers take none of them. If the mark names a spare, which is a copy of the old files, they read that.
const (
	unfinishedName = ".rdbtool-unfinished"
	sparePrefix    = ".rdbtool-previous-"
)

var errUnfinished = fault.Data(errors.New("a run that was writing or removing this directory has not finished, so its files may not belong together (" + unfinishedName + " is there)"))

// takeSpares removes the spares from a listing, and returns their names.
func takeSpares(entries map[string]*entry) (spares []string) {
	for name, e := range entries {
		if e.isDir && strings.HasPrefix(name, sparePrefix) {
			spares = append(spares, name)
			delete(entries, name)
		}
	}
	return spares
}

// spareOf returns the name of the spare that a mark stands for, if it has one.
func (c *s3Client) spareOf(ctx context.Context, mark *entry) (string, error) {
	file := c.open(ctx, mark)
	text, err := io.ReadAll(io.LimitReader(file, 1024))
	if _, spare, _ := strings.Cut(string(text), " "); err == nil && strings.HasPrefix(spare, sparePrefix) {
		return spare, file.Close()
	}
	return "", errors.Join(err, file.Close())
}

// listFinished returns the files of the last run that finished a directory.
func (c *s3Client) listFinished(ctx context.Context, dir object) (map[string]*entry, error) {
	entries, err := c.listAll(ctx, dir)
	spares, mark := takeSpares(entries), entries[unfinishedName]
	if err != nil || mark == nil {
		return entries, err
	}
	switch spare, err := c.spareOf(ctx, mark); {
	case err != nil:
		return nil, err
	case slices.Contains(spares, spare):
		return c.listAll(ctx, dir.child(spare))
	}
	return entries, errUnfinished
}

// makeSpare copies the old files, unless an earlier run that did not finish has changed them. It returns the name of their copy.
func (o *s3Output) makeSpare(ctx context.Context, spare string) (string, error) {
	if mark := o.old[unfinishedName]; mark != nil {
		return o.client.spareOf(ctx, mark)
	}
	if len(o.old) == 0 {
		return "", nil
	}
	for name, e := range o.old {
		if err := o.client.copy(ctx, e, o.child(spare).child(name)); err != nil {
			return "", fmt.Errorf("copying the old files of %q before replacing them: %w", o.object, err)
		}
	}
	return spare, nil
}

func (c *s3Client) copy(ctx context.Context, from *entry, to object) (err error) {
	t, file := newTransfer(ctx, c), c.open(ctx, from)
	defer func() { err = errors.Join(err, file.Close(), t.abort()) }()
	u := t.add(to)
	if _, err = io.Copy(u, file); err == nil {
		err = u.end()
	}
	if err := cmp.Or(err, t.parts.Wait()); err != nil {
		return err
	}
	return u.complete(ctx, nil)
}

// completeDir makes the files appear.
func (o *s3Output) completeDir(ctx context.Context, t *transfer) error {
	ownSpare := sparePrefix + t.run
	spare, err := o.makeSpare(ctx, ownSpare)
	if err == nil {
		err = o.checkUnchanged(ctx)
	}
	// From here on, an interrupt would do more harm than going on.
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		return errors.Join(err, o.client.removeSpares(ctx, o.object, ownSpare))
	}
	mark := &upload{transfer: t, object: o.child(unfinishedName), buffer: []byte(t.run + " " + spare)}
	if err := mark.complete(ctx, o.old[unfinishedName]); err != nil {
		return err // and the spare stays, since the mark may have arrived
	}
	var done []string
	obsolete := maps.Clone(o.old)
	for _, u := range t.uploads {
		name := path.Base(u.key)
		delete(obsolete, name)
		switch err := u.complete(ctx, o.old[name]); {
		case err != nil && len(o.old) == 0:
			return errors.Join(err, o.client.removeFiles(ctx, o.object, done))
		case err != nil:
			return fmt.Errorf("%q was not replaced, and is marked as unfinished; run the command again: %s", o.object, err.Error())
		}
		done = append(done, name)
	}
	if err := o.client.removeFiles(ctx, o.object, slices.Collect(maps.Keys(obsolete))); err != nil {
		return err
	}
	return o.client.removeSpares(ctx, o.object, append(o.spares, ownSpare)...)
}

// removeFiles removes files of a directory, and last its mark as unfinished.
func (c *s3Client) removeFiles(ctx context.Context, dir object, names []string) error {
	for _, name := range append(slices.DeleteFunc(names, func(name string) bool { return name == unfinishedName }), unfinishedName) {
		if err := c.remove(ctx, dir.child(name)); err != nil {
			return err
		}
	}
	return nil
}

func (c *s3Client) removeSpares(ctx context.Context, dir object, spares ...string) error {
	for _, spare := range spares {
		files, err := c.listAll(ctx, dir.child(spare))
		if err != nil {
			return err
		}
		for _, e := range files {
			if err := c.remove(ctx, e.object); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *s3Client) removeDir(ctx context.Context, dir object) error {
	files, err := c.listAll(ctx, dir)
	if err != nil {
		return err
	}
	spares := takeSpares(files)
	mark := newTransfer(ctx, c).add(dir.child(unfinishedName))
	if err := mark.complete(ctx, files[unfinishedName]); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := c.removeSpares(ctx, dir, spares...); err != nil {
		return err
	}
	return c.removeFiles(ctx, dir, slices.Collect(maps.Keys(files)))
}
