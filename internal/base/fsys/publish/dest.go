package publish

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// OwnFile is for a file that the program itself keeps up to date, such as a
// manifest. There are no checks: WriteFile replaces any file at path.
func OwnFile(disk fsys.FS, path string, perm fs.FileMode) *Output {
	return &Output{fs: disk, name: path, path: path, perm: perm, placement: owned}
}

// locate finds where name really is and what is there.
func (o *Output) locate(name string, disk fsys.FS) (err error) {
	o.name, o.fs = name, disk
	if disk == nil {
		o.fs = fsys.OS{}
	}
	if name == "" {
		return o.refuse("is not a file name")
	}
	if o.path, err = resolve(name); err == nil {
		o.old, err = list(o.path)
		return err
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Split, unlike Dir, leaves "link/.." for the file system to interpret.
	parent, base := filepath.Split(strings.TrimRight(filepath.FromSlash(name), string(filepath.Separator)))
	dir, err := resolve(parent + ".")
	if errors.Is(err, fs.ErrNotExist) {
		return o.refuse("cannot be written: the directory %q does not exist", parent)
	}
	if err != nil {
		return err
	}
	o.path = filepath.Join(dir, base)
	if _, err := os.Lstat(o.path); err == nil {
		return o.refuse("is a symbolic link that leads to no file")
	}
	return nil
}

// resolve returns the absolute path of an existing file, with no symbolic links.
func resolve(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(path) {
		return path, err
	}
	wd, err := os.Getwd()
	if err != nil {
		return "", err
	}
	wd, err = filepath.EvalSymlinks(wd)
	return filepath.Join(wd, path), err
}

// New checks that a file or a directory may be written at path.
func New(path string, opts Options) (*Output, error) {
	o := new(Output)
	return o, o.plan(path, opts)
}

func (o *Output) plan(name string, opts Options) error {
	if err := o.locate(name, opts.FS); err != nil {
		return err
	}
	sources, err := findSources(opts.Sources)
	if err != nil {
		return err
	}
	o.sources = sources
	if err := o.checkApartFrom(sources); err != nil {
		return err
	}
	if opts.Private {
		sources = nil
	}
	if o.perm, err = permissions(filepath.Dir(o.path), sources); err != nil || o.old == nil {
		return err
	}
	names := slices.DeleteFunc(o.old.names(), IsTemporary)
	onlyFiles := !slices.ContainsFunc(names, func(name string) bool { return !o.old[name].Mode().IsRegular() })
	o.isOwnKind = opts.Replaces != nil && o.old[""].IsDir() && !slices.ContainsFunc(names, func(name string) bool { return !opts.Replaces(name) })
	switch info := o.old[""]; {
	case !info.IsDir() && !info.Mode().IsRegular():
		return o.refuse("is a device, pipe or socket; write to standard output instead")
	case !onlyFiles || !o.isOwnKind && !aofname.AreOneAOF(names, false):
		return o.refuse("is a directory that holds something other than one AOF, which --force does not replace; choose a new name")
	case !opts.Force:
		return o.refuse("exists; choose another name, or replace it with --force")
	}
	o.placement = forced
	return o.checkReplaceable()
}

// checkReplaceable refuses what has changed since the first look, or is in use.
func (o *Output) checkReplaceable() error {
	if o.old[""].IsDir() {
		if err := o.checkMovable(); err != nil {
			return err
		}
	}
	if user := lastingUser(o.findUser); user != "" {
		return o.refuse("is in use: %s; stop it first, or write elsewhere", user)
	}
	// This comes last, to leave a writer the least time to slip in.
	now, err := list(o.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !maps.EqualFunc(o.old, now, unchanged) {
		return o.refuse("changed while the output was being written, and was left as it is; stop what writes to it first")
	}
	return nil
}

func (o *Output) checkMovable() error {
	parent, err := os.Stat(filepath.Dir(o.path))
	if err != nil {
		return err
	}
	if !sameDevice(parent, o.old[""]) {
		return o.refuse("is a mount point, which cannot be replaced; write to a new directory")
	}
	return nil
}

func (o *Output) placeByForce() (displaced string, err error) {
	if displaced, err = o.swap(); displaced != "" || !errors.Is(err, errors.ErrUnsupported) {
		return displaced, err
	}
	info, err := os.Lstat(o.temp)
	if err != nil {
		return "", o.failed(err)
	}
	if !info.IsDir() && !o.old[""].IsDir() {
		return "", o.failed(o.fs.Rename(o.temp, o.path))
	}
	displaced = swapName(o.path)
	if err := o.fs.RenameNew(o.path, displaced); err != nil {
		return "", o.failed(err)
	}
	if err := o.fs.RenameNew(o.temp, o.path); err != nil {
		return "", errors.Join(o.failed(err), o.fs.RenameNew(displaced, o.path))
	}
	return displaced, nil
}

// A listing describes a path, under the name "", and each entry if it is a
// directory. Symbolic links are followed where they lead somewhere.
type listing map[string]fs.FileInfo

func list(path string) (listing, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	l := listing{"": info}
	if !info.IsDir() {
		return l, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if info, err = os.Stat(filepath.Join(path, entry.Name())); err != nil {
			info, err = entry.Info()
		}
		if err == nil {
			l[entry.Name()] = info
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return l, nil
}

func (l listing) names() []string { return slices.Sorted(maps.Keys(l))[1:] }

func (l listing) holds(file fs.FileInfo) bool {
	for _, info := range l {
		if os.SameFile(info, file) {
			return true
		}
	}
	return false
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// inAOFDir reports whether the file at path belongs to a manifest beside it.
func inAOFDir(path string) bool {
	_, err := os.Stat(aofname.Prefix(path) + aofname.Manifest)
	return err == nil
}
