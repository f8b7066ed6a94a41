package keyspace

import "github.com/rdbtool/rdbtool/rdb"

// A value is flat if it is one short run of bytes, and so can lie in the block of its key.

// flatBytes is the most that a flat value takes. Each command on it copies that much twice.
const flatBytes = packedBytes

// form says what a block holds after the name.
type form uint8

const (
	// formOpen: the key has a record, and only that counts.
	formOpen form = iota
	formVacant
	formEncoded
	formString
	formList
	formSet
	formHash
	formZset
	formLargeZset
)

// emptyForm returns the form of a new value, which is formOpen for a type that is never flat.
func emptyForm(kind rdb.Type) form {
	switch kind {
	case rdb.TypeString:
		return formString
	case rdb.TypeList:
		return formList
	case rdb.TypeSet:
		return formSet
	case rdb.TypeHash:
		return formHash
	case rdb.TypeSortedSet:
		return formZset
	}
	return formOpen
}

// flattenRecord is flatten for a value that is all there is to its record, besides the expiry.
func flattenRecord(r *record) (form, *[]byte) {
	if r.extras != nil {
		return formOpen, nil
	}
	return flatten(r.value)
}

// shells makes records around flat values, and uses the same memory each time. The zero value is ready.
type shells struct {
	encoded *shell[encoded]
	str     *shell[str]
	list    *shell[list]
	set     *shell[set]
	hash    *shell[hash]
	zset    *shell[zset]
}

// shell has a record and its value in one allocation, and so mostly in one cache line.
type shell[V any] struct {
	record
	header V
}

func refill[V any, T interface {
	*V
	object
}](kept **shell[V], header V, e expiry) *record {
	if *kept == nil {
		*kept = new(shell[V])
	}
	s := *kept
	s.header, s.record = header, record{value: T(&s.header), expiry: e}
	return &s.record
}

// around returns a record whose value borrows data. It lasts until the next call.
func (s *shells) around(f form, data []byte, e expiry) *record {
	switch f {
	case formEncoded:
		return refill(&s.encoded, encoded{data}, e)
	case formString:
		return refill(&s.str, str{data}, e)
	case formList:
		return refill(&s.list, list{packed: listBlock{data}}, e)
	case formSet:
		return refill(&s.set, set{members{packed: data}}, e)
	case formHash:
		return refill(&s.hash, hash{members{packed: data}}, e)
	default:
		return refill(&s.zset, zset{scores: members{packed: data}, large: f == formLargeZset}, e)
	}
}
