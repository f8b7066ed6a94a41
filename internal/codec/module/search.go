package module

import (
	"fmt"
	"strings"

	"github.com/rdbtool/rdbtool/rdb"
)

// RediSearch keeps the definitions of its indexes, and its spelling dictionaries, as aux data.
const (
	indexesName      = "ft_index0"
	dictionariesName = "scdtype00"

	oldestIndexes, newestIndexes = 17, 27
)

// Index is the definition of a search index.
type Index struct {
	Name []byte
	// On is "HASH" or "JSON".
	On       string
	Prefixes [][]byte
	// Filter is an expression that keys must pass, or nil.
	Filter  []byte
	Fields  []IndexField
	Aliases [][]byte
}

// IndexField is a field of an index's schema.
type IndexField struct {
	// Path is where a key holds the field, if that is not Name.
	Name, Path []byte
	// Definition has the type and options in the words of FT.CREATE, such as "TEXT WEIGHT 2 SORTABLE".
	Definition string
}

// IsSearchData reports whether an entry holds the indexes or the dictionaries of RediSearch.
func IsSearchData(e *rdb.Entry) bool {
	r, _ := auxReader(e)
	return r != nil
}

// IsEmptySearchData reports whether an entry is the aux data that RediSearch writes when it has no index or dictionary.
func IsEmptySearchData(e *rdb.Entry) bool {
	r, name := auxReader(e)
	switch {
	case name == indexesName && r.version >= oldestIndexes && r.version <= newestIndexes:
	case name == dictionariesName && r.version <= 1:
	default:
		return false
	}
	return r.done() || r.uint() == 0 && r.done()
}

// auxReader returns a reader of search data, past the item that says whether it comes before the keys.
func auxReader(e *rdb.Entry) (_ *reader, name string) {
	if e.Kind != rdb.KindModuleAux {
		return nil, ""
	}
	name, version, err := e.Value.Module()
	if err != nil || name != indexesName && name != dictionariesName {
		return nil, ""
	}
	r, err := newReader(&e.Value, version)
	r.require(err == nil)
	r.uint()
	return r, name
}

// Indexes returns the search indexes that an entry defines, if any. It returns ErrOpaque if they cannot be read.
func Indexes(e *rdb.Entry) (indexes []Index, err error) {
	r, name := auxReader(e)
	if name != indexesName {
		return nil, nil
	}
	r.require(r.version >= oldestIndexes && r.version <= newestIndexes)
	for range r.count() {
		indexes = append(indexes, decodeIndex(r))
	}
	if !r.done() {
		return nil, ErrOpaque
	}
	return indexes, nil
}

func decodeIndex(r *reader) Index {
	const hasStopWords, hasSynonyms = 0x8, 0x100
	index := Index{Name: r.cString()}
	flags := r.uint()
	for range r.count() {
		index.Fields = append(index.Fields, decodeIndexField(r))
	}
	index.On, index.Prefixes, index.Filter = string(r.cString()), cStrings(r), optionalCString(r)
	r.require(index.On == "HASH" || index.On == "JSON")
	for range 3 { // the fields with the language, score and payload
		optionalCString(r)
	}
	r.float() // the default score and language
	r.uint()
	r.uintSince(24, 0)
	if flags&hasStopWords != 0 {
		for range r.count() {
			r.text()
		}
	}
	if flags&hasSynonyms != 0 {
		for range r.count() {
			r.cString()
			cStrings(r)
		}
	}
	r.uint() // the timeout of a temporary index
	index.Aliases = cStrings(r)
	return index
}

func cStrings(r *reader) (all [][]byte) {
	for range r.count() {
		all = append(all, r.cString())
	}
	return all
}

func optionalCString(r *reader) []byte {
	if r.uint() == 0 {
		return nil
	}
	return r.cString()
}

// The words for each bit of a field's kinds and options.
var (
	fieldKinds   = []string{"TEXT", "NUMERIC", "GEO", "TAG", "VECTOR", "GEOSHAPE"}
	fieldOptions = []string{"SORTABLE", "NOSTEM", "NOINDEX", "PHONETIC", "", "UNF", "WITHSUFFIXTRIE", "", "INDEXEMPTY", "INDEXMISSING"}
)

func appendFlagWords(dst []string, flags uint64, words []string) []string {
	for bit, word := range words {
		if flags>>bit&1 != 0 && word != "" {
			dst = append(dst, word)
		}
	}
	return dst
}

func decodeIndexField(r *reader) IndexField {
	const text, tag, vector, shape, dynamic = 1, 8, 16, 32, 0x10
	field := IndexField{Name: r.cString()}
	if r.version >= 18 {
		field.Path = optionalCString(r)
	}
	kinds, options := r.uint(), r.uint()
	r.uint() // its place among the sortable fields
	words := appendFlagWords(nil, kinds, fieldKinds)
	stores := func(kind uint64) bool { return kinds&kind != 0 || options&dynamic != 0 }
	if stores(text) {
		r.uint()
		if weight := r.float(); weight != 1 && kinds&text != 0 {
			words = append(words, fmt.Sprint("WEIGHT ", weight))
		}
	}
	if stores(tag) {
		flags, separator := r.uint(), string(r.text())
		if separator != "," && separator != "\x00" && kinds&tag != 0 {
			words = append(words, fmt.Sprintf("SEPARATOR %q", separator))
		}
		words = appendFlagWords(words, flags, []string{"CASESENSITIVE"})
	}
	if kinds&vector != 0 {
		words = append(words, decodeVectorOptions(r)...)
	}
	if stores(shape) && r.version >= 23 {
		if system := word(r.uint(), "FLAT", "SPHERICAL"); kinds&shape != 0 {
			words = append(words, system)
		}
	}
	field.Definition = strings.Join(appendFlagWords(words, options, fieldOptions), " ")
	return field
}

// word returns the word that a stored number stands for, or the number if it is a new one.
func word(number uint64, words ...string) string {
	if number < uint64(len(words)) {
		return words[number]
	}
	return fmt.Sprint(number)
}

func decodeVectorOptions(outer *reader) []string {
	const hnsw, tiered, vamana = 1, 2, 3
	// The options are numbers up to the next string, so those that are not known can be passed over.
	r := &reader{version: outer.version}
	for len(outer.items) > 0 && !outer.items[0].IsText {
		r.items, outer.items = append(r.items, outer.items[0]), outer.items[1:]
	}
	r.uintSince(20, 0) // the bytes of a vector
	algorithm := r.uint()
	if algorithm == tiered {
		algorithm = r.uint()
		r.uint() // a threshold
	}
	words := []string{
		word(algorithm, "FLAT", "HNSW", "", "SVS-VAMANA"), "TYPE", word(r.uint(), "FLOAT32", "FLOAT64", "BFLOAT16", "FLOAT16", "INT8", "UINT8"),
		"DIM", word(r.uint()), "DISTANCE_METRIC", word(r.uint(), "L2", "IP", "COSINE"),
	}
	r.uintSince(21, 0)
	if algorithm == hnsw {
		if r.version <= 24 {
			r.uint() // the initial capacity
		}
		words = append(words, "M", word(r.uint()), "EF_CONSTRUCTION", word(r.uint()), "EF_RUNTIME", word(r.uint()))
	}
	if !r.require(algorithm <= vamana && algorithm != tiered) {
		return nil
	}
	return words
}
