package module

import (
	"errors"
	"math"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/jsondoc"
	"github.com/rdbtool/rdbtool/rdb"
)

const jsonName = "ReJSON-RL"

// The versions of a JSON value.
const (
	jsonAsNodes   = 0 // RedisJSON 1
	jsonAsPreview = 2 // previews of RedisJSON 2.0
	jsonAsText    = 3 // RedisJSON 2.0 to 8.6, and valkey-json
	jsonAsCBOR    = 4 // RedisJSON 8.8
)

// Document is a value of RedisJSON or valkey-json.
type Document struct {
	// FromRedisJSON1 is set if that release stored it, and HasNarrowFloats if it has an array whose
	// elements the module rounds to less than 64 bits.
	FromRedisJSON1, HasNarrowFloats bool

	// It is text until a command needs the tree, which takes ten times the memory.
	text []byte
	root *jsondoc.Node
}

// NewDocument returns a document with a copy of root.
func NewDocument(root *jsondoc.Node) *Document { return &Document{text: root.Append(nil)} }

func decodeDocument(r *reader) Content {
	d := &Document{FromRedisJSON1: r.version == jsonAsNodes}
	switch r.version {
	case jsonAsNodes:
		d.text = appendStoredNode(nil, r, 0)
	case jsonAsPreview:
		d.text = r.text()
		if r.uint() != 0 {
			r.text()
			r.text()
		}
	case jsonAsText:
		d.text = r.text()
	case jsonAsCBOR:
		var err error
		d.text, d.HasNarrowFloats, err = jsondoc.FromCBOR(r.text())
		r.require(err == nil)
	}
	r.require(jsondoc.Check(d.text) == nil)
	return d
}

// appendStoredNode reads a node of version 0 as JSON text.
func appendStoredNode(dst []byte, r *reader, depth int) []byte {
	const null, text, float, integer, boolean, object, array, member = 1, 2, 4, 8, 16, 32, 64, 128
	switch kind := r.uint(); kind {
	case null:
		return append(dst, "null"...)
	case text:
		return jsondoc.AppendString(dst, r.text())
	case float:
		f := r.float()
		r.require(!math.IsNaN(f) && !math.IsInf(f, 0))
		return jsondoc.AppendFloat(dst, f, 64)
	case integer:
		return strconv.AppendInt(dst, int64(r.uint()), 10)
	case boolean:
		digit := string(r.text())
		r.require(digit == "0" || digit == "1")
		return strconv.AppendBool(dst, digit == "1")
	case object, array:
		brackets := "[]"
		if kind == object {
			brackets = "{}"
		}
		dst = append(dst, brackets[0])
		for i, n := 0, r.count(); i < n && r.require(depth < jsondoc.MaxDepth); i++ {
			if i > 0 {
				dst = append(dst, ',')
			}
			if kind == object && r.require(r.uint() == member) {
				dst = append(jsondoc.AppendString(dst, r.text()), ':')
			}
			dst = appendStoredNode(dst, r, depth+1)
		}
		return append(dst, brackets[1])
	}
	r.require(false)
	return dst
}

// Root returns the tree, through which the document can be changed.
func (d *Document) Root() (*jsondoc.Node, error) {
	if d.root == nil {
		root, err := jsondoc.Parse(d.text)
		if err != nil {
			return nil, err
		}
		d.root, d.text = root, nil
	}
	return d.root, nil
}

func (d *Document) json() []byte {
	if d.root != nil {
		return d.root.Append(nil)
	}
	return d.text
}

// View implements Content.
func (d *Document) View() View { return View{Title: "JSON", Document: d.json()} }

func (d *Document) parts(yield PartFunc) error {
	text := d.json()
	if root, err := jsondoc.Parse(text); err == nil {
		root.Leaves(func(path, value []byte) { yield(PartPath, path, value) })
	} else {
		yield(PartValue, nil, text)
	}
	return nil
}

// Encode writes the version that valkey-json and every RedisJSON since 2.0 load.
func (d *Document) Encode() (rdb.Value, error) {
	var w writer
	w.text(d.json())
	return rdb.NewModuleValue(jsonName, jsonAsText, w)
}

// Clone implements Editable.
func (d *Document) Clone() Editable {
	clone := *d
	clone.text, clone.root = d.json(), nil
	return &clone
}

// Size implements Editable.
func (d *Document) Size() int64 {
	if d.root == nil {
		return int64(len(d.text))
	}
	size, _ := d.root.Measure()
	return size
}

// Fit puts the value of a key in a version that the target's module loads, if it is in none. So far only JSON needs that.
func Fit(v *rdb.Value, target rdb.Target) error {
	t, version := lookUp(v)
	if t.Name != jsonName || loadsJSON(target, version) {
		return nil
	}
	content, err := Decode(v)
	if errors.Is(err, ErrOpaque) {
		return &rdb.UnsupportedError{What: "a JSON value that it does not load and rdbtool cannot convert", By: target.String()}
	} else if err != nil {
		return err
	}
	*v, err = content.(*Document).Encode()
	return err
}

func loadsJSON(target rdb.Target, version int) bool {
	switch version {
	case jsonAsCBOR:
		return release.Of(target).Has(release.JSONAsCBOR)
	case jsonAsPreview:
		return target.Fork() == rdb.Redis
	}
	return true
}
