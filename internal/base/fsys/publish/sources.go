package publish

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
)

// A source is a file that an output is made from, or an AOF directory.
type source struct {
	name string // as the user would know it
	path string // resolved; empty for standard input and other pipes
	info fs.FileInfo
}

func findSources(names []string) ([]source, error) {
	var sources []source
	add := func(name string, info fs.FileInfo) {
		path, _ := resolve(name) // /dev/fd/3 may have none
		sources = append(sources, source{name, path, info})
	}
	for _, name := range names {
		if name == "-" {
			info, err := os.Stdin.Stat()
			if err != nil {
				return nil, err
			}
			sources = append(sources, source{name: name, info: info})
			continue
		}
		files, err := list(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // a manifest may list obsolete files that are gone
		}
		if err != nil {
			return nil, err
		}
		add(name, files[""])
		if path := sources[len(sources)-1].path; path != "" && !files[""].IsDir() && inAOFDir(path) {
			info, err := os.Stat(filepath.Dir(path))
			if err != nil {
				return nil, err
			}
			add(filepath.Dir(path), info)
		}
		for _, file := range files.names() {
			if files[file].Mode().IsRegular() {
				add(filepath.Join(name, file), files[file])
			}
		}
	}
	return sources, nil
}

// ancestors yields the directories above a resolved path, nearest first.
func ancestors(path string) iter.Seq[fs.FileInfo] {
	return func(yield func(fs.FileInfo) bool) {
		for ; path != "" && path != filepath.Dir(path); path = filepath.Dir(path) {
			if info, err := os.Stat(filepath.Dir(path)); err == nil && !yield(info) {
				return
			}
		}
	}
}

func isInside(path string, dir fs.FileInfo) bool {
	for above := range ancestors(path) {
		if os.SameFile(above, dir) {
			return true
		}
	}
	return false
}

// checkApartFrom compares files and not names, so that no link can hide an overlap.
func (o *Output) checkApartFrom(sources []source) error {
	for _, s := range sources {
		switch {
		case o.old != nil && os.SameFile(o.old[""], s.info):
			return o.refuse("is the source %q; choose another name", s.name)
		case o.old != nil && (o.old.holds(s.info) || isInside(s.path, o.old[""])):
			return o.refuse("holds the source %q; choose another name", s.name)
		case s.info.IsDir() && isInside(o.path, s.info):
			return o.refuse("lies inside the source's AOF directory %q; choose a place outside it", s.name)
		}
	}
	return nil
}

// permissions returns the mode for a new file in dir that gives nobody but its
// owner more than every source does. The umask may take away more.
func permissions(dir string, sources []source) (fs.FileMode, error) {
	const private = 0o600
	if len(sources) == 0 {
		return private, nil
	}
	parent, err := os.Stat(dir)
	if err != nil {
		return 0, err
	}
	// A new file gets the group of the process or of its directory, by system.
	_, group := owner(parent)
	groupKnown := group == os.Getegid() || parent.Mode()&fs.ModeSetgid != 0

	// granted returns what the new file's group and others may do with a file.
	granted := func(info fs.FileInfo) fs.FileMode {
		perm := info.Mode().Perm()
		if _, gid := owner(info); groupKnown && gid == group {
			return perm
		}
		// With different groups, anyone may fall in either class.
		both := perm >> 3 & perm & 0o7
		return both<<3 | both
	}
	perm := fs.FileMode(0o066)
	for _, s := range sources {
		if s.info.IsDir() {
			continue // it counts as an ancestor of its files
		}
		if s.path == "" || !s.info.Mode().IsRegular() {
			return private, nil
		}
		perm &= granted(s.info)
		// A server's files are often guarded only by the directory around them.
		for above := range ancestors(s.path) {
			if !os.SameFile(above, parent) && !isInside(dir, above) {
				perm &= (granted(above) & 0o011) * 0o7 // all bits of a class that may enter
			}
		}
	}
	return private | perm, nil
}
