package salvage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/internal/repair/salvage"
	"github.com/rdbtool/rdbtool/rdb"
)

const hole = 4096

// Some damage cannot be told from data: NULs that start just after a value that
// ends in one, or noise over only the last bytes of a binary value. So a few
// trials may lose or spoil the key at the edge. None may invent one.
func TestDamageCostsOnlyTheKeysItTouches(t *testing.T) {
	eachServer(t, func(t *testing.T, kind testserver.Kind) {
		s := write(t, kind, smallKeys(500)).shuffled(t)
		random := rand.New(rand.NewPCG(2, 2))
		for _, fill := range []struct {
			name         string
			bytes        func() []byte
			lossy, wrong int // trials in a hundred
		}{
			{"NULs", func() []byte { return make([]byte, hole) }, 5, 0},
			{"ones", func() []byte { return bytes.Repeat([]byte{0xff}, hole) }, 15, 0},
			{"noise", func() []byte { return noise(random, hole) }, 20, 5},
		} {
			n, lossy, wrongs := trials(40), 0, 0
			for range n {
				at := random.IntN(len(s.data) - hole)
				_, wrong, lost := s.judge(t, overwrite(s.data, at, fill.bytes()), at, at+hole)
				lossy, wrongs = lossy+len(lost), wrongs+len(wrong)
				if len(lost) > 2 || len(wrong) > 0 && fill.wrong == 0 || strings.Contains(fmt.Sprint(wrong), "false") {
					t.Errorf("%s at %d: wrong %v, lost %d: %v", fill.name, at, wrong, len(lost), lost[:min(len(lost), 3)])
				}
			}
			if 100*lossy > fill.lossy*n || 100*wrongs > fill.wrong*n {
				t.Errorf("%s: %d trials lost %d keys that lay clear, and left %d values wrong", fill.name, n, lossy, wrongs)
			}
		}
	})
}

func plainKeys(prefix string, n int) [][]string {
	var commands [][]string
	for i := range n {
		commands = append(commands, []string{"SET", prefix + strconv.Itoa(i), "value-" + strconv.Itoa(i)})
	}
	return commands
}

func TestHoleAtEveryAlignment(t *testing.T) {
	s := write(t, testserver.Redis88, plainKeys("key:", 600)).shuffled(t)
	for _, from := range []int{0, 3000, len(s.data) - hole - 100} {
		for at := from; at <= from+100; at++ {
			s.expect(t, overwrite(s.data, at, make([]byte, hole)), at, at+hole)
		}
	}
}

func TestCutAtAnyByte(t *testing.T) {
	s := write(t, testserver.Valkey9, smallKeys(30)).shuffled(t)
	for size := range len(s.data) {
		if result := s.expect(t, s.data[:size], size, len(s.data)); result != nil && result.Whole() {
			t.Errorf("cut at %d passes for whole", size)
		}
	}
}

func TestOneWrongByteIsCorrected(t *testing.T) {
	s := write(t, testserver.Redis88, smallKeys(20))
	for at := range s.data {
		bits := byte(1<<(at%8) | at%2*at)
		result := s.expect(t, overwrite(s.data, at, []byte{s.data[at] ^ bits}), 0, 0)
		if want := (salvage.Correction{Offset: int64(at), Bits: bits}); result == nil || result.Correction == nil || *result.Correction != want {
			t.Fatalf("byte %d: got %+v", at, result)
		}
	}
	const tens = len("REDIS00")
	if result := s.expect(t, overwrite(s.data, tens, []byte("4")), 0, 0); result == nil || result.Correction == nil || result.Correction.Offset != int64(tens) {
		t.Errorf("a version that no server has: got %+v", result)
	}
}

func TestFlipsWithoutAChecksumCostFewKeys(t *testing.T) {
	const flips = 5
	s := write(t, testserver.Redis88, smallKeys(500), "rdbchecksum no").shuffled(t)
	random := rand.New(rand.NewPCG(3, 3))
	for range trials(60) {
		damaged := slices.Clone(s.data)
		for range flips {
			damaged[100+random.IntN(len(damaged)-100)] ^= 1 << random.IntN(8)
		}
		if _, wrong, lost := s.judge(t, damaged, 0, 0, 0); len(wrong) > 2*flips || len(lost) > 5*flips {
			t.Errorf("wrong %v, lost %d", wrong, len(lost))
		}
	}
}

