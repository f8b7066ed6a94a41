package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// A ShardsError refuses many files as one, for a command that works on the bytes of one.
type ShardsError struct{ Paths []string }

func (e *ShardsError) Error() string {
	return fmt.Sprintf("it holds %s, and this command works on one at a time, such as %q", display.Count(int64(len(e.Paths)), "shard"), e.Paths[0])
}

func (s *Source) refuseMembers() error {
	refusal := new(ShardsError)
	for _, m := range s.members {
		refusal.Paths = append(refusal.Paths, m.path)
	}
	return &Error{s.Path, refusal}
}

// A member is one of the files or AOF directories that make up a source.
type member struct {
	path  string
	slots []shards.Range
	// isUnlisted is set for the RDB of a shard that is known only by its name.
	isUnlisted bool
	// check, if it is set, is given the open member, and says why it does not belong to the others.
	check func(*Source) error
}

// A memberFinder lists the members of what path names, or none if that is not of its kind. It fails if one is missing.
type memberFinder func(tree fsys.Tree, path string) ([]member, error)

// memberFinders has a row for each way in which many files are one source.
var memberFinders = []memberFinder{findDragonflyShards, findClusterShards}

func findMembers(tree fsys.Tree, path string) ([]member, error) {
	for _, find := range memberFinders {
		if members, err := find(tree, path); members != nil || err != nil {
			return members, err
		}
	}
	return nil, nil
}

// Each returns the shards of the source, or else the source alone.
func (s *Source) Each() []*Source {
	if s.Shards == nil {
		return []*Source{s}
	}
	return s.Shards
}

// ShardOf returns the directory that was given, for the AOF of one of its shards, or else "".
func (s *Source) ShardOf() string {
	if !s.Location.isMember || s.AOF == nil || s.AOF.ManifestPath == "" {
		return ""
	}
	return fsys.Dir(fsys.Dir(s.AOF.ManifestPath))
}

func (s *Source) openMembers(ctx context.Context, options Options) error {
	options.Rereads = false // they are files
	for _, m := range s.members {
		shard := &Source{Tree: s.Tree, Slots: m.slots, archive: s.archive, events: s.events}
		s.Shards = append(s.Shards, shard)
		err := shard.goToOne(ctx, m.path, nil)
		shard.Location.isMember = true
		if err == nil && m.check != nil {
			err = m.check(shard)
		}
		if err == nil {
			err = shard.open(options)
		}
		if err != nil {
			return err
		}
		if shard.unread != nil && shard.stored != nil { // A decoder for each would hold its window until its turn.
			_ = shard.unread.Close()
			shard.unread = nil
		}
		if shard.AOF != nil {
			meter(shard.AOF, s.events)
		}
	}
	s.sumUpShards()
	if s.members[0].isUnlisted {
		return s.checkAllSlots(ctx)
	}
	return nil
}

func (s *Source) sumUpShards() {
	s.Kind = s.Shards[0].Kind
	for _, shard := range s.Shards {
		s.Size, s.Unlisted = s.Size+shard.Size, cmp.Or(s.Unlisted, shard.Unlisted)
		if shard.ModTime.After(s.ModTime) {
			s.ModTime = shard.ModTime
		}
	}
}

// findClusterShards takes the directory of a cluster's backup or follower.
func findClusterShards(tree fsys.Tree, dir string) (members []member, err error) {
	if isStdin(tree, dir) || !fsys.IsDir(tree, dir) {
		return nil, nil
	}
	entries, _ := tree.ReadDir(dir) // locate reports it
	list, err := readShardList(tree, dir, entries)
	if list == nil {
		return nil, err
	}
	// The files may have been compressed or unpacked since.
	present := map[string][]string{}
	for _, e := range entries {
		if shards.IsName(e.Name()) {
			present[plainName(e.Name())] = append(present[plainName(e.Name())], e.Name())
		}
	}
	for _, shard := range list {
		names := present[plainName(shard.File)]
		if len(names) == 0 {
			return nil, &Error{dir, fmt.Errorf("the shard %q is missing, of %s\nTo use the others without it, name each of them", shard.File, display.Count(int64(len(list)), "shard"))}
		}
		name := names[max(0, slices.Index(names, shard.File))]
		members = append(members, member{
			path: fsys.Join(dir, name), slots: shard.Slots, isUnlisted: shard.ID == "" && strings.HasSuffix(shard.File, ".rdb"),
			check: func(src *Source) error { return src.checkID(shard.ID) },
		})
		delete(present, plainName(shard.File))
	}
	for _, e := range entries {
		if present[plainName(e.Name())] != nil {
			return nil, &Error{dir, fmt.Errorf("%q is not one of its %s: move it out of the directory", e.Name(), display.Count(int64(len(list)), "shard"))}
		}
	}
	return members, nil
}

func plainName(name string) string {
	_, compression := storage.SplitName(name)
	return strings.TrimSuffix(name, compression)
}

// readShardList returns none for a directory that is not a cluster's.
func readShardList(tree fsys.Tree, dir string, entries []fs.DirEntry) ([]shards.Shard, error) {
	has := func(test func(name string) bool) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return test(e.Name()) })
	}
	hasOtherData := holdsAOF(tree, dir) || has(func(name string) bool { return name == defaultAOFDir || name == defaultRDB })
	switch {
	case hasOtherData && !has(shards.IsName):
	case has(func(name string) bool { return name == shards.ListFile }):
		return shards.ReadList(tree, dir)
	case has(func(name string) bool { return name == shards.FollowedFile }):
		return shards.ReadFollowed(tree, dir)
	case has(func(name string) bool { return shards.IsName(name) && strings.HasPrefix(name, "shard-") }) && !hasOtherData && !has(func(name string) bool { return name == "nodes.conf" }):
		return listByNames(dir, entries)
	}
	return nil, nil
}

// checkID refuses a shard that is not the one that its list names.
func (s *Source) checkID(want string) (err error) {
	id := shards.IDOf(s.head)
	if s.isAOFDir() {
		if id, err = shards.ReadLabel(s.Tree, s.Path); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if err != nil || want == "" || id == want {
		return err
	}
	return &Error{s.Path, fmt.Errorf("this is not the shard that %s lists: it comes from another backup or another shard, or its start is damaged\n"+
		"To use it all the same, name each shard in place of the directory", shards.ListFile)}
}
