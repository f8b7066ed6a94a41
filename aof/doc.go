// Package aof reads and writes the append-only files of Redis and Valkey.
//
// An AOF is one file, or a directory of files listed in a [Manifest]. The first
// file may start with an RDB. Everything else is commands and annotations:
//
//	*<count>\r\n                 a command, then count times
//	$<size>\r\n<bytes>\r\n       an argument; the first is the name
//	#TS:<Unix seconds>\r\n       the time of the commands that follow
//
// [Open] opens an AOF in either form. [NewReader] reads commands from a stream,
// and [AppendCommand] encodes one.
//
// # Errors
//
// Reading ends in one of four ways. io.EOF is a clean end. A [*TornError] is an
// end inside the last command or transaction, which a crash leaves and a server
// forgives: all that was read before it stands. A [*FormatError] is damage,
// as is the rdb package's FormatError for the RDB in an AOF.
// Any other error is a failure to read, and says nothing about the AOF.
package aof
