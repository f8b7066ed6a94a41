package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/rdb"
)

var (
	memberShape = shape{"a member of a zset", 2, []string{"member", "score"}}
	arrayShape  = shape{"an array", 1, []string{"items", "cursor"}}
	itemShape   = shape{"an item of an array", 2, []string{"index", "value"}}
	moduleShape = shape{"module data", 1, []string{"data", "module", "version"}}
)

// value reads what stands under "value", as the line's type says.
func (r *Reader) value(lx *lexer) rdb.Value {
	t, _ := rdb.ParseType(r.line.typeName) // a function is a string
	if t == rdb.TypeModule || r.line.Kind == rdb.KindModuleAux {
		return readModule(lx)
	}
	r.builder.Begin(t, r.target)
	el := &r.element
	switch t {
	case rdb.TypeString:
		r.addText(lx)
		if r.line.Kind == rdb.KindFunction && !bytes.HasPrefix(el.Data, []byte("#!")) {
			lx.failf("a function library starts with a line such as #!lua name=mylib")
		}
	case rdb.TypeList, rdb.TypeSet:
		for range lx.items {
			r.addText(lx)
		}
	case rdb.TypeHash:
		lx.members(&el.Field, func() bool {
			el.Field = lx.decodeBase64(el.Field, 0)
			r.addText(lx)
			return true
		})
	case rdb.TypeSortedSet:
		r.sortedSet(lx)
	case rdb.TypeArray:
		r.array(lx)
	default:
		return r.stream(lx)
	}
	v, err := r.builder.Value()
	if err != nil {
		lx.fail(err)
	}
	return v
}

func (r *Reader) addText(lx *lexer) {
	r.element.Data = lx.text(r.element.Data[:0])
	r.builder.Add(&r.element)
}

func (r *Reader) sortedSet(lx *lexer) {
	el := &r.element
	if lx.peek() == '{' {
		lx.members(&el.Data, func() bool {
			el.Data, el.Score = lx.decodeBase64(el.Data, 0), lx.score()
			r.builder.Add(el)
			return true
		})
		return
	}
	for range lx.items {
		lx.fields(&memberShape, func(name string) {
			if name == "member" {
				el.Data = lx.text(el.Data[:0])
			} else {
				el.Score = lx.score()
			}
		})
		r.builder.Add(el)
	}
}

func (r *Reader) array(lx *lexer) {
	r.need(rdb.FeatureArrays)
	el := &r.element
	lx.fields(&arrayShape, func(name string) {
		if name == "cursor" {
			r.builder.SetArrayCursor(lx.uint(name, math.MaxUint64))
			return
		}
		var next uint64
		for range lx.items {
			lx.fields(&itemShape, func(name string) {
				if name == "index" {
					el.Index = lx.uint(name, math.MaxUint64-1)
				} else {
					el.Data = lx.text(el.Data[:0])
				}
			})
			r.line.disordered = r.line.disordered || el.Index < next
			next = el.Index + 1
			r.builder.Add(el)
		}
	})
}

// readModule takes the module's name and version from the data, which starts with them.
func readModule(lx *lexer) rdb.Value {
	var data []byte
	lx.fields(&moduleShape, func(name string) {
		if name == "data" {
			data = lx.text(nil)
		} else {
			lx.number()
		}
	})
	v, err := rdb.NewValue(rdb.EncodingModule, data)
	if err == nil {
		err = v.Check()
	}
	if err != nil {
		lx.failf("the module data is not as dump wrote it: %s", err.Error())
	}
	return v
}

// finish does what needs the whole line.
func (r *Reader) finish() error {
	l := &r.line
	if l.Kind == rdb.KindFunction {
		r.need(rdb.FeatureFunctions)
	}
	if len(l.expiries) > 0 {
		r.need(rdb.FeatureFieldTTLs)
	}
	if len(l.Meta) > 0 && !forkmeta.Valid(l.Meta) {
		r.need(rdb.FeatureKeyMeta)
		if !validMeta(l.Meta) {
			return errors.New(`"meta" is not as dump wrote it`)
		}
	}
	if r.needs != nil {
		for _, at := range l.expiries {
			r.needs.farExpiry = r.needs.farExpiry || at > rdb.MaxRedisFieldExpiry
		}
		return nil
	}
	t := l.Value.Type()
	// All that can be wrong with a collection that was just built is a repeat.
	repeats := l.disordered || (t == rdb.TypeSet || t == rdb.TypeSortedSet || t == rdb.TypeHash) && l.Value.Check() != nil
	if repeats || len(l.expiries) > 0 {
		return r.rebuild(repeats)
	}
	return nil
}

func validMeta(meta []byte) bool {
	target, _ := rdb.OldestTarget(rdb.Targets()[0].Version(), rdb.FeatureKeyMeta)
	payload, err := rdb.AppendDump(nil, &rdb.Entry{Meta: meta, Value: rdb.StringValue(nil)}, target.Version())
	if err != nil {
		return false
	}
	e, _, err := rdb.ParseDump(payload)
	return err == nil && bytes.Equal(e.Meta, meta)
}

// rebuild gives fields their expiry times and drops exact repeats. A repeat that
// contradicts the first is an error, since either might be the one meant.
func (r *Reader) rebuild(repeats bool) error {
	l, b := &r.line, &r.rebuilder
	t := l.Value.Type()
	b.Begin(t, r.target)
	seen := map[string]string{}
	err := l.Value.Elements(func(el *rdb.Element) error {
		if repeats {
			name, content := identify(t, el)
			if earlier, ok := seen[name]; ok && earlier != content {
				return fmt.Errorf("the %v holds %s twice, as %s and as %s", t, quote([]byte(name)), quote([]byte(earlier)), quote([]byte(content)))
			} else if ok {
				return nil
			}
			seen[name] = content
		}
		el.ExpiresAt, el.HasExpiry = l.expiries[string(el.Field)]
		el.HasExpiry = el.HasExpiry && el.ExpiresAt != -1
		delete(l.expiries, string(el.Field))
		b.Add(el)
		return nil
	})
	if err != nil {
		return err
	}
	if len(l.expiries) > 0 {
		stray := slices.Min(slices.Collect(maps.Keys(l.expiries)))
		return fmt.Errorf(`"field_expires_at_ms" names %s, which is not a field of the hash`, quote([]byte(stray)))
	}
	if t == rdb.TypeArray {
		cursor, hasCursor, err := l.Value.ArrayCursor()
		if err != nil {
			return err
		} else if hasCursor {
			b.SetArrayCursor(cursor)
		}
	}
	l.Value, err = b.Value()
	return err
}

// identify splits an element into what may not repeat and the rest.
func identify(t rdb.Type, el *rdb.Element) (name, content string) {
	switch t {
	case rdb.TypeHash:
		return string(el.Field), string(el.Data)
	case rdb.TypeSortedSet:
		return string(el.Data), fmt.Sprint(el.Score)
	case rdb.TypeArray:
		return fmt.Sprint("index ", el.Index), string(el.Data)
	}
	return string(el.Data), ""
}
