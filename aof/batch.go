package aof

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	markPrefix = "#MARK:"
	maxMark    = 512
)

// A Batch collects commands and transactions for one append, which costs one
// write and at most one fsync. The zero value is an empty batch. A mistake in
// building it makes the append fail and write nothing.
type Batch struct {
	buf             []byte
	commands        int
	firstDB, lastDB int
	// open is true from Multi to Exec; begun, once the MULTI is in buf.
	open, begun bool
	mark        string // the mark at the end of buf, if one is there
	notBefore   int64
	err         error
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() { *b = Batch{buf: b.buf[:0]} }

// Size returns the number of bytes collected.
func (b *Batch) Size() int { return len(b.buf) }

func (access) Commands(b *Batch) iter.Seq2[int, [][]byte] {
	return func(yield func(int, [][]byte) bool) {
		for scan, db := resp.New(bytes.NewReader(b.buf)), b.firstDB; scan.Next() == nil; {
			if len(scan.Args) == 0 {
				continue
			}
			switch kind := resp.KindOf(scan.Args[0]); {
			case kind == resp.Select:
				db, _ = resp.Selected(scan.Args)
			case kind == resp.Plain && !yield(db, scan.Args):
				return
			}
		}
	}
}

// Add copies in a command for a database. SELECT, MULTI, EXEC and DISCARD are
// refused: the batch writes what is needed of them.
func (b *Batch) Add(db int, args ...[]byte) { addCommand(b, db, args) }

// AddStrings is Add for strings.
func (b *Batch) AddStrings(db int, args ...string) { addCommand(b, db, args) }

func addCommand[T string | []byte](b *Batch, db int, args []T) {
	switch {
	case len(args) == 0 || len(args[0]) == 0:
		b.fail(errors.New("a command needs a name"))
		return
	case db < 0 || db > rdb.MaxDB:
		b.fail(fmt.Errorf("there is no database %d", db))
		return
	case steersLoader([]byte(args[0])):
		b.fail(fmt.Errorf("%q cannot be appended as a command; pass the database, and use Batch.Multi and Batch.Exec", string(args[0])))
		return
	}
	// The SELECT goes before the MULTI: a torn transaction that holds one reads as damage.
	if b.commands == 0 {
		b.firstDB = db
	} else if db != b.lastDB {
		b.buf = appendSelect(b.buf, db)
	}
	if b.open && !b.begun {
		b.buf, b.begun = AppendCommand(b.buf, "MULTI"), true
	}
	b.buf = AppendCommand(b.buf, args...)
	b.commands++
	b.lastDB, b.mark = db, ""
}

func steersLoader(name []byte) bool {
	return resp.KindOf(name) != resp.Plain || len(name) == len("discard") && bytes.EqualFold(name, []byte("discard"))
}

func appendSelect(dst []byte, db int) []byte {
	return AppendInt(AppendArg(AppendHeader(dst, 2), "SELECT"), int64(db))
}

// Multi starts a transaction: the commands up to Exec load all or not at all.
func (b *Batch) Multi() {
	if b.open {
		b.fail(errors.New("a transaction cannot start inside another"))
	}
	b.open = true
}

// Exec ends the transaction. An empty one leaves nothing in the AOF.
func (b *Batch) Exec() {
	if !b.open {
		b.fail(errors.New("there is no transaction to end"))
	}
	if b.begun {
		b.buf = AppendCommand(b.buf, "EXEC")
	}
	b.open, b.begun = false, false
}

// Mark records how far the commands before it reach in the caller's own terms,
// such as a replication offset; see [Store.Recovery]. The text is one line of 1
// to 512 bytes. It becomes an annotation, which servers from Redis 7 on skip.
func (b *Batch) Mark(text string) {
	if b.open {
		b.fail(errors.New("a mark cannot stand inside a transaction"))
	}
	b.fail(checkMark(text))
	b.buf, b.mark = appendMark(b.buf, text), text
}

// Late says that the batch's commands are written down late, and ran at some time from notBefore on.
// With timestamps it becomes an annotation, so that no reader takes theirs as exact.
func (b *Batch) Late(notBefore time.Time) { b.notBefore = max(notBefore.Unix(), 1) }

func checkMark(text string) error {
	if text == "" || len(text) > maxMark || strings.ContainsAny(text, "\r\n\x00") {
		return fmt.Errorf("a mark must be one line of 1 to %d bytes", maxMark)
	}
	return nil
}

func appendMark(dst []byte, text string) []byte {
	if text == "" {
		return dst
	}
	return append(append(append(dst, markPrefix...), text...), '\r', '\n')
}

func (b *Batch) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *Batch) check() error {
	if b.err == nil && b.open {
		return errors.New("the batch ends inside a transaction")
	}
	return b.err
}
