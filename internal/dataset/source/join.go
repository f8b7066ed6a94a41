package source

import (
	"fmt"
)

// Join returns sources that were named one by one as the shards of one. They must have been opened with
// Options.Rereads, and are still the caller's to close.
func Join(all []*Source) (*Source, error) {
	if len(all) == 1 {
		return all[0], nil
	}
	first := all[0]
	s := &Source{Path: fmt.Sprintf("%s and %d more", first.Path, len(all)-1), Tree: first.Tree, events: first.events}
	for _, src := range all {
		s.joinedPaths = append(s.joinedPaths, src.Path)
		if src.Kind != first.Kind {
			return nil, &Error{src.Path, fmt.Errorf("its format is %v, and that of %q is %v: convert them to one file first", src.Kind, first.Path, first.Kind)}
		}
		s.Shards, s.IsServer = append(s.Shards, src.Each()...), s.IsServer || src.IsServer
	}
	s.sumUpShards()
	return s, nil
}

// Paths returns the arguments that would name the source in a command.
func (s *Source) Paths() []string {
	if s.joinedPaths != nil {
		return s.joinedPaths
	}
	return []string{s.Path}
}

// Blamed returns the source or, for one from [Join], the shard that an error names. The error may be nil.
func (s *Source) Blamed(err error) *Source {
	for i := 0; err != nil && s.members == nil && i < len(s.Shards); i++ {
		if s.Shards[i].isNamedIn(err) {
			return s.Shards[i]
		}
	}
	return s
}
