package rdb

import (
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
)

// AdaptOptions says where entries are going.
type AdaptOptions struct {
	// Target is the server that will load them. With the zero Target they stay
	// in their own version, and every value is left as it is.
	Target Target
	// Commands is set if they will be written as commands. Their encoding then
	// does not matter, and there is no place for aux data or idle times.
	Commands bool
	// StripModules drops module values, module aux data and key metadata.
	StripModules bool
	// KeepModules says that the target has the modules. Without it a target is
	// a plain server, which has no module but vector sets.
	KeepModules bool
}

// Adapter fits entries to a target. It leaves alone what the target loads,
// re-encodes what it holds in another layout, and takes out and counts what it
// cannot hold. Loss is not an error until the end, so that all of it can be
// listed: see [Losses.Err]. Use one Adapter per goroutine.
type Adapter struct {
	options   AdaptOptions
	hasTarget bool
	builder   Builder
	losses    Losses
}

// NewAdapter returns an adapter with an empty tally.
func NewAdapter(options AdaptOptions) *Adapter {
	return &Adapter{options: options, hasTarget: options.Target != Target{}}
}

// Losses returns what was taken out so far.
func (a *Adapter) Losses() Losses { return a.losses }

// Adapt changes e to fit the target, and reports whether anything is left of
// it. A value that it re-encodes is lent until the next call.
func (a *Adapter) Adapt(e *Entry) (keep bool, err error) {
	switch {
	case e.Kind == KindAux:
		return a.keepAux(e), nil
	case e.Kind == KindFunction:
		return a.holds(FeatureFunctions, LossFunctions, e) &&
			(!usesValkeyAPI(&e.Value) || a.holds(featureValkeyAPI, LossValkeyFunctions, e)), nil
	case e.Value.encoding == EncodingModule:
		if keep, err := a.keepModuleData(e); !keep || e.Kind != KindKey {
			return keep, err
		}
	case e.Value.encoding == EncodingArray && !a.holds(FeatureArrays, LossArrays, e):
		return false, nil
	}
	if forkmeta.Is(e.Meta) {
		if err := a.adaptForkMeta(e); err != nil {
			return false, err
		}
	} else if len(e.Meta) > 0 && (a.options.StripModules || a.hasTarget && (!a.options.KeepModules || a.lacks(FeatureKeyMeta))) {
		a.losses.add(Loss{Kind: LossKeyMeta, Stripped: a.options.StripModules}, e)
		e.Meta = nil
	}
	if a.options.Commands && (e.HasIdle || e.HasFreq) {
		a.losses.Add(LossUsage, e)
	}
	if a.hasTarget && e.Value.encoding != EncodingString {
		err = a.adaptValue(e)
	}
	return err == nil, err
}

func (a *Adapter) lacks(f Feature) bool { return a.hasTarget && !a.options.Target.Has(f) }

// holds counts e as lost unless the target has the feature.
func (a *Adapter) holds(f Feature, otherwise LossKind, e *Entry) bool {
	if a.lacks(f) {
		a.losses.Add(otherwise, e)
	}
	return !a.lacks(f)
}

// fileAux lists the aux fields that describe the old file or the server that
// wrote it. A replica that believed the replication fields would resume from
// data that it does not have.
var fileAux = []string{
	"redis-ver", "valkey-ver", "redis-bits", "ctime", "used-mem", "aof-base", "aof-preamble",
	"repl-stream-db", "repl-id", "repl-offset", "slot-info", "cluster-asm-task",
	"repl-masters", "df-ver", "table-mem", "shard-count", "shard-id", "snapshot-id",
}

func (a *Adapter) keepAux(e *Entry) bool {
	switch name := string(e.Key); {
	case name == "repl-id":
		a.losses.Add(LossReplication, e)
		return false
	case (name == "search-index" || name == "search-synonyms") && (a.hasTarget || a.options.Commands):
		a.losses.add(Loss{Kind: LossSearchIndexes, Stripped: a.options.StripModules}, e)
		return false
	case name == "lua" && (a.options.Commands || a.options.Target.line.Has(release.ScriptEffectsOnly)):
		a.losses.Add(LossScripts, e)
		return false
	default:
		return !a.options.Commands && !slices.Contains(fileAux, name)
	}
}

