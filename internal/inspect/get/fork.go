package get

import "github.com/rdbtool/rdbtool/internal/codec/forkmeta"

func (p *printer) forkMeta(meta forkmeta.Meta) {
	if meta.Flags != 0 {
		p.row("flags", "%d, memcached %d", meta.Flags, meta.MemcachedFlags)
	}
	for _, member := range meta.Members() {
		p.row("member", "%q %s %s", member, p.tense(meta.Expiry[member]), moment(meta.Expiry[member]))
	}
}
