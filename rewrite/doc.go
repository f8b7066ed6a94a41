// Package rewrite converts, compacts and rescues the data of an AOF or an RDB, with no server.
//
// [Replay] applies an AOF's commands to its base, up to the end or to a chosen moment, and hands out the
// result as an [rdb.Source]. Memory follows the keys that the commands touch: the other keys of the
// base go straight from the file to whoever reads the source. [Scan] describes an AOF without applying it.
// [Undo] is a replay that brings back what a flush or a run of deletes destroyed, and [Salvage] reads
// what is left of a damaged RDB. [WriteRDB] and [WriteAOF] write any source for a server to load.
//
// Replay never reads the clock and expires nothing, because a server writes each expiry to its AOF as a
// delete. Keys come out with their expiry times, for the caller to judge.
package rewrite
