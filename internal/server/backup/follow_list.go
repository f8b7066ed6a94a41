package backup

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// writeList keeps the list of shards true. Places has the directory of each shard of the layout.
func (c *clusterFollower) writeList(layout []live.Shard, places []int) error {
	if c.listed == nil {
		c.listed, _ = shards.ReadList(fsys.Disk{}, c.dir) // Without one, each shard gets a new ID.
	}
	var list []shards.Shard
	for place, ids := range c.members {
		if ids == nil {
			continue
		}
		shard := c.listedShard(place)
		if i := slices.Index(places, place); i >= 0 {
			shard.Slots = rangesOf(layout[i])
		}
		list = append(list, shard)
	}
	text, err := shards.Marshal(list)
	path := filepath.Join(c.dir, shards.ListFile)
	if old, _ := (fsys.Disk{}).ReadFile(path); err == nil && !bytes.Equal(text, old) {
		err = writeOwnFile(path, text)
	}
	c.listed = list
	return err
}

func (c *clusterFollower) listedShard(place int) shards.Shard {
	if i := slices.IndexFunc(c.listed, func(s shards.Shard) bool { return s.File == shards.Name(place) }); i >= 0 {
		return c.listed[i]
	}
	return shards.Shard{File: shards.Name(place), ID: rand.Text()}
}

// label marks a directory as that of a shard in the list, unless it holds something else.
func label(dir string, shard shards.Shard) error {
	if _, foreign, err := prepare(dir, followMarker); err != nil || foreign {
		return err
	}
	return writeOwnFile(filepath.Join(dir, followMarker), []byte(shard.ID))
}

// hasData reports whether any shard has got as far as an AOF.
func (c *clusterFollower) hasData() bool {
	entries, err := fsys.Disk{}.ReadDir(c.dir)
	return err != nil || slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		files, _ := fsys.Disk{}.ReadDir(filepath.Join(c.dir, e.Name()))
		return len(aofname.Manifests(files)) > 0
	})
}
