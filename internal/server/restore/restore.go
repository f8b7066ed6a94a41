// Package restore sends a data set to a running server or cluster.
//
// It reads the data twice. The first pass verifies all of it and asks the
// server whether it can take it, so that a refusal leaves the server as it was.
// The second pass writes.
package restore

import (
	"cmp"
	"context"
	"slices"

	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// OnConflict says what becomes of a key or library that the server has already.
type OnConflict string

// The choices. With the empty one, a conflict is an error.
const (
	Replace OnConflict = "replace"
	Skip    OnConflict = "skip"
)

// Options say how much a restore may disturb the server.
type Options struct {
	OnConflict    OnConflict
	AllowEviction bool
	Rate          Rate
	// KeepLibraries skips the libraries for which the server has other code, whatever OnConflict says.
	KeepLibraries bool
	// AllowLoss leaves out the libraries that a proxy cannot take.
	AllowLoss bool
	// Overhead, if it is set, gives the memory that the caller will take on the server for a key, beside the key's own.
	Overhead func(name []byte) int64
}

// Data sends the same entries, fitted to [Server.Target], on every run.
type Data interface {
	Run(ctx context.Context, sink pipeline.Sink) error
}

// A Result counts what the server answered.
type Result struct {
	Keys, Libraries int64
	// Existed counts the keys that the check found on the server.
	Existed                   int64
	Skipped, SkippedLibraries int64
	// Expired counts the keys whose expiry time had passed by the server's clock.
	Expired int64
	// Evicted is the rise in the server's evicted_keys.
	Evicted int64
	// Missing counts the keys that were gone again at the end. They are looked for only where Evicted is unknown.
	Missing int64
	// Losses holds what was dropped beyond what the data itself reports.
	Losses rdb.Losses
}

// A Plan is a restore that has passed every check, and has written nothing yet.
type Plan struct {
	server    *Server
	data      Data
	options   Options
	existing  int64
	libraries []library
	losses    rdb.Losses
	forecast  Result
}

// Check reads all the data, and fails unless the server can take it.
func (s *Server) Check(ctx context.Context, data Data, options Options) (*Plan, error) {
	found, err := s.survey(ctx, data, options)
	if err != nil {
		return nil, err
	}
	if err := s.checkLayout(ctx); err != nil {
		return nil, err
	}
	plan := &Plan{server: s, data: data, options: options, libraries: found.libraries, forecast: found.forecast}
	if err := plan.dropLibrariesForProxy(); err != nil {
		return nil, err
	}
	conflicts := found.conflicts
	for _, shard := range s.shards {
		if err := shard.findLibraries(plan.libraries, options, &conflicts); err != nil {
			return nil, err
		}
	}
	if options.OnConflict == "" && conflicts.Keys+conflicts.Libraries > 0 {
		return nil, beforeWriteError{&conflicts}
	}
	for i, shard := range s.shards {
		if err := shard.admit(&found.needs[i], s.Target, options); err != nil {
			return nil, err
		}
	}
	plan.existing = conflicts.Keys
	return plan, nil
}

// Forecast returns what [Plan.Write] would, if the server stayed as it is.
func (p *Plan) Forecast() Result {
	result := p.forecast
	result.Losses = p.losses
	for _, l := range p.libraries {
		if slices.ContainsFunc(p.server.shards, func(sh *shard) bool { return sh.keepsOther(l, p.options) }) {
			result.SkippedLibraries++
		} else {
			result.Libraries++
		}
	}
	return result
}

// Unchecked names the checks that the server gave no means to make.
func (p *Plan) Unchecked() (checks []string) {
	for _, sh := range p.server.shards {
		checks = append(checks, sh.unchecked...)
	}
	slices.Sort(checks)
	return slices.Compact(checks)
}

// NoRestore returns the server's answer to RESTORE if plain commands take its place, or else "".
func (p *Plan) NoRestore() (answer string) {
	for _, sh := range p.server.shards {
		answer = cmp.Or(answer, sh.noRestore)
	}
	return answer
}
