//go:build !purego

package checksum

import "golang.org/x/sys/cpu"

const (
	laneSize = 16
	// minFold is the input that fills the four lanes of fold.
	minFold = 4 * laneSize
	// maxFold keeps each call short, since assembly cannot be preempted.
	maxFold = 1 << 20
)

// multipliers move the two halves of a lane forward by four lanes, and by one.
// Each power is one short because a product of reflected operands comes out
// multiplied by x.
var multipliers = [4]uint64{
	timesX(1<<63, 512+63), timesX(1<<63, 512-1),
	timesX(1<<63, 128+63), timesX(1<<63, 128-1),
}

// fold reduces p, preceded by the bytes that gave crc, to 16 bytes with the
// same CRC. The length of p is a multiple of laneSize and at least minFold.
//
//go:noescape
func fold(crc uint64, p []byte, multipliers *[4]uint64, folded *[laneSize]byte)

func update(crc uint64, p []byte) uint64 {
	for cpu.X86.HasPCLMULQDQ && len(p) >= minFold {
		n := min(len(p)&^(laneSize-1), maxFold)
		var folded [laneSize]byte
		fold(crc, p[:n], &multipliers, &folded)
		crc, p = updateByTables(0, folded[:]), p[n:]
	}
	return updateByTables(crc, p)
}
