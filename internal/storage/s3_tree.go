package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"

	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// An object is a key in a bucket.
type object struct{ bucket, key string }

// isS3 also takes "s3:/bucket", which is what cleaning a path makes of the URL.
func isS3(path string) bool {
	return len(path) > 3 && strings.EqualFold(filepath.ToSlash(path[:4]), "s3:/")
}

func objectOf(path string) object {
	bucket, key, _ := strings.Cut(strings.TrimLeft(filepath.ToSlash(path[len("s3:"):]), "/"), "/")
	return object{bucket, key}
}

func (o object) String() string { return "s3://" + o.bucket + "/" + o.key }

// child returns what has a name in the directory o. With no name, that is the prefix of all in it.
func (o object) child(name string) object {
	if o.key != "" && !strings.HasSuffix(o.key, "/") {
		o.key += "/"
	}
	return object{o.bucket, o.key + name}
}

func (c *s3Client) head(ctx context.Context, o object) (*entry, error) {
	info, err := c.StatObject(ctx, o.bucket, o.key, minio.StatObjectOptions{})
	if err != nil {
		return nil, c.explain(err)
	}
	return &entry{name: path.Base(o.key), size: info.Size, modTime: info.LastModified, etag: info.ETag, version: info.VersionID, object: o}, nil
}

// list returns what lies directly in a directory, by name. It stops once it has most entries.
func (c *s3Client) list(ctx context.Context, dir object, most int) (map[string]*entry, error) {
	prefix, entries := dir.child("").key, map[string]*entry{}
	for info := range c.ListObjectsIter(ctx, dir.bucket, minio.ListObjectsOptions{Prefix: prefix, MaxKeys: min(most+1, c.pageSize), FetchOwner: new(bool)}) {
		if info.Err != nil {
			return nil, c.explain(info.Err)
		}
		// A console makes a folder as an object with the name of the prefix itself.
		name, isDir := strings.CutSuffix(strings.TrimPrefix(info.Key, prefix), "/")
		if name == "" || name == "." || name == ".." || isDir && entries[name] != nil {
			continue
		}
		entries[name] = &entry{name: name, size: info.Size, modTime: info.LastModified, isDir: isDir, etag: info.ETag, object: dir.child(name)}
		if len(entries) >= most {
			break
		}
	}
	return entries, ctx.Err() // a cancelled listing just ends
}

func (c *s3Client) listAll(ctx context.Context, dir object) (map[string]*entry, error) {
	entries, err := c.list(ctx, dir, mostMembers+1)
	if len(entries) > mostMembers {
		return nil, fault.Limitf("the limit for a directory is %d objects: name one of them", mostMembers)
	}
	return entries, err
}

// stat returns the object, or else the directory of that name.
func (c *s3Client) stat(ctx context.Context, o object) (*entry, error) {
	missing := error(&s3Error{text: "no such object or prefix", code: minio.NoSuchKey})
	var headErr error
	if o != o.child("") {
		var found *entry
		if found, headErr = c.head(ctx, o); headErr == nil || statusOf(headErr) == 0 || statusOf(headErr) >= 500 {
			return found, headErr
		}
	}
	// The answer to a HEAD has no body, so a listing also says better what is wrong.
	switch some, err := c.list(ctx, o, 1); {
	case errors.Is(err, fs.ErrPermission) && errors.Is(headErr, fs.ErrNotExist):
		return nil, missing
	case err != nil:
		return nil, err
	case len(some) > 0 || o.key == "":
		return &entry{name: path.Base(o.String()), isDir: true, object: o}, nil
	case headErr != nil && !errors.Is(headErr, fs.ErrNotExist):
		return nil, headErr
	}
	return nil, missing
}

// buckets is the tree of S3. It looks at each object and directory once, and reads the versions that it saw.
type buckets struct {
	ctx     context.Context
	session *Session

	mu       sync.Mutex
	seen     map[object]answer[*entry]
	listings map[object]answer[map[string]*entry]
	// failure is kept, since a caller may take a directory that it could not list for an empty one.
	failure error
}

type answer[T any] struct {
	value T
	err   error
}

