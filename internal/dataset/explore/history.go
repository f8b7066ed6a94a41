package explore

import (
	"bytes"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/aoflog"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// AnyDB stands for every database.
const AnyDB = -1

// A Key has any one of the names.
type Key struct {
	DB    int
	Names [][]byte
}

func (k *Key) hasName(name []byte) bool {
	return slices.ContainsFunc(k.Names, func(own []byte) bool { return bytes.Equal(own, name) })
}

func (k *Key) inDB(db int) bool { return k.DB == AnyDB || k.DB == db }

// A Command is one of an AOF.
type Command struct {
	Number int64
	// Time is zero if the AOF has no timestamps.
	Time time.Time
	// Text is escaped, and cut if it is long.
	Text    string
	Flushes bool
	// Shard is the name of the one whose AOF has the command, in a cluster. Numbers and earlier data are that shard's alone.
	Shard string

	src *source.Source
	db  int
}

// mostCommands bounds the memory for the history of a hot key.
const mostCommands = 50_000

// Commands returns the last of the commands that touched a key, or with nil the flushes, and how many came before those.
// With an error, it returns those that precede it.
func (s *Session) Commands(ctx context.Context, key *Key) (commands []Command, earlier int64, err error) {
	filter := aoflog.Filter{Names: []string{"FLUSHALL", "FLUSHDB"}}
	if key != nil {
		filter = aoflog.Filter{Key: key.hasName, DB: key.inDB}
	}
	err = s.inTurn(ctx, func() error {
		for _, src := range s.src.Each() {
			logs, cut, err := src.AOFs(ctx, s.options.Replay, 0, time.Time{})
			if err != nil {
				return err
			}
			_, err = aoflog.Each(ctx, logs, cut, s.options.Replay, filter, func(row *aoflog.Row) error {
				if len(commands) == 2*mostCommands {
					commands, earlier = slices.Delete(commands, 0, mostCommands), earlier+mostCommands
				}
				command := commandOf(row, src)
				if s.src.Shards != nil {
					command.Shard = filepath.Base(src.Path)
				}
				commands = append(commands, command)
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if key != nil {
		commands = withoutOtherShards(commands)
	}
	return commands, earlier, err
}

// withoutOtherShards leaves out the shards that only have flushes, if the commands of another show that the key lives there.
func withoutOtherShards(commands []Command) []Command {
	namesKey := map[string]bool{}
	for i := range commands {
		if !commands[i].Flushes {
			namesKey[commands[i].Shard] = true
		}
	}
	return slices.DeleteFunc(commands, func(c Command) bool { return len(namesKey) > 0 && !namesKey[c.Shard] })
}

func commandOf(row *aoflog.Row, src *source.Source) Command {
	const longest = 256
	text := row.AppendBrief(nil)
	if len(text) > longest {
		text = append(bytes.ToValidUTF8(text[:longest], nil), "..."...)
	}
	c := Command{Number: row.Number, Text: string(text), src: src, db: row.DB}
	c.Flushes = len(row.Flushes) > 0 || row.Name == "FLUSHALL" || row.Name == "FLUSHDB"
	if row.Time != 0 {
		c.Time = time.Unix(row.Time, 0)
	}
	return c
}

// KeyBefore returns a key as it was before a command, or nil if there was none, and the moment against which its expiry is judged.
// Of a key in any database it prefers that in the command's.
func (s *Session) KeyBefore(ctx context.Context, command *Command, key *Key) (found *rdb.Entry, now int64, err error) {
	err = s.inTurn(ctx, func() error {
		data, err := s.load(ctx, command, key.Names)
		if err != nil {
			return err
		}
		now = data.Now
		return data.Run(ctx, pipeline.Serial(func(e *rdb.Entry) (err error) {
			if e.Kind == rdb.KindKey && key.inDB(e.DB) && key.hasName(e.Key) && (found == nil || e.DB == command.db) {
				found = new(*e)
				found.Key, found.Meta = bytes.Clone(e.Key), bytes.Clone(e.Meta)
				found.Value, err = e.Value.Clone()
			}
			return err
		}))
	})
	return found, now, err
}
