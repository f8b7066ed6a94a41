package diff

import (
	"context"
	"errors"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/spill"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	batchChanges = 1024
	batchBytes   = 256 << 10
	// hugePair is the size from which one pair of values is held at a time.
	hugePair = 1 << 20
)

// describe reports the differences in order.
func (c *comparison) describe(ctx context.Context) error {
	sorted, err := c.differences.Sorted()
	if err != nil {
		return err
	}
	var hugeRooms [2][]byte
	return pipeline.RunJobs(ctx, func(turn *pipeline.Turn) pipeline.Job {
		return &describer{comparison: c, turn: turn, sorted: sorted, hugeRooms: &hugeRooms, details: newDetails(c.options.MostDetails)}
	})
}

// A describer turns batches of differences into changes.
type describer struct {
	*comparison
	turn   *pipeline.Turn
	sorted *spill.Reader

	records []byte
	count   int
	changes []Change
	same    int64

	details   *details
	entries   [2]rdb.Entry
	rooms     [2][]byte
	hugeRooms *[2][]byte
}

func (d *describer) Take() error {
	d.records, d.count = d.records[:0], 0
	var s aside
	for size, values := int64(0), 0; d.count < batchChanges && size < batchBytes || values%2 != 0; d.count++ {
		identity, payload, err := d.sorted.Next()
		if errors.Is(err, io.EOF) && d.count > 0 {
			break
		} else if err != nil {
			return err
		}
		d.records, size = spill.AppendRecord(d.records, identity, payload), size+int64(len(identity))
		if payload[0] == otherValue {
			s.parse(payload[1:])
			size, values = size+s.size, values+1
		}
	}
	return nil
}

func (d *describer) Work() error {
	d.changes, d.same = make([]Change, 0, d.count), 0
	for records := d.records; len(records) > 0; {
		var (
			identity, payload, other []byte
			a, b                     outline
		)
		switch identity, payload, records = spill.NextRecord(records); payload[0] {
		case onOneSide:
			a.parse(payload[1:])
			d.begin([...]Verb{first: Removed, second: Added}[a.side], identity, &a)
		case otherExpiry:
			b.parse(a.parse(payload[1:]))
			d.begin(Changed, identity, &b)
			d.details.compareExpiry(&a, &b)
		default:
			_, other, records = spill.NextRecord(records)
			if err := d.compareValues(identity, payload[1:], other[1:]); err != nil {
				return err
			}
		}
	}
	return nil
}

// begin adds a change, which gets the details from now on.
func (d *describer) begin(verb Verb, identity []byte, o *outline) *Change {
	kind, db, name := pipeline.ParseIdentity(identity)
	d.changes = append(d.changes, Change{Verb: verb, Kind: kind, DB: db, Name: d.details.keep(name), Type: o.typ.String(), Expired: o.expired})
	change := &d.changes[len(d.changes)-1]
	if kind != rdb.KindKey {
		change.Type = jsonl.TypeName(&rdb.Entry{Kind: kind})
	}
	d.details.begin(change)
	return change
}

func (d *describer) compareValues(identity, one, other []byte) error {
	var a, b aside
	a.parse(one)
	b.parse(other)
	if a.side == second {
		a, b = b, a
	}
	rooms := &d.rooms
	if a.size+b.size >= hugePair {
		if err := d.turn.Wait(); err != nil {
			return err
		}
		rooms = d.hugeRooms
	}
	change, before, after := d.begin(Changed, identity, &b.outline), &d.entries[first], &d.entries[second]
	before.Kind, after.Kind = change.Kind, change.Kind
	if err := errors.Join(d.large.load(before, &a, &rooms[first]), d.large.load(after, &b, &rooms[second])); err != nil {
		return err
	}
	if err := d.details.compare(before, after); err != nil {
		return err
	}
	if len(change.Details) == 0 && a.summarised != b.summarised {
		d.details.add(Detail{Verb: Changed, Part: PartValue}) // one string is the summary of the other
	}
	if len(change.Details) == 0 { // one has a part twice
		d.changes, d.same = d.changes[:len(d.changes)-1], d.same+1
	}
	return nil
}

func (d *describer) Commit() error {
	d.totals.Same += d.same
	counts := [...]*int64{Added: &d.totals.Added, Removed: &d.totals.Removed, Changed: &d.totals.Changed}
	for i := range d.changes {
		*counts[d.changes[i].Verb]++
		if err := d.report(&d.changes[i]); err != nil {
			return err
		}
	}
	return nil
}
