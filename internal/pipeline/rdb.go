package pipeline

import (
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

// Writers lets several cores encode for one RDB.
var Writers = private.Take[private.Writers[rdb.Writer, rdb.Entry]]()

// RDBEncoder is an [Encoder] for an RDB.
type RDBEncoder = private.Encoder[rdb.Writer, rdb.Entry]

// ToRDB returns a sink that writes to w.
func ToRDB(w *rdb.Writer) Sink {
	return Encode(
		func(out io.Writer) RDBEncoder { return Writers.NewEncoder(w, out) },
		func(db int, p []byte) error { return Writers.WriteEncoded(w, db, p) })
}
