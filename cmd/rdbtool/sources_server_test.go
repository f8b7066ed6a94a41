package main

import (
	"os"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestAServerIsASource(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{Config: []string{syncAtOnce}})
		server.DoAll(lines("1..50 HSET user:# name name-#; SET t v PXAT 4102444800000; SELECT 3; RPUSH user:7 in-three; SELECT 0"))
		url, copied := urlOf(server), scratch(t, "copy.rdb")

		rdbtool(t, "get", url, "user:7").exits(0).prints("name-7", "in-three")
		rdbtool(t, "get", url, "nobody").exits(1).says(`has no key "nobody"`)
		if stats := server.Do("INFO", "commandstats").Text; fullSyncs(server) != "0" || strings.Contains(stats, "cmdstat_scan") || !strings.Contains(stats, "cmdstat_dump:calls=4,") {
			t.Errorf("get read more than its key in each database:\n%s", stats)
		}
		rdbtool(t, "convert", url, "-o", copied).exits(0)
		other := testserver.Start(t, kind, testserver.Options{Load: copied, Config: []string{syncAtOnce}})
		wantHeld(t, server.State(), other.State())
		rdbtool(t, "diff", copied, url).exits(0).says("52 the same")
		other.Do("HSET", "user:9", "name", "changed")
		rdbtool(t, "diff", url, urlOf(other), "--scan", "--match", "user:*").exits(1).prints("user:9", "changed").says("1 changed")

		rdbtool(t, "backup", url, "-o", copied, "--force", "--type", "hash", "--exclude", "user:5*").exits(0).says("Wrote 48 keys")
		other.DoAll(lines("FLUSHALL; 1..49 HSET user:# name name-#; DEL user:5"))
		wantHeld(t, other.State(), testserver.StateOf(t, kind, copied))
	})
}

func TestAServerAsASourceLeavesNoFileAndShowsNoPassword(t *testing.T) {
	const password = "s3cr3t/w0rd"
	server := testserver.Start(t, testserver.Redis74, testserver.Options{TCP: true, Config: []string{syncAtOnce, "user reader on >" + password + " ~* +@all"}})
	server.DoAll(lines("1..5 SET key:# x"))
	saved := server.Save() // first, since SAVE is refused while the child of a copy lives
	out, temporary := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Chdir(temporary)
	good := "redis://reader:" + password + "@" + server.Addr
	for _, url := range []string{good, "redis://nobody:" + password + "@" + server.Addr, "redis://" + server.Addr + "?password=" + password} {
		for text, code := range map[string]int{
			"check URL": 0, "check URL URL --json": 0, "inspect URL --json": 0, "inspect URL --force --html OUT/page.html": 0, "dump URL URL": 0, "digest URL": 0, "diff URL URL": 0,
			"get URL key:1": 0, "get URL nobody": 1, "get URL key:1 --history": 1, "dump URL --before 5": 1, "convert URL URL -o OUT/twice.rdb": 1, "check URL --target redis-6.2": 1,
			"aof rewrite URL --force -o OUT/x.aof": 0, "restore URL URL": 1, "aof log URL": 2, "aof repair URL": 2, "aof repair URL --undo-flush": 2,
			"aof repair URL --in-place": 2, "aof rewrite URL --in-place": 2, "salvage URL -o OUT/x.rdb": 2, "digest URL URL": 1,
		} {
			args := strings.Fields(strings.NewReplacer("URL", url, "OUT", out).Replace(text))
			if url != good {
				code = 2
			}
			page, _ := os.ReadFile(out + "/page.html")
			if got := rdbtool(t, args...).exits(code); strings.Contains(got.stdout+got.stderr+string(page), "s3cr3t") || strings.Contains(got.stdout+got.stderr, "w0rd") {
				t.Errorf("%s shows the password:\n%s%s", text, got.stdout, got.stderr)
			}
		}
	}
	public := "redis://" + server.Addr
	rdbtool(t, "digest", good, good).exits(1).says("5 duplicate keys", "rdbtool convert "+public+" "+public+" --on-conflict")
	wantNothingBeside(t, temporary+"/x")
	rdbtool(t, "dump", saved, "--scan").exits(2).says("--scan needs a SOURCE that is a URL")
}