func newBuckets(ctx context.Context) *buckets {
	return &buckets{ctx: ctx, session: SessionOf(ctx), seen: map[object]answer[*entry]{}, listings: map[object]answer[map[string]*entry]{}}
}

// askOnce needs b.mu.
func askOnce[T any](b *buckets, known map[object]answer[T], o object, ask func(*s3Client, context.Context, object) (T, error)) (none T, _ error) {
	client, err := b.session.s3()
	if err = cmp.Or(err, b.failure); err != nil {
		return none, err
	}
	a, ok := known[o]
	if !ok {
		a.value, a.err = ask(client, b.ctx, o)
		known[o] = a
	}
	if a.err != nil && !errors.Is(a.err, fs.ErrNotExist) && !errors.Is(a.err, fs.ErrPermission) && !fault.IsData(a.err) {
		b.failure = a.err
	}
	return a.value, a.err
}

func (b *buckets) find(name string) (*entry, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	o := objectOf(name)
	parent, base := path.Split(o.key)
	if strings.HasSuffix(base, aofname.Manifest) { // Only a listing shows which files belong to it.
		if _, err := askOnce(b, b.listings, object{o.bucket, parent}, (*s3Client).listFinished); errors.Is(err, errUnfinished) {
			return nil, &fs.PathError{Op: "open", Path: o.String(), Err: err}
		}
	}
	siblings := b.listings[object{o.bucket, parent}].value
	found, err := siblings[base], b.failure
	switch {
	case o.bucket == "":
		err = errors.New("give s3://BUCKET/KEY")
	case siblings == nil || base == "":
		found, err = askOnce(b, b.seen, o, (*s3Client).stat)
	case found == nil && err == nil:
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: o.String(), Err: err}
	}
	return found, nil
}

func (b *buckets) Stat(name string) (fs.FileInfo, error) {
	if !isS3(name) { // as above a bucket
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	found, err := b.find(name)
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (b *buckets) ReadDir(name string) (list []fs.DirEntry, err error) {
	if info, err := b.Stat(name); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, &fs.PathError{Op: "list", Path: name, Err: fs.ErrInvalid}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	dir := objectOf(name).child("")
	entries, err := askOnce(b, b.listings, dir, (*s3Client).listFinished)
	if err != nil {
		return nil, &fs.PathError{Op: "list", Path: dir.String(), Err: err}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		list = append(list, fs.FileInfoToDirEntry(entries[name]))
	}
	return list, nil
}

func (b *buckets) Open(name string) (fs.File, error) {
	info, err := b.Stat(name)
	if err != nil {
		return nil, err
	}
	client, err := b.session.s3()
	if err != nil {
		return nil, err
	}
	return client.open(b.ctx, info.(*entry)), nil
}

// open reads the version of an object that e describes.
func (c *s3Client) open(ctx context.Context, e *entry) *download {
	seen := new(*e) // a copy, since reading fills in the version
	return newDownload(ctx, e.object.String(), seen, func(ctx context.Context, offset int64) (io.ReadCloser, error) {
		body, err := c.get(ctx, e.object, seen, offset, "")
		// Asking for a version takes a right of its own, so that waits until the object has been replaced.
		if errors.Is(err, errChanged) && seen.version != "" {
			if body, err := c.get(ctx, e.object, seen, offset, seen.version); err == nil {
				return body, nil
			}
		}
		return body, err
	})
}

func (c *s3Client) get(ctx context.Context, o object, seen *entry, offset int64, version string) (io.ReadCloser, error) {
	options := minio.GetObjectOptions{VersionID: version}
	options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	if err := options.SetMatchETag(seen.etag); err != nil {
		return nil, err
	}
	body, info, header, err := c.GetObject(ctx, o.bucket, o.key, options)
	switch err = c.explain(err); {
	case statusOf(err) == http.StatusPreconditionFailed || errors.Is(err, fs.ErrNotExist):
		return nil, errChanged
	case err != nil:
		return nil, err
	case info.ETag != seen.etag:
		err = errChanged
	}
	if err = cmp.Or(err, checkRange(header.Get("Content-Range"), offset, seen.size)); err != nil {
		return nil, errors.Join(err, body.Close())
	}
	seen.version = cmp.Or(seen.version, info.VersionID) // which a listing does not give
	return body, nil
}
