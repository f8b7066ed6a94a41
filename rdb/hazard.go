package rdb

import (
	"bytes"
	"regexp"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/lzf"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// smallestDisputed is the smallest listpack entry whose back-length has two forms.
const smallestDisputed = 1<<14 - 1

// reads reports whether the target can read listpacks with these forms of back-length.
func (t Target) reads(forms packed.BackLength) bool { return forms&^t.backLength() == 0 }

// backLengths returns the disputed forms in a value that is not a stream. It
// opens only the listpacks that are large enough to hold one.
func (v *Value) backLengths() (forms packed.BackLength, err error) {
	e := v.encoding
	hasListpacks := e == EncodingListQuicklist || encodings[e].isPacked && encodings[e].container == packed.Listpack
	if !hasListpacks || lzf.MaxPlainSize(uint64(v.Size())) < smallestDisputed {
		return 0, nil
	}
	if v.isOneSmallListpack() {
		return 0, nil
	}
	d := newDecoder(v)
	switch e {
	case EncodingListQuicklist:
		for range d.times {
			if d.nodeIsPacked(e) {
				forms |= d.listpackBackLengths()
			} else {
				d.skipString()
			}
		}
	case EncodingHashListpackTTL:
		d.skip(8)
		fallthrough
	default:
		forms = d.listpackBackLengths()
	}
	return forms, d.close()
}

func (d *decoder) listpackBackLengths() packed.BackLength {
	if startsShorter(d.buf[d.pos:], smallestDisputed) {
		d.skipString()
		return 0
	}
	d.items.Reset(packed.Listpack, d.text(&d.packRoom))
	for d.items.Next() {
	}
	d.closeContainer()
	return d.items.BackLengths
}

// isOneSmallListpack settles most values without a decoder.
func (v *Value) isOneSmallListpack() bool {
	data, isOne := v.data, isOneString[v.encoding]
	if v.encoding == EncodingListQuicklist {
		data, isOne = bytes.CutPrefix(data, []byte{1, nodePacked})
	}
	return isOne && startsShorter(data, smallestDisputed)
}

// startsShorter looks at the length of the string that data starts with. It reports false if it cannot tell.
func startsShorter(data []byte, than uint64) bool {
	ahead := cursor{buf: data}
	return ahead.stringHead().size < than && ahead.err == nil
}

// streamHazards decodes a stream to find its disputed forms of back-length,
// and whether its stored length is wrong.
func (v *Value) streamHazards() (forms packed.BackLength, miscounted bool, err error) {
	s := streamDecoder{decoder: newDecoder(v), encoding: v.encoding, yield: func(*StreamEntry) error { return nil }}
	info := s.read()
	return s.backLengths, info.Length != s.live, s.close()
}

var (
	luaComment    = regexp.MustCompile(`(?s)--\[\[.*?\]\]|--[^\n]*`)
	valkeyCall    = regexp.MustCompile(`(^|[^\w.])server\.(register_function|p?call)\b`)
	valkeyStandIn = regexp.MustCompile(`\blocal\s+server\s*=\s*redis\b`)
)

// usesValkeyAPI reports whether a function library calls Valkey's "server"
// object. Redis refuses a whole RDB that holds one which registers so.
func usesValkeyAPI(source *Value) bool {
	text, _ := source.AppendString(nil) // damage shows when the source is written or checked
	code := luaComment.ReplaceAll(text, nil)
	return valkeyCall.Match(code) && !valkeyStandIn.Match(code)
}

func (access) Hazards(e *Entry) (h private.Hazards, err error) {
	switch v := &e.Value; {
	case e.Kind == KindFunction:
		h.ValkeyAPI = usesValkeyAPI(v)
	case v.Type() == TypeStream:
		h.BackLengths, h.Miscounted, err = v.streamHazards()
	default:
		h.BackLengths, err = v.backLengths()
	}
	h.NeedsModule = len(e.Meta) > 0 && !forkmeta.Is(e.Meta) && !metaIsOptional(e.Meta)
	return h, err
}

// metaIsOptional reports whether a server may ignore all of a key's metadata.
func metaIsOptional(meta []byte) bool {
	const mayIgnore = 1
	c := cursor{buf: meta}
	for range c.times {
		if c.int32()&mayIgnore == 0 {
			return false
		}
		c.skipModuleItems()
	}
	return true
}
