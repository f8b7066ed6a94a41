package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/publish"
	"github.com/rdbtool/rdbtool/internal/term"
)

// ErrEmptyDirectory is the cause for a directory with no data in it.
var ErrEmptyDirectory = errors.New("the directory holds no log and no snapshot")

// A Location is what a SOURCE stands for.
type Location struct {
	// Path is a file or a log directory, whose manifest may be missing.
	Path string
	// SnapshotOfDir is set if SOURCE is a data directory that has a snapshot and no log.
	SnapshotOfDir bool
}

// leftover matches what a server or this tool leaves beside the live files.
var leftover = regexp.MustCompile(`^temp-|^\.|\.orig(\.\d+)?$|\.swap-|\.conflicts\.rdb`)

// Locate picks from a data directory what a server would load, and says so.
// Any other path stands for itself.
func Locate(path string, console *term.Console) (Location, error) {
	if info, err := os.Stat(path); path == Stdin || err != nil || !info.IsDir() || holdsLog(path) {
		return Location{Path: path}, nil // opening the path reports it
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return Location{}, err
	}
	var logDirs, logFiles, snapshots []string
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		info, err := os.Stat(name)
		switch ext := filepath.Ext(name); {
		case err != nil || leftover.MatchString(entry.Name()):
		case info.IsDir():
			if _, err := os.ReadDir(name); err != nil && entry.Name() == defaultLogDir {
				return Location{}, err
			}
			if holdsLog(name) {
				logDirs = append(logDirs, name)
			}
		case ext == ".aof":
			logFiles = append(logFiles, name)
		case ext == ".rdb":
			snapshots = append(snapshots, name)
		}
	}
	all := slices.Concat(logDirs, logFiles, snapshots)
	var chosen string
	switch {
	case len(logDirs) > 0:
		chosen, err = choose(path, logDirs, defaultLogDir)
	case len(logFiles) > 0:
		chosen, err = choose(path, logFiles, aof.DefaultPrefix)
	case len(snapshots) > 0:
		chosen, err = choose(path, snapshots, "dump.rdb")
	default:
		err = &Error{path, ErrEmptyDirectory}
	}
	if err != nil {
		return Location{}, err
	}
	isSnapshot := slices.Contains(snapshots, chosen)
	if len(all) > 1 {
		console.Say(describeChoice(chosen, all, isSnapshot))
	}
	return Location{chosen, isSnapshot}, nil
}

const defaultLogDir = "appendonlydir"

// holdsLog reports whether dir has a manifest, or parts that should have one.
func holdsLog(dir string) bool {
	entries, _ := os.ReadDir(dir) // what cannot be listed holds nothing to take
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return publish.LogName(e.Name()) != e.Name() })
}

func choose(dir string, paths []string, usual string) (string, error) {
	if len(paths) == 1 {
		return paths[0], nil
	}
	if path := filepath.Join(dir, usual); slices.Contains(paths, path) {
		return path, nil
	}
	return "", &Error{dir, fmt.Errorf("the directory holds several sources: name one of %q", paths[:min(len(paths), 10)])}
}

func describeChoice(chosen string, all []string, isSnapshot bool) string {
	dated := func(path string) string { return fmt.Sprintf("%q (%s)", path, term.Time(lastWritten(path))) }
	var others []string
	for _, path := range all {
		if path != chosen && len(others) < 5 {
			others = append(others, dated(path))
		}
	}
	kind := "log"
	if isSnapshot {
		kind = "snapshot"
	}
	return fmt.Sprintf("Reading the %s %s, as a server would, and not %s.", kind, dated(chosen), strings.Join(others, " or "))
}

func lastWritten(path string) (newest time.Time) {
	entries, err := os.ReadDir(path)
	if info, statErr := os.Stat(path); err != nil && statErr == nil {
		return info.ModTime()
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().After(newest) {
			newest = info.ModTime()
		}
	}
	return newest
}

// CheckPart says so if path is one part of a multi-part log. With needWhole, that
// is an error unless the part is obsolete.
func CheckPart(path string, needWhole bool, console *term.Console) error {
	manifest, role, err := aof.ManifestOf(path)
	switch {
	case err != nil || manifest == "":
		// A directory that cannot be listed may still hold a file that can be read.
	case role == aof.History:
		console.Say(fmt.Sprintf("%q is an obsolete part of the log %q. Reading it alone.", path, manifest))
	case needWhole:
		return &Error{path, fmt.Errorf("this is only one part of a multi-part log: give its manifest %q, or copy the part elsewhere to use it alone", manifest)}
	default:
		console.Say(fmt.Sprintf("%q is only one part of a multi-part log. For all of the data, give its manifest %q.", path, manifest))
	}
	return nil
}
