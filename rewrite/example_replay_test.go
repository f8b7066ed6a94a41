package rewrite_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// visitsAOF stands in for aof.Open("appendonlydir").
func visitsAOF() *aof.Log {
	data := aof.AppendCommand(nil, "SET", "visits", "40")
	data = aof.AppendCommand(data, "INCRBY", "visits", "2")
	data = aof.AppendCommand(data, "FLUSHALL")
	commands, err := aof.NewLog("appendonly.aof", bytes.NewReader(data), int64(len(data)))
	if err != nil {
		log.Fatal(err)
	}
	return commands
}

// Read the data as it was before a flush.
func ExampleReplay() {
	result, err := rewrite.Replay(context.Background(), visitsAOF(), rewrite.Options{BeforeFlush: true})
	if err != nil {
		log.Fatal(err)
	}
	source, err := result.Source()
	if err != nil {
		log.Fatal(err)
	}
	for entry, err := range rdb.Entries(context.Background(), source) {
		if err != nil {
			log.Fatal(err)
		}
		value, err := entry.Value.AppendString(nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s = %s after %d commands\n", entry.Key, value, result.Commands)
	}
	// Output: visits = 42 after 2 commands
}

func ExampleScan() {
	summary, err := rewrite.Scan(context.Background(), visitsAOF(), rewrite.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary.ByName)
	fmt.Println(summary.Flushes[0])
	// Output:
	// map[FLUSHALL:1 INCRBY:1 SET:1]
	// command 3: FLUSHALL
}
