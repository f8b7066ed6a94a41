package packed

import (
	"slices"
	"testing"
)

func walk(format Format, data []byte) (items []string, err error) {
	var (
		it     Iter
		digits Digits
	)
	for it.Reset(format, data); it.Next(); {
		items = append(items, string(it.Bytes(&digits)))
	}
	return items, it.Err()
}

// The servers judge these formats in the tests of package rdb. Here, any bytes
// must give an error or as many items as the container claims.
func fuzzContainer(f *testing.F, format Format, seed string, want ...string) {
	if got, err := walk(format, []byte(seed)); err != nil || !slices.Equal(got, want) {
		f.Fatalf("the seed holds %q, %v; want %q", got, err, want)
	}
	f.Add([]byte(seed))
	f.Fuzz(func(t *testing.T, data []byte) {
		var it Iter
		it.Reset(format, data)
		count := it.Count()
		items, err := walk(format, data)
		if err != nil {
			return
		}
		if count != len(items) {
			t.Errorf("it counts %d items, and has %d", count, len(items))
		}
		var builder ListpackBuilder
		builder.Reset(ShortBackLength)
		for _, item := range items {
			builder.Add([]byte(item))
		}
		if again, err := walk(Listpack, builder.Finish()); err != nil || !slices.Equal(again, items) {
			t.Errorf("%q came back from a listpack as %q, %v", items, again, err)
		}
	})
}

func FuzzListpack(f *testing.F) {
	fuzzContainer(f, Listpack, "\x13\x00\x00\x00\x04\x00\x81a\x02\x07\x01\xdf\xff\x02\xf1\x10\x27\x03\xff", "a", "7", "-1", "10000")
}

func FuzzZiplist(f *testing.F) {
	fuzzContainer(f, Ziplist, "\x14\x00\x00\x00\x0f\x00\x00\x00\x03\x00\x00\x01a\x03\xf8\x02\xc0\x10\x27\xff", "a", "7", "10000")
}

func FuzzZipmap(f *testing.F) {
	fuzzContainer(f, Zipmap, "\x02\x01a\x01\x00b\x02cd\x01\x01e?\xff", "a", "b", "cd", "e")
}

func FuzzIntset(f *testing.F) {
	fuzzContainer(f, Intset, "\x02\x00\x00\x00\x02\x00\x00\x00\xff\xff\x10\x27", "-1", "10000")
}
