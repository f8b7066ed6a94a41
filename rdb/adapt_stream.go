package rdb

import "slices"

func (a *Adapter) adaptStream(e *Entry) error {
	target := a.options.Target
	info, err := e.Value.Stream(nil)
	if err != nil {
		return err
	}
	lostData := a.dropReleased(e, info)
	lostData = a.dropIdempotency(e, info) || lostData
	a.countBookkeeping(e, info)
	if a.options.Commands && !lostData {
		return nil
	}
	if target.Version().Holds(e.Value.encoding) && !lostData {
		forms, miscounted, err := e.Value.streamHazards()
		if err != nil || target.reads(forms) && (!miscounted || !target.Has(featureStreamLengthCheck)) {
			return err
		}
	}
	a.builder.Begin(TypeStream, target)
	_, err = e.Value.Stream(func(entry *StreamEntry) error {
		a.builder.AddStreamEntry(entry)
		return a.builder.err
	})
	if err != nil {
		return err
	}
	if live := a.builder.stream.live; live != info.Length {
		a.losses.Add(LossStreamLength, e)
	}
	e.Value, err = a.builder.StreamValue(info)
	return err
}

func (a *Adapter) dropReleased(e *Entry, info *StreamInfo) bool {
	hasReleased := slices.ContainsFunc(info.Groups, func(g StreamGroup) bool { return len(g.Released) > 0 })
	if !hasReleased || a.holds(FeatureReleasedEntries, LossReleasedEntries, e) {
		return false
	}
	for i := range info.Groups {
		g := &info.Groups[i]
		slices.SortFunc(g.Released, StreamID.Compare)
		g.Pending = slices.DeleteFunc(g.Pending, func(p PendingEntry) bool {
			_, released := slices.BinarySearchFunc(g.Released, p.ID, StreamID.Compare)
			return released
		})
		g.Released = nil
	}
	return true
}

func (a *Adapter) dropIdempotency(e *Entry, info *StreamInfo) bool {
	if !info.Idempotency.InUse() || a.holds(FeatureIdempotency, LossIdempotency, e) {
		return false
	}
	info.Idempotency = nil
	return true
}

// InUse reports whether there are records, or settings other than the defaults. s may be nil.
func (s *StreamIdempotency) InUse() bool {
	return s != nil && (s.Duration != DefaultIdempotency || s.MaxSize != DefaultIdempotency ||
		slices.ContainsFunc(s.Producers, func(p StreamProducer) bool { return len(p.Records) > 0 }))
}

// countBookkeeping counts what the stream records and the target has no place for.
func (a *Adapter) countBookkeeping(e *Entry, info *StreamInfo) {
	counters := a.lacks(FeatureIdempotency) && info.Idempotency != nil && info.Idempotency.Added+info.Idempotency.Duplicates > 0
	if a.lacks(FeatureStreamCounters) && e.Value.encoding != EncodingStream1 {
		counters = counters || info.EntriesAdded != info.Length || info.MaxDeletedID != StreamID{} || len(info.Groups) > 0
	}
	if counters {
		a.losses.Add(LossStreamCounters, e)
	}
	hasActiveTime := func(g StreamGroup) bool {
		return slices.ContainsFunc(g.Consumers, func(c StreamConsumer) bool { return c.ActiveAt != c.SeenAt })
	}
	if !a.options.Target.Version().Holds(EncodingStream3) && slices.ContainsFunc(info.Groups, hasActiveTime) {
		a.losses.Add(LossConsumerClocks, e)
	}
}
