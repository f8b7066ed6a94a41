package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// ErrEmptyDirectory is the cause for a directory with no data in it.
var ErrEmptyDirectory = errors.New("the directory holds no log and no snapshot")

// A Location is what a SOURCE stands for.
type Location struct {
	// Path is a file or a log directory, whose manifest may be missing.
	Path string
	// SnapshotOfDir is set if SOURCE is a data directory that has a snapshot and no log.
	SnapshotOfDir bool
	// Passed is the RDB of a data directory whose AOF was taken, if it has one.
	Passed string

	// choice says what was taken and what was not, if there was more than one.
	choice string
}

// leftover matches what a server or this tool leaves beside the live files.
var leftover = regexp.MustCompile(`^temp-|^\.|\.orig(\.\d+)?$|\.swap-|\.conflicts\.rdb`)

// Locate is LocateAOF, but refuses a data directory whose AOF may not stand for its RDB.
func Locate(path string, events *events.Sink) (Location, error) {
	location, err := locate(resp.Disk{}, path)
	if location.Passed != "" {
		// Any other error is for the caller to meet.
		if s, err := Open(context.Background(), path, Options{}); err == nil {
			s.Close()
		} else if _, hidden := errors.AsType[*HiddenRDBError](err); hidden {
			return Location{}, err
		}
	}
	location.announce(events)
	return location, err
}

// LocateAOF picks from a data directory what a server with appendonly on would load, or
// else the RDB, and says so. Any other path stands for itself.
func LocateAOF(path string, events *events.Sink) (Location, error) {
	location, err := locate(resp.Disk{}, path)
	location.announce(events)
	return location, err
}

func (l Location) announce(events *events.Sink) {
	if l.choice != "" {
		events.Say(l.choice)
	}
}

func locate(tree resp.Tree, path string) (Location, error) {
	if info, err := tree.Stat(path); isStdin(tree, path) || err != nil || !info.IsDir() || holdsLogIn(tree, path) {
		return Location{Path: path}, nil // opening the path reports it
	}
	entries, err := tree.ReadDir(path)
	if err != nil {
		return Location{}, err
	}
	var logDirs, logFiles, snapshots []string
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		info, err := tree.Stat(name)
		switch ext := filepath.Ext(name); {
		case err != nil || leftover.MatchString(entry.Name()):
		case info.IsDir():
			if _, err := tree.ReadDir(name); err != nil && entry.Name() == defaultLogDir {
				return Location{}, err
			}
			if holdsLogIn(tree, name) {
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
		chosen, err = choose(path, snapshots, defaultRDB)
	default:
		err = &Error{path, ErrEmptyDirectory}
	}
	if err != nil {
		return Location{}, err
	}
	location := Location{Path: chosen, SnapshotOfDir: slices.Contains(snapshots, chosen)}
	if !location.SnapshotOfDir {
		location.Passed, _ = choose(path, snapshots, defaultRDB) // of several, none is known to be the server's
	}
	if len(all) > 1 {
		location.choice = describeChoice(tree, location, all)
	}
	return location, nil
}

const defaultLogDir, defaultRDB = "appendonlydir", "dump.rdb"

func isDataName(name string) bool {
	ext := filepath.Ext(name)
	return !leftover.MatchString(name) && (ext == ".rdb" || ext == ".aof" || ext == aof.ManifestSuffix)
}

func holdsLog(dir string) bool { return holdsLogIn(resp.Disk{}, dir) }

// holdsLogIn reports whether dir has a manifest, or parts that should have one.
func holdsLogIn(tree resp.Tree, dir string) bool {
	entries, _ := tree.ReadDir(dir) // what cannot be listed holds nothing to take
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

func describeChoice(tree resp.Tree, chosen Location, all []string) string {
	dated := func(path string) string { return fmt.Sprintf("%q (%s)", path, display.Time(lastWrittenIn(tree, path))) }
	var others []string
	for _, path := range all {
		if path != chosen.Path && len(others) < 5 {
			others = append(others, dated(path))
		}
	}
	kind := "AOF"
	if chosen.SnapshotOfDir {
		kind = "RDB"
	}
	return fmt.Sprintf("Reading the %s %s, and not %s.", kind, dated(chosen.Path), strings.Join(others, " or "))
}

func lastWritten(path string) time.Time { return lastWrittenIn(resp.Disk{}, path) }

func lastWrittenIn(tree resp.Tree, path string) (newest time.Time) {
	entries, err := tree.ReadDir(path)
	if info, statErr := tree.Stat(path); err != nil && statErr == nil {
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
func CheckPart(path string, needWhole bool, events *events.Sink) error {
	// A directory that cannot be listed may still hold a file that can be read.
	manifest, role, _ := aof.ManifestOf(path)
	return checkRole(path, manifest, role, needWhole, events)
}

func (s *Source) checkPart(needWhole bool) error {
	switch path := s.Location.Path; {
	case s.archive != nil:
		manifest, role := s.archive.manifestOf(path)
		return checkRole(path, manifest, role, needWhole, s.events)
	case path != Stdin:
		return CheckPart(path, needWhole, s.events)
	}
	return nil
}

func checkRole(path, manifest string, role aof.PartType, needWhole bool, events *events.Sink) error {
	switch {
	case manifest == "":
	case role == aof.History:
		events.Say(fmt.Sprintf("%q is an obsolete part of the log %q. Reading it alone.", path, manifest))
	case needWhole:
		return &Error{path, fmt.Errorf("this is only one part of a multi-part log: give its manifest %q, or copy the part elsewhere to use it alone", manifest)}
	default:
		events.Say(fmt.Sprintf("%q is only one part of a multi-part log. For all of the data, give its manifest %q.", path, manifest))
	}
	return nil
}
