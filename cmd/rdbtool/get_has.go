package main

import (
	"fmt"

	"github.com/rdbtool/rdbtool/internal/base/keyname"
	"github.com/rdbtool/rdbtool/internal/inspect/get"
	"github.com/rdbtool/rdbtool/rdb"
)

// answerHas says for each database whether the key has the item of --has, and fails if none has.
func (g *getter) answerHas(entries []rdb.Entry, now int64) error {
	var lines []byte
	verdict := errReported
	for i := range entries {
		e := &entries[i]
		answer, canTell, err := get.Has(e, keyname.Meanings(*g.has), now)
		switch {
		case err != nil:
			return err
		case !canTell: // Exit 1 would pass for a no.
			return usagef("--has can test a set, a hash, or a Bloom or cuckoo filter of RedisBloom; %q in database %d is none of those", e.Key, e.DB)
		case answer.Has:
			verdict = nil
		}
		if len(entries) > 1 {
			lines = fmt.Appendf(lines, "db %d: ", e.DB)
		}
		lines = fmt.Appendln(lines, answer)
	}
	if _, err := g.stdout.Write(lines); err != nil && !isClosedPipe(err) {
		return err
	}
	return verdict
}
