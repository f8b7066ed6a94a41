package rdb_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/rdbtool/rdbtool/rdb"
)

func ExampleReader() {
	file, err := os.Open("../testdata/redis-7.4.7/snapshot.rdb")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	r, err := rdb.NewReader(file)
	if err != nil {
		log.Fatal(err)
	}
	keys := 0
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			break // only now has the checksum been verified
		} else if err != nil {
			log.Fatal(err)
		}
		if e.Kind == rdb.KindKey {
			keys++
		}
	}
	fmt.Println(r.Version(), "by", r.Header().Target(), "has", keys, "keys")
	// Output: REDIS0012 by redis-7.4 has 73 keys
}

func ExampleWriter() {
	target, err := rdb.ParseTarget("redis-7.2")
	if err != nil {
		log.Fatal(err)
	}
	var builder rdb.Builder
	builder.Begin(rdb.TypeHash, target)
	builder.Add(&rdb.Element{Field: []byte("name"), Data: []byte("Ann")})
	user, err := builder.Value()
	if err != nil {
		log.Fatal(err)
	}

	var snapshot bytes.Buffer
	w, err := rdb.NewWriter(&snapshot, rdb.WriterOptions{Version: target.Version()})
	if err != nil {
		log.Fatal(err)
	}
	if err := w.WriteEntry(&rdb.Entry{Key: []byte("user:1"), Value: user}); err != nil {
		log.Fatal(err)
	}
	if err := w.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", snapshot.Bytes()[:9])
	// Output: REDIS0011
}

func ExampleParseDump() {
	// What Redis 8.8 answers to DUMP of the string "v".
	e, version, err := rdb.ParseDump([]byte("\x00\x01v\x0e\x00\xe3\x53\x16\xcd\x4a\x0b\x9e\xbf"))
	if err != nil {
		log.Fatal(err)
	}
	err = e.Value.Elements(func(el *rdb.Element) error {
		fmt.Printf("%v %v %s\n", version, e.Value.Type(), el.Data)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: REDIS0014 string v
}
