// Package forkfiles builds, byte by byte, the files of servers that cannot be installed for tests.
// It shares no code with the reader.
package forkfiles

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/rdbtool/rdbtool/checksum"
)

// Len encodes a length.
func Len(n int) string {
	if n < 64 {
		return string([]byte{byte(n)})
	}
	return string(binary.BigEndian.AppendUint32([]byte{0x80}, uint32(n)))
}

// Str encodes strings, one after another.
func Str(texts ...string) string {
	var out strings.Builder
	for _, text := range texts {
		out.WriteString(Len(len(text)) + text)
	}
	return out.String()
}

// U32 encodes a number in 4 bytes.
func U32(n int) string { return string(binary.LittleEndian.AppendUint32(nil, uint32(n))) }

// U64 encodes a number in 8 bytes.
func U64(n int64) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(n))) }

// Aux encodes an auxiliary field.
func Aux(name, value string) string { return "\xfa" + Str(name, value) }

// Listpack encodes a listpack of short strings, in which a single digit is an integer.
func Listpack(items ...string) string {
	var body []byte
	for _, item := range items {
		if len(item) == 1 && item[0] >= '0' && item[0] <= '9' {
			body = append(body, item[0]-'0', 1)
		} else {
			body = append(append(append(body, 0x80|byte(len(item))), item...), byte(len(item)+1))
		}
	}
	return Str(U32(len(body)+7) + U32(len(items))[:2] + string(body) + "\xff")
}

// Sealed adds the end mark and the checksum.
func Sealed(start string) string {
	return start + "\xff" + U64(int64(checksum.Update(0, []byte(start+"\xff"))))
}

// Dragonfly returns an RDB of Dragonfly 1.40, which has no checksum.
func Dragonfly(records ...string) string {
	return "REDIS0009" + Aux("redis-ver", "6.2.11") + Aux("df-ver", "df-v1.40.0") + Aux("redis-bits", "64") + strings.Join(records, "") + "\xff" + U64(0)
}

// Piece encodes a piece of one of Dragonfly's large values.
func Piece(id int, data string) string { return "\xe0" + U32(id) + U32(len(data)) + data }

// MemberTTL encodes what follows a key of KeyDB for each member that has a TTL.
func MemberTTL(member string, at int64) string {
	return Aux("keydb-subexpire-key", member) + Aux("keydb-subexpire-when", strconv.FormatInt(at, 10))
}

// LZ4 returns a frame with small blocks and every checksum.
func LZ4(plain string) string {
	var out strings.Builder
	w := lz4.NewWriter(&out)
	if err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.BlockChecksumOption(true)); err != nil {
		panic(err)
	}
	_, _ = w.Write([]byte(plain)) // memory does not fail
	_ = w.Close()
	return out.String()
}

var zstdEncoder, _ = zstd.NewWriter(nil) // only options can fail

// Zstd returns a frame with a checksum.
func Zstd(plain string) string { return string(zstdEncoder.EncodeAll([]byte(plain), nil)) }

// Wrapped returns an RDB as Valkey 9.2 compresses it, by codec, with a zero in place of the checksum.
func Wrapped(rdb string) map[string]string {
	rdb = rdb[:len(rdb)-8] + U64(0)
	return map[string]string{"LZ4": "VCS\x01\x01\x00\x01" + LZ4(rdb), "zstd": "VCS\x01\x02\x00\x01" + Zstd(rdb)}
}
