package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// setLoad is a server that starts all but empty, and then takes SETs as fast as it can.
var setLoad = &dataSet{name: "set-load", keys: 1, fill: func(f *feeder) { f.send("SET", "first", "1") }}

const loadSets = 10_000_000

var (
	firstCopy    = replicaJob("sync, first copy", mixed, 1/1.2, followBySync, timeFirstCopy)
	syncedLoad   = replicaJob("sync, redis-benchmark", setLoad, 0.7, followBySync, timeLoadAndLag)
	followedLoad = replicaJob("backup --follow, redis-benchmark", setLoad, 0, followByBackup, timeLoad)
)

// A follower attaches a target to a source, and returns once that has the data. Its stop returns its peak memory.
type follower func(b *bench, source, target *testserver.Process) (stop func() (uint64, error), err error)

// A trial times a source and a target, which it joins by calling attach.
type trial func(b *bench, source, target *testserver.Process, attach func() error) (time.Duration, error)

// replicaJob runs one trial with a follower of ours and with a real replica.
func replicaJob(name string, data *dataSet, target float64, ours follower, run trial) job {
	using := func(follow follower) func(*bench, string) (cost, error) {
		return func(b *bench, path string) (spent cost, err error) {
			source, err := testserver.Launch(peerKind, testserver.Options{Load: path, TCP: true, Config: sendAtOnce})
			if err != nil {
				return cost{}, err
			}
			defer func() { err = errors.Join(err, source.Stop()) }()
			target, err := testserver.Launch(peerKind, testserver.Options{TCP: true})
			if err != nil {
				return cost{}, err
			}
			defer func() { err = errors.Join(err, target.Stop()) }()
			var stop func() (uint64, error)
			spent.time, err = run(b, source, target, func() (err error) {
				stop, err = follow(b, source, target)
				return err
			})
			if stop != nil {
				peak, stopErr := stop()
				spent.peak, err = peak, errors.Join(err, stopErr)
			}
			return spent, err
		}
	}
	return job{name: name, data: data, run: using(ours), peer: peer{"a real replica", using(followAsReplica)}, target: target, memory: bound{fixed: 128 << 20}}
}

func timeFirstCopy(_ *bench, _, _ *testserver.Process, attach func() error) (time.Duration, error) {
	start := time.Now()
	err := attach()
	return time.Since(start), err
}

func timeLoad(b *bench, source, _ *testserver.Process, attach func() error) (time.Duration, error) {
	program, err := peerKind.Program("benchmark")
	if err := errors.Join(err, attach()); err != nil {
		return 0, err
	}
	load, err := measure(nil, program, "-h", "127.0.0.1", "-p", source.Port(), "-t", "set", "-P", "64", "-q", "-n", strconv.Itoa(b.scaled(loadSets)))
	return load.time, err
}

// timeLoadAndLag fails if the target lacks the last write a second after the load.
func timeLoadAndLag(b *bench, source, target *testserver.Process, attach func() error) (time.Duration, error) {
	spent, err := timeLoad(b, source, target, attach)
	if err == nil {
		_, err = source.Client.Do("SET", "last", "1")
	}
	if err != nil {
		return 0, err
	}
	time.Sleep(time.Second)
	last, err := target.Client.Do("GET", "last")
	if err == nil && last.Nil {
		err = errors.New("the target is still behind a second after the load")
	}
	return spent, err
}

func followAsReplica(_ *bench, source, target *testserver.Process) (func() (uint64, error), error) {
	_, err := target.Client.Do("REPLICAOF", "127.0.0.1", source.Port())
	for info := map[string]string{}; err == nil && info["master_link_status"] != "up"; time.Sleep(10 * time.Millisecond) {
		info, err = target.Client.Info("replication")
	}
	return func() (uint64, error) { return 0, nil }, err
}

func followBySync(b *bench, source, target *testserver.Process) (func() (uint64, error), error) {
	const interrupted = 130
	return startUntil(" copied ", interrupted, exec.Command(b.tool, "sync", "redis://"+source.Addr, "redis://"+target.Addr))
}

// followByBackup writes into the folder of the target, which stays idle.
func followByBackup(b *bench, source, target *testserver.Process) (func() (uint64, error), error) {
	return startUntil("ollowing", 0, exec.Command(b.tool, "backup", "redis://"+source.Addr, "--follow", "-o", filepath.Join(target.Dir, "follower")))
}

// startUntil starts a command, and returns once it has said that. When it is stopped, it must exit with that code.
func startUntil(saying string, code int, cmd *exec.Cmd) (stop func() (uint64, error), err error) {
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	said := ""
	for lines := bufio.NewScanner(stderr); !strings.Contains(said, saying); said += lines.Text() + "\n" {
		if !lines.Scan() {
			return nil, fmt.Errorf("%s: %w\n%s", cmd, cmd.Wait(), said)
		}
	}
	return func() (uint64, error) {
		_ = cmd.Process.Signal(os.Interrupt) // its exit code shows if it has ended
		rest, _ := io.ReadAll(stderr)
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != code {
			return 0, fmt.Errorf("%s: %w\n%s%s", cmd, err, said, rest)
		}
		return peakMemory(cmd.ProcessState), nil
	}, nil
}
