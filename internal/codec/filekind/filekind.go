// Package filekind tells archives, compressed files and other binary files by their first bytes.
package filekind

import (
	"bytes"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// HeadSize is how many bytes it takes to tell.
const HeadSize = 512

// The kinds that may have an RDB or an AOF inside.
const (
	Tar        = "a tar archive; unpack it first"
	Compressed = "a compressed file; unpack it first"
)

// Of returns a phrase such as "a Parquet file", or "" if head starts no kind that it knows.
func Of(head []byte) string {
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) })
	}
	switch {
	case len(head) > 262 && string(head[257:262]) == "ustar":
		return Tar
	case has("PK\x03\x04", "PK\x05\x06"):
		return "a zip archive; unpack it first"
	case has("Rar!\x1a", "070701", "070702", "070707", "!<arch>"):
		return "a RAR, cpio or ar archive; unpack it first"
	case has("BZh", "\xfd7zXZ\x00", "\x04\x22\x4d\x18", "7z\xbc\xaf"), Compression(head) != "":
		return Compressed
	case has("Salted__", "age-encryption.org/", "-----BEGIN PGP"):
		return "an encrypted file; decrypt it first"
	case has("\xff\xfe", "\xfe\xff") && bytes.Contains(head[:min(len(head), 4)], []byte{0}):
		return "UTF-16 text, which PowerShell's > makes of any output; copy the file again, byte for byte"
	case has("PAR1"):
		return "a Parquet file"
	case has("SQLite format 3", "PGDMP"):
		return "the file of another database"
	case has("\x7fELF", "%PDF-", "\x89PNG", "GIF87a", "GIF89a", "\xff\xd8\xff\xe0", "\xff\xd8\xff\xe1"):
		return "a program, document or image"
	}
	return ""
}

// Compression returns "gzip", "zstd" or "".
func Compression(head []byte) string {
	var frame zstd.Header
	switch {
	case bytes.HasPrefix(head, []byte{0x1f, 0x8b}):
		return "gzip"
	case frame.Decode(head) == nil:
		return "zstd"
	}
	return ""
}
