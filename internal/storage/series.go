package storage

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// TimeField stands in a path for a moment.
const TimeField = "{time}"

const timeLayout = "20060102T150405Z"

// A Series is the names in one directory that differ only in a time. They sort by it.
type Series struct {
	Dir string

	pattern, before, after string
}

// ParseSeries returns nil for a path without TimeField.
func ParseSeries(pattern string) (*Series, error) {
	if !strings.Contains(pattern, TimeField) || isLink(pattern) {
		return nil, nil
	}
	before, after, isInName := strings.Cut(filepath.Base(pattern), TimeField)
	if !isInName || strings.Count(pattern, TimeField) > 1 {
		return nil, errors.New(TimeField + " must stand once, in the last part of the path")
	}
	return &Series{fsys.Dir(fsys.Join(pattern)), pattern, before, after}, nil
}

// At returns the path for a moment.
func (s *Series) At(t time.Time) string {
	return strings.Replace(s.pattern, TimeField, t.UTC().Format(timeLayout), 1)
}

// Has reports whether a name in the directory is of the series.
func (s *Series) Has(name string) bool {
	rest, starts := strings.CutPrefix(name, s.before)
	stamp, ends := strings.CutSuffix(rest, s.after)
	at, err := time.Parse(timeLayout, stamp)
	return starts && ends && err == nil && at.Format(timeLayout) == stamp
}

// Newest returns the last of the series that a path stands for, or else the path itself.
func Newest(tree fsys.Tree, path string) (string, error) {
	s, _ := ParseSeries(path) // what is no pattern is a path
	if s == nil {
		return path, nil
	}
	if _, err := tree.Stat(path); err == nil { // as another command may have named a file
		return path, nil
	}
	entries, err := tree.ReadDir(s.Dir)
	if err != nil {
		return "", err
	}
	for _, e := range slices.Backward(entries) {
		if s.Has(e.Name()) {
			return fsys.Join(s.Dir, e.Name()), nil
		}
	}
	return "", &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
}
