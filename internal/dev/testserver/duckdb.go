package testserver

import (
	"os"
	"path/filepath"
	"testing"
)

// DuckDB returns the path of the duckdb program, which "make servers" installs
// beside the servers. If it is missing, it skips or fails the test as [Require] does.
func DuckDB(t testing.TB) string {
	t.Helper()
	Require(t, Redis88)
	server, _ := Redis88.Program("server")
	path := filepath.Join(filepath.Dir(server), "..", "..", "duckdb", "bin", "duckdb")
	if _, err := os.Stat(path); err != nil && os.Getenv("RDBTOOL_REQUIRE_SERVERS") == "" {
		t.Skipf("DuckDB is %v", ErrNotInstalled)
	}
	return path
}
