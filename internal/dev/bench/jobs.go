package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A job is one row of the table.
type job struct {
	name string
	// args are for rdbtool. SOURCE stands for the data, OTHER for other, SCRATCH for an empty folder, SERVER for
	// an empty server, LIVE for one that has loaded the data, and BUCKET for an empty bucket.
	args   string
	exit   int // the exit code that is right
	data   *dataSet
	other  *dataSet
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

// A bound on peak memory is the sum of its parts.
type bound struct {
	fixed, perKey uint64
	ofPeer        float64
}

var (
	modest = bound{fixed: 160 << 20}
	// browsing is 192 MiB for mixed.
	browsing = bound{fixed: 192<<20 - 48*mixedKeys, perKey: 48}
	// replaying is for a job whose peer is a server with the same data.
	replaying = bound{fixed: 32 << 20, ofPeer: 1.5}
)

// keyJobs walk down to a list of keys, sort it, filter, and open a huge value.
var keyJobs = []job{{
	name: "browse, slowest key press", args: "browse SOURCE", data: mixed, memory: browsing, within: 50 * time.Millisecond,
	keys: strings.Split("jkljjj Gntmh/rank:huge\r\r G?", ""),
}}

func allJobs() []job {
	return slices.Concat(
		with(job{data: mixed, peer: checkRDB, memory: modest}, rdbJobs),
		with(job{data: churn, peer: checkAOF, memory: modest}, aofJobs),
		with(job{data: churn, peer: loadAndSave, memory: replaying}, replayJobs),
		budgetJobs,
		shapeJobs,
		with(job{data: mixed, memory: modest}, serverJobs),
		[]job{{name: "start-up", args: "dump testdata/demo", data: setLoad, memory: modest, within: 20 * time.Millisecond}},
	)
}

// with returns the jobs with the data, peer and memory bound of usual, where they have none of their own.
func with(usual job, jobs []job) []job {
	jobs = slices.Clone(jobs)
	for i := range jobs {
		j := &jobs[i]
		j.data, j.memory = cmp.Or(j.data, usual.data), cmp.Or(j.memory, usual.memory)
		if j.peer.run == nil {
			j.peer = usual.peer
		}
	}
	return jobs
}

var rdbJobs = []job{
	{name: "check", args: "check SOURCE", target: 6},
	{name: "check", args: "check SOURCE", data: tiny, target: 4},
	{name: "check", args: "check SOURCE", input: piped},
	{name: "check", args: "check SOURCE", input: gzipFile},
	{name: "check", args: "check SOURCE", input: zstdFile},
	{name: "check", args: "check SOURCE", input: tarFile},
	{name: "check", args: "check SOURCE", input: inBucket},
	{name: "inspect", args: "inspect SOURCE", target: 7},
	{name: "inspect --html", args: "inspect SOURCE --html SCRATCH/x.html"},
	{name: "inspect --against", args: "inspect OTHER --against SOURCE", other: changed},
	{name: "browse, until indexed", args: "browse SOURCE", peer: inspect, target: 0.5, memory: browsing},
	{name: "get", args: "get SOURCE rare:0", target: 8},
	{name: "grep -F", args: "grep -F language:1- SOURCE", target: 4},
	{name: "grep", args: "grep language:[12]-[0-9]+ SOURCE"},
	{name: "dump", args: "dump SOURCE", target: 3},
	{name: "dump --format json", args: "dump SOURCE --format json"},
	{name: "dump --format resp", args: "dump SOURCE --format resp", target: 3.5},
	{name: "dump --format csv", args: "dump SOURCE --format csv", target: 2.5},
	{name: "dump --format parquet", args: "dump SOURCE --format parquet", target: 1.5},
	{name: "dump --match", args: "dump SOURCE --match rare:*", target: 8},
	{name: "dump, 2,000 --match", args: "dump SOURCE --match rare:*" + manyMatches(2000), target: 6},
	{name: "digest", args: "digest SOURCE", target: 1.2},
	{name: "diff", args: "diff SOURCE OTHER", other: changed, exit: 1, target: 1},
	{name: "convert --target", args: "convert SOURCE --target redis-6.2 -o SCRATCH/x.rdb"},
	{name: "convert to .aof", args: "convert SOURCE -o SCRATCH/x.aof"},
	{name: "convert to .rdb.gz", args: "convert SOURCE -o SCRATCH/x.rdb.gz", target: 0.9},
	{name: "convert to .rdb.zst", args: "convert SOURCE -o SCRATCH/x.rdb.zst"},
	{name: "convert to a bucket", args: "convert SOURCE -o BUCKET/x.rdb"},
	{name: "convert", args: "convert SOURCE -o SCRATCH/x.rdb", input: jsonLines, target: 1},
	{name: "convert --on-conflict last", args: "convert SOURCE OTHER --on-conflict last -o SCRATCH/x.rdb", other: changed, target: 1.2},
	{name: "split", args: "split SOURCE --shards 3 -o SCRATCH/shards"},
	{name: "salvage", args: "salvage SOURCE -o SCRATCH/x.rdb", target: 1.5},
	{name: "salvage", args: "salvage SOURCE -o SCRATCH/x.rdb", input: cutShort},
	libraryJob("rdb.Entries"),
	libraryJob("rewrite.WriteRDB"),
	libraryJob("rewrite.WriteAOF"),
	libraryJob("rewrite.Salvage"),
}

var aofJobs = []job{
	{name: "check", args: "check SOURCE", target: 10},
	{name: "inspect", args: "inspect SOURCE", target: 1.5, memory: bound{fixed: 256 << 20}}, // it replays
	{name: "aof log", args: "aof log SOURCE", target: 2},
	{name: "aof log --json", args: "aof log SOURCE --json"},
	{name: "get --history", args: "get SOURCE rare:0 --history"},
	{name: "aof repair", args: "aof repair SOURCE -o SCRATCH/repaired", input: cutShort},
	libraryJob("aof.Reader"),
	libraryJob("rewrite.Scan"),
	libraryJob("rewrite.Repair"),
}

var replayJobs = []job{
	{name: "convert", args: "convert SOURCE -o SCRATCH/x.rdb", target: 5},
	{name: "aof rewrite", args: "aof rewrite SOURCE -o SCRATCH/compact"},
	libraryJob("rewrite.Replay"),
	{name: "convert", args: "convert SOURCE -o SCRATCH/x.rdb", data: tail, target: 8, memory: bound{fixed: 32 << 20, ofPeer: 1.0 / 5}},
	{name: "aof repair --undo-deletes", args: "aof repair SOURCE --undo-deletes --since 1 --match doc:* -o SCRATCH/rescued", data: tail},
	{name: "aof repair --undo-writes", args: "aof repair SOURCE --undo-writes --since 1 --command hset --field language -o SCRATCH/rescued", data: tail},
	{
		name: "aof repair --undo-flush", args: "aof repair SOURCE --undo-flush -o SCRATCH/rescued",
		data: flushedTail, peerOn: tail, target: 4, memory: bound{fixed: 32 << 20, ofPeer: 1.0 / 3},
	},
	{name: "rewrite.Undo", run: libraryJob("rewrite.Undo").run, data: flushedTail, peerOn: tail},
}

var serverJobs = []job{
	{name: "restore", args: "restore SOURCE SERVER", peer: pipeCommands, target: 1},
	{name: "restore", args: "restore SOURCE SERVER", data: tiny, peer: pipeCommands, target: 1},
	{
		name: "aof repair --apply", args: "aof repair SOURCE --undo-flush --apply LIVE --save-in SCRATCH",
		data: flushedTenth, peer: pipeCommands, peerOn: tenth,
	},
	{name: "backup", args: "backup LIVE -o SCRATCH/x.rdb", peer: fetchRDB},
	followedLoad,
	firstCopy,
	syncedLoad,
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

// dataSets returns all that the job and its peer read.
func (j job) dataSets() []*dataSet {
	return slices.Compact([]*dataSet{j.data, cmp.Or(j.other, j.data), j.peerData()})
}

func (b bound) bytes(keys int, peerPeak uint64) uint64 {
	return b.fixed + b.perKey*uint64(keys) + uint64(b.ofPeer*float64(peerPeak))
}
