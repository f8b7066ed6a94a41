package memory

import (
	"math"
	"math/bits"
)

const pointer = 8

// alloc returns what jemalloc takes for a request, as the servers configure it:
// steps of 8 bytes up to 64, and then four sizes for each doubling.
func alloc(size int64) int64 {
	step := int64(8)
	if size > 64 {
		step = 1 << (bits.Len64(uint64(size-1)) - 3)
	}
	return (size + step - 1) &^ (step - 1)
}

// sds returns the bytes of a server's string: a header, the text and a zero.
func sds(length int64) int64 {
	switch {
	case length > 0 && length < 1<<5:
		return length + 2
	case length < 1<<8-4:
		return shortSDS(length)
	case length < 1<<16-6:
		return length + 6
	case length < 1<<32-10:
		return length + 10
	}
	return length + 18
}

// shortSDS is the form of a string that lies inside another allocation.
func shortSDS(length int64) int64 { return length + 4 }

func text(length int64) int64 { return alloc(sds(length)) }

func powerOfTwo(n int64) int64 { return 1 << bits.Len64(uint64(max(n, 1)-1)) }

// chainedTable returns the bytes of a classic dict of n entries, without their contents.
func chainedTable(n int64) int64 { return pointer*dictSlots(n) + n*3*pointer }

func dictSlots(n int64) int64 { return powerOfTwo(max(n, 4)) }

// keyOnlyTable is for a dict without values, where the last key of each chain needs no entry.
func keyOnlyTable(n int64) int64 {
	slots := float64(dictSlots(n))
	chains := slots * -math.Expm1(float64(n)*math.Log1p(-1/slots))
	return int64(pointer*slots + (float64(n)-chains)*2*pointer)
}

// bucketTable is for Valkey's table: buckets of 64 bytes with seven entries,
// of which the last gives way to a link when the bucket overflows.
func bucketTable(n int64) int64 {
	const bucketSize, perBucket = 64, 7
	buckets := float64(powerOfTwo((n*5 + 31) / 32))
	load := float64(n) / buckets
	chance, children := math.Exp(-load), 0.0
	for k := int64(1); k <= min(n, 4*perBucket); k++ {
		chance *= load / float64(k)
		if k > perBucket {
			children += chance * float64((k-2)/(perBucket-1))
		}
	}
	return int64(bucketSize * buckets * (1 + children))
}

// skiplistNode returns the mean size of a node that has 16 bytes for each
// level besides fixed ones. A quarter of the nodes of a level reach the next.
func skiplistNode(fixed int64) int64 {
	return (48*alloc(fixed+16) + 12*alloc(fixed+32) + 3*alloc(fixed+48) + alloc(fixed+72) + 32) / 64
}
