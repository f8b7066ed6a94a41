package aof_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rdb"
)

func ExampleWriter() {
	var out strings.Builder // an *os.File takes any policy
	w, err := aof.NewWriter(&out, aof.WriterOptions{Fsync: aof.FsyncNo})
	if err != nil {
		log.Fatal(err)
	}
	var transfer aof.Batch
	transfer.Multi()
	transfer.AddStrings(0, "DECR", "ann")
	transfer.AddStrings(0, "INCR", "bob")
	transfer.Exec()
	if err := errors.Join(w.Append(0, "SET", "ann", "5"), w.AppendBatch(&transfer), w.Close()); err != nil {
		log.Fatal(err)
	}

	r := aof.NewReader(strings.NewReader(out.String()))
	for c, err := r.Next(); err == nil; c, err = r.Next() {
		fmt.Printf("%s\n", c.Args)
	}
	// Output:
	// [SELECT 0]
	// [SET ann 5]
	// [MULTI]
	// [DECR ann]
	// [INCR bob]
	// [EXEC]
}

func ExampleParseFsyncPolicy() {
	policy, err := aof.ParseFsyncPolicy("no") // as appendfsync has it
	fmt.Println(policy == aof.FsyncNo, err)
	// Output: true <nil>
}

func ExampleStore() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	var mu sync.Mutex
	visits := 0
	state := func(cut func() error) (func(io.Writer) error, error) {
		mu.Lock()
		defer mu.Unlock()
		frozen := strconv.Itoa(visits)
		return func(out io.Writer) error {
			w, err := rdb.NewWriter(out, rdb.WriterOptions{})
			if err != nil {
				return err
			}
			entry := rdb.Entry{Kind: rdb.KindKey, Key: []byte("visits"), Value: rdb.StringValue([]byte(frozen))}
			return errors.Join(w.WriteEntry(&entry), w.Close())
		}, cut()
	}
	store, err := aof.OpenStore(dir, aof.StoreOptions{State: state})
	if err != nil {
		fmt.Println(err)
		return
	}

	visit := func() error {
		var b aof.Batch
		b.AddStrings(0, "INCR", "visits")
		mu.Lock()
		n, err := store.Submit(&b)
		if err == nil {
			visits++
		}
		mu.Unlock()
		if err != nil {
			return err
		}
		return store.Wait(n) // outside the lock, so that visitors share an fsync
	}
	fmt.Println(errors.Join(visit(), store.Rewrite(context.Background()), visit(), store.Close()))

	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, file := range files {
		fmt.Println(filepath.Base(file))
	}
	// Output:
	// <nil>
	// appendonly.aof.1.base.rdb
	// appendonly.aof.2.incr.aof
	// appendonly.aof.manifest
}
