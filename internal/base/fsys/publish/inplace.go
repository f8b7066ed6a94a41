package publish

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// InPlace checks that the file or AOF directory at path may be replaced by a new version of itself.
// Call it before reading that: writing refuses if it has changed since. The result has the owner and mode
// of the original, which is kept beside it. After a crash at any step, path holds the old or the new.
// WriteDir must be given every file of the new AOF, changed or not; other files stay in the directory.
// A nil disk is the real disk.
func InPlace(path string, disk fsys.FS) (*Output, error) {
	o := new(Output)
	return o, o.planInPlace(path, disk)
}

// Original returns where writing has kept the original of an output in place:
// under its name with ".orig" added, or ".orig.2" and so on if that is taken.
func (o *Output) Original() string { return o.original }

func (o *Output) planInPlace(name string, disk fsys.FS) error {
	if err := o.locate(name, disk); err != nil {
		return err
	}
	if o.old == nil {
		return o.refuse("does not exist")
	}
	if !o.old[""].IsDir() && !o.old[""].Mode().IsRegular() {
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
func (o *Output) modelFor(name string) fs.FileInfo {
	if o.placement != inPlace {
		return nil
	}
	if info := o.old[name]; info != nil {
		return info
	}
	for _, part := range o.old.names() {
		if aofname.Prefix(part) != part {
			return o.old[part]
		}
	}
	return o.old[""]
}

// inherit gives an output in place the owner and mode of model.
func (o *Output) inherit(file fsys.File, model fs.FileInfo) error {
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
func (o *Output) carryOver(temp string) error {
	if o.placement != inPlace {
		return nil
	}
	for _, name := range o.old.names() {
		if aofname.Prefix(name) != name || o.old[name+aofname.Manifest] != nil || IsTemporary(name) {
			continue
		}
		if err := o.fs.Link(filepath.Join(o.path, name), filepath.Join(temp, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// keepOriginal gives the original at from the first free name, by link or rename.
func (o *Output) keepOriginal(from string, give func(from, to string) error) (err error) {
	o.original, err = fsys.TakeFreeName(o.path+".orig", "", func(name string) error { return give(from, name) })
	return err
}

func (o *Output) placeKeepingOriginal() (displaced string, err error) {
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
