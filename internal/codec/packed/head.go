package packed

import "encoding/binary"

// HeadSize is how much of a container DeclaredCount needs.
const HeadSize = ziplistHeader

// DeclaredCount returns the number of items that the header of a container
// states, or a negative number if only a walk can tell.
func DeclaredCount(format Format, head *[HeadSize]byte) int64 {
	var count uint16
	switch format {
	case Listpack:
		count = binary.LittleEndian.Uint16(head[listpackHeader-2:])
	case Ziplist:
		count = binary.LittleEndian.Uint16(head[ziplistHeader-2:])
	case Intset:
		return int64(binary.LittleEndian.Uint32(head[4:]))
	default:
		return unknownCount
	}
	if count == 0xFFFF {
		return unknownCount
	}
	return int64(count)
}
