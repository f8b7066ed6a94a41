package get

import (
	"bytes"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

const commands = `SET string a` + "\x1b[2J\xff\u202e" + ` PXAT 4102444800000
RPUSH list a 2
SADD set m
ZADD zset 1700000000000 b -inf a 0.5 c
HSET hash name Ann id 7
HPEXPIREAT hash 4102444800500 FIELDS 1 name
XADD stream 1-1 f v g w
XGROUP CREATE stream workers 0
XREADGROUP GROUP workers ann STREAMS stream >
XCLAIM stream workers ann 0 1-1 TIME 1700000000000 RETRYCOUNT 3
ARINSERT array a
ARSET array 100 b
VADD vectors VALUES 2 1 0 first SETATTR {}`

var want = map[string]string{
	"string": `key      "string"
db       0
type     string, 9 bytes
expired  2100-01-01 00:00:00 UTC

0000  61 1b 5b 32 4a ff e2 80 ae                       |a.[2J....|
`,
	"list": "list, 2 items\nexpires  never\n\n0  \"a\"\n1  \"2\"\n",
	"set":  "set, 1 member\nexpires  never\n\n\"m\"\n",
	"zset": `
-inf           "a"
0.5            "c"
1700000000000  "b"
`,
	"hash": `
"name"  "Ann"  (expires 2100-01-01 00:00:00.5 UTC)
"id"    "7"
`,
	"stream": `
1-1  "f" "v"  "g" "w"

last ID 1-1
group "workers", last delivered 1-1, pending 1
  consumer "ann", seen TODAY
    1-1  deliveries 3, last at 2023-11-14 22:13:20 UTC
`,
	"array":   "\n0    \"a\"\n100  \"b\"\n\nlast inserted at 0\n",
	"vectors": "  vectors             1\n  dimensions          2\n\nelements (name, attributes)\n  \"first\"  \"{}\"\n",
}

func TestEachType(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{Config: []string{"zset-max-listpack-entries 0"}})
	for command := range strings.Lines(commands) {
		server.Do(strings.Fields(command)...)
	}
	data, readErr := os.ReadFile(server.Save())
	r, err := rdb.NewReader(bytes.NewReader(data))
	if err = errors.Join(readErr, err); err != nil {
		t.Fatal(err)
	}
	shown := 0
	for e, err := r.Next(); !errors.Is(err, io.EOF); e, err = r.Next() {
		var out strings.Builder
		if err != nil {
			t.Fatal(err)
		} else if e.Kind != rdb.KindKey {
			continue
		}
		_, err = Key(&out, e, Options{Now: 4102444800001, Width: 80})
		got := regexp.MustCompile("seen .*").ReplaceAllString(out.String(), "seen TODAY")
		shown++
		if err != nil || !strings.HasSuffix(got, want[string(e.Key)]) {
			t.Errorf("%v: got\n%s\nwant it to end in\n%s", err, got, want[string(e.Key)])
		}
	}
	if shown != len(want) {
		t.Errorf("%d keys were shown", shown)
	}
}
