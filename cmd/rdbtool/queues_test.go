//go:build unix

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A queueApp is a real application in testdata/queues, with a server and a journal of its jobs.
type queueApp struct {
	*testing.T
	command          []string
	env              []string
	variant, journal string
	server           *testserver.Server
}

func missingApp(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("RDBTOOL_REQUIRE_SERVERS") != "" {
		t.Fatalf("%s is not installed", what)
	}
	t.Skipf("%s is not installed", what)
}

func newQueueApp(t *testing.T, name, variant string, server *testserver.Server) *queueApp {
	t.Helper()
	a := &queueApp{T: t, variant: variant, journal: writeFile(t, scratch(t, "journal"), nil), server: server}
	if name == "rq" {
		a.command, a.env = []string{"/usr/bin/python3", "-B", inModule(t, "testdata/queues/rq_app.py")}, nil
		if exec.Command(a.command[0], "-c", "import importlib.util as u; assert u.find_spec('rq')").Run() != nil {
			missingApp(t, "Debian's python3-rq")
		}
		return a
	}
	program, err := server.Kind.Program("server")
	succeed(t, err)
	modules := filepath.Join(program, "..", "..", "..", "bullmq", "node_modules")
	if _, err := os.Stat(modules); err != nil {
		missingApp(t, `BullMQ ("make servers")`)
	}
	a.command, a.env = []string{"node", inModule(t, "testdata/queues/bullmq.js")}, []string{"NODE_PATH=" + modules}
	return a
}

// start returns once the role is ready.
func (a *queueApp) start(role, db, variant string) (stop func()) {
	a.Helper()
	cmd := exec.CommandContext(a.Context(), a.command[0], append(slices.Clone(a.command[1:]), role, a.server.Socket, a.journal, db, variant)...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), a.env...), &stderr
	stdin, err := cmd.StdinPipe()
	succeed(a.T, err)
	stdout, err := cmd.StdoutPipe()
	succeed(a.T, err)
	succeed(a.T, cmd.Start())
	stop = func() {
		a.Helper()
		_ = stdin.Close()
		if err := cmd.Wait(); err != nil {
			a.Fatalf("%s: %v\n%s", role, err, &stderr)
		}
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		stop()
		a.Fatalf("%s ended before it was ready", role)
	}
	return stop
}

// flush destroys the jobs that the application has made, and returns once it is making more.
func (a *queueApp) flush() (stopLoad func()) {
	a.Helper()
	stop := a.start("fill", "0", a.variant)
	a.server.Do("FLUSHALL")
	stop()
	return a.start("load", "0", a.variant)
}

func (a *queueApp) runs() map[string]int {
	runs := map[string]int{}
	for line := range strings.Lines(string(readFile(a.T, a.journal))) {
		if what, job, _ := strings.Cut(strings.TrimSpace(line), " "); what == "ran" {
			runs[job]++
		} else {
			runs[job] += 0
		}
	}
	return runs
}

// wantEachRunOnce starts workers, and more of them for the old jobs if those have another database or name.
func (a *queueApp) wantEachRunOnce(oldDB, oldVariant string) {
	a.Helper()
	stops := []func(){a.start("drain", "0", "")}
	if oldDB != "0" || oldVariant != "" {
		stops = append(stops, a.start("drain", oldDB, oldVariant))
	}
	for deadline := time.Now().Add(90 * time.Second); time.Now().Before(deadline) && slices.Contains(slices.Collect(maps.Values(a.runs())), 0); {
		time.Sleep(50 * time.Millisecond)
	}
	time.Sleep(300 * time.Millisecond) // for any job that would run again
	for _, stop := range stops {
		stop()
	}
	runs := a.runs()
	if len(runs) < 70 {
		a.Fatalf("only %d jobs were made", len(runs))
	}
	maps.DeleteFunc(runs, func(_ string, n int) bool { return n == 1 })
	if len(runs) > 0 {
		a.Errorf("%d jobs did not run once: %v", len(runs), runs)
	}
}

