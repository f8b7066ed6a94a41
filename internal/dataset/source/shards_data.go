package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

func (s *Source) loadShards(ctx context.Context, options rewrite.Options) (*Data, error) {
	cuts, err := s.CutEach(ctx, options)
	if err != nil {
		return nil, err
	}
	parts := make([]*Data, len(s.Shards))
	for i, shard := range s.Shards {
		if parts[i], err = shard.Load(ctx, cuts[i]); err != nil {
			return nil, InShard(shard, err)
		}
	}
	return s.joined(parts), nil
}

// joined returns the entries of all shards, one after the other, with the newest of their versions and times.
func (s *Source) joined(parts []*Data) *Data {
	newest := slices.MaxFunc(parts, func(a, b *Data) int { return cmp.Compare(release.Of(a.Target), release.Of(b.Target)) })
	d := &Data{Source: s, Header: newest.Header, Target: newest.Target, parts: parts}
	for _, part := range parts {
		if part.WrittenAt().After(d.Header.WrittenAt) {
			d.Header.WrittenAt = part.WrittenAt()
		}
	}
	version := d.Header.Version
	if d.Header.Fork == rdb.Dragonfly { // whose version does not hold its encodings
		version = d.Target.Version()
	}
	d.start = func(ctx context.Context) (rdb.Source, error) {
		return &shardEntries{ctx: ctx, version: version, parts: parts, shared: map[[sha256.Size]byte]int{}}, nil
	}
	return d
}

// Each returns the data of each shard, or else the data alone.
func (d *Data) Each() []*Data {
	if d.parts == nil {
		return []*Data{d}
	}
	for _, part := range d.parts {
		part.Now = d.Now
	}
	return d.parts
}

// Map returns the data with what change makes of each shard.
func (d *Data) Map(change func(*Data) (*Data, error)) (_ *Data, err error) {
	if d.parts == nil {
		return change(d)
	}
	parts := slices.Clone(d.Each())
	for i := range parts {
		if parts[i], err = change(parts[i]); err != nil {
			return nil, err
		}
	}
	changed := d.joined(parts)
	changed.Now = d.Now
	return changed, nil
}

// shardEntries reads one shard after the other. Each has a copy of the functions and module data, which it gives once.
type shardEntries struct {
	ctx     context.Context
	version rdb.Version
	parts   []*Data

	index   int
	entries rdb.Source
	// shared has the first shard of each record that is no key.
	shared map[[sha256.Size]byte]int
}

func (s *shardEntries) Version() rdb.Version { return s.version }

func (s *shardEntries) ReadBatch(b *rdb.Batch) (err error) {
	for s.index < len(s.parts) {
		if s.entries == nil {
			s.entries, err = s.parts[s.index].start(s.ctx)
		}
		if err == nil {
			err = s.entries.ReadBatch(b)
		}
		if err == nil {
			err = s.dropCopies(b)
		}
		switch {
		case errors.Is(err, io.EOF):
			s.index, s.entries, err = s.index+1, nil, nil
		case err != nil:
			b.Reset()
			return s.parts[s.index].blame(err)
		case len(b.Entries) > 0:
			return nil
		}
	}
	b.Reset()
	return io.EOF
}

func (s *shardEntries) dropCopies(b *rdb.Batch) (err error) {
	b.Entries = slices.DeleteFunc(b.Entries, func(e rdb.Entry) bool {
		if e.Kind == rdb.KindKey || e.Kind == rdb.KindAux || err != nil {
			return e.Kind == rdb.KindAux && s.index > 0
		}
		var id [sha256.Size]byte
		id, err = contentOf(&e)
		if _, seen := s.shared[id]; !seen {
			s.shared[id] = s.index
		}
		return s.shared[id] != s.index
	})
	return err
}

func contentOf(e *rdb.Entry) ([sha256.Size]byte, error) {
	if e.Kind == rdb.KindFunction { // One shard may have compressed it, and another not.
		code, err := e.Value.AppendString(nil)
		return sha256.Sum256(code), err
	}
	sum := sha256.New()
	_, err := e.Value.WriteTo(sum)
	return [sha256.Size]byte(sum.Sum(nil)), err
}
