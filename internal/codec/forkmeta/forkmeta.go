// Package forkmeta holds what KeyDB and Dragonfly store about a key, and Redis has no place for.
// It travels in Entry.Meta, so that it stays with its key through every selection, replay and dump.
//
// JSON lines store these bytes, so the layout must not change:
//
//	0xFF, with which no metadata of a module starts
//	1 for KeyDB, else 0
//	uvarint flags, uvarint memcached flags
//	for each member, ascending: uvarint size, the name, varint expiry time
package forkmeta

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
)

const marker = 0xff

// ScheduledScript is the module name under which a key made by KEYDB.CRON stands.
const ScheduledScript = "KeyDBcron"

// IsOwnType reports whether a module name stands for a type that only one fork has, and no module.
func IsOwnType(module string) bool {
	return module == ScheduledScript || strings.HasPrefix(module, "Dfly")
}

// Meta is the decoded form.
type Meta struct {
	// KeyDB is set if the key comes from KeyDB, so that an RDB for no other server may keep its TTLs.
	KeyDB bool
	// Flags and MemcachedFlags are Dragonfly's.
	Flags, MemcachedFlags uint32
	// Expiry has the Unix millisecond at which each member that has a TTL expires.
	Expiry map[string]int64
}

// Is reports whether an entry's metadata is of this kind, and not that of a module.
func Is(meta []byte) bool { return len(meta) > 0 && meta[0] == marker }

// Members returns the members that have a TTL, in ascending order.
func (m Meta) Members() []string { return slices.Sorted(maps.Keys(m.Expiry)) }

// Bytes returns the encoded form, which is nil if there is nothing to keep. Equal contents give equal bytes.
func (m Meta) Bytes() []byte {
	if len(m.Expiry) == 0 && m.Flags == 0 {
		return nil
	}
	out := []byte{marker, 0}
	if m.KeyDB {
		out[1] = 1
	}
	out = binary.AppendUvarint(binary.AppendUvarint(out, uint64(m.Flags)), uint64(m.MemcachedFlags))
	for _, member := range m.Members() {
		out = binary.AppendVarint(append(binary.AppendUvarint(out, uint64(len(member))), member...), m.Expiry[member])
	}
	return out
}

// Parse returns as much as can be read of meta. Expiry is never nil.
func Parse(meta []byte) Meta {
	m := Meta{Expiry: map[string]int64{}}
	if !Is(meta) || len(meta) < 2 {
		return m
	}
	r := bytes.NewBuffer(meta[2:])
	flags, _ := binary.ReadUvarint(r) // Valid notices a failure
	memcached, err := binary.ReadUvarint(r)
	m.KeyDB, m.Flags, m.MemcachedFlags = meta[1] == 1, uint32(flags), uint32(memcached)
	for err == nil && r.Len() > 0 {
		size, _ := binary.ReadUvarint(r)
		member := string(r.Next(int(min(size, uint64(r.Len())))))
		m.Expiry[member], err = binary.ReadVarint(r)
	}
	return m
}

// Valid reports whether meta is what [Meta.Bytes] returns.
func Valid(meta []byte) bool { return Is(meta) && bytes.Equal(Parse(meta).Bytes(), meta) }
