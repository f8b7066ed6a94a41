// Package metrics serves the state of a follower or a sync over HTTP: for Prometheus, and as a health check.
package metrics

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// mostLag is how far behind a shard may be and still count as healthy.
const mostLag = time.Minute

// A Status is the state of one server or shard that is followed.
type Status struct {
	// Connected is set while its commands arrive and are passed on.
	Connected bool
	Lag       time.Duration
	LagBytes  int64
	// SyncedAt is the last time at which all that had arrived was on the disk, or on the target. It is zero before the first.
	SyncedAt           time.Time
	Flushes, FullSyncs int64
}

var series = []struct {
	name, kind, help string
	value            func(Status) float64
}{
	{"connected", "gauge", "1 while the server's commands arrive and are passed on.", func(s Status) float64 {
		if s.Connected {
			return 1
		}
		return 0
	}},
	{"lag_seconds", "gauge", "The age of the oldest write that may be missing.", func(s Status) float64 { return s.Lag.Seconds() }},
	{"lag_bytes", "gauge", "The bytes of the replication stream that are known to be missing.", func(s Status) float64 { return float64(s.LagBytes) }},
	{"last_sync_timestamp_seconds", "gauge", "When all that had arrived was last on the disk, or on the target.", func(s Status) float64 {
		return float64(max(s.SyncedAt.UnixMilli(), 0)) / 1000
	}},
	{"flushes_total", "counter", "The FLUSHALL and FLUSHDB commands seen.", func(s Status) float64 { return float64(s.Flushes) }},
	{"full_syncs_total", "counter", "The full syncs begun.", func(s Status) float64 { return float64(s.FullSyncs) }},
}

// A Registry holds the shards that are followed. It is safe for concurrent use, and a nil one holds none.
type Registry struct {
	mu     sync.Mutex
	shards map[string]func() Status
}

// Add lists a shard until remove is called. A lone server has the empty name.
func (r *Registry) Add(shard string, status func() Status) (remove func()) {
	if r == nil {
		return func() {}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shards[shard] = status
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.shards, shard)
	}
}

func (r *Registry) read() (names []string, all []Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	names = slices.Sorted(maps.Keys(r.shards))
	for _, name := range names {
		all = append(all, r.shards[name]())
	}
	return names, all
}

// Serve answers /metrics and /healthz at a TCP address until stop is called. It returns the address that it has got.
func Serve(addr string) (r *Registry, at net.Addr, stop func(), err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, nil, nil, err
	}
	r = &Registry{shards: map[string]func() Status{}}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", r.serveMetrics)
	routes.HandleFunc("GET /healthz", r.serveHealth)
	const timeout = 10 * time.Second
	server := &http.Server{Handler: routes, ReadTimeout: timeout, WriteTimeout: timeout}
	go func() { _ = server.Serve(listener) }() // a failure shows as a failed scrape
	return r, listener.Addr(), func() { _ = server.Close() }, nil
}

func (r *Registry) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	names, all := r.read()
	var text strings.Builder
	for _, s := range series {
		fmt.Fprintf(&text, "# HELP rdbtool_%s %s\n# TYPE rdbtool_%[1]s %[3]s\n", s.name, s.help, s.kind)
		for i, status := range all {
			label := ""
			if names[i] != "" {
				label = fmt.Sprintf("{shard=%q}", names[i])
			}
			fmt.Fprintf(&text, "rdbtool_%s%s %.15g\n", s.name, label, s.value(status))
		}
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = io.WriteString(w, text.String()) // the client has left
}

func (r *Registry) serveHealth(w http.ResponseWriter, _ *http.Request) {
	names, all := r.read()
	var problems []string
	if len(all) == 0 {
		problems = append(problems, "starting")
	}
	for i, status := range all {
		if !status.Connected {
			problems = append(problems, strings.TrimSpace(names[i]+" not connected"))
		} else if status.Lag > mostLag {
			problems = append(problems, strings.TrimSpace(fmt.Sprintf("%s %v behind", names[i], status.Lag.Round(time.Second))))
		}
	}
	if problems != nil {
		http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n") // the client has left
}
