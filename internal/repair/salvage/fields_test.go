package salvage_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestDamageInAHashWithFieldTTLsCostsOnlyThatKey(t *testing.T) {
	around := write(t, testserver.Redis74, slices.Concat(smallKeys(200), plainKeys("key:", 400), [][]string{{"SELECT", "1"}}, plainKeys("key:", 1000)))
	random := rand.New(rand.NewPCG(8, 8))
	for _, c := range []struct {
		what  string
		every int // one field in so many has a TTL
		name  func(i int) string
	}{
		{"random names", 2, func(int) string { return fmt.Sprintf("m%x", random.Uint64()) }},
		{"few TTLs", 700, func(i int) string { return "field:" + strconv.Itoa(i) }},
		{"numbers", 10, strconv.Itoa},
	} {
		t.Run(c.what, func(t *testing.T) {
			// A server would put the fields in another order on each run.
			const fields = 1000
			hash := append([]byte("\x18\x05large\x00\xd8\xc3\x2c\xbb\x03\x00\x00"), 0x40|fields>>8, fields&0xff)
			for i := range fields {
				ttl := []byte{0}
				if random.IntN(c.every) == 0 || i == 0 {
					ttl = [][]byte{{1}, {0x47, 0x11}, {0x80, 0, 1, 2, 3}}[i%3]
				}
				name, value := c.name(i), fmt.Sprintf("tok%x", random.Uint64())
				hash = slices.Concat(hash, ttl, []byte{byte(len(name))}, []byte(name), []byte{byte(len(value))}, []byte(value))
			}
			s := around.with(t, hash, 300)
			if key := testserver.StateOf(t, testserver.Redis88, saveAs(t, s.data)).Find(0, "large"); key == nil || len(key.Hash) != fields {
				t.Fatal("a server does not load the hash")
			}
			large := s.records[name{0, "large"}]
			for i := range trials(18) {
				at := large.start + 100 + random.IntN(len(hash)-hole-100)
				fill := [][]byte{noise(random, hole), prose(random, hole), make([]byte, hole)}[i%3]
				if r, wrong, lost := s.judge(t, overwrite(s.data, at, fill), at, at+hole); len(wrong)+len(lost) > 0 {
					t.Errorf("damage %d at %d: %d wrong %q, %d lost; %v for %d to %d", i, at, len(wrong), wrong[:min(3, len(wrong))], len(lost), r.Damage, large.start, large.end)
				}
			}
		})
	}
}

func saveAs(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "dump.rdb")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
