package rdb_test

import (
	"fmt"
	"log"

	"github.com/rdbtool/rdbtool/rdb"
)

func ExampleAdapter() {
	newer, _ := rdb.ParseTarget("valkey-9.1")
	older, _ := rdb.ParseTarget("redis-7.2")

	var b rdb.Builder
	b.Begin(rdb.TypeHash, newer)
	b.Add(&rdb.Element{Field: []byte("token"), Data: []byte("abc"), HasExpiry: true, ExpiresAt: 1798761600000})
	value, err := b.Value()
	if err != nil {
		log.Fatal(err)
	}

	adapter := rdb.NewAdapter(rdb.AdaptOptions{Target: older})
	keep, err := adapter.Adapt(&rdb.Entry{Key: []byte("session:1"), Value: value})
	fmt.Println(keep, err)
	fmt.Println(adapter.Losses().Err(older.String()))
	// Output:
	// true <nil>
	// redis-7.2 cannot hold:
	//   hash field TTLs: 1 key, "session:1"
}