func (a *Adapter) keepModuleData(e *Entry) (bool, error) {
	name, _, err := e.Value.Module()
	if err != nil {
		return false, err
	}
	kind, held := LossModuleValues, !a.hasTarget || a.options.KeepModules || a.options.Target.line.HasModule(name)
	if forkmeta.IsOwnType(name) {
		held = name == forkmeta.ScheduledScript && !a.hasTarget && !a.options.Commands
	}
	if e.Kind == KindModuleAux {
		kind, held = LossModuleAux, held && !a.options.Commands
	}
	if held && !a.options.StripModules {
		return true, nil
	}
	a.losses.add(Loss{Kind: kind, Module: name, Stripped: a.options.StripModules}, e)
	return false, nil
}

func (a *Adapter) adaptValue(e *Entry) error {
	v, target := &e.Value, a.options.Target
	if v.Type() == TypeStream {
		return a.adaptStream(e)
	}
	fits := target.Version().Holds(v.encoding)
	switch {
	case a.options.Commands && (fits || !v.encoding.HasFieldTTLs()):
		return nil
	case fits:
		forms, err := v.backLengths()
		if err != nil || target.reads(forms) {
			return err
		}
	}
	return a.rebuild(e, nil)
}

// rebuild puts a collection in a plain encoding, which has no listpacks. A hash also gets the given TTLs.
func (a *Adapter) rebuild(e *Entry, fieldTTLs map[string]int64) error {
	target := a.options.Target
	var lostTTL, cutTTL bool
	a.builder.Begin(e.Value.Type(), target)
	err := e.Value.Elements(func(el *Element) error {
		if at, timed := fieldTTLs[string(el.Field)]; timed {
			el.setExpiry(at, true)
		} else if !e.Value.encoding.HasFieldTTLs() {
			el.HasExpiry = false // the element still has that of the field before
		}
		switch {
		case !el.HasExpiry:
		case !target.Has(FeatureFieldTTLs):
			el.HasExpiry, lostTTL = false, true
		case target.fork == Redis && el.ExpiresAt > MaxRedisFieldExpiry:
			el.ExpiresAt, cutTTL = MaxRedisFieldExpiry, true
		}
		a.builder.Add(el)
		return a.builder.err
	})
	if err != nil {
		return err
	}
	if lostTTL {
		a.losses.Add(LossFieldTTLs, e)
	}
	if cutTTL {
		a.losses.Add(LossFarFieldTTLs, e)
	}
	e.Value, err = a.builder.Value()
	return err
}

// adaptForkMeta makes field TTLs of the member TTLs of a hash, and counts the rest of what KeyDB
// and Dragonfly keep beside a value as lost. Only an RDB for no other server keeps KeyDB's as they are.
func (a *Adapter) adaptForkMeta(e *Entry) error {
	meta := forkmeta.Parse(e.Meta)
	if meta.KeyDB && !a.hasTarget && !a.options.Commands {
		return nil
	}
	e.Meta = nil
	if meta.Flags != 0 {
		a.losses.Add(LossKeyFlags, e)
	}
	switch {
	case len(meta.Expiry) == 0:
	case e.Value.Type() == TypeHash && a.hasTarget:
		return a.rebuild(e, meta.Expiry)
	default:
		a.losses.Add(LossMemberTTLs, e)
	}
	return nil
}

// MemberTTLs returns the expiry time, in Unix milliseconds, of each member to which KeyDB or Dragonfly
// has given a TTL. The field TTLs of Dragonfly's hashes are not here, but in their elements.
func (e *Entry) MemberTTLs() map[string]int64 {
	if !forkmeta.Is(e.Meta) {
		return nil
	}
	return forkmeta.Parse(e.Meta).Expiry
}
