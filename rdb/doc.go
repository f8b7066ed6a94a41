// Package rdb reads and writes the RDB files and DUMP payloads of Redis (RDB
// versions 1 to 15) and Valkey (up to VALKEY080). It also reads what only Valkey 9.2,
// Dragonfly and KeyDB write, and hands that out as ordinary entries.
//
// An RDB is a header, records and a checksum:
//
//	"REDIS" + 4 digits, or "VALKEY" + 3 digits
//	records: an opcode and its payload, or an encoding byte, a key and a value
//	0xFF
//	CRC-64/Jones of all that precedes, little-endian (version 5 and later)
//
// A [Reader] finds the records and verifies the checksum. It leaves each
// [Value] encoded, so a value that is skipped is never decompressed and one
// that is copied to a [Writer] is never decoded. Entries are lent: their bytes
// are reused by the next call. A value of more than a few MiB stays on disk,
// so memory follows the longest single string, not the largest key.
//
// To decode on several cores, fill a [Batch] on one goroutine and hand it to
// another. To make a value from your own data, use a [Builder]. [Target] says
// which server holds what.
//
// Damage is reported as a [*FormatError]; any other error comes from the
// underlying reader or writer, or is an [*UnsupportedError].
package rdb
