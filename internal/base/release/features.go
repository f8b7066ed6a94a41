package release

// What a server can hold and load.
var (
	MultiPartAOF      = Since(Redis70) // and timestamps in an AOF
	Functions         = Since(Redis70)
	StreamCounters    = Since(Redis70) // entries added and read, the highest deleted ID
	FieldTTLs         = Since(Redis74, Valkey90)
	VectorSets        = Since(Redis80)
	Idempotency       = Since(Redis86) // a stream's record of producers
	KeyMeta           = Since(Redis86) // module metadata on ordinary keys
	ReleasedEntries   = Since(Redis88) // pending entries that XNACK released
	Arrays            = Since(Redis88)
	ClusterDatabases  = Since(Valkey90)          // databases other than 0 in a cluster
	SlotInfo          = Since(Redis74, Valkey90) // the SLOT_INFO opcode
	ShortBackLength   = Since(Redis88, Valkey91) // see packed.BackLength
	StreamLengthCheck = Since(Redis88)           // refuses a stream whose stored length is wrong
	NoDraftFunctions  = Since(Redis72)           // refuses the functions of Redis 7.0's release candidates
	JSONAsCBOR        = Since(Redis88)           // its JSON module loads version 4
	CompressedRDB     = Since(Valkey92)          // an RDB in the VCS wrapper
	ValkeyAPI         = Since(Valkey72)          // "server" as a name for "redis" in Lua
)

// Commands that we choose by. The command table has the first release of every write.
var (
	SetWithExpiryTime = Since(Redis62) // SET ... PXAT
	CreateConsumer    = Since(Redis62) // XGROUP CREATECONSUMER
	ExpireTime        = Since(Redis70) // PEXPIRETIME
	HashSetWithTTL    = Since(Redis80, Valkey90)
	NoTouch           = Since(Redis72) // CLIENT NO-TOUCH
	SlotMigrationJobs = Since(Redis84, Valkey90)
)

// What a server writes to its AOF, and how it carries out commands.
var (
	ScriptEffectsOnly   = Since(Redis70) // logs the writes of a script, and never the script
	FieldSumsAsHSETEX   = Since(Redis86) // logs HINCRBYFLOAT as HSETEX, where it was HSET
	FieldSumsRestoreTTL = Since(Redis74) // follows that HSET with an HPEXPIREAT
	SumsWithNewTTL      = Since(Redis88) // logs INCREX as a SET with an expiry time

	EmptiedJSONIsDeleted   = Since(Redis80)                                              // by a JSON.DEL that leaves {} or []
	ScriptsHeedMinReplicas = Since(Redis70)                                              // min-replicas-to-write stops the writes of a script
	SafeRangeStore         = Since(Redis70)                                              // early releases of 6.2 crash if ZRANGESTORE starts with a long member
	ExactTrimByID          = Since(Redis70)                                              // in early releases of 6.2, MINID goes wrong for IDs that lie over 24 days apart
	DecrementOverflowCheck = Since(Redis70)                                              // refuses DECRBY of the lowest integer
	NoNegativeZeroScore    = Since(Redis70)                                              // a small sorted set stores -0 as 0
	CurrentGeoSearch       = Since(Redis70)                                              // see geo.Rules
	ClaimDropsDeleted      = Since(Redis70)                                              // a claim forgets pending entries that were deleted
	ClaimCreatesConsumer   = Since(Redis72)                                              // even if it claims nothing
	ShortScores            = Since(Redis72)                                              // replies have the shortest text of a score
	EntriesReadCap         = Since(Redis82)                                              // a group has read no more entries than were added
	FieldExpiryLimit       = Where(func(l Line) bool { return rows[l].Fork == "redis" }) // see rdb.MaxRedisFieldExpiry
)

// How a server arranges data in memory.
var (
	Listpacks       = Since(Redis70) // in place of ziplists
	PackedSets      = Since(Redis72) // and lists of one node that are just that node
	PackedFieldTTLs = Since(Redis74)
	KeyInEntry      = Since(Valkey80)          // a key's name is in the entry of the key table
	KeyInObject     = Since(Redis82, Valkey81) // or in the value's header
	JoinedFields    = Since(Redis86, Valkey81) // a short hash field and its value share an allocation
	MemberInNode    = Since(Redis86, Valkey91) // a skiplist node holds its member
	KeyOnlyTables   = Since(Redis86)           // for hashes and sorted sets too
	BucketTables    = Since(Valkey81)
	WideStrings     = Since(Valkey91) // an object holds a string over its pointer, up to 128 bytes in all
)

// HasModule reports whether a plain server of the line has the module data type of this name built in.
func (l Line) HasModule(name string) bool { return name == "vectorset" && l.Has(VectorSets) }
