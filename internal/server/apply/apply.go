// Package apply merges what an undo brings back into a running server, while the application goes on writing.
//
// A key that the server lacks is restored whole. Any other gets a patch: the difference between the key as
// the AOF leaves it and as the undo wants it, in terms that still hold if the application has written it
// since. Each step is one script, which also records its keys in the marker, so nothing is applied twice.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A Job is an undo that is to be applied.
type Job struct {
	AOF     *aof.Log
	Renames map[string]string
	// Earlier has the commands that led up to the AOF's base, if they are known.
	Earlier []Commands
	// Plan replays the AOF. It is called again whenever the server shows something that changes the plan.
	Plan func(live *Shown, target rdb.Target) (*Plan, error)
	// Checked is called before the first write, and Numbered once the new IDs are certain.
	Checked, Numbered func() error

	UndoesWrites, Renumbers, Redeliver bool
	// Displaces reports whether keys that get other names must have a database to themselves.
	Displaces func(db int) bool
	// KeepsNewer leaves the server's value where nothing shows how to join the old one to it.
	KeepsNewer bool
	// Revives takes a key or field that has gone under a bad TTL for expired, and not for deleted.
	Revives       bool
	AllowEviction bool
}

// A Result counts what was written, also after an error.
type Result struct {
	// Restored counts the keys that the server lacked, and Patched those that it had.
	Restored, Patched int64
	Redelivered       int64
	// Kept has the keys in which a write since the AOF was read stands in place of old contents.
	Kept []Change
	// Beside has the streams whose old entries lie in a key beside them, and Twice those of which a group
	// gets some redelivered entries that it had handled.
	Beside, Twice []rewrite.Key
	// Unread has the streams whose old entries were not redelivered to a group that is owed them.
	Unread []rewrite.Unread
	// Steps counts the scripts that wrote.
	Steps int64
}

// An UnknownError lists keys that the application has written since the AOF was read, in a way that only a newer AOF shows.
type UnknownError struct{ Keys []rewrite.Key }

func (e *UnknownError) Error() string {
	return fmt.Sprintf("keys that have changed since the AOF ends, and it does not show whether by a count, an expiry or a plain write: %d, such as %.200q (db %d)",
		len(e.Keys), e.Keys[0].Name, e.Keys[0].DB)
}

// Is makes it an error about the data.
func (*UnknownError) Is(target error) bool { return target == fault.ErrData }

// place is a key in a form that a map takes.
type place struct {
	db   int
	name string
}

func placeOf(key rewrite.Key) place { return place{key.DB, string(key.Name)} }

type counterKey struct {
	db int
	reuse.Counter
}

func keyOf(c rewrite.Counter) counterKey {
	return counterKey{c.DB, reuse.Counter{Key: string(c.Name), Field: string(c.Field), InHash: c.Field != nil}}
}

// A run is one application of a job.
type run struct {
	ctx        context.Context
	server     *Server
	job        *Job
	plan       *Plan
	writeKinds *writeKinds
	result     *Result

	// counters has those that the patches name, and restarts those that the server has been seen to hold.
	counters map[marker.Subject]*rewrite.Counter
	restarts map[counterKey]rewrite.Counter
	// planned has how far each had counted for the present plan.
	planned map[counterKey]int64
	// idCounters has those that are known to give out IDs.
	idCounters   map[counterKey]bool
	holdsCounter map[place]bool
	// again has the lost keys that exist on the server, and not in the AOF.
	again   map[place]bool
	streams map[place]owedEntries
	// pieces counts, for each key, the steps of earlier runs that the server has and that wrote a part of it.
	pieces map[marker.Subject]int
	// absent has the phases that are known to have no keys, and finished is the first that has not been written.
	absent   [phases]bool
	finished phase
	// countersMoved is set once new IDs are certain, and lookedLate once a late collision has led to a new plan.
	countersMoved, lookedLate bool

	adapter       *rdb.Adapter
	evictedBefore int64
}

// Apply checks everything, and then writes: counters first, then objects, and last what refers to those.
func (s *Server) Apply(ctx context.Context, job *Job, result *Result) error {
	r := &run{
		ctx: ctx, server: s, job: job, result: result, adapter: rdb.NewAdapter(rdb.AdaptOptions{Target: s.checker.Target, KeepModules: true}),
		restarts: map[counterKey]rewrite.Counter{}, again: map[place]bool{}, holdsCounter: map[place]bool{}, streams: map[place]owedEntries{},
	}
	if err := r.replan(); err != nil {
		return err
	}
	if _, err := s.checker.Check(ctx, needs{r}, restore.Options{OnConflict: restore.Skip, AllowEviction: job.AllowEviction}); err != nil {
		return err
	}
	if err := r.look(); err != nil {
		return err
	}
	var err error
	if r.evictedBefore, err = s.checker.Evicted(); err != nil {
		return err
	}
	if err := job.Checked(); err != nil {
		return err
	}
	if err := r.write(counters); err != nil {
		return err
	}
	// No ID is given out twice from here on, but some may have been since the last look.
	r.countersMoved = true
	if len(r.restarts) > 0 {
		if err := r.look(); err != nil {
			return err
		}
	}
	if err := job.Numbered(); err != nil {
		return err
	}
	for r.finished < phases {
		if err := r.write(r.finished); err != nil {
			return err
		}
	}
	return cmp.Or(r.markFinished(), r.checkEviction())
}

