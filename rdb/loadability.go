package rdb

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// Loadability works out which targets load an RDB as it is, and can then
// read all of it. A target is a plain server, with no module but vector sets.
// The zero value is ready; use one per goroutine, and merge them.
type Loadability struct {
	versions []Version
	traits   Traits

	encodings           [256]witness
	longForm, shortForm witness
	miscounted, meta    witness
	modules             []string
	valkeyLibrary       witness
	hasFunctions        bool
}

// witness is the earliest key that shows something.
type witness struct {
	seen   bool
	offset int64
	key    []byte
}

func (w *witness) note(offset int64, key []byte) {
	if !w.seen || offset < w.offset {
		*w = witness{true, offset, bytes.Clone(key)}
	}
}

func (w *witness) merge(other *witness) {
	if other.seen {
		w.note(other.offset, other.key)
	}
}

// ObserveFile takes in what a [Reader] knows once it has reached the end.
func (l *Loadability) ObserveFile(v Version, traits Traits) {
	l.versions = append(l.versions, v)
	l.mergeTraits(traits)
}

func (l *Loadability) mergeTraits(traits Traits) {
	l.traits.SlotInfo = l.traits.SlotInfo || traits.SlotInfo
	l.traits.SlotImport = l.traits.SlotImport || traits.SlotImport
	l.traits.EnterpriseLRU = l.traits.EnterpriseLRU || traits.EnterpriseLRU
	l.traits.DraftFunctions = l.traits.DraftFunctions || traits.DraftFunctions
}

// Observe takes in one entry. It fails only on damage.
func (l *Loadability) Observe(e *Entry) (err error) {
	v := &e.Value
	if len(e.Meta) > 0 && !metaIsOptional(e.Meta) {
		l.meta.note(e.Offset, e.Key)
	}
	var forms packed.BackLength
	switch {
	case e.Kind == KindFunction:
		if l.hasFunctions = true; usesValkeyAPI(v) {
			l.valkeyLibrary.note(e.Offset, libraryName(v))
		}
		return nil
	case v.encoding == EncodingString:
		return nil
	case v.encoding == EncodingModule:
		name, _, err := v.Module()
		l.addModule(name)
		return err
	case v.Type() == TypeStream:
		var miscounted bool
		if forms, miscounted, err = v.streamHazards(); miscounted {
			l.miscounted.note(e.Offset, e.Key)
		}
	default:
		forms, err = v.backLengths()
	}
	l.encodings[v.encoding].note(e.Offset, e.Key)
	if forms&packed.LongBackLength != 0 {
		l.longForm.note(e.Offset, e.Key)
	}
	if forms&packed.ShortBackLength != 0 {
		l.shortForm.note(e.Offset, e.Key)
	}
	return err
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

func (l *Loadability) addModule(name string) {
	if at, found := slices.BinarySearch(l.modules, name); !found {
		l.modules = slices.Insert(l.modules, at, name)
	}
}

// Merge takes in all that another has observed.
func (l *Loadability) Merge(other *Loadability) {
	l.versions = append(l.versions, other.versions...)
	l.mergeTraits(other.traits)
	for i := range l.encodings {
		l.encodings[i].merge(&other.encodings[i])
	}
	l.longForm.merge(&other.longForm)
	l.shortForm.merge(&other.shortForm)
	l.miscounted.merge(&other.miscounted)
	l.meta.merge(&other.meta)
	l.valkeyLibrary.merge(&other.valkeyLibrary)
	for _, name := range other.modules {
		l.addModule(name)
	}
	l.hasFunctions = l.hasFunctions || other.hasFunctions
}

// Refusal says why t would not load the RDB, or would crash on it later.
// It returns "" if there is no such reason.
func (l *Loadability) Refusal(t Target) string {
	for _, v := range l.versions {
		if !t.Loads(v) {
			return fmt.Sprintf("it does not read format %v", v)
		}
	}
	for e := range l.encodings {
		if w, encoding := &l.encodings[e], Encoding(e); w.seen && !t.Version().Holds(encoding) {
			return fmt.Sprintf("it does not know encoding %d, of the %v %s", encoding.recordByte(), encoding.Type(), quoteKey(w.key))
		}
	}
	foreign := &l.shortForm
	if t.Has(featureShortBackLength) {
		foreign = &l.longForm
	}
	switch missing := slices.DeleteFunc(slices.Clone(l.modules), t.hasModule); {
	case l.traits.EnterpriseLRU:
		return "the file has an opcode that only Redis Enterprise knows"
	case l.traits.SlotImport:
		return "the file records an unfinished slot import, on which a server outside that cluster crashes"
	case l.traits.SlotInfo && !t.Has(featureSlotInfo):
		return "it does not know the slot hints of a cluster node"
	case l.hasFunctions && !t.Has(FeatureFunctions):
		return "it has no functions"
	case l.valkeyLibrary.seen && !t.Has(featureValkeyAPI):
		return "the function library " + quoteKey(l.valkeyLibrary.key) + " calls Valkey's server API"
	case l.traits.DraftFunctions && t.line.Has(release.NoDraftFunctions):
		return "the file has functions from a release candidate of Redis 7.0"
	case len(missing) > 0:
		return "it needs a module for " + strings.Join(missing, ", ")
	case l.meta.seen:
		return "it needs a module for the metadata of key " + quoteKey(l.meta.key)
	case l.miscounted.seen && t.Has(featureStreamLengthCheck):
		return "it refuses the stream " + quoteKey(l.miscounted.key) + ", whose stored length is not its number of entries"
	case foreign.seen:
		return "it would crash on reading key " + quoteKey(foreign.key) + ", whose listpack has a back-length in another server's form"
	}
	return ""
}
