// Package loadability works out which targets load an RDB as it is, and can then read all of it.
// A target is a plain server, with no module but vector sets.
package loadability

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/funclib"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Survey collects what decides it. The zero value is ready; use one per goroutine, and merge them.
type Survey struct {
	versions  []rdb.Version
	traits    rdb.Traits
	encodings [256]witness
	facts     [facts]witness
	modules   []string
}

// What an entry can show.
const (
	longForm = iota // of a back-length
	shortForm
	miscounted
	needsModule
	function
	valkeyAPI
	memberTTLs
	facts
)

var records = private.Take[private.Records[rdb.Entry, rdb.Version]]()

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

func (w *witness) String() string { return rdb.Example{Name: w.key}.String() }

func (w *witness) merge(other *witness) {
	if other.seen {
		w.note(other.offset, other.key)
	}
}

// ObserveFile takes in what a reader knows once it has reached the end. Call it on the survey that the others are merged into.
func (l *Survey) ObserveFile(v rdb.Version, traits rdb.Traits) {
	if !slices.Contains(l.versions, v) {
		l.versions = append(l.versions, v)
	}
	l.traits = traits
}

// Observe takes in one entry. It fails only on damage.
func (l *Survey) Observe(e *rdb.Entry) error {
	encoding := e.Value.Encoding()
	if encoding == rdb.EncodingString && e.Kind != rdb.KindFunction && len(e.Meta) == 0 {
		return nil
	}
	h, err := records.Hazards(e)
	for fact, shows := range [facts]bool{
		longForm: h.BackLengths&packed.LongBackLength != 0, shortForm: h.BackLengths&packed.ShortBackLength != 0,
		miscounted: h.Miscounted, needsModule: h.NeedsModule, function: e.Kind == rdb.KindFunction, memberTTLs: forkmeta.Is(e.Meta),
	} {
		if shows {
			l.facts[fact].note(e.Offset, e.Key)
		}
	}
	switch {
	case h.ValkeyAPI:
		source, _ := e.Value.AppendString(nil) // a damaged source has no name to show
		l.facts[valkeyAPI].note(e.Offset, funclib.Name(source))
	case encoding == rdb.EncodingModule:
		name, _, err := e.Value.Module()
		l.addModule(name)
		return err
	default:
		l.encodings[encoding].note(e.Offset, e.Key)
	}
	return err
}

func (l *Survey) addModule(name string) {
	if at, found := slices.BinarySearch(l.modules, name); !found {
		l.modules = slices.Insert(l.modules, at, name)
	}
}

// Merge takes in all that another has observed.
func (l *Survey) Merge(other *Survey) {
	for i := range l.encodings {
		l.encodings[i].merge(&other.encodings[i])
	}
	for i := range l.facts {
		l.facts[i].merge(&other.facts[i])
	}
	for _, name := range other.modules {
		l.addModule(name)
	}
}

// Refusal says why t would not load the RDB, or would crash on it later.
// It returns "" if there is no such reason.
func (l *Survey) Refusal(t rdb.Target) string {
	for _, v := range l.versions {
		if !t.Loads(v) {
			return fmt.Sprintf("it does not read format %v", v)
		}
	}
	if l.traits.OnlyFor != "" {
		return "the file has records that only " + l.traits.OnlyFor + " knows"
	}
	if l.traits.Compression != "" && !release.Of(t).Has(release.CompressedRDB) {
		return "it does not read an RDB that is compressed whole"
	}
	for e := range l.encodings {
		if w, encoding := &l.encodings[e], rdb.Encoding(e); w.seen && !t.Version().Holds(encoding) {
			return fmt.Sprintf("it does not know encoding %d, of the %v %s", uint8(encoding)&0x7f, encoding.Type(), w)
		}
	}
	line, foreign := release.Of(t), &l.facts[shortForm]
	if line.Has(release.ShortBackLength) {
		foreign = &l.facts[longForm]
	}
	switch missing := slices.DeleteFunc(slices.Clone(l.modules), line.HasModule); {
	case l.facts[memberTTLs].seen:
		return "it would ignore KeyDB's member TTLs, such as those of key " + l.facts[memberTTLs].String()
	case l.traits.EnterpriseLRU:
		return "the file has an opcode that only Redis Enterprise knows"
	case l.traits.SlotImport:
		return "the file records an unfinished slot import, on which a server outside that cluster crashes"
	case l.traits.SlotInfo && !line.Has(release.SlotInfo):
		return "it does not know the slot hints of a cluster node"
	case l.facts[function].seen && !line.Has(release.Functions):
		return "it has no functions"
	case l.facts[valkeyAPI].seen && !line.Has(release.ValkeyAPI):
		return "the function library " + l.facts[valkeyAPI].String() + " calls Valkey's server API"
	case l.traits.DraftFunctions && line.Has(release.NoDraftFunctions):
		return "the file has functions from a release candidate of Redis 7.0"
	case len(missing) > 0:
		return "it needs a module for " + strings.Join(missing, ", ")
	case l.facts[needsModule].seen:
		return "it needs a module for the metadata of key " + l.facts[needsModule].String()
	case l.facts[miscounted].seen && line.Has(release.StreamLengthCheck):
		return "it refuses the stream " + l.facts[miscounted].String() + ", whose stored length is not its number of entries"
	case foreign.seen:
		return "it would crash on reading key " + foreign.String() + ", whose listpack has a back-length in another server's form"
	}
	return ""
}
