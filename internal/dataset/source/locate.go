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
var ErrEmptyDirectory = errors.New("the directory holds no AOF and no RDB")

// A Location is what a SOURCE stands for.
type Location struct {
	// Path is a file or an AOF directory, whose manifest may be missing.
	Path string
	// RDBOfDir is set if SOURCE is a data directory that has an RDB and no AOF.
	RDBOfDir bool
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
	if info, err := tree.Stat(path); isStdin(tree, path) || err != nil || !info.IsDir() || holdsAOFIn(tree, path) {
		return Location{Path: path}, nil // opening the path reports it
	}
	entries, err := tree.ReadDir(path)
	if err != nil {
		return Location{}, err
	}
	var aofDirs, aofFiles, snapshots []string
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		info, err := tree.Stat(name)
		switch ext := filepath.Ext(name); {
		case err != nil || leftover.MatchString(entry.Name()):
		case info.IsDir():
			if _, err := tree.ReadDir(name); err != nil && entry.Name() == defaultAOFDir {
				return Location{}, err
			}
			if holdsAOFIn(tree, name) {
				aofDirs = append(aofDirs, name)
			}
		case ext == ".aof":
			aofFiles = append(aofFiles, name)
		case ext == ".rdb":
			snapshots = append(snapshots, name)
		}
	}
	all := slices.Concat(aofDirs, aofFiles, snapshots)
	var chosen string
	switch {
	case len(aofDirs) > 0:
		chosen, err = choose(path, aofDirs, defaultAOFDir)
	case len(aofFiles) > 0:
		chosen, err = choose(path, aofFiles, aof.DefaultPrefix)
	case len(snapshots) > 0:
		chosen, err = choose(path, snapshots, defaultRDB)
	default:
		err = &Error{path, ErrEmptyDirectory}
	}
	if err != nil {
		return Location{}, err
	}
	location := Location{Path: chosen, RDBOfDir: slices.Contains(snapshots, chosen)}
	if !location.RDBOfDir {
		location.Passed, _ = choose(path, snapshots, defaultRDB) // of several, none is known to be the server's
	}
	if len(all) > 1 {
		location.choice = describeChoice(tree, location, all)
	}
	return location, nil
}

const defaultAOFDir, defaultRDB = "appendonlydir", "dump.rdb"

func isDataName(name string) bool {
	ext := filepath.Ext(name)
	return !leftover.MatchString(name) && (ext == ".rdb" || ext == ".aof" || ext == aof.ManifestSuffix)
}

func holdsAOF(dir string) bool { return holdsAOFIn(resp.Disk{}, dir) }

// holdsAOFIn reports whether dir has a manifest, or files that should have one.
func holdsAOFIn(tree resp.Tree, dir string) bool {
	entries, _ := tree.ReadDir(dir) // what cannot be listed holds nothing to take
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return publish.AOFName(e.Name()) != e.Name() })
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
	if chosen.RDBOfDir {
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

// CheckAOFFile says so if path is one file of a multi-part AOF. With needAllFiles, that
// is an error unless the file is obsolete.
func CheckAOFFile(path string, needAllFiles bool, events *events.Sink) error {
	// A directory that cannot be listed may still hold a file that can be read.
	manifest, role, _ := aof.ManifestOf(path)
	return checkRole(path, manifest, role, needAllFiles, events)
}

func (s *Source) checkAOFFile(needAllFiles bool) error {
	switch path := s.Location.Path; {
	case s.archive != nil:
		manifest, role := s.archive.manifestOf(path)
		return checkRole(path, manifest, role, needAllFiles, s.events)
	case path != Stdin:
		return CheckAOFFile(path, needAllFiles, s.events)
	}
	return nil
}

func checkRole(path, manifest string, role aof.PartType, needAllFiles bool, events *events.Sink) error {
	switch {
	case manifest == "":
	case role == aof.History:
		events.Say(fmt.Sprintf("%q is an obsolete file of the AOF %q. Reading it alone.", path, manifest))
	case needAllFiles:
		return &Error{path, fmt.Errorf("this is only one file of a multi-part AOF: give its manifest %q, or copy the file elsewhere to use it alone", manifest)}
	default:
		events.Say(fmt.Sprintf("%q is only one file of a multi-part AOF. For all of the data, give its manifest %q.", path, manifest))
	}
	return nil
}
