package publish

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// FindServer describes a server that has a file of dir open, or returns "" if it
// can see none.
func FindServer(dir string) (string, error) {
	files, err := list(dir)
	if err != nil {
		return "", err
	}
	for p := range processes {
		if p.isServer() && p.hasOpen(files) {
			return p.String(), nil
		}
	}
	return "", nil
}

// findUser describes another process that has one of files open, or a server
// that runs in one of dataDirs. It returns "" if it can see none.
func findUser(files listing, dataDirs []string) string {
	for p := range processes {
		if p.hasOpen(files) {
			return p.String() + " has it open"
		}
		if p.isServer() && p.runsIn(dataDirs) {
			return p.String() + " runs in that data directory"
		}
	}
	return ""
}

type process struct{ pid, name string }

// processes yields the other processes that Linux shows in /proc. Their files can
// be seen only by the same user and by root.
func processes(yield func(process) bool) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err != nil || pid == os.Getpid() {
			continue
		}
		p := process{pid: entry.Name()}
		comm, _ := os.ReadFile(p.path("comm"))
		if p.name = strings.TrimSpace(string(comm)); !yield(p) {
			return
		}
	}
}

func (p process) String() string { return fmt.Sprintf("process %s (%q)", p.pid, p.name) }

func (p process) path(name string) string { return filepath.Join("/proc", p.pid, name) }

func (p process) isServer() bool {
	return strings.HasPrefix(p.name, "redis-server") || strings.HasPrefix(p.name, "valkey-server")
}

// Paths differ inside a container, so hasOpen and runsIn compare the files themselves.
func (p process) hasOpen(files listing) bool {
	descriptors, _ := os.ReadDir(p.path("fd"))
	for _, fd := range descriptors {
		if info, err := os.Stat(p.path("fd/" + fd.Name())); err == nil && info.Mode().IsRegular() && files.holds(info) {
			return true
		}
	}
	return false
}

func (p process) runsIn(dirs []string) bool {
	cwd, err := os.Stat(p.path("cwd"))
	if err != nil {
		return false
	}
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, cwd) {
			return true
		}
	}
	return false
}
