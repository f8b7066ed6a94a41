package rdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// The tags of the items that make up module data.
const (
	moduleEnd = iota
	moduleSigned
	moduleUnsigned
	moduleFloat32
	moduleFloat64
	moduleString
)

// moduleAlphabet has the letters of a module type's name, each stored in 6 bits.
const moduleAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

var errModuleDraft = errors.New("a module value from a release candidate of Redis 4.0, which only its module can read past")

// Module returns the name and encoding version of the module type that wrote
// a value of TypeModule, such as "vectorset" or "ReJSON-RL".
func (v *Value) Module() (name string, version int, err error) {
	if v.Type() != TypeModule {
		return "", 0, v.wrongType("module data")
	}
	d := newDecoder(v)
	id := d.length()
	var letters [9]byte
	for i := range letters {
		letters[i] = moduleAlphabet[id>>(58-6*i)&63]
	}
	return string(letters[:]), int(id & 1023), d.close()
}

func (c *cursor) skipModuleItems() {
	for {
		switch tag := c.length(); tag {
		case moduleEnd:
			return
		case moduleSigned, moduleUnsigned:
			c.length()
		case moduleFloat32:
			c.skip(4)
		case moduleFloat64:
			c.skip(8)
		case moduleString:
			c.skipString()
		default:
			c.fail(fmt.Errorf("unknown tag %d in module data", tag))
		}
	}
}

// keyMeta reads the metadata of a key, and returns it as it is stored.
func (c *cursor) keyMeta() []byte {
	return c.capture(func() {
		for range c.times {
			c.skip(4)
			c.skipModuleItems()
		}
	})
}

// capture returns a copy of the bytes that read passes.
func (c *cursor) capture(read func()) (passed []byte) {
	c.passTo(read, func(p []byte) error {
		if len(passed)+len(p) > MaxString {
			return errTooLongToKeep
		}
		passed = append(passed, p...)
		return nil
	})
	return passed
}

// passTo gives keep the bytes that read passes.
func (c *cursor) passTo(read func(), keep func([]byte) error) {
	c.flushTee()
	outer := c.tee
	c.tee = func(p []byte) error {
		if err := keep(p); err != nil || outer == nil {
			return err
		}
		return outer(p)
	}
	read()
	c.flushTee()
	if c.err == nil {
		c.tee = outer
	}
}

var errTooLongToKeep = fault.Limitf("a filter, sketch or the metadata of a key is above the limit of %d MiB", MaxString>>20)

var moduleCompressors = sync.Pool{New: func() any { return new(textCompressor) }}

// NewModuleValue returns the value that a module type, such as "ReJSON-RL", saves as these items.
// It is the reverse of [Value.Module] and [Value.ModuleItems].
func NewModuleValue(name string, version int, items []ModuleItem) (Value, error) {
	if len(name) != 9 || strings.Trim(name, moduleAlphabet) != "" || version < 0 || version > 1023 {
		return Value{}, fmt.Errorf("rdb: %q, version %d, is not the name of a module type", name, version)
	}
	id := uint64(version)
	for i := range len(name) {
		id |= uint64(strings.IndexByte(moduleAlphabet, name[i])) << (58 - 6*i)
	}
	compressor := moduleCompressors.Get().(*textCompressor)
	data := appendLength(nil, id)
	for _, item := range items {
		switch {
		case item.IsText:
			data = compressor.append(append(data, moduleString), item.Text)
		case item.IsFloat32:
			data = binary.LittleEndian.AppendUint32(append(data, moduleFloat32), uint32(item.Bits))
		case item.IsFloat64:
			data = binary.LittleEndian.AppendUint64(append(data, moduleFloat64), item.Bits)
		default:
			data = appendLength(append(data, moduleUnsigned), item.Bits)
		}
	}
	if cap(compressor.room) <= largestWindow {
		moduleCompressors.Put(compressor)
	}
	return Value{data: append(data, moduleEnd), encoding: EncodingModule, compressed: true}, nil
}
