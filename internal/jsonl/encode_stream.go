package jsonl

import "github.com/rdbtool/rdbtool/rdb"

// stream leaves out the counters and clocks that the value's encoding does not
// store, so that reading the line back asks for no newer version than it had.
func (enc *Encoder) stream(v *rdb.Value) error {
	enc.raw(`{"entries":[`)
	info, err := v.Stream(enc.streamEntry)
	if err != nil {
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
	enc.raw("}")
	return enc.err
}

func (enc *Encoder) streamEntry(e *rdb.StreamEntry) error {
	enc.id(`{"id":`, e.ID)
	enc.raw(`,"fields":[`)
	for _, text := range e.Fields {
		enc.string(text)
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
