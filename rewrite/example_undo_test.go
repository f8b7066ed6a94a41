package rewrite_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rewrite"
)

// Bring back what a flush destroyed, although the application has gone on writing.
func ExampleUndo() {
	data := aof.AppendCommand(nil, "MSET", "owner", "ann", "visits", "100")
	data = aof.AppendCommand(data, "FLUSHALL")
	data = aof.AppendCommand(data, "INCR", "visits")
	commands, err := aof.NewLog("appendonly.aof", bytes.NewReader(data), int64(len(data)))
	if err != nil {
		log.Fatal(err)
	}
	rescue, err := rewrite.Undo(context.Background(), commands, rewrite.UndoOptions{Flush: rewrite.OnlyFlush})
	if err != nil {
		log.Fatal(err)
	}
	// rescue.Source() has the data, in which visits is 101, and rescue.Saved() the old visits.
	fmt.Println(rescue.Losses[0])
	fmt.Println("untouched:", rescue.Restored())
	fmt.Println(rescue.Conflicts[0])
	// Output:
	// command 2: FLUSHALL, keys destroyed: 2
	// untouched: 1
	// "visits" (db 0): merged
}
