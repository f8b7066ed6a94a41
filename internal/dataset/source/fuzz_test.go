package source

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/dev/forkfiles"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rewrite"
)

// FuzzOpen gives any bytes to each file by which a source is recognised, or put together from others.
func FuzzOpen(f *testing.F) {
	file, commands := forkfiles.Sealed("REDIS0011\xfe\x00\x00\x01k\x01v"), string(aof.AppendCommand(nil, "SET", "k", "v"))
	follower := func(name string) map[string]string {
		const manifest, older = "file a.aof.1.incr.aof seq 1 type i\n", generation.Dir + "/000001-20261230T040000Z-rewrite/"
		files := map[string]string{shards.LabelFile: "id", "a.aof.manifest": manifest, "a.aof.1.incr.aof": commands, older + "a.aof.manifest": manifest, older + "a.aof.1.incr.aof": commands}
		files[name], files[older+name] = "?", "?"
		return files
	}
	// The fuzzed bytes take the place of "?".
	layouts := []struct {
		files      map[string]string
		path, seed string
	}{
		{map[string]string{"x": "?"}, "x", `{"key":"a.b","type":"string","value":"c d"}`},
		{map[string]string{"x": "?"}, "x", forkfiles.Zstd("SET k v\n")},
		{map[string]string{shards.ListFile: "?", "shard-1.rdb": file}, "",
			`{"rdbtool_shards":1,"shards":[{"file":"shard-1.rdb","slots":[{"first":0,"last":16383}],"id":"` + shards.IDOf([]byte(file)) + `"}]}`},
		{map[string]string{shards.FollowedFile: "?", "shard-1/a.aof.manifest": "file a.aof.1.incr.aof seq 1 type i\n", "shard-1/a.aof.1.incr.aof": commands}, "", `[["id"],null]`},
		{map[string]string{"a-summary.dfs": "?", "a-0000.dfs": forkfiles.Dragonfly()}, "", forkfiles.Dragonfly(forkfiles.Aux("shard-count", "1"))},
		{follower(generation.SeenFile), "", `{"position":"a 1 0","time":"2026-12-30T04:00:00Z"}`},
		{follower(generation.NumbersFile), "", `{"first":1,"last":1}`},
	}
	for i, layout := range layouts {
		f.Add(uint8(i), []byte(layout.seed))
	}
	f.Fuzz(func(t *testing.T, choice uint8, fuzzed []byte) {
		layout, dir := layouts[int(choice)%len(layouts)], t.TempDir()
		for name, text := range layout.files {
			if text == "?" {
				text = string(fuzzed)
			}
			path := filepath.Join(dir, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			} else if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		src, err := Open(t.Context(), filepath.Join(dir, layout.path), Options{Rereads: true})
		if err != nil {
			if !fault.IsData(err) {
				t.Errorf("%v is no error about the data", err)
			}
			return
		}
		defer src.Close()
		for _, options := range []rewrite.Options{{}, {Before: 1}} {
			options.MaxData, options.ScriptLimit = 1<<20, 10_000
			if data, err := src.Load(t.Context(), options); err == nil {
				_ = data.Run(t.Context(), pipeline.Discard)
			}
		}
	})
}
