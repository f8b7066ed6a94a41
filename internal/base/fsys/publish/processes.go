package publish

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A process is one that Linux shows in /proc: only those of this PID namespace, and their files
// only to the same user and to root.
type process struct{ pid string }

var self = process{"self"}

// processes yields all but this one.
func processes(yield func(process) bool) {
	own, _ := os.Readlink("/proc/self") // not os.Getpid, which may count in another namespace
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err == nil && entry.Name() != own && !yield(process{entry.Name()}) {
			return
		}
	}
}

func (p process) String() string { return fmt.Sprintf("process %s (%q)", p.pid, p.read("comm")) }

func (p process) path(name string) string { return filepath.Join("/proc", p.pid, name) }

func (p process) read(name string) string {
	text, _ := os.ReadFile(p.path(name)) // the process may be gone
	return strings.TrimSpace(string(text))
}

var serverName = regexp.MustCompile(`^(redis|valkey|keydb)[0-9.]*-se(r|$)|^dragonfly`)

// isServer knows a renamed server by the names of its background threads.
func (p process) isServer() bool {
	threads, _ := os.ReadDir(p.path("task"))
	return serverName.MatchString(p.read("comm")) || slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		return p.read("task/"+thread.Name()+"/comm") == "bio_close_file"
	})
}

// descriptors returns those that p has for the regular files of a listing, and whether it could look.
// Paths differ inside a container, so it compares the files themselves.
func (p process) descriptors(files listing) (found []int, known bool) {
	entries, err := os.ReadDir(p.path("fd"))
	for _, entry := range entries {
		if info, err := os.Stat(p.path("fd/" + entry.Name())); err == nil && info.Mode().IsRegular() && files.holds(info) {
			number, _ := strconv.Atoi(entry.Name())
			found = append(found, number)
		}
	}
	return found, err == nil
}

func (p process) hasOpen(files listing) bool {
	found, _ := p.descriptors(files)
	return len(found) > 0
}

func (p process) writes(files listing) bool {
	found, _ := p.descriptors(files)
	return slices.ContainsFunc(found, func(fd int) bool {
		link, err := os.Lstat(p.path("fd/" + strconv.Itoa(fd)))
		return err == nil && link.Mode()&0o200 != 0
	})
}

func (p process) runsIn(dirs []string) bool {
	cwd, err := os.Stat(p.path("cwd"))
	return err == nil && slices.ContainsFunc(dirs, func(dir string) bool {
		info, err := os.Stat(dir)
		return err == nil && os.SameFile(info, cwd)
	})
}
