package keyspace

import (
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/rdb"
)

// A memberChange gives a member a TTL, or takes it away. Copies of a key share the list of them, newest first.
type memberChange struct {
	member string
	expiry
	earlier *memberChange
}

func (r *record) changeMember(member []byte, to expiry) {
	var changed extras
	if r.extras != nil {
		changed = *r.extras
	}
	changed.members = &memberChange{string(member), to, changed.members}
	r.extras = &changed
}

func expireMember(c *call) error {
	at, err := parseInt(c.args[3])
	if err != nil {
		return err
	}
	r := c.db.find(c.args[1])
	if r == nil {
		return c.replyInt(0)
	}
	if t := r.value.kind(); t != rdb.TypeSet && t != rdb.TypeSortedSet && t != rdb.TypeHash {
		return errWrongType
	}
	if r.extras != nil && len(r.extras.meta) > 0 && !forkmeta.Is(r.extras.meta) {
		return Unsupported("the key has the metadata of a module")
	}
	r.changeMember(c.args[2], expiryAt(at, true))
	c.ks.hasMemberTTLs = true
	return c.replyInt(1)
}

// forgetMemberTTLs follows an SREM, ZREM or HDEL, which is how KeyDB logs that a member has expired.
func (c *call) forgetMemberTTLs() {
	if !c.ks.hasMemberTTLs {
		return
	}
	if r := c.db.find(c.args[1]); r != nil && r.extras.hasMemberTTLs() {
		for _, member := range c.args[2:] {
			r.changeMember(member, expiry{})
		}
	}
}

func (x *extras) hasMemberTTLs() bool { return x != nil && (x.members != nil || forkmeta.Is(x.meta)) }

// currentMeta returns the key's metadata with the changes to its members.
func (x *extras) currentMeta() []byte {
	if x.members == nil {
		return x.meta
	}
	meta, settled := forkmeta.Parse(x.meta), map[string]bool{}
	meta.KeyDB = true
	for change := x.members; change != nil; change = change.earlier {
		switch {
		case settled[change.member]:
		case change.expires():
			meta.Expiry[change.member] = change.expiresAt()
		default:
			delete(meta.Expiry, change.member)
		}
		settled[change.member] = true
	}
	return meta.Bytes()
}

// keepMemberTTLs gives a key that was merged from two versions the TTLs of the members that only the old one has.
func (r *record) keepMemberTTLs(old, newer *record) {
	if newer == nil || !old.extras.hasMemberTTLs() {
		return
	}
	for member, at := range forkmeta.Parse(old.extras.currentMeta()).Expiry {
		if written := membersOf(newer.value); written == nil || !written.seek([]byte(member)).found {
			r.changeMember([]byte(member), expiryAt(at, true))
		}
	}
}

func (e *write) meetsMemberTTLs(c *call) bool {
	return e.command.Name == "PEXPIREMEMBERAT" || c.ks.hasMemberTTLs && slices.ContainsFunc(e.keys, func(k writtenKey) bool {
		r := k.db.find(k.name)
		return r != nil && r.extras.hasMemberTTLs()
	})
}
