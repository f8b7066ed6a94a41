//go:build poison

package rdb_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/poison"
	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

func TestEntriesAreOverwrittenWithTheirBatch(t *testing.T) {
	r := must(rdb.NewReader(bytes.NewReader(must(os.ReadFile(fixtures.RDB(testserver.Redis88).Path(t))))))
	var batch rdb.Batch
	if err := r.ReadBatch(&batch); err != nil {
		t.Fatal(err)
	}
	read := batch.Entries[len(batch.Entries)-1].Key
	batch.Reset()
	batch.Add(&rdb.Entry{Key: []byte("copied")})
	copied := batch.Entries[0].Key
	batch.Reset()
	batch.Add(&rdb.Entry{Key: []byte("the next")})
	for _, key := range [][]byte{read, copied} {
		if len(key) == 0 || bytes.Count(key, []byte{poison.Byte}) != len(key) {
			t.Errorf("%q outlasts its loan", key)
		}
	}
}
