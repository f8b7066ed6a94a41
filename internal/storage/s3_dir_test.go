package storage

import (
	"io/fs"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

type files map[string]string

func (f files) writeTo(t *testing.T, dir string) error {
	out, err := NewDir(t.Context(), forced(dir))
	if err != nil {
		return err
	}
	return out.WriteDir(t.Context(), func(folder Folder) error {
		for name, text := range f {
			must(t, folder.WriteFile(name, publish.Bytes([]byte(text), nil)))
		}
		return nil
	}, nil)
}

// filesIn starts with the manifest, as a reader does that is given its name.
func filesIn(t *testing.T, dir string) files {
	tree, found := TreeOf(t.Context(), dir), files{}
	read := func(name string) {
		text, err := fs.ReadFile(tree, fsys.Join(dir, name))
		must(t, err)
		found[name] = string(text)
	}
	read("a.manifest")
	entries, err := tree.ReadDir(dir)
	must(t, err)
	for _, e := range entries {
		if e.Name() != "a.manifest" {
			read(e.Name())
		}
	}
	return found
}

// writesLeft has the store take only so many more requests that change it, which is what it sees of a kill.
func writesLeft(t *testing.T, s *testserver.S3) *atomic.Int32 {
	left := new(atomic.Int32)
	through(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead && left.Add(-1) < 0 {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		store.ServeHTTP(w, r)
	})
	return left
}

func testKilledDirectory(t *testing.T, s *testserver.S3) {
	const dir = inBucket + "killed/"
	old := files{"a.1.base.rdb": "old base", "a.manifest": "old manifest"}
	fresh := files{"a.2.base.rdb": "new base", "a.manifest": "new manifest"}
	left := writesLeft(t, s)
	for writes, isDone := int32(0), false; !isDone; writes++ {
		left.Store(math.MaxInt32)
		must(t, old.writeTo(t, dir))
		if keys := s.Keys(t, "killed/"); !slices.Equal(keys, slices.Sorted(maps.Keys(old))) {
			t.Fatalf("the run after a kill leaves %q", keys)
		}
		for range 2 { // The second run meets what the first has left.
			left.Store(writes)
			err := fresh.writeTo(t, dir)
			if got := filesIn(t, dir); !maps.Equal(got, fresh) && (err == nil || !maps.Equal(got, old)) {
				t.Fatalf("after %d writes and %v, the directory has %v", writes, err, got)
			}
			if isDone = err == nil && left.Load() >= 0; isDone && writes < 8 {
				t.Fatalf("%d writes cannot have been all", writes)
			} else if writes > 5 {
				break
			}
		}
	}
}

func testKilledInSeries(t *testing.T, s *testserver.S3) {
	const pattern = inBucket + "series/c-{time}"
	series, err := ParseSeries(pattern)
	must(t, err)
	now, left, backup := time.Now(), writesLeft(t, s), files{"a.1.base.rdb": "base", "a.manifest": "manifest"}
	good := series.At(now.Add(-time.Minute))
	left.Store(math.MaxInt32)
	must(t, backup.writeTo(t, good))
	left.Store(2)
	wantError(t, backup.writeTo(t, series.At(now)), "AccessDenied")
	if newest, err := Newest(TreeOf(t.Context(), pattern), pattern); err != nil || newest != good {
		t.Errorf("the newest is %q, %v", newest, err)
	}
	_, err = TreeOf(t.Context(), pattern).ReadDir(series.At(now))
	wantError(t, err, "has not finished")
	left.Store(math.MaxInt32)
	must(t, backup.writeTo(t, series.At(now.AddDate(1, 0, 0))))
	_, err = Newest(TreeOf(t.Context(), pattern), pattern)
	wantError(t, err, "dated in the future")

	yesterday := objectOf(series.At(now.AddDate(0, 0, -1))).key
	stays := map[string]int{yesterday: 0, yesterday + "/shard-1.rdb": 0, yesterday + ".rdb": 1, "other/" + yesterday: 1, objectOf(good).key + "/running": 1}
	for key := range stays {
		_, err := s.NewMultipartUpload(t.Context(), testserver.Bucket, key, minio.PutObjectOptions{})
		must(t, err)
	}
	series.AbortUploads(t.Context(), now)
	for key, want := range stays {
		if got := s.Unfinished(t, key); got != want {
			t.Errorf("%s has %d unfinished uploads, want %d", key, got, want)
		}
	}
}
