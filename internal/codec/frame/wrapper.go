package frame

import (
	"bytes"
	"fmt"
)

// WrapperSize is the size of what Valkey puts before the frame of a compressed RDB:
// "VCS", a version, the codec, a reserved byte and the kind of contents.
const WrapperSize = 7

// IsWrapped reports whether a file that starts with head has Valkey's wrapper.
func IsWrapped(head []byte) bool {
	return len(head) > 3 && bytes.HasPrefix(head, []byte("VCS")) && head[3] < '\t' // and so is no text
}

// Unwrap returns the codec that a wrapper names. If it cannot be read, unknown says what it has.
func Unwrap(wrapper [WrapperSize]byte) (codec Codec, unknown string) {
	const rdbKind, replicationKind = 1, 2
	version, codec, reserved, kind := wrapper[3], Codec(wrapper[4]), wrapper[5], wrapper[6]
	switch {
	case version != 1:
		unknown = fmt.Sprintf("a VCS wrapper of version %d", version)
	case codec != LZ4 && codec != Zstd:
		unknown = fmt.Sprintf("a VCS wrapper with codec %d", uint8(codec))
	case kind == replicationKind:
		unknown = "a compressed replication stream"
	case reserved != 0 || kind != rdbKind:
		unknown = fmt.Sprintf("a VCS wrapper with flags %d and kind %d", reserved, kind)
	}
	return codec, unknown
}

// FollowsWrapper reports whether a frame starts in head where a wrapper would end, whatever has become of that.
func FollowsWrapper(head []byte) bool {
	rest := head[min(len(head), WrapperSize):]
	return bytes.HasPrefix(rest, []byte("\x04\x22\x4d\x18")) || bytes.HasPrefix(rest, []byte("\x28\xb5\x2f\xfd"))
}
