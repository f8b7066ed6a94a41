package lzf

// pieceSize is about how much Stream unpacks at a time.
const pieceSize = 256 << 10

// Stream unpacks a string of the given plain size in pieces, which it lends to
// yield. Next drops the packed bytes that were used and returns those after
// them: as many as it likes, but a whole token unless the string ends first.
// An error means that the string is damaged.
func Stream(size uint64, next func(used int) []byte, yield func([]byte)) error {
	buf := make([]byte, 0, maxDistance+pieceSize+maxMatch+Slack)
	for src := next(0); len(src) > 0; {
		plain, packed := wholeTokens(src)
		switch {
		case packed == 0:
			return errCut
		case uint64(plain) > size:
			return errTooLong
		}
		kept := copy(buf, buf[max(0, len(buf)-maxDistance):])
		buf = buf[:kept+plain]
		if err := decompressFrom(buf, src[:packed], kept); err != nil {
			return err
		}
		yield(buf[kept:])
		size, src = size-uint64(plain), next(packed)
	}
	if size > 0 {
		return errTooShort
	}
	return nil
}

// wholeTokens measures the tokens at the start of src that make one piece.
func wholeTokens(src []byte) (plain, packed int) {
	for plain < pieceSize && packed+1 < len(src) {
		control := int(src[packed])
		makes, takes := control>>5+2, 2
		if control < maxLiteral {
			makes, takes = control+1, control+2
		} else if makes == longMatch {
			makes, takes = makes+int(src[packed+1]), 3
		}
		if packed+takes > len(src) {
			break
		}
		plain, packed = plain+makes, packed+takes
	}
	return plain, packed
}
