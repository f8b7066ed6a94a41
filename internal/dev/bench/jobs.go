package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// A job is one row of the table.
type job struct {
	name   string
	args   string // for rdbtool; SOURCE stands for the data, SCRATCH for an empty folder and SERVER for an empty server
	data   *dataSet
	peer   peer
	peerOn *dataSet // if the peer works on other data
	target float64  // how many times as fast as the peer
	memory bound
	input  input
	// run, if set, takes the place of args.
	run func(b *bench, source string) (cost, error)
	// keys, if there are any, are pressed in the browser. The job's time is then that of the slowest answer.
	keys   []string
	within time.Duration
}

// An input is how the data reaches rdbtool.
type input string

const (
	plainFile input = ""
	piped     input = ", piped"
	zstdFile  input = ", zstd"
)

// A bound on peak memory is the sum of its parts.
type bound struct {
	fixed, perKey uint64
	ofPeer        float64
}

var modest = bound{fixed: 128 << 20}

// browsing is 192 MiB for mixed.
var browsing = bound{fixed: 192<<20 - 48*mixedKeys, perKey: 48}

// keyJobs walk down to a list of keys, sort it, filter, and open a huge value.
var keyJobs = []job{{
	name: "browse, slowest key press", args: "browse SOURCE", data: mixed, memory: browsing, within: 50 * time.Millisecond,
	keys: strings.Split("jkljjj Gntmh/rank:huge\r\r G?", ""),
}}

var jobs = []job{
	{name: "check", args: "check SOURCE", data: mixed, peer: checkRDB, target: 4, memory: bound{fixed: modest.fixed, perKey: 8}},
	{name: "check", args: "check SOURCE", data: tiny, peer: checkRDB, target: 4, memory: bound{fixed: modest.fixed, perKey: 8}},
	{name: "inspect", args: "inspect SOURCE", data: mixed, peer: checkRDB, target: 2.5, memory: modest},
	{name: "dump", args: "dump SOURCE", data: mixed, peer: checkRDB, target: 1.7, memory: modest},
	{name: "dump --format resp", args: "dump SOURCE --format resp", data: mixed, peer: checkRDB, target: 2, memory: modest},
	{name: "dump --match", args: "dump SOURCE --match rare:*", data: mixed, peer: checkRDB, target: 8, memory: modest},
	{name: "dump, 2,000 --match", args: "dump SOURCE --match rare:*" + manyMatches(2000), data: mixed, peer: checkRDB, target: 6, memory: modest},
	{name: "get", args: "get SOURCE rare:0", data: mixed, peer: checkRDB, target: 8, memory: modest},
	{name: "grep -F", args: "grep -F language:1- SOURCE", data: mixed, peer: checkRDB, target: 4, memory: modest},
	{name: "browse, until indexed", args: "browse SOURCE", data: mixed, peer: inspect, target: 0.5, memory: browsing},
	{name: "check", args: "check SOURCE", data: churn, peer: checkAOF, target: 8, memory: modest},
	{name: "convert", args: "convert SOURCE -o SCRATCH/x.rdb", data: churn, peer: loadAndSave, target: 3, memory: bound{ofPeer: 3}},
	{name: "convert", args: "convert SOURCE -o SCRATCH/x.rdb", data: tail, peer: loadAndSave, target: 5, memory: bound{ofPeer: 1.0 / 5}},
	{
		name: "aof repair --undo-flush", args: "aof repair SOURCE --undo-flush -o SCRATCH/rescued",
		data: flushedTail, peer: loadAndSave, peerOn: tail, target: 4, memory: bound{ofPeer: 1.0 / 3},
	},
	{name: "restore", args: "restore SOURCE SERVER", data: mixed, peer: pipeCommands, target: 1, memory: bound{fixed: modest.fixed, perKey: 8}},
	{name: "restore", args: "restore SOURCE SERVER", data: tiny, peer: pipeCommands, target: 1, memory: bound{fixed: modest.fixed, perKey: 8}},
	{name: "check", args: "check SOURCE", data: changed},
	firstCopy,
	underLoad,
}

// manyMatches returns flags with patterns of each shape, which match no key.
func manyMatches(count int) string {
	var flags strings.Builder
	for i := range count {
		fmt.Fprintf(&flags, []string{" --match user:x%d", " --match user:x%d:*", " --match *:x%d", " --match *:x%d:*"}[i%4], i)
	}
	return flags.String()
}

// memoryJobs have no peer: they show that neither one huge key nor the kind of input breaks a bound.
func memoryJobs() (all []job) {
	for _, j := range []job{
		{name: "dump", args: "dump SOURCE"},
		{name: "inspect", args: "inspect SOURCE"},
		{name: "convert", args: "convert SOURCE -o SCRATCH/x.rdb"},
		{name: "convert to commands", args: "convert SOURCE -o SCRATCH/x.aof"},
	} {
		j.memory = modest
		for _, j.data = range []*dataSet{mixed, hugeList, hugeHash, hugeStream} {
			for _, j.input = range []input{plainFile, piped, zstdFile} {
				all = append(all, j)
			}
		}
	}
	return all
}

func (j job) String() string { return j.name + " on " + j.dataName() }

func (j job) dataName() string { return j.data.name + string(j.input) }

func (j job) peerData() *dataSet { return cmp.Or(j.peerOn, j.data) }

func (b bound) bytes(keys int, peerPeak uint64) uint64 {
	return b.fixed + b.perKey*uint64(keys) + uint64(b.ofPeer*float64(peerPeak))
}
