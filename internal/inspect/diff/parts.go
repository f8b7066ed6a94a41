package diff

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"math"
	"math/bits"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/codec/score"
	"github.com/rdbtool/rdbtool/rdb"
)

// Part is a sort of thing inside a key that can differ.
type Part uint8

// The parts.
const (
	PartType Part = iota
	PartExpiry
	PartMeta
	PartValue
	PartItem
	PartOrder
	PartMember
	PartField
	PartFieldExpiry
	PartEntry
	PartLastID
	PartGroup
	PartConsumer
	PartPending
	PartIdempotency
	PartProducerRecord
	PartCursor
	PartPath
	PartSample
	PartLabel
	PartRule
	PartSetting
)

var partNames = [...]string{
	"type", "expires_at_ms", "meta", "value", "item", "order", "member", "field", "field_expires_at_ms",
	"entry", "last_id", "group", "consumer", "pending", "idempotency", "producer_record", "cursor",
	"path", "sample", "label", "rule", "setting",
}

func (p Part) String() string { return partNames[p] }

// named reports whether a key can have many such parts, which their names tell apart.
func (p Part) named() bool {
	switch p {
	case PartItem, PartMember, PartField, PartFieldExpiry, PartEntry, PartGroup, PartConsumer, PartPending, PartProducerRecord,
		PartPath, PartSample, PartLabel, PartRule, PartSetting:
		return true
	default:
		return false
	}
}

var nameSeed, contentSeed = maphash.MakeSeed(), maphash.MakeSeed()

