package lzf

// Head unpacks only as much of src as fills dst, and returns the bytes written.
// Twice the length of dst is enough of src. It stops early at damage.
func Head(dst, src []byte) int {
	d := 0
	for s := 0; d < len(dst) && s+1 < len(src); {
		control := int(src[s])
		if s++; control < maxLiteral {
			end := min(s+control+1, len(src))
			d, s = d+copy(dst[d:], src[s:end]), end
			continue
		}
		n := control>>5 + 2
		if n == longMatch {
			n, s = n+int(src[s]), s+1
		}
		if s == len(src) {
			break
		}
		distance := (control&31)<<8 + int(src[s]) + 1
		if s++; distance > d {
			break
		}
		for end := min(d+n, len(dst)); d < end; d++ {
			dst[d] = dst[d-distance]
		}
	}
	return d
}
