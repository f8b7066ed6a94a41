package source

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/rewrite"
)

// namedFiles returns the paths in an error, which may be nil, and in those that it wraps.
func namedFiles(err error) (paths []string) {
	for ; err != nil; err = errors.Unwrap(err) {
		switch e := err.(type) { //nolint:errorlint // the loop unwraps
		case *Error:
			paths = append(paths, e.Path)
		case *fault.FileError:
			paths = append(paths, e.Path)
		case *fs.PathError:
			paths = append(paths, e.Path)
		case *aof.FormatError:
			paths = append(paths, e.File)
		case *aof.TornError:
			paths = append(paths, e.File)
		case *rewrite.CommandError:
			paths = append(paths, e.File)
		case interface{ Unwrap() []error }:
			for _, each := range e.Unwrap() {
				paths = append(paths, namedFiles(each)...)
			}
		}
	}
	return paths
}

// isNamedIn reports whether an error names the source, or a file inside it.
func (s *Source) isNamedIn(err error) bool {
	const separator = string(filepath.Separator)
	return slices.ContainsFunc(namedFiles(err), func(path string) bool {
		return strings.HasPrefix(filepath.Clean(path)+separator, filepath.Clean(s.Path)+separator)
	})
}
