package storage

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

const (
	// S3 takes 10,000 parts of 5 MiB to 5 GiB. The size of an output is not known beforehand,
	// so its parts double after each thousand: the last have 4 GiB, and all together 7.8 TiB.
	firstPartSize, partsPerSize, mostParts = 8 << 20, 1000, 10_000
	partsAtOnce                            = 4
	// runField is metadata by which a run knows its own object when the answer to its last request was lost.
	runField = "Rdbtool-Run"
)

func partSize(sent int) int64 { return firstPartSize << (sent / partsPerSize) }

// A transfer is the uploads of one output. None of them shows before it is completed.
type transfer struct {
	*s3Client
	ctx     context.Context // which the failure of a part cancels
	parts   *errgroup.Group
	run     string
	mu      sync.Mutex
	uploads []*upload
	// free has the buffers of parts that have been sent. On a busy machine, garbage of that size outruns the collector.
	free chan []byte
}

func newTransfer(ctx context.Context, client *s3Client) *transfer {
	t := &transfer{s3Client: client, run: rand.Text(), free: make(chan []byte, partsAtOnce+1)}
	t.parts, t.ctx = errgroup.WithContext(ctx)
	t.parts.SetLimit(partsAtOnce)
	return t
}

func (t *transfer) options() minio.PutObjectOptions {
	return minio.PutObjectOptions{UserMetadata: map[string]string{runField: t.run}, DisableContentSha256: true}
}

func (t *transfer) newBuffer(size int64) []byte {
	select {
	case buffer := <-t.free:
		if int64(cap(buffer)) >= size {
			return buffer[:0]
		}
	default:
	}
	return make([]byte, 0, size)
}

func (t *transfer) add(o object) *upload {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := &upload{transfer: t, object: o}
	t.uploads = append(t.uploads, u)
	return u
}

// abort removes the parts of each upload that was not completed, also after an interrupt.
func (t *transfer) abort() (err error) {
	for _, u := range t.uploads {
		if u.id == "" {
			continue
		}
		failure := t.explain(t.AbortMultipartUpload(context.WithoutCancel(t.ctx), u.bucket, u.key, u.id))
		if failure != nil && statusOf(failure) != http.StatusNotFound {
			err = errors.Join(err, fmt.Errorf("the parts of the unfinished upload to %q are still in the bucket: %w", u.object, failure))
		}
	}
	return err
}

// An upload is one object. If it fits in one part, all of it waits in buffer.
type upload struct {
	*transfer
	object
	buffer []byte
	id     string // of a multipart upload that has not been completed
	sent   []*minio.CompletePart
}

func (u *upload) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing %q: %w", u.object, u.explain(err))
}

func (u *upload) Write(p []byte) (n int, err error) {
	for n < len(p) && u.ctx.Err() == nil {
		size := partSize(len(u.sent))
		if int64(len(u.buffer)) == size {
			if err := u.sendPart(); err != nil {
				return n, err
			}
			u.buffer = u.newBuffer(partSize(len(u.sent)))
			continue
		}
		fits := int(min(int64(len(p)-n), size-int64(len(u.buffer))))
		u.buffer, n = append(u.buffer, p[n:n+fits]...), n+fits
	}
	return n, context.Cause(u.ctx)
}

// end sends the last part, if there are several.
func (u *upload) end() error {
	if u.id == "" {
		return nil
	}
	return u.sendPart()
}

func (u *upload) sendPart() (err error) {
	if len(u.sent) == mostParts {
		return u.failed(errors.New("it is larger than the limit of 7.8 TiB"))
	}
	if u.id == "" {
		// An interrupt must not lose the ID of an upload that has begun.
		if u.id, err = u.NewMultipartUpload(context.WithoutCancel(u.ctx), u.bucket, u.key, u.options()); err != nil {
			return u.failed(err)
		}
	}
	data, part := u.buffer, &minio.CompletePart{PartNumber: len(u.sent) + 1}
	u.buffer, u.sent = nil, append(u.sent, part)
	u.parts.Go(func() error {
		stored, err := u.PutObjectPart(u.ctx, u.bucket, u.key, u.id, part.PartNumber, bytes.NewReader(data), int64(len(data)),
			minio.PutObjectPartOptions{Md5Base64: contentMD5(data), DisableContentSha256: true})
		if err != nil {
			return u.failed(err)
		}
		part.ETag = stored.ETag
		select {
		case u.free <- data:
		default:
		}
		return nil
	})
	return nil
}

// contentMD5 has the store refuse bytes that changed on the way.
func contentMD5(data []byte) string {
	sum := md5.Sum(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}

var errTaken = errors.New("another has written to that name")

// complete makes the object appear in the place of old, or of nothing if that is nil. It fails with errTaken if that is not what is there.
func (u *upload) complete(ctx context.Context, old *entry) error {
	options := u.options()
	if old == nil {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(old.etag)
	}
	err := u.put(ctx, options)
	if statusOf(u.explain(err)) == http.StatusNotImplemented { // the store has no conditional writes
		err = u.put(ctx, u.options())
	}
	if err != nil {
		if now, headErr := u.StatObject(ctx, u.bucket, u.key, minio.StatObjectOptions{}); headErr == nil && now.UserMetadata[runField] == u.run {
			err = nil
		}
	}
	switch status := statusOf(u.explain(err)); {
	case err == nil:
		u.id = ""
	case status == http.StatusPreconditionFailed || status == http.StatusConflict:
		return errTaken
	}
	return u.failed(err)
}

func (u *upload) put(ctx context.Context, options minio.PutObjectOptions) error {
	if u.id == "" {
		_, err := u.PutObject(ctx, u.bucket, u.key, bytes.NewReader(u.buffer), int64(len(u.buffer)), contentMD5(u.buffer), "", options)
		return err
	}
	parts := make([]minio.CompletePart, len(u.sent))
	for i, part := range u.sent {
		parts[i] = *part
	}
	options.UserMetadata = nil // it went with the first request
	_, err := u.CompleteMultipartUpload(ctx, u.bucket, u.key, u.id, parts, options)
	return err
}

// abortAbandoned removes the unfinished uploads under a prefix whose keys match, and returns how many it saw. Failing to is no reason to stop.
func (c *s3Client) abortAbandoned(ctx context.Context, prefix object, match func(key string) bool) (seen int) {
	for found := range c.ListIncompleteUploads(ctx, prefix.bucket, prefix.key, true) {
		if found.Err != nil {
			continue
		}
		seen++
		if match(found.Key) {
			_ = c.AbortMultipartUpload(ctx, prefix.bucket, found.Key, found.UploadID)
		}
	}
	return seen
}

// abortUnder is abortAbandoned for all keys with a prefix, of which match gets the rest.
func (c *s3Client) abortUnder(ctx context.Context, prefix object, match func(rest string) bool) {
	matchKey := func(key string) bool {
		rest, isUnder := strings.CutPrefix(key, prefix.key)
		return isUnder && match(rest)
	}
	if c.abortAbandoned(ctx, prefix, matchKey) == 0 && prefix.key != "" { // MinIO lists them only for a key or a bucket.
		c.abortAbandoned(ctx, object{prefix.bucket, ""}, matchKey)
	}
}
