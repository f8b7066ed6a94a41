package rewrite

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

// deepestWrap is how often KeyDB passes a write on from one active replica to the next.
const deepestWrap = 64

// unwrap visits the commands inside RREPLAY source commands [db [time]]. They have its number and place, and no Raw.
func (w *walker) unwrap(outer *aof.Command, visit visitor, depth int) error {
	refuse := func(cause string) error {
		return &CommandError{Place: w.place(outer), Name: "RREPLAY", Err: errors.New(cause)}
	}
	inner := *outer
	if len(outer.Args) > 3 {
		db, err := command.ParseDB(outer.Args[3])
		inner.DB = db
		if err != nil {
			return refuse("it names no database")
		}
	}
	for scan := resp.New(bytes.NewReader(outer.Args[2])); ; {
		if err := scan.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || len(scan.Args) == 0 {
			return refuse("what it carries is not whole commands")
		}
		inner.Args, inner.Raw = scan.Args, nil
		if db, ok := resp.Selected(inner.Args); resp.KindOf(inner.Args[0]) == resp.Select && ok {
			inner.DB = db
		}
		var err error
		switch row := w.table.Lookup(inner.Args); {
		case row != nil && row.Is(keyspace.Module):
			return refuse(fmt.Sprintf("it carries %q, which cannot be replayed from there", w.table.Name(inner.Args)))
		case !wraps(row, inner.Args):
			err = visit(&inner, row)
		case depth == deepestWrap:
			return refuse("it is nested too deeply")
		default:
			err = w.unwrap(&inner, visit, depth+1)
		}
		if err != nil {
			return err
		}
	}
}

func wraps(row *keyspace.Command, args [][]byte) bool {
	return row != nil && row.Is(command.Wraps) && row.Accepts(len(args))
}
