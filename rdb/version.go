package rdb

import (
	"fmt"
	"strconv"
	"strings"
)

// Fork is a family of servers.
type Fork uint8

// The forks.
const (
	Redis Fork = iota
	Valkey
	// Dragonfly is only ever the Fork of a [Header]. It has no version or target of its own.
	Dragonfly
)

func (f Fork) String() string {
	switch f {
	case Valkey:
		return "valkey"
	case Dragonfly:
		return "dragonfly"
	}
	return "redis"
}

// Version is the format that an RDB's first nine bytes name. Valkey wrote
// the Redis format until its release 9.0.
type Version struct {
	Fork   Fork
	Number int
}

const (
	magicSize = 9
	// Valkey's own numbering starts here, on top of Redis's version 11.
	firstValkeyNumber = 80
	lastSharedNumber  = 11
)

// The versions that introduced the parts of the file around the values.
const (
	sinceMillisecondExpiry = 3
	sinceChecksum          = 5
	sinceAux               = 7
	sinceUsage             = 9
	sinceModuleAux         = 9
	sinceFunctions         = 10
	sinceKeyMeta           = 13
)

// String returns the first nine bytes of such an RDB, such as "REDIS0011".
func (v Version) String() string {
	if v.Fork == Valkey {
		return fmt.Sprintf("VALKEY%03d", v.Number)
	}
	return fmt.Sprintf("REDIS%04d", v.Number)
}

// has reports whether v includes what Redis added in the given version.
func (v Version) has(since int) bool {
	if v.Fork == Valkey {
		return since <= lastSharedNumber
	}
	return since <= v.Number
}

// Holds reports whether values in encoding e may appear in an RDB of this version.
func (v Version) Holds(e Encoding) bool {
	if e == EncodingHashTTLValkey {
		return v.Fork == Valkey
	}
	return e.known() && v.has(int(encodings[e].since))
}

func parseMagic(magic []byte) (Version, bool) {
	var v Version
	digits, ok := strings.CutPrefix(string(magic), "REDIS")
	if !ok {
		v.Fork = Valkey
		digits, ok = strings.CutPrefix(string(magic), "VALKEY")
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	v.Number = int(number)
	oldest := 1
	if v.Fork == Valkey {
		oldest = firstValkeyNumber
	}
	return v, ok && err == nil && len(magic) == magicSize && v.Number >= oldest
}
