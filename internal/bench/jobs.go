package main

import "cmp"

// A job is one row of the table.
type job struct {
	name   string
	args   string // for rdbtool; SOURCE stands for the data and SCRATCH for an empty folder
	data   *dataSet
	peer   peer
	peerOn *dataSet // if the peer works on other data
	target float64  // how many times as fast as the peer
	memory bound
}

// A bound on peak memory is the sum of its parts.
type bound struct {
	fixed, perKey uint64
	ofPeer        float64
}

var modest = bound{fixed: 128 << 20}

var jobs = []job{
	{name: "check", args: "check SOURCE", data: mixed, peer: checkRDB, target: 4, memory: bound{fixed: modest.fixed, perKey: 8}},
	{name: "check", args: "check SOURCE", data: tiny, peer: checkRDB, target: 4, memory: bound{fixed: modest.fixed, perKey: 8}},
	{name: "inspect", args: "inspect SOURCE", data: mixed, peer: checkRDB, target: 2.5, memory: modest},
	{name: "dump", args: "dump SOURCE", data: mixed, peer: checkRDB, target: 1.7, memory: modest},
	{name: "dump --format resp", args: "dump SOURCE --format resp", data: mixed, peer: checkRDB, target: 2, memory: modest},
	{name: "dump --match", args: "dump SOURCE --match rare:*", data: mixed, peer: checkRDB, target: 8, memory: modest},
	{name: "get", args: "get SOURCE rare:0", data: mixed, peer: checkRDB, target: 8, memory: modest},
	{name: "check", args: "check SOURCE", data: churn, peer: checkAOF, target: 8, memory: modest},
	{name: "convert", args: "convert SOURCE -o SCRATCH/x.rdb", data: churn, peer: loadAndSave, target: 3, memory: bound{ofPeer: 3}},
	{name: "convert", args: "convert SOURCE -o SCRATCH/x.rdb", data: tail, peer: loadAndSave, target: 5, memory: bound{ofPeer: 1.0 / 5}},
	{
		name: "aof repair --undo-flush", args: "aof repair SOURCE --undo-flush -o SCRATCH/rescued",
		data: flushedTail, peer: loadAndSave, peerOn: tail, target: 4, memory: bound{ofPeer: 1.0 / 3},
	},
}

func (j job) String() string { return j.name + " on " + j.data.name }

func (j job) peerData() *dataSet { return cmp.Or(j.peerOn, j.data) }

func (b bound) bytes(keys int, peerPeak uint64) uint64 {
	return b.fixed + b.perKey*uint64(keys) + uint64(b.ofPeer*float64(peerPeak))
}
