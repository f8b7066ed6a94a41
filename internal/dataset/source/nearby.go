package source

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
)

// A Neighbour is a file that lies near an AOF, and may hold older data.
type Neighbour struct {
	Path    string    `json:"path"`
	What    string    `json:"what"`
	Size    int64     `json:"size"`
	ModTime time.Time `json:"modified"`
}

// Nearby lists, by their names, the RDBs and AOF files in an AOF's directory and data directory
// that are no live part of it. The newest come first.
func (s *Source) Nearby() (found []Neighbour) {
	if s.Path == Stdin {
		return nil
	}
	dirs := []string{fsys.Dir(s.AOF.Parts[0].Path)}
	if s.IsFollowed() {
		return s.generations()
	}
	if s.AOF.ManifestPath != "" {
		dirs = append(dirs, fsys.Join(dirs[0], ".."))
	}
	live := map[string]bool{fsys.Join(s.AOF.ManifestPath): true}
	for _, part := range s.AOF.Parts {
		live[fsys.Join(part.Path)] = true
	}
	for i, dir := range dirs {
		entries, _ := s.Tree.ReadDir(dir) // what cannot be listed cannot be suggested
		for _, entry := range entries {
			path := fsys.Join(dir, entry.Name())
			info, err := s.Tree.Stat(path)
			if err != nil || live[path] || i == 1 && filepath.Base(dirs[0]) == entry.Name() {
				continue
			}
			if what := s.describeNeighbour(path, info, i == 0 && len(dirs) > 1); what != "" {
				found = append(found, Neighbour{path, what, info.Size(), info.ModTime()})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Neighbour) int { return b.ModTime.Compare(a.ModTime) })
	return found[:min(len(found), mostNeighbours)]
}

const mostNeighbours = 20

func (s *Source) generationsDir() string {
	return fsys.Join(fsys.Dir(s.AOF.ManifestPath), generation.Dir)
}

// generations lists a follower's older AOFs, the newest first.
func (s *Source) generations() (found []Neighbour) {
	entries, _ := s.Tree.ReadDir(s.generationsDir()) // most AOFs have none
	for _, entry := range slices.Backward(entries) {
		path := fsys.Join(s.generationsDir(), entry.Name())
		if leftover.MatchString(entry.Name()) {
			continue
		}
		if log, err := aof.OpenFS(s.Tree, path); err == nil {
			found = append(found, Neighbour{path, "an older generation of this AOF", log.Size(), fsys.LastWritten(s.Tree, path)})
			_ = log.Close() // it was only read
		}
		if len(found) == mostNeighbours {
			break
		}
	}
	return found
}

// mentionOtherData points at what a follower had before a full sync.
func (s *Source) mentionOtherData() {
	older, _ := generation.List(s.Tree, s.useRecordedNumbers().Path) // most AOFs have none
	if n := len(older); n > 0 && older[n-1].Cause == generation.EndedBySync {
		s.events.Say(fmt.Sprintf("%q began again with a full sync. What the follower had before is in %q.", s.Path, older[n-1].Path))
	}
}

func (s *Source) describeNeighbour(path string, info fs.FileInfo, inAOFDir bool) string {
	name := strings.ToLower(info.Name())
	isRDB, isAOF := strings.Contains(name, ".rdb"), strings.Contains(name, ".aof")
	switch {
	case info.IsDir() && holdsAOF(s.Tree, path):
		return "another AOF"
	case info.IsDir() || info.Size() == 0 || strings.HasSuffix(name, aofname.Manifest):
		return ""
	case inAOFDir && (isRDB || isAOF):
		return "an obsolete file"
	case isRDB:
		return "an RDB"
	case isAOF:
		return "another AOF"
	}
	return ""
}
