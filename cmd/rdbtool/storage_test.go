//go:build unix

package main

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

const inBucket = "s3://" + testserver.Bucket + "/"

// putAll copies a directory to a prefix, and returns its URL.
func putAll(t *testing.T, s3 *testserver.S3, dir, prefix string) string {
	succeed(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			s3.Put(t, prefix+"/"+name, readFile(t, filepath.Join(dir, name)))
		}
		return err
	}))
	return inBucket + prefix
}

// fetched copies an object, or all under a prefix, to the disk.
func fetched(t *testing.T, s3 *testserver.S3, key string) string {
	path := scratch(t, filepath.Base(key))
	for _, rest := range s3.Keys(t, key) {
		succeed(t, os.MkdirAll(filepath.Dir(path+rest), 0o700))
		writeFile(t, path+rest, s3.Get(t, key+rest))
	}
	return path
}

func TestBuckets(t *testing.T) {
	s3 := testserver.StartS3(t)
	for name, test := range map[string]func(*testing.T, *testserver.S3){
		"are sources of every command":     testBucketSources,
		"are outputs of every command":     testBucketOutputs,
		"need no local copy of an RDB":     testBucketStreams,
		"keep the old object after a kill": testKilledUpload,
		"keep a series":                    func(t *testing.T, s3 *testserver.S3) { testRetention(t, shelfInBucket(t, s3, "series")) },
		"keep a series of a cluster":       func(t *testing.T, s3 *testserver.S3) { testClusterRetention(t, shelfInBucket(t, s3, "cluster")) },
		"serve the unattended recipes":     testUnattendedRecipes,
		"give links that stay secret":      testSignedLinks,
	} {
		t.Run(name, func(t *testing.T) { test(t, s3) })
	}
}

func testBucketSources(t *testing.T, s3 *testserver.S3) {
	const kind = testserver.Redis74
	s := newStoppedServer(t, kind)
	data := putAll(t, s3, s.dir, "sources/data")
	archive := s3.Put(t, "sources/data.tar", tarOf(t, s.dir, "data/"))
	for _, path := range []string{data, data + "/appendonlydir/", data + "/appendonlydir/appendonly.aof.manifest", archive, archive + "/data/appendonlydir"} {
		rdbtool(t, "check", path).exits(0).prints("s3://")
		rdbtool(t, "inspect", path).exits(0).prints("2,000 keys")
		rdbtool(t, "get", path, "key:1500").exits(0).prints("value-1500")
		rdbtool(t, "diff", path, s.log).exits(0)
		rdbtool(t, "aof", "log", path).exits(0).prints("key:1999")
		rdbtool(t, "aof", "repair", path).exits(0).prints("healthy")
		rdbtool(t, "aof", "repair", path, "--in-place").exits(2).says("use -o DEST")
	}
	out := scratch(t, "x.rdb")
	rdbtool(t, "convert", data, "-o", out).exits(0)
	s.wantAll(t, kind, out)
	if info, err := os.Stat(out); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the output is not private: %v, %v", info.Mode(), err)
	}
	rdbtool(t, "convert", inBucket+"sources/"+s3.Keys(t, "sources/")[1], "-o", scratch(t, "x.rdb")).exits(1).says("only one file", `"s3://`)
	rdbtool(t, "convert", data, "-o", data+"/appendonlydir/x.rdb").exits(2).says("inside the source")
	rdbtool(t, "check", data+"/nothing.rdb").exits(2).says(data+"/nothing.rdb", "no such object")
}

func testBucketOutputs(t *testing.T, s3 *testserver.S3) {
	const kind, dir = testserver.Redis74, inBucket + "outputs/"
	s := newStoppedServer(t, kind)
	for name, command := range map[string][]string{
		"a.rdb": {"convert"}, "b.aof": {"aof", "rewrite"}, "converted": {"convert"}, "repaired": {"aof", "repair"},
	} {
		command = append(command, s.log, "-o", dir+name)
		rdbtool(t, command...).exits(0)
		s.wantAll(t, kind, fetched(t, s3, "outputs/"+name))
		rdbtool(t, command...).exits(2).says("--force")
		rdbtool(t, append(command, "--force")...).exits(0)
	}
	rdbtool(t, "salvage", dir+"a.rdb", "-o", dir+"salvaged.rdb").exits(0)
	s.wantAll(t, kind, fetched(t, s3, "outputs/salvaged.rdb"))
	rdbtool(t, "dump", dir+"a.rdb", "-o", dir+"keys.jsonl.zst").exits(0)
	rdbtool(t, "diff", dir+"keys.jsonl.zst", s.log).exits(0)
	rdbtool(t, "split", dir+"a.rdb", "--shards", "1", "-o", dir+"split").exits(0)
	s.wantAll(t, kind, filepath.Join(fetched(t, s3, "outputs/split"), "shard-1.rdb"))

	flushed := s3.Put(t, "outputs/flushed.aof", readFile(t, writeAOF(t, "SET a old", "SET b old", "FLUSHALL", "SET b new")))
	rdbtool(t, "aof", "repair", flushed, "--undo-flush", "--on-conflict", "new", "-o", dir+"rescued.rdb").exits(0).prints(dir + "rescued.rdb.conflicts.rdb")
	rdbtool(t, "get", dir+"rescued.rdb", "a").exits(0).prints("old")
	rdbtool(t, "get", dir+"rescued.rdb.conflicts.rdb", "b").exits(0).prints("old")
}

