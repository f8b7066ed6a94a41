package fsys

import (
	"testing"
	"testing/fstest"
)

func TestFreeMemoryIsTheLeastOfMachineAndCgroups(t *testing.T) {
	const v1, v2 = "sys/fs/cgroup/memory/", "sys/fs/cgroup/"
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no limit": {map[string]string{"proc/self/cgroup": "0::/a\n", v2 + "a/memory.max": "max\n"}, 8 << 20},
		"a limit above the group": {map[string]string{
			"proc/self/cgroup": "0::/a/b\n", v2 + "a/b/memory.max": "9000\n", v2 + "a/memory.max": "5000\n", v2 + "a/memory.current": "3000\n",
			v2 + "a/memory.stat": "anon 2300\ninactive_file 500\nactive_file 200\n",
		}, 2700},
		"version 1 in a container": {map[string]string{
			"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/1\n", v1 + "memory.limit_in_bytes": "5000\n", v1 + "memory.usage_in_bytes": "3000\n",
			v1 + "memory.stat": "inactive_file 1\ntotal_inactive_file 500\n",
		}, 2500},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal:  16384 kB\nMemAvailable:   8192 kB\n")}}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got, known := freeMemoryIn(root); got != c.want || !known {
			t.Errorf("%s: %d, %v; want %d", name, got, known, c.want)
		}
	}
}
