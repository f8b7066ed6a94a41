package resp

import (
	"io"
	"io/fs"
	"os"
	"strings"
)

// A Tree is where the files of an AOF lie: the disk, or an archive.
type Tree interface {
	Stat(path string) (fs.FileInfo, error)
	// ReadDir lists a directory, sorted by name.
	ReadDir(dir string) ([]fs.DirEntry, error)
	// OpenIn is like the function of that name.
	OpenIn(dir, name string) (File, fs.FileInfo, error)
}

// A File is open in a Tree.
type File interface {
	io.Reader
	io.ReaderAt
	io.Closer
}

// Disk is the Tree of the file system.
type Disk struct{}

// Stat implements Tree.
func (Disk) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// ReadDir implements Tree.
func (Disk) ReadDir(dir string) ([]fs.DirEntry, error) { return os.ReadDir(dir) }

// OpenIn implements Tree.
func (Disk) OpenIn(dir, name string) (File, fs.FileInfo, error) {
	file, info, err := OpenIn(dir, name)
	if err != nil {
		return nil, nil, err
	}
	return file, info, nil
}

// Manifests returns the sorted names of the manifests in dir. A server's unfinished
// one, whose name starts with "temp-", counts only if the finished one is not there.
func Manifests(tree Tree, dir string) (found []string, err error) {
	entries, err := tree.ReadDir(dir)
	names := map[string]bool{}
	for _, e := range entries {
		names[e.Name()] = !e.IsDir() && strings.HasSuffix(e.Name(), ".manifest")
	}
	for _, e := range entries {
		finished, temporary := strings.CutPrefix(e.Name(), "temp-")
		if names[e.Name()] && (!temporary || !names[finished]) {
			found = append(found, e.Name())
		}
	}
	return found, err
}
