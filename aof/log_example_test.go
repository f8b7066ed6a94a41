package aof_test

import (
	"bytes"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/rdbtool/rdbtool/aof"
)

func ExampleOpenFS() {
	manifest := aof.Manifest{Entries: []aof.ManifestEntry{{Name: "appendonly.aof.1.incr.aof", Seq: 1, Type: aof.Incremental}}}
	text, err := manifest.MarshalText()
	if err != nil {
		log.Fatal(err)
	}
	opened, err := aof.OpenFS(fstest.MapFS{
		"appendonlydir/appendonly.aof.manifest":   {Data: text},
		"appendonlydir/appendonly.aof.1.incr.aof": {Data: aof.AppendCommand(nil, "DEL", "cart")},
	}, "appendonlydir")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = opened.Close() }()

	start, err := opened.RDBSize()
	fmt.Println(opened.HasRDB(), start, err)
	fmt.Println(opened.Size(), "bytes, from command", opened.FirstNumber())
	// Output:
	// false 0 <nil>
	// 23 bytes, from command 1
}

func ExampleNewLog() {
	data := aof.AppendCommand(aof.AppendTimestamp(nil, 1798761600), "DEL", "cart")
	opened, err := aof.NewLog("piped.aof", bytes.NewReader(data), int64(len(data)))
	if err != nil {
		log.Fatal(err)
	}
	command, err := opened.Commands().Next()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s at %d\n", command.Args, command.Time)
	// Output: [DEL cart] at 1798761600
}
