package main

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

func (f *feeder) entryID(number int) string {
	perMillisecond := f.either(3, 1)
	return fmt.Sprintf("%d-%d", shapeClock+number/perMillisecond*f.either(1, 40), number%perMillisecond)
}

// addEntry adds the entry with a number, after the options of XADD.
func (f *feeder) addEntry(key string, number int, options ...string) {
	args := append(append([]string{"XADD", key}, options...), f.entryID(number), "sensor", f.number(1000), "value", f.wordOrNumber())
	if f.variant == 1 && f.IntN(4) == 0 {
		args = append(args, f.word(), f.document(80))
	}
	f.send(args...)
}

func (f *feeder) longStream() {
	for number := range f.some(1_000_000, 1_500_000) {
		f.addEntry("events", number)
	}
}

// pendingEntries is a long stream, of which a group has been given half and acknowledged nothing.
func (f *feeder) pendingEntries() {
	f.longStream()
	f.send("XGROUP", "CREATE", "events", "workers", "0")
	for range f.scaled(5000) {
		f.send("XREADGROUP", "GROUP", "workers", f.shapeKey("worker", f.IntN(8)), "COUNT", "100", "STREAMS", "events", ">")
	}
}

// consumerGroups has capped streams whose groups keep up, and acknowledge nearly all.
func (f *feeder) consumerGroups() {
	added, batch := make([]int, f.some(10, 200)), f.either(5, 2)
	groups := []string{"billing", "audit", "mail"}[:f.either(2, 3)]
	for range f.scaled(250_000) / batch {
		stream := f.IntN(len(added))
		key, first := f.shapeKey("orders", stream), added[stream]
		for i := 0; first == 0 && i < len(groups); i++ {
			f.send("XGROUP", "CREATE", key, groups[i], "0", "MKSTREAM")
		}
		for ; added[stream] < first+batch; added[stream]++ {
			f.addEntry(key, added[stream], "MAXLEN", "~", strconv.Itoa(f.either(10_000, 500)))
		}
		for _, group := range groups {
			f.send("XREADGROUP", "GROUP", group, f.shapeKey("worker", f.IntN(4)), "COUNT", strconv.Itoa(batch), "STREAMS", key, ">")
			for number := first; number < first+batch; number++ {
				if f.IntN(50) > 0 {
					f.send("XACK", key, group, f.entryID(number))
				}
			}
		}
	}
}

//go:embed shapes_bullmq.js
var bullMQScript string

// bullMQ has real BullMQ, from "make servers", make and run jobs.
func (f *feeder) bullMQ() {
	socket, err := f.client.Do("CONFIG", "GET", "unixsocket")
	if err != nil {
		f.err = err
		return
	}
	server, err := peerKind.Program("server")
	if err != nil {
		f.err = err
		return
	}
	node := exec.Command("node", "-e", bullMQScript, socket.Strings()[1], strconv.Itoa(f.some(50_000, 40_000)), strconv.Itoa(f.variant))
	node.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(server, "..", "..", "..", "bullmq", "node_modules"))
	if output, err := node.CombinedOutput(); err != nil {
		f.err = fmt.Errorf("BullMQ: %w\n%s", err, output)
	}
}
