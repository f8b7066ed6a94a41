package aof_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
)

func ExampleReader() {
	data := aof.AppendCommand(nil, "SELECT", "2")
	data = aof.AppendCommand(data, "SET", "greeting", "hello")
	data = append(data, "*3\r\n$3\r\nSE"...) // the server crashed here

	r := aof.NewReader(bytes.NewReader(data))
	for {
		command, err := r.Next()
		if torn, ok := errors.AsType[*aof.TornError](err); ok {
			fmt.Println("whole up to offset", torn.Offset)
			break
		} else if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d: db %d: %q\n", command.Number, command.DB, command.Args)
	}
	// Output:
	// 1: db 2: ["SELECT" "2"]
	// 2: db 2: ["SET" "greeting" "hello"]
	// whole up to offset 61
}

func ExampleParseManifest() {
	manifest, err := aof.ParseManifest(strings.NewReader(`file appendonly.aof.2.base.rdb seq 2 type b
file appendonly.aof.1.incr.aof seq 1 type h
file appendonly.aof.2.incr.aof seq 2 type i
`))
	if err != nil {
		log.Fatal(err)
	}
	for _, part := range manifest.Live() {
		fmt.Println(part.Name)
	}
	// Output:
	// appendonly.aof.2.base.rdb
	// appendonly.aof.2.incr.aof
}
