// Package publish is the one way that an output appears: whole, or not at all.
//
// New and InPlace make their checks before any work is done and change nothing.
// WriteFile or WriteDir then fills a temporary name, syncs it, lets
// the caller verify it, renames it and syncs the directory. A failure or a
// cancellation before the rename leaves nothing behind, and the next output in that
// directory removes what a killed process has left.
package publish

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

const bufferSize = 128 << 10

// Options are the circumstances of an output.
type Options struct {
	// Force lets the output replace a file, or a directory that is empty or holds
	// nothing but one AOF.
	Force bool
	// Sources are the paths that the output is made from: files, "-" for standard
	// input, and AOF directories, which stand for every file in them.
	Sources []string
	// Private keeps the output to its owner, as for a source whose readers are not known.
	Private bool
	// Replaces, if set, lets Force also replace a directory of files whose names it accepts.
	Replaces func(name string) bool
	// FS is the real disk if nil.
	FS fsys.FS
}

// A RefusedError says why a path will not be written. Nothing was changed.
type RefusedError struct {
	Path   string
	Reason string // continues a sentence that starts with the path
}

func (e *RefusedError) Error() string { return fmt.Sprintf("%q %s", e.Path, e.Reason) }

// A Verify function reads a finished output under its temporary path, and
// returns an error to stop it from being published. It may be nil.
type Verify func(path string) error

// WriteFile publishes what fill writes. The writer is buffered, and fails once ctx
// is done. Errors of fill and verify are returned as they are.
func (o *Output) WriteFile(ctx context.Context, fill func(io.Writer) error, verify Verify) error {
	return o.publish(ctx, verify, func(temp string) error {
		return o.writeFile(ctx, temp, o.old[""], fill)
	})
}

// A Folder is a directory while it is being filled.
type Folder struct {
	ctx  context.Context
	dir  *Output
	temp string
}

// WriteFile adds a file that holds what fill writes, as Output.WriteFile does.
func (f *Folder) WriteFile(name string, fill func(io.Writer) error) error {
	if !filepath.IsLocal(name) || name != filepath.Base(name) {
		return &RefusedError{name, "is not a plain file name"}
	}
	return f.dir.writeFile(f.ctx, filepath.Join(f.temp, name), f.dir.modelFor(name), fill)
}

// LinkFile adds a synced file that will not change again, under its own name.
// It is copied only where the file system has no hard links.
func (f *Folder) LinkFile(path string) error {
	name := filepath.Base(path)
	if f.dir.fs.Link(path, filepath.Join(f.temp, name)) == nil {
		return nil
	}
	return f.WriteFile(name, CopyOf(fsys.Disk{}, path))
}

