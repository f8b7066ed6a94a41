// Package joint makes one AOF of the AOFs of a cluster's shards, so that one undo sees a counter on one shard
// together with the keys that are named after it on the others.
//
// Each shard is replayed alone up to the accident, and those keys together are the base. The later commands of all
// shards follow, with one flush in the place of the shards' own. Shards share no key, so any order that keeps that
// of each shard gives the same data.
package joint

import (
	"bufio"
	"context"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A Shard is the AOF of one, with the place of the accident in it.
type Shard struct {
	Source *source.Source
	// First is the number of its first command from the accident on. It is 0 for a spared shard that does not date its commands.
	First int64
	// Spared is set if the flush did not hit it. Its keys then stay out of the joint AOF.
	Spared bool

	// Keys is set by [Build] to how many it held before that command, and Torn if its AOF ends in an unfinished one.
	Keys int64
	Torn *aof.TornError
}

// Options say how to replay the shards.
type Options struct {
	Replay rewrite.Options
	// Since, if it is set, is when the accident began.
	Since time.Time
	// OnKey, if it is set, sees the name of each key of the base.
	OnKey func(db int, name []byte)
}

// An AOF is that of all shards. It lies in a temporary file until it is closed.
type AOF struct {
	*aof.Log
	// Overwritten lists the objects on spared shards whose IDs a lost counter has given out again.
	Overwritten []Overwritten
	// Reused lists such objects on the other shards, as their names show them. An undo goes by the order of
	// the commands instead, which across shards is only a guess.
	Reused []Overwritten

	file   *os.File
	shards []*Shard
	table  *command.Table
	// owners has, for each slot that a key was seen in, the index of its shard plus one.
	owners   [checksum.Slots]int
	counters map[counterName]*counter
	// objects has those of the spared shards under true, and those of the others under false.
	objects map[bool]objects
	// hasOtherDatabases is set if a FLUSHDB may do less than a FLUSHALL.
	hasOtherDatabases bool
}

// Build writes the joint AOF, which errors call by name.
func Build(ctx context.Context, name string, shards []*Shard, options Options) (_ *AOF, err error) {
	j := &AOF{shards: shards, counters: map[counterName]*counter{}, objects: map[bool]objects{true: {}, false: {}}}
	if j.table, err = command.NewTable(options.Replay.Renames); err != nil {
		return nil, err
	}
	if j.file, err = fsys.CreateTemporary(); err != nil {
		return nil, err
	}
	if err := j.build(ctx, name, options); err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

// Close removes the file.
func (j *AOF) Close() { _ = j.file.Close() }

// Owner returns the index of the shard that was seen to hold keys of a slot, or -1.
func (j *AOF) Owner(slot int) int { return j.owners[slot] - 1 }

func (j *AOF) build(ctx context.Context, name string, options Options) error {
	// The marker tells accidents apart by their numbers, so those must grow as the shards' own do.
	var first int64
	var modified time.Time
	for i, shard := range j.shards {
		if err := j.survey(ctx, i, options); err != nil {
			return source.InShard(shard.Source, err)
		}
		if !shard.Spared {
			first += shard.First
		}
		if shard.Source.ModTime.After(modified) {
			modified = shard.Source.ModTime
		}
	}
	out := bufio.NewWriterSize(j.file, 256<<10)
	if err := j.writeBase(ctx, out, options); err != nil {
		return err
	}
	if err := j.writeCommands(ctx, out); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	size, err := j.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	if j.Log, err = aof.NewLog(name, j.file, size); err != nil {
		return err
	}
	j.Parts[0].First, j.Parts[0].ModTime = first, modified
	j.Overwritten, j.Reused = j.objects[true].overwritten(j.counters), j.objects[false].overwritten(j.counters)
	return nil
}

// own records that a shard has a key.
func (j *AOF) own(shard int, key []byte) error {
	slot := checksum.Slot(key)
	if other := j.Owner(slot); other >= 0 && other != shard {
		return fault.Dataf("%q and %q both have keys of slot %d, such as %.200q: they are not two shards of one cluster, or slots have moved since the accident began",
			j.shards[other].Source.Path, j.shards[shard].Source.Path, slot, key)
	}
	j.owners[slot] = shard + 1
	return nil
}

// baseWriter takes the keys of each shard in turn.
type baseWriter struct {
	*AOF
	options Options
	out     *rdb.Writer
	// markers has the records of all shards' markers, by database.
	markers map[int][]byte
}

func (j *AOF) writeBase(ctx context.Context, out io.Writer, options Options) (err error) {
	header, err := j.newestHeader(ctx, options)
	if err != nil {
		return err
	}
	w := &baseWriter{AOF: j, options: options, markers: map[int][]byte{}}
	if w.out, err = rdb.NewWriter(out, rdb.WriterOptions{Version: header.Version, Fork: header.Fork, Release: header.Release, WrittenAt: header.WrittenAt}); err != nil {
		return err
	}
	for i, shard := range j.shards {
		if err := w.addShard(ctx, i); err != nil {
			return source.InShard(shard.Source, err)
		}
	}
	for _, db := range slices.Sorted(maps.Keys(w.markers)) {
		if err := w.out.WriteEntry(&rdb.Entry{DB: db, Key: []byte(marker.Key), Value: rdb.StringValue(w.markers[db])}); err != nil {
			return err
		}
	}
	return w.out.Close()
}

// newestHeader describes an RDB that holds the keys of every shard. It replays none, so that only one is in memory at a time.
func (j *AOF) newestHeader(ctx context.Context, options Options) (newest rdb.Header, err error) {
	rank := -1
	for _, shard := range j.shards {
		summary, err := rewrite.Scan(ctx, shard.Source.AOF, rewrite.Options{Renames: options.Replay.Renames})
		if err != nil {
			return newest, source.InShard(shard.Source, err)
		}
		if own := slices.Index(rdb.Targets(), summary.Target); own > rank {
			rank, newest = own, rdb.Header{Version: summary.Target.Version(), Fork: summary.Target.Fork(), Release: summary.Target.Release() + ".0"}
			if base := summary.Base; base != nil && base.Target() == summary.Target {
				newest = *base
			}
		}
	}
	if !options.Since.IsZero() {
		newest.WrittenAt = options.Since
	}
	return newest, nil
}

func (w *baseWriter) addShard(ctx context.Context, index int) error {
	shard, options := w.shards[index], w.options.Replay
	options.Before = shard.First
	end := shard.Source.BeginReplay()
	result, err := rewrite.Replay(ctx, shard.Source.AOF, options)
	end()
	if err != nil {
		return err
	}
	result.Cut, result.Torn = nil, nil // neither is news
	return shard.Source.Replayed(result).Run(ctx, pipeline.Serial(func(e *rdb.Entry) error {
		if e.Kind != rdb.KindKey {
			return nil
		}
		return w.addKey(index, e)
	}))
}

func (w *baseWriter) addKey(index int, e *rdb.Entry) (err error) {
	shard := w.shards[index]
	shard.Keys++
	if marker.IsKey(e.Key) && e.Value.Type() == rdb.TypeString {
		if shard.First > 0 {
			w.markers[e.DB], err = e.Value.AppendString(w.markers[e.DB])
		}
		return err
	}
	if err := w.own(index, e.Key); err != nil {
		return err
	}
	w.objects[shard.Spared].held(e.DB, e.Key)
	if shard.Spared {
		return nil
	}
	w.hasOtherDatabases = w.hasOtherDatabases || e.DB != 0
	if w.options.OnKey != nil {
		w.options.OnKey(e.DB, e.Key)
	}
	if err := w.noteOldValues(e); err != nil {
		return err
	}
	return w.out.WriteEntry(e)
}
