package testserver

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// StartTwemproxy runs twemproxy with the configuration in a file, and returns when it answers at
// each of the sockets. If it is not installed, it skips or fails the test as [Require] does.
func StartTwemproxy(t testing.TB, config string, sockets ...string) {
	t.Helper()
	onPath, _ := exec.LookPath("nutcracker")
	program, dir := cmp.Or(onPath, "/usr/sbin/nutcracker"), t.TempDir()
	if _, err := os.Stat(program); err != nil && os.Getenv("RDBTOOL_REQUIRE_SERVERS") == "" {
		t.Skipf("twemproxy (Debian's nutcracker) is %v", ErrNotInstalled)
	}
	if out, err := exec.Command(program, "--test-conf", "--conf-file", config, "--output", filepath.Join(dir, "log")).CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, "log"))
		t.Fatalf("twemproxy: %v\n%s%s", err, out, log)
	}
	// By default it serves its statistics on every interface.
	cmd := exec.Command(program, "--conf-file", config, "--stats-addr", "127.0.0.1", "--stats-port", FreePort(t),
		"--output", filepath.Join(dir, "log"), "--pid-file", filepath.Join(dir, "pid"))
	cmd.SysProcAttr = dieWithParent()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for _, socket := range sockets {
		Eventually(t, "twemproxy to listen", func() bool {
			client, err := Dial("unix", socket)
			return err == nil && client.Close() == nil
		})
	}
}
