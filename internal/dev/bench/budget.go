package main

import "fmt"

// wide is churn on ten times as many keys, so that a quarter of its need is above the lowest limit.
var (
	wide        = &dataSet{name: "wide", keys: mixedKeys, isAOF: true, fill: func(f *feeder) { f.churnOn(mixedKeys, 5_000_000, "") }}
	flushedWide = &dataSet{name: "flushed-wide", keys: mixedKeys, isAOF: true, from: wide, fill: func(f *feeder) {
		f.send("FLUSHALL")
		f.churnOn(mixedKeys, 500_000, "")
	}}
)

var budgetJobs = []job{
	withinAQuarter(job{name: "convert", args: "convert SOURCE -o SCRATCH/x.rdb", data: wide}),
	withinAQuarter(job{name: "aof repair --undo-flush", args: "aof repair SOURCE --undo-flush -o SCRATCH/rescued", data: flushedWide}),
}

const lowestLimit = 48 << 20

// withinAQuarter races a job against itself, under a limit of a quarter of the memory that it takes with none.
func withinAQuarter(free job) job {
	needs := map[string]uint64{}
	runFree := func(b *bench, source string) (cost, error) {
		spent, err := b.runTool(free)
		needs[source] = spent.peak
		return spent, err
	}
	runLimited := func(b *bench, source string) (cost, error) {
		if needs[source] == 0 {
			if _, err := runFree(b, source); err != nil {
				return cost{}, err
			}
		}
		limited := free
		limited.args += fmt.Sprint(" --max-memory ", max(needs[source]/4, lowestLimit))
		return b.runTool(limited)
	}
	return job{
		name: free.name + " --max-memory", data: free.data, run: runLimited,
		peer: peer{"the same with no limit", runFree}, target: 0.25, memory: bound{ofPeer: 0.25},
	}
}
