package rewrite_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rewrite"
)

func repair(ctx context.Context, path string, out io.Writer) error {
	done, err := rewrite.Repair(ctx, out, path, rewrite.RepairOptions{OnDamage: rewrite.SkipDamage, AssumeDB: []int{0}})
	if err != nil {
		return err
	}
	for _, fault := range done.Faults {
		fmt.Printf("%s, bytes %d to %d: %s\n", fault.File, fault.Start, fault.End, fault.Cause)
	}
	fmt.Println(done.Kept, "commands kept,", done.Lost, "lost")
	return nil
}

func ExampleRepair() {
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "appendonly.aof")
	torn := append(aof.AppendCommand(nil, "SET", "owner", "ann"), "*3\r\n$3\r\nSE"...)
	var out strings.Builder
	must(0, os.WriteFile(path, torn, 0o600))
	must(0, repair(context.Background(), path, &out))
	fmt.Printf("%q\n", out.String())
	// Output:
	// appendonly.aof, bytes 33 to 43: the file ends inside a command
	// 1 commands kept, 0 lost
	// "*3\r\n$3\r\nSET\r\n$5\r\nowner\r\n$3\r\nann\r\n"
}
