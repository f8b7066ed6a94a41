package apply

import (
	"bytes"
	"cmp"
	"time"

	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

const (
	stepKeys  = 500
	stepBytes = 4 << 20
	// A larger collection is built under another name, in pieces, and renamed in its step.
	largestInStep = 8 << 20
	stagedSuffix  = ":rdbtool-staged"
	stagedLife    = 24 * time.Hour
	// stepsPerWatch is how often the server is asked whether it evicts.
	stepsPerWatch = 8
)

// A pass sends some of the plan's keys to the server, to write them or to try them.
type pass struct {
	*run
	write bool

	// The next step.
	db      int
	size    int
	items   []item
	patches []patch
	// probes has the missing keys to look for next, and probed their size.
	probes []Change
	probed int64
	// late has the keys that were to be missing, and are not.
	late []Change
	// revived has those that were to exist, and are to be restored whole.
	revived []Change

	unknown, occupied []rewrite.Key
	unread            []rewrite.Unread
}

// An item is the key of a patch.
type item struct {
	Change
	isMissing, isLast bool
}

// try finds what stands in the way of the phases that remain, and writes nothing.
func (r *run) try() (*pass, error) {
	p := &pass{run: r}
	var present [phases]bool
	err := p.send(func(of phase) bool {
		present[of] = true
		return of >= r.finished
	})
	for of := range present {
		r.absent[of] = !present[of]
	}
	return p, err
}

func (r *run) write(chosen phase) error {
	r.finished = chosen + 1
	if r.absent[chosen] {
		return nil
	}
	p := &pass{run: r, write: true}
	if err := p.send(func(of phase) bool { return of == chosen }); err != nil {
		return err
	}
	return p.err(r)
}

// err returns why the run cannot go on after this pass, or nil.
func (p *pass) err(r *run) error {
	switch {
	case len(p.occupied) > 0:
		return &rewrite.PlacementError{Key: p.occupied[0], Reason: "this is the new place of a lost key, and it is taken on the server"}
	case len(p.unread) > 0:
		return &rewrite.ChoiceError{Unread: p.unread}
	case len(p.unknown) > 0:
		return &UnknownError{p.unknown}
	}
	return r.ctx.Err()
}

func (p *pass) send(takes func(phase) bool) error {
	err := p.each(func(change Change, isMissing bool) error {
		switch {
		case !takes(p.phaseOf(change)):
			return nil
		case isMissing:
			return p.addMissing(change)
		}
		return p.addPatches(change)
	})
	if err := cmp.Or(err, p.flush()); err != nil {
		return err
	}
	for i, change := range p.revived {
		if change.Result != nil && (i == 0 || p.revived[i-1].Result != change.Result) {
			err = cmp.Or(err, p.addMissing(change))
		}
	}
	if err := cmp.Or(err, p.flush(), p.flushProbes()); err != nil {
		return err
	}
	// Before an old object is merged with a newer one, make sure that the two are one.
	if p.write && len(p.late) > 0 && p.finished == objects+1 && !p.job.Renumbers && !p.lookedLate {
		if reused, err := p.showsReuse(); err != nil {
			return err
		} else if reused {
			p.lookedLate = true
			return p.replan()
		}
	}
	for _, change := range p.late {
		if err := p.addPatches(change); err != nil {
			return err
		}
	}
	return p.flush()
}

func (p *pass) addMissing(change Change) (err error) {
	e := *change.Result
	e.Key = bytes.Clone(e.Key)
	change.Name, change.Result = e.Key, &e
	if e.Value, err = e.Value.Clone(); err != nil {
		return err
	}
	if !p.write {
		return p.addProbe(change)
	}
	marks, it := undos.AppendMarks(p.plan.Rescue, nil, change.DB, change.Name), item{change, true, true}
	if t := e.Value.Type(); e.Value.Size() <= largestInStep || t == rdb.TypeString || t == rdb.TypeModule {
		payload, err := p.dump(&e)
		if err != nil {
			return err
		}
		return p.add(it, make(patch, 0, len(payload)+len(marks)+32).text("").bytes(marks).number(expiryOf(&e)).bytes(payload))
	}
	staged, err := p.stage(e)
	if err == nil {
		err = p.add(it, newPatch("staged", "", marks, change).bytes(staged))
	}
	if err != nil {
		return err
	}
	if err = p.flush(); err == nil {
		_, err = p.server.primaryOf(staged).ask(e.DB, "UNLINK", string(staged)) // It is still there if the key was not missing.
	}
	return err
}

// addProbe looks whether a key is still missing, which takes no script.
func (p *pass) addProbe(change Change) error {
	if len(p.probes) > 0 && (change.DB != p.probes[0].DB || len(p.probes) == stepKeys || p.probed > stepBytes) {
		if err := p.flushProbes(); err != nil {
			return err
		}
	}
	p.probes, p.probed = append(p.probes, change), p.probed+change.Result.Value.Size()
	return nil
}

func (p *pass) flushProbes() error {
	probes := p.probes
	p.probes, p.probed = p.probes[:0], 0
	if len(probes) == 0 {
		return nil
	}
	for _, to := range p.server.primaries {
		var own []Change
		var names [][]byte
		for _, change := range probes {
			if p.server.primaryOf(change.Name) == to {
				own, names = append(own, change), append(names, change.Name)
			}
		}
		if own == nil {
			continue
		}
		existing, err := to.existing(own[0].DB, names)
		if err != nil {
			return err
		}
		for _, i := range existing {
			p.metExisting(own[i])
		}
	}
	return nil
}

// stage builds a huge key under another name, in commands that each hold the server up for a moment only.
func (p *pass) stage(e rdb.Entry) (name []byte, err error) {
	e.Key, e.HasExpiry, e.ExpiresAt = p.server.beside(e.Key, stagedSuffix), true, time.Now().Add(stagedLife).UnixMilli()
	plan, err := p.server.checker.Check(p.ctx, pipeline.Entries{e}, restore.Options{OnConflict: restore.Replace, AllowEviction: p.job.AllowEviction})
	if err == nil {
		_, err = plan.Write(p.ctx)
	}
	return e.Key, err
}

// dump returns the payload that RESTORE takes, or none for a nil entry.
func (r *run) dump(e *rdb.Entry) ([]byte, error) {
	if e == nil {
		return nil, nil
	}
	fitted := *e
	if _, err := r.adapter.Adapt(&fitted); err != nil {
		return nil, err
	}
	if err := r.adapter.Losses().Err(r.server.checker.Target.String()); err != nil && !r.job.KeepsNewer {
		return nil, err
	}
	return rdb.AppendDump(nil, &fitted, r.server.checker.Target.Version())
}

func (p *pass) addPatches(change Change) error {
	maker := patcher{run: p.run, Change: change, marks: undos.AppendMarks(p.plan.Rescue, nil, change.DB, change.Name), mayCount: p.phaseOf(change) == counters}
	for record := range marker.Records(maker.marks) {
		maker.subject = record.Subject
	}
	patches, err := maker.patches()
	if err != nil {
		return err
	}
	// The pieces that an earlier run wrote can be told from the application's writes only in the AOF.
	if p.pieces[maker.subject] > p.writeKinds.pieces[maker.subject] && len(patches) > 1 {
		p.unknown = append(p.unknown, change.Key)
		return nil
	}
	for i, piece := range patches {
		doubts := len(p.unknown)
		if err := p.add(item{change, false, i == len(patches)-1}, piece); err != nil || len(patches) == 1 {
			return err
		}
		if err := p.flush(); err != nil || len(p.unknown) > doubts {
			return err
		}
	}
	return nil
}

func (p *pass) add(it item, next patch) error {
	if len(p.items) > 0 && (it.DB != p.db || len(p.items) == stepKeys || p.size+len(next) > stepBytes) {
		if err := p.flush(); err != nil {
			return err
		}
	}
	p.db, p.size, p.items, p.patches = it.DB, p.size+len(next), append(p.items, it), append(p.patches, next)
	return nil
}

func (p *pass) flush() error {
	if err := p.ctx.Err(); err != nil || len(p.items) == 0 {
		return err
	}
	items, patches := p.items, p.patches
	p.items, p.patches, p.size = p.items[:0], p.patches[:0], 0
	for _, to := range p.server.primaries {
		if err := p.step(to, items, patches); err != nil {
			return err
		}
	}
	return nil
}

// step sends a primary those of the patches that are for its keys.
func (p *pass) step(to *primary, all []item, allPatches []patch) error {
	var (
		items   []item
		keys    [][]byte
		patches []patch
	)
	for i, it := range all {
		if p.server.primaryOf(it.Name) == to {
			items, keys, patches = append(items, it), append(keys, it.Name), append(patches, allPatches[i])
		}
	}
	if items == nil {
		return nil
	}
	reply, err := to.step(p.db, p.write, keys, patches)
	for record := range marker.Records(reply.counters) {
		if c := p.counters[record.Subject]; c != nil && record.Value > 0 {
			c.New = int64(record.Value)
			p.restarts[keyOf(*c)] = *c
		}
	}
	for i, s := range reply.statuses {
		p.take(items[i], s)
	}
	if err != nil || !p.write {
		return err
	}
	p.result.Redelivered += reply.redelivered
	if p.result.Steps++; p.result.Steps%stepsPerWatch == 0 {
		return p.checkEviction()
	}
	return nil
}

func (p *pass) take(it item, s status) {
	switch s {
	case exists:
		p.metExisting(it.Change)
		return
	case gone:
		it.Had = nil
		if p.job.Revives {
			p.revived = append(p.revived, it.Change)
		} else if !p.job.KeepsNewer {
			p.unknown = append(p.unknown, it.Key)
		} else if p.write {
			p.result.Kept = append(p.result.Kept, it.Change)
		}
		return
	case unknown:
		p.unknown = append(p.unknown, it.Key)
		return
	case unread:
		p.unread = append(p.unread, rewrite.Unread{Key: it.Key, Entries: p.streams[placeOf(it.Key)].count})
		return
	}
	if !p.write {
		return
	}
	if last := len(p.result.Kept) - 1; s == kept && (last < 0 || p.result.Kept[last].Result != it.Result) {
		p.result.Kept = append(p.result.Kept, it.Change)
	} else if s == beside || s == left {
		p.result.Beside = append(p.result.Beside, it.Key)
	}
	if s == left {
		p.result.Unread = append(p.result.Unread, rewrite.Unread{Key: it.Key, Entries: p.streams[placeOf(it.Key)].count})
	}
	if p.job.Redeliver && p.streams[placeOf(it.Key)].othersHave {
		p.result.Twice = append(p.result.Twice, it.Key)
	}
	if it.isMissing {
		p.result.Restored++
	} else if it.isLast && it.Had != it.Result {
		p.result.Patched++
	}
}

func (p *pass) metExisting(change Change) {
	switch renamed := p.isRenamed(change.Key); {
	case !renamed:
		p.again[placeOf(change.Key)] = true
	case p.write || p.countersMoved:
	case p.job.Displaces(change.DB) && p.plan.Applied == 0:
		p.occupied = append(p.occupied, change.Key)
		return
	case p.job.Renumbers:
		return // Its new ID is not certain until the counter has moved.
	}
	p.late = append(p.late, change)
}
