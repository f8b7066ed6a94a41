package memory

import (
	"errors"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/rdb"
)

// expiryHeader is what Redis puts before a packed hash with field TTLs.
const expiryHeader = 32

// blockSum adds up the blocks of a value, which a server allocates as they are.
type blockSum struct {
	count, stored, allocated, items int64
	uncounted                       bool
}

var values = private.Take[private.Values[rdb.Value]]()

func (s *blockSum) add(b private.Block) {
	s.count++
	s.stored += b.Size
	s.allocated += alloc(b.Size)
	s.items += b.Items
	s.uncounted = s.uncounted || b.Items < 0
}

func (m *Estimator) sumBlocks(v *rdb.Value) error {
	m.blocks = blockSum{}
	return values.Blocks(v, m.onBlock)
}

func (m *Estimator) packedSize(v *rdb.Value, itemsPerElement int64, encoding Encoding) (Size, error) {
	err := m.sumBlocks(v)
	size := Size{Bytes: m.blocks.allocated, Length: m.blocks.items / itemsPerElement, Encoding: encoding}
	if encoding == ListpackEx {
		size.Bytes += expiryHeader
	}
	if err == nil && m.blocks.uncounted {
		size.Length, err = v.Len()
	}
	return size, err
}

func (m *Estimator) quicklistSize(v *rdb.Value) (Size, error) {
	size, err := m.packedSize(v, 1, Quicklist)
	return m.list(size.Length), err
}

// list sizes a list whose nodes are in m.blocks.
func (m *Estimator) list(length int64) Size {
	const header = 40
	nodes := &m.blocks
	if m.bareLists && nodes.count == 1 && nodes.stored <= largestListNode {
		return Size{nodes.allocated, length, Listpack}
	}
	return Size{header + nodes.count*m.listNode + nodes.allocated, length, Quicklist}
}

func (m *Estimator) streamSize(v *rdb.Value) (Size, error) {
	// These include each one's share of the radix tree that finds it.
	const node, group, consumer, producer, record = 40, 184, 72, 160, 96
	if err := m.sumBlocks(v); err != nil {
		return Size{}, err
	}
	info, err := v.Stream(nil)
	if err != nil {
		return Size{}, err
	}
	bytes := m.streamHeader + m.blocks.count*node + m.blocks.allocated
	for _, g := range info.Groups {
		bytes += group + int64(len(g.Name)) + int64(len(g.Pending))*m.pendingEntry
		for i, p := range g.Pending {
			if i == 0 || p.ID.Ms != g.Pending[i-1].ID.Ms {
				bytes += m.pendingBranch
			}
		}
		for _, c := range g.Consumers {
			bytes += consumer + 2*text(int64(len(c.Name)))
		}
	}
	if info.Idempotency != nil {
		for _, p := range info.Idempotency.Producers {
			bytes += producer + int64(len(p.Records))*record
		}
	}
	return Size{bytes, int64(info.Length), Stream}, nil
}

// moduleSize counts what the module stored, since only the module knows what it makes of that.
func (m *Estimator) moduleSize(v *rdb.Value) (Size, error) {
	const header = 16
	if model := module.TypeOf(v).Memory; model != nil {
		if size, err := model(v, module.Heap{Block: alloc, String: text}); !errors.Is(err, module.ErrOpaque) {
			return Size{Bytes: size, Encoding: Module}, err
		}
	}
	err := m.sumBlocks(v)
	return Size{Bytes: header + max(m.blocks.allocated, v.Size()), Encoding: Module}, err
}
