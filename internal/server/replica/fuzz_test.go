package replica

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// deafSocket leads to a listener that drops what it is sent.
func deafSocket(f *testing.F) socket {
	must := func(err error) {
		if err != nil {
			f.Fatal(err)
		}
	}
	path := filepath.Join(f.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	must(err)
	f.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	f.Setenv("REDISCLI_AUTH", "")
	endpoint, err := live.ParseURL("unix://"+path, live.Options{})
	must(err)
	node, err := endpoint.Node(f.Context())
	must(err)
	conn, err := node.Dial(f.Context())
	must(err)
	f.Cleanup(conn.Close)
	return socket{node: node, conn: conn}
}

// rewriter does to each command what a follower does.
type rewriter struct{ table *command.Table }

func (r rewriter) Flush(bool) error { return nil }

func (r rewriter) Append(c *aof.Command) error {
	spec := r.table.Lookup(c.Args)
	if spec != nil {
		DroppedSlots(spec, c.Args)
	}
	WithExpiryTime(WithStandardName(r.table, spec, c.Args), time.Now)
	return nil
}

// FuzzReplication reads all that a server sends after PSYNC.
func FuzzReplication(f *testing.F) {
	id, mark := strings.Repeat("a", 40), strings.Repeat("m", endMarkSize)
	file := "REDIS0011\xfa\x0erepl-stream-db\xc0\x02\xfa\x07repl-id\x28" + id + "\xfa\x0brepl-offset\xc0\x07\xff\x00\x00\x00\x00\x00\x00\x00\x00"
	var commands []byte
	for _, line := range []string{"SELECT 1", "PING", "MULTI", "SET k v NX EX 5", "expire k 5", "EXEC", "RESTORE k 5 x", "SETEX k 5 v", "TRIMSLOTS RANGES 1 0 5", "CLUSTER FLUSHSLOT 5"} {
		commands = aof.AppendCommand(commands, strings.Fields(line)...)
	}
	sized := fmt.Sprintf("$%d\r\n%s", len(file), file)
	for _, start := range []string{
		"\n+FULLRESYNC " + id + " 7\r\n\n" + sized, "+FULLRESYNC " + id + " 7\r\n$EOF:" + mark + "\r\n" + file + mark, sized,
		"+CONTINUE " + id + "\r\n", "+CONTINUE\r\n", "-NOMASTERLINK later\r\n",
	} {
		f.Add(append([]byte(start), commands...))
	}
	table, _ := command.NewTable(nil) // only renames can fail
	deaf := deafSocket(f)
	f.Fuzz(func(t *testing.T, sent []byte) {
		l := &Link{socket: deaf, in: bufio.NewReaderSize(bytes.NewReader(sent), 128)}
		at, full, err := l.Sync(Position{ID: id, Offset: 7})
		if err != nil {
			return
		}
		if full {
			data, err := l.RDB()
			if err != nil {
				return
			}
			in := bufio.NewReader(data)
			_, _ = positionIn(in)
			_, _ = io.Copy(io.Discard, in)
		}
		start := at.Offset
		if err := ReadCommands(l, &at, rewriter{table}); err == nil {
			t.Error("the stream ended with no error")
		}
		if read := at.Offset - start; read < 0 || read > int64(len(sent)) {
			t.Errorf("the offset moved by %d in %d bytes", read, len(sent))
		}
	})
}
