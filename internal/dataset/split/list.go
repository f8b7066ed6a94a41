package split

import (
	"context"
	"io"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

// ByOwner returns a layout of shards with these files. Owner gives the index of a slot's shard, or -1.
func ByOwner(files []string, owner func(slot int) int) *Layout {
	l := &Layout{Shards: make([]Shard, len(files))}
	for i, file := range files {
		l.Shards[i].File = file
	}
	for slot := range checksum.Slots {
		i := owner(slot)
		l.owners[slot] = int16(i + 1)
		if i < 0 {
			continue
		}
		if own := l.Shards[i].Slots; len(own) > 0 && own[len(own)-1].Last == slot-1 {
			own[len(own)-1].Last = slot
		} else {
			l.Shards[i].Slots = append(own, shards.Range{First: slot, Last: slot})
		}
	}
	return l
}

// WriteListed is [Layout.Write], and adds the list that makes the directory one source.
func (l *Layout) WriteListed(ctx context.Context, folder storage.Folder, stream *convert.Stream, options rdb.WriterOptions) error {
	list, byFile := make([]shards.Shard, len(l.Shards)), map[string]*shards.Shard{}
	for i, shard := range l.Shards {
		list[i].File, list[i].Slots, byFile[shard.File] = shard.File, shard.Slots, &list[i]
	}
	identifying := func(name string, fill func(io.Writer) error) error {
		return folder(name, byFile[name].Identifying(fill))
	}
	if err := l.Write(ctx, identifying, stream, options); err != nil {
		return err
	}
	return shards.WriteList(folder, list)
}
