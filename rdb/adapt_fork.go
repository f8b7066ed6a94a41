package rdb

import "github.com/rdbtool/rdbtool/internal/codec/forkmeta"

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
