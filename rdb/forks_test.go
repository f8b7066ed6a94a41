package rdb_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/rdb"
)

import ff "github.com/rdbtool/rdbtool/internal/dev/forkfiles"

const (
	select0     = "\xfe\x00"
	someRecords = select0 + "\x00\x01a\x011" + "\x02\x01s\x02\x01x\x01y"
)

var (
	templateRecords = "\xf2\x07\x02" + ff.Str("age", "name") + select0 +
		"\x1e" + ff.Str("a") + ff.Listpack("7", "3", "Ann") + "\x20" + ff.Str("b") + "\x07" + ff.Str("41", "Bob") +
		"\x1d" + ff.Str("c") + "\x00" + ff.Listpack("f") + ff.Listpack("0", "v") + "\x1f" + ff.Str("d") + "\x01\x01" + ff.Str("f", "v")
	dragonflyRecords = []string{
		"\x1f" + ff.Str("h") + "\x02" + ff.Str("f", "v", "-1", "g", "w", "5"),
		"\xdc" + ff.U32(3) + ff.U32(9) + "\x20" + ff.Str("s") + "\x01" + ff.Str("m", "5"),
		"\x1e" + ff.Str("j", "{}"),
		"\x21" + ff.Str("bloom") + "\x00" + ff.U64(0) + ff.U64(0) + "\x00\x01\x09\x01\x03" + ff.Str("bits"),
		"\x22" + ff.Str("bloom2") + "\x00" + ff.U64(0) + ff.U64(0) + "\x00\x01\x09\x01\x03\x04" + ff.Str("bi", "ts"),
		"\x23" + ff.Str("cms") + "\x02\x01\x05" + ff.U64(2) + ff.U64(3),
		"\x24" + ff.Str("topk") + "\x00\x01\x01\x01" + ff.U64(0) + "\x01" + ff.Str("x") + "\x02" + ff.Str(ff.U32(2)),
		"\x25" + ff.Str("cuckoo") + "\x02\x14\x01\x02\x01\x00\x01\x04" + ff.Str("slot"),
		"\xde" + ff.Str("idx") + "\x00\x01" + ff.U32(0) + ff.U64(1) + ff.U32(1) + ff.U32(1) + ff.U32(7) + ff.U32(0),
		"\xdf\x00" + ff.Str("idx") + "\x01" + ff.Str("j") + "\x00",
		ff.Piece(1, "\x00\x01p\x02") + ff.Piece(1, "ab"),
		"\xca" + ff.Str(ff.LZ4("\x00\x01l\x01v")), "\xc9" + ff.Str(ff.Zstd("\x00\x01z\x01v")), "\xd3" + ff.U64(7), "\xc8" + ff.U64(0),
	}
	keyDBRecords = ff.Aux("mvcc-tstamp", "1") + "\x02\x01t\x01\x01m" + ff.MemberTTL("m", 5) +
		"\x40" + ff.Str("job", "return 1") + ff.U64(1) + ff.U64(2) + "\x01" + ff.Str("k") + "\x00"
)

// keysIn describes each key of an RDB that comes through a pipe.
func keysIn(file string) (keys []string, err error) {
	err = eachEntry(bytes.NewBufferString(file), func(e *rdb.Entry) error {
		if e.Kind == rdb.KindKey {
			keys = append(keys, fmt.Sprintf("%s:%v", e.Key, e.Value.Type()))
		}
		return e.Value.Check()
	})
	return keys, err
}

