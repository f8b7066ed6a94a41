package split

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/checksum"
)

func TestEvenCoversEverySlotOnce(t *testing.T) {
	for n := 1; n <= MaxShards; n++ {
		layout, err := Even(n)
		if err != nil {
			t.Fatalf("%d shards: %v", n, err)
		}
		next := 0
		for _, shard := range layout.Shards {
			slots := shard.Slots[0]
			if size := slots.Last - slots.First + 1; slots.First != next || size < checksum.Slots/n-1 || size > checksum.Slots/n+2 {
				t.Fatalf("%d shards: %v follows slot %d", n, slots, next-1)
			}
			next = slots.Last + 1
		}
		if next != checksum.Slots {
			t.Fatalf("%d shards end at slot %d", n, next-1)
		}
	}
	for _, n := range []int{-1, 0, MaxShards + 1} {
		if _, err := Even(n); err == nil {
			t.Errorf("%d shards are accepted", n)
		}
	}
}

func nodeLine(id, address, flags, slots string) string {
	return fmt.Sprintf("%s %s %s - 0 1700000000000 1 connected %s\n", strings.Repeat(id, 40), address, flags, slots)
}

func TestParseNodes(t *testing.T) {
	list := nodeLine("a", "10.0.0.2:7000@17000,host.example,tls-port=0,shard-id=ab", "master", "9000-16383 [5-<-bb]") +
		nodeLine("b", ":0@0", "myself,master", "8999 0-8998 [5->-aa]") +
		nodeLine("c", "10.0.0.3:7000@17000", "slave", "") +
		nodeLine("d", "10.0.0.4:7000@17000", "master,fail", "") +
		nodeLine("e", "../::1:7001", "master", "") +
		"vars currentEpoch 6 lastVoteEpoch 0\n"
	const want = "shard-1.rdb b [0-8998 8999]; shard-2-10.0.0.2-7000.rdb a [9000-16383]; shard-3-..-1-7001.rdb e []; "
	for name, text := range map[string]string{
		"as written":       list,
		"saved on Windows": "\ufeff" + strings.ReplaceAll(list, "\n", "\r\n"),
		"pasted":           "\n  " + strings.TrimSpace(strings.ReplaceAll(list, "\n", " \n\n\t")),
	} {
		layout, err := ParseNodes(strings.NewReader(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := ""
		for _, shard := range layout.Shards {
			got += fmt.Sprintf("%s %.1s %v; ", shard.File, shard.Node, shard.Slots)
		}
		if got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestParseNodesNamesTheFault(t *testing.T) {
	first := nodeLine("a", "h:1", "master", "0-100")
	for text, want := range map[string]string{
		"":                 "no primary",
		"\xff\xfea\x00":    "UTF-16",
		first + "ERR no\n": "line 2: it is not a line of nodes.conf",
		first + first:      "slot 0 is listed twice",
		first + nodeLine("b", "h:2", "master", "16384"): `line 2: "16384" is not a slot`,
		first + nodeLine("b", "h:2", "master", "9-3"):   `line 2: "9-3" is not a slot`,
	} {
		if _, err := ParseNodes(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
