package rdb

import (
	"bytes"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// requireSameFraming gives records to the short cut, and returns how many it took.
func requireSameFraming(t *testing.T, fork Fork, records []byte) int {
	t.Helper()
	const base = 9
	start := Reader{header: Header{Version: Version{Fork: fork}}, db: 3}
	short, long := start, start
	got, want := Batch{Entries: make([]Entry, 0, 4)}, Batch{}
	ahead, behind := cursor{buf: records, base: base}, cursor{buf: records, base: base}
	short.frameCommon(&ahead, &got)
	for behind.pos < ahead.pos && behind.err == nil {
		long.frameRecord(&behind, &want)
	}
	sameEntry := func(a, b Entry) bool { return reflect.DeepEqual(a, b) }
	if behind.err != nil || behind.pos != ahead.pos || behind.sawLZF != ahead.sawLZF || !slices.EqualFunc(got.Entries, want.Entries, sameEntry) {
		t.Fatalf("%.200q: the short cut gives %v up to %d, and the long way %v up to %d, %v", records, got.Entries, ahead.pos, want.Entries, behind.pos, behind.err)
	}
	return len(got.Entries)
}

func TestShortCutFramesAsTheLongWayDoes(t *testing.T) {
	attributes := []string{
		"", "\xf9\x05", "\xf8\x05", "\xf8\x41\x05", "\xf8\x80\x01\x02\x03\x04", "\xf8\x81\x01\x02\x03\x04\x05\x06\x07\x08",
		"\xfc\x01\x02\x03\x04\x05\x06\x07\x08", "\xfc\x01\x02\x03\x04\x05\x06\x07\x08\xf9\x00", "\xfc\xff\xff\xff\xff\xff\xff\xff\xff",
	}
	awkward := []byte{0, 1, 2, 16, 18, 22, 23, 25, 0x3f, length14, 0x7f, length32, length64, stringInt8, stringInt32, stringLZF, 0xc4, opIdle, opExpiryMillis}
	random := rand.New(rand.NewPCG(1, 0))
	for _, kind := range testserver.Kinds {
		snapshot, err := os.ReadFile(fixtures.RDB(kind).Path(t))
		if err != nil {
			t.Fatal(err)
		}
		reader, err := NewReader(bytes.NewReader(snapshot))
		if err != nil {
			t.Fatal(err)
		}
		fork, taken := reader.Version().Fork, 0
		for e, err := reader.Next(); err == nil; e, err = reader.Next() {
			rest := snapshot[e.Offset:min(int(e.Offset)+2000, len(snapshot))]
			for _, attribute := range attributes {
				records := append([]byte(attribute), rest...)
				taken += requireSameFraming(t, fork, records)
				for range 10 {
					records[random.IntN(min(len(records), 40))] = awkward[random.IntN(len(awkward))]
					requireSameFraming(t, fork, records)
				}
			}
		}
		if taken == 0 {
			t.Errorf("%s: the short cut took nothing", kind)
		}
	}
}
