// Package simdisk is a disk for tests, which knows what a power cut would leave.
//
// It passes every change on to a real directory, so that the code under test
// reads as it always does, and keeps beside it a model of which bytes and
// directory entries have been synced.
package simdisk

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// A Call is one call on the disk or on a file of it.
type Call struct {
	N    int    // counts from 0
	Op   string // the name of the method
	Path string
}

// Disk is a fsys.FS for the paths under Root. Renames stay within a directory.
type Disk struct {
	Root string
	// Before, if set, runs ahead of every call but Close. An error from it fails
	// the call; a failed Write still stores half of its bytes.
	Before func(Call) error
	// Forget, if set, picks the Syncs that report success and do nothing.
	Forget func(Call) bool

	real  fsys.OS
	mu    sync.Mutex
	calls int
	root  *node
}

// A node is a file or a directory, as it is now and as it was last synced.
type node struct {
	data, syncedData       []byte
	entries, syncedEntries map[string]*node // nil in a file
	everSynced             bool
	// changes lead from syncedEntries to entries. Each is atomic; nil removes a name.
	changes []map[string]*node
}

func newDir() *node {
	return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

func (n *node) sync() {
	n.everSynced = true
	n.syncedData, n.syncedEntries, n.changes = n.data, maps.Clone(n.entries), nil
}

func (n *node) change(names map[string]*node) {
	n.changes = append(n.changes, names)
	apply(n.entries, names)
}

func apply(entries, change map[string]*node) {
	maps.Copy(entries, change)
	maps.DeleteFunc(entries, func(_ string, n *node) bool { return n == nil })
}

// New returns a disk that durably holds the given files.
func New(t testing.TB, files Image) *Disk {
	d := &Disk{Root: files.Restore(t), root: newDir()}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		n := &node{data: []byte(files[name])}
		if strings.HasSuffix(name, "/") {
			n = newDir()
		}
		n.sync()
		parent, base := d.locate(filepath.Join(d.Root, name))
		parent.entries[base], parent.syncedEntries[base] = n, n
	}
	return d
}

// FailAt returns a Before function that fails call n alone.
func FailAt(n int, err error) func(Call) error {
	return func(c Call) error {
		if c.N == n {
			return &fs.PathError{Op: c.Op, Path: c.Path, Err: err}
		}
		return nil
	}
}

// Calls returns the number of calls so far.
func (d *Disk) Calls() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.calls
}

func (d *Disk) find(path string) *node {
	if path == d.Root {
		return d.root
	}
	parent, base := d.locate(path)
	return parent.entries[base]
}

func (d *Disk) locate(path string) (parent *node, base string) {
	if !strings.HasPrefix(path, d.Root) {
		panic("simdisk: " + path + " is outside " + d.Root)
	}
	return d.find(filepath.Dir(path)), filepath.Base(path)
}

func (d *Disk) begin(op, path string) (Call, error) {
	d.mu.Lock()
	call := Call{d.calls, op, path}
	d.calls++
	d.mu.Unlock()
	if d.Before == nil {
		return call, nil
	}
	return call, d.Before(call)
}

// do makes a call on the real directory and, if that succeeds, in the model.
func (d *Disk) do(op, path string, onDisk func() error, inModel func()) error {
	if _, err := d.begin(op, path); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := onDisk(); err != nil {
		return err
	}
	inModel()
	return nil
}

func (d *Disk) put(path string, n *node) {
	parent, base := d.locate(path)
	parent.change(map[string]*node{base: n})
}

// move gives the node at from the name to, and puts left in its place.
func (d *Disk) move(from, to string, left *node) {
	if filepath.Dir(from) != filepath.Dir(to) {
		panic("simdisk: rename from " + from + " to another directory")
	}
	parent, base := d.locate(from)
	parent.change(map[string]*node{base: left, filepath.Base(to): parent.entries[base]})
}