// markFinished lets later undos, with other options, bring back the keys that this one did not select.
func (r *run) markFinished() error {
	for _, p := range r.server.primaries {
		for _, db := range slices.Sorted(maps.Keys(p.markers)) {
			if record := undos.FinalMark(r.plan.Rescue); record != nil && p.markers[db] > 0 {
				if _, err := p.ask(db, "APPEND", p.marker, string(record)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// replan replays the AOF, with all that the server has shown.
func (r *run) replan() (err error) {
	live := &Shown{Restarts: slices.Collect(maps.Values(r.restarts))}
	for key := range r.again {
		live.Again = append(live.Again, rewrite.Key{DB: key.db, Name: []byte(key.name)})
	}
	if live.Markers, err = r.server.readMarkers(); err != nil {
		return err
	}
	if r.plan, err = r.job.Plan(live, r.server.checker.Target); err != nil {
		return err
	}
	undos.Changes(r.plan.Rescue, func(key rewrite.Key, had, result *rdb.Entry) {
		r.plan.changes = append(r.plan.changes, Change{key, had, result})
	})
	// The new plan lacks what has been written, and may put the rest in other phases.
	r.finished, r.absent = counters, [phases]bool{}
	r.counters, r.idCounters, r.pieces = map[marker.Subject]*rewrite.Counter{}, map[counterKey]bool{}, map[marker.Subject]int{}
	for _, ids := range r.plan.Reused {
		r.idCounters[keyOf(ids.Counter)], r.holdsCounter[placeOf(ids.Counter.Key)] = true, true
	}
	for _, c := range undos.Restarts(r.plan.Rescue) {
		r.restarts[keyOf(c)] = c
	}
	r.planned = map[counterKey]int64{}
	for key, c := range r.restarts {
		r.planned[key] = c.New
	}
	for _, data := range live.Markers {
		for record := range marker.Records(data) {
			if record.Kind == marker.Piece {
				r.pieces[record.Subject]++
			}
		}
	}
	if r.writeKinds == nil {
		r.writeKinds, err = readWriteKinds(r.ctx, r.job, r.plan.Accident)
	}
	return err
}

// look tries what remains to be written, and plans again if the server shows IDs in use that the AOF does not.
func (r *run) look() error {
	found, err := r.try()
	if err != nil {
		return err
	}
	changed := false
	for key, c := range r.restarts {
		changed = changed || r.job.Renumbers && c.New != r.planned[key]
	}
	if !changed {
		if changed, err = r.showsReuse(); err != nil {
			return err
		}
	}
	if changed {
		if err := r.replan(); err != nil {
			return err
		}
		if found, err = r.try(); err != nil {
			return err
		}
	}
	return found.err(r)
}

// showsReuse reports whether keys that exist again are named after a counter that has started again.
func (r *run) showsReuse() (bool, error) {
	censuses, restarts := map[int]*reuse.Census{}, map[int][]reuse.Restart{}
	for key, c := range r.restarts {
		restarts[key.db] = append(restarts[key.db], reuse.Restart{Counter: key.Counter, Old: c.Old, New: c.New})
	}
	for key := range r.again {
		if restarts[key.db] != nil {
			if censuses[key.db] == nil {
				censuses[key.db] = new(reuse.Census)
			}
			censuses[key.db].Again([]byte(key.name))
		}
	}
	if len(censuses) == 0 {
		return false, nil
	}
	err := r.each(func(change Change, _ bool) error {
		if census := censuses[change.DB]; census != nil {
			census.Lost(change.Name)
		}
		return nil
	})
	for db, census := range censuses {
		if len(census.Suspects(restarts[db])) > 0 {
			return true, err
		}
	}
	return false, err
}

// each shows every key of the plan. One that is missing on the server, as far as the AOF shows, is lent.
func (r *run) each(visit func(change Change, isMissing bool) error) error {
	for _, change := range r.plan.changes {
		if err := visit(change, change.Had == nil && change.Result != nil); err != nil {
			return err
		}
	}
	return r.plan.Missing.Run(r.ctx, pipeline.Serial(func(e *rdb.Entry) error {
		if e.Kind != rdb.KindKey {
			return nil
		}
		return visit(Change{Key: rewrite.Key{DB: e.DB, Name: e.Key}, Result: e}, true)
	}))
}

func (r *run) checkEviction() error {
	now, err := r.server.checker.Evicted()
	if err == nil && now > r.evictedBefore && !r.job.AllowEviction {
		return &restore.EvictionError{Keys: now - r.evictedBefore}
	}
	return err
}

// needs is all that the server must have room and rights for: the missing keys, the others as if they were
// new, and the marker.
type needs struct{ *run }

func (n needs) Run(ctx context.Context, sink pipeline.Sink) error {
	var keys atomic.Int64
	count := pipeline.Filter(func(*pipeline.Turn) pipeline.Step {
		return func(*rdb.Entry) (bool, error) { return keys.Add(1) > 0, nil }
	}, sink)
	if err := n.plan.Missing.Run(ctx, count); err != nil {
		return err
	}
	var more pipeline.Entries
	for _, change := range n.plan.changes {
		keys.Add(1)
		if change.Result != nil && change.Result != change.Had {
			e := *change.Result
			e.Key = n.server.beside(e.Key, stagedSuffix)
			more = append(more, e)
		}
	}
	for _, p := range n.server.primaries {
		share := keys.Load() / int64(len(n.server.primaries))
		more = append(more, rdb.Entry{Key: []byte(p.marker + stagedSuffix), Value: rdb.StringValue(make([]byte, share*marker.Size))})
	}
	return more.Run(ctx, sink)
}
