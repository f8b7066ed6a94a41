package plan

import (
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/repair/joint"
	"github.com/rdbtool/rdbtool/internal/repair/rescue"
	"github.com/rdbtool/rdbtool/rewrite"
)

type shardJSON struct {
	Source string `json:"source"`
	// Spared is set if the flush did not hit it.
	Spared bool `json:"spared"`
	// File and Keys describe its result, if that was written.
	File string `json:"file,omitempty"`
	Keys *int64 `json:"keys,omitempty"`
}

// addShards puts the shards' own flushes in the place of those of their joint AOF.
func (p *Plan) addShards() {
	o := p.outcome
	p.Flushes, p.Output = []flushJSON{}, o.ShardsDir
	for _, shard := range o.Shards {
		described := shardJSON{Source: shard.Source.Path, Spared: shard.Spared}
		if shard.File != "" {
			described.File, described.Keys = fsys.Join(o.ShardsDir, shard.File), &shard.Written
		}
		p.Shards = append(p.Shards, described)
		for i, flush := range shard.Flushes {
			own := flushesJSON([]rewrite.Loss{{Flush: flush, Keys: shard.Keys, Undone: true}})[0]
			own.Shard = shard.Source.Path
			if i > 0 || o.Backup != nil {
				own.KeysDestroyed = nil
			}
			p.Flushes = append(p.Flushes, own)
		}
		if shard.Torn != nil && o.Applied == nil {
			p.Notes = append(p.Notes, fmt.Sprintf("%q ends in an unfinished command or transaction, which is left out, as a server leaves it out.", shard.Source.Path))
		}
	}
	for _, lost := range o.Overwritten {
		p.ObjectsLost += lost.Objects
	}
}

func (p *Plan) foundInShards() section {
	o, s := p.outcome, heading("Found in %s", display.Count(int64(len(p.Shards)), "shard"))
	addEach(&s, o.Shards, func(shard rescue.Shard) {
		for i, flush := range shard.Flushes {
			s.add(i == 0 && o.Backup == nil, "%q: %v destroyed %s. The rescue undoes it.", shard.Source.Path, flush, display.Count(shard.Keys, "key"))
			s.add(i > 0 || o.Backup != nil, "%q: %v. The rescue undoes it.", shard.Source.Path, flush)
		}
		s.add(shard.Spared, "%q was not flushed then, and stays as it is.", shard.Source.Path)
	})
	addEach(&s, o.Overwritten, func(lost joint.Overwritten) {
		s.add(true, "%.200q: %s LOST there, because the counter %v gave their IDs out twice.", lost.Glob(), display.Count(lost.Objects, "object"), lost.Counter)
	})
	return s
}

func (p *Plan) shardsSummary() []string {
	o := p.outcome
	lines := []string{fmt.Sprintf("Wrote %s to %q, and read them back: %v.", display.Count(o.Stream.Tally.Keys, "key"), o.ShardsDir, o.Stream.Header.Version)}
	for _, shard := range o.Shards {
		lines = append(lines, fmt.Sprintf("  %s: %s, for the node of %q", shard.File, display.Count(shard.Written, "key"), shard.Source.Path))
	}
	next := []string{"To fill an empty cluster:", "  rdbtool restore " + display.Path(o.ShardsDir) + " redis://HOST:PORT"}
	if o.Undo.OnlyRestored {
		next = []string{"It holds only the keys that come back. To add them to the running cluster:", next[1] + " --on-conflict skip"}
	}
	return slices.Concat(lines, o.Stream.Tally.Notes(), next)
}
