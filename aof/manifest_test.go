package aof_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestManifestIsJudgedAsAServerJudgesIt(t *testing.T) {
	const base, increment = "file b seq 1 type b\n", "file i seq 1 type i\n"
	for name, manifest := range map[string]string{
		"plain":           base + increment,
		"CRLF":            strings.ReplaceAll(base+increment, "\n", "\r\n"),
		"base last":       increment + base,
		"no base":         increment,
		"remark":          "# remark\n" + base + increment,
		"other words":     "TYPE b Seq 1 FILE 'b' colour red\n" + `file "\x69" seq 1 type i startoffset 0` + "\n",
		"history":         base + "file gone seq 1 type h\nfile i seq 1 type h\n",
		"empty":           "",
		"blank line":      base + "\n" + increment,
		"no line end":     base + strings.TrimSpace(increment),
		"odd words":       base + "file i seq 1 type i extra\n",
		"two bases":       base + "file i seq 2 type b\n",
		"falling seq":     "file b seq 2 type i\n" + increment,
		"seq 0":           "file b seq 0 type b\n",
		"unknown type":    "file b seq 1 type x\n",
		"open quote":      "file \"b seq 1 type b\n",
		"missing file":    base + "file gone seq 1 type i\n",
		"path":            "file ./b seq 1 type b\n",
		"byte-order mark": "\xef\xbb\xbf" + base,
		"long line":       "file b seq 1 type b x " + strings.Repeat("x", 2000) + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			dir := writeFiles(t, map[string]string{"a.manifest": manifest, "b": encoded("RPUSH l b"), "i": encoded("RPUSH l i")})
			server, refused := testserver.TryStart(t, testserver.Redis88, testserver.Options{Load: dir})
			log, err := aof.Open(dir)
			if _, damage := errors.AsType[*aof.FormatError](err); damage != (refused != nil) {
				t.Fatalf("got %v, and from the server %v", err, refused)
			} else if damage {
				return
			}
			defer func() { _ = log.Close() }()
			commands, err := drain(log.Commands())
			var pushed []string
			for _, c := range commands {
				pushed = append(pushed, string(c.Args[2]))
			}
			if want := server.Do("LRANGE", "l", "0", "-1").Strings(); !errors.Is(err, io.EOF) || !slices.Equal(pushed, want) {
				t.Errorf("got %q and %v, want %q", pushed, err, want)
			}
		})
	}
}

func TestQuotedNamesAreWrittenAsAServerWritesThem(t *testing.T) {
	server := testserver.Start(t, testserver.Valkey9, testserver.Options{AppendOnly: true, Config: []string{`appendfilename "caf\xc3\xa9 \"it's\"\t.aof"`}})
	log := openAOF(t, server.AOFPath())
	want, err := os.ReadFile(log.ManifestPath)
	if err != nil {
		t.Fatal(err)
	}
	got, err := (&aof.Manifest{Entries: []aof.ManifestEntry{log.Parts[0].ManifestEntry, log.Parts[1].ManifestEntry}}).MarshalText()
	if err != nil || !bytes.Equal(got, want) || log.Prefix != "café \"it's\"\t.aof" {
		t.Errorf("prefix %q: got %q, %v; want %q", log.Prefix, got, err, want)
	}
}

func TestManifestCannotReachOutsideItsDirectory(t *testing.T) {
	outside := writeFiles(t, map[string]string{"secret": encoded("SET secret 1"), "other.manifest": "file file seq 1 type b\n"})
	secret := filepath.Join(outside, "secret")
	relative := filepath.Join("..", filepath.Base(outside), "secret")
	const part = "file file seq 1 type b\n"
	for name, test := range map[string]struct{ manifest, link, target string }{
		"parent":            {manifest: "file " + relative + " seq 1 type b\n"},
		"absolute":          {manifest: "file " + secret + " seq 1 type b\n"},
		"escaped slash":     {manifest: `file "` + strings.ReplaceAll(relative, "/", `\x2f`) + "\" seq 1 type b\n"},
		"backslash":         {manifest: `file ..\secret seq 1 type b` + "\n"},
		"dots":              {manifest: "file .. seq 1 type b\n"},
		"history":           {manifest: part + "file " + relative + " seq 1 type h\n"},
		"absolute link":     {"file link seq 1 type b\n", "link", secret},
		"relative link":     {"file link seq 1 type b\n", "link", relative},
		"link to directory": {"file link/secret seq 1 type b\n", "link", outside},
		"linked manifest":   {"", "a.manifest", filepath.Join(outside, "other.manifest")},
	} {
		files := map[string]string{"part": ""}
		if test.manifest != "" {
			files["a.manifest"] = test.manifest
		}
		dir := writeFiles(t, files)
		if test.link != "" {
			if err := os.Symlink(test.target, filepath.Join(dir, test.link)); err != nil {
				t.Skip(err)
			}
		}
		_, err := aof.Open(dir)
		if _, damage := errors.AsType[*aof.FormatError](err); !damage {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzManifest(f *testing.F) {
	f.Add("file a.1.base.rdb seq 1 type b\r\n# remark\nfile \"a b\\x01\" seq 1 type i startoffset 0\nfile 'c' seq 1 type h\n")
	f.Add("file ../x seq 1 type b\n")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := aof.ParseManifest(strings.NewReader(text))
		if _, damage := errors.AsType[*aof.FormatError](err); damage {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		for _, e := range m.Entries {
			if filepath.Dir(filepath.Join("log", e.Name)) != "log" {
				t.Errorf("%q is outside the directory", e.Name)
			}
		}
		written, err := m.MarshalText()
		if err != nil {
			t.Skip(err) // escaping can make a line too long
		}
		if again, err := aof.ParseManifest(bytes.NewReader(written)); err != nil || !slices.Equal(again.Entries, m.Entries) {
			t.Errorf("%q reads back as %v, %v", written, again, err)
		}
	})
}
