// Package reuse finds IDs that were given out twice because their counter was lost and started again,
// and plans new IDs for the older objects. It knows names and numbers, and nothing of any library.
package reuse

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Counter is a string, or a field of a hash, that may give out IDs.
type Counter struct {
	Key, Field string
	InHash     bool
}

// A Restart is a counter that was lost at Old, and has since counted from zero to New.
type Restart struct {
	Counter
	Old, New int64
}

// Twice returns the highest ID that both runs of the counter gave out.
func (r Restart) Twice() int64 { return min(r.Old, r.New) }

// A Suspect is a counter that names objects: each is called Prefix, an ID, and perhaps more.
type Suspect struct {
	Restart
	Prefix string
	// Hash is empty if the objects are keys. Otherwise they are its fields, and Prefix starts with [FieldName] of it.
	Hash string
}

// FieldName appends the name that a field of a hash has as an object.
func FieldName(dst, hash, field []byte) []byte {
	return append(append(append(dst, hash...), 0), field...)
}

// A Number is one that stands in a name, from Start up to End.
type Number struct {
	Start, End int
	Value      int64
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

// IsWordByte reports whether b is a letter or a digit, and so no separator.
func IsWordByte(b byte) bool { return isDigit(b) || b|0x20 >= 'a' && b|0x20 <= 'z' }

// uuid matches a UUID at the start of a text. Its digits are no number.
var uuid = regexp.MustCompile(`^(?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})`)

const uuidLength, longestNumber = 36, 18

// Numbers yields the numbers of a name that can be IDs: those that end a word such as "17" or "job17".
func Numbers(name []byte) iter.Seq[Number] {
	return func(yield func(Number) bool) {
		for i := 0; i < len(name); i++ {
			if len(name)-i >= uuidLength && name[i+8] == '-' && name[i+13] == '-' && uuid.Match(name[i:]) {
				i += uuidLength - 1
				continue
			}
			for i < len(name) && IsWordByte(name[i]) && !isDigit(name[i]) {
				i++
			}
			n := Number{Start: i}
			for ; i < len(name) && isDigit(name[i]); i++ {
				n.Value = 10*n.Value + int64(name[i]-'0')
			}
			for n.End = i; i < len(name) && IsWordByte(name[i]); {
				i++
			}
			if n.End == i && n.End > n.Start && n.End-n.Start <= longestNumber && !yield(n) {
				return
			}
		}
	}
}

// ParseID reads a text that is one number and nothing else.
func ParseID(text []byte) (id int64, ok bool) {
	for n := range Numbers(text[:min(len(text), longestNumber+1)]) {
		return n.Value, n.Start == 0 && n.End == len(text)
	}
	return 0, false
}

// appendID writes an ID in the place of another, with the same zeros in front if that had some.
func appendID(dst, old []byte, id int64) []byte {
	text := strconv.FormatInt(id, 10)
	for i := len(text); old[0] == '0' && i < len(old); i++ {
		dst = append(dst, '0')
	}
	return append(dst, text...)
}

// deepestNamespace bounds the work that one long name makes.
const deepestNamespace = 16

// namespaces returns the starts of a name that end in a separator, the longest first, and then "".
func namespaces(name string) []string {
	all := []string{""}
	for i := 0; i < len(name) && len(all) <= deepestNamespace; i++ {
		if !IsWordByte(name[i]) {
			all = append(all, name[:i+1])
		}
	}
	slices.Reverse(all)
	return all
}

// neighbours files things under each namespace of their names. It keeps only the first few of a
// namespace: where there are many, a name says nothing about which one is meant.
type neighbours[T any] map[string][]T

func (n neighbours[T]) add(name string, thing T) {
	const most = 32
	for _, space := range namespaces(name) {
		if len(n[space]) < most {
			n[space] = append(n[space], thing)
		}
	}
}

// belongsToObject reports whether a counter lies in one of the objects of a prefix, as a job's count of attempts does.
func (c Counter) belongsToObject(prefix string) bool {
	return len(c.Key) > len(prefix) && c.Key[:len(prefix)] == prefix && isDigit(c.Key[len(prefix)])
}

// IsNumbered reports whether a counter is one of many, such as the views of one page.
func (c Counter) IsNumbered() bool {
	for range Numbers(FieldName(nil, []byte(c.Key), []byte(c.Field))) {
		return true
	}
	return false
}

// isBeside reports whether the objects of a prefix lie in the counter's own namespace.
func (c Counter) isBeside(prefix string) bool { return isWithin(prefix, c.namespace()) }

// namespace returns the narrowest that holds the counter.
func (c Counter) namespace() string { return namespaces(c.Key)[0] }

func isWithin(prefix, space string) bool { return space != "" && strings.HasPrefix(prefix, space) }