func testBucketStreams(t *testing.T, s3 *testserver.S3) {
	server := startEmpty(t, syncAtOnce)
	server.Do("SET", "k", "v")
	temp := os.TempDir()
	t.Setenv("TMPDIR", scratch(t, "missing"))
	rdbtool(t, "backup", urlOf(server), "-o", inBucket+"streams/a.rdb.zst").exits(0).says("verified")
	rdbtool(t, "convert", inBucket+"streams/a.rdb.zst", "-o", inBucket+"streams/b.rdb").exits(0)
	t.Setenv("TMPDIR", temp)
	wantBackedUp(t, server.State(), server.Kind, fetched(t, s3, "streams/b.rdb"))
}

func testKilledUpload(t *testing.T, s3 *testserver.S3) {
	const key = "killed/x.rdb"
	server, value := startEmpty(t), make([]byte, 100<<10)
	for i := range 200 {
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(value)
		server.Do("SET", strconv.Itoa(i), string(value))
	}
	data, dest := readFile(t, server.Save()), s3.Put(t, key, []byte("old"))
	for _, c := range []struct {
		signal     os.Signal
		unfinished int
	}{{os.Interrupt, 0}, {os.Kill, 1}} {
		child := shell(t, `exec "$0" convert - --force -o "$1"`, dest)
		stdin, err := child.StdinPipe()
		succeed(t, err, child.Start())
		_, err = stdin.Write(data[:len(data)-100])
		succeed(t, err)
		testserver.Eventually(t, "the upload to begin", func() bool { return s3.Unfinished(t, key) > 0 })
		succeed(t, child.Process.Signal(c.signal))
		if child.Wait() == nil || string(s3.Get(t, key)) != "old" || s3.Unfinished(t, key) != c.unfinished {
			t.Fatalf("%v: %v, with %d unfinished uploads", c.signal, child.ProcessState, s3.Unfinished(t, key))
		}
	}
	rdbtoolWith(t, bytes.NewReader(data), "convert", "-", "--force", "-o", dest).exits(0)
	wantBackedUp(t, server.State(), server.Kind, fetched(t, s3, key))
	if s3.Unfinished(t, key) != 0 {
		t.Error("the next run left the parts of the killed one")
	}
}

func testSignedLinks(t *testing.T, s3 *testserver.S3) {
	sign := func(key string, data []byte) string {
		s3.Put(t, key, data)
		link, err := s3.PresignedGetObject(t.Context(), testserver.Bucket, key, time.Hour, nil)
		succeed(t, err)
		return link.String()
	}
	log := writeAOF(t, "SET a 1", "SET https://x/?X-key 2", "FLUSHALL", "SET b 2")
	whole := readFile(t, converted(t, "x.rdb", log))
	aof, rdb, cut := sign("links/a.aof", readFile(t, log)), sign("links/x.rdb", whole), sign("links/cut.rdb", whole[:len(whole)-3])
	archive := sign("links/a.tgz", gzipped(t, tarOf(t, filepath.Dir(log), "")))
	rdbtool(t, "grep", "-F", "https://x/?a=1", writeAOF(t, "SET hit https://x/?a=1", "SET miss https://x/")).exits(0).prints("hit")
	rdbtool(t, "grep", "-F", "https://x/?a=2", writeAOF(t, "SET miss https://x/")).exits(1)
	for _, c := range []struct {
		code int
		args []string
	}{
		{0, []string{"check", "--json", rdb, aof}}, {0, []string{"inspect", rdb}}, {0, []string{"diff", rdb, archive}},
		{0, []string{"dump", rdb, aof}}, {0, []string{"digest", rdb}}, {0, []string{"aof", "log", aof}},
		{0, []string{"get", aof, "https://x/?X-key", "--before", "3"}}, {0, []string{"aof", "repair", aof, "--json"}},
		{0, []string{"aof", "repair", aof, "--undo-flush", "-o", scratch(t, "x.rdb")}}, {0, []string{"salvage", cut, "-o", scratch(t, "x.rdb")}},
		{1, []string{"aof", "repair", aof, "--undo-flush", "--from", cut, "--json"}},
		{1, []string{"aof", "repair", aof, "--undo-flush", "--from=" + cut, "--json"}},
		{1, []string{"check", cut}}, {1, []string{"convert", cut, "-o", scratch(t, "x.rdb")}},
		{2, []string{"check", rdb + "0"}}, {1, []string{"digest", rdb, aof}}, {2, []string{rdb}}, {2, []string{"backup", rdb, "-o", scratch(t, "x.rdb")}},
		{2, []string{"convert", log, "-o", rdb}}, {2, []string{"convert", log, "--to", "rdb", "-o", rdb}}, {2, []string{"aof", "rewrite", aof, "--in-place"}},
	} {
		if o := rdbtool(t, c.args...).exits(c.code); strings.Contains(o.stdout+o.stderr, "X-Amz") {
			t.Errorf("%q shows the signature:\n%s%s", c.args, o.stdout, o.stderr)
		}
	}
}
