package fsys

import "golang.org/x/sys/unix"

// FreeMemory returns half of the machine's memory, since macOS keeps hardly any free and compresses the rest on demand.
func FreeMemory() (free int64, known bool) {
	total, err := unix.SysctlUint64("hw.memsize")
	return int64(total / 2), err == nil
}
