package publish

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// FileInPlace checks that the file at path may be replaced by a new version of
// itself. Call it before reading the file: Write refuses if it has changed since.
// The result has the owner and mode of the original, which is kept beside it.
// After a crash at any step, path holds the old file or the new one.
// A nil disk is the real disk.
func FileInPlace(path string, disk fsys.FS) (*File, error) {
	f := new(File)
	if err := f.planInPlace(path, disk, 0); err != nil {
		return nil, err
	}
	return f, nil
}

// DirInPlace is FileInPlace for an AOF directory. Write must be given every file
// of the new AOF, changed or not. Other files in the directory stay in it.
func DirInPlace(path string, disk fsys.FS) (*Dir, error) {
	d := new(Dir)
	if err := d.planInPlace(path, disk, fs.ModeDir); err != nil {
		return nil, err
	}
	return d, nil
}

// Original returns where Write has kept the original of an output in place:
// under its name with ".orig" added, or ".orig.2" and so on if that is taken.
func (o *output) Original() string { return o.original }

func (o *output) planInPlace(name string, disk fsys.FS, kind fs.FileMode) error {
	if err := o.locate(name, disk); err != nil {
		return err
	}
	if o.old == nil {
		return o.refuse("does not exist")
	}
	if o.old[""].Mode().Type() != kind {
		return o.refuse("cannot be replaced in place; write a copy with -o")
	}
	for _, entry := range o.old.names() {
		if !o.old[entry].Mode().IsRegular() {
			return o.refuse("holds %q, which is not a plain file, and so cannot be replaced in place; write a copy with -o", entry)
		}
	}
	o.placement, o.perm, o.sources = inPlace, 0o600, []source{{name, o.path, o.old[""]}}
	return o.checkReplaceable()
}

// modelFor returns the old file whose owner and mode a new file takes: its
// namesake, or else the first file of the old AOF.
func (d *Dir) modelFor(name string) fs.FileInfo {
	if d.placement != inPlace {
		return nil
	}
	if info := d.old[name]; info != nil {
		return info
	}
	for _, part := range d.old.names() {
		if fileSuffix.MatchString(part) {
			return d.old[part]
		}
	}
	return d.old[""]
}

// inherit gives an output in place the owner and mode of model.
func (o *output) inherit(file fsys.File, model fs.FileInfo) error {
	if o.placement != inPlace {
		return nil
	}
	if uid, gid := owner(model); uid >= 0 {
		if err := file.Chown(uid, gid); err != nil {
			return err
		}
	}
	return file.Chmod(model.Mode())
}

// carryOver links the files that do not belong to the old AOF into the new directory.
func (d *Dir) carryOver(temp string) error {
	if d.placement != inPlace {
		return nil
	}
	for _, name := range d.old.names() {
		if fileSuffix.MatchString(name) || d.old[name+".manifest"] != nil || IsTemporary(name) {
			continue
		}
		if err := d.fs.Link(filepath.Join(d.path, name), filepath.Join(temp, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// keepOriginal gives the original at from the first free name, by link or rename.
func (o *output) keepOriginal(from string, give func(from, to string) error) error {
	name := o.path + ".orig"
	for n := 2; ; n++ {
		err := give(from, name)
		if err == nil {
			o.original = name
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		name = o.path + ".orig." + strconv.Itoa(n)
	}
}

func (o *output) placeKeepingOriginal() (displaced string, err error) {
	if o.old[""].IsDir() {
		name := swapName(o.path)
		if err := o.fs.RenameNew(o.temp, name); err != nil {
			return "", o.failed(err)
		}
		o.temp = name
		if displaced, err = o.swap(); displaced == "" && errors.Is(err, errors.ErrUnsupported) {
			return "", o.refuse("is on a file system that cannot swap two directories in one step; write a copy with -o")
		}
		return displaced, err
	}

	if err := o.keepOriginal(o.path, o.fs.Link); err != nil {
		return "", fmt.Errorf("keeping the original of %q: %w", o.name, err)
	}
	// The second name must be durable before the first is given away.
	if err = o.failed(fsys.SyncDir(o.fs, filepath.Dir(o.path))); err == nil {
		if displaced, err = o.swap(); displaced != "" {
			return displaced, err
		}
	}
	if errors.Is(err, errors.ErrUnsupported) {
		err = o.failed(o.fs.Rename(o.temp, o.path))
	}
	if err != nil {
		// The second name can go only if the original still has its first.
		if info, statErr := os.Stat(o.path); statErr == nil && os.SameFile(info, o.old[""]) {
			_ = o.fs.RemoveAll(o.original)
			o.original = ""
		}
	}
	return "", err
}
