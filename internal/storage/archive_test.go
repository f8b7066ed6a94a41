package storage

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

func TestAVeryDeepNameIsRefusedAtOnce(t *testing.T) {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	must(t, w.WriteHeader(&tar.Header{Name: strings.Repeat("a/", 500_000) + "x"}), w.Close())
	_, err := ReadArchive(t.Context(), "x.tar", io.NewSectionReader(bytes.NewReader(data.Bytes()), 0, int64(data.Len())))
	wantError(t, err, "the limit for a tar archive")
}

// FuzzArchive takes the names apart from the bytes, since a mutated header seldom keeps its checksum.
func FuzzArchive(f *testing.F) {
	f.Add("data/dump.rdb", "data/a.aof", "data/dump.rdb", byte(tar.TypeLink), []byte{})
	f.Add("../../x.rdb", "/etc/y.rdb", "../../../etc/passwd", byte(tar.TypeSymlink), []byte("junk"))
	f.Add("a/b.rdb", "a", ".", byte(tar.TypeReg), make([]byte, 1024))
	f.Add("a", "a/"+strings.Repeat("n", 200), "a", byte(tar.TypeLink), make([]byte, 512))
	f.Fuzz(func(t *testing.T, first, second, target string, kind byte, rest []byte) {
		var data bytes.Buffer
		w := tar.NewWriter(&data)
		if w.WriteHeader(&tar.Header{Name: first, Size: 5}) == nil {
			_, _ = w.Write([]byte("first"))
		}
		_ = w.WriteHeader(&tar.Header{Name: second, Linkname: target, Typeflag: kind}) // it refuses some
		_ = w.Flush()
		if len(rest) == 0 {
			_ = w.Close()
		}
		data.Write(rest)

		root := filepath.Join("dir", "x.tar")
		a, err := ReadArchive(t.Context(), root, io.NewSectionReader(bytes.NewReader(data.Bytes()), 0, int64(data.Len())))
		if err != nil {
			if !fault.IsData(err) {
				t.Fatalf("%v is not about the data", err)
			}
			return
		}
		wantInside := func(path string) {
			if inner, err := filepath.Rel(root, path); err != nil || !filepath.IsLocal(inner) {
				t.Fatalf("%q lies outside the archive", path)
			}
		}
		wantInside(a.Start(func(name string) bool { return strings.HasSuffix(name, ".rdb") }))
		var walk func(dir string)
		walk = func(dir string) {
			entries, err := a.ReadDir(dir)
			must(t, err)
			for _, e := range entries {
				path := fsys.Join(dir, e.Name())
				wantInside(path)
				if e.IsDir() {
					walk(path)
				} else if content, err := fs.ReadFile(a, path); err == nil && !bytes.Contains(data.Bytes(), content) {
					t.Fatalf("%q holds bytes from elsewhere", path)
				}
			}
		}
		walk(root)
	})
}
