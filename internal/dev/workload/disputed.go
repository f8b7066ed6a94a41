package workload

import (
	"strings"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// DisputedLength is the length of a text after which servers encode a listpack's
// back-length in two ways. Each crashes on reading the other's.
const DisputedLength = 16378

// Disputed returns commands that put such a text in each type's listpack. Send them with DoAll.
func Disputed(kind testserver.Kind) [][]string {
	text := strings.Repeat("d", DisputedLength)
	p := &population{kind: kind}
	p.add("XADD disputed:stream 1-1 before x value", text, "after", "y")
	p.add("XADD disputed:stream 2-1 before x value y after z")
	p.add("XADD disputed:consumed 1-1 value", text, "after", "y")
	p.add("XGROUP CREATE disputed:consumed g 0")
	p.add("XREADGROUP GROUP g ann STREAMS disputed:consumed >")
	p.add("CONFIG SET list-max-ziplist-size -5")
	p.add("CONFIG SET hash-max-ziplist-value 20000")
	p.add("CONFIG SET zset-max-ziplist-value 20000")
	p.add("RPUSH disputed:list before", text, "after")
	p.add("HSET disputed:hash a", text, "b", "after")
	p.add("ZADD disputed:zset 1", text, "2", "after")
	if kind.HasFieldTTLs() {
		p.add("HSET disputed:hash-ttl a", text, "b", "after")
		p.add("HPEXPIREAT disputed:hash-ttl " + future(0) + " FIELDS 1 a")
	}
	return p.commands
}
