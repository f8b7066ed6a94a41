package command

import (
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/release"
)

// serverCommands lists the commands that work on the server or the connection and not on data.
func serverCommands() []Spec {
	list := []Spec{
		{Name: "MULTI", Arity: 1, Flags: ReadOnly | NoScript},
		{Name: "EXEC", Arity: 1, Flags: ReadOnly | NoScript},
		{Name: "WATCH", Arity: -2, Flags: ReadOnly | NoScript, keys: allKeys},
		{Name: "PING", Arity: -1, Flags: ReadOnly},
		{Name: "ECHO", Arity: 2, Flags: ReadOnly},
		{Name: "TIME", Arity: 1, Flags: ReadOnly},
		{Name: "PUBLISH", Arity: 3, Flags: ReadOnly},
		{Name: "SPUBLISH", Arity: 3, Flags: ReadOnly},
		{Name: "MEMORY USAGE", Arity: -3, Flags: ReadOnly, keys: secondKey},
		{Name: "OBJECT ENCODING", Arity: 3, Flags: ReadOnly, keys: secondKey},
		{Name: "OBJECT FREQ", Arity: 3, Flags: ReadOnly, keys: secondKey},
		{Name: "OBJECT IDLETIME", Arity: 3, Flags: ReadOnly, keys: secondKey},
		{Name: "OBJECT REFCOUNT", Arity: 3, Flags: ReadOnly, keys: secondKey},
		// No server logs these two, and either could change data, so they stop a replay.
		{Name: "DEBUG", Arity: -2, Flags: NoScript},
		{Name: "DISCARD", Arity: 1, Flags: NoScript},
	}
	for _, name := range slices.Sorted(maps.Keys(adminArity)) {
		list = append(list, Spec{Name: name, Arity: adminArity[name], Flags: ReadOnly})
	}
	for _, container := range slices.Sorted(maps.Keys(adminSubcommandArity)) {
		arity := adminSubcommandArity[container]
		for _, name := range slices.Sorted(maps.Keys(arity)) {
			list = append(list, Spec{Name: container + " " + name, Arity: arity[name], Flags: ReadOnly})
		}
	}
	return list
}

var adminArity = map[string]int{
	"ASKING": 1, "AUTH": -2, "BGREWRITEAOF": 1, "BGSAVE": -1, "CLUSTERSCAN": -2, "COMMAND": -1,
	"FAILOVER": -1, "HELLO": -1, "HOST:": -1, "INFO": -1, "LASTSAVE": 1, "LOLWUT": -1, "MONITOR": 1,
	"POST": -1, "PSUBSCRIBE": -2, "PSYNC": -3, "PUNSUBSCRIBE": -1, "QUIT": -1, "READONLY": 1, "READWRITE": 1,
	"REPLCONF": -1, "REPLICAOF": 3, "RESET": 1, "ROLE": 1, "SAVE": 1, "SHUTDOWN": -1, "SLAVEOF": 3,
	"SSUBSCRIBE": -2, "STRALGO": -2, "SUBSCRIBE": -2, "SUNSUBSCRIBE": -1, "SYNC": 1, "UNSUBSCRIBE": -1,
	"UNWATCH": 1, "WAIT": 3, "WAITAOF": 4,
}

var adminSubcommandArity = map[string]map[string]int{
	"ACL": {
		"CAT": -2, "DELUSER": -3, "DRYRUN": -4, "GENPASS": -2, "GETUSER": 3, "HELP": 2, "LIST": 2, "LOAD": 2,
		"LOG": -2, "SAVE": 2, "SETUSER": -3, "USERS": 2, "WHOAMI": 2,
	},
	"CLIENT": {
		"CACHING": 3, "CAPA": -3, "GETNAME": 2, "GETREDIR": 2, "HELP": 2, "ID": 2, "IMPORT-SOURCE": 3, "INFO": 2,
		"KILL": -3, "LIST": -2, "NO-EVICT": 3, "NO-TOUCH": 3, "PAUSE": -3, "REPLY": 3, "SETINFO": 4,
		"SETNAME": 3, "TRACKING": -3, "TRACKINGINFO": 2, "UNBLOCK": -3, "UNPAUSE": 2,
	},
	"CLUSTER": {
		"ADDSLOTS": -3, "ADDSLOTSRANGE": -4, "BUMPEPOCH": 2, "CANCELSLOTMIGRATIONS": 2,
		"COUNT-FAILURE-REPORTS": 3, "COUNTKEYSINSLOT": 3, "DELSLOTS": -3, "DELSLOTSRANGE": -4, "FAILOVER": -2,
		"FLUSHSLOTS": 2, "FORGET": 3, "GETKEYSINSLOT": 4, "GETSLOTMIGRATIONS": 2, "HELP": 2, "INFO": 2,
		"KEYSLOT": 3, "LINKS": 2, "MEET": -4, "MIGRATESLOTS": -4, "MIGRATION": -4, "MYID": 2, "MYSHARDID": 2,
		"NODES": 2, "REPLICAS": 3, "REPLICATE": -3, "RESET": -2, "SAVECONFIG": 2, "SET-CONFIG-EPOCH": 3,
		"SETSLOT": -4, "SHARDS": 2, "SLAVES": 3, "SLOT-STATS": -4, "SLOTS": 2, "SYNCSLOTS": -3,
	},
	"COMMAND": {
		"COUNT": 2, "DOCS": -2, "GETKEYS": -3, "GETKEYSANDFLAGS": -3, "HELP": 2, "INFO": -2, "LIST": -2,
	},
	"COMMANDLOG": {
		"GET": 4, "HELP": 2, "LEN": 3, "RESET": 3,
	},
	"CONFIG": {
		"GET": -3, "HELP": 2, "RESETSTAT": 2, "REWRITE": 2, "SET": -4,
	},
	"HOTKEYS": {
		"GET": 2, "HELP": 2, "RESET": 2, "START": -2, "STOP": 2,
	},
	"LATENCY": {
		"DOCTOR": 2, "GRAPH": 3, "HELP": 2, "HISTOGRAM": -2, "HISTORY": 3, "LATEST": 2, "RESET": -2,
	},
	"MEMORY": {
		"DOCTOR": 2, "HELP": 2, "MALLOC-STATS": 2, "PURGE": 2, "STATS": 2,
	},
	"MODULE": {
		"HELP": 2, "LIST": 2, "LOAD": -3, "LOADEX": -3, "UNLOAD": 3,
	},
	"OBJECT": {
		"HELP": 2,
	},
	"PUBSUB": {
		"CHANNELS": -2, "HELP": 2, "NUMPAT": 2, "NUMSUB": -2, "SHARDCHANNELS": -2, "SHARDNUMSUB": -2,
	},
	"SLOWLOG": {
		"GET": -2, "HELP": 2, "LEN": 2, "RESET": 2,
	},
}

// onlyKeyDB is what no release of Redis or Valkey has.
var onlyKeyDB = release.Since()

// keyDBCommands lists what KeyDB adds to an AOF. It logs every way to give a member a TTL as the first.
var keyDBCommands = []Spec{
	{Name: "PEXPIREMEMBERAT", Arity: 4, Flags: NoScript, keys: firstKey, since: onlyKeyDB},
	{Name: "RREPLAY", Arity: -3, Flags: NoScript | Wraps, since: onlyKeyDB},
}
