package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func gzipped(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	succeed(t, err, w.Close())
	return out.Bytes()
}

func TestSourcesAreRecognisedByContent(t *testing.T) {
	compressor, err := zstd.NewWriter(nil)
	succeed(t, err)
	snapshot := readFile(t, fixtures.RDB(testserver.Redis74).Path(t))
	commands := readFile(t, writeAOF(t, "SET extra 1"))
	for name, data := range map[string][]byte{
		"snapshot":     snapshot,
		"with mark":    slices.Concat(snapshot, bytes.Repeat([]byte("ab"), 20)),
		"preamble":     readFile(t, fixtures.AOF(testserver.Redis62).Path(t)),
		"commands":     commands,
		"concatenated": slices.Concat(snapshot, commands),
		"JSON lines":   []byte(rdbtool(t, "dump", fixtures.RDB(testserver.Redis74).Path(t)).stdout),
	} {
		t.Run(name, func(t *testing.T) {
			// A consumer's clock counts from the file's date, unless there is a --now.
			const now = "--now=@1798761600"
			want := rdbtool(t, "dump", now, writeFile(t, scratch(t, "plain"), data)).exits(0).stdout
			if strings.Contains(want, `"extra"`) != bytes.HasSuffix(data, commands) {
				t.Fatalf("the dump is %.300s", want)
			}
			for _, stored := range [][]byte{data, gzipped(t, data), compressor.EncodeAll(data, nil)} {
				link := scratch(t, "link.rdb")
				succeed(t, os.Symlink(writeFile(t, scratch(t, "sauvegarde d'été.aof"), stored), link))
				if name == "concatenated" && !bytes.Equal(stored, data) {
					// Nothing marks this RDB as a preamble, and a stream cannot be searched for its end first.
					rdbtool(t, "dump", link).exits(1).says("commands follow", "plain file")
					continue
				}
				runs := []outcome{rdbtool(t, "dump", now, link)}
				if name != "concatenated" {
					runs = append(runs, rdbtoolWith(t, bytes.NewReader(stored), "dump", now, "-"))
					rdbtoolWith(t, bytes.NewReader(stored), "check", "-").exits(0)
				}
				for _, got := range runs {
					if got.exits(0).stdout != want {
						t.Errorf("%q of %q differs", got.args, stored[:4])
					}
				}
				if !bytes.Equal(stored, data) {
					rdbtool(t, "check", writeFile(t, scratch(t, "cut"), stored[:len(stored)-3])).exits(1).says("cut short")
				}
			}
		})
	}
}

func TestForeignFilesAreNamed(t *testing.T) {
	var tarred, zipped bytes.Buffer
	tw, zw := tar.NewWriter(&tarred), zip.NewWriter(&zipped)
	_, err := zw.Create("dump.rdb")
	succeed(t, err, zw.Close(), tw.WriteHeader(&tar.Header{Name: "dump.rdb"}), tw.Close())
	for content, want := range map[string]string{
		"":                        "empty",
		"x" + tarred.String()[1:]: "tar archive",
		"\x7fELF\x02\x01" + strings.Repeat("\x00\x01a\x01b", 100): "a program",
		zipped.String():                      "zip archive",
		"<!DOCTYPE html><title>403</title>":  "HTML",
		"# my server\nport 6379\nsave 1 1\n": "redis.conf",
		"\xff\xfeR\x00E\x00D\x00":            "UTF-16",
		"\x1b[2Jwhat":                        `"\x1b[2Jwhat"`,
	} {
		path, out := writeFile(t, scratch(t, "dump.rdb"), []byte(content)), scratch(t, "out.aof")
		rdbtool(t, "dump", path).exits(1).says(want)
		if content == "" || strings.HasSuffix(content, "what") {
			continue
		}
		rdbtool(t, "salvage", path, "-o", out).exits(1).says(want)
		rdbtool(t, "aof", "repair", path, "--on-damage", "skip", "-o", out).exits(1).says(want)
		wantNothingBeside(t, out)
	}
	// What a foreign file holds does not make it ours.
	commands := readFile(t, writeAOF(t, "SET a 1", "SET b 2"))
	for content, want := range map[string]string{
		"PK\x03\x04" + string(commands):                  "zip archive",
		`{"key":"a","type":"string","value":"1"}` + "\n": "JSON lines",
		"Dear diary,\n": "plain text",
	} {
		path := writeFile(t, scratch(t, "appendonly.aof"), []byte(content))
		rdbtool(t, "aof", "repair", path, "--on-damage", "skip", "--in-place").exits(1).says(want)
		rdbtool(t, "salvage", path, "-o", scratch(t, "out.rdb")).exits(1).says(want)
	}
	rdbtoolWith(t, strings.NewReader("\x01\x02\x03"), "aof", "repair", "-", "--on-damage", "cut", "-o", scratch(t, "out.aof")).exits(1).says("starts with")
	rdbtool(t, "check", writeAOF(t)).exits(0).prints("0 commands")
	rdbtool(t, "dump", scratch(t, "missing\x1b.rdb")).exits(2).says(`missing\x1b.rdb`)
	rdbtool(t, "dump", t.TempDir()).exits(1).says("no AOF and no RDB")
}

func TestDataDirectories(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "dump.rdb"), readFile(t, fixtures.Vectors.Path(t)))
	rdbtool(t, "dump", dir).exits(0).prints("vectorset")

	aofDir := filepath.Join(dir, "appendonlydir")
	manifest, part := filepath.Join(aofDir, "appendonly.aof.manifest"), filepath.Join(aofDir, "appendonly.aof.2.incr.aof")
	succeed(t, os.CopyFS(aofDir, os.DirFS(fixtures.Demo.Path(t))))
	writeFile(t, filepath.Join(dir, "dump.rdb"), readFile(t, converted(t, "x.rdb", aofDir, "--keep-expired")))
	rdbtool(t, "dump", dir).exits(0).prints("cart:guest").says("Reading the AOF", "appendonlydir", "dump.rdb")
	rdbtool(t, "dump", part).exits(0).says("only one file", manifest)
	rdbtool(t, "convert", part, "-o", scratch(t, "x.rdb")).exits(1).says("only one file", manifest)

	writeFile(t, manifest, bytes.ReplaceAll(readFile(t, manifest), []byte("\n"), []byte("\r\n")))
	rdbtool(t, "dump", manifest).exits(0).prints("cart:guest")

	// The RDB is older than the AOF, so it is no stand-in for it.
	succeed(t, os.Remove(manifest))
	rdbtool(t, "dump", dir).exits(1).says("no manifest", "rdbtool aof repair")
}