func TestEveryRecordOfAForkIsReadAndNoCutPasses(t *testing.T) {
	wrapped := ff.Wrapped(ff.Sealed("VALKEY080" + someRecords))
	for file, want := range map[string]string{
		ff.Sealed("REDIS0015" + templateRecords):         "a:hash b:hash c:hash d:hash",
		ff.Dragonfly(dragonflyRecords...):                "h:hash s:set j:module bloom:module bloom2:module cms:module topk:module cuckoo:module l:string z:string p:string",
		ff.Sealed("REDIS0009" + keyDBRecords):            "t:set job:module",
		ff.Sealed("REDIS0012\x79\x45\x00" + someRecords): "a:string s:set",
		wrapped["LZ4"]:  "a:string s:set",
		wrapped["zstd"]: "a:string s:set",
	} {
		if keys, err := keysIn(file); err != nil || strings.Join(keys, " ") != want {
			t.Errorf("got %q, %v; want %s", keys, err, want)
		}
		for size := len("VCS\x01"); size < len(file); size++ {
			if _, err := keysIn(file[:size]); !errors.Is(err, rdb.ErrTruncated) {
				t.Fatalf("%s, cut at %d: %v", want, size, err)
			}
		}
	}
}

func TestRecordsThatTheirServerRefusesAreDamage(t *testing.T) {
	const template = "REDIS0015\xf2\x01\x01\x01f"
	block := func(records string) string { return "\xca" + ff.Str(ff.LZ4(records)) }
	for says, file := range map[string]string{
		"no hash template 2": ff.Sealed(template + "\x20\x01k\x02\x01v"),
		"there twice":        ff.Sealed(template + "\xf2\x01\x01\x01f"),
		"has no fields":      ff.Sealed("REDIS0015\xf2\x01\x00"),
		"not in order":       ff.Sealed("REDIS0015\xf2\x01\x02" + ff.Str("aa", "b")),
		"one value for each": ff.Sealed(template + "\x1e\x01k" + ff.Listpack("1", "v", "w")),
		"one value for":      ff.Sealed(template + "\x1e\x01k" + ff.Listpack("1")),
		"is not a time":      ff.Dragonfly("\x20\x01s\x01" + ff.Str("m", "soon")),
		"in the pieces":      ff.Dragonfly(ff.Piece(1, "\x00\x01k\x05ab")),
		"more than one key":  ff.Dragonfly(ff.Piece(1, "\x00\x01k\x01v"), ff.Piece(1, "\x00\x01l\x01v")),
		"hold no key":        ff.Dragonfly(ff.Piece(1, "\xfc"+ff.U64(1))),
		"follow its frame":   ff.Dragonfly("\xca" + ff.Str(ff.LZ4("\x00\x01k\x01v")+ff.LZ4("\x00\x01l\x01v"))),
		"inside another":     ff.Dragonfly(block(block("\x00\x01k\x01v"))),
		"compressed block":   ff.Dragonfly(block("\x00\x01k\x01")),
		"frame is damaged":   ff.Dragonfly(strings.Replace(block("\x00\x01k\x01v"), "\x01v", "\x01w", 1)),
		"has no time":        ff.Sealed("REDIS0009" + someRecords + ff.Aux("keydb-subexpire-key", "x") + ff.Aux("something-else-here!", "1")),
	} {
		_, err := keysIn(file)
		if _, damaged := errors.AsType[*rdb.FormatError](err); !damaged || !strings.Contains(err.Error(), says) {
			t.Errorf("want damage that says %q, got %v", says, err)
		}
	}
}

func TestPiecesOfAnySizeAreJoined(t *testing.T) {
	text := strings.Repeat("0123456789", 1<<20)
	record := "\x00" + ff.Str("large", text)
	pieces := ff.Piece(1, record[:3]) + ff.Piece(2, "\x00\x01k\x01v") + ff.Piece(1, record[3:9<<20]) + ff.Piece(1, record[9<<20:])
	for _, file := range []string{ff.Dragonfly(pieces), ff.Dragonfly("\xc9" + ff.Str(ff.Zstd(pieces)))} {
		got := map[string]string{}
		must(0, eachEntry(strings.NewReader(file), func(e *rdb.Entry) error {
			if e.Kind == rdb.KindKey {
				got[string(e.Key)] = string(must(e.Value.AppendString(nil)))
			}
			return nil
		}))
		if !maps.Equal(got, map[string]string{"large": text, "k": "v"}) {
			t.Errorf("got %d keys, and %d bytes of the large one", len(got), len(got["large"]))
		}
	}
}

