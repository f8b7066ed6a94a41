package twemproxy

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func testKeys() []string {
	r, keys := rand.New(rand.NewPCG(1, 2)), []string{"", "{}", "{a}", "a{}b{c}", "}{", "{{a}}", "$$a$", "x$a$"}
	for i := range 1500 {
		key := make([]byte, 1+i%40)
		for j := range key {
			key[j] = "abc:{}$012"[r.IntN(10)]
			if i%2 == 0 && runtime.GOARCH == "amd64" {
				key[j] = byte(r.Uint32())
			}
		}
		keys = append(keys, string(key))
	}
	return keys
}

func TestKeysLieWhereTheProxyPutsThem(t *testing.T) {
	var servers []*testserver.Server
	for i := range 7 {
		servers = append(servers, testserver.Start(t, testserver.Redis72, testserver.Options{TCP: true}))
		servers[i].Do("SET", "index", strconv.Itoa(i))
	}
	list := func(count int, line func(i int, s *testserver.Server) string) (text string) {
		for i := range count {
			text += "\n   - " + line(i, servers[i%len(servers)])
		}
		return "servers:" + text
	}
	weights := []int{1, 7, 2, 100, 33, 3, 12}
	byAddress := list(7, func(_ int, s *testserver.Server) string { return s.Addr + ":1" })
	named := list(7, func(i int, s *testserver.Server) string {
		return fmt.Sprintf("%s:%d %s", s.Addr, weights[i], []string{"z", "server10", "server9", "b", "a-1", "A", strings.Repeat("n", longestLabel)}[i])
	})
	pools := [][]string{
		{byAddress}, {named, `hash_tag: "{}"`}, {named, `hash_tag: "$$"`, "distribution: modula"},
		{list(1, func(_ int, s *testserver.Server) string { return s.Addr + ":5" })},
		{list(5, func(i int, s *testserver.Server) string { return s.Socket + ":" + strconv.Itoa(weights[i]) })},
	}
	// With some numbers of servers, rounding leaves each with fewer points.
	for _, count := range []int{3, 25, 29, 47, 55, 61} {
		pools = append(pools, []string{list(count, func(i int, s *testserver.Server) string { return fmt.Sprintf("%s:1 s%d", s.Addr, i) }), "hash: md5"})
	}
	for _, hash := range slices.Sorted(maps.Keys(hashes)) {
		pools = append(pools, []string{named, "hash: " + hash}, []string{byAddress, "hash: " + hash, "distribution: modula"})
	}
	var config string
	var sockets []string
	for i, settings := range pools {
		sockets = append(sockets, filepath.Join(filepath.Dir(servers[0].Socket), "p"+strconv.Itoa(i)))
		config += fmt.Sprintf("p%d:\n  listen: %s\n  redis: true\n  %s\n", i, sockets[i], strings.Join(settings, "\n  "))
	}
	path := filepath.Join(t.TempDir(), "pools.yml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	testserver.StartTwemproxy(t, path, sockets...)

	keys := testKeys()
	var questions [][]string
	for _, key := range keys {
		questions = append(questions, []string{"EVAL", "return redis.call('GET', 'index')", "1", key})
	}
	for i, settings := range pools {
		pool, err := Parse(strings.NewReader(config), "p"+strconv.Itoa(i))
		if err != nil {
			t.Fatal(err)
		}
		client, err := testserver.Dial("unix", sockets[i])
		if err != nil {
			t.Fatal(err)
		}
		answers, err := client.DoAll(questions)
		_ = client.Close()
		if err != nil {
			t.Fatal(err)
		}
		for k, key := range keys {
			if got := strconv.Itoa(pool.ServerOf([]byte(key)) % len(servers)); got != answers[k].Text {
				t.Errorf("pool %d %q: %q goes to server %s, and the proxy sends it to %s", i, settings[1:], key, got, answers[k].Text)
				break
			}
		}
	}
}

const onePool = "p:\n  redis: true\n  redis_auth: s3cret\n  servers:\n   - a:6379:1\n"

func TestWhatHasNoPlacementIsRefusedByName(t *testing.T) {
	for config, want := range map[string]string{
		"":                                     "no configuration",
		"requirepass s3cret":                   "no configuration",
		"p:\n  servers:\n   - a:1:1":           "memcached",
		"p:\n  redis: true":                    "no servers",
		onePool + "  hash: xxh3":               `hash "xxh3"`,
		onePool + "  distribution: random":     `distribution "random"`,
		onePool + "  hash_tag: {}":             "in quotes",
		onePool + "  hash-tag: ab":             "line 6: twemproxy 0.5 has no such setting",
		onePool + "  redis_db: one":            "redis_db",
		onePool + "   - b:6379":                "line 6: a server is",
		onePool + "   - /b:1\n  redis_db: 1":   "ignores redis_db",
		onePool + "   - b:6379:0":              "line 6: a weight",
		onePool + "   - a:6379:2":              "listed twice",
		onePool + "q" + onePool[1:]:            `["p" "q"]`,
		onePool + "  hash: md5\n  hash: crc16": "each named once",
	} {
		if _, err := Parse(strings.NewReader(config), ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q", config, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(onePool+"   - /b:2147483647 b\n  hash_tag: '{}'\n  hash: jenkins", []byte("a{b}"))
	f.Add(onePool+"  distribution: modula", []byte{})
	f.Fuzz(func(t *testing.T, config string, key []byte) {
		if pool, err := Parse(strings.NewReader(config), ""); err == nil && pool.ServerOf(key) >= len(pool.Servers) {
			t.Error("the key has no server")
		}
	})
}
