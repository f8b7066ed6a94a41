package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
)

// An s3Output is an object, or a prefix with the files of a directory.
type s3Output struct {
	client *s3Client
	object
	isDir bool
	// old is what is to be replaced: the object under the name "", or the files of the directory.
	old    map[string]*entry
	spares []string // that earlier runs have left
}

func (o *s3Output) refuse(format string, args ...any) error {
	return &publish.RefusedError{Path: o.String(), Reason: fmt.Sprintf(format, args...)}
}

func newS3Output(ctx context.Context, place Place, isDir bool) (o *s3Output, err error) {
	o = &s3Output{object: objectOf(place.Path), isDir: isDir}
	if o.key = strings.TrimSuffix(o.key, "/"); o.bucket == "" || o.key == "" {
		return nil, o.refuse("names no object; give s3://BUCKET/KEY")
	}
	if !fs.ValidPath(o.key) {
		return nil, o.refuse("has an empty name, . or .. in its key")
	}
	if o.client, err = SessionOf(ctx).s3(); err != nil {
		return nil, err
	}
	if err := o.checkApartFrom(place.Sources); err != nil {
		return nil, err
	}
	o.old, err = o.look(ctx)
	o.spares = takeSpares(o.old)
	if err != nil || len(o.old) == 0 {
		return o, err
	}
	names := slices.DeleteFunc(slices.Collect(maps.Keys(o.old)), func(name string) bool { return name == unfinishedName })
	isOwnKind := place.Replaces != nil && !slices.ContainsFunc(names, func(name string) bool { return !place.Replaces(name) })
	hasDir := slices.ContainsFunc(names, func(name string) bool { return o.old[name].isDir })
	switch {
	case isDir && (hasDir || !isOwnKind && !aofname.AreOneAOF(names, o.old[unfinishedName] != nil)):
		return nil, o.refuse("is a directory that holds something other than one AOF, which --force does not replace; choose a new name")
	case !place.Force:
		return nil, o.refuse("exists; choose another name, or replace it with --force")
	}
	return o, nil
}

func (o *s3Output) checkApartFrom(sources []string) error {
	within := func(inner, dir object) bool { return strings.HasPrefix(inner.String(), dir.child("").String()) }
	for _, name := range sources {
		if !isS3(name) {
			continue
		}
		switch source := objectOf(name); {
		case source.child("") == o.child(""):
			return o.refuse("is the source %q; choose another name", name)
		case within(source, o.object):
			return o.refuse("holds the source %q; choose another name", name)
		case within(o.object, source), aofname.Prefix(source.key) != source.key && within(o.object, objectOf(fsys.Dir(name))):
			return o.refuse("lies inside the source's directory; choose a place outside it")
		}
	}
	return nil
}

// look returns what has the output's name now.
func (o *s3Output) look(ctx context.Context) (map[string]*entry, error) {
	found, err := o.client.stat(ctx, o.object)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, &fs.PathError{Op: "check", Path: o.String(), Err: err}
	case found.isDir && !o.isDir:
		return nil, o.refuse("is a directory, but the output is one file")
	case !found.isDir && o.isDir:
		return nil, o.refuse("is an object, but the output is a directory")
	case o.isDir:
		return o.client.listAll(ctx, o.object)
	}
	return map[string]*entry{"": found}, nil
}

// write publishes the files that fill adds, or for an object the one with no name.
func (o *s3Output) write(ctx context.Context, fill func(Folder) error) (err error) {
	filling, stop := context.WithCancel(ctx)
	defer stop()
	t := newTransfer(filling, o.client)
	defer func() { err = errors.Join(err, t.abort()) }()
	err = fill(func(name string, fill func(io.Writer) error) error {
		target := o.object
		if o.isDir {
			target = o.child(name)
			if !fs.ValidPath(name) || path.Base(name) != name {
				return &publish.RefusedError{Path: name, Reason: "is not a plain file name"}
			}
		}
		u := t.add(target)
		if err := fill(u); err != nil {
			return err
		}
		return u.end()
	})
	if err != nil {
		stop()
	}
	if err := cmp.Or(err, t.parts.Wait(), ctx.Err()); err != nil {
		return err
	}
	if o.isDir {
		err = o.completeDir(ctx, t)
	} else if err = o.checkUnchanged(ctx); err == nil {
		err = t.uploads[0].complete(context.WithoutCancel(ctx), o.old[""]) // An interrupt would leave the result unknown.
	}
	if errors.Is(err, errTaken) {
		return o.refuse("appeared or changed while the output was being written, and was left as it is")
	}
	for i := 0; i < len(t.uploads) && err == nil; i++ {
		// Any other upload to this key is of a killed run, or of one that can no longer succeed.
		u := t.uploads[i]
		o.client.abortAbandoned(ctx, u.object, func(key string) bool { return key == u.key })
	}
	if o.isDir && err == nil && len(o.old) > 0 {
		o.client.abortUnder(ctx, o.child(sparePrefix), func(string) bool { return true })
	}
	return err
}

// checkUnchanged is needed since not every store heeds the condition of a write.
func (o *s3Output) checkUnchanged(ctx context.Context) error {
	now, err := o.look(ctx)
	takeSpares(now)
	if err == nil && !maps.EqualFunc(o.old, now, func(a, b *entry) bool { return a.etag == b.etag }) {
		return errTaken
	}
	return err
}

func (c *s3Client) remove(ctx context.Context, o object) error {
	if err := c.explain(c.RemoveObject(ctx, o.bucket, o.key, minio.RemoveObjectOptions{})); err != nil {
		return &fs.PathError{Op: "remove", Path: o.String(), Err: err}
	}
	return nil
}

func removeFromS3(ctx context.Context, o object) error {
	client, err := SessionOf(ctx).s3()
	if err != nil {
		return err
	}
	found, err := client.stat(ctx, o)
	if err != nil {
		return &fs.PathError{Op: "remove", Path: o.String(), Err: err}
	}
	if !found.isDir {
		return client.remove(ctx, o)
	}
	return client.removeDir(ctx, o)
}

// copyOf writes what lies at path in a tree, byte for byte.
func (o *s3Output) copyOf(ctx context.Context, tree fsys.Tree, from string) error {
	return o.write(ctx, func(add Folder) error {
		if !o.isDir {
			return add("", publish.CopyOf(tree, from))
		}
		entries, err := tree.ReadDir(from)
		// A manifest goes last, for readers that do not know the mark.
		manifests := aofname.Manifests(entries)
		for _, isManifest := range []bool{false, true} {
			for _, e := range entries {
				if err == nil && !e.IsDir() && slices.Contains(manifests, e.Name()) == isManifest {
					err = add(e.Name(), publish.CopyOf(tree, fsys.Join(from, e.Name())))
				}
			}
		}
		return err
	})
}

var errUploaded = errors.New("the local copy has been uploaded")

// staged is for an output that is verified, which needs it on the disk: write fills a private one in
// the temporary directory, whose verification ends in the upload, so that it never gets a name there.
func (o *s3Output) staged(ctx context.Context, verify publish.Verify, write func(*publish.Output, publish.Verify) error) error {
	local, err := publish.New(filepath.Join(os.TempDir(), "rdbtool-"+rand.Text()), publish.Options{})
	if err != nil {
		return fmt.Errorf("make a temporary file (TMPDIR chooses where): %w", err)
	}
	err = write(local, func(path string) error {
		if err := verify(path); err != nil {
			return err
		}
		return cmp.Or(o.copyOf(ctx, fsys.Disk{}, path), errUploaded)
	})
	if errors.Is(err, errUploaded) {
		return nil
	}
	return err
}
