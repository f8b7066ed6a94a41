package rdb

import "fmt"

// ModuleItem is one of the things that a module saved. What they mean is the module's business.
type ModuleItem struct {
	// IsText says which of the other fields is set.
	IsText bool
	// IsFloat32 and IsFloat64 say that Bits is not an integer.
	IsFloat32, IsFloat64 bool
	// Text is lent until the callback returns.
	Text []byte
	// Bits holds an integer in two's complement, or the IEEE 754 bits of a float.
	Bits uint64
}

// ModuleItems calls yield for each item of module data, and returns the first
// error, be it yield's or the value's.
func (v *Value) ModuleItems(yield func(ModuleItem) error) error {
	if v.Type() != TypeModule {
		return v.wrongType("module data")
	}
	d := newDecoder(v)
	d.length()
	for tag := d.length(); tag != moduleEnd; tag = d.length() {
		var item ModuleItem
		switch tag {
		case moduleSigned, moduleUnsigned:
			item.Bits = d.length()
		case moduleFloat32:
			item.IsFloat32, item.Bits = true, uint64(uint32(d.int32()))
		case moduleFloat64:
			item.IsFloat64, item.Bits = true, uint64(d.int64())
		case moduleString:
			item.IsText, item.Text = true, d.text(&d.dataRoom)
		default:
			d.fail(fmt.Errorf("unknown tag %d in module data", tag))
		}
		if d.err != nil {
			break
		}
		if err := yield(item); err != nil {
			d.stop(err)
			break
		}
	}
	return d.close()
}
