package resp

import (
	"errors"

	"github.com/rdbtool/rdbtool/internal/codec/packed"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Kind tells the commands that steer the loader from those that act on data.
type Kind uint8

// The kinds of command.
const (
	Plain Kind = iota
	Select
	Multi
	Exec
)

// ErrOpenTransaction is the cause given for a transaction that was never
// closed and yet is followed by what a restarted server writes.
var ErrOpenTransaction = errors.New("a transaction with no EXEC holds a SELECT or another MULTI, so a server may have restarted and written on")

// KindOf returns the kind of the command with this name, in any letter case.
func KindOf(name []byte) Kind {
	switch len(name) {
	case len("exec"):
		if folds(name, "exec") {
			return Exec
		}
	case len("multi"):
		if folds(name, "multi") {
			return Multi
		}
	case len("select"):
		if folds(name, "select") {
			return Select
		}
	}
	return Plain
}

func folds(name []byte, lower string) bool {
	for i := range len(lower) {
		if name[i]|0x20 != lower[i] {
			return false
		}
	}
	return true
}

// Selected returns the database that a SELECT names, or false if the command
// fails on every server.
func Selected(args [][]byte) (db int, ok bool) {
	if len(args) < 2 {
		return 0, false
	}
	n, ok := packed.ParseInt(args[1])
	if !ok || n < 0 || n > rdb.MaxDB {
		return 0, false
	}
	return int(n), true
}
