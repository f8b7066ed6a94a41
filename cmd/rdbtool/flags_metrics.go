package main

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/server/metrics"
)

// addMetricsFlag returns the address, which is empty unless it is given.
func addMetricsFlag(flags *pflag.FlagSet) *string {
	return flags.String("metrics", "", "serve /metrics for Prometheus and /healthz at this `ADDR`, such as 127.0.0.1:9121")
}

// serveMetrics listens until stop is called. With no address it does nothing, and the registry is nil.
func (a *app) serveMetrics(addr string) (registry *metrics.Registry, stop func(), err error) {
	if addr == "" {
		return nil, func() {}, nil
	}
	registry, at, stop, err := metrics.Serve(addr)
	if err != nil {
		return nil, nil, fmt.Errorf("--metrics: %w", err)
	}
	a.sayWithTime(fmt.Sprintf("serving http://%v/metrics and /healthz", at))
	return registry, stop, nil
}

// sayWithTime prints a line of a command that runs for long.
func (a *app) sayWithTime(line string) { a.say(display.Time(time.Now()) + " " + line) }
