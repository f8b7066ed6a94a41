package publish

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// findUser describes another process that has one of files open, or a server
// that runs in one of dataDirs. It returns "" if it can see none. It sees what
// Linux shows in /proc: the user's own processes, or all of them for root.
func findUser(files listing, dataDirs []string) string {
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		proc := filepath.Join("/proc", process.Name())
		comm, _ := os.ReadFile(filepath.Join(proc, "comm"))
		name := strings.TrimSpace(string(comm))
		if hasOpen(proc, files) {
			return fmt.Sprintf("process %d (%q) has it open", pid, name)
		}
		if isServer(name) && runsIn(proc, dataDirs) {
			return fmt.Sprintf("process %d (%q) runs in that data directory", pid, name)
		}
	}
	return ""
}

func isServer(name string) bool {
	return strings.HasPrefix(name, "redis-server") || strings.HasPrefix(name, "valkey-server")
}

// Paths differ inside a container, so hasOpen and runsIn compare the files themselves.
func hasOpen(proc string, files listing) bool {
	descriptors, _ := os.ReadDir(filepath.Join(proc, "fd"))
	for _, fd := range descriptors {
		if info, err := os.Stat(filepath.Join(proc, "fd", fd.Name())); err == nil && info.Mode().IsRegular() && files.holds(info) {
			return true
		}
	}
	return false
}

func runsIn(proc string, dirs []string) bool {
	cwd, err := os.Stat(filepath.Join(proc, "cwd"))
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
