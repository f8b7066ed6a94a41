package rewrite

import (
	"errors"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// mostIDs keeps a command that lists stream IDs under largestCommand.
const mostIDs = largestCommand / elementOverhead

// stream writes a stream with an XADD for each entry. No command sets a
// consumer's clocks, so a stream that has consumers goes whole in a RESTORE
// unless it is too large for one.
func (s *Speller) stream() error {
	info, err := s.entry.Value.Stream(nil)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(info.Groups, func(g rdb.StreamGroup) bool { return len(g.Released) > 0 }) {
		err = s.require(rdb.FeatureReleasedEntries, rdb.LossReleasedEntries)
	}
	if err == nil && info.Idempotency.InUse() {
		err = s.require(rdb.FeatureIdempotency, rdb.LossIdempotency)
	}
	if err != nil {
		return err
	}
	named := namedIDs(info)
	// XSETID refuses to go below an ID that was deleted.
	if len(named) > 0 && named[len(named)-1].Compare(info.LastID) > 0 || info.MaxDeletedID.Compare(info.LastID) > 0 {
		return s.restore()
	}
	hasClocks := slices.ContainsFunc(info.Groups, func(g rdb.StreamGroup) bool { return len(g.Consumers) > 0 })
	hasCounters := s.target.Has(rdb.FeatureIdempotency) && info.Idempotency != nil && info.Idempotency.Added+info.Idempotency.Duplicates > 0
	if hasClocks || hasCounters || len(named) > 0 {
		e := *s.entry
		if e.Value, err = s.compactStream(info, len(named)); err == nil {
			return s.restoreAsItIs(e)
		} else if !errors.Is(err, errUnsuited) {
			return err
		}
		if hasClocks {
			s.losses.Add(rdb.LossConsumerClocks, s.entry)
		}
		if hasCounters {
			s.losses.Add(rdb.LossStreamCounters, s.entry)
		}
	}
	return (&streamWriter{Speller: s, key: s.entry.Key, info: info, named: named}).write()
}

// namedIDs returns, in order, the IDs that pending lists and idempotency records refer to.
func namedIDs(info *rdb.StreamInfo) (ids []rdb.StreamID) {
	for _, g := range info.Groups {
		for _, p := range g.Pending {
			ids = append(ids, p.ID)
		}
	}
	if info.Idempotency != nil {
		for _, producer := range info.Idempotency.Producers {
			for _, record := range producer.Records {
				ids = append(ids, record.ID)
			}
		}
	}
	slices.SortFunc(ids, rdb.StreamID.Compare)
	return slices.Compact(ids)
}

var errUnsuited = errors.New("unsuited to RESTORE")

// compactStream builds the stream again without its deleted entries, or returns
// errUnsuited. It judges size by content, so that replay does not change the verdict.
func (s *Speller) compactStream(info *rdb.StreamInfo, namedIDs int) (rdb.Value, error) {
	// A listpack with a text of this length crashes some servers, and
	// commands may well be sent to a server other than the target.
	const disputedLength = 16378
	const entryOverhead, textOverhead = 12, 2
	size := namedIDs * elementOverhead
	if size > largestCommand || s.noRestore {
		return rdb.Value{}, errUnsuited
	}
	s.builder.Begin(rdb.TypeStream, s.target)
	_, err := s.entry.Value.Stream(func(e *rdb.StreamEntry) error {
		size += entryOverhead
		for _, text := range e.Fields {
			if size += len(text) + textOverhead; size > largestCommand || len(text) == disputedLength {
				return errUnsuited
			}
		}
		s.builder.AddStreamEntry(e)
		return nil
	})
	if err != nil {
		return rdb.Value{}, err
	}
	return s.builder.StreamValue(info)
}

// streamWriter writes one stream. Commands can refer only to entries that
// exist, so a deleted entry that is still named gets a stand-in, which is
// removed at the end.
type streamWriter struct {
	*Speller
	key   []byte
	info  *rdb.StreamInfo
	named []rdb.StreamID // those that the XADDs have not passed yet

	live    uint64
	leading uint64         // stand-ins before the first live entry
	holes   []rdb.StreamID // the other stand-ins
	server  streamCounters // what the commands so far leave on a server
}

type streamCounters struct {
	last, maxDeleted rdb.StreamID
	added            uint64
}

func (s *streamWriter) write() error {
	if _, err := s.entry.Value.Stream(s.addEntry); err != nil {
		return err
	}
	for _, id := range s.named {
		s.addStandIn(id)
	}
	want := streamCounters{laterID(s.info.LastID, s.server.last), s.info.MaxDeletedID, max(s.info.EntriesAdded, s.live)}
	if len(s.holes) > 0 {
		want.maxDeleted = laterID(want.maxDeleted, s.holes[len(s.holes)-1])
	}
	length := s.server.added
	if length == 0 {
		s.createEmpty()
	}
	// Groups come after the counters, because a server caps their read counts by them.
	s.setCounters(streamCounters{want.last, want.maxDeleted, max(want.added, length)})
	for i := range s.info.Groups {
		s.addGroup(&s.info.Groups[i])
	}
	if s.info.Idempotency.InUse() {
		s.addIdempotency(s.info.Idempotency)
	}
	s.removeStandIns()
	s.setCounters(want)
	s.expire()
	return nil
}

func laterID(a, b rdb.StreamID) rdb.StreamID {
	if a.Compare(b) < 0 {
		return b
	}
	return a
}

func (s *streamWriter) addEntry(e *rdb.StreamEntry) error {
	for ; len(s.named) > 0 && s.named[0].Compare(e.ID) <= 0; s.named = s.named[1:] {
		if s.named[0] != e.ID {
			s.addStandIn(s.named[0])
		}
	}
	s.live++
	s.xadd(e.ID, e.Fields)
	return s.out.err
}

var standInFields = [][]byte{{'x'}, {'y'}}

func (s *streamWriter) addStandIn(id rdb.StreamID) {
	s.xadd(id, standInFields)
	if s.live == 0 {
		s.leading++
	} else {
		s.holes = append(s.holes, id)
	}
}

func (s *streamWriter) xadd(id rdb.StreamID, fields [][]byte) {
	s.out.beginCounted(3+len(fields), "XADD", s.key)
	s.out.id(id)
	for _, text := range fields {
		s.out.arg(text)
	}
	s.out.finish()
	s.server.last = id
	s.server.added++
}

func (s *streamWriter) createEmpty() {
	s.server = streamCounters{last: laterID(s.info.LastID, rdb.StreamID{Seq: 1}), added: 1}
	s.out.begin("XADD", s.key)
	s.out.word("MAXLEN")
	s.out.int(0)
	s.out.id(s.server.last)
	for _, text := range standInFields {
		s.out.arg(text)
	}
	s.out.end()
}

// removeStandIns trims where it can, since XDEL raises the highest deleted ID.
func (s *streamWriter) removeStandIns() {
	if s.leading > 0 {
		s.out.begin("XTRIM", s.key)
		s.out.word("MAXLEN")
		s.out.uint(s.live + uint64(len(s.holes)))
		s.out.end()
	}
	for ids := range slices.Chunk(s.holes, mostIDs) {
		s.out.begin("XDEL", s.key)
		s.ids(ids)
		s.out.end()
	}
}

func (s *streamWriter) ids(ids []rdb.StreamID) {
	for _, id := range ids {
		s.out.id(id)
	}
}

func (s *streamWriter) setCounters(want streamCounters) {
	if !s.target.Has(rdb.FeatureStreamCounters) {
		want.added, want.maxDeleted = s.server.added, s.server.maxDeleted
	}
	if want == s.server {
		return
	}
	s.out.begin("XSETID", s.key)
	s.out.id(want.last)
	if want.added != s.server.added {
		s.out.word("ENTRIESADDED")
		s.out.uint(want.added)
	}
	if want.maxDeleted != s.server.maxDeleted {
		s.out.word("MAXDELETEDID")
		s.out.id(want.maxDeleted)
	}
	s.out.end()
	s.server = want
}

func (s *streamWriter) addGroup(g *rdb.StreamGroup) {
	s.out.begin("XGROUP", []byte("CREATE"))
	s.out.arg(s.key)
	s.out.arg(g.Name)
	s.out.id(g.LastID)
	if g.EntriesRead >= 0 && s.target.Has(rdb.FeatureStreamCounters) {
		s.out.word("ENTRIESREAD")
		s.out.int(g.EntriesRead)
	}
	s.out.end()

	pending := func(id rdb.StreamID) *rdb.PendingEntry {
		i, _ := slices.BinarySearchFunc(g.Pending, id, func(p rdb.PendingEntry, id rdb.StreamID) int { return p.ID.Compare(id) })
		return &g.Pending[i]
	}
	sameCount := func(a, b rdb.StreamID) bool { return pending(a).Deliveries == pending(b).Deliveries }
	sameDelivery := func(a, b rdb.StreamID) bool {
		return sameCount(a, b) && pending(a).DeliveredAt == pending(b).DeliveredAt
	}
	for _, consumer := range g.Consumers {
		if len(consumer.Pending) == 0 {
			s.addIdleConsumer(g.Name, consumer.Name)
		}
		for ids := range runs(consumer.Pending, mostIDs, sameDelivery) {
			s.claim(g.Name, consumer.Name, ids, pending(ids[0]))
		}
	}
	for ids := range runs(g.Released, mostIDs, sameCount) {
		s.release(g.Name, ids, pending(ids[0]))
	}
}

func (s *streamWriter) addIdleConsumer(group, consumer []byte) {
	if s.target.Has(rdb.FeatureCreateConsumer) {
		s.out.begin("XGROUP", []byte("CREATECONSUMER"))
		s.out.arg(s.key)
		s.out.arg(group)
		s.out.arg(consumer)
	} else {
		// Reading its empty history creates it too.
		s.out.begin("XREADGROUP", []byte("GROUP"))
		s.out.arg(group)
		s.out.arg(consumer)
		s.out.word("STREAMS")
		s.out.arg(s.key)
		s.out.int(0)
	}
	s.out.end()
}

func (s *streamWriter) claim(group, consumer []byte, ids []rdb.StreamID, like *rdb.PendingEntry) {
	s.out.begin("XCLAIM", s.key)
	s.out.arg(group)
	s.out.arg(consumer)
	s.out.int(0)
	s.ids(ids)
	s.out.word("TIME")
	s.out.int(like.DeliveredAt)
	s.out.word("RETRYCOUNT")
	s.deliveries(like)
	s.out.word("JUSTID")
	s.out.word("FORCE")
	s.out.end()
}

func (s *streamWriter) release(group []byte, ids []rdb.StreamID, like *rdb.PendingEntry) {
	s.out.begin("XNACK", s.key)
	s.out.arg(group)
	s.out.word("FAIL")
	s.out.word("IDS")
	s.out.int(int64(len(ids)))
	s.ids(ids)
	s.out.word("RETRYCOUNT")
	s.deliveries(like)
	s.out.word("FORCE")
	s.out.end()
}

// deliveries stops at the highest count that commands take, which XNACK FATAL sets.
func (s *streamWriter) deliveries(p *rdb.PendingEntry) { s.out.uint(min(p.Deliveries, 1<<63-1)) }

func (s *streamWriter) addIdempotency(state *rdb.StreamIdempotency) {
	s.out.begin("XCFGSET", s.key)
	s.out.word("IDMP-DURATION")
	s.out.uint(state.Duration)
	s.out.word("IDMP-MAXSIZE")
	s.out.uint(state.MaxSize)
	s.out.end()
	for _, producer := range state.Producers {
		for _, record := range producer.Records {
			s.out.begin("XIDMPRECORD", s.key)
			s.out.arg(producer.Name)
			s.out.arg(record.IdempotencyID)
			s.out.id(record.ID)
			s.out.end()
		}
	}
}
