package jsonl

import (
	"errors"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/loadability"
	"github.com/rdbtool/rdbtool/rdb"
)

// stream leaves out the counters and clocks that the value's encoding does not
// store, so that reading the line back asks for no newer version than it had.
func (enc *Encoder) stream(v *rdb.Value) error {
	enc.raw(`{"entries":[`)
	enc.sawDisputed = false
	info, err := v.Stream(enc.streamEntry)
	if err != nil {
		enc.end("]}")
		return err
	}
	enc.end("]")
	enc.uint(`,"length":`, info.Length)
	enc.id(`,"first_id":`, info.FirstID)
	enc.id(`,"last_id":`, info.LastID)
	if v.Encoding() >= rdb.EncodingStream2 {
		enc.id(`,"max_deleted_id":`, info.MaxDeletedID)
		enc.uint(`,"entries_added":`, info.EntriesAdded)
	}
	enc.raw(`,"groups":[`)
	for i := range info.Groups {
		enc.group(&info.Groups[i], v.Encoding())
	}
	enc.end("]")
	if info.Idempotency != nil {
		enc.idempotency(info.Idempotency)
	}
	if enc.sawDisputed {
		err = enc.layout(v)
	}
	enc.raw("}")
	return errors.Join(err, enc.err)
}

// disputedLengths are those of the strings that the newest servers store in a
// stream in one way and older ones in another. Each crashes on the other's.
var disputedLengths = []int{16378, 2097146, 268435450}

// firstWithNewLayout is the first RDB version, in either fork, of a server with the new way.
const firstWithNewLayout = 14

// layout names the server to rebuild a stream for, if the oldest will not do for the one that wrote it.
func (enc *Encoder) layout(v *rdb.Value) error {
	var seen loadability.Survey
	err := seen.Observe(&rdb.Entry{Value: *v})
	fork := rdb.Valkey
	if v.Encoding() > rdb.EncodingStream3 {
		fork = rdb.Redis
	}
	reads := func(t rdb.Target) bool { return t.Fork() == fork && seen.Refusal(t) == "" }
	if i := slices.IndexFunc(rdb.Targets(), reads); i >= 0 && rdb.Targets()[i].Version().Number >= firstWithNewLayout {
		enc.text(`,"layout":`, []byte(rdb.Targets()[i].String()))
	}
	return err
}

func (enc *Encoder) streamEntry(e *rdb.StreamEntry) error {
	enc.id(`{"id":`, e.ID)
	enc.raw(`,"fields":[`)
	for i, text := range e.Fields {
		enc.sawDisputed = enc.sawDisputed || slices.Contains(disputedLengths, len(text))
		if i%2 == 0 {
			enc.string(text)
		} else {
			enc.data(text)
		}
		enc.raw(",")
	}
	enc.end("]},")
	return enc.err
}

func (enc *Encoder) group(g *rdb.StreamGroup, encoding rdb.Encoding) {
	enc.text(`{"name":`, g.Name)
	enc.id(`,"last_id":`, g.LastID)
	if encoding >= rdb.EncodingStream2 {
		enc.int(`,"entries_read":`, g.EntriesRead)
	}
	enc.raw(`,"pending":[`)
	for _, p := range g.Pending {
		enc.id(`{"id":`, p.ID)
		enc.int(`,"delivered_at_ms":`, p.DeliveredAt)
		enc.uint(`,"deliveries":`, p.Deliveries)
		enc.raw("},")
	}
	enc.end(`],"consumers":[`)
	for _, consumer := range g.Consumers {
		enc.text(`{"name":`, consumer.Name)
		enc.int(`,"seen_at_ms":`, consumer.SeenAt)
		if encoding >= rdb.EncodingStream3 {
			enc.int(`,"active_at_ms":`, consumer.ActiveAt)
		}
		enc.ids(`,"pending":[`, consumer.Pending)
		enc.raw("},")
	}
	enc.end("]")
	if len(g.Released) > 0 {
		enc.ids(`,"released":[`, g.Released)
	}
	enc.raw("},")
}

func (enc *Encoder) idempotency(state *rdb.StreamIdempotency) {
	enc.uint(`,"idempotency":{"duration_seconds":`, state.Duration)
	enc.uint(`,"max_size":`, state.MaxSize)
	enc.uint(`,"added":`, state.Added)
	enc.uint(`,"duplicates":`, state.Duplicates)
	enc.raw(`,"producers":[`)
	for _, producer := range state.Producers {
		enc.text(`{"name":`, producer.Name)
		enc.raw(`,"records":[`)
		for _, record := range producer.Records {
			enc.text(`{"idempotency_id":`, record.IdempotencyID)
			enc.id(`,"id":`, record.ID)
			enc.raw("},")
		}
		enc.end("]},")
	}
	enc.end("]}")
}

func (enc *Encoder) id(before string, id rdb.StreamID) {
	enc.flushIfFull()
	enc.buf = append(id.Append(append(append(enc.buf, before...), '"')), '"')
}

func (enc *Encoder) ids(opening string, ids []rdb.StreamID) {
	enc.raw(opening)
	for _, id := range ids {
		enc.id("", id)
		enc.raw(",")
	}
	enc.end("]")
}