func TestServerStartsOnTheResult(t *testing.T) {
	eachServer(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{})
		server.DoAll(workload.Populate(kind, workload.All&^workload.Databases))
		server.DoAll(append(smallKeys(500), []string{"SET", "", ""}))
		want, s := server.State(), saved(t, server)
		if diff := testserver.Diff(want, load(t, kind, s.data)); diff != "" {
			t.Errorf("a whole RDB: %s", diff)
		}
		middle := len(s.data) / 2
		for what, damaged := range map[string][]byte{
			"holed":      overwrite(s.data, middle, make([]byte, hole)),
			"headerless": overwrite(s.data, 0, make([]byte, hole)),
			"cut":        s.data[:middle],
		} {
			got := load(t, kind, damaged)
			kept := &testserver.State{Functions: got.Functions}
			for i, key := range got.Keys {
				if original := want.Find(key.DB, string(key.Name)); original != nil {
					kept.Keys = append(kept.Keys, *original)
					if key.ExpiresAt == 0 { // the other tests see that such a key is named
						got.Keys[i].ExpiresAt = original.ExpiresAt
					}
				}
			}
			if diff := testserver.Diff(kept, got); diff != "" || len(got.Keys) < len(want.Keys)/8 {
				t.Errorf("%s: %d of %d keys; %s", what, len(got.Keys), len(want.Keys), diff)
			}
		}
	})
}

// After the NULs of a hole, "0" reads as the length 48 and "1" as 49.
func TestTextAfterAHoleIsNotAKey(t *testing.T) {
	text := "0" + strings.Repeat("7", 48) + "1" + strings.Repeat("x", 49)
	commands := append(plainKeys("100:", 2000), []string{"SET", "text", "some " + text})
	s := write(t, testserver.Redis88, commands, "rdbcompression no").shuffled(t)
	end := bytes.Index(s.data, []byte(text))
	start := max(end-hole, 200)
	s.expect(t, overwrite(s.data, start, make([]byte, end-start)), start, end)
}

func TestRecordsInsideAValueAreNotKeys(t *testing.T) {
	inner := write(t, testserver.Redis88, plainKeys("key:inner:", 600)).data
	strangers := write(t, testserver.Redis88, plainKeys("evil:", 600)).data
	bare := strangers[bytes.Index(strangers, []byte("evil:"))-2 : len(strangers)-9]
	for what, value := range map[string][]byte{
		"an RDB":           inner,
		"records and text": append(slices.Clone(bare), "and more"...),
		"records":          bare,
	} {
		t.Run(what, func(t *testing.T) {
			server := testserver.Start(t, testserver.Redis88, testserver.Options{Config: []string{"rdbcompression no"}})
			server.DoAll(plainKeys("key:", 2000))
			// Keys have to lie on both sides, and the server chooses the order.
			var s snapshot
			var outer record
			for i := 0; outer.start < 8000 || outer.end > len(s.data)-1000; i++ {
				key := "outer:" + strconv.Itoa(i)
				server.Do("SET", key, string(value))
				s = saved(t, server)
				outer = s.records[name{0, key}]
				server.Do("DEL", key)
			}
			for _, at := range []int{outer.start - hole + 5, outer.start - 2000, outer.start + 100, outer.end - 2000} {
				s.expect(t, overwrite(s.data, at, make([]byte, hole)), at, at+hole)
			}
			s.expect(t, s.data[:outer.end-1000], outer.end-1000, len(s.data))
		})
	}
}

func TestLostSelect(t *testing.T) {
	build := func(databases ...int) (s snapshot, damaged []byte, at int) {
		var commands [][]string
		for _, db := range databases {
			commands = append(append(commands, []string{"SELECT", strconv.Itoa(db)}), plainKeys("key:", 500)...)
		}
		s = write(t, testserver.Redis88, commands)
		at = bytes.Index(s.data, []byte{0xfe, byte(databases[1]), 0xfb}) - hole/2
		return s, overwrite(s.data, at, make([]byte, hole)), at
	}

	s, damaged, at := build(0, 1, 2)
	if result := s.expect(t, damaged, at, at+hole); len(result.Doubts) > 0 {
		t.Errorf("only one database lies between 0 and 2, yet: %+v", result.Doubts)
	}

	s, damaged, at = build(0, 7)
	_, err := open(damaged)
	if choice, ok := errors.AsType[*salvage.DatabaseError](err); !ok || len(choice.Doubts) != 1 {
		t.Fatalf("got %v, want a question", err)
	}
	s.expect(t, damaged, at, at+hole, 7)

	// A hole early in a database leaves more of its keys to come than it could hold.
	result := s.expect(t, overwrite(s.data, 200, make([]byte, hole)), 200, 200+hole)
	if len(result.Doubts) > 0 || int(result.Keys+result.Missing) != len(s.records) {
		t.Errorf("got %d keys, %d missing, doubts %+v", result.Keys, result.Missing, result.Doubts)
	}
}

