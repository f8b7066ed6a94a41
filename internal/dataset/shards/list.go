// Package shards is the list that makes one source of a directory with an RDB or an AOF for each shard of a cluster.
// The files themselves do not say how many they are, nor that they belong together.
package shards

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/storage"
)

const (
	// ListFile is the name of the list in its directory.
	ListFile = "shards.json"
	// FollowedFile has, for each shard of a follower in turn, the IDs of its nodes, or null once it has no slots.
	FollowedFile = ".rdbtool-follow-cluster"
	// LabelFile marks a follower's directory. In that of a shard it holds the shard's ID.
	LabelFile = ".rdbtool-follow"

	format      = 1
	largestList = 16 << 20
)

// IsName reports whether a file or directory is named as that of a shard, or of a server behind a proxy.
var IsName = regexp.MustCompile(`^(shard-\d+|(shard-\d+(-[\w.-]+)?|server-\d+-[\w.-]+)\.rdb(\.gz|\.zst)?)$`).MatchString

// Name returns that of the shard with an index, without an extension.
func Name(index int) string { return fmt.Sprintf("shard-%d", index+1) }

// A Range is a run of slots, with both ends included.
type Range struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// A Shard is one entry of a list.
type Shard struct {
	// File is the name of an RDB, or of a follower's directory.
	File  string  `json:"file"`
	Slots []Range `json:"slots,omitempty"`
	// ID tells it from the same shard of another backup: [IDOf] an RDB, or what a follower's LabelFile holds.
	ID string `json:"id"`
}

type list struct {
	Format int     `json:"rdbtool_shards"`
	Shards []Shard `json:"shards"`
}

// Marshal returns the contents of a ListFile.
func Marshal(shards []Shard) ([]byte, error) {
	text, err := json.Marshal(list{format, shards})
	return append(text, '\n'), err
}

// WriteList adds a ListFile to a directory.
func WriteList(folder storage.Folder, shards []Shard) error {
	return folder.WriteFile(ListFile, publish.Bytes(Marshal(shards)))
}

// ReadList reads the ListFile of a directory.
func ReadList(tree fsys.Tree, dir string) ([]Shard, error) {
	var l list
	if err := readJSON(tree, dir, ListFile, &l); err != nil {
		return nil, err
	}
	path, seen := fsys.Join(dir, ListFile), map[string]bool{}
	if l.Format > format {
		return nil, fault.Limitf("%q has format %d, and this rdbtool reads only format %d", path, l.Format, format)
	} else if l.Format < 1 || len(l.Shards) == 0 {
		return nil, fault.Dataf("%q lists no shards", path)
	}
	for _, shard := range l.Shards {
		if !IsName(shard.File) || seen[shard.File] || shard.ID == "" {
			return nil, fault.Dataf("%q is damaged at the shard %.100q", path, shard.File)
		}
		seen[shard.File] = true
	}
	return l.Shards, nil
}

// ReadFollowed lists the shards of a follower by its FollowedFile, which has neither their slots nor their IDs.
func ReadFollowed(tree fsys.Tree, dir string) (shards []Shard, err error) {
	var members [][]string
	if err := readJSON(tree, dir, FollowedFile, &members); err != nil {
		return nil, err
	}
	for i, nodes := range members {
		if len(nodes) > 0 {
			shards = append(shards, Shard{File: Name(i)})
		}
	}
	if shards == nil {
		return nil, fault.Dataf("%q lists no shards", fsys.Join(dir, FollowedFile))
	}
	return shards, nil
}

// ReadLabel returns the ID in a follower's directory.
func ReadLabel(tree fsys.Tree, dir string) (string, error) {
	text, err := readFile(tree, dir, LabelFile)
	return string(text), err
}

func readFile(tree fsys.Tree, dir, name string) ([]byte, error) {
	file, _, err := fsys.OpenIn(tree, dir, name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	return io.ReadAll(io.LimitReader(file, largestList))
}

func readJSON[T any](tree fsys.Tree, dir, name string, into *T) error {
	text, err := readFile(tree, dir, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), into); err != nil {
		return fault.Dataf("%q is damaged: %w", fsys.Join(dir, name), err)
	}
	return nil
}

func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(r.First)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}
