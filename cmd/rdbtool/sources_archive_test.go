package main

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// tarOf archives the files of dir under a prefix, and then some empty members.
func tarOf(t *testing.T, dir, prefix string, more ...*tar.Header) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	succeed(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		succeed(t, err, w.WriteHeader(&tar.Header{Name: prefix + name, Size: info.Size(), ModTime: info.ModTime(), Mode: 0o644}))
		_, err = w.Write(readFile(t, filepath.Join(dir, name)))
		return err
	}))
	for _, header := range more {
		succeed(t, w.WriteHeader(header))
	}
	succeed(t, w.Close())
	return out.Bytes()
}

func TestATarArchiveIsASourceOfEveryCommand(t *testing.T) {
	t.Parallel()
	const kind = testserver.Redis74
	s := newStoppedServer(t, kind)
	compressor, err := zstd.NewWriter(nil)
	succeed(t, err)
	for _, archive := range [][]byte{
		tarOf(t, s.log, "./"),
		gzipped(t, tarOf(t, s.dir, "", &tar.Header{Name: "appendonlydir/._appendonly.aof.manifest"})),
		compressor.EncodeAll(tarOf(t, s.dir, "/var/lib/redis/", &tar.Header{Name: "etc/redis.conf"}), nil),
	} {
		path := writeFile(t, scratch(t, "backup"), archive)
		rdbtool(t, "check", path).exits(0)
		rdbtool(t, "inspect", path).exits(0).prints("2,000 keys")
		rdbtool(t, "get", path, "key:1500").exits(0).prints("value-1500")
		rdbtool(t, "diff", path, s.log).exits(0)
		rdbtool(t, "aof", "log", path).exits(0).prints("key:1999")
		rdbtool(t, "aof", "repair", path, "--in-place").exits(0).prints("healthy")
		rdbtool(t, "aof", "rewrite", path, "--in-place").exits(2).says("use -o DEST")
		rdbtool(t, "convert", path, "--to", "rdb", "--force", "-o", path).exits(2).says("is the source")
		rdbtool(t, "salvage", path, "-o", scratch(t, "base.rdb")).exits(1).says("leave out every command", "base.rdb", "unpack")
		repaired, piped := scratch(t, "repaired"), scratch(t, "piped.rdb")
		rdbtool(t, "aof", "repair", path, "--on-damage", "skip", "-o", repaired).exits(0)
		s.wantAll(t, kind, repaired)
		rdbtoolWith(t, bytes.NewReader(archive), "convert", "-", "-o", piped).exits(0)
		s.wantAll(t, kind, piped)

		cut := writeFile(t, scratch(t, "cut"), archive[:len(archive)*2/3])
		for _, command := range [][]string{{"convert"}, {"salvage"}, {"aof", "repair", "--on-damage", "skip"}} {
			rdbtool(t, append(command, cut, "-o", scratch(t, "x.rdb"))...).exits(1)
		}
	}

	whole := tarOf(t, s.dir, "")
	rdbtool(t, "check", writeFile(t, scratch(t, "cut.tar"), whole[:len(whole)-1024])).exits(1).says("cut short")
	path := writeFile(t, scratch(t, "backup.tar"), whole)
	rdbtool(t, "convert", filepath.Join(path, "appendonlydir", filepath.Base(s.last)), "-o", scratch(t, "x.rdb")).exits(1).says("only one file")

	writeFile(t, s.last, append(readFile(t, s.last), tornCommand...))
	succeed(t, os.Remove(filepath.Join(s.log, "appendonly.aof.manifest")))
	path, repaired := writeFile(t, path, tarOf(t, s.dir, "")), scratch(t, "repaired")
	rdbtool(t, "check", path).exits(1).says("no manifest")
	rdbtool(t, "aof", "repair", path, "--in-place").exits(2).says("use -o DEST")
	rdbtool(t, "aof", "repair", path, "-o", repaired).exits(0)
	s.wantAll(t, kind, repaired)
}

func TestNoNameInAnArchiveLeadsOutOfIt(t *testing.T) {
	t.Parallel()
	outside, dir := writeAOF(t, "SET outside 1"), t.TempDir()
	writeFile(t, filepath.Join(dir, "a.manifest"), []byte("file a.1.incr.aof seq 1 type i\n"))
	for _, link := range []byte{tar.TypeSymlink, tar.TypeLink} {
		path := writeFile(t, scratch(t, "x.tar"), tarOf(t, dir, "", &tar.Header{Name: "a.1.incr.aof", Typeflag: link, Linkname: outside}))
		if got := rdbtool(t, "dump", path).exits(1).says("a.1.incr.aof"); got.stdout != "" {
			t.Errorf("read %s", got.stdout)
		}
	}

	writeFile(t, filepath.Join(dir, "b"), readFile(t, writeAOF(t, "SET inside 1")))
	path := writeFile(t, scratch(t, "x.tar"), tarOf(t, dir, "../", &tar.Header{Name: "../a.1.incr.aof", Typeflag: tar.TypeLink, Linkname: "../b"}))
	rdbtool(t, "dump", path).exits(0).prints("inside")
	succeed(t, os.Remove(path))
	wantNothingBeside(t, path)
}
