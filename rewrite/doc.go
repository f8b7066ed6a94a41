// Package rewrite works out, with no server, what data an append-only log holds.
//
// [Replay] applies a log's commands to its base, up to the end or to a chosen moment, and hands out the
// result as an [rdb.Source]. Memory follows the keys that the commands touch: the other keys of the
// base go straight from the file to whoever reads the source. [Scan] describes a log without applying it.
// [Undo] is a replay that brings back what a flush or a run of deletes destroyed.
//
// Replay never reads the clock and expires nothing, because a server logs each expiry as a delete.
// Keys come out with their deadlines, for the caller to judge.
package rewrite
