package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

const syncAtOnce = "repl-diskless-sync-delay 0"

func wantBackedUp(t *testing.T, want *testserver.State, kind testserver.Kind, path string) {
	t.Helper()
	if diff := testserver.Diff(want.WithoutBookkeeping(), testserver.StateOf(t, kind, path).WithoutBookkeeping()); diff != "" {
		t.Errorf("%s: %s", path, diff)
	}
}

func TestBackupWritesEveryForm(t *testing.T) {
	server := testserver.Start(t, testserver.Redis74, testserver.Options{Config: []string{syncAtOnce}})
	server.DoAll(append(workload.Populate(server.Kind, workload.All), []string{"DEBUG", "SET-ACTIVE-EXPIRE", "0"}, []string{"SET", "brief", "v", "PX", "1"}))
	url := "unix://" + server.Socket
	paths := []string{scratch(t, "x.rdb"), scratch(t, "x.aof"), scratch(t, "x/")}
	zipped := scratch(t, "x.rdb.zst")
	for _, path := range append(paths, zipped) {
		rdbtool(t, "backup", url, "-o", path).exits(0).says("Wrote ")
		rdbtool(t, "dump", path, "--match", "brief").exits(0).prints(`"brief"`)
		rdbtool(t, "backup", url, "-o", path).exits(2).says("--force")
	}
	piped := rdbtool(t, "backup", url, "-o", "-", "--to", "rdb").exits(0).stdout
	rdbtool(t, "backup", url, "-o", paths[0], "--force").exits(0).says("verified")
	for _, path := range append(paths, writeFile(t, scratch(t, "piped.rdb"), []byte(piped))) {
		wantBackedUp(t, server.State(), server.Kind, path)
	}
}

func TestBackupLogsInOverTLSWithTheLeastRights(t *testing.T) {
	const password = "s3/cr@t"
	cert, port := testserver.NewCertificate(t), testserver.FreePort(t)
	server := testserver.Start(t, testserver.Redis88, testserver.Options{Config: append(cert.Config(port), syncAtOnce,
		"user copier on >"+password+" +info +psync +replconf",
		"user scanner on >"+password+" +info +scan +dump +select +dbsize +multi +exec +memory|usage +pexpiretime +function|dump +client|no-touch ~*")})
	server.DoAll(workload.Populate(server.Kind, workload.All))
	t.Setenv("REDISCLI_AUTH", password)
	backUp := func(code int, login string, flags ...string) outcome {
		t.Helper()
		path := scratch(t, "x.rdb")
		o := rdbtool(t, append([]string{"backup", "rediss://" + login + "@127.0.0.1:" + port, "-o", path,
			"--cacert", cert.Cert, "--cert", cert.Cert, "--key", cert.Key}, flags...)...).exits(code)
		if strings.Contains(o.stdout+o.stderr, "s3") && !strings.Contains(path, "s3") {
			t.Errorf("the password shows in: %s", o.stderr)
		}
		if code == 0 {
			wantBackedUp(t, server.State(), server.Kind, path)
		} else {
			wantNothingBeside(t, path)
		}
		return o
	}
	backUp(0, "copier")
	backUp(0, "scanner:"+password, "--scan").says("no single moment")
	backUp(2, "scanner").says("forbids replication", "--scan")
	backUp(2, "copier:wrong"+password).says("password is wrong")
}

func TestMisplacedURLShowsNoPassword(t *testing.T) {
	t.Chdir(t.TempDir())
	log := writeAOF(t, "SET k v")
	for _, password := range []string{"s3cret", `s3cret"\s3cret`, "s3cret//s3cret/s3cret@s3cret"} {
		url := "redis://ann:" + password + "@db.test"
		for _, args := range [][]string{
			{"dump", url}, {url}, {"backup", "out.rdb", url}, {"backup", "out.rdb", "-o", url}, {"backup", url + ":x", "-o", "x.rdb"},
			{"convert", log, "-o", url + "/x.rdb"}, {"convert", log, "-o", url}, {"dump", log, "--db", url},
		} {
			if o := rdbtool(t, args...).exits(2); strings.Contains(o.stdout+o.stderr, "s3cret") {
				t.Errorf("%q: %s", args, o.stderr)
			}
		}
	}
}

