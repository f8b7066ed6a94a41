package rewrite

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/rdb"
)

// featureCommands lists logged commands that only a server with some feature has.
var featureCommands = map[rdb.Feature][]string{
	rdb.FeatureSetWithDeadline:     {"COPY", "LMOVE", "ZRANGESTORE", "ZDIFFSTORE", "GEOSEARCHSTORE"},
	rdb.FeatureCreateConsumer:      {"XGROUP CREATECONSUMER"},
	rdb.FeatureFunctions:           {"FUNCTION LOAD", "FUNCTION RESTORE", "FUNCTION DELETE", "FUNCTION FLUSH"},
	rdb.FeatureFieldTTLs:           {"HPEXPIREAT", "HPERSIST"},
	rdb.FeatureHashSetWithDeadline: {"HSETEX"},
	rdb.FeatureVectorSets:          {"VADD", "VREM", "VSETATTR"},
	rdb.FeatureIdempotency:         {"XCFGSET", "XIDMPRECORD"},
	rdb.FeatureReleasedEntries:     {"XNACK"},
	rdb.FeatureArrays:              {"ARSET", "ARMSET", "ARINSERT", "ARRING"},
}

// featureOfArguments finds a feature that an old command, with four arguments or more, shows by its options.
func featureOfArguments(command *keyspace.Command, args [][]byte) (rdb.Feature, bool) {
	switch command.Name {
	case "SET":
		return rdb.FeatureSetWithDeadline, string(args[3]) == "PXAT"
	case "XSETID":
		return rdb.FeatureStreamCounters, true
	case "XGROUP CREATE", "XGROUP SETID":
		return rdb.FeatureStreamCounters, len(args) > 6 // too many for MKSTREAM alone
	case "RESTORE":
		if payload := args[3]; len(payload) > 0 {
			return rdb.FeatureStreamCounters, slices.Contains(countedStreams, rdb.Encoding(payload[0]))
		}
	}
	return 0, false
}

var countedStreams = []rdb.Encoding{rdb.EncodingStream2, rdb.EncodingStream3, rdb.EncodingStream4, rdb.EncodingStream5}

// candidates returns the server that wrote the base and its successors, or all servers if there is no
// base. Valkey succeeds Redis 7.2, but is never preferred to Redis.
func (w *walker) candidates() []rdb.Target {
	targets := rdb.Targets()
	if w.base == nil {
		return targets
	}
	targets = targets[slices.Index(targets, w.base.Target()):]
	return append(targets[:1], slices.DeleteFunc(targets[1:], func(t rdb.Target) bool { return !t.Loads(w.base.Version) })...)
}

// evidence returns the oldest server with all that the log shows of its writer.
func (s *scanner) evidence() rdb.Target {
	features := slices.Collect(maps.Keys(s.features))
	if s.log.ManifestPath != "" || s.firstTime != 0 {
		features = append(features, rdb.FeatureLogDirectory)
	}
	for feature, names := range featureCommands {
		if slices.ContainsFunc(names, func(name string) bool { return s.summary.ByName[name] > 0 }) {
			features = append(features, feature)
		}
	}
	s.summary.needs = features
	candidates := s.candidates()
	for _, t := range candidates {
		if !slices.ContainsFunc(features, func(f rdb.Feature) bool { return !t.Has(f) }) {
			return t
		}
	}
	return candidates[0]
}

// formats lists the snapshot formats that the result may take, best first: that of the base, or else
// the oldest. Streams need a newer one if the log's writer kept counters for them.
func (w *walker) formats(streamCounters bool) []keyspace.Format {
	var formats []keyspace.Format
	candidates := w.candidates()
	if w.base != nil {
		formats = append(formats, keyspace.Format{Version: w.base.Version, Target: candidates[0]})
	}
	for _, t := range candidates {
		if w.base == nil && streamCounters && !t.Has(rdb.FeatureStreamCounters) || w.base != nil && !t.Loads(w.base.Version) {
			continue
		}
		if len(formats) == 0 || formats[len(formats)-1].Version != t.Version() {
			formats = append(formats, keyspace.Format{Version: t.Version(), Target: t})
		}
	}
	return formats
}

// release returns the Redis release, as major*100+minor, whose behaviour the commands of a part expect,
// or 0 for the newest. A directory's base may have been a single file of an older server.
func (w *walker) release(part int) int {
	const lastWithOneFile, firstWithDirectory = 602, 700
	single := w.log.ManifestPath == ""
	switch {
	case w.base == nil && single:
		return lastWithOneFile
	case w.base == nil || w.base.Fork == rdb.Valkey:
		return 0
	}
	var major, minor int
	if _, err := fmt.Sscanf(w.base.Target().Release(), "%d.%d", &major, &minor); err != nil {
		return 0
	}
	if release := major*100 + minor; release >= firstWithDirectory || single || part == 0 {
		return release
	}
	return 0
}