func TestEveryJobOfARealQueueRunsAfterARescue(t *testing.T) {
	t.Parallel()
	const renumber, mapDB, rename = "--renumber bull:q:*", "--map-db 0=5", "--rename-prefix bull:q:=bull:q-old:"
	for i, c := range []struct {
		app, variant, flags string
		// refused has the ways that would lose jobs.
		refused []string
	}{
		{"bullmq", "flows", renumber, []string{"", rename}},
		{"bullmq", "plain", rename, []string{"--only-restored"}},
		{"bullmq", "parents", mapDB, []string{"", renumber, rename}},
		{"rq", "", "", []string{"--only-restored", "--rename-prefix rq:=old:"}},
		{"rq", "", mapDB, nil},
	} {
		for j, way := range []string{"offline", "apply"} {
			t.Run(strings.Join([]string{c.app, c.variant, c.flags, way}, " "), func(t *testing.T) {
				t.Parallel()
				kind := testserver.Kinds[(i+2*j)%len(testserver.Kinds)]
				a := newQueueApp(t, c.app, c.variant, testserver.Start(t, kind, testserver.Options{AppendOnly: true}))
				stopLoad := a.flush()
				result := scratch(t, "rescued.aof")
				output := []string{"--apply", urlOf(a.server), "--save-in", t.TempDir()}
				if way == "offline" {
					stopLoad()
					output = []string{"-o", result}
				}
				rescue := func(flags string) outcome {
					return rdbtool(t, slices.Concat([]string{"aof", "repair", a.server.AOFPath(), "--undo-flush"}, strings.Fields(flags), output)...)
				}
				for _, flags := range c.refused {
					if way == "offline" || flags != "--only-restored" {
						rescue(flags).exits(1).says("Nothing was written")
					}
				}
				rescue(c.flags).exits(0)
				if way == "offline" {
					a.server = testserver.Start(t, kind, testserver.Options{Load: result})
				} else {
					rescue(c.flags).exits(0).says("Nothing remains")
					stopLoad()
				}
				a.wantEachRunOnce(map[bool]string{true: "5", false: "0"}[c.flags == mapDB], map[bool]string{true: "renamed"}[c.flags == rename])
			})
		}
	}
}

// A streamWorker reads a stream through a group, as a worker does: first what it was given before, and then what is new.
type streamWorker struct {
	client *testserver.Client
	runs   map[string]int
}

func (w streamWorker) work(from string, count int) error {
	reply, err := w.client.Do("XREADGROUP", "GROUP", "workers", "w", "COUNT", strconv.Itoa(count), "STREAMS", "jobs", from)
	if err != nil || reply.Nil {
		return err
	}
	for _, entry := range reply.Array[0].Array[1].Array {
		w.runs[entry.Array[1].Array[1].Text]++
		if _, err := w.client.Do("XACK", "jobs", "workers", entry.Array[0].Text); err != nil {
			return err
		}
	}
	return nil
}

func TestEveryJobOfAStreamRunsAfterARescue(t *testing.T) {
	t.Parallel()
	for i, way := range []string{"--redeliver -o", "--redeliver --apply", "--map-db 0=5 -o", "--map-db 0=5 --apply", "--redeliver --apply"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, testserver.Kinds[i], testserver.Options{AppendOnly: true})
			client, err := testserver.Dial("unix", server.Socket)
			succeed(t, err)
			defer func() { _ = client.Close() }()
			w, made := streamWorker{client, map[string]int{}}, 0
			produce := func(n int) (err error) {
				for ; n > 0 && err == nil; n-- {
					made++
					_, err = client.Do("XADD", "jobs", "*", "job", strconv.Itoa(made))
				}
				return err
			}
			server.Do("XGROUP", "CREATE", "jobs", "workers", "$", "MKSTREAM")
			succeed(t, produce(100))
			succeed(t, w.work(">", 30))
			server.Do("XREADGROUP", "GROUP", "workers", "w", "COUNT", "5", "STREAMS", "jobs", ">") // in flight
			server.DoAll([][]string{{"FLUSHALL"}, {"XGROUP", "CREATE", "jobs", "workers", "$", "MKSTREAM"}})
			time.Sleep(2 * time.Millisecond) // Otherwise the server may give out an old ID again.
			succeed(t, produce(10))
			succeed(t, w.work(">", 4))

			flags, result := strings.Fields(way), scratch(t, "rescued.aof")
			output, isLive := []string{"-o", result}, strings.HasSuffix(way, "--apply")
			var load errgroup.Group
			var stop atomic.Bool
			if isLive {
				output = []string{"--apply", urlOf(server), "--save-in", t.TempDir()}
				load.Go(func() (err error) {
					for i := 0; i < 5000 && err == nil && !stop.Load(); i++ {
						err = cmp.Or(w.work(">", 1), produce(1))
						time.Sleep(time.Millisecond)
					}
					return err
				})
			}
			command := slices.Concat([]string{"aof", "repair", server.AOFPath(), "--undo-flush"}, output)
			rdbtool(t, command...).exits(1).says("would never be delivered", "--redeliver", "--map-db 0=5")
			rdbtool(t, append(command, flags[:len(flags)-1]...)...).exits(0)
			stop.Store(true)
			succeed(t, load.Wait())
			if !isLive {
				server = testserver.Start(t, server.Kind, testserver.Options{Load: result})
			}
			w.client = server.Client
			for _, db := range []string{"0", "5"} {
				server.Do("SELECT", db)
				for _, from := range []string{"0", ">"} {
					if server.Do("EXISTS", "jobs").Int == 1 {
						succeed(t, w.work(from, 100000))
					}
				}
			}
			for job := 1; job <= made; job++ {
				if n := w.runs[strconv.Itoa(job)]; n != 1 {
					t.Errorf("job %d ran %d times", job, n)
				}
			}
		})
	}
}
