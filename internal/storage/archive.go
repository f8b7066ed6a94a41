package storage

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

const (
	mostMembers, longestMemberName = 100_000, 1024
	tarBlock                       = 512
)

// IsTar reports whether a file starts as a tar archive. It trusts the checksum of the first header. Its extensions may reach beyond head.
func IsTar(head []byte) bool {
	_, err := tar.NewReader(bytes.NewReader(head)).Next()
	return err == nil || errors.Is(err, tar.ErrInsecurePath) || errors.Is(err, io.ErrUnexpectedEOF) && len(head) >= tarBlock
}

// An Archive is a tar file as an [fsys.Tree], whose paths go on from that of the file itself.
// Nothing is unpacked and no symbolic link is followed, so no name can lead outside it.
type Archive struct {
	root    string
	file    *io.SectionReader
	members map[string]*member // by path
	count   int
}

type member struct {
	fs.FileInfo
	offset   int64
	sparse   bool
	children map[string]fs.DirEntry
}

// ReadArchive lists the archive that file holds, under its name.
func ReadArchive(ctx context.Context, name string, file *io.SectionReader) (*Archive, error) {
	a := &Archive{root: fsys.Join(name), file: file, members: map[string]*member{}}
	a.members[a.root] = newDirMember(a.root)
	input := io.NewSectionReader(file, 0, file.Size())
	for reader, end := tar.NewReader(input), int64(0); ctx.Err() == nil; {
		header, err := reader.Next()
		offset, _ := input.Seek(0, io.SeekCurrent) // which cannot fail
		switch _, failedToRead := errors.AsType[*fs.PathError](err); {
		case failedToRead:
			return nil, err
		case errors.Is(err, io.EOF) && offset-end >= tarBlock:
			return a, nil
		case errors.Is(err, io.EOF):
			return nil, DamagedArchive(name, errors.New("it has no end mark"))
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return nil, DamagedArchive(name, err)
		}
		m := &member{FileInfo: header.FileInfo(), offset: offset, sparse: isSparse(header)}
		end = offset
		if !m.sparse {
			end += header.Size
		}
		if len(header.Name) <= longestMemberName { // the work for a name grows with the square of its depth
			a.add(header, m)
		}
		if a.count > mostMembers || len(header.Name) > longestMemberName {
			return nil, fault.Dataf("%q: the limit for a tar archive is %d files, with names of %d bytes: unpack it, and give the directory", name, mostMembers, longestMemberName)
		}
	}
	return nil, ctx.Err()
}

// DamagedArchive is the error for an archive that cannot be read to its end.
func DamagedArchive(name string, cause error) error {
	return fault.Dataf("%q: the tar archive is damaged or cut short (%w)\nUnpack what is left with tar -xf, and give the directory", name, cause)
}

func isSparse(h *tar.Header) bool {
	return h.Typeflag == tar.TypeGNUSparse || h.PAXRecords["GNU.sparse.major"] != "" || h.PAXRecords["GNU.sparse.map"] != ""
}

func newDirMember(name string) *member {
	return &member{FileInfo: (&tar.Header{Name: filepath.Base(name), Typeflag: tar.TypeDir}).FileInfo(), children: map[string]fs.DirEntry{}}
}

// pathOf takes a member's name as starting at the root, above which ".." does not lead.
func (a *Archive) pathOf(name string) string {
	return fsys.Join(a.root, path.Clean("/"+filepath.ToSlash(name)))
}

// add lets a later member replace an earlier one, as unpacking does.
func (a *Archive) add(header *tar.Header, m *member) {
	name := a.pathOf(header.Name)
	a.count++
	// macOS stores a file's attributes under its name with "._" in front.
	if m.IsDir() || name == a.root || header.Typeflag == tar.TypeXGlobalHeader || strings.HasPrefix(m.Name(), "._") {
		return
	}
	if header.Typeflag == tar.TypeLink {
		target := a.members[a.pathOf(header.Linkname)]
		if target == nil || !target.Mode().IsRegular() {
			return
		}
		header.Size = target.Size()
		m = &member{FileInfo: header.FileInfo(), offset: target.offset, sparse: target.sparse}
	}
	for a.members[name] = m; name != a.root; name = fsys.Dir(name) {
		dir := fsys.Dir(name)
		if parent := a.members[dir]; parent == nil || !parent.IsDir() {
			a.members[dir], a.count = newDirMember(dir), a.count+1
		}
		a.members[dir].children[filepath.Base(name)] = fs.FileInfoToDirEntry(a.members[name])
	}
}

func (a *Archive) member(path string) (*member, error) {
	if m := a.members[fsys.Join(path)]; m != nil {
		return m, nil
	}
	return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
}

// Root returns the path of the archive itself.
func (a *Archive) Root() string { return a.root }

// Stat implements [fsys.Tree].
func (a *Archive) Stat(path string) (fs.FileInfo, error) {
	m, err := a.member(path)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// ReadDir implements [fsys.Tree].
func (a *Archive) ReadDir(dir string) (entries []fs.DirEntry, err error) {
	m, err := a.member(dir)
	if err != nil {
		return nil, err
	}
	if !m.IsDir() {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: fs.ErrInvalid}
	}
	for _, name := range slices.Sorted(maps.Keys(m.children)) {
		entries = append(entries, m.children[name])
	}
	return entries, nil
}

type memberFile struct {
	*io.SectionReader
	info fs.FileInfo
}

func (m memberFile) Stat() (fs.FileInfo, error) { return m.info, nil }

func (memberFile) Close() error { return nil }

// Open implements [fsys.Tree] for a regular file.
func (a *Archive) Open(path string) (fs.File, error) {
	switch m, err := a.member(path); {
	case err != nil:
		return nil, err
	case !m.Mode().IsRegular():
		return nil, fsys.ErrNotPlain
	case m.sparse:
		return nil, fault.Dataf("%q: it is stored as a sparse file: unpack the archive, and give the directory", path)
	default:
		return memberFile{io.NewSectionReader(a.file, m.offset, m.Size()), m}, nil
	}
}

// Start returns the innermost directory that holds all the files with the name of data, or else the only file.
func (a *Archive) Start(isDataName func(string) bool) string {
	var files, data []string
	for path, m := range a.members {
		if m.IsDir() {
			continue
		}
		files = append(files, path)
		if isDataName(m.Name()) {
			data = append(data, path)
		}
	}
	if len(data) == 0 {
		if len(files) == 1 {
			return files[0]
		}
		return a.root
	}
	dir := fsys.Dir(data[0])
	for _, path := range data {
		for dir != a.root && !strings.HasPrefix(filepath.ToSlash(path), filepath.ToSlash(dir)+"/") {
			dir = fsys.Dir(dir)
		}
	}
	return dir
}
