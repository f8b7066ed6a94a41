package aof

import (
	"context"
	"sync"

	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/rdb"
)

// A preamble is the RDB at the start of an AOF's first file.
type preamble struct {
	alone bool                  // it is known to fill the file
	size  func() (int64, error) // nil if there is no RDB
}

// HasRDB reports whether the first file starts with an RDB.
func (l *Log) HasRDB() bool { return l.preamble.size != nil }

// RDB starts a pass over the RDB that the AOF starts with. It
// returns nil if there is none.
func (l *Log) RDB() (*rdb.Reader, error) {
	if !l.HasRDB() {
		return nil, nil
	}
	newReader := rdb.NewPreambleReader
	if l.preamble.alone {
		newReader = rdb.NewReader // which refuses commands after the end
	}
	r, err := newReader(l.Parts[0].Open())
	if err != nil {
		return nil, fault.InFile(l.Parts[0].Path, err)
	}
	return r, nil
}

// RDBSize returns the offset at which the commands of the first file
// start. Where commands may follow an RDB, the first call reads it to find
// its end, and damage there is an [*rdb.FormatError].
func (l *Log) RDBSize() (int64, error) {
	switch {
	case !l.HasRDB():
		return 0, nil
	case l.preamble.alone:
		return l.Parts[0].Size, nil
	}
	return l.preamble.size()
}

func (l *Log) findRDB() error {
	part := &l.Parts[0]
	head, err := resp.Bytes(part.Open(), 0, resp.MagicSize)
	if err != nil || !resp.IsRDB(head) {
		return err
	}
	l.preamble.size = sync.OnceValues(l.measureRDB)

	// No server appends to such a base. If it also ends as an RDB does and
	// a command cannot, there is no need to read it before the commands.
	if _, _, kind := aofname.Parse(part.Name); l.ManifestPath == "" || kind != aofname.BaseRDB {
		return nil
	}
	trailer, err := resp.Tail(part.Open(), resp.TrailerSize)
	l.preamble.alone = resp.EndsLikeRDB(trailer) && trailer[len(trailer)-1] != '\n'
	return err
}

func (l *Log) measureRDB() (int64, error) {
	r, err := l.RDB()
	if err != nil {
		return 0, err
	}
	for _, err = range rdb.Entries(context.Background(), r) {
	}
	if err != nil {
		return 0, fault.InFile(l.Parts[0].Path, err)
	}
	return r.Offset(), nil
}
