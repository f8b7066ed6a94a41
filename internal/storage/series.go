package storage

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// TimeField stands in a path for a moment.
const TimeField = "{time}"

const (
	timeLayout = "20060102T150405Z"
	// longestRun spares the upload of a run that is still going, which may have the last copy of something.
	longestRun = 12 * time.Hour
	// clockSlack is how far the clock of the machine that wrote a backup may be ahead.
	clockSlack = time.Hour
)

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
	_, ok := s.timeOf(name)
	return ok
}

func (s *Series) timeOf(name string) (time.Time, bool) {
	rest, starts := strings.CutPrefix(name, s.before)
	stamp, ends := strings.CutSuffix(rest, s.after)
	at, err := time.Parse(timeLayout, stamp)
	return at, starts && ends && err == nil && at.Format(timeLayout) == stamp
}

// AbortUploads removes what killed runs have left in a bucket, as far as it may. On the disk, each output does that for its directory.
func (s *Series) AbortUploads(ctx context.Context, now time.Time) {
	if !isS3(s.Dir) {
		return
	}
	if client, err := SessionOf(ctx).s3(); err == nil {
		client.abortUnder(ctx, objectOf(s.Dir).child(""), func(rest string) bool {
			name, _, _ := strings.Cut(rest, "/")
			at, ok := s.timeOf(name)
			return ok && now.Sub(at) > longestRun
		})
	}
}

// IsUnfinished reports whether path is a directory in a bucket that a run has not finished writing or removing.
func IsUnfinished(tree fsys.Tree, path string) bool {
	if !isS3(path) {
		return false
	}
	_, err := tree.ReadDir(path)
	return errors.Is(err, errUnfinished)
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
		switch at, ok := s.timeOf(e.Name()); {
		case !ok || IsUnfinished(tree, fsys.Join(s.Dir, e.Name())):
		case time.Until(at) > clockSlack:
			return "", fault.Dataf("%q is dated in the future, so a clock is or was wrong, and it may not be the newest of its series: rename it, or name the backup to read", fsys.Join(s.Dir, e.Name()))
		default:
			return fsys.Join(s.Dir, e.Name()), nil
		}
	}
	return "", &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
}
