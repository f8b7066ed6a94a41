package selection

import (
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// Shown returns a sink for commands that show data. It passes on to next the
// selected keys, without what has expired if skipExpired is set. Function
// libraries and module records pass only if there is no selection.
func (s *Selection) Shown(now int64, skipExpired bool, next pipeline.Sink) pipeline.Sink {
	all := s.IsZero()
	if all && !skipExpired {
		return next
	}
	return pipeline.Filter(func(*pipeline.Turn) pipeline.Step {
		var fields FieldEditor
		return func(e *rdb.Entry) (bool, error) {
			if e.Kind != rdb.KindKey {
				return all, nil
			}
			if picked, err := s.Picks(e, now); !picked || !skipExpired {
				return picked, err
			}
			if e.Expired(now) {
				return false, nil
			}
			left, _, err := fields.Edit(e, func(expiresAt int64) (int64, FieldFate) {
				if expiresAt < now {
					return 0, FieldGone
				}
				return expiresAt, FieldTimed
			})
			return left, err
		}
	}, next)
}

// FieldFate is what becomes of a hash field that has an expiry time.
type FieldFate uint8

// The fates.
const (
	FieldTimed FieldFate = iota
	FieldPersists
	FieldGone
)

// A FieldEditor changes the expiry times of hash fields. Use one per goroutine.
type FieldEditor struct{ builder rdb.Builder }

// Edit asks edit about each expiry time of a field in e. It reports whether any
// field is left, and how many are gone. A changed value is lent until the next call.
func (f *FieldEditor) Edit(e *rdb.Entry, edit func(expiresAt int64) (int64, FieldFate)) (left bool, gone int64, err error) {
	if forkmeta.Is(e.Meta) && !e.Value.Encoding().HasFieldTTLs() {
		return f.editMembers(e, edit)
	}
	if !e.Value.Encoding().HasFieldTTLs() {
		return true, 0, nil
	}
	return f.edit(e, edit)
}

func (f *FieldEditor) edit(e *rdb.Entry, edit func(int64) (int64, FieldFate)) (left bool, gone int64, err error) {
	changes := false
	err = e.Value.Elements(func(el *rdb.Element) error {
		if el.HasExpiry {
			expiresAt, fate := edit(el.ExpiresAt)
			changes = changes || fate != FieldTimed || expiresAt != el.ExpiresAt
		}
		return nil
	})
	if err != nil || !changes {
		return true, 0, err
	}
	fork, latest := rdb.Redis, int64(rdb.MaxRedisFieldExpiry)
	if e.Value.Encoding() == rdb.EncodingHashTTLValkey {
		fork, latest = rdb.Valkey, 1<<63-1
	}
	target, _ := rdb.OldestTarget(rdb.Version{Fork: fork}, rdb.FeatureFieldTTLs)
	f.builder.Begin(rdb.TypeHash, target)
	err = e.Value.Elements(func(el *rdb.Element) error {
		if el.HasExpiry {
			expiresAt, fate := edit(el.ExpiresAt)
			if fate == FieldGone {
				gone++
				return nil
			}
			el.ExpiresAt, el.HasExpiry = min(max(expiresAt, 1), latest), fate == FieldTimed
		}
		left = true
		f.builder.Add(el)
		return nil
	})
	if err == nil && left {
		e.Value, err = f.builder.Value()
	}
	return left, gone, err
}

// editMembers is Edit for the TTLs that KeyDB and Dragonfly keep beside a value.
func (f *FieldEditor) editMembers(e *rdb.Entry, edit func(int64) (int64, FieldFate)) (left bool, gone int64, err error) {
	t := e.Value.Type()
	if t != rdb.TypeSet && t != rdb.TypeSortedSet && t != rdb.TypeHash {
		return true, 0, nil
	}
	meta, expired := forkmeta.Parse(e.Meta), map[string]bool{}
	for member, at := range meta.Expiry {
		var fate FieldFate
		if meta.Expiry[member], fate = edit(at); fate != FieldTimed {
			delete(meta.Expiry, member)
		}
		if fate == FieldGone {
			expired[member] = true
		}
	}
	e.Meta = meta.Bytes()
	if len(expired) == 0 {
		return true, 0, nil
	}
	f.builder.Begin(t, rdb.Targets()[0])
	err = e.Value.Elements(func(el *rdb.Element) error {
		if t == rdb.TypeHash && expired[string(el.Field)] || t != rdb.TypeHash && expired[string(el.Data)] {
			gone++
			return nil
		}
		left = true
		f.builder.Add(el)
		return nil
	})
	if err == nil && left {
		e.Value, err = f.builder.Value()
	}
	return left, gone, err
}