// fold combines two random numbers into one that depends on all of both.
func fold(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

func hashName(sort uint64, name []byte) uint64 {
	const oddSpread = 0x9E3779B97F4A7C15
	return maphash.Bytes(nameSeed, name) + sort*oddSpread
}

func hashContent(content []byte) uint64 { return maphash.Bytes(contentSeed, content) }

// splitter takes entries apart. Two entries hold the same data if they have the
// same parts, in any order. Bookkeeping, which commands and older formats
// cannot carry, is no part: idle times, stream counters and consumer clocks.
type splitter struct {
	// yield is lent its bytes.
	yield         func(part Part, name, content []byte)
	name, content []byte
	index         uint64
	// forHash gives indexes and scores as eight bytes, since nobody reads them.
	forHash bool
}

func (s *splitter) split(e *rdb.Entry) error {
	s.attributes(e)
	v := &e.Value
	s.index = 0
	switch v.Type() {
	case rdb.TypeString:
		summary, err := summarise(v)
		if summary == nil && err == nil {
			return v.Elements(s.string)
		}
		s.yield(PartValue, []byte("summary"), summary)
		return err
	case rdb.TypeList:
		return v.Elements(s.listItem)
	case rdb.TypeSet:
		return v.Elements(s.member)
	case rdb.TypeSortedSet:
		return v.Elements(s.scoredMember)
	case rdb.TypeHash:
		return v.Elements(s.field)
	case rdb.TypeStream:
		return s.stream(v)
	case rdb.TypeArray:
		return s.array(v)
	default:
		return s.module(e)
	}
}

// summarise returns the length and a hash of a string that is too long to hold, and nil for any other value.
func summarise(v *rdb.Value) ([]byte, error) {
	const longestHeld, bestCompression = 16 << 20, 100
	if v.Type() != rdb.TypeString || v.Size() < longestHeld/bestCompression {
		return nil, nil
	}
	length, err := v.Len()
	if err != nil || length <= longestHeld {
		return nil, err
	}
	sum := xxh3.New()
	err = v.WriteText(sum)
	return fmt.Appendf(nil, "%d bytes, hash %x", length, sum.Sum128().Bytes()), err
}

func (s *splitter) attributes(e *rdb.Entry) {
	s.content = append(s.content[:0], e.Value.Type().String()...)
	s.yield(PartType, nil, s.content)
	if e.HasExpiry {
		s.number(PartExpiry, nil, e.ExpiresAt)
	}
	if forkmeta.Is(e.Meta) {
		// So a hash of KeyDB equals the one that it was converted to.
		meta := forkmeta.Parse(e.Meta)
		for _, member := range meta.Members() {
			s.number(PartFieldExpiry, []byte(member), meta.Expiry[member])
		}
		if meta.Flags != 0 {
			s.yield(PartMeta, nil, fmt.Appendf(nil, "flags %d, memcached %d", meta.Flags, meta.MemcachedFlags))
		}
	} else if len(e.Meta) > 0 {
		s.yield(PartMeta, nil, e.Meta)
	}
}

func (s *splitter) number(part Part, name []byte, n int64) {
	s.content = strconv.AppendInt(s.content[:0], n, 10)
	s.yield(part, name, s.content)
}

func (s *splitter) string(el *rdb.Element) error {
	s.yield(PartValue, nil, el.Data)
	return nil
}

func (s *splitter) listItem(el *rdb.Element) error {
	s.item(s.index, el.Data)
	s.index++
	return nil
}

func (s *splitter) item(index uint64, text []byte) {
	if s.forHash {
		s.name = binary.LittleEndian.AppendUint64(s.name[:0], index)
	} else {
		s.name = strconv.AppendUint(s.name[:0], index, 10)
	}
	s.yield(PartItem, s.name, text)
}

func (s *splitter) member(el *rdb.Element) error {
	s.yield(PartMember, el.Data, nil)
	return nil
}

// scoredMember takes -0 for 0, since servers keep the sign in some encodings only.
func (s *splitter) scoredMember(el *rdb.Element) error {
	value := el.Score
	if value == 0 {
		value = 0
	}
	switch whole := int64(value); {
	case s.forHash:
		s.content = binary.LittleEndian.AppendUint64(s.content[:0], math.Float64bits(value))
	case float64(whole) == value && whole > -1<<53 && whole < 1<<53:
		s.content = strconv.AppendInt(s.content[:0], whole, 10)
	default:
		s.content = score.Append(s.content[:0], value)
	}
	s.yield(PartMember, el.Data, s.content)
	return nil
}

func (s *splitter) field(el *rdb.Element) error {
	s.yield(PartField, el.Field, el.Data)
	if el.HasExpiry {
		s.number(PartFieldExpiry, el.Field, el.ExpiresAt)
	}
	return nil
}

func (s *splitter) array(v *rdb.Value) error {
	cursor, hasCursor, err := v.ArrayCursor()
	if err != nil {
		return err
	}
	if hasCursor {
		s.yield(PartCursor, nil, strconv.AppendUint(nil, cursor, 10))
	}
	return v.Elements(func(el *rdb.Element) error {
		s.item(el.Index, el.Data)
		return nil
	})
}

// appendWords joins words with spaces, quoting those that would blur where one ends.
func appendWords(dst []byte, words ...[]byte) []byte {
	for i, word := range words {
		if i > 0 {
			dst = append(dst, ' ')
		}
		if len(word) == 0 || bytes.ContainsAny(word, ` "`) {
			dst = strconv.AppendQuote(dst, string(word))
		} else {
			dst = append(dst, word...)
		}
	}
	return dst
}

func (s *splitter) stream(v *rdb.Value) error {
	info, err := v.Stream(func(e *rdb.StreamEntry) error {
		s.name, s.content = e.ID.Append(s.name[:0]), appendWords(s.content[:0], e.Fields...)
		s.yield(PartEntry, s.name, s.content)
		return nil
	})
	if err != nil {
		return err
	}
	s.yield(PartLastID, nil, info.LastID.Append(nil))
	for i := range info.Groups {
		s.group(&info.Groups[i])
	}
	if state := info.Idempotency; state.InUse() {
		s.yield(PartIdempotency, nil, fmt.Appendf(nil, "duration %d, size %d", state.Duration, state.MaxSize))
		for _, producer := range state.Producers {
			for _, record := range producer.Records {
				s.yield(PartProducerRecord, appendWords(nil, producer.Name, record.IdempotencyID), record.ID.Append(nil))
			}
		}
	}
	return nil
}

func (s *splitter) group(g *rdb.StreamGroup) {
	s.yield(PartGroup, g.Name, g.LastID.Append([]byte("last delivered ")))
	owners := make(map[rdb.StreamID][]byte, len(g.Pending))
	for _, consumer := range g.Consumers {
		s.yield(PartConsumer, appendWords(nil, g.Name, consumer.Name), nil)
		owner := appendWords([]byte("consumer "), consumer.Name)
		for _, id := range consumer.Pending {
			owners[id] = owner
		}
	}
	for place, id := range g.Released {
		owners[id] = fmt.Appendf(nil, "released as number %d", place+1)
	}
	for _, p := range g.Pending {
		s.name = p.ID.Append(append(appendWords(s.name[:0], g.Name), ' '))
		s.content = fmt.Appendf(s.content[:0], "%s, deliveries %d, last at %d", owners[p.ID], p.Deliveries, p.DeliveredAt)
		s.yield(PartPending, s.name, s.content)
	}
}

var moduleParts = [...]Part{
	module.PartValue: PartValue, module.PartMember: PartMember, module.PartPath: PartPath, module.PartSample: PartSample,
	module.PartLabel: PartLabel, module.PartRule: PartRule, module.PartSetting: PartSetting,
}

func (s *splitter) module(e *rdb.Entry) error {
	parts := module.Parts
	if e.Kind != rdb.KindKey {
		parts = module.StoredParts
	}
	return parts(&e.Value, func(part module.Part, name, content []byte) { s.yield(moduleParts[part], name, content) })
}

// isBookkeeping reports whether an entry holds no data, and so is not compared.
func isBookkeeping(e *rdb.Entry) bool { return e.Kind == rdb.KindAux || module.IsEmptySearchData(e) }
