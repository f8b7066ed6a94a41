package memory

import (
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/rdb"
)

// Packing holds the settings up to which a server packs a collection.
type Packing struct {
	Hash, Set, SortedSet PackingLimit
	IntsetMembers        int64
}

// A PackingLimit is the most elements, and the longest item in bytes.
type PackingLimit struct{ Elements, Item int64 }

func (l PackingLimit) allows(elements, longest int64) bool {
	return elements <= l.Elements && longest <= l.Item
}

// DefaultPacking is that of a server with no configuration.
var DefaultPacking = Packing{Hash: PackingLimit{512, 64}, Set: PackingLimit{128, 64}, SortedSet: PackingLimit{128, 64}, IntsetMembers: 512}

const largestListNode = 8 << 10

const objectHeader = 16

// keyStore is where a generation of servers keeps the name of a key.
type keyStore uint8

const (
	keyApart    keyStore = iota // in a string of its own
	keyInEntry                  // in the entry of the key table
	keyInObject                 // in the value's header, with the expiry time
)

// layout is how one generation of servers arranges data in memory.
type layout struct {
	keys keyStore
	// keyTable, setTable, hashTable and zsetTable give the bytes that index n entries.
	keyTable, setTable, hashTable, zsetTable func(n int64) int64
	tableHeader, listNode, streamHeader      int64
	pendingEntry, pendingBranch              int64 // a pending entry, and what each new millisecond adds to its two radix trees
	fieldExpiry                              int64 // with its place in the index of expiry times
	// container is what small collections are packed in.
	container Encoding

	packedSets, bareLists bool // small sets are packed, and a list of one node is just that node
	sharedIntegers        bool // values from 0 to 9999 take no memory
	packedExpiries        bool // a packed hash can hold field TTLs
	joinedFields          bool // a short hash field and its value share an allocation
	memberInNode          bool // a skiplist node holds its member
	wideStrings           bool // an object holds a string over its pointer, up to 128 bytes in all
}

func layoutOf(t rdb.Target) layout {
	has := release.Of(t).Has
	l := layout{
		keyTable: chainedTable, setTable: chainedTable, hashTable: chainedTable, zsetTable: chainedTable,
		tableHeader: 96, listNode: 32, streamHeader: 112, pendingEntry: 76, pendingBranch: 53,
		container: Ziplist, sharedIntegers: true,
	}
	if has(release.Listpacks) {
		l.container, l.tableHeader, l.listNode, l.streamHeader = Listpack, 56, 40, 152
	}
	if has(release.PackedSets) {
		l.setTable, l.packedSets, l.bareLists = keyOnlyTable, true, true
	}
	if has(release.PackedFieldTTLs) {
		l.packedExpiries, l.fieldExpiry = true, 22
	}
	if has(release.KeyInEntry) {
		l.keys = keyInEntry
	}
	if has(release.KeyInObject) {
		l.keys, l.keyTable, l.sharedIntegers = keyInObject, keyOnlyTable, false
	}
	if has(release.KeyOnlyTables) {
		l.hashTable, l.zsetTable, l.tableHeader = keyOnlyTable, keyOnlyTable, 64
	}
	if has(release.BucketTables) {
		l.keyTable, l.setTable, l.hashTable, l.zsetTable = bucketTable, bucketTable, bucketTable, bucketTable
		l.tableHeader, l.fieldExpiry = 80, 30
	}
	if has(release.Idempotency) {
		l.streamHeader, l.pendingEntry = 240, 124
	}
	if has(release.ReleasedEntries) {
		l.pendingBranch = 170
	}
	l.joinedFields, l.memberInNode, l.wideStrings = has(release.JoinedFields), has(release.MemberInNode), has(release.WideStrings)
	return l
}

// Tables returns the bytes of a database's own tables, which find its keys and
// those among them that expire. No key's estimate includes any of this.
func Tables(target rdb.Target, keys, expiring int64) (size int64) {
	l := layoutOf(target)
	for _, n := range []int64{keys, expiring} {
		switch {
		case n == 0:
		case l.keys == keyInObject:
			size += l.keyTable(n)
		default:
			size += pointer * dictSlots(n) // the entries are counted with their keys
		}
	}
	return size
}

// key returns the bytes of a key's name, expiry time and object, with extra bytes inside that object.
func (l *layout) key(e *rdb.Entry, extra int64) int64 {
	const entry = 3 * pointer
	if l.keys == keyInObject {
		return alloc(l.object(e) + extra)
	}
	name := int64(len(e.Key))
	size := entry + text(name)
	if l.keys == keyInEntry {
		size = alloc(2*pointer + 1 + sds(name))
	}
	if e.HasExpiry {
		size += entry
	}
	return size + alloc(objectHeader+extra)
}

// object returns the bytes of an object that holds its key.
func (l *layout) object(e *rdb.Entry) int64 {
	const roomyKey = 128 // from here on, room for an expiry time is always kept
	size := objectHeader + 1 + sds(int64(len(e.Key)))
	if e.HasExpiry || len(e.Key) >= roomyKey {
		size += 8
	}
	return size
}

// stringKey returns the size of a key whose value is text of the given length.
func (l *layout) stringKey(e *rdb.Entry, length int64) (int64, Encoding) {
	const longestEmbedded, cacheLine = 44, 64
	extra := shortSDS(length)
	embedded := length <= longestEmbedded
	switch {
	case l.wideStrings:
		extra -= pointer
		embedded = l.object(e)+extra <= 2*cacheLine
	case l.keys == keyInObject:
		embedded = objectHeader+1+sds(int64(len(e.Key)))+extra <= cacheLine
	}
	if embedded {
		return l.key(e, extra), Embstr
	}
	return l.key(e, 0) + text(length), Raw
}

// field returns the bytes of a field and its value in an unpacked hash.
func (l *layout) field(name, value int64, expires bool) int64 {
	const largestJoined = 128
	var expiresAt int64
	if expires {
		expiresAt = l.fieldExpiry
	}
	switch joined := sds(name) + shortSDS(value); {
	case !l.joinedFields:
		return text(name) + text(value) + expiresAt
	case joined <= largestJoined:
		return alloc(joined) + expiresAt
	}
	return alloc(pointer+max(sds(name), shortSDS(name))) + text(value) + expiresAt
}

// member returns the bytes of a member of an unpacked sorted set.
func (l *layout) member(length int64) int64 {
	if l.memberInNode {
		return skiplistNode(2*pointer + sds(length))
	}
	return skiplistNode(3*pointer) + text(length)
}

// item returns the bytes of an item inside a listpack or ziplist.
func (l *layout) item(length, n int64, isInt bool) int64 {
	fits := func(bits int) bool { return n >= -1<<(bits-1) && n < 1<<(bits-1) }
	isListpack := l.container == Listpack
	switch {
	case !isInt && length < 64:
		return length + 2
	case !isInt && length < 126:
		return length + 3
	case !isInt:
		return length + 4
	case n >= 0 && (n <= 12 || isListpack && n <= 127):
		return 2
	case fits(8) || isListpack && fits(13):
		return 3
	case fits(16):
		return 4
	case fits(24):
		return 5
	case fits(32):
		return 6
	}
	return 10
}

// emptyContainer returns the bytes of a listpack or ziplist with no items.
func (l *layout) emptyContainer() int64 {
	if l.container == Ziplist {
		return 11
	}
	return 7
}
