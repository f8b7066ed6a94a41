package rdb

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Header is what the start of an RDB says about it. Apart from Version, a
// field is zero if the RDB does not give it.
type Header struct {
	Version Version
	// Fork and Release name the server that wrote it, such as Redis and "7.2.11".
	Fork    Fork
	Release string
	// WrittenAt is when the server began to write it.
	WrittenAt time.Time
	// InAOF is set if it was written as the base or preamble of an AOF.
	InAOF bool
}

// Target returns the server that wrote the RDB or, if that is not known,
// the oldest that loads it. For a version newer than any known one, it returns
// the newest server of that fork, and for Dragonfly the oldest that holds its keys.
func (h Header) Target() Target {
	if h.Fork == Dragonfly {
		return dragonflyTarget
	}
	if t, ok := ServerTarget(h.Fork, h.Release); ok && t.Version() == h.Version {
		return t
	}
	if t, ok := OldestTarget(h.Version); ok {
		return t
	}
	newest := slices.IndexFunc(targets, func(t Target) bool { return t.fork > h.Version.Fork })
	if newest < 0 {
		newest = len(targets)
	}
	return targets[newest-1]
}

// readAux fills the header from the auxiliary fields at the start of records.
func (h *Header) readAux(records []byte) {
	h.Fork = h.Version.Fork
	c := cursor{buf: records}
	var nameRoom, valueRoom []byte
	byServer := false // our own files do not say redis-bits
	for c.pos < len(records) && records[c.pos] == opAux {
		c.pos++
		name, value := c.text(&nameRoom), c.text(&valueRoom)
		if c.err != nil {
			return
		}
		switch string(name) {
		case "redis-ver":
			if h.Fork == Redis {
				h.Release = string(value)
			}
		case "valkey-ver":
			h.Fork, h.Release = Valkey, string(value)
		case "df-ver":
			if h.Version.Number == forkedNumber {
				h.Fork, h.Release = Dragonfly, strings.TrimPrefix(strings.TrimPrefix(string(value), "df-"), "v")
			}
		case "redis-bits":
			byServer = true
		case "ctime":
			if seconds, err := strconv.ParseInt(string(value), 10, 64); err == nil {
				h.WrittenAt = time.Unix(seconds, 0)
			}
		case "aof-base", "aof-preamble":
			h.InAOF = string(value) == "1"
		}
	}
	if byServer && h.mayBeKeyDB() && isUnnamedDragonfly(h.Release, records[c.pos:]) {
		h.Fork, h.Release = Dragonfly, ""
	}
}

// aux returns the names and values that readAux turns back into h.
func (h Header) aux() [][2]string {
	var fields [][2]string
	if h.Release != "" {
		fields = append(fields, [2]string{h.Fork.String() + "-ver", h.Release})
	}
	if !h.WrittenAt.IsZero() {
		fields = append(fields, [2]string{"ctime", strconv.FormatInt(h.WrittenAt.Unix(), 10)})
	}
	switch {
	case h.InAOF && h.Version.has(sinceFunctions):
		fields = append(fields, [2]string{"aof-base", "1"})
	case h.InAOF:
		fields = append(fields, [2]string{"aof-preamble", "1"})
	}
	return fields
}
