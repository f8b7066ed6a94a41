package backup

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/checksum"
	cmdtable "github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// A slotSet has the slots that a cluster node has dropped. It tells its replicas so by commands that
// only a cluster node obeys, so the follower writes deletes of their keys instead.
type slotSet [checksum.Slots]bool

// slotKeys collects, by database, the names in some slots that may be those of keys.
// To delete one that is not does no harm, so nothing needs to be replayed.
type slotKeys struct {
	slots *slotSet
	table *cmdtable.Table
	mu    sync.Mutex
	names map[int]map[string]struct{}
	keys  [][]byte // scratch
}

func (k *slotKeys) add(db int, name []byte) {
	if !k.slots[checksum.Slot(name)] {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.names[db] == nil {
		k.names[db] = map[string]struct{}{}
	}
	k.names[db][string(name)] = struct{}{}
}

func (k *slotKeys) addCommand(db int, args [][]byte) {
	command := k.table.Lookup(args)
	names, to := args[1:], db
	if !k.table.Unlisted(command) {
		k.keys = command.AppendKeys(k.keys[:0], args)
		names = k.keys
		if other, leaves := command.Destination(args); leaves {
			to = other
		}
	}
	for _, name := range names {
		if command != nil && command.Deletes() {
			delete(k.names[db], string(name))
			continue
		}
		k.add(db, name)
		if to != db {
			k.add(to, name)
		}
	}
}

func (k *slotKeys) addAOF(ctx context.Context, log *aof.Log) error {
	base, err := log.RDB()
	if base != nil {
		err = pipeline.Run(ctx, base, pipeline.EachKey(func(_ *struct{}, e *rdb.Entry) error {
			k.add(e.DB, e.Key)
			return nil
		}, nil))
	}
	for commands := log.Commands(); err == nil; {
		var c *aof.Command
		if c, err = commands.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			k.addCommand(c.DB, c.Args)
			err = ctx.Err()
		}
	}
	return err
}

// deleteSlots adds to the batch the deletes for the keys in the slots, as the AOF in dir and the batch hold them.
func deleteSlots(ctx context.Context, dir string, table *cmdtable.Table, slots *slotSet, batch *aof.Batch) (commands int64, err error) {
	const keysPerCommand = 128
	log, err := aof.Open(dir)
	if err != nil {
		return 0, err
	}
	defer func() { _ = log.Close() }()
	k := &slotKeys{slots: slots, table: table, names: map[int]map[string]struct{}{}}
	if err := k.addAOF(ctx, log); err != nil {
		return 0, err
	}
	for db, args := range stores.Commands(batch) {
		k.addCommand(db, args)
	}
	for _, db := range slices.Sorted(maps.Keys(k.names)) {
		// A cluster node loads no command with keys of two slots.
		bySlot := map[int][]string{}
		for name := range k.names[db] {
			slot := checksum.Slot([]byte(name))
			bySlot[slot] = append(bySlot[slot], name)
		}
		for _, slot := range slices.Sorted(maps.Keys(bySlot)) {
			for names := range slices.Chunk(bySlot[slot], keysPerCommand) {
				batch.AddStrings(db, append([]string{"UNLINK"}, names...)...)
				commands++
			}
		}
	}
	return commands, nil
}
