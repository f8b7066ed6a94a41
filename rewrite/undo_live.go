package rewrite

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/keyspace/partition"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
)

type live = private.Live[Key, Counter]

func (access) SetLive(o *UndoOptions, l *live) { o.live = l }

func liveRules(l *live) *keyspace.LiveRules {
	if l == nil {
		return nil
	}
	rules := &keyspace.LiveRules{Restarts: map[int]map[reuse.Counter]int64{}}
	for _, key := range l.Again {
		rules.Again = append(rules.Again, keyspace.Key(key))
	}
	for _, c := range l.Restarts {
		if rules.Restarts[c.DB] == nil {
			rules.Restarts[c.DB] = map[reuse.Counter]int64{}
		}
		rules.Restarts[c.DB][reuse.Counter{Key: string(c.Name), Field: string(c.Field), InHash: c.Field != nil}] = c.New
	}
	return rules
}

func (access) Changes(r *Rescue, yield func(key Key, had, result *rdb.Entry)) {
	for _, change := range r.changes {
		yield(Key(change.Key), change.Had, change.Result)
	}
}

func (access) Restarts(r *Rescue) []Counter { return r.restarts }

func (access) AppendMarks(r *Rescue, dst []byte, db int, key []byte) []byte {
	return r.marker.appendMarks(dst, db, key)
}

func (u *undoing) appendMarks(dst []byte, db int, key []byte) []byte {
	var room [2]keyspace.Mark
	total, index := u.total, partition.Lead
	if plan := u.strategy.plan; plan != nil {
		index = plan.Of(key)
	}
	for _, m := range total.marks[index].Append(room[:0], db, key) {
		dst = marker.Done(m.Kind, m.Subject, m.Number, total.checks[m.Number]).Append(dst)
	}
	return dst
}

func (access) FinalMark(r *Rescue) []byte {
	return r.marker.finalMark(r.Restored() + int64(len(r.changes)))
}

func (u *undoing) finalMark(changes int64) []byte {
	kind := u.options.renamed()
	if earlier := u.earlier; kind == marker.OwnName || changes == 0 && (earlier == nil || !earlier.IsUnfinished(kind)) {
		return nil
	}
	return marker.Record{Kind: marker.Finished, Subject: marker.Subject(kind), Value: uint64(time.Now().UnixNano())}.Append(nil)
}

// renamed returns the kind of record for the keys that get other names.
func (o *UndoOptions) renamed() marker.Kind {
	if !o.movesKeys() {
		return marker.OwnName
	}
	return marker.Renamed(fmt.Sprint(o.RenumberIDs, o.MapDB, o.RenamePrefixes))
}

// markerData returns what a command adds to the marker, if it writes that. A rewrite makes a SET of it.
func markerData(command *keyspace.Command, args [][]byte) []byte {
	if len(args) == 3 && marker.IsKey(args[1]) && command != nil && (command.Name == "APPEND" || command.Name == "SET") {
		return args[2]
	}
	return nil
}

// findEarlierUndos reads the markers of the AOF and of the server.
func (p *undoPlan) findEarlierUndos(ctx context.Context, w *walker) error {
	history := new(marker.History)
	p.readMarkers = true
	var onServer [][]byte
	if p.options.live != nil {
		onServer = p.options.live.Markers
	}
	if err := p.readBaseMarkers(ctx, w, history, len(onServer) > 0); err != nil {
		return err
	}
	if _, err := w.walk(ctx, func(logged *aof.Command, command *keyspace.Command) error {
		history.Add(markerData(command, logged.Args), logged.Number)
		return nil
	}); err != nil {
		return err
	}
	for _, data := range onServer {
		history.Add(data, marker.AfterAOF)
	}
	if !history.Follows(marker.InBase) && (!p.startsAfter || !history.Follows(marker.InBase-1)) {
		return nil
	}
	p.earlier, p.strategy.loadWhole = history, math.MaxInt64
	_, err := w.walk(ctx, func(logged *aof.Command, _ *keyspace.Command) error {
		history.Confirm(logged.Number, logged.Args)
		return nil
	})
	history.Settle()
	return err
}

// readBaseMarkers matters for a flush before the base, and to tell which of the server's records are old.
func (p *undoPlan) readBaseMarkers(ctx context.Context, w *walker, history *marker.History, serverHasSome bool) error {
	base, err := w.log.RDB()
	if base == nil || !p.startsAfter && !serverHasSome {
		return err
	}
	err = eachEntry(ctx, base, func(e *rdb.Entry) error {
		if e.Kind != rdb.KindKey || !marker.IsKey(e.Key) || e.Value.Type() != rdb.TypeString {
			return nil
		}
		data, err := e.Value.AppendString(nil)
		history.Add(data, marker.InBase)
		return err
	})
	if err != nil && ctx.Err() == nil {
		return w.inBase(err)
	}
	return err
}
