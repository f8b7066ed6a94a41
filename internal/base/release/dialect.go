package release

// A Dialect says what the record types mean that not all forks share. One byte has up to
// three meanings, so the header of an RDB chooses the dialect, and the byte alone says nothing.
type Dialect uint8

// The dialects.
const (
	Common        Dialect = iota // up to REDIS0014 and VALKEY080
	AfterRedis14                 // REDIS0015 and later
	AfterValkey80                // VALKEY081 and later
	Dragonfly                    // which writes REDIS0009
)

// A Layout is how a record is read.
type Layout uint8

// The layouts.
const (
	Unreadable Layout = iota // only its name is known
	Template
	PackedHashWithNames
	PackedHashWithTemplate
	HashWithNames
	HashWithTemplate

	JSON
	HashWithTTLs
	SetWithTTLs
	Bloom
	ChunkedBloom
	CountMin
	TopK
	Cuckoo
	EndOfSync
	ZstdBlock
	LZ4Block
	JournalOffset
	KeyFlags
	VectorGraph
	DocumentNumbers
	Piece

	ScheduledScript
	SlotNumber
)

// A Record is a record type that only some servers write.
type Record struct {
	Layout Layout
	// What and Writer name it, such as "a hash template" of "Redis 8.10 or later".
	What, Writer string
}

const (
	byRedis810, byRedis812 = "Redis 8.10 or later", "Redis 8.12 or later"
	byValkey92             = "Valkey 9.2 or later"
	byDragonfly, byKeyDB   = "Dragonfly", "KeyDB"
	byEnterprise           = "Redis Enterprise"
)

var dialects = [...]map[byte]Record{
	// KeyDB and Redis Enterprise do not name themselves in the header.
	Common: {
		64:  {ScheduledScript, "a scheduled script", byKeyDB},
		100: {Unreadable, "a compression dictionary", byEnterprise},
		101: {Unreadable, "memcached data", byEnterprise},
		102: {Unreadable, "memcached data", byEnterprise},
		121: {SlotNumber, "a slot number", byEnterprise},
	},
	AfterRedis14: {
		29:  {PackedHashWithNames, "a hash that uses a template", byRedis810},
		30:  {PackedHashWithTemplate, "a hash that uses a template", byRedis810},
		31:  {HashWithNames, "a hash that uses a template", byRedis810},
		32:  {HashWithTemplate, "a hash that uses a template", byRedis810},
		242: {Template, "a hash template", byRedis810},
		33:  {Unreadable, "a bitmap", byRedis812},
		34:  {Unreadable, "a set with member TTLs", byRedis812},
		35:  {Unreadable, "a set with member TTLs", byRedis812},
		36:  {Unreadable, "a rate limiter", byRedis812},
		241: {Unreadable, "a key that is never evicted", byRedis812},
		121: {SlotNumber, "a slot number", byEnterprise},
	},
	AfterValkey80: {
		23:  {Unreadable, "a path hash", byValkey92},
		242: {Unreadable, "a command inside the RDB", byValkey92},
	},
	Dragonfly: {
		20:  {JSON, "a JSON value", byDragonfly}, // in its first releases
		30:  {JSON, "a JSON value", byDragonfly},
		31:  {HashWithTTLs, "a hash with field TTLs", byDragonfly},
		32:  {SetWithTTLs, "a set with member TTLs", byDragonfly},
		33:  {Bloom, "a Bloom filter", byDragonfly},
		34:  {ChunkedBloom, "a Bloom filter", byDragonfly},
		35:  {CountMin, "a count-min sketch", byDragonfly},
		36:  {TopK, "a TopK sketch", byDragonfly},
		37:  {Cuckoo, "a cuckoo filter", byDragonfly},
		200: {EndOfSync, "the end of a full sync", byDragonfly},
		201: {ZstdBlock, "a compressed block", byDragonfly},
		202: {LZ4Block, "a compressed block", byDragonfly},
		210: {Unreadable, "writes made during a full sync", byDragonfly},
		211: {JournalOffset, "a replication offset", byDragonfly},
		220: {KeyFlags, "the flags of a key", byDragonfly},
		222: {VectorGraph, "a search index", byDragonfly},
		223: {DocumentNumbers, "a search index", byDragonfly},
		224: {Piece, "a piece of a large value", byDragonfly},
	},
}

// Record returns what a record's first byte means in the dialect, or the zero Record.
func (d Dialect) Record(first byte) Record { return dialects[d][first] }
