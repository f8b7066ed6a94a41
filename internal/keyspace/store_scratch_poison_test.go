//go:build poison

package keyspace

import (
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/poison"
)

func TestOnlyAPinnedRecordOutlastsItsCommand(t *testing.T) {
	var d scratch
	table := keyTable{scratch: &d}
	for _, name := range []string{"a", "b", "c"} {
		table.overwrite([]byte(name), formString, []byte(name), expiry{})
	}
	found, pinned := table.find([]byte("a")), table.pin([]byte("b"))
	data := found.value.(*str).data
	d.clear()
	table.find([]byte("c"))
	if found.value != nil || data[0] != poison.Byte {
		t.Errorf("%v and %q outlast their loan", found.value, data)
	}
	if got := pinned.value.(*str).data; string(got) != "b" {
		t.Errorf("the pinned value is %q", got)
	}
}