// The TTLs follow their key, wherever a window or a batch ends, and however large the key is.
func TestMemberTTLsStayWithTheirKey(t *testing.T) {
	const keys = 9000
	var file strings.Builder
	file.WriteString("REDIS0009" + select0)
	member := func(i int) string {
		if i%3000 == 1500 {
			return strings.Repeat("m", 5<<20)
		}
		return strings.Repeat("m", i%150+1)
	}
	for i := range keys {
		file.WriteString("\xfc" + ff.U64(int64(i+1)) + ff.Aux("mvcc-tstamp", "1") + "\x02" + ff.Str(strconv.Itoa(i)) + "\x02" + ff.Str(member(i), "n"))
		file.WriteString(ff.MemberTTL(member(i), int64(i)) + ff.MemberTTL("n", 7))
	}
	whole := ff.Sealed(file.String())
	for _, in := range []io.Reader{strings.NewReader(whole), bytes.NewBufferString(whole), strings.NewReader(ff.Wrapped(whole)["LZ4"])} {
		i := 0
		must(0, eachEntry(in, func(e *rdb.Entry) error {
			if !maps.Equal(e.MemberTTLs(), map[string]int64{member(i): int64(i), "n": 7}) || e.ExpiresAt != int64(i+1) {
				t.Fatalf("key %s has %d member TTLs, and expires at %d", e.Key, len(e.MemberTTLs()), e.ExpiresAt)
			}
			i++
			return nil
		}))
		if i != keys {
			t.Errorf("%d keys", i)
		}
	}
}

func fuzzRecords(f *testing.F, file func(records string) string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, records string) {
		err := eachEntry(strings.NewReader(file(records)), func(e *rdb.Entry) error {
			exercise(t, e)
			return nil
		})
		if err != nil && !fault.IsData(err) {
			t.Errorf("damage gave %T: %v", err, err)
		}
	})
}

func FuzzTemplates(f *testing.F) {
	fuzzRecords(f, func(records string) string { return ff.Sealed("REDIS0015" + records) }, templateRecords)
}

func FuzzDragonfly(f *testing.F) {
	fuzzRecords(f, func(records string) string { return ff.Dragonfly(records) }, dragonflyRecords...)
}

func FuzzKeyDB(f *testing.F) {
	fuzzRecords(f, func(records string) string { return ff.Sealed("REDIS0009" + records) }, keyDBRecords)
}

func FuzzWrapper(f *testing.F) {
	wrapped := ff.Wrapped(ff.Sealed("VALKEY080" + someRecords))
	fuzzRecords(f, func(rest string) string { return "VCS\x01" + rest }, wrapped["LZ4"][4:], wrapped["zstd"][4:])
}

func TestALargeSketchIsCarriedWhole(t *testing.T) {
	const width = 700_000
	stored := ff.Len(width) + "\x01\x00" + strings.Repeat("counters", width)
	file := ff.Dragonfly(select0, "\x23"+ff.Str("cms")+stored, "\x00\x01a\x011")
	for _, in := range []io.Reader{strings.NewReader(file), bytes.NewBufferString(file)} {
		var got []string
		err := eachEntry(in, func(e *rdb.Entry) error {
			if e.Kind != rdb.KindKey || e.Value.Type() != rdb.TypeModule {
				return nil
			}
			return e.Value.ModuleItems(func(item rdb.ModuleItem) error {
				got = append(got, string(item.Text))
				return nil
			})
		})
		if err != nil || len(got) != 1 || got[0] != stored {
			t.Errorf("got %d items, %v", len(got), err)
		}
	}
}

func TestAFrameWithTooLargeAWindowIsNotDamaged(t *testing.T) {
	const window256MiB = "\x90"
	_, err := keysIn("VCS\x01\x02\x00\x01\x28\xb5\x2f\xfd\x00" + window256MiB + "\x49\x00\x00VALKEY080")
	if !fault.IsLimit(err) || fault.Has[*rdb.FormatError](err) {
		t.Errorf("got %v", err)
	}
}
