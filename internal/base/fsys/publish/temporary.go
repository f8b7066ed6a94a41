package publish

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

const tempPrefix, tempSuffix = ".rdbtool-", ".tmp"

// errSwept says that another run took a new temporary file for litter before it was locked.
var errSwept = errors.New("the temporary file was removed")

// IsTemporary reports whether a file name is one that Write uses for unfinished
// work. Only a crash leaves such a file behind.
func IsTemporary(name string) bool {
	return strings.HasPrefix(name, tempPrefix) && strings.HasSuffix(name, tempSuffix)
}

func tempBeside(path string) string {
	return filepath.Join(filepath.Dir(path), tempPrefix+rand.Text()[:12]+tempSuffix)
}

// swapName is for a moment in which a name may hold the only copy of the old files. It is never swept.
func swapName(path string) string { return path + ".swap-" + rand.Text()[:6] }

// Discard removes a directory so that a crash leaves no part of it under its name.
func Discard(disk fsys.FS, path string) error {
	temp := tempBeside(path)
	if err := disk.RenameNew(path, temp); err != nil {
		return err
	}
	return disk.RemoveAll(temp)
}

// Sweep removes the unfinished work from a directory that nothing is writing to.
func Sweep(disk fsys.FS, dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && IsTemporary(entry.Name()) {
			err = disk.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
	return err
}

// hold locks a new temporary file or directory, which shows other runs that its writer is alive.
func (o *Output) hold(temp string) (err error) {
	if o.lock, err = fsys.Hold(temp); errors.Is(err, fsys.ErrLocked) || errors.Is(err, fs.ErrNotExist) {
		return errSwept
	}
	return nil
}

// sweepAbandoned removes what killed runs have left beside the output. Failing to is no reason to stop.
func (o *Output) sweepAbandoned() {
	dir := filepath.Dir(o.path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !IsTemporary(entry.Name()) || !entry.IsDir() && !entry.Type().IsRegular() {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		files, err := list(path)
		if err != nil || path == o.path || slices.ContainsFunc(o.sources, func(s source) bool { return files.holds(s.info) }) {
			continue
		}
		lock, err := fsys.Hold(path)
		// A lock may not reach other machines, so there only age shows that the writer is gone.
		if err == nil && isLocal(path) || !errors.Is(err, fsys.ErrLocked) && files.idleFor(24*time.Hour) {
			_ = o.fs.RemoveAll(path)
		}
		releasing(lock)()
	}
}

func (l listing) idleFor(age time.Duration) bool {
	for _, info := range l {
		if time.Since(info.ModTime()) < age {
			return false
		}
	}
	return true
}
