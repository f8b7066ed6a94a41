package main

import (
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

func TestDigestOfAAOFIsTheServers(t *testing.T) {
	for _, kind := range []testserver.Kind{testserver.Redis72, testserver.Redis88, testserver.Valkey9} {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		// A huge index in an array would stall the server's digest.
		server.Pipeline(workload.Random(kind, 7, 2000, workload.All&^(workload.Arrays|workload.PastExpiries)))
		loaded := testserver.Start(t, kind, testserver.Options{Load: server.AOFPath()})
		rdbtool(t, "digest", server.AOFPath()).exits(0).prints(loaded.Digest() + "\n")
		rdbtool(t, "diff", server.AOFPath(), loaded.Save()).exits(0)
	}
}

func TestDigestOptions(t *testing.T) {
	const (
		hash    = `{"key":"h","type":"hash","value":{"f":"v"},"field_expires_at_ms":{"f":4102444800000}}` + "\n"
		expired = `{"key":"old","type":"string","value":"v","expires_at_ms":5}` + "\n"
	)
	digest := func(lines string, flags ...string) outcome {
		return rdbtoolWith(t, strings.NewReader(lines), append([]string{"digest", "-"}, flags...)...)
	}
	for kind, target := range map[testserver.Kind]string{testserver.Redis74: "redis-7.4", testserver.Valkey9: "valkey-9.1"} {
		server := testserver.Start(t, kind, testserver.Options{})
		server.DoAll([][]string{{"HSET", "h", "f", "v"}, {"HPEXPIREAT", "h", "4102444800000", "FIELDS", "1", "f"}})
		digest(hash+expired, "--target", target, "--skip-expired", "--json").exits(0).prints(`"` + server.Digest() + `"`)
	}
	digest(expired).exits(0).says("1 expired key")
	digest(hash + hash).exits(1).says(`"h"`)
	digest(`{"key":"a","type":"array","value":{"items":[{"index":1e15,"value":1}]}}`).exits(1).says(`"a"`, "--max-array-gaps")
}
