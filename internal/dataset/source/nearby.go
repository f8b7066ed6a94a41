package source

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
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
	dirs := []string{filepath.Dir(s.AOF.Parts[0].Path)}
	if s.IsFollowed() {
		return s.generations()
	}
	if s.AOF.ManifestPath != "" {
		dirs = append(dirs, filepath.Join(dirs[0], ".."))
	}
	live := map[string]bool{filepath.Clean(s.AOF.ManifestPath): true}
	for _, part := range s.AOF.Parts {
		live[filepath.Clean(part.Path)] = true
	}
	for i, dir := range dirs {
		entries, _ := os.ReadDir(dir) // what cannot be listed cannot be suggested
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			info, err := os.Stat(path)
			if err != nil || live[path] || i == 1 && filepath.Base(dirs[0]) == entry.Name() {
				continue
			}
			if what := describeNeighbour(path, info, i == 0 && len(dirs) > 1); what != "" {
				found = append(found, Neighbour{path, what, info.Size(), info.ModTime()})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Neighbour) int { return b.ModTime.Compare(a.ModTime) })
	return found[:min(len(found), mostNeighbours)]
}

const mostNeighbours = 20

func (s *Source) generationsDir() string {
	return filepath.Join(filepath.Dir(s.AOF.ManifestPath), generation.Dir)
}

// generations lists a follower's older AOFs, the newest first.
func (s *Source) generations() (found []Neighbour) {
	entries, _ := os.ReadDir(s.generationsDir()) // most AOFs have none
	for _, entry := range slices.Backward(entries) {
		path := filepath.Join(s.generationsDir(), entry.Name())
		if leftover.MatchString(entry.Name()) {
			continue
		}
		if log, err := aof.Open(path); err == nil {
			found = append(found, Neighbour{path, "an older generation of this AOF", log.Size(), lastWritten(path)})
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
	older, _ := generation.List(s.useRecordedNumbers().Path) // most AOFs have none
	if n := len(older); n > 0 && older[n-1].Cause == generation.EndedBySync {
		s.events.Say(fmt.Sprintf("%q began again with a full sync. What the follower had before is in %q.", s.Path, older[n-1].Path))
	}
}

func describeNeighbour(path string, info os.FileInfo, inAOFDir bool) string {
	name := strings.ToLower(info.Name())
	isRDB, isAOF := strings.Contains(name, ".rdb"), strings.Contains(name, ".aof")
	switch {
	case info.IsDir() && holdsAOF(path):
		return "another AOF"
	case info.IsDir() || info.Size() == 0 || strings.HasSuffix(name, ".manifest"):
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
