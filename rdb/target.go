package rdb

import (
	"fmt"
	"slices"
	"strings"
)

// Target is a release line of a server, such as Redis 7.2. It says which
// snapshots that server loads, what data it holds and which commands it takes.
type Target struct {
	fork    Fork
	release release
	number  int // of the snapshot version that it writes
}

// release is major*100 + minor.
type release int

// targets is ordered by fork, then by age.
var targets = []Target{
	{Redis, 500, 9}, {Redis, 600, 9}, {Redis, 602, 9},
	{Redis, 700, 10}, {Redis, 702, 11}, {Redis, 704, 12},
	{Redis, 800, 12}, {Redis, 802, 12}, {Redis, 804, 12}, {Redis, 806, 13}, {Redis, 808, 14},
	{Valkey, 702, 11}, {Valkey, 800, 11}, {Valkey, 801, 11}, {Valkey, 900, 80}, {Valkey, 901, 80},
}

// Feature is something that only some targets have.
type Feature uint8

// The features.
const (
	FeatureSetWithDeadline     Feature = iota // SET ... PXAT
	FeatureCreateConsumer                     // XGROUP CREATECONSUMER
	FeatureLogDirectory                       // multi-part logs, and annotations in logs
	FeatureFunctions                          // function libraries
	FeatureStreamCounters                     // entries added and read, the highest deleted ID
	FeatureFieldTTLs                          // deadlines on hash fields
	FeatureHashSetWithDeadline                // HSETEX
	FeatureVectorSets                         // the built-in vectorset module
	FeatureIdempotency                        // a stream's record of producers
	FeatureKeyMeta                            // module metadata on ordinary keys
	FeatureReleasedEntries                    // pending entries that XNACK released
	FeatureArrays                             // the array type
	FeatureClusterDatabases                   // databases other than 0 in a cluster
	featureShortBackLength                    // see packed.BackLength
	featureStreamLengthCheck                  // refuses a stream whose stored length is wrong
	featureValkeyAPI                          // "server" as a name for "redis" in Lua
	featureSlotInfo                           // the SLOT_INFO opcode
)

const never release = 1 << 20

// featureSince gives the first release with each feature, by fork.
var featureSince = [...][2]release{
	FeatureSetWithDeadline:     {602, 702},
	FeatureCreateConsumer:      {602, 702},
	FeatureLogDirectory:        {700, 702},
	FeatureFunctions:           {700, 702},
	FeatureStreamCounters:      {700, 702},
	FeatureFieldTTLs:           {704, 900},
	FeatureHashSetWithDeadline: {800, 900},
	FeatureVectorSets:          {800, never},
	FeatureIdempotency:         {806, never},
	FeatureKeyMeta:             {806, never},
	FeatureReleasedEntries:     {808, never},
	FeatureArrays:              {808, never},
	FeatureClusterDatabases:    {never, 900},
	featureShortBackLength:     {808, 901},
	featureStreamLengthCheck:   {808, never},
	featureValkeyAPI:           {never, 702},
	featureSlotInfo:            {704, 900},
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
		if t.fork == fork && t.release <= release(major*100+minor) {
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
func (t Target) String() string { return t.fork.String() + "-" + t.Release() }

// Fork returns the target's family.
func (t Target) Fork() Fork { return t.fork }

// Release returns the target's release line, such as "7.2".
func (t Target) Release() string { return fmt.Sprintf("%d.%d", t.release/100, t.release%100) }

// AtLeast reports whether the target is the given release of its fork, or later.
func (t Target) AtLeast(major, minor int) bool { return t.release >= release(major*100+minor) }

// Version returns the snapshot version that the target writes.
func (t Target) Version() Version { return dumpVersion(t.number) }

// Loads reports whether the target accepts the header of version v.
func (t Target) Loads(v Version) bool {
	own := t.Version()
	if v.Fork == Valkey {
		return own.Fork == Valkey && v.Number <= own.Number
	}
	return own.has(v.Number)
}

// Has reports whether the target has a feature.
func (t Target) Has(f Feature) bool { return t.release >= featureSince[f][t.fork] }

func (t Target) unsupported(what string) error {
	return &UnsupportedError{What: what, By: t.String()}
}
