package report

import (
	"slices"
	"strconv"
	"testing"
)

func TestWriteCountsKeepTheMostWrittenAmongManyKeys(t *testing.T) {
	var (
		counts writeCounts
		batch  writeBatch
	)
	const keys = 3 * mostCountedKeys
	for i := range keys {
		batch.add(0, strconv.AppendInt(nil, int64(i), 10))
		if i%1024 == 0 {
			batch.add(1, []byte("steady"))
			counts.take(&batch)
		}
	}
	for _, db := range []int{0, 0, 0, 2, 2} {
		batch.add(db, []byte("late"))
	}
	counts.take(&batch)
	want := []WrittenKey{{1, "steady", keys / 1024, false}, {0, "late", 3, true}, {2, "late", 2, true}, {0, "0", 1, false}}
	if got := counts.ranked(len(want)); !slices.Equal(got, want) || len(counts.counted) > mostCountedKeys {
		t.Errorf("got %v of %d keys, want %v", got, len(counts.counted), want)
	}
}
