package fsys

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
)

// FreeMemory returns how many more bytes the machine, and each cgroup of the process, can give it.
func FreeMemory() (free int64, known bool) { return freeMemoryIn(os.DirFS("/")) }

// cgroupFiles names what a version of cgroups has for memory. Cache is a line of memory.stat.
type cgroupFiles struct{ mount, limit, usage, cache string }

var (
	cgroup1 = cgroupFiles{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}
	cgroup2 = cgroupFiles{"sys/fs/cgroup", "memory.max", "memory.current", ""}
)

func freeMemoryIn(root fs.FS) (free int64, known bool) {
	free, known = numberIn(root, "proc/meminfo", "MemAvailable:")
	free <<= 10
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // Without it there is no limit to find.
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		files := cgroup2
		if strings.Contains(controllers, "memory") {
			files = cgroup1
		} else if controllers != "" {
			continue
		}
		// A limit may be that of any group above, and a container sees its own as the top.
		for dir := path.Join(files.mount, path.Clean("/"+group)); len(dir) >= len(files.mount); dir = path.Dir(dir) {
			if room, limited := files.room(root, dir); limited && (!known || room < free) {
				free, known = room, true
			}
		}
	}
	return free, known
}

// room counts cached files as free, since the kernel drops them before it kills a process.
func (c cgroupFiles) room(root fs.FS, dir string) (room int64, limited bool) {
	limit, limited := numberIn(root, path.Join(dir, c.limit), "")
	if !limited {
		return 0, false
	}
	usage, _ := numberIn(root, path.Join(dir, c.usage), "")
	for _, kind := range []string{"active_file ", "inactive_file "} {
		cached, _ := numberIn(root, path.Join(dir, "memory.stat"), c.cache+kind)
		usage -= cached
	}
	return max(limit-max(usage, 0), 0), true
}

// numberIn returns the number on the first line of a file that starts with label.
func numberIn(root fs.FS, name, label string) (n int64, found bool) {
	text, _ := fs.ReadFile(root, name) // A missing file has no such line.
	for line := range strings.Lines(string(text)) {
		if rest, labelled := strings.CutPrefix(line, label); labelled {
			digits, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.ParseInt(digits, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