// CopyOf returns a fill function that writes the bytes of the file at path.
func CopyOf(tree fsys.Tree, path string) func(io.Writer) error {
	return func(w io.Writer) error {
		file, err := tree.Open(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(w, file)
		return errors.Join(err, file.Close())
	}
}

// Bytes returns a fill function that writes p, or else fails with err.
func Bytes(p []byte, err error) func(io.Writer) error {
	return func(w io.Writer) error {
		if err == nil {
			_, err = w.Write(p)
		}
		return err
	}
}

// WriteDir publishes the files that fill adds. Errors of fill and verify are
// returned as they are.
func (o *Output) WriteDir(ctx context.Context, fill func(*Folder) error, verify Verify) error {
	return o.publish(ctx, verify, func(temp string) error {
		if err := o.fs.Mkdir(temp, o.perm|(o.perm&0o444)>>2); err != nil {
			return o.failed(err)
		}
		if err := o.hold(temp); err != nil {
			return err
		}
		if err := fill(&Folder{ctx, o, temp}); err != nil {
			return err
		}
		return o.failed(o.finishDir(temp))
	})
}

func (o *Output) finishDir(temp string) error {
	if err := o.carryOver(temp); err != nil {
		return err
	}
	dir, err := o.fs.OpenDir(temp)
	if err != nil {
		return err
	}
	return errors.Join(o.inherit(dir, o.old[""]), dir.Sync(), dir.Close())
}

// placement is how an output takes its name.
type placement int

const (
	fresh   placement = iota // the name must still be free
	forced                   // it replaces what the checks saw
	inPlace                  // it replaces its own source, which is kept
	owned                    // it replaces whatever file has the name
)

// An Output is a file or a directory of files. It can be written once.
type Output struct {
	fs        fsys.FS
	name      string // as the user wrote it
	path      string // absolute, with no symbolic links
	perm      fs.FileMode
	placement placement
	old       listing // what is to be replaced
	original  string
	isOwnKind bool // it is a directory that Options.Replaces accepts, and so no server's
	sources   []source
	temp      string    // where the output is while it is unfinished
	lock      io.Closer // on temp
}

func (o *Output) refuse(format string, args ...any) error {
	return &RefusedError{o.name, fmt.Sprintf(format, args...)}
}

// failed names the output in an error, which otherwise names a temporary file.
func (o *Output) failed(err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && strings.Contains(pathErr.Path, tempPrefix) {
		return &fs.PathError{Op: pathErr.Op, Path: o.name, Err: pathErr.Err}
	}
	return fmt.Errorf("writing %q: %w", o.name, err)
}

func (o *Output) publish(ctx context.Context, verify Verify, build func(temp string) error) error {
	if err := o.checkProvable(ctx); err != nil {
		return err
	}
	o.sweepAbandoned()
	placed := false
	defer func() {
		if !placed {
			_ = o.fs.RemoveAll(o.temp) // the error that led here matters more
		}
		releasing(o.lock)()
	}()
	err := errSwept
	for errors.Is(err, errSwept) {
		o.temp = tempBeside(o.path)
		err = build(o.temp)
	}
	if err == nil && verify != nil {
		err = verify(o.temp)
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	displaced, err := o.place()
	if err != nil && displaced == "" {
		return err
	}
	placed = true
	if err != nil {
		if o.original == "" && o.keepOriginal(displaced, o.fs.RenameNew) != nil {
			o.original = displaced
		}
		return fmt.Errorf("%q is in place, but %w. The original is at %q: stop the server, and compare the two", o.name, err, o.original)
	}
	if err := o.settle(displaced); err != nil {
		return fmt.Errorf("%q is in place, but finishing failed: %w", o.name, err)
	}
	return nil
}

// place gives the finished output its name, or changes nothing. If that moves
// something out of the way, it returns where to, even with an error.
func (o *Output) place() (displaced string, err error) {
	switch o.placement {
	case fresh:
		if err = o.fs.RenameNew(o.temp, o.path); errors.Is(err, fs.ErrExist) {
			return "", o.refuse("appeared while the output was being written, and was left as it is")
		}
		return "", o.failed(err)
	case owned:
		return "", o.failed(o.fs.Rename(o.temp, o.path))
	case inPlace:
		return o.placeKeepingOriginal()
	default:
		return o.placeByForce()
	}
}

// settle makes the new name durable, and only then lets go of what it displaced.
func (o *Output) settle(displaced string) error {
	if o.placement == inPlace && o.original == "" {
		if err := o.keepOriginal(displaced, o.fs.RenameNew); err != nil {
			return fmt.Errorf("the original is at %q: %w", displaced, err)
		}
		displaced = ""
	}
	if err := fsys.SyncDir(o.fs, filepath.Dir(o.path)); err != nil || displaced == "" {
		return err
	}
	return o.fs.RemoveAll(displaced)
}

func (o *Output) writeFile(ctx context.Context, path string, model fs.FileInfo, fill func(io.Writer) error) (err error) {
	file, err := o.fs.Create(path, o.perm)
	if err != nil {
		return o.failed(err)
	}
	defer func() {
		if closeErr := file.Close(); err == nil {
			err = o.failed(closeErr)
		}
	}()
	if path == o.temp {
		if err := o.hold(path); err != nil {
			return err
		}
	}
	if err := o.inherit(file, model); err != nil {
		return o.failed(err)
	}
	out := &sink{ctx: ctx, output: o, file: file}
	w := bufio.NewWriterSize(out, bufferSize)
	var buffer io.Writer = w
	if info, err := os.Stat(path); err == nil && info.Mode()&0o200 != 0 { // so that it can be opened again
		buffer = overwriter{w, out, path}
	}
	if err = fill(buffer); err == nil {
		err = w.Flush()
	}
	if err := cmp.Or(err, out.await()); err != nil {
		return err
	}
	return o.failed(file.Sync())
}
