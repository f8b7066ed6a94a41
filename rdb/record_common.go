package rdb

import "encoding/binary"

// commonHead is room for all that comes before the text of a common record's value.
const commonHead = 128

// isOneString marks the encodings that are a single string, and mean the same to both forks.
var isOneString = func() (is [256]bool) {
	for e := range EncodingHashTTLDraft {
		is[e] = e == EncodingString || encodings[e].isPacked
	}
	return is
}()

// frameCommon is a short cut for what nearly all records are: a key with a short name, whose value is
// one string of under 16 KiB. It frames them as frameRecord would, and stops before anything else.
func (r *Reader) frameCommon(c *cursor, b *Batch) {
	if r.next.Offset != 0 || r.header.Fork == Dragonfly {
		return
	}
	buf, pos, entries, sawLZF := c.buf, c.pos, b.Entries, c.sawLZF
	for len(buf)-pos >= commonHead && len(entries) < min(cap(entries), mostEntries) {
		// Indexes are taken modulo the size only to spare bounds checks: none reaches it.
		head := (*[commonHead]byte)(buf[pos:])
		at, expiresAt := uint(0), int64(noExpiry)
		if head[0] == opExpiryMillis {
			if at, expiresAt = 9, int64(binary.LittleEndian.Uint64(head[1:])); expiresAt == noExpiry {
				break
			}
		}
		usage := head[at]
		var amount uint
		if usage == opFreq {
			amount, at = uint(head[at+1]), at+2
		} else if usage == opIdle {
			if head[at+1] == length32 {
				amount, at = uint(binary.BigEndian.Uint32(head[at+2:])), at+6
			} else if amount, at = shortLength(head, at+1); at == 0 {
				break
			}
		}

		encoding, nameSize := Encoding(head[at%commonHead]), uint(head[(at+1)%commonHead])
		if nameSize >= length14 {
			break
		}
		name := at + 2
		value := name + nameSize
		at = value
		if !isOneString[encoding] {
			if encoding != EncodingListQuicklist || head[at%commonHead] != 1 || head[(at+1)%commonHead] != nodePacked {
				break
			}
			at += 2
		}

		var size uint
		first := head[at%commonHead]
		switch {
		case first == stringLZF:
			if size, at = shortLength(head, at+1); at != 0 {
				_, at = shortLength(head, at)
			}
		case first >= stringInt8 && first <= stringInt32:
			size, at = 1<<(first-stringInt8), at+1
		default:
			size, at = shortLength(head, at)
		}
		start, end := pos+int(value), pos+int(at+size)
		if at == 0 || end > len(buf) || encoding != EncodingString && end-start <= longestEmpty {
			break
		}

		sawLZF = sawLZF || first == stringLZF
		entries = entries[:len(entries)+1]
		e := &entries[len(entries)-1]
		*e = Entry{}
		e.DB, e.Key, e.Offset = r.db, buf[pos+int(name):start:start], c.base+int64(pos)
		e.Value.data, e.Value.offset, e.Value.encoding, e.Value.compressed = buf[start:end:end], c.base+int64(start), encoding, sawLZF
		if expiresAt != noExpiry {
			e.ExpiresAt, e.HasExpiry = expiresAt, true
		}
		switch usage {
		case opFreq:
			e.Freq, e.HasFreq = uint8(amount), true
		case opIdle:
			e.Idle, e.HasIdle = uint64(amount), true
		}
		pos = end
	}
	c.pos, b.Entries, c.sawLZF = pos, entries, sawLZF
}

// shortLength reads a length of 6 or 14 bits. It returns the position after it, or 0 for any other.
func shortLength(head *[commonHead]byte, at uint) (length, next uint) {
	if head[at%commonHead] >= length32 {
		return 0, 0
	}
	length, size := shortLengthOf(head[at%commonHead], head[(at+1)%commonHead])
	return length, at + size
}

// shortLengthOf reads a length of 6 or 14 bits. The two alternate at random, so it tells them apart without a branch.
func shortLengthOf(first, second byte) (length, size uint) {
	long := uint(first/length14) & 1
	return uint(first%length14)<<(8*long) | uint(second)&-long, 1 + long
}
