package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

const inBucket = "s3://" + testserver.Bucket + "/"

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func noise(size int, seed byte) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func readAll(ctx context.Context, path string) ([]byte, error) {
	file, err := TreeOf(ctx, path).Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(file)
}

// through puts a handler between the product and the store.
func through(t *testing.T, s *testserver.S3, handle func(w http.ResponseWriter, r *http.Request, store http.Handler)) {
	target, err := url.Parse(s.URL)
	must(t, err)
	store := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, store) }))
	t.Cleanup(proxy.Close)
	testserver.UseS3(t, proxy.URL)
}

// A cutting writer drops the connection after some bytes of a body.
type cutting struct {
	http.ResponseWriter
	left int
}

func (c *cutting) Write(p []byte) (int, error) {
	n, err := c.ResponseWriter.Write(p[:min(len(p), c.left)])
	c.left -= n
	if n < len(p) {
		_ = http.NewResponseController(c.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func forced(path string) Place { return Place{Path: path, Options: publish.Options{Force: true}} }

func writeObject(ctx context.Context, place Place, fill func(io.Writer) error) error {
	out, err := NewFile(ctx, place)
	if err != nil {
		return err
	}
	return out.WriteFile(ctx, fill, nil)
}

func writeFiles(ctx context.Context, place Place, names ...string) error {
	out, err := NewDir(ctx, place)
	if err != nil {
		return err
	}
	return out.WriteDir(ctx, func(folder Folder) (err error) {
		for _, name := range names {
			err = errors.Join(err, folder.WriteFile(name, publish.Bytes([]byte(name), nil)))
		}
		return err
	}, nil)
}

func TestS3(t *testing.T) {
	s := testserver.StartS3(t)
	for name, test := range map[string]func(*testing.T, *testserver.S3){
		"a cut download resumes":                     testCutDownload,
		"a download keeps to its version":            testPinnedDownload,
		"a listing takes every page":                 testListing,
		"a failed listing is no empty directory":     testFailedListing,
		"an upload is whole or leaves nothing":       testUpload,
		"an upload replaces only what it saw":        testUploadRace,
		"an upload outlasts a store's quirks":        testUploadQuirks,
		"a directory is whole or marked":             testDirectory,
		"a directory outlives a kill at any point":   testKilledDirectory,
		"a series passes over killed runs":           testKilledInSeries,
		"a verified output is uploaded only if good": testStaged,
		"errors say what is wrong":                   testErrors,
	} {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

func testCutDownload(t *testing.T, s *testserver.S3) {
	data := noise(3<<20+17, 1)
	path := s.Put(t, "cut/a b+c%.rdb", data)
	var requests atomic.Int32
	through(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == http.MethodGet && requests.Add(1) == 2 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		store.ServeHTTP(&cutting{w, 1<<20 + 3}, r)
	})
	got, err := readAll(t.Context(), path)
	must(t, err)
	if !bytes.Equal(got, data) || requests.Load() < 4 {
		t.Fatalf("got %d bytes in %d requests, and they are the same: %v", len(got), requests.Load(), bytes.Equal(got, data))
	}
}

func testPinnedDownload(t *testing.T, s *testserver.S3) {
	const versioned = "versioned"
	must(t, s.MakeBucket(t.Context(), versioned, minio.MakeBucketOptions{}), s.EnableVersioning(t.Context(), versioned))
	for _, bucket := range []string{testserver.Bucket, versioned} {
		path, first := "s3://"+bucket+"/pinned", noise(1<<20, 1)
		must(t, writeObject(t.Context(), forced(path), publish.Bytes(first, nil)))
		file, _, err := fsys.AsInput(TreeOf(t.Context(), path).Open(path))
		must(t, err, writeObject(t.Context(), forced(path), publish.Bytes(noise(1<<20, 2), nil)))
		got := make([]byte, 100)
		_, err = file.ReadAt(got, 600_000)
		if bucket != versioned {
			wantError(t, err, "was replaced")
		} else if err != nil || !bytes.Equal(got, first[600_000:][:100]) {
			t.Errorf("the bytes are not of the first version: %v", err)
		}
		must(t, file.Close())
	}
}

func testListing(t *testing.T, s *testserver.S3) {
	ctx, session := NewSession(t.Context())
	client, err := session.s3()
	must(t, err)
	client.pageSize = 3
	var want []string
	for i := range 7 {
		want = append(want, fmt.Sprintf("%04d é&", i))
		s.Put(t, "many/"+want[i], []byte("x"))
	}
	s.Put(t, "many/sub/x", nil)
	s.Put(t, "many-more", nil)
	entries, err := TreeOf(ctx, inBucket).ReadDir(inBucket + "many")
	must(t, err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if !slices.Equal(got, append(want, "sub")) || !entries[len(want)].IsDir() {
		t.Fatalf("got %d names", len(got))
	}
}

func testFailedListing(t *testing.T, s *testserver.S3) {
	path := s.Put(t, "data/dump.rdb", []byte("old"))
	through(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.URL.Query().Has("list-type") {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		store.ServeHTTP(w, r)
	})
	tree := TreeOf(t.Context(), path)
	_, _ = tree.ReadDir(inBucket + "data/appendonlydir")
	_, err := tree.Open(path)
	wantError(t, err, "400")
}

func testUpload(t *testing.T, s *testserver.S3) {
	const key = "upload/x.rdb"
	path, data := s.Put(t, key, []byte("old")), noise(2*firstPartSize+5, 3)
	wantError(t, writeObject(t.Context(), Place{Path: path}, nil), "--force")
	ctx, interrupt := context.WithCancel(t.Context())
	for _, end := range []func() error{func() error { return io.ErrClosedPipe }, func() error { interrupt(); return nil }} {
		err := writeObject(ctx, forced(path), func(w io.Writer) error {
			_, err := w.Write(data[:firstPartSize+1])
			must(t, err)
			if s.Unfinished(t, key) != 1 {
				t.Error("the upload has not begun")
			}
			return end()
		})
		if err == nil || string(s.Get(t, key)) != "old" || s.Unfinished(t, key) != 0 {
			t.Fatalf("after %v, there are %d unfinished uploads", err, s.Unfinished(t, key))
		}
	}
	for _, size := range []int{0, firstPartSize, len(data)} {
		must(t, writeObject(t.Context(), forced(path), publish.Bytes(data[:size], nil)))
		if !bytes.Equal(s.Get(t, key), data[:size]) {
			t.Errorf("%d bytes were not stored as they are", size)
		}
	}
}

func testUploadRace(t *testing.T, s *testserver.S3) {
	// The rival comes after the last look, so only the condition of the write can see it.
	through(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Header.Get("If-None-Match")+r.Header.Get("If-Match") != "" {
			s.Put(t, strings.TrimPrefix(r.URL.Path, "/"+testserver.Bucket+"/"), []byte("rival"))
		}
		store.ServeHTTP(w, r)
	})
	s.Put(t, "race/forced", []byte("old"))
	for key, size := range map[string]int{"race/small": 10, "race/parts": firstPartSize + 1, "race/forced": 10} {
		wantError(t, writeObject(t.Context(), forced(inBucket+key), publish.Bytes(make([]byte, size), nil)), "was left as it is")
		if string(s.Get(t, key)) != "rival" || s.Unfinished(t, key) != 0 {
			t.Errorf("%s was replaced, or has an unfinished upload", key)
		}
	}
}

func testUploadQuirks(t *testing.T, s *testserver.S3) {
	var lost atomic.Bool
	through(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		switch isLast := r.Header.Get("If-None-Match") != ""; {
		case isLast && strings.HasSuffix(r.URL.Path, "unconditional"):
			w.WriteHeader(http.StatusNotImplemented)
		case isLast && !lost.Swap(true):
			store.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			store.ServeHTTP(w, r)
		}
	})
	for _, key := range []string{"quirks/answer-lost", "quirks/unconditional"} {
		must(t, writeObject(t.Context(), Place{Path: inBucket + key}, publish.Bytes([]byte("new"), nil)))
		if string(s.Get(t, key)) != "new" {
			t.Errorf("%s is not stored", key)
		}
	}
}

func testDirectory(t *testing.T, s *testserver.S3) {
	const dir = inBucket + "dir/"
	wantKeys := func(prefix string, want ...string) {
		t.Helper()
		if got := s.Keys(t, prefix); !slices.Equal(got, want) {
			t.Fatalf("%s holds %q, want %q", prefix, got, want)
		}
	}
	must(t, writeFiles(t.Context(), Place{Path: dir}, "a.1.base.rdb", "a.manifest"))
	wantError(t, writeFiles(t.Context(), Place{Path: dir}), "--force")
	must(t, writeFiles(t.Context(), forced(dir), "a.2.base.rdb", "a.manifest"))
	wantKeys("dir/", "a.2.base.rdb", "a.manifest")
	wantError(t, writeFiles(t.Context(), forced(dir), "a.3.base.rdb", "../x"), "plain file name")
	s.Put(t, "other/notes.txt", nil)
	wantError(t, writeFiles(t.Context(), forced(inBucket+"other")), "something other than")
	must(t, Duplicate(t.Context(), dir, inBucket+"copy"))
	wantKeys("copy/", "a.2.base.rdb", "a.manifest")
	must(t, Remove(t.Context(), inBucket+"copy"))
	wantKeys("copy/")

	through(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".manifest") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		store.ServeHTTP(w, r)
	})
	wantError(t, writeFiles(t.Context(), Place{Path: inBucket + "fresh"}, "a.1.base.rdb", "a.manifest"), "AccessDenied")
	wantKeys("fresh/")
}

func testStaged(t *testing.T, s *testserver.S3) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	for _, verdict := range []error{io.ErrNoProgress, nil} {
		out, err := NewFile(t.Context(), Place{Path: inBucket + "staged/x"})
		must(t, err)
		err = out.WriteFile(t.Context(), publish.Bytes([]byte("new"), nil), func(path string) error {
			if data, err := os.ReadFile(path); err != nil || string(data) != "new" {
				t.Errorf("verifying %q, %v", data, err)
			}
			return verdict
		})
		left, _ := os.ReadDir(temp)
		if stored := s.Keys(t, "staged/") != nil; !errors.Is(err, verdict) || stored != (verdict == nil) || len(left) > 0 {
			t.Fatalf("error %v, stored %v, left %v", err, stored, left)
		}
	}
}

func testErrors(t *testing.T, s *testserver.S3) {
	path := s.Put(t, "errors/x", []byte("x"))
	if _, err := readAll(t.Context(), path+"y"); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
	_, err := readAll(t.Context(), "s3://no-such-bucket/x")
	wantError(t, err, "NoSuchBucket")
	wantError(t, writeObject(t.Context(), Place{Path: "s3://no-such-bucket/x"}, nil), "NoSuchBucket")
	wantError(t, writeObject(t.Context(), forced(inBucket+"errors"), nil), "is a directory")
	wantError(t, writeObject(t.Context(), Place{Path: path, Options: publish.Options{Force: true, Sources: []string{path}}}, nil), "is the source")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	_, err = readAll(t.Context(), path)
	wantError(t, err, "SignatureDoesNotMatch")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	_, err = readAll(t.Context(), path)
	wantError(t, err, "no AWS credentials were found")
}

func TestPartsKeepToTheLimitsOfS3(t *testing.T) {
	if first, last := partSize(0), partSize(mostParts-1); first < 5<<20 || last > 5<<30 || mostParts > 10_000 {
		t.Errorf("parts have from %d to %d bytes", first, last)
	}
}
