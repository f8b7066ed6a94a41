package rdb_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/rdbtool/rdbtool/rdb"
)

func ExampleServerTarget() {
	target, _ := rdb.ServerTarget(rdb.Redis, "7.2.11") // redis_version, from INFO
	fmt.Println(target, target.Has(rdb.FeatureFieldTTLs))
	fmt.Println(rdb.OldestTarget(target.Version(), rdb.FeatureFieldTTLs))
	// Output:
	// redis-7.2 false
	// redis-7.4 true
}

func ExampleParseFunctionDump() {
	// What Redis 7.4 answers to FUNCTION DUMP.
	payload := "\xf5@D#!lua name=lib\nredis.register_function('f', function() return 1 end)\x0c\x00d\x9a~\x01\xf7\xe3\x92\xea"
	libraries, err := rdb.ParseFunctionDump([]byte(payload))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", libraries[0])
	// Output:
	// #!lua name=lib
	// redis.register_function('f', function() return 1 end)
}

// A value can be put aside as its encoding and its bytes.
func ExampleNewValue() {
	document, err := rdb.NewModuleValue("ReJSON-RL", 3, []rdb.ModuleItem{{IsText: true, Text: []byte(`{"id":7}`)}})
	if err != nil {
		log.Fatal(err)
	}
	var stored bytes.Buffer
	if _, err := document.WriteTo(&stored); err != nil {
		log.Fatal(err)
	}
	value, err := rdb.NewValue(document.Encoding(), stored.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(value.Module())
	// Output: ReJSON-RL 3 <nil>
}

func ExampleNewPreambleReader() {
	data, err := os.ReadFile("../testdata/redis-6.2.6/flush.aof")
	if err != nil {
		log.Fatal(err)
	}
	r, err := rdb.NewPreambleReader(bytes.NewReader(data))
	if err != nil {
		log.Fatal(err)
	}
	for _, err := range rdb.Entries(context.Background(), r) {
		if err != nil {
			log.Fatal(err)
		}
	}
	line, err := bufio.NewReader(r.Rest()).ReadString('\n')
	fmt.Printf("checksum: %v, then %q %v\n", r.Traits().Checksummed, line, err)
	// Output: checksum: true, then "*2\r\n" <nil>
}
