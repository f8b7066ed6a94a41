package command

import "github.com/rdbtool/rdbtool/internal/base/release"

// onlyKeyDB is what no release of Redis or Valkey has.
var onlyKeyDB = release.Since()

// keyDBCommands lists what KeyDB adds to an AOF. It logs every way to give a member a TTL as the first.
var keyDBCommands = []Spec{
	{Name: "PEXPIREMEMBERAT", Arity: 4, Flags: NoScript, keys: firstKey, since: onlyKeyDB},
	{Name: "RREPLAY", Arity: -3, Flags: NoScript | Wraps, since: onlyKeyDB},
}
