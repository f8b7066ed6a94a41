package rdb

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/release"
)

// Target is a release line of a server, such as Redis 7.2. It says which
// RDB files that server loads, what data it holds and which commands it takes.
type Target struct {
	fork Fork
	line release.Line
}

// targets is ordered by fork, then by age.
var targets = func() (all []Target) {
	forks := map[string]Fork{Redis.String(): Redis, Valkey.String(): Valkey}
	for _, line := range release.Lines() {
		all = append(all, Target{forks[line.Row().Fork], line})
	}
	return all
}()

// Feature is something that only some targets have.
type Feature uint8

// The features.
const (
	FeatureSetWithExpiryTime Feature = iota // SET ... PXAT
	FeatureCreateConsumer                   // XGROUP CREATECONSUMER
	FeatureMultiPartAOF                     // multi-part AOFs, and timestamps in AOFs
	FeatureFunctions                        // function libraries
	FeatureStreamCounters                   // entries added and read, the highest deleted ID
	FeatureFieldTTLs                        // TTLs on hash fields
	FeatureHashSetWithTTL                   // HSETEX
	FeatureVectorSets                       // the built-in vectorset module
	FeatureIdempotency                      // a stream's record of producers
	FeatureKeyMeta                          // module metadata on ordinary keys
	FeatureReleasedEntries                  // pending entries that XNACK released
	FeatureArrays                           // the array type
	FeatureClusterDatabases                 // databases other than 0 in a cluster
	featureShortBackLength                  // see packed.BackLength
	featureStreamLengthCheck                // refuses a stream whose stored length is wrong
	featureValkeyAPI                        // "server" as a name for "redis" in Lua
)

var features = [...]release.Feature{
	FeatureSetWithExpiryTime: release.SetWithExpiryTime, FeatureCreateConsumer: release.CreateConsumer,
	FeatureMultiPartAOF: release.MultiPartAOF, FeatureFunctions: release.Functions, FeatureStreamCounters: release.StreamCounters,
	FeatureFieldTTLs: release.FieldTTLs, FeatureHashSetWithTTL: release.HashSetWithTTL, FeatureVectorSets: release.VectorSets,
	FeatureIdempotency: release.Idempotency, FeatureKeyMeta: release.KeyMeta, FeatureReleasedEntries: release.ReleasedEntries,
	FeatureArrays: release.Arrays, FeatureClusterDatabases: release.ClusterDatabases, featureShortBackLength: release.ShortBackLength,
	featureStreamLengthCheck: release.StreamLengthCheck, featureValkeyAPI: release.ValkeyAPI,
}

// Targets returns every known target: Redis, then Valkey, each oldest first.
func Targets() []Target { return slices.Clone(targets) }

// ParseTarget returns the target with a name such as "redis-7.2" or "valkey-9.1".
func ParseTarget(name string) (Target, error) {
	names := make([]string, len(targets))
	for i, t := range targets {
		if names[i] = t.String(); strings.EqualFold(names[i], name) {
			return t, nil
		}
	}
	return Target{}, fmt.Errorf("unknown target %q: choose from %s", name, strings.Join(names, ", "))
}

// ServerTarget returns the target for a server that reports a release such as
// "7.2.11": the newest one of its fork that is not newer than the server.
func ServerTarget(fork Fork, serverRelease string) (Target, bool) {
	var major, minor int
	if _, err := fmt.Sscanf(serverRelease, "%d.%d", &major, &minor); err != nil {
		return Target{}, false
	}
	for _, t := range slices.Backward(targets) {
		if row := t.line.Row(); t.fork == fork && (row.Major < major || row.Major == major && row.Minor <= minor) {
			return t, true
		}
	}
	return Target{}, false
}

// OldestTarget returns the oldest target that loads version v and has all the
// features, preferring Redis. It reports false if there is none.
func OldestTarget(v Version, features ...Feature) (Target, bool) {
	for _, t := range targets {
		if t.Loads(v) && !slices.ContainsFunc(features, func(f Feature) bool { return !t.Has(f) }) {
			return t, true
		}
	}
	return Target{}, false
}

// String returns the target's name, such as "redis-7.2".
func (t Target) String() string { return t.line.String() }

// Fork returns the target's family.
func (t Target) Fork() Fork { return t.fork }

// Release returns the target's release line, such as "7.2".
func (t Target) Release() string { return fmt.Sprintf("%d.%d", t.line.Row().Major, t.line.Row().Minor) }

// Version returns the RDB version that the target writes.
func (t Target) Version() Version { return dumpVersion(t.line.Row().RDB) }

// Loads reports whether the target accepts the header of version v.
func (t Target) Loads(v Version) bool {
	own := t.Version()
	if v.Fork == Valkey {
		return own.Fork == Valkey && v.Number <= own.Number
	}
	return own.has(v.Number)
}

// Has reports whether the target has a feature.
func (t Target) Has(f Feature) bool { return t.line.Has(features[f]) }

func (t Target) unsupported(what string) error {
	return &UnsupportedError{What: what, By: t.String()}
}
