package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A dataSet is an RDB or AOF that the server writes from seeded commands.
type dataSet struct {
	name  string
	keys  int // at scale 1
	isAOF bool
	from  *dataSet // what the server loads first
	fill  func(*feeder)
}

const (
	mixedKeys = 2_000_000
	tinyKeys  = 8_000_000
	churnKeys = 200_000
)

var (
	mixed = &dataSet{name: "mixed", keys: mixedKeys, fill: (*feeder).mixed}
	tiny  = &dataSet{name: "tiny", keys: tinyKeys, fill: (*feeder).tiny}
	churn = &dataSet{name: "churn", keys: churnKeys, isAOF: true, fill: func(f *feeder) { f.churn(5_000_000, "") }}
	tail  = &dataSet{name: "tail", keys: mixedKeys, isAOF: true, from: mixed, fill: func(f *feeder) { f.churn(500_000, "") }}

	changed = &dataSet{name: "changed", keys: mixedKeys, from: mixed, fill: (*feeder).changeTTLs}

	flushedTail = &dataSet{name: "flushed-tail", keys: mixedKeys, isAOF: true, from: tail, fill: (*feeder).flushAll}

	tenth = &dataSet{name: "tenth", keys: mixedKeys / 10, fill: func(f *feeder) {
		scaled := f.scaled
		f.scaled = func(n int) int { return scaled(n / 10) }
		f.mixed()
	}}
	flushedTenth = &dataSet{name: "flushed-tenth", keys: tenth.keys, isAOF: true, from: tenth, fill: (*feeder).flushAll}

	hugeList   = hugeKey("huge-list", func(_, text string) []string { return []string{"RPUSH", "k", text} })
	hugeHash   = hugeKey("huge-hash", func(n, text string) []string { return []string{"HSET", "k", n, text} })
	hugeStream = hugeKey("huge-stream", func(n, text string) []string { return []string{"XADD", "k", n, "f", text} })
)

// hugeKey is one key of 2 GB, in elements of 1,000 bytes that LZF cannot shrink.
func hugeKey(name string, add func(n, text string) []string) *dataSet {
	return &dataSet{name: name, keys: 1, fill: func(f *feeder) {
		noise := make([]byte, 750)
		for i := range f.scaled(2_000_000) {
			for j := range noise {
				noise[j] = byte(f.Uint32())
			}
			f.send(add(strconv.Itoa(i+1), base64.StdEncoding.EncodeToString(noise))...)
		}
	}}
}

func (b *bench) scaled(n int) int { return int(float64(n) * b.scale) }

func (b *bench) home(d *dataSet) string {
	return filepath.Join(b.dir, fmt.Sprint([]string{"x", "second-x"}[b.variant], b.scale), d.name)
}

// path returns the data set's RDB or AOF directory.
func (b *bench) path(d *dataSet) string {
	if d.isAOF {
		return filepath.Join(b.home(d), "appendonlydir")
	}
	return filepath.Join(b.home(d), "dump.rdb")
}

// prepare writes a data set unless an earlier run has.
func (b *bench) prepare(d *dataSet) error {
	var options testserver.Options
	if d.from != nil {
		if err := b.prepare(d.from); err != nil {
			return err
		}
		options.Load = b.path(d.from)
	}
	if _, err := os.Stat(b.path(d)); err == nil {
		return nil
	}
	log.Print("writing ", b.path(d))
	dir := b.home(d)
	options.Dir = dir + ".partial" // an interrupted run must not pass for a data set
	if err := os.RemoveAll(options.Dir); err != nil {
		return err
	}
	server, err := testserver.Launch(peerKind, options)
	if err != nil {
		return err
	}
	if err := errors.Join(b.write(d, server), server.Stop()); err != nil {
		return fmt.Errorf("%s: %w", d.name, err)
	}
	if d.isAOF {
		if err := os.RemoveAll(filepath.Join(options.Dir, "dump.rdb")); err != nil {
			return err
		}
	}
	return os.Rename(options.Dir, dir)
}

func (b *bench) write(d *dataSet, server *testserver.Process) error {
	if d.isAOF {
		// If the AOF is not on yet, this makes what is loaded its base.
		if _, err := server.Client.Do("CONFIG", "SET", "aof-timestamp-enabled", []string{"no", "yes"}[b.variant], "appendonly", "yes"); err != nil {
			return err
		}
		if err := server.AwaitRewrite(); err != nil {
			return err
		}
	}
	f := &feeder{Rand: rand.New(rand.NewPCG(uint64(1+b.variant), 2)), client: server.Client, scaled: b.scaled, variant: b.variant}
	d.fill(f)
	f.flush()
	if f.err != nil || d.isAOF {
		return f.err
	}
	_, err := server.Save()
	return err
}
