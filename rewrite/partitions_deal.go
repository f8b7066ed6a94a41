package rewrite

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"strconv"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/base/spool"
	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/keyspace/partition"
	"github.com/rdbtool/rdbtool/rdb"
)

// partitionedInput has what each partition loads and applies.
type partitionedInput struct {
	file    *spool.File
	streams []partitionStreams
}

type partitionStreams struct{ backup, base, commands *spool.Stream }

func (in *partitionedInput) close() {
	if in != nil {
		in.file.Close()
	}
}

func (in *partitionedInput) flush() error {
	for _, s := range in.streams {
		s.backup.Flush()
		s.base.Flush()
		s.commands.Flush()
	}
	return in.file.Err()
}

// A nameFilter is a Bloom filter of the names in commands, which takes the same memory for any number of them.
// A nil one has all names.
type nameFilter []uint64

func (f nameFilter) place(name []byte) (word *uint64, mask uint64) {
	hash := xxh3.Hash(name)
	i, _ := bits.Mul64(hash, uint64(len(f)))
	return &f[i], 1<<(hash%64) | 1<<(hash>>6%64) | 1<<(hash>>12%64)
}

func (f nameFilter) add(name []byte) {
	if f != nil {
		word, mask := f.place(name)
		*word |= mask
	}
}

func (f nameFilter) has(name []byte) bool {
	if f == nil {
		return true
	}
	word, mask := f.place(name)
	return *word&mask == mask
}

// isDealt reports whether a key of the base belongs to a partition. The others go from reader to sink.
func (r *replay) isDealt(e *rdb.Entry) bool {
	if r.named.has(e.Key) || r.undo != nil && marker.IsKey(e.Key) {
		return true
	}
	if !r.writesSeries {
		return false
	}
	linked, err := module.LinkedKeys(&e.Value)
	return len(linked) > 0 || err != nil // Damage shows when the value is used.
}

// A dealer writes the input of the partitions.
type dealer struct {
	*replay
	plan  *partition.Plan
	input *partitionedInput
	// databases is nil, or has those that all partitions know of, as those of an undo must.
	databases map[int]bool
	lastDB    int
	// scripts is nil, or has the digests of those that all partitions have, in case an EVALSHA names one.
	scripts map[xxh3.Uint128]bool

	record    []byte // scratch
	keys      [][]byte
	homes     []int
	positions []int
	piece     [][]byte
}

// deal makes the strategy's input.
func (r *replay) deal(ctx context.Context) (*Summary, error) {
	s := r.strategy
	summary, err := r.survey(ctx)
	if err != nil {
		return nil, err
	} else if s.plan.HasClaims() {
		return nil, errAgain
	}
	file, err := spool.New(s.chunkSize())
	if err != nil {
		return nil, err
	}
	s.input = &partitionedInput{file: file}
	for range s.plan.Count {
		s.input.streams = append(s.input.streams, partitionStreams{file.NewStream(), file.NewStream(), file.NewStream()})
	}
	d := &dealer{replay: r, plan: s.plan, input: s.input, lastDB: rdb.NoDB}
	if summary.ByName["EVALSHA"] > 0 {
		d.scripts = map[xxh3.Uint128]bool{}
	}
	if r.undo != nil {
		d.databases = map[int]bool{}
		if err := r.undo.readBackup(ctx, d.dealBackup); err != nil {
			return nil, err
		}
	}
	if err := d.dealBase(ctx); err != nil {
		return nil, err
	}
	if _, err := r.readCommands(ctx, d.dealCommand); err != nil {
		return nil, err
	}
	return summary, s.input.flush()
}

// survey finds the ties, and the names to load.
func (r *replay) survey(ctx context.Context) (*Summary, error) {
	s := r.strategy
	baseSize, err := r.log.RDBSize()
	if err == nil && r.only != nil {
		err = r.checkIndependence(ctx)
	}
	if err != nil {
		return nil, err
	}
	if baseSize > max(s.loadWhole, 0) {
		r.named = make(nameFilter, min(s.budget.Heap()/perNameFilter, r.log.Size())/8+1)
	}
	var keys [][]byte
	summary, err := r.readCommands(ctx, func(logged *aof.Command, row *keyspace.Command, _ facts) error {
		var reach partition.Reach
		reach, keys = partition.ReachOf(keys[:0], row, logged.Args)
		s.plan.Note(reach, keys, row, logged.Args)
		if reach == partition.NoKey {
			return nil
		}
		if row.ReachesUnnamed(logged.Args) {
			r.named = nil
		}
		r.writesSeries = r.writesSeries || keyspace.WritesSeries(row)
		for _, key := range keys {
			r.named.add(key)
		}
		return nil
	})
	s.plan.Settle()
	return summary, err
}

func (d *dealer) dealBackup(e *rdb.Entry) (err error) {
	d.announce(e.DB, facts{})
	if d.undo.startsAfter {
		d.named.add(e.Key)
	}
	d.record, err = keyspace.AppendEntry(d.record[:0], e)
	d.input.streams[d.plan.Of(e.Key)].backup.Add(d.record)
	return errors.Join(err, d.input.file.Err())
}

func (d *dealer) dealBase(ctx context.Context) error {
	base, err := d.log.RDB()
	if base == nil {
		return err
	}
	if err := d.input.flush(); err != nil {
		return err
	}
	if err := eachEntry(ctx, base, d.dealEntry); err != nil && ctx.Err() == nil {
		return d.inBase(err)
	}
	return errors.Join(ctx.Err(), d.input.flush())
}

