package main

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A peer is the way to do a job with what Redis ships.
type peer struct {
	name string
	run  func(b *bench, source string) (cost, error)
}

const peerKind = testserver.Redis88

var (
	checkRDB     = checker("check-rdb", "")
	checkAOF     = checker("check-aof", "appendonly.aof.manifest")
	inspect      = peer{name: "rdbtool inspect", run: func(b *bench, source string) (cost, error) { return measure(nil, b.tool, "inspect", source) }}
	loadAndSave  = peer{name: "start the server, SAVE", run: runServer}
	fetchRDB     = peer{name: "redis-cli --rdb", run: runFetch}
	pipeCommands = peer{name: "redis-cli --pipe", run: runPipe}
)

func checker(name, fileInSource string) peer {
	return peer{name: "redis-" + name, run: func(_ *bench, source string) (cost, error) {
		program, err := peerKind.Program(name)
		if err != nil {
			return cost{}, err
		}
		return measure(nil, program, filepath.Join(source, fileInSource))
	}}
}

// runServer starts the server on an AOF where it lies, so that no copying is timed.
func runServer(_ *bench, aofDir string) (cost, error) {
	start := time.Now()
	server, err := testserver.Launch(peerKind, testserver.Options{Dir: filepath.Dir(aofDir), AppendOnly: true})
	if err != nil {
		return cost{}, err
	}
	snapshot, err := server.Save()
	elapsed := time.Since(start)
	err = errors.Join(err, server.Stop(), os.Remove(snapshot))
	return cost{time: elapsed, peak: peakMemory(server.Ended())}, err
}

// runPipe sends the data to an empty server as commands, which are ready before the clock starts.
func runPipe(b *bench, source string) (cost, error) {
	cli, err := peerKind.Program("cli")
	if err != nil {
		return cost{}, err
	}
	path, err := b.converted(source, ".aof")
	if err != nil {
		return cost{}, err
	}
	commands, err := os.Open(path)
	if err != nil {
		return cost{}, err
	}
	spent, err := withServer("", func(socket string) (cost, error) { return measure(commands, cli, "-s", socket, "--pipe") })
	return spent, errors.Join(err, commands.Close())
}

// runFetch has redis-cli take an RDB from a server.
func runFetch(b *bench, source string) (cost, error) {
	cli, err := peerKind.Program("cli")
	if err != nil {
		return cost{}, err
	}
	copied := filepath.Join(b.dir, "fetched.rdb")
	spent, err := withServer(source, func(socket string) (cost, error) { return measure(nil, cli, "-s", socket, "--rdb", copied) })
	return spent, errors.Join(err, os.Remove(copied))
}

// sendAtOnce keeps a server from waiting for more replicas before it sends an RDB.
var sendAtOnce = []string{"repl-diskless-sync-delay 0"}

// withServer starts a server, which is empty if there is nothing to load.
func withServer(load string, run func(socket string) (cost, error)) (cost, error) {
	server, err := testserver.Launch(peerKind, testserver.Options{Load: load, Config: sendAtOnce})
	if err != nil {
		return cost{}, err
	}
	spent, err := run(server.Socket)
	return spent, errors.Join(err, server.Stop())
}
