package main

import (
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func httpGet(t *testing.T, addr, path string) (status int, body string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + addr + path)
	succeed(t, err)
	text, err := io.ReadAll(response.Body)
	succeed(t, err, response.Body.Close())
	return response.StatusCode, string(text)
}

// awaitMetric waits until a series has a value that passes.
func awaitMetric(t *testing.T, addr, series string, passes func(float64) bool) {
	t.Helper()
	testserver.Eventually(t, series, func() bool {
		_, text := httpGet(t, addr, "/metrics")
		_, rest, _ := strings.Cut(text, "\n"+series+" ")
		digits, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(digits, 64)
		return err == nil && passes(value)
	})
}

func equals(want float64) func(float64) bool { return func(got float64) bool { return got == want } }

func TestAFollowerServesMetrics(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis74, testserver.Options{Config: []string{syncAtOnce}})
	addr := "127.0.0.1:" + testserver.FreePort(t)
	stop := startFollower(t, urlOf(server), "-o", scratch(t, "backup"), "--metrics", addr)
	defer stop(os.Interrupt)
	rdbtool(t, "backup", urlOf(server), "--follow", "-o", scratch(t, "backup"), "--metrics", addr).exits(exitTrouble).says("--metrics")
	rdbtool(t, "backup", urlOf(server), "-o", scratch(t, "x.rdb"), "--metrics", addr).exits(exitTrouble).says("needs --follow")

	server.DoAll(lines("SET a 1; FLUSHALL; SET a 2; FLUSHDB"))
	awaitMetric(t, addr, "rdbtool_flushes_total", equals(2))
	written := float64(time.Now().UnixMilli()) / 1000
	awaitMetric(t, addr, "rdbtool_last_sync_timestamp_seconds", func(at float64) bool { return at > written })
	for series, want := range map[string]float64{"connected": 1, "full_syncs_total": 1, "lag_seconds": 0, "lag_bytes": 0} {
		awaitMetric(t, addr, "rdbtool_"+series, equals(want))
	}
	if status, body := httpGet(t, addr, "/healthz"); status != http.StatusOK {
		t.Errorf("%d %s", status, body)
	}

	server.Stop()
	awaitMetric(t, addr, "rdbtool_connected", equals(0))
	awaitMetric(t, addr, "rdbtool_lag_seconds", func(lag float64) bool { return lag > 0 })
	if status, body := httpGet(t, addr, "/healthz"); status != http.StatusServiceUnavailable || body != "not connected\n" {
		t.Errorf("%d %s", status, body)
	}
}
