package marker

import (
	"bytes"
	"slices"
	"strconv"
	"sync"

	"github.com/rdbtool/rdbtool/checksum"
)

// tags has a hash tag, with its braces, for each slot.
var tags = sync.OnceValue(func() (tags []string) {
	tags = make([]string, checksum.Slots)
	for n, missing := int64(0), len(tags); missing > 0; n++ {
		text := strconv.FormatInt(n, 36)
		if slot := checksum.Slot([]byte(text)); tags[slot] == "" {
			tags[slot], missing = "{"+text+"}", missing-1
		}
	}
	return tags
})

// KeyInSlot returns the name of a marker in a cluster, where each shard has one in a slot of its own.
func KeyInSlot(slot int) string { return Key + tags()[slot] }

// IsKey reports whether a name is that of the marker of a server or a shard.
func IsKey(name []byte) bool {
	return bytes.HasPrefix(name, []byte(Key)) && (len(name) == len(Key) || string(name) == KeyInSlot(checksum.Slot(name)))
}

// InSlot returns a name, with a hash tag if it needs one to lie in a slot.
func InSlot(name []byte, slot int) []byte {
	if checksum.Slot(name) == slot && bytes.ContainsRune(name, '}') && checksum.Slot(append(slices.Clip(name), '+')) == slot {
		return name
	}
	if tagged := append(slices.Clip(name), tags()[slot]...); !bytes.ContainsRune(name, '{') {
		return tagged
	}
	return append([]byte(tags()[slot]), name...)
}