func TestOneSetOfTLSFlagsServesBothSidesOfADiff(t *testing.T) {
	t.Parallel()
	certificate, port := testserver.NewCertificate(t), testserver.FreePort(t)
	server := testserver.Start(t, testserver.Redis72, testserver.Options{TCP: true, Config: append(certificate.Config(port), syncAtOnce)})
	server.Do("SET", "k", "v")
	secure, target := "rediss://127.0.0.1:"+port, startEmpty(t, syncAtOnce)
	rdbtool(t, "restore", secure, urlOf(target), "--source-cacert", certificate.Cert, "--source-cert", certificate.Cert, "--source-key", certificate.Key).exits(0)
	wantHeld(t, server.State(), target.State())
	rdbtool(t, "diff", urlOf(target), secure, "--cacert", certificate.Cert, "--cert", certificate.Cert, "--key", certificate.Key).exits(0).says("1 the same")
}

func TestAServerUnderSentinelIsBackedUpFromItsReplica(t *testing.T) {
	t.Parallel()
	primary := testserver.Start(t, testserver.Valkey9, testserver.Options{TCP: true, Config: []string{syncAtOnce}})
	address, _ := testserver.StartSentinel(t, primary)
	url, file, dir := "redis+sentinel://"+address+"/main", scratch(t, "x.rdb"), scratch(t, "backup")
	rdbtool(t, "backup", url, "-o", file, "--from-replicas").exits(1).says("no replica")
	startReplica := func() *testserver.Server {
		replica := testserver.Start(t, primary.Kind, testserver.Options{TCP: true, Config: []string{syncAtOnce, "replicaof 127.0.0.1 " + primary.Port()}})
		testserver.Eventually(t, "the replica", func() bool { return replica.Info("master_link_status") == "up" })
		return replica
	}
	first := startReplica()
	primary.DoAll(numberedSets(0, 100))
	rdbtool(t, "backup", url, "-o", file, "--from-replicas").exits(0).says("from " + first.Addr)
	wantHeld(t, primary.State(), testserver.StateOf(t, primary.Kind, file))

	stop := startFollower(t, url, "-o", dir, "--from-replicas")
	startReplica()
	first.Stop()
	primary.Do("SET", "later", "1")
	testserver.Eventually(t, "the follower to use the other replica", func() bool { return rdbtool(t, "get", dir, "later").code == 0 })
	if replicas := primary.Info("connected_slaves"); fullSyncs(primary) != "2" || replicas != "1" {
		t.Errorf("the primary gave %s full syncs, and has %s replicas", fullSyncs(primary), replicas)
	}
	stop(os.Interrupt)
	wantHeld(t, primary.State(), testserver.StateOf(t, primary.Kind, dir))
}

func TestWhatExpiresBetweenTwoCopiesIsNoDifference(t *testing.T) {
	t.Parallel()
	// The first still has what the second has dropped, as a copy does that was taken earlier.
	earlier, later := testserver.Start(t, testserver.Redis74, testserver.Options{Config: []string{syncAtOnce}}), startEmpty(t, syncAtOnce)
	later.Do("HSET", "h", "stays", "1")
	earlier.DoAll(lines("DEBUG SET-ACTIVE-EXPIRE 0; SET gone 1 PX 1; HSET h stays 1 goes 2; HPEXPIRE h 1 FIELDS 1 goes; DEBUG SLEEP 0.01"))
	rdbtool(t, "diff", urlOf(earlier), urlOf(later)).exits(0).says("1 the same")
	rdbtool(t, "diff", urlOf(earlier), urlOf(later), "--keep-expired").exits(1).prints(`"gone"`)
	earlier.Do("SET", "lost", "1", "EX", "100000")
	rdbtool(t, "diff", urlOf(earlier), urlOf(later)).exits(1).says("1 removed, 0 changed")
}

func TestAMistypedURLKeepsItsPassword(t *testing.T) {
	t.Parallel()
	for _, url := range []string{"redis:/:s3cret@127.0.0.1:1", "redis//:s3cret@127.0.0.1:1", ":s3cret@127.0.0.1:1", "app:s3cret@localhost:1"} {
		if o := rdbtool(t, "check", url, "--json").exits(2); strings.Contains(o.stdout+o.stderr, "s3cret") {
			t.Errorf("the password is in:\n%s%s", o.stdout, o.stderr)
		}
	}
}