func TestExpiryAtTheEdgeOfDamage(t *testing.T) {
	commands := plainKeys("key:", 600)
	for i := 0; i < len(commands); i += 2 {
		commands[i] = append(commands[i], "PXAT", "4102444800123")
	}
	s := write(t, testserver.Redis88, commands).shuffled(t)
	for n, rec := range s.records {
		if rec.start < 8000 || rec.start > 8200 {
			continue
		}
		if rec.expiresAt == 0 {
			// Noise that ends like an expiry time must not give the key one.
			foreign := append(bytes.Repeat([]byte{0x99}, hole-9), 0xfc, 1, 2, 3, 4, 5, 6, 7, 8)
			s.expect(t, overwrite(s.data, rec.start-hole, foreign), rec.start-hole-30, rec.start)
			continue
		}
		result := s.expect(t, overwrite(s.data, rec.start+4-hole, make([]byte, hole)), rec.start+4-hole, rec.start)
		if len(result.Suspect) != 1 || string(result.Suspect[0].Name) != n.key {
			t.Errorf("%q lost its TTL, but the suspects are %+v", n.key, result.Suspect)
		}
	}
}

func TestRepeatedBlock(t *testing.T) {
	s := write(t, testserver.Redis88, plainKeys("key:", 600))
	var starts []int
	for _, rec := range s.records {
		starts = append(starts, rec.start)
	}
	slices.Sort(starts)
	damaged := slices.Concat(s.data[:starts[200]], s.data[starts[100]:])
	if result := s.expect(t, damaged, 0, 0); len(result.Omitted) != 100 || result.Keys != 600 {
		t.Errorf("got %d keys and %d omitted", result.Keys, len(result.Omitted))
	}
}

func TestLargeValues(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	push := []string{"RPUSH", "large:list"}
	for range 3000 {
		push = append(push, string(noise(random, 1000)))
	}
	s := write(t, testserver.Redis88, append(plainKeys("key:", 600), push, []string{"SET", "large:string", string(noise(random, 3<<20))})).shuffled(t)
	for _, key := range []string{"large:list", "large:string"} {
		at := s.records[name{0, key}].start + 5
		s.expect(t, overwrite(s.data, at, make([]byte, hole)), at, at+hole)
	}
	at := s.records[name{0, "large:string"}].start + 2<<20
	s.expect(t, overwrite(s.data, at, make([]byte, hole)), at, at+hole)
}

func TestPreamble(t *testing.T) {
	s := write(t, testserver.Redis62, plainKeys("key:", 600))
	log := testserver.AppendCommand(slices.Clone(s.data), "SELECT", "0")
	for what, damaged := range map[string][]byte{
		"holed":   overwrite(log, 1000, make([]byte, hole)),
		"flipped": overwrite(log, 1000, []byte{log[1000] ^ 4}),
	} {
		result := s.expect(t, damaged, 1000, 1000+hole)
		if result.CommandsAt != int64(len(s.data)) || (result.Correction != nil) != (what == "flipped") {
			t.Errorf("%s: commands at %d, correction %v", what, result.CommandsAt, result.Correction)
		}
	}
}

func TestCorpusComesOutWhole(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testserver.Corpus(t), "*", "*.rdb"))
	if err != nil || len(paths) == 0 {
		t.Fatal(paths, err)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		r, err := rdb.NewReader(bytes.NewReader(data))
		for err == nil {
			_, err = r.Next()
		}
		// That file's header was edited after its checksum was made.
		if errors.Is(err, io.EOF) && filepath.Base(path) != "future_v19.rdb" {
			t.Run(filepath.Base(path), func(t *testing.T) {
				if result := parse(t, data).expect(t, data, 0, 0); result == nil || !result.Whole() {
					t.Errorf("got %+v", result)
				}
			})
		}
	}
}

