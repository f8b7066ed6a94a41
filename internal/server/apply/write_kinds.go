package apply

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
)

// A writeKind is a set of ways in which a value has been written.
type writeKind uint8

const (
	counted writeKind = 1 << iota
	assigned
	appended
	patched
	pushedLeft
	popped
)

// writeKinds says how the application writes its keys. A value on the server that differs from the AOF's was
// written after the AOF was read, and only this tells whether it counts on from zero or stands for itself.
type writeKinds struct {
	// byName has the last way since the accident, and byPattern all the ways of names that look alike.
	byName, byPattern map[uint64]writeKind
	// pieces counts, for each key, the steps of earlier runs that wrote a part of it.
	pieces map[marker.Subject]int
}

// An Accident tells the commands of an AOF apart.
type Accident struct {
	// Follows reports whether a command came after it began, and MayBePart whether it is perhaps being undone.
	Follows, MayBePart func(*aof.Command) bool
}

// Commands are those of an AOF before a number.
type Commands struct {
	AOF    *aof.Log
	Before int64
}

func readWriteKinds(ctx context.Context, job *Job, accident Accident) (*writeKinds, error) {
	table, err := command.NewTable(job.Renames)
	if err != nil {
		return nil, err
	}
	h := &writeKinds{byName: map[uint64]writeKind{}, byPattern: map[uint64]writeKind{}, pieces: map[marker.Subject]int{}}
	never := func(*aof.Command) bool { return false }
	for _, earlier := range job.Earlier {
		if err := h.read(ctx, earlier, table, Accident{never, never}); err != nil {
			return nil, err
		}
	}
	return h, h.read(ctx, Commands{job.AOF, math.MaxInt64}, table, accident)
}

func (h *writeKinds) read(ctx context.Context, from Commands, table *command.Table, accident Accident) error {
	byUndo := false
	for commands := from.AOF.Commands(); ctx.Err() == nil; {
		c, err := commands.Next()
		if _, torn := errors.AsType[*aof.TornError](err); torn || errors.Is(err, io.EOF) || err == nil && c.Number >= from.Before {
			return nil
		} else if err != nil {
			return err
		}
		command := table.Lookup(c.Args)
		switch {
		case command == nil || !command.Accepts(len(c.Args)) || len(c.Args) < 2:
		case command.Name == "APPEND" && marker.IsKey(c.Args[1]):
			for r := range marker.Records(c.Args[2]) {
				byUndo = r.Kind == marker.Begin
				if r.Kind == marker.Piece {
					h.pieces[r.Subject]++
				}
			}
		case !byUndo:
			h.learn(command.Name, c.Args, accident.Follows(c), accident.MayBePart(c))
		}
	}
	return ctx.Err()
}

func (h *writeKinds) learn(name string, args [][]byte, after, suspect bool) {
	key := args[1]
	// Before the accident, a plain write may only have given a counter its start.
	assigns := after && !suspect
	note := func(applies bool, way writeKind, key, field []byte, fieldCounts bool) {
		if !applies {
			return
		}
		if after {
			h.byName[nameHash(key, field)] = way
		}
		if !fieldCounts {
			field = nil
		}
		h.byPattern[patternHash(key, field)] |= way
	}
	switch name {
	case "INCR", "DECR", "INCRBY", "DECRBY":
		note(true, counted, key, nil, false)
	case "SET", "SETEX", "PSETEX", "GETSET":
		hasTTL := name == "SETEX" || name == "PSETEX" || len(args) > 4
		note(assigns || hasTTL && !suspect, assigned, key, nil, false)
	case "MSET":
		for i := 1; i < len(args); i += 2 {
			note(assigns, assigned, args[i], nil, false)
		}
	case "APPEND":
		note(true, appended, key, nil, false)
	case "SETBIT":
		note(true, patched, key, nil, false)
	case "HINCRBY":
		note(true, counted, key, args[2], true)
	case "HSET", "HMSET":
		for i := 2; i+1 < len(args); i += 2 {
			note(assigns && isInteger(args[i+1]), assigned, key, args[i], true)
		}
	case "ZINCRBY":
		note(true, counted, key, args[3], false)
	case "ZADD":
		if len(args) == 5 && bytes.EqualFold(args[2], []byte("INCR")) {
			note(true, counted, key, args[4], false)
		} else {
			note(!suspect, assigned, key, args[len(args)-1], false)
		}
	case "ZPOPMIN", "ZPOPMAX":
		h.byPattern[patternHash(key, nil)] |= popped
	case "LPUSH", "LPUSHX":
		h.byPattern[patternHash(key, nil)] |= pushedLeft
	case "RPOPLPUSH":
		h.byPattern[patternHash(args[2], nil)] |= pushedLeft
	}
}

// of returns how a string, a field or a member is written. Members of one sorted set are all written alike.
func (h *writeKinds) of(key, element []byte, isField bool) writeKind {
	if way, known := h.byName[nameHash(key, element)]; known {
		return way
	}
	if !isField {
		element = nil
	}
	return h.byPattern[patternHash(key, element)] &^ (pushedLeft | popped)
}

func (h *writeKinds) has(key []byte, way writeKind) bool {
	return h.byPattern[patternHash(key, nil)]&way != 0
}

func nameHash(key, element []byte) uint64 { return xxh3.HashSeed(element, xxh3.Hash(key)) }

func patternHash(key, field []byte) uint64 {
	var room [128]byte
	return xxh3.Hash(appendPattern(append(appendPattern(room[:0], key), 0), field))
}

// appendPattern appends a name without the words that hold digits.
func appendPattern(dst, name []byte) []byte {
	start, hasDigit := len(dst), false
	for i := 0; i <= len(name); i++ {
		if i < len(name) && reuse.IsWordByte(name[i]) {
			dst, hasDigit = append(dst, name[i]), hasDigit || name[i] <= '9'
			continue
		}
		if hasDigit {
			dst = dst[:start]
		}
		dst = append(dst, name[i:min(i+1, len(name))]...)
		start, hasDigit = len(dst), false
	}
	return dst
}

func isInteger(text []byte) bool {
	_, ok := parseInteger(text)
	return ok
}

func parseInteger(text []byte) (int64, bool) {
	const longest = 20
	if len(text) == 0 || len(text) > longest || text[0] > '9' {
		return 0, false
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	return n, err == nil
}
