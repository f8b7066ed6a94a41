package rdb

import "github.com/rdbtool/rdbtool/internal/codec/packed"

// Type is the kind of data that a key holds.
type Type uint8

// The types.
const (
	TypeString Type = iota
	TypeList
	TypeSet
	TypeSortedSet
	TypeHash
	TypeStream
	TypeArray
	TypeModule
)

var typeNames = [...]string{"string", "list", "set", "zset", "hash", "stream", "array", "module"}

// String returns the name that the TYPE command gives, or "module".
func (t Type) String() string { return typeNames[t] }

// ParseType is the inverse of [Type.String].
func ParseType(name string) (Type, bool) {
	for t, known := range typeNames {
		if name == known {
			return Type(t), true
		}
	}
	return 0, false
}

// Encoding is the layout of a value in an RDB. Its number is the byte that
// starts the record, except for EncodingHashTTLValkey: the forks gave 22 two meanings.
type Encoding uint8

// The encodings. Drafts were written only by release candidates.
const (
	EncodingString               Encoding = 0
	EncodingList                 Encoding = 1
	EncodingSet                  Encoding = 2
	EncodingSortedSetText        Encoding = 3
	EncodingHash                 Encoding = 4
	EncodingSortedSet            Encoding = 5
	EncodingModule               Encoding = 7
	EncodingHashZipmap           Encoding = 9
	EncodingListZiplist          Encoding = 10
	EncodingSetIntset            Encoding = 11
	EncodingSortedSetZiplist     Encoding = 12
	EncodingHashZiplist          Encoding = 13
	EncodingListQuicklistZiplist Encoding = 14
	EncodingStream1              Encoding = 15
	EncodingHashListpack         Encoding = 16
	EncodingSortedSetListpack    Encoding = 17
	EncodingListQuicklist        Encoding = 18
	EncodingStream2              Encoding = 19
	EncodingSetListpack          Encoding = 20
	EncodingStream3              Encoding = 21
	EncodingHashTTLDraft         Encoding = 22
	EncodingHashListpackTTLDraft Encoding = 23
	EncodingHashTTL              Encoding = 24
	EncodingHashListpackTTL      Encoding = 25
	EncodingStream4              Encoding = 26
	EncodingStream5              Encoding = 27
	EncodingArray                Encoding = 28
	EncodingHashTTLValkey        Encoding = 0x80 | 22

	encodingModuleDraft Encoding = 6
)

type encodingInfo struct {
	name      string
	typ       Type
	since     uint8 // the first RDB version with it
	isPacked  bool  // the whole value is one container
	container packed.Format
	fieldTTLs bool
}

var encodings = [256]encodingInfo{
	EncodingString:               {name: "string", typ: TypeString, since: 1},
	EncodingList:                 {name: "linkedlist", typ: TypeList, since: 1},
	EncodingSet:                  {name: "hashtable", typ: TypeSet, since: 1},
	EncodingSortedSetText:        {name: "skiplist", typ: TypeSortedSet, since: 1},
	EncodingHash:                 {name: "hashtable", typ: TypeHash, since: 1},
	EncodingSortedSet:            {name: "skiplist", typ: TypeSortedSet, since: 8},
	EncodingModule:               {name: "module", typ: TypeModule, since: 8},
	EncodingHashZipmap:           {name: "zipmap", typ: TypeHash, since: 2, isPacked: true, container: packed.Zipmap},
	EncodingListZiplist:          {name: "ziplist", typ: TypeList, since: 2, isPacked: true, container: packed.Ziplist},
	EncodingSetIntset:            {name: "intset", typ: TypeSet, since: 2, isPacked: true, container: packed.Intset},
	EncodingSortedSetZiplist:     {name: "ziplist", typ: TypeSortedSet, since: 2, isPacked: true, container: packed.Ziplist},
	EncodingHashZiplist:          {name: "ziplist", typ: TypeHash, since: 4, isPacked: true, container: packed.Ziplist},
	EncodingListQuicklistZiplist: {name: "quicklist", typ: TypeList, since: 7, container: packed.Ziplist},
	EncodingStream1:              {name: "stream", typ: TypeStream, since: 9},
	EncodingHashListpack:         {name: "listpack", typ: TypeHash, since: 10, isPacked: true},
	EncodingSortedSetListpack:    {name: "listpack", typ: TypeSortedSet, since: 10, isPacked: true},
	EncodingListQuicklist:        {name: "quicklist", typ: TypeList, since: 10},
	EncodingStream2:              {name: "stream", typ: TypeStream, since: 10},
	EncodingSetListpack:          {name: "listpack", typ: TypeSet, since: 11, isPacked: true},
	EncodingStream3:              {name: "stream", typ: TypeStream, since: 11},
	EncodingHashTTLDraft:         {name: "hashtable", typ: TypeHash, since: 12, fieldTTLs: true},
	EncodingHashListpackTTLDraft: {name: "listpackex", typ: TypeHash, since: 12, isPacked: true, fieldTTLs: true},
	EncodingHashTTL:              {name: "hashtable", typ: TypeHash, since: 12, fieldTTLs: true},
	EncodingHashListpackTTL:      {name: "listpackex", typ: TypeHash, since: 12, isPacked: true, fieldTTLs: true},
	EncodingStream4:              {name: "stream", typ: TypeStream, since: 13},
	EncodingStream5:              {name: "stream", typ: TypeStream, since: 14},
	EncodingArray:                {name: "array", typ: TypeArray, since: 14},
	EncodingHashTTLValkey:        {name: "hashtable", typ: TypeHash, since: firstValkeyNumber, fieldTTLs: true},
}

// String returns the servers' word for the layout, such as "listpack" or "hashtable".
func (e Encoding) String() string { return encodings[e].name }

// Type returns the type of the values that have this encoding.
func (e Encoding) Type() Type { return encodings[e].typ }

// HasFieldTTLs reports whether the encoding can give hash fields expiry times.
func (e Encoding) HasFieldTTLs() bool { return encodings[e].fieldTTLs }

func (e Encoding) known() bool { return encodings[e].since != 0 }

func (e Encoding) recordByte() byte { return byte(e) &^ 0x80 }

// encodingOf returns what a record's first byte means in the given fork's format.
func encodingOf(b byte, fork Fork) (Encoding, bool) {
	e := Encoding(b)
	if fork == Valkey && e >= EncodingHashTTLDraft {
		return EncodingHashTTLValkey, e == EncodingHashTTLDraft
	}
	return e, e <= EncodingArray && e.known()
}

// The first bytes of records that are not keys.
const (
	opEnterpriseLRU = 107
	opKeyMeta       = 243 // in Valkey's format: an unfinished slot import
	opSlotInfo      = 244
	opFunction      = 245
	opFunctionDraft = 246
	opModuleAux     = 247
	opIdle          = 248
	opFreq          = 249
	opAux           = 250
	opResizeDB      = 251
	opExpiryMillis  = 252
	opExpirySeconds = 253
	opSelectDB      = 254
	opEOF           = 255
)
