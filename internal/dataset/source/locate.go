package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/storage"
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
	// isMember is set for one of the files that make up a source.
	isMember bool
}

// leftover matches what a server or this tool leaves beside the live files.
var leftover = regexp.MustCompile(`^temp-|^\.|\.orig(\.\d+)?$|\.swap-|\.conflicts\.rdb`)

// Locate picks from a data directory what a server with appendonly on would load, or
// else the RDB, and says so. Shards are a [*ShardsError], and any other path stands for itself.
func Locate(ctx context.Context, path string, events *events.Sink) (Location, error) {
	if IsServerURL(path) {
		return Location{}, ErrServer
	}
	tree := storage.TreeOf(ctx, path)
	path, err := newest(tree, path, events)
	if err != nil {
		return Location{}, err
	}
	if members, err := findMembers(tree, path); err != nil {
		return Location{}, err
	} else if members != nil {
		return Location{}, (&Source{Path: path, members: members}).refuseMembers()
	}
	location, err := locate(tree, path)
	location.announce(events)
	return location, err
}

// newest says which backup it takes, if the path is that of a series.
func newest(tree fsys.Tree, path string, events *events.Sink) (string, error) {
	found, err := storage.Newest(tree, path)
	if err == nil && found != path {
		events.Say(fmt.Sprintf("Reading %q, the newest of its series.", found))
	}
	return found, err
}

func (l Location) announce(events *events.Sink) {
	if l.choice != "" {
		events.Say(l.choice)
	}
}

func locate(tree fsys.Tree, path string) (Location, error) {
	if isStdin(tree, path) || !fsys.IsDir(tree, path) || holdsAOF(tree, path) {
		return Location{Path: path}, nil // opening the path reports it
	}
	entries, err := tree.ReadDir(path)
	if err != nil {
		return Location{}, err
	}
	var aofDirs, aofFiles, rdbFiles, compressed []string
	for _, entry := range entries {
		name := fsys.Join(path, entry.Name())
		info, err := tree.Stat(name)
		switch ext := filepath.Ext(name); {
		case err != nil || leftover.MatchString(entry.Name()):
		case info.IsDir():
			if _, err := tree.ReadDir(name); err != nil && entry.Name() == defaultAOFDir {
				return Location{}, err
			}
			if holdsAOF(tree, name) {
				aofDirs = append(aofDirs, name)
			}
		case ext == ".aof":
			aofFiles = append(aofFiles, name)
		case ext == ".rdb":
			rdbFiles = append(rdbFiles, name)
		case (ext == ".gz" || ext == ".zst") && isDataName(strings.TrimSuffix(entry.Name(), ext)):
			compressed = append(compressed, name)
		}
	}
	all := slices.Concat(aofDirs, aofFiles, rdbFiles)
	var chosen string
	switch {
	case len(aofDirs) > 0:
		chosen, err = choose(path, aofDirs, defaultAOFDir)
	case len(aofFiles) > 0:
		chosen, err = choose(path, aofFiles, aof.DefaultPrefix)
	case len(rdbFiles) > 0:
		chosen, err = choose(path, rdbFiles, defaultRDB)
	case len(compressed) > 0:
		err = &Error{path, fmt.Errorf("%w that a server loads, but compressed files: name one, such as %q", ErrEmptyDirectory, compressed[len(compressed)-1])}
	default:
		err = &Error{path, ErrEmptyDirectory}
	}
	if err != nil {
		return Location{}, err
	}
	location := Location{Path: chosen, RDBOfDir: slices.Contains(rdbFiles, chosen)}
	if !location.RDBOfDir {
		location.Passed, _ = choose(path, rdbFiles, defaultRDB) // of several, none is known to be the server's
	}
	if len(all) > 1 {
		location.choice = describeChoice(tree, location, all)
	}
	return location, nil
}

const defaultAOFDir, defaultRDB = "appendonlydir", "dump.rdb"

func isDataName(name string) bool {
	ext := filepath.Ext(name)
	return name == shards.ListFile || name == shards.FollowedFile || !leftover.MatchString(name) && (ext == ".rdb" || ext == ".aof" || ext == ".dfs" || ext == aof.ManifestSuffix)
}

// holdsAOF reports whether dir has a manifest, or files that should have one.
func holdsAOF(tree fsys.Tree, dir string) bool {
	entries, _ := tree.ReadDir(dir) // what cannot be listed holds nothing to take
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return aofname.Prefix(e.Name()) != e.Name() })
}

func choose(dir string, paths []string, usual string) (string, error) {
	if len(paths) == 1 {
		return paths[0], nil
	}
	if path := fsys.Join(dir, usual); slices.Contains(paths, path) {
		return path, nil
	}
	return "", &Error{dir, fmt.Errorf("the directory holds several sources: name one of %q", paths[:min(len(paths), 10)])}
}

func describeChoice(tree fsys.Tree, chosen Location, all []string) string {
	dated := func(path string) string {
		return fmt.Sprintf("%q (%s)", path, display.Time(fsys.LastWritten(tree, path)))
	}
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

// Claim keeps other runs from changing the AOF that path stands for in place, until release is called.
func Claim(ctx context.Context, path string) (release func(), err error) {
	if location, err := Locate(ctx, path, nil); err == nil { // opening it reports an error
		path = location.Path
	}
	if strings.HasSuffix(path, aof.ManifestSuffix) {
		path = filepath.Dir(path)
	}
	return publish.Claim(path)
}
