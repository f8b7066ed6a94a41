package aof

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/simdisk"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

// A ledger is a program that keeps its data in a Store. Each step is a transaction
// that adds 1 to the keys a and b, and is marked with its number, so that a lost,
// doubled or half-applied step shows.
type ledger struct {
	*Store
	mu        sync.Mutex
	steps     int64 // submitted, or possibly written
	opened    int64 // steps when the Store was opened
	acked     int64 // steps that Wait has returned for
	rewriting func()
}

func ledgerRDB(steps int64) func(io.Writer) error {
	return func(out io.Writer) error {
		w, err := rdb.NewWriter(out, rdb.WriterOptions{})
		if err != nil {
			return err
		}
		value := rdb.StringValue(strconv.AppendInt(nil, steps, 10))
		return errors.Join(w.WriteEntry(&rdb.Entry{Kind: rdb.KindKey, DB: 2, Key: []byte("a"), Value: value}),
			w.WriteEntry(&rdb.Entry{Kind: rdb.KindKey, DB: 2, Key: []byte("b"), Value: value}), w.Close())
	}
}

func (l *ledger) state(cut func() error) (func(io.Writer) error, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	snapshot := ledgerRDB(l.steps)
	return func(w io.Writer) error {
		if l.rewriting != nil {
			l.rewriting()
		}
		return snapshot(w)
	}, cut()
}

func (l *ledger) open(dir string, opts StoreOptions) error {
	opts.State = l.state
	s, err := OpenStore(dir, opts)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Store = s
	l.steps, err = readLedger(dir)
	l.opened = l.steps
	return err
}

func (l *ledger) step() error {
	var b Batch
	b.Multi()
	b.AddStrings(2, "INCR", "a")
	b.AddStrings(2, "INCR", "b")
	b.Exec()
	l.mu.Lock()
	l.steps++
	step := l.steps
	b.Mark(strconv.FormatInt(step, 10))
	n, err := l.Submit(&b)
	l.mu.Unlock()
	if err == nil {
		err = l.Wait(n)
	}
	if err == nil {
		l.mu.Lock()
		l.acked = max(l.acked, step)
		l.mu.Unlock()
	}
	return err
}

