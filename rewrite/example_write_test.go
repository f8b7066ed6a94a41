package rewrite_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

func convert(ctx context.Context, in io.Reader, out io.Writer) (*rewrite.Written, error) {
	source, err := rdb.NewReader(in)
	if err != nil {
		return nil, err
	}
	target, err := rdb.ParseTarget("valkey-9.0")
	if err != nil {
		return nil, err
	}
	return rewrite.WriteRDB(ctx, out, source, rewrite.WriteOptions{
		Target: target,
		Filter: func(e *rdb.Entry) bool { return e.Value.Type() == rdb.TypeHash },
	})
}

func compact(ctx context.Context, in *aof.Log, out io.Writer) (*rewrite.Written, error) {
	result, err := rewrite.Replay(ctx, in, rewrite.Options{})
	if err != nil {
		return nil, err
	}
	source, err := result.Source()
	if err != nil {
		return nil, err
	}
	return rewrite.WriteAOF(ctx, out, source, rewrite.WriteOptions{DropExpiredAt: time.Now()})
}

func undoFlush(ctx context.Context, in *aof.Log, out io.Writer) (*rewrite.Written, error) {
	rescue, err := rewrite.Undo(ctx, in, rewrite.UndoOptions{Flush: rewrite.OnlyFlush})
	if err != nil {
		return nil, err
	}
	source, err := rescue.Source()
	if err != nil {
		return nil, err
	}
	return rewrite.WriteRDB(ctx, out, source, rewrite.WriteOptions{})
}

func salvage(ctx context.Context, in io.ReaderAt, size int64, out io.Writer) (*rewrite.Written, error) {
	found, err := rewrite.Salvage(ctx, in, size, rewrite.SalvageOptions{})
	if err != nil {
		return nil, err
	}
	fmt.Println("cut:", found.Cut, "keys are missing:", found.Missing > 0)
	return rewrite.WriteRDB(ctx, out, found.Source(), rewrite.WriteOptions{})
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Write the hashes of a Redis RDB for Valkey.
func ExampleWriteRDB() {
	in := must(os.ReadFile("../testdata/redis-7.4.7/snapshot.rdb"))
	var out bytes.Buffer
	written := must(convert(context.Background(), bytes.NewReader(in), &out))
	fmt.Printf("%s for %v\n", out.Bytes()[:9], written.Target)
	// Output: VALKEY080 for valkey-9.0
}

// Compact an AOF.
func ExampleWriteAOF() {
	data := aof.AppendCommand(nil, "SET", "visits", "40")
	data = aof.AppendCommand(data, "INCRBY", "visits", "2")
	in := must(aof.NewLog("appendonly.aof", bytes.NewReader(data), int64(len(data))))
	var out strings.Builder
	must(compact(context.Background(), in, &out))
	fmt.Println(strings.Fields(out.String()))
	// Output: [*2 $6 SELECT $1 0 *3 $3 SET $6 visits $2 42]
}

// Write an RDB with the keys that a flush destroyed.
func ExampleWriteRDB_undoFlush() {
	fmt.Println(must(undoFlush(context.Background(), visitsAOF(), io.Discard)).Keys, "key")
	// Output: 1 key
}

// Save the keys of an RDB that is cut short.
func ExampleSalvage() {
	in := "REDIS0009\xfe\x00\xfb\x02\x00" + "\x00\x05owner\x03ann" + "\x00\x06vis"
	fmt.Println(must(salvage(context.Background(), strings.NewReader(in), int64(len(in)), io.Discard)).Keys, "key")
	// Output:
	// cut: true keys are missing: true
	// 1 key
}
