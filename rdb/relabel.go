package rdb

import (
	"math/bits"

	"github.com/rdbtool/rdbtool/checksum"
)

// wasRelabelled reports whether the stored checksum proves that an RDB of a
// version that no server has is a known one whose header was edited. A header
// one bit away from the proven one is damage, and does not count.
func (r *Reader) wasRelabelled(stored uint64) bool {
	if _, known := OldestTarget(r.header.Version); known {
		return false
	}
	for _, t := range targets {
		// The CRC is linear: a change to the header changes it by the CRC of that change, padded with zeros.
		change, flips := []byte(t.Version().String()), 0
		for i, c := range []byte(r.header.Version.String()) {
			change[i] ^= c
			flips += bits.OnesCount8(change[i])
		}
		if flips > 1 && r.crc^padded(checksum.Update(0, change), r.in.offset-magicSize) == stored {
			return true
		}
	}
	return false
}