// readLedger returns the steps in an AOF, which must be whole.
func readLedger(dir string) (int64, error) {
	log, err := Open(dir)
	if err != nil {
		return 0, err
	}
	defer func() { _ = log.Close() }()
	keys := map[string]int64{}
	snapshot, err := log.RDB()
	for snapshot != nil && err == nil {
		var e *rdb.Entry
		if e, err = snapshot.Next(); err == nil && e.Kind == rdb.KindKey {
			text, _ := e.Value.AppendString(nil)
			keys[string(e.Key)], err = strconv.ParseInt(string(text), 10, 64)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	for commands := log.Commands(); ; {
		c, err := commands.Next()
		switch {
		case errors.Is(err, io.EOF) && keys["a"] == keys["b"]:
			return keys["a"], nil
		case err != nil:
			return 0, fmt.Errorf("with keys %v: %w", keys, err)
		case c.Kind == KindPlain && c.DB == 2:
			keys[string(c.Args[1])]++
		}
	}
}

func serverLedger(t *testing.T, kind testserver.Kind, dir string) int64 {
	t.Helper()
	server := testserver.Start(t, kind, testserver.Options{Load: dir, Config: []string{"aof-load-truncated no"}})
	defer server.Stop()
	server.Do("SELECT", "2")
	a, b := server.Do("INCRBY", "a", "0").Int, server.Do("INCRBY", "b", "0").Int
	if a != b {
		t.Errorf("the server has a = %d and b = %d", a, b)
	}
	return a
}

// A crashTest runs a ledger on a simulated disk, and at every call recovers from
// each state that a power cut could leave.
type crashTest struct {
	t         *testing.T
	policy    FsyncPolicy
	disk      *simdisk.Disk
	ledger    *ledger
	durable   int64            // steps that must survive
	recovered map[string]int64 // steps by image, shared between runs
	fault     error
}

func newCrashTest(t *testing.T, policy FsyncPolicy, recovered map[string]int64, from simdisk.Image) *crashTest {
	c := &crashTest{t: t, policy: policy, disk: simdisk.New(t, from), ledger: new(ledger), recovered: recovered}
	c.disk.Before = func(simdisk.Call) error { c.crash(); return nil }
	return c
}

func (c *crashTest) dir() string { return filepath.Join(c.disk.Root, "log") }

func (c *crashTest) options() StoreOptions {
	return StoreOptions{WriterOptions: WriterOptions{Fsync: c.policy}, fs: c.disk}
}

// randomName is the part of a temporary name that differs between equal states.
var randomName = regexp.MustCompile(`rdbtool-\w+`)

func (c *crashTest) crash() {
	for _, im := range c.disk.Crashes() {
		if c.fault != nil {
			return
		}
		state := randomName.ReplaceAllString(im.String(), "")
		steps, seen := c.recovered[state]
		if !seen {
			var err error
			if steps, err = recoverLedger(c.t, im); err != nil {
				c.fault = fmt.Errorf("%w, from %v", err, im)
				return
			}
			c.recovered[state] = steps
		}
		if steps < c.durable || steps > c.ledger.steps {
			c.fault = fmt.Errorf("%d steps recovered with %d durable of %d, from %v", steps, c.durable, c.ledger.steps, im)
		}
	}
}

func recoverLedger(t *testing.T, im simdisk.Image) (int64, error) {
	d := simdisk.New(t, im)
	l := new(ledger)
	if err := l.open(filepath.Join(d.Root, "log"), StoreOptions{fs: d}); err != nil {
		return 0, err
	}
	if r := l.Recovery(); r.Mark != "" && r.Mark != strconv.FormatInt(l.steps-r.AfterMark/2, 10) {
		return 0, errors.Join(fmt.Errorf("%+v does not describe %d steps", r, l.steps), l.Close())
	}
	return l.steps, l.Close()
}

// run does each action until one fails, and notes what has been reported durable.
func (c *crashTest) run(actions ...func() error) error {
	for _, action := range actions {
		err := action()
		if l := c.ledger; l.Store != nil {
			c.durable = max(c.durable, l.opened+l.Durable())
			if c.policy == FsyncAlways {
				c.durable = max(c.durable, l.acked)
			}
		}
		c.crash()
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *crashTest) open() error   { return c.ledger.open(c.dir(), c.options()) }
func (c *crashTest) step() error   { return c.ledger.step() }
func (c *crashTest) sync() error   { return c.ledger.Sync() }
func (c *crashTest) rotate() error { return c.ledger.Rotate() }
func (c *crashTest) close() error  { return c.ledger.Close() }

func (c *crashTest) reset() (err error) {
	l, opts := c.ledger, c.options()
	l.steps += 7
	opts.State, l.opened = l.state, l.steps
	l.Store, err = ResetStore(c.t.Context(), c.dir(), ledgerRDB(l.steps), strconv.FormatInt(l.steps, 10), opts)
	return err
}

func (c *crashTest) rewrite() (err error) {
	c.ledger.rewriting = func() { err = c.run(c.step, c.sync) }
	rewriteErr := c.ledger.Rewrite(c.t.Context())
	return errors.Join(rewriteErr, err)
}

func (c *crashTest) life() error {
	return c.run(c.open, c.step, c.rotate, c.step, c.sync, c.step, c.rewrite, c.step, c.close)
}

// killAt makes the disk refuse every call from n on, which is what a killed
// process does to it, and then starts the program again.
func (c *crashTest) killAt(n int) (killed bool) {
	watch := c.disk.Before
	c.disk.Before = func(call simdisk.Call) error {
		if call.N >= n {
			return fs.ErrClosed
		}
		return nil
	}
	if c.life() == nil {
		return false
	}
	if c.ledger.Store != nil {
		_ = c.close()
	}
	acked := c.ledger.acked
	c.disk.Before, c.ledger.Store = watch, nil
	noErrors(c.t, c.open())
	if c.ledger.steps < acked {
		c.t.Fatalf("a kill at call %d left %d of %d steps", n, c.ledger.steps, acked)
	}
	c.ledger.acked = 0
	noErrors(c.t, c.run(func() error { return nil }, c.step, c.close))
	return true
}

func TestStoreSurvivesACrashAtEveryCall(t *testing.T) {
	recovered := map[string]int64{}
	// FsyncEverySec differs from FsyncNo only by calling Sync on a timer.
	for _, policy := range []FsyncPolicy{FsyncAlways, FsyncNo} {
		t.Run(policy.String(), func(t *testing.T) {
			simdisk.EverySyncMatters(t, func(forget func(simdisk.Call) bool) error {
				start := func() *crashTest {
					c := newCrashTest(t, policy, recovered, nil)
					c.disk.Forget = forget
					return c
				}
				c := start()
				noErrors(t, c.life())
				if c.fault != nil {
					return c.fault
				}
				c = start()
				noErrors(t, c.run(c.open, c.step, c.close, c.reset, c.step, c.sync, c.close, c.reset, c.close))
				for n := 0; c.fault == nil; n++ {
					if c = start(); !c.killAt(n) {
						break
					}
				}
				return c.fault
			})
		})
	}
	t.Logf("recovered from %d different states", len(recovered))
}

func TestStoreSurvivesAFailureOfEveryCall(t *testing.T) {
	recovered := map[string]int64{}
	for n := 0; ; n++ {
		c := newCrashTest(t, FsyncAlways, recovered, nil)
		var failed simdisk.Call
		c.disk.Before = func(call simdisk.Call) error {
			if call.N != n {
				return nil
			}
			failed = call
			return syscall.ENOSPC
		}
		err := c.life()
		if failed.Op == "" {
			noErrors(t, err)
			return
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("%+v failed, and the program saw %v", failed, err)
		}
		if c.ledger.Store != nil {
			ended, calls := filepath.Ext(failed.Path) == ".aof" && (failed.Op == "Write" || failed.Op == "Sync"), c.disk.Calls()
			stepErr := c.run(c.step)
			closeErr := c.run(c.close)
			if ended && (!errors.Is(stepErr, syscall.ENOSPC) || !errors.Is(closeErr, syscall.ENOSPC) || c.disk.Calls() > calls) {
				t.Errorf("%+v failed, and the AOF went on: %v, %v", failed, stepErr, closeErr)
			}
		}
		c.ledger.Store, c.ledger.acked = nil, 0
		noErrors(t, c.run(c.open, c.step, c.rewrite, c.close), c.fault)
		if left := simdisk.Capture(t, c.dir()); len(left) > 4 { // one file may have been made and never listed
			t.Errorf("%+v failed, and a rewrite later left %v", failed, left)
		}
	}
}

// TestKilledLedger is the program that TestStoreSurvivesKill runs and kills.
func TestKilledLedger(t *testing.T) {
	dir := os.Getenv("LEDGER_DIR")
	if dir == "" {
		return
	}
	policy, err := ParseFsyncPolicy(os.Getenv("LEDGER_FSYNC"))
	l := new(ledger)
	noErrors(t, err, l.open(dir, StoreOptions{WriterOptions: WriterOptions{Fsync: policy, Timestamps: true}}))
	for range 4 {
		go func() {
			for l.step() == nil {
				l.mu.Lock()
				fmt.Println(l.acked) // the process ends here if its parent has gone
				l.mu.Unlock()
			}
		}()
	}
	for {
		noErrors(t, l.Rotate(), l.Rewrite(context.Background()))
	}
}

func TestStoreSurvivesKill(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	var steps int64
	for round := range 6 {
		policy := fsyncPolicies[round%3]
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilledLedger$")
		child.Env = append(os.Environ(), "LEDGER_DIR="+dir, "LEDGER_FSYNC="+policy.String())
		out, err := child.StdoutPipe()
		noErrors(t, err, child.Start())
		var acked int64
		for lines, n := bufio.NewScanner(out), 0; lines.Scan(); n++ {
			acked, err = strconv.ParseInt(lines.Text(), 10, 64)
			noErrors(t, err)
			if n == 40+round*37 {
				noErrors(t, child.Process.Kill())
			}
		}
		_ = child.Wait()
		l := new(ledger)
		noErrors(t, l.open(dir, StoreOptions{}))
		noErrors(t, l.Close())
		if acked <= steps || l.steps < acked {
			t.Fatalf("%v: from %d steps, %d were acknowledged and %d survived", policy, steps, acked, l.steps)
		}
		steps = l.steps
	}
	eachAOFDirServer(t, func(t *testing.T, kind testserver.Kind) {
		if got := serverLedger(t, kind, dir); got != steps {
			t.Errorf("the server has %d steps, want %d", got, steps)
		}
	})
}

func eachAOFDirServer(t *testing.T, test func(*testing.T, testserver.Kind)) {
	for _, kind := range testserver.Kinds {
		if kind.HasAOFDir() {
			t.Run(string(kind), func(t *testing.T) { test(t, kind) })
		}
	}
}
