package aof

import (
	"bytes"
	"strconv"
)

// A Kind tells the commands that steer the loader from those that act on data.
type Kind uint8

// The kinds of command.
const (
	KindPlain Kind = iota
	KindSelect
	KindMulti
	KindExec
)

// A Command is one command of an AOF. It and its bytes are lent until the next
// call to the Reader that returned it.
type Command struct {
	// Args holds the name, in the case that the client used, and the arguments.
	Args [][]byte
	// Raw is the command as it stands in the file, so its length is the size.
	Raw []byte
	// Number counts every command of the AOF from 1, or from [Part.First], across files.
	Number int64
	// Part is the index of the file among the files of the AOF.
	Part int
	// Offset is where Raw starts in that file.
	Offset int64
	// DB is the database that the command acts on, or that a SELECT leads to.
	// A SELECT of no number from 0 to rdb.MaxDB fails, and leaves it as it was.
	DB int
	// Time is the latest timestamp annotation in Unix seconds, or 0 before the first.
	Time int64
	// NotBefore is 0 unless the command was written down late: it then ran at some time from this
	// Unix second to Time. See [Batch.Late].
	NotBefore int64
	Kind      Kind
	// InTransaction is true from a MULTI to its EXEC, both included.
	InTransaction bool
}

// AppendCommand appends the encoding of a command to dst.
func AppendCommand[T ~string | ~[]byte](dst []byte, args ...T) []byte {
	dst = AppendHeader(dst, len(args))
	for _, arg := range args {
		dst = AppendArg(dst, arg)
	}
	return dst
}

// AppendHeader starts a command that has count arguments, its name included.
// Each of them follows by [AppendArg] or [AppendInt].
func AppendHeader(dst []byte, count int) []byte {
	return appendLine(dst, '*', count)
}

// AppendArg appends one argument of a command.
func AppendArg[T ~string | ~[]byte](dst []byte, arg T) []byte {
	dst = appendLine(dst, '$', len(arg))
	dst = append(dst, arg...)
	return append(dst, '\r', '\n')
}

// AppendInt appends one argument of a command that is a decimal number.
func AppendInt(dst []byte, n int64) []byte {
	var digits [len("-9223372036854775808")]byte
	return AppendArg(dst, strconv.AppendInt(digits[:0], n, 10))
}

// AppendTimestamp appends the annotation that dates the commands after it.
// Servers before Redis 7 refuse an AOF that holds one.
func AppendTimestamp(dst []byte, unixSeconds int64) []byte {
	dst = strconv.AppendInt(append(dst, "#TS:"...), unixSeconds, 10)
	return append(dst, '\r', '\n')
}

const latePrefix = "#LATE:"

// appendLate appends the annotation that follows a timestamp, and lasts until the next.
func appendLate(dst []byte, notBefore int64) []byte {
	if notBefore == 0 {
		return dst
	}
	return append(strconv.AppendInt(append(dst, latePrefix...), notBefore, 10), '\r', '\n')
}

func parseLate(annotation []byte) (notBefore int64, ok bool) {
	digits, ok := bytes.CutPrefix(annotation, []byte(latePrefix))
	if !ok {
		return 0, false
	}
	notBefore, err := strconv.ParseInt(string(bytes.TrimSpace(digits)), 10, 64)
	return notBefore, err == nil
}

func appendLine(dst []byte, marker byte, n int) []byte {
	switch {
	case n < 10:
		return append(dst, marker, byte('0'+n), '\r', '\n')
	case n < 100:
		return append(dst, marker, byte('0'+n/10), byte('0'+n%10), '\r', '\n')
	}
	dst = strconv.AppendInt(append(dst, marker), int64(n), 10)
	return append(dst, '\r', '\n')
}