func TestNothingToRead(t *testing.T) {
	for what, data := range map[string][]byte{
		"empty": nil,
		"NULs":  make([]byte, 1<<20),
		"noise": noise(rand.New(rand.NewPCG(5, 5)), 1<<18),
		"text":  bytes.Repeat([]byte("<html>\n\t<p>not found, kind reader</p>\r\n"), 2000),
	} {
		for _, header := range []string{"", "REDIS0011"} {
			if s, err := open(append([]byte(header), data...)); !errors.Is(err, salvage.ErrNothing) {
				t.Errorf("%q and %s: got %+v, %v", header, what, s, err)
			}
		}
	}
}

type meteredReader struct {
	data []byte
	left int // bytes before it fails
}

var errDisk = errors.New("input/output error")

func (m *meteredReader) ReadAt(p []byte, offset int64) (int, error) {
	if m.left -= len(p); m.left < 0 {
		return 0, errDisk
	}
	return bytes.NewReader(m.data).ReadAt(p, offset)
}

func TestFailureToReadIsNotDamage(t *testing.T) {
	data := []byte("REDIS0011\x00\x04key1\x01v")
	if _, err := salvage.Open(context.Background(), &meteredReader{data, 0}, int64(len(data)), nil); !errors.Is(err, errDisk) {
		t.Errorf("got %v", err)
	}
}

func TestDeclaredLengthsCostNoReading(t *testing.T) {
	for _, unit := range []string{"\x00\x04name\x80\x00\x20\x00\x00\x99", "\x01\x04name\x80\x7f\x7f\x7f\x7f\x00\x7f\xff"} {
		data := append([]byte("REDIS0011"), bytes.Repeat([]byte(unit), 3<<20/len(unit))...)
		if _, err := salvage.Open(context.Background(), &meteredReader{data, 200 * len(data)}, int64(len(data)), nil); errors.Is(err, errDisk) {
			t.Errorf("%q was read more than 200 times over", unit)
		}
	}
}

// expectSound checks that whatever comes out of data can be decoded, and was counted.
func expectSound(t *testing.T, data []byte) {
	s, err := open(data, 0)
	if errors.Is(err, salvage.ErrNothing) || errors.Is(err, salvage.ErrCommands) {
		return
	} else if err != nil {
		t.Fatalf("%q: %v", data, err)
	}
	records := recordsOf(t, s.Entries(), 0)
	if int64(len(records)) != s.Keys {
		t.Errorf("%d keys came out, and %d were counted", len(records), s.Keys)
	}
	for n, rec := range records {
		if value, err := rdb.NewValue(rec.encoding, []byte(rec.value)); err != nil || value.Check() != nil {
			t.Errorf("%q cannot be decoded", n.key)
		}
	}
}

func TestAnyJumbleComesOutSound(t *testing.T) {
	whole := write(t, testserver.Redis88, smallKeys(40)).shuffled(t).data
	random := rand.New(rand.NewPCG(6, 6))
	for range trials(300) {
		data := slices.Clone(whole[:random.IntN(200)])
		for range random.IntN(8) {
			from, n := random.IntN(len(whole)), random.IntN(600)
			data = append(data, [][]byte{
				whole[from:min(from+n, len(whole))], whole[:n], make([]byte, n), noise(random, n%20), {0xfe, byte(n % 3), 0xfb, byte(n % 9), 0},
			}[random.IntN(5)]...)
		}
		expectSound(t, data)
	}
}

func FuzzOpen(f *testing.F) {
	const keys = "\xfe\x00\xfb\x03\x01\x00\x04key1\x01v\xfc\x00\xd8\xc3\x2c\xbb\x03\x00\x00\x02\x04key2\x02\x01a\x01b\x00\x04key3\xc0\x00"
	f.Add([]byte("REDIS0011" + keys + "\xff\x00\x00\x00\x00\x00\x00\x00\x00"))
	f.Add([]byte("VALKEY080\x99" + keys + keys))
	f.Add(append(make([]byte, 300), keys+"\xff12345678*1\r\n$4\r\nPING\r\n"...))
	f.Fuzz(expectSound)
}