func (d *dealer) dealEntry(e *rdb.Entry) (err error) {
	var streams []partitionStreams
	switch {
	case e.Kind == rdb.KindFunction:
		streams = d.input.streams[partition.Lead:][:1]
	case isScript(e):
		streams = d.input.streams
	case e.Kind != rdb.KindKey:
		return nil
	case d.isDealt(e):
		d.baseHasKeys = true
		d.announce(e.DB, facts{})
		streams = d.input.streams[d.plan.Of(e.Key):][:1]
	default:
		d.announce(e.DB, facts{})
		return d.load(&heldEntry{Entry: e}) // which only counts it
	}
	d.record, err = keyspace.AppendEntry(d.record[:0], e)
	for _, s := range streams {
		s.base.Add(d.record)
	}
	return err
}

// announce has all partitions select a database, the first time that it is used, so that FLUSHALL covers it in each.
func (d *dealer) announce(db int, f facts) {
	if d.databases == nil || db == d.lastDB {
		return
	}
	d.lastDB = db
	if !d.databases[db] {
		d.databases[db] = true
		d.sendMadeUp(&aof.Command{DB: db}, f, []byte("SELECT"), strconv.AppendInt(nil, int64(db), 10))
	}
}

// standardTable has no renamed commands. Its rows have the same IDs as those of any other.
var standardTable = sync.OnceValue(command.Standard)

// sendMadeUp sends all partitions a command that is not in the AOF.
func (d *dealer) sendMadeUp(at *aof.Command, f facts, args ...[]byte) {
	f.marks |= isCopy
	d.encode(at, args, standardTable().Lookup(args), f)
	for _, s := range d.input.streams {
		s.commands.Add(d.record)
	}
}

func (d *dealer) dealCommand(logged *aof.Command, row *keyspace.Command, f facts) error {
	var reach partition.Reach
	reach, d.keys = partition.ReachOf(d.keys[:0], row, logged.Args)
	d.announce(logged.DB, f)
	if d.databases != nil && row != nil {
		if db, leaves := row.Destination(logged.Args); leaves {
			d.announce(db, f)
		}
	}
	if d.scripts != nil && reach != partition.NoKey {
		d.shareScript(logged, row, f)
	}
	switch {
	case reach == partition.EveryKey:
		for index := range d.input.streams {
			d.send(index, logged, logged.Args, row, f)
			f.marks |= isCopy
		}
	case reach == partition.KeysApart:
		d.sendPieces(logged, row, f)
	case len(d.keys) == 0:
		d.send(partition.Lead, logged, logged.Args, row, f)
	default:
		d.send(d.plan.Of(d.keys[0]), logged, logged.Args, row, f)
	}
	return d.input.file.Err()
}

func (d *dealer) shareScript(logged *aof.Command, row *keyspace.Command, f facts) {
	switch row.Name {
	case "SCRIPT FLUSH":
		clear(d.scripts)
	case "EVAL":
		if digest := xxh3.Hash128(logged.Args[1]); !d.scripts[digest] {
			d.scripts[digest] = true
			d.sendMadeUp(logged, f, []byte("SCRIPT"), []byte("LOAD"), logged.Args[1])
		}
	}
}

// sendPieces sends each partition the part of a command that is about its keys.
func (d *dealer) sendPieces(logged *aof.Command, row *keyspace.Command, f facts) {
	d.homes, d.positions = d.homes[:0], d.positions[:0]
	for i, key := range d.keys {
		d.homes, d.positions = append(d.homes, d.plan.Of(key)), append(d.positions, i)
	}
	slices.SortStableFunc(d.positions, func(a, b int) int { return d.homes[a] - d.homes[b] })
	f.marks |= isPiece
	if d.undo != nil && d.undo.options.live != nil {
		f.check = marker.Check(logged.Args)
	}
	for rest := d.positions; len(rest) > 0; {
		home, n := d.homes[rest[0]], 1
		for n < len(rest) && d.homes[rest[n]] == home {
			n++
		}
		d.piece, rest = partition.AppendPiece(d.piece[:0], row, logged.Args, rest[:n]), rest[n:]
		d.send(home, logged, d.piece, row, f)
	}
}

func (d *dealer) send(index int, at *aof.Command, args [][]byte, row *keyspace.Command, f facts) {
	d.encode(at, args, row, f)
	d.input.streams[index].commands.Add(d.record)
}

func (d *dealer) encode(at *aof.Command, args [][]byte, row *keyspace.Command, f facts) {
	record := d.record[:0]
	for _, n := range [...]int64{f.order, int64(f.check), int64(f.writer), int64(f.marks), int64(rowID(row) - noRow), at.Number, at.Offset, at.Time, int64(at.DB), int64(at.Part)} {
		record = spool.AppendInt(record, n)
	}
	for _, arg := range args {
		record = spool.AppendBytes(record, arg)
	}
	d.record = record
}

// eachDealt reads the commands of a partition, up to before an order.
func (r *replay) eachDealt(commands *spool.Stream, stopAt int64, sink commandSink) error {
	var logged aof.Command
	err := commands.Each(func(record spool.Record) error {
		f := facts{record.Int(), uint32(record.Int()), release.Line(record.Int()), factMarks(record.Int())}
		if f.order >= stopAt {
			return errStop
		}
		row := r.rowByID(int32(record.Int()) + noRow)
		logged.Number, logged.Offset, logged.Time = record.Int(), record.Int(), record.Int()
		logged.DB, logged.Part, logged.Args, logged.Raw = int(record.Int()), int(record.Int()), logged.Args[:0], record
		for len(record) > 0 {
			logged.Args = append(logged.Args, record.Bytes())
		}
		return sink(&logged, row, f)
	})
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}
