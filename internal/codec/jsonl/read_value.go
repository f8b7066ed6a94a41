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
func (p *parser) value(lx *lexer) rdb.Value {
	t := p.line.valueType
	if t == rdb.TypeModule || p.line.Kind == rdb.KindModuleAux {
		return readModule(lx)
	}
	p.builder.Begin(t, p.target)
	el := &p.element
	switch t {
	case rdb.TypeString:
		p.addText(lx)
		if p.line.Kind == rdb.KindFunction && !bytes.HasPrefix(el.Data, []byte("#!")) {
			lx.failf("a function library starts with a line such as #!lua name=mylib")
		}
	case rdb.TypeList, rdb.TypeSet:
		for range lx.items {
			p.addText(lx)
		}
	case rdb.TypeHash:
		lx.members(&el.Field, func() bool {
			el.Field = lx.decodeBase64(el.Field, 0)
			p.addText(lx)
			return true
		})
	case rdb.TypeSortedSet:
		p.sortedSet(lx)
	case rdb.TypeArray:
		p.array(lx)
	default:
		return p.stream(lx)
	}
	v, err := p.builder.Value()
	if err != nil {
		lx.fail(err)
	}
	return v
}

func (p *parser) addText(lx *lexer) {
	p.element.Data = lx.text(p.element.Data[:0])
	p.add()
}

// add gives the builder the element that was read. A survey keeps no value, and needs only the builder's refusal of an empty one.
func (p *parser) add() {
	if !p.surveys || !p.line.hasElement {
		p.line.hasElement = true
		p.builder.Add(&p.element)
	}
}

func (p *parser) sortedSet(lx *lexer) {
	el := &p.element
	if lx.peek() == '{' {
		lx.members(&el.Data, func() bool {
			el.Data, el.Score = lx.decodeBase64(el.Data, 0), lx.score()
			p.add()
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
		p.add()
	}
}

func (p *parser) array(lx *lexer) {
	p.need(rdb.FeatureArrays)
	el := &p.element
	lx.fields(&arrayShape, func(name string) {
		if name == "cursor" {
			p.builder.SetArrayCursor(lx.uint(name, math.MaxUint64))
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
			p.line.disordered = p.line.disordered || el.Index < next
			next = el.Index + 1
			p.add()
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
func (p *parser) finish() error {
	l := &p.line
	if l.Kind == rdb.KindFunction {
		p.need(rdb.FeatureFunctions)
	}
	if len(l.expiries) > 0 {
		p.need(rdb.FeatureFieldTTLs)
	}
	if len(l.Meta) > 0 && !forkmeta.Valid(l.Meta) {
		p.need(rdb.FeatureKeyMeta)
		if !validMeta(l.Meta) {
			return errors.New(`"meta" is not as dump wrote it`)
		}
	}
	if p.needs != nil {
		for _, at := range l.expiries {
			p.needs.farExpiry = p.needs.farExpiry || at > rdb.MaxRedisFieldExpiry
		}
	}
	if p.surveys {
		return nil
	}
	t := l.Value.Type()
	// All that can be wrong with a collection that was just built is a repeat.
	repeats := l.disordered || (t == rdb.TypeSet || t == rdb.TypeSortedSet || t == rdb.TypeHash) && l.Value.Check() != nil
	if repeats || len(l.expiries) > 0 {
		return p.rebuild(repeats)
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
func (p *parser) rebuild(repeats bool) error {
	l, b := &p.line, &p.rebuilder
	t := l.Value.Type()
	b.Begin(t, p.target)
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
