package rdb_test

import (
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/rdbtool/rdbtool/rdb"
)

func ExampleSaver() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	var mu sync.Mutex
	data := map[string]string{}
	snapshot := func(out io.Writer) error {
		mu.Lock()
		frozen := maps.Clone(data)
		mu.Unlock()
		w, err := rdb.NewWriter(out, rdb.WriterOptions{})
		if err != nil {
			return err
		}
		for key, value := range frozen {
			if err := w.WriteEntry(&rdb.Entry{Kind: rdb.KindKey, Key: []byte(key), Value: rdb.StringValue([]byte(value))}); err != nil {
				return err
			}
		}
		return w.Close()
	}

	rules, _ := rdb.ParseSaveRules("900 1 300 10")
	saver, err := rdb.NewSaver(filepath.Join(dir, "dump.rdb"), snapshot, rdb.SaverOptions{Rules: rules})
	if err != nil {
		fmt.Println(err)
		return
	}
	if saver.Writable() == nil {
		mu.Lock()
		data["greeting"] = "hello"
		mu.Unlock()
		saver.Changed(1)
	}
	fmt.Println("unsaved:", saver.Unsaved())
	fmt.Println("error:", <-saver.SaveInBackground())
	fmt.Println("unsaved:", saver.Unsaved())
	fmt.Println("error:", saver.Close())
	// Output:
	// unsaved: 1
	// error: <nil>
	// unsaved: 0
	// error: <nil>
}
