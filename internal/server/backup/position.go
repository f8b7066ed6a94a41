package backup

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rdb"
)

// recordsSlotImport looks at the records before the first key, where a server puts that one.
func recordsSlotImport(snapshot *bufio.Reader) bool {
	head, _ := snapshot.Peek(snapshot.Size()) // a failure shows when it is read
	r, err := rdb.NewReader(bytes.NewReader(head))
	if err != nil {
		return false
	}
	for e := (&rdb.Entry{Kind: rdb.KindAux}); err == nil && e.Kind != rdb.KindKey; {
		e, err = r.Next()
	}
	return r.Traits().SlotImport
}

func fingerprint(db int, args [][]byte) uint64 {
	return xxh3.HashSeed(aof.AppendCommand(nil, args...), uint64(db))
}

// lastCommands returns the fingerprints of the last n commands of an AOF.
func lastCommands(dir string, n int) ([]uint64, error) {
	if n == 0 {
		return nil, nil
	}
	log, err := aof.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	var last []uint64
	for commands := log.Commands(); ; {
		c, err := commands.Next()
		if errors.Is(err, io.EOF) {
			return last, nil
		} else if err != nil {
			return nil, err
		}
		if c.Kind == aof.KindPlain && c.Part == len(log.Parts)-1 {
			last = append(last[max(0, len(last)+1-n):], fingerprint(c.DB, c.Args))
		}
	}
}