func TestBackupRefusesWrongUsage(t *testing.T) {
	url, dir := "unix://"+scratch(t, "none"), scratch(t, "out")
	for want, args := range map[string][]string{
		"-o DEST is missing":        {},
		"--keep-for needs --follow": {"-o", dir, "--keep-for", "1h"},
		"give -o a directory":       {"-o", dir + ".rdb", "--follow"},
		"not an fsync policy":       {"-o", dir, "--follow", "--fsync", "never"},
		"number of changes":         {"-o", dir, "--follow", "--save", "900"},
		"cannot be negative":        {"-o", dir, "--follow", "--keep-for", "-1h"},
		"whole number":              {"-o", dir, "--follow", "--auto-aof-rewrite-percentage", "-1"},
		"need a rediss://":          {"-o", dir, "--cacert", "ca.pem"},
		"dial unix":                 {"-o", dir, "--follow"},
	} {
		rdbtool(t, append([]string{"backup", url}, args...)...).exits(2).says(want)
	}
	wantNothingBeside(t, dir)
}

func TestBackupOfACluster(t *testing.T) {
	t.Parallel()
	nodes, dir := testserver.StartCluster(t, testserver.Redis72, 3, syncAtOnce, "user copier on >pw +info +psync +replconf +cluster|slots +cluster|nodes"), scratch(t, "shards")
	for _, node := range nodes {
		node.Pipeline([][]string{{"SET", "a", "1"}, {"SET", "b", "2"}, {"SET", "c", "3"}})
	}
	url := "redis://copier:pw@" + nodes[1].Addr
	rdbtool(t, "backup", url, "-o", dir+".rdb").exits(2).says("part of a cluster")
	rdbtool(t, "backup", url, "-o", dir).exits(0).says("Wrote 1 key from " + nodes[2].Addr)
	for i, node := range nodes {
		wantBackedUp(t, node.State(), node.Kind, filepath.Join(dir, "shard-"+strconv.Itoa(i+1)+".rdb"))
	}
}

// startFollower runs the program until it is attached, and returns what ends it with a signal.
func startFollower(t *testing.T, args ...string) (stop func(os.Signal)) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("no signal can be sent")
	}
	child := exec.CommandContext(t.Context(), os.Args[0], append([]string{"backup", "--follow"}, args...)...)
	child.Env = append(os.Environ(), asProgram+"=1")
	stderr, err := child.StderrPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(stderr)
	await := func(text string) {
		t.Helper()
		for !strings.Contains(lines.Text(), text) {
			if !lines.Scan() {
				t.Fatalf("the follower ended without saying %q: %v (reading: %v)", text, child.Wait(), lines.Err())
			}
			t.Log(lines.Text())
		}
	}
	await("following")
	return func(signal os.Signal) {
		t.Helper()
		if err := child.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		await("stopped")
		if err := child.Wait(); err != nil {
			t.Fatalf("after %v: %v", signal, err)
		}
	}
}

func awaitKey(t *testing.T, dir, key string) {
	t.Helper()
	testserver.Eventually(t, key+" in the AOF", func() bool {
		o := rdbtool(t, "dump", dir, "--match", key)
		return o.code == 0 && o.stdout != ""
	})
}

