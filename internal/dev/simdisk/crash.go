package simdisk

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

// An Image is the content of a directory tree: slash-separated paths and their
// bytes. The path of a directory ends in a slash.
type Image map[string]string

// String lists the image in a fixed order.
func (im Image) String() string {
	return fmt.Sprintf("%q", map[string]string(im))
}

// Restore writes the image into a new temporary directory, and returns that.
func (im Image) Restore(t testing.TB) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Sorted(maps.Keys(im)) {
		if path := filepath.Join(root, name); strings.HasSuffix(name, "/") {
			err = os.Mkdir(path, 0o700)
		} else {
			err = os.WriteFile(path, []byte(im[name]), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// Capture returns what a real directory holds.
func Capture(t testing.TB, root string) Image {
	t.Helper()
	im, tree := Image{}, os.DirFS(root)
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			im[name+"/"] = ""
			return nil
		}
		data, err := fs.ReadFile(tree, name)
		im[name] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return im
}

// Crashes returns what a power cut could leave now: every subset of the unsynced
// changes to directories, and for each file none, half or all of its unsynced
// bytes, or half of them followed by zeros. A file that was never synced may be
// missing. What a killed process leaves is among them.
func (d *Disk) Crashes() []Image {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.root.crashes("")
}

func (n *node) crashes(path string) []Image {
	var images []Image
	if n.entries == nil {
		for _, data := range n.possibleData() {
			images = append(images, Image{path: string(data)})
		}
		if !n.everSynced {
			images = append(images, Image{})
		}
		return images
	}
	self := Image{}
	if path != "" {
		path += "/"
		self[path] = ""
	}
	for _, entries := range n.possibleEntries() {
		partial := []Image{self}
		for name, child := range entries {
			partial = combine(partial, child.crashes(path+name))
		}
		images = append(images, partial...)
	}
	return images
}

func (n *node) possibleData() [][]byte {
	if bytes.Equal(n.data, n.syncedData) {
		return [][]byte{n.data}
	}
	if !bytes.HasPrefix(n.data, n.syncedData) { // truncated since
		return [][]byte{n.syncedData, n.data}
	}
	half := n.data[:(len(n.syncedData)+len(n.data))/2]
	return [][]byte{n.syncedData, half, n.data, slices.Concat(half, make([]byte, len(n.data)-len(half)))}
}

func (n *node) possibleEntries() []map[string]*node {
	possible := []map[string]*node{n.syncedEntries}
	for _, change := range n.changes {
		for _, without := range possible {
			with := maps.Clone(without)
			apply(with, change)
			if !slices.ContainsFunc(possible, func(other map[string]*node) bool { return maps.Equal(other, with) }) {
				possible = append(possible, with)
			}
		}
	}
	return possible
}

func combine(as, bs []Image) (all []Image) {
	for _, a := range as {
		for _, b := range bs {
			both := maps.Clone(a)
			maps.Copy(both, b)
			all = append(all, both)
		}
	}
	return all
}

// syncSite names the chain of calls that led to a Sync.
// Code that syncs in one place for several purposes has a site for each.
func syncSite() string {
	var site []string
	pcs := make([]uintptr, 64)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(0, pcs)])
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if strings.Contains(f.Function, "rdbtool/") && !strings.Contains(f.Function, "/simdisk.") && !strings.HasSuffix(f.File, "_test.go") {
			site = append(site, fmt.Sprintf("%s:%d", filepath.Base(f.File), f.Line))
		}
	}
	return strings.Join(site, " < ")
}

// EverySyncMatters proves that a crash test notices the loss of any one fsync.
// It runs the test as it is, which must pass, and then once without the syncs of
// each site, which must fail. The test gives forget to each of its disks.
func EverySyncMatters(t *testing.T, crashTest func(forget func(Call) bool) error) {
	t.Helper()
	var sites sync.Map
	if err := crashTest(func(Call) bool { sites.Store(syncSite(), true); return false }); err != nil {
		t.Fatal(err)
	}
	count := 0
	for site := range sites.Range {
		count++
		if crashTest(func(Call) bool { return syncSite() == site }) == nil {
			t.Errorf("no crash showed the loss of the fsync at %s", site)
		}
	}
	if count == 0 {
		t.Error("nothing was synced")
	}
	t.Logf("dropped the fsyncs of %d sites in turn", count)
}
