package publish

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// Claim keeps other runs from changing the file or directory at path in place, until release is called.
// Call it before opening the files: two runs that both have them open would both refuse.
func Claim(path string) (release func(), err error) {
	lock, err := fsys.Hold(path)
	if errors.Is(err, fsys.ErrLocked) {
		return nil, &RefusedError{path, "is in use: another rdbtool is writing to it; let that end first"}
	}
	return releasing(lock), nil // opening the path reports any other error
}

func releasing(lock io.Closer) func() {
	return func() {
		if lock != nil {
			_ = lock.Close() // nothing was written through it
		}
	}
}

// swap exchanges the finished output with what has its name. A server can start between the last check
// and the exchange, so it looks again afterwards, and then gives the old files their name back.
// It returns where they are, unless they have that name.
func (o *Output) swap() (displaced string, err error) {
	temp := o.temp
	// The old files must not pass for litter while they have a temporary name.
	lock, _ := fsys.Hold(o.path)
	defer releasing(lock)()
	for range 3 {
		if err := o.checkReplaceable(); err != nil {
			return "", err
		}
		written, err := list(temp)
		if err == nil {
			err = o.fs.Exchange(temp, o.path)
		}
		if err != nil {
			return "", o.failed(err)
		}
		if o.isUntouchedAt(temp) {
			return temp, nil
		}
		maps.DeleteFunc(written, func(_ string, info fs.FileInfo) bool { return o.old.holds(info) })
		if how, _ := written.access(o.path); how == writing {
			return temp, errors.New("the old files and the new are both in use")
		}
		if err := o.fs.Exchange(temp, o.path); err != nil {
			return temp, fmt.Errorf("the old files are in use, and could not be put back: %w", err)
		}
		if err := fsys.SyncDir(o.fs, filepath.Dir(o.path)); err != nil {
			return "", o.failed(err)
		}
	}
	return "", o.refuse("is in use: another process keeps opening it; stop it first, or write elsewhere")
}

func (o *Output) isUntouchedAt(path string) bool {
	how, _ := o.old.access(path)
	now, err := list(path)
	return how == unused && err == nil && maps.EqualFunc(o.old, now, unchanged)
}
