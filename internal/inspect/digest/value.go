package digest

import (
	"bytes"
	"crypto/sha1"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/codec/score"
	"github.com/rdbtool/rdbtool/rdb"
)

// typeSums holds the hash of the servers' number for each type.
var typeSums = [...]*Sum{
	rdb.TypeString: numberSum(0), rdb.TypeList: numberSum(1), rdb.TypeSet: numberSum(2), rdb.TypeSortedSet: numberSum(3),
	rdb.TypeHash: numberSum(4), rdb.TypeModule: numberSum(5), rdb.TypeStream: numberSum(6), rdb.TypeArray: numberSum(7),
}

func (w *worker) value(v *rdb.Value) error {
	if v.Type() == rdb.TypeModule {
		if name, _, _ := v.Module(); name == forkmeta.ScheduledScript { // damage shows below
			return w.scheduledScript(v)
		}
	}
	w.key.mixSum(typeSums[v.Type()])
	switch v.Type() {
	case rdb.TypeString:
		return w.string(v)
	case rdb.TypeList:
		return v.Elements(w.item)
	case rdb.TypeSet:
		return v.Elements(w.member)
	case rdb.TypeSortedSet:
		return w.sortedSet(v)
	case rdb.TypeHash:
		return v.Elements(w.field)
	case rdb.TypeStream:
		_, err := v.Stream(w.streamEntry)
		return err
	case rdb.TypeArray:
		return w.array(v)
	default:
		return w.module(v)
	}
}

func (w *worker) string(v *rdb.Value) error {
	const worthStreaming = 64 << 10
	if v.Size() < worthStreaming {
		return v.Elements(w.item)
	}
	sum := sha1.New()
	err := v.WriteText(sum)
	w.key.mixSum((*Sum)(sum.Sum(nil)))
	return err
}

func (w *worker) item(el *rdb.Element) error {
	w.key.mix(el.Data)
	return nil
}

func (w *worker) member(el *rdb.Element) error {
	w.key.xor(el.Data)
	return nil
}

func pair(first, second []byte) (s Sum) {
	s.mix(first)
	s.mix(second)
	return s
}

// fieldSums remembers how some names start a sum, since hashes of one kind have the same fields.
type fieldSums [1 << 12]struct {
	isSet bool
	size  uint8
	name  [42]byte
	sum   Sum
}

func (f *fieldSums) start(name []byte) (s Sum) {
	known := &f[xxh3.Hash(name)%uint64(len(f))]
	if known.isSet && bytes.Equal(known.name[:known.size], name) {
		return known.sum
	}
	s.mix(name)
	if len(name) <= len(known.name) {
		known.isSet, known.size, known.sum = true, uint8(copy(known.name[:], name)), s
	}
	return s
}

func (w *worker) field(el *rdb.Element) error {
	s := w.fields.start(el.Field)
	s.mix(el.Data)
	if el.HasExpiry && w.options.Fork == rdb.Redis {
		s.xor([]byte("!!hexpire!!"))
	}
	w.key.xor(s[:])
	return nil
}

// sortedSet follows a server with default settings, which packs a small set as
// it loads it, and in doing so turns a score of -0 into 0.
func (w *worker) sortedSet(v *rdb.Value) error {
	const mostPacked, longestPacked = 128, 64
	var (
		ifPacked       Sum
		count, longest int
	)
	err := v.Elements(func(el *rdb.Element) error {
		count, longest = count+1, max(longest, len(el.Data))
		w.room = score.Append(w.room[:0], el.Score)
		s := pair(el.Data, w.room)
		w.key.xor(s[:])
		if el.Score == 0 && math.Signbit(el.Score) {
			zero := pair(el.Data, []byte("0"))
			ifPacked.xor(s[:])
			ifPacked.xor(zero[:])
		}
		return nil
	})
	plain := v.Encoding() == rdb.EncodingSortedSet || v.Encoding() == rdb.EncodingSortedSetText
	if plain && count <= mostPacked && longest <= longestPacked {
		w.key.xorSum(&ifPacked)
	}
	return err
}

func (w *worker) streamEntry(e *rdb.StreamEntry) error {
	w.room = strconv.AppendUint(append(strconv.AppendUint(w.room[:0], e.ID.Ms, 10), '.'), e.ID.Seq, 10)
	w.key.mix(w.room)
	for _, text := range e.Fields {
		w.key.mix(text)
	}
	return nil
}

var gapSum Sum = sha1.Sum([]byte("(null)"))

func (w *worker) array(v *rdb.Value) error {
	var count, end uint64
	ascending := true
	err := v.Elements(func(el *rdb.Element) error {
		ascending = ascending && el.Index >= end
		count, end = count+1, max(end, el.Index+1)
		return nil
	})
	if err != nil {
		return err
	}
	if gaps := end - min(count, end); gaps > w.options.MaxGaps || w.gaps.Add(gaps) > w.options.MaxGaps {
		return &rdb.UnsupportedError{By: "the digest", What: fmt.Sprintf(
			"arrays with more than %d unused indexes, each of which it must hash: leave the key out with --exclude, or raise --max-array-gaps",
			w.options.MaxGaps)}
	}
	var next uint64
	add := func(el *rdb.Element) error {
		for ; next < el.Index; next++ {
			w.key.mixSum(&gapSum)
		}
		next++
		return w.item(el)
	}
	if ascending {
		return v.Elements(add)
	}
	return inOrder(v, add)
}

// inOrder sorts an array that no server wrote. As on loading, the last of two items at one index counts.
func inOrder(v *rdb.Value, yield func(*rdb.Element) error) error {
	items := map[uint64][]byte{}
	err := v.Elements(func(el *rdb.Element) error {
		items[el.Index] = bytes.Clone(el.Data)
		return nil
	})
	for _, index := range slices.Sorted(maps.Keys(items)) {
		if err == nil {
			err = yield(&rdb.Element{Index: index, Data: items[index]})
		}
	}
	return err
}

func (w *worker) module(v *rdb.Value) error {
	var all Sum
	err := module.ErrOpaque
	if digest := module.TypeOf(v).Digest; digest != nil {
		err = digest(v, func(sequence ...[]byte) {
			var s Sum
			for _, text := range sequence {
				s.mix(text)
			}
			all.xor(s[:])
		})
	}
	w.key.xor(all[:])
	if !errors.Is(err, module.ErrOpaque) {
		return err
	}
	name, _, err := v.Module()
	if err != nil {
		return err
	}
	return &rdb.UnsupportedError{By: "the digest", What: "a value of the module type " + name +
		", which only its module can hash: leave the key out with --exclude, or compare with diff"}
}

// scheduledScript follows KeyDB. The first item is the value as it is stored.
func (w *worker) scheduledScript(v *rdb.Value) error {
	const keyDBType = 7
	w.key.mixSum(numberSum(keyDBType))
	items := 0
	return v.ModuleItems(func(item rdb.ModuleItem) error {
		if items++; items > 1 {
			w.key.mix(item.Text)
		}
		return nil
	})
}
