package jsonl

import (
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

var (
	streamShape = shape{"a stream", 0, []string{
		"entries", "length", "first_id", "last_id", "max_deleted_id", "entries_added", "groups", "idempotency", "layout",
	}}
	entryShape       = shape{"an entry of a stream", 2, []string{"id", "fields"}}
	groupShape       = shape{"a group", 1, []string{"name", "last_id", "entries_read", "pending", "consumers", "released"}}
	pendingShape     = shape{"a pending entry", 1, []string{"id", "delivered_at_ms", "deliveries"}}
	consumerShape    = shape{"a consumer", 1, []string{"name", "seen_at_ms", "active_at_ms", "pending"}}
	idempotencyShape = shape{"idempotency", 0, []string{"duration_seconds", "max_size", "added", "duplicates", "producers"}}
	producerShape    = shape{"a producer", 1, []string{"name", "records"}}
	recordShape      = shape{"a producer's record", 2, []string{"idempotency_id", "id"}}
)

// stream takes the length and the first ID from the entries, which may have been edited.
func (p *parser) stream(lx *lexer) rdb.Value {
	var info rdb.StreamInfo
	lx.fields(&streamShape, func(name string) {
		switch name {
		case "entries":
			for range lx.items {
				p.streamEntry(lx)
			}
		case "last_id":
			info.LastID = lx.id()
		case "max_deleted_id":
			info.MaxDeletedID = lx.id()
			p.need(rdb.FeatureStreamCounters)
		case "entries_added":
			info.EntriesAdded = lx.uint(name, math.MaxUint64)
			p.need(rdb.FeatureStreamCounters)
		case "groups":
			for range lx.items {
				info.Groups = append(info.Groups, p.group(lx))
			}
		case "idempotency":
			info.Idempotency = p.idempotency(lx)
		case "layout":
			if target, err := rdb.ParseTarget(string(lx.number())); err != nil {
				lx.fail(err)
			} else if p.needs != nil {
				p.needs.preferred = []rdb.Target{target}
			}
		default:
			lx.number()
		}
	})
	v, err := p.builder.StreamValue(&info)
	if err != nil {
		lx.fail(err)
	}
	return v
}

func (p *parser) streamEntry(lx *lexer) {
	e, el := &p.entry, &p.element
	e.Fields, el.Data = e.Fields[:0], el.Data[:0]
	addText := func() bool {
		start := len(el.Data)
		el.Data = lx.text(el.Data)
		e.Fields = append(e.Fields, el.Data[start:])
		return true
	}
	lx.fields(&entryShape, func(name string) {
		switch {
		case name == "id":
			if e.ID = lx.id(); e.ID == (rdb.StreamID{}) {
				lx.failf("a stream entry cannot have the ID 0-0")
			}
		case lx.peek() == '{':
			lx.members(&el.Field, func() bool {
				e.Fields = append(e.Fields, slices.Clone(lx.decodeBase64(el.Field, 0)))
				return addText()
			})
		default:
			lx.items(addText)
		}
	})
	p.builder.AddStreamEntry(e)
}

func (p *parser) group(lx *lexer) rdb.StreamGroup {
	g := rdb.StreamGroup{EntriesRead: -1}
	lx.fields(&groupShape, func(name string) {
		switch name {
		case "name":
			g.Name = lx.text(nil)
		case "last_id":
			g.LastID = lx.id()
		case "entries_read":
			g.EntriesRead = lx.int(name)
			p.need(rdb.FeatureStreamCounters)
		case "pending":
			for range lx.items {
				g.Pending = append(g.Pending, readPending(lx))
			}
		case "consumers":
			for range lx.items {
				g.Consumers = append(g.Consumers, p.consumer(lx))
			}
		case "released":
			if g.Released = lx.ids(); len(g.Released) > 0 {
				p.need(rdb.FeatureReleasedEntries)
			}
		}
	})
	slices.SortFunc(g.Pending, func(a, b rdb.PendingEntry) int { return a.ID.Compare(b.ID) })
	return g
}

func readPending(lx *lexer) rdb.PendingEntry {
	p := rdb.PendingEntry{Deliveries: 1}
	lx.fields(&pendingShape, func(name string) {
		switch name {
		case "id":
			p.ID = lx.id()
		case "delivered_at_ms":
			p.DeliveredAt = lx.int(name)
		case "deliveries":
			p.Deliveries = lx.uint(name, math.MaxUint64)
		}
	})
	return p
}

func (p *parser) consumer(lx *lexer) rdb.StreamConsumer {
	var (
		c         rdb.StreamConsumer
		hasActive bool
	)
	lx.fields(&consumerShape, func(name string) {
		switch name {
		case "name":
			c.Name = lx.text(nil)
		case "seen_at_ms":
			c.SeenAt = lx.int(name)
		case "active_at_ms":
			c.ActiveAt, hasActive = lx.int(name), true
		case "pending":
			c.Pending = lx.ids()
		}
	})
	if !hasActive {
		c.ActiveAt = c.SeenAt // as a server assumes for an old RDB
	}
	if c.ActiveAt != c.SeenAt && p.needs != nil {
		p.needs.activeTimes = true
	}
	return c
}

func (p *parser) idempotency(lx *lexer) *rdb.StreamIdempotency {
	state := &rdb.StreamIdempotency{Duration: rdb.DefaultIdempotency, MaxSize: rdb.DefaultIdempotency}
	lx.fields(&idempotencyShape, func(name string) {
		switch name {
		case "duration_seconds":
			state.Duration = lx.uint(name, math.MaxUint64)
		case "max_size":
			state.MaxSize = lx.uint(name, math.MaxUint64)
		case "added":
			state.Added = lx.uint(name, math.MaxUint64)
		case "duplicates":
			state.Duplicates = lx.uint(name, math.MaxUint64)
		case "producers":
			for range lx.items {
				state.Producers = append(state.Producers, readProducer(lx))
			}
		}
	})
	if state.Duration != rdb.DefaultIdempotency || state.MaxSize != rdb.DefaultIdempotency ||
		state.Added > 0 || state.Duplicates > 0 || len(state.Producers) > 0 {
		p.need(rdb.FeatureIdempotency)
	}
	return state
}

func readProducer(lx *lexer) (p rdb.StreamProducer) {
	lx.fields(&producerShape, func(name string) {
		if name == "name" {
			p.Name = lx.text(nil)
			return
		}
		for range lx.items {
			var record rdb.IdempotencyRecord
			lx.fields(&recordShape, func(name string) {
				if name == "id" {
					record.ID = lx.id()
				} else {
					record.IdempotencyID = lx.text(nil)
				}
			})
			p.Records = append(p.Records, record)
		}
	})
	return p
}
