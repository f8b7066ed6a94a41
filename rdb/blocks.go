package rdb

import (
	"errors"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/lzf"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

func (access) Blocks(v *Value, yield func(private.Block)) error {
	d := newDecoder(v)
	switch e := v.encoding; {
	case encodings[e].isPacked:
		if e == EncodingHashListpackTTL {
			d.skip(8)
		}
		yield(d.block(e))
	case e == EncodingListQuicklist || e == EncodingListQuicklistZiplist:
		for range d.times {
			isPacked, block := d.nodeIsPacked(e), d.block(e)
			if !isPacked {
				block.Items = 1
			}
			yield(block)
		}
	case e.Type() == TypeStream:
		for range d.times {
			d.skipString()
			yield(d.block(e))
		}
	case e == EncodingModule:
		d.moduleBlocks(yield)
	}
	return d.close()
}

func (d *decoder) moduleBlocks(yield func(private.Block)) {
	d.onString = func() { yield(private.Block{Size: d.block(EncodingModule).Size, Items: 1}) }
	d.skipValue(EncodingModule)
}

// block passes the next string, looking only at its start.
func (d *decoder) block(e Encoding) private.Block {
	var (
		head [packed.HeadSize]byte
		size uint64
	)
	switch first := d.byte(); {
	case first == stringLZF:
		stored := d.length()
		if size = d.length(); size > lzf.MaxPlainSize(stored) {
			d.fail(errors.New("a compressed string claims more than it can hold"))
		}
		start := min(stored, 2*packed.HeadSize)
		lzf.Head(head[:], d.take(start))
		d.skip(stored - start)
	case first >= stringInt8:
		d.pos--
		size = uint64(len(d.text(&d.dataRoom)))
	default:
		size = d.lengthFrom(first)
		d.skip(size - uint64(copy(head[:], d.take(min(size, packed.HeadSize)))))
	}
	return private.Block{Size: int64(size), Items: packed.DeclaredCount(encodings[e].container, &head)}
}
