package rdb_test

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

type overwritable struct{ bytes.Buffer }

func (o *overwritable) Overwrite(p []byte, beforeEnd int64) error {
	copy(o.Bytes()[o.Len()-int(beforeEnd):], p)
	return nil
}

func TestKeyCountsFilledInAreAsIfDeclared(t *testing.T) {
	write := func(w *rdb.Writer) error {
		for i := range 3000 {
			must(0, w.WriteEntry(&rdb.Entry{DB: i / 500 % 2 * 7, Key: []byte(strconv.Itoa(i)), Value: rdb.StringValue(nil), HasExpiry: i < 100}))
		}
		return w.Close()
	}
	var filled overwritable
	must(0, write(must(rdb.NewWriter(&filled, rdb.WriterOptions{}))))
	must(0, must(rdb.NewReader(bytes.NewReader(filled.Bytes()))).Verify(t.Context()))
	for keys, right := range map[int64]bool{1500: true, 1499: false} {
		var declared bytes.Buffer
		w := must(rdb.NewWriter(&declared, rdb.WriterOptions{}))
		private.Take[private.Writers[rdb.Writer, rdb.Entry]]().DeclareKeys(w, map[int]private.KeyCount{0: {Keys: 1500, Expiring: 100}, 7: {Keys: keys}})
		if err := write(w); (err == nil) != right || bytes.Equal(declared.Bytes(), filled.Bytes()) != right {
			t.Errorf("declaring %d keys: %v", keys, err)
		}
	}
}