func (d *Disk) open(op, path string, open func(string) (fsys.File, error)) (fsys.File, error) {
	f := &file{disk: d, path: path}
	err := d.do(op, path, func() (err error) {
		f.File, err = open(path)
		return err
	}, func() {
		if d.find(path) == nil {
			d.put(path, &node{})
		}
		f.node = d.find(path)
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Create implements fsys.FS.
func (d *Disk) Create(path string, perm fs.FileMode) (fsys.File, error) {
	return d.open("Create", path, func(path string) (fsys.File, error) { return d.real.Create(path, perm) })
}

// Append implements fsys.FS.
func (d *Disk) Append(path string) (fsys.File, error) { return d.open("Append", path, d.real.Append) }

// OpenDir implements fsys.FS.
func (d *Disk) OpenDir(path string) (fsys.File, error) {
	return d.open("OpenDir", path, d.real.OpenDir)
}

// Overwrite implements fsys.FS, within a file that exists.
func (d *Disk) Overwrite(path string, offset int64, p []byte) error {
	return d.do("Overwrite", path, func() error { return d.real.Overwrite(path, offset, p) }, func() {
		n := d.find(path)
		n.data = slices.Clone(n.data)
		copy(n.data[offset:], p)
	})
}

// Truncate implements fsys.FS.
func (d *Disk) Truncate(path string, size int64) error {
	return d.do("Truncate", path, func() error { return d.real.Truncate(path, size) }, func() {
		n := d.find(path)
		n.data = slices.Clip(n.data[:size])
	})
}

// Mkdir implements fsys.FS.
func (d *Disk) Mkdir(path string, perm fs.FileMode) error {
	return d.do("Mkdir", path, func() error { return d.real.Mkdir(path, perm) }, func() { d.put(path, newDir()) })
}

// Rename implements fsys.FS.
func (d *Disk) Rename(from, to string) error {
	return d.do("Rename", to, func() error { return d.real.Rename(from, to) }, func() { d.move(from, to, nil) })
}

// RenameNew implements fsys.FS.
func (d *Disk) RenameNew(from, to string) error {
	return d.do("RenameNew", to, func() error { return d.real.RenameNew(from, to) }, func() { d.move(from, to, nil) })
}

// Exchange implements fsys.FS.
func (d *Disk) Exchange(a, b string) error {
	return d.do("Exchange", b, func() error { return d.real.Exchange(a, b) }, func() { d.move(a, b, d.find(b)) })
}

// Link implements fsys.FS.
func (d *Disk) Link(existing, name string) error {
	return d.do("Link", name, func() error { return d.real.Link(existing, name) }, func() { d.put(name, d.find(existing)) })
}

// RemoveAll implements fsys.FS.
func (d *Disk) RemoveAll(path string) error {
	return d.do("RemoveAll", path, func() error { return os.RemoveAll(path) }, func() {
		if n := d.find(path); n != nil {
			for name := range n.entries {
				n.change(map[string]*node{name: nil})
			}
			d.put(path, nil)
		}
	})
}

// Lock implements fsys.FS.
func (d *Disk) Lock(dir string) (io.Closer, error) {
	if _, err := d.begin("Lock", dir); err != nil {
		return nil, err
	}
	return d.real.Lock(dir)
}

type file struct {
	fsys.File
	disk *Disk
	node *node
	path string
}

func (f *file) Write(p []byte) (int, error) {
	_, failure := f.disk.begin("Write", f.path)
	if failure != nil {
		p = p[:len(p)/2]
	}
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	n, err := f.File.Write(p)
	f.node.data = append(f.node.data, p[:n]...)
	if err != nil {
		return n, err
	}
	return n, failure
}

func (f *file) Sync() error {
	call, err := f.disk.begin("Sync", f.path)
	if err != nil || f.disk.Forget != nil && f.disk.Forget(call) {
		return err
	}
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.node.sync()
	return nil
}