func TestFollowEndsCleanlyAndGoesOn(t *testing.T) {
	t.Parallel()
	server, dir := testserver.Start(t, testserver.Valkey9, testserver.Options{Config: []string{syncAtOnce}}), scratch(t, "backup")
	url := "unix://" + server.Socket
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		server.Do("INCR", "runs")
		stop := startFollower(t, url, "-o", dir, "--save", "900 1", "--fsync", "no")
		server.Do("SET", signal.String(), "1")
		awaitKey(t, dir, signal.String())
		rdbtool(t, "backup", url, "-o", dir, "--follow").exits(2).says("in use")
		stop(signal)
		wantBackedUp(t, server.State(), server.Kind, dir)
		wantBackedUp(t, server.State(), server.Kind, filepath.Join(dir, "dump.rdb"))
	}
	if full := server.Info("sync_full"); full != "1" {
		t.Errorf("%s full syncs", full)
	}
	server.Do("CONFIG", "SET", "min-replicas-to-write", "1")
	rdbtool(t, "backup", url, "-o", dir, "--follow").exits(1).says("min-replicas-to-write", "--count-as-replica")
}

func TestFlushIsUndoneFromAFollowersAOF(t *testing.T) {
	t.Parallel()
	server, dir := testserver.Start(t, testserver.Redis72, testserver.Options{Config: []string{syncAtOnce}}), scratch(t, "backup")
	server.DoAll(workload.Populate(server.Kind, workload.All))
	stop := startFollower(t, "unix://"+server.Socket, "-o", dir)
	server.Pipeline(workload.Random(server.Kind, 1, 300, workload.Basic&^workload.Flushes))
	before := server.State()
	server.Do("SET", "later", "1")
	want := server.State()
	server.DoAll([][]string{{"DEL", "later"}, {"FLUSHALL"}, {"SET", "later", "1"}, {"SET", "last", "1"}})
	awaitKey(t, dir, "last")

	// The follower is still running.
	earlier, rescued := scratch(t, "earlier.rdb"), scratch(t, "rescued")
	rdbtool(t, "convert", dir, "--before", "flush", "-o", earlier).exits(0)
	wantBackedUp(t, before, server.Kind, earlier)
	rdbtool(t, "aof", "repair", dir, "--undo-flush", "-o", rescued).exits(0)
	stop(syscall.SIGTERM)
	rdbtool(t, "restore", rescued, urlOf(server), "--on-conflict", "skip").exits(0).says("Skipped 2 keys")
	for _, holder := range []*testserver.Server{testserver.Start(t, server.Kind, testserver.Options{Load: rescued}), server} {
		if n := holder.Do("DEL", "last").Int; n != 1 {
			t.Error("a write after the flush is gone")
		}
		wantHeld(t, want, holder.State())
	}
}

func TestAFollowersOlderGenerationsArePointedAt(t *testing.T) {
	t.Parallel()
	server, dir := testserver.Start(t, testserver.Redis72, testserver.Options{Config: []string{"repl-diskless-sync no"}}), scratch(t, "backup")
	server.Do("SET", "a", "1")
	stop := startFollower(t, urlOf(server), "-o", dir)
	awaitKey(t, dir, "a")
	server.DoAll([][]string{{"FLUSHALL"}, {"SET", "b", "2"}})
	awaitKey(t, dir, "b")
	rdbtool(t, "inspect", dir).exits(0).prints("The follower keeps that data")
	stop(os.Interrupt)

	server.DoAll([][]string{{"DEBUG", "CHANGE-REPL-ID"}, {"SET", "c", "3"}})
	stop = startFollower(t, urlOf(server), "-o", dir)
	awaitKey(t, dir, "c")
	stop(os.Interrupt)
	generation := filepath.Join(dir, "generations", "000001-")
	rdbtool(t, "inspect", dir).exits(0).says(generation)
	rdbtool(t, "aof", "repair", dir, "--undo-flush").exits(1).says("a full sync", "--from "+generation)
}

func TestMisplacedPasswordsAreNotShown(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"help", "redis://:SECRET@host"}, {"backup", "-aSECRET"}} {
		if o := rdbtool(t, args...).exits(2); strings.Contains(o.stdout+o.stderr, "SECRET") {
			t.Errorf("%q: %s%s", args, o.stdout, o.stderr)
		}
	}
	rdbtool(t, "help", "aof", "repair").exits(0).prints("--undo-flush")
}
