package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
)

const (
	mostExamples = 3
	// hotKeys is how many of the most used keys count as hot.
	hotKeys = 10
	// manyKeys is the fewest keys that make a group.
	manyKeys = 100
)

// judge turns what was gathered into findings.
type judge struct {
	*Builder
	report *Report
}

// checks is ordered by urgency.
var checks = []struct {
	id  string
	run func(judge) []Finding
}{
	{"aof-hides-rdb", judge.hiddenRDBs},
	{"flush-in-log", judge.flushes},
	{"expiry-spike", judge.expirySpike},
	{"hot-key-expiring", judge.hotKeysExpiring},
	{"big-key", judge.bigKeys},
	{"lock-without-ttl", judge.locksWithoutTTL},
	{"filter-overfull", judge.overfullFilters},
	{"slot-skew", func(j judge) []Finding { return append(j.slotSkew(), j.shardSkew()...) }},
	{"empty-markers", judge.emptyMarkers},
	{"idle", judge.idleKeys},
	{"rewrite-due", judge.rewritesDue},
}

// FindingIDs lists the ID of every kind of finding.
func FindingIDs() []string {
	ids := make([]string, len(checks))
	for i, check := range checks {
		ids[i] = check.id
	}
	return ids
}

func (j judge) findings() []Finding {
	all := []Finding{}
	for _, check := range checks {
		for _, f := range check.run(j) {
			f.ID, f.Examples = check.id, append([]Name{}, f.Examples[:min(len(f.Examples), mostExamples)]...)
			all = append(all, f)
		}
	}
	return all
}

func (j judge) expirySpike() []Finding {
	const quietTicks, timesUsual = 60, 4
	d := &j.expiries
	// A window is two ticks. Steady traffic with short TTLs also fills the first windows, but never more
	// than the time before them, so a spike must stand out from that.
	var spike, most int64
	for _, c := range d.cells {
		keys := c.keys + d.keysWith(c.number+1)
		if c.keys == 0 || keys < manyKeys || keys <= most {
			continue
		}
		before, earlier := min(j.ticksSinceWritten(c.number)-1, quietTicks), int64(0)
		for tick := c.number - before; tick < c.number; tick++ {
			earlier += d.keysWith(tick)
		}
		if before > 0 && keys*before >= timesUsual*2*earlier {
			spike, most = c.number, keys
		}
	}
	if most < manyKeys || most*10 < j.report.Keys && (most < 10*manyKeys || most*5 < d.keys) {
		return nil
	}
	return []Finding{{
		Evidence: fmt.Sprintf("%s (%s of all) expire within 10 seconds from %s, %s after the data was written.",
			display.Count(most, "key"), Share(most, j.report.Keys), display.Time(time.UnixMilli(spike*tickMillis)), Span(j.ticksSinceWritten(spike)*tickMillis/1000)),
		Examples: slices.Concat(d.examples[spike], d.examples[spike+1]),
		Cure:     "The database behind the cache will take their load at once. Add a random part to TTLs in the application; to spread these:",
		Command:  "rdbtool convert " + j.arguments(j.sources...) + " --ttl-jitter 10m -o spread.rdb",
	}}
}

// ticksSinceWritten counts from the last source that was written before the end of the window at tick.
func (j judge) ticksSinceWritten(tick int64) int64 {
	since := int64(math.MaxInt64)
	for _, source := range j.sources {
		if ticks := tick - source.writtenAt()/tickMillis; ticks >= -1 {
			since = min(since, ticks)
		}
	}
	return since
}

func (j judge) hotKeysExpiring() []Finding {
	const hotCounter = 10 // a few hundred hits, with the default lfu-log-factor
	var (
		keys []Key
		use  string
	)
	add := func(key Key, itsUse string) {
		keys = append(keys, key)
		if use == "" {
			use = itsUse
		}
	}
	usual := j.total.frequency.median()
	for _, key := range j.total.mostUsed.keys {
		counter, expiresSoon := key.score>>1, key.score&1 != 0
		if expiresSoon && counter >= hotCounter && (counter > usual || j.report.Keys <= hotKeys) {
			add(key.Key, fmt.Sprintf("an LFU counter of %d, where %d is usual,", counter, usual))
		}
	}
	for _, key := range j.total.mostWritten.keys {
		if !slices.ContainsFunc(keys, func(k Key) bool { return k.Name == key.Name && k.DB == key.DB }) {
			add(key.Key, display.Count(key.score, "write")+" in the AOF")
		}
	}
	if len(keys) == 0 {
		return nil
	}
	first := keys[0]
	return []Finding{{
		Evidence: fmt.Sprintf("%s among the most used will expire within %s. The first has %s and had %s left.",
			display.Count(int64(len(keys)), "key"), Span(soon), use, first.Left()),
		Examples: namesOf(keys),
		Cure:     "Every reader will miss at once. Refresh such a key before its expiry time, or let one client rebuild it under a lock. To gain time:",
		Command:  expireCommand(first, 3600),
	}}
}

func (j judge) bigKeys() []Finding {
	big := &j.total.big
	if big.Keys == 0 {
		return nil
	}
	keys := big.largest.best(mostExamples)
	largest := display.Size(keys[0].Memory)
	if keys[0].Elements > 1 {
		largest += " in " + display.Count(keys[0].Elements, "element")
	}
	return []Finding{{
		Evidence: fmt.Sprintf("%s could stall the server when read whole or deleted. The largest has %s.", display.Count(big.Keys, "key"), largest),
		Examples: namesOf(keys),
		Cure:     "Split such keys, read them in parts (HSCAN, SSCAN, ZSCAN, LRANGE, GETRANGE), and have the server free them in the background:",
		Command:  "redis-cli CONFIG SET lazyfree-lazy-user-del yes",
	}}
}

func (j judge) locksWithoutTTL() []Finding {
	locks := &j.total.locks
	if locks.Keys == 0 {
		return nil
	}
	keys := locks.largest.best(mostExamples)
	return []Finding{{
		Evidence: display.Count(locks.Keys, "key") + " named like a lock will never expire.",
		Examples: namesOf(keys),
		Cure:     "If a holder dies, its lock is held for ever. Take locks with SET key token NX PX 30000. To put an end to one:",
		Command:  expireCommand(keys[0], 60),
	}}
}

func (j judge) slotSkew() []Finding {
	// By chance a slot can hold a big key, but not many times its share of the keys.
	const oneIn, timesFair = 20, 20
	var worst cell
	for _, c := range j.slots.cells {
		overfull := c.keys >= manyKeys && c.keys*checksum.Slots >= timesFair*j.slots.keys
		if overfull && (c.keys*oneIn >= j.slots.keys || c.memory*oneIn >= j.slots.memory) && c.memory > worst.memory {
			worst = c
		}
	}
	if worst.keys == 0 {
		return nil
	}
	return []Finding{{
		Evidence: fmt.Sprintf("Hash slot %d holds %s: %s of the keys and %s of their memory.",
			worst.number, display.Count(worst.keys, "key"), Share(worst.keys, j.slots.keys), Share(worst.memory, j.slots.memory)),
		Examples: j.slots.examples[worst.number],
		Cure:     "A cluster cannot spread one slot over shards. Put a finer {hash tag} in these names, or none. To list them on a cluster:",
		Command:  fmt.Sprintf("redis-cli CLUSTER GETKEYSINSLOT %d 100", worst.number),
	}}
}

func (j judge) shardSkew() []Finding {
	largest := 0
	for i, source := range j.sources {
		if source.Memory > j.sources[largest].Memory {
			largest = i
		}
	}
	if len(j.sources) < 2 || j.report.Keys < manyKeys {
		return nil
	}
	source := j.sources[largest]
	others := (j.report.Memory - source.Memory) / int64(len(j.sources)-1)
	if source.Memory < 2*others {
		return nil
	}
	return []Finding{{
		Evidence: fmt.Sprintf("Source %d holds %s, where the others hold %s on average.", largest+1, display.Size(source.Memory), display.Size(others)),
		Examples: namesOf(source.largest),
		Cure:     "If these are shards, that one will run out of memory first. Split its largest keys, or move slots away from it:",
		Command:  "redis-cli --cluster reshard HOST:PORT",
	}}
}

func (j judge) emptyMarkers() []Finding {
	markers := &j.total.markers
	if markers.Keys < manyKeys || markers.Keys*100 < j.report.Keys && markers.Keys < 100*manyKeys {
		return nil
	}
	keys := markers.largest.best(mostExamples)
	return []Finding{{
		Evidence: fmt.Sprintf(`%s (%s of all, %s) hold an empty value, "null" or the like, with no TTL or one of over %s.`,
			display.Count(markers.Keys, "key"), Share(markers.Keys, j.report.Keys), display.Size(markers.Memory), Span(longMarkerTTL)),
		Examples: namesOf(keys),
		Cure:     `Cached "not found" answers pile up, and hide records that are made later. Give them a few minutes:`,
		Command:  expireCommand(keys[0], 300),
	}}
}

func (j judge) idleKeys() []Finding {
	idle := &j.total.forgotten
	if idle.Keys == 0 || idle.Memory*5 < j.report.Memory {
		return nil
	}
	keys := idle.largest.best(mostExamples)
	return []Finding{{
		Evidence: fmt.Sprintf("%s (%s of the memory) is in %s with no TTL that nobody has touched for %s or more.",
			display.Size(idle.Memory), Share(idle.Memory, j.report.Memory), display.Count(idle.Keys, "key"), Span(longIdle)),
		Examples: namesOf(keys),
		Cure:     "If the server is only a cache, set maxmemory-policy to allkeys-lru. Otherwise give a TTL to those that are no longer needed:",
		Command:  expireCommand(keys[0], longIdle),
	}}
}

func (j judge) hiddenRDBs() (findings []Finding) {
	for _, source := range j.sources {
		if hidden := source.HiddenRDB; hidden != nil {
			findings = append(findings, Finding{
				Evidence: "This report is of the AOF of a data directory, but " + hidden.Reason + ".",
				Cure: "A server with appendonly yes ignores the RDB, and its next save overwrites it, so copy the RDB away now. " +
					"If it holds the right data, stop the server with SHUTDOWN NOSAVE, and put an AOF made from it in the place of this one:",
				Command: "rdbtool convert " + display.Path(hidden.Path) + " -o from-rdb/",
			})
		}
	}
	return findings
}

func (j judge) flushes() (findings []Finding) {
	for _, source := range j.sources {
		flushes := source.AOF.undoable()
		if len(flushes) == 0 {
			continue
		}
		last, given, flag := flushes[len(flushes)-1], j.arguments(source), "--undo-flush"
		if source.ShardOf != "" { // Shards are rescued together, and each numbers its own commands.
			given = display.Path(source.ShardOf)
			if slices.ContainsFunc(j.sources, func(s *Source) bool { return s.AOF != nil && len(s.AOF.Flushes) > 1 }) {
				flag += "=last"
			}
		} else if len(source.AOF.Flushes) > 1 {
			flag += "=" + strconv.FormatInt(last.Number, 10)
		}
		evidence := last.describe() + " destroyed data that " + j.aofName(source) + " still holds."
		if len(flushes) > 1 {
			evidence += fmt.Sprintf(" So did %d more before it.", len(flushes)-1)
		}
		cure := "The next rewrite makes the loss final. If it was a mistake, run CONFIG SET auto-aof-rewrite-percentage 0 now, and then:"
		if source.Followed {
			cure = "The follower keeps that data in its generations. If it was a mistake, run:"
		}
		findings = append(findings, Finding{
			Evidence: evidence,
			Examples: last.examples,
			Cure:     cure,
			Command:  "rdbtool aof repair " + given + " " + flag + " -o rescued/",
		})
	}
	return findings
}

func (j judge) rewritesDue() (findings []Finding) {
	const smallest, times = 64 << 10, 5
	for _, source := range j.sources {
		log := source.AOF
		// Data that merely compresses well is no sign of waste, so its size in memory counts too.
		if log == nil || log.Rewritten == 0 || source.Size < smallest || source.Size < times*max(log.Rewritten, log.memory) {
			continue
		}
		f := Finding{
			Evidence: fmt.Sprintf("A rewrite would take %s from %s to about %s.", j.aofName(source), display.Size(source.Size), display.Size(log.Rewritten)),
			Cure:     "Each start replays all of it. Run BGREWRITEAOF and check auto-aof-rewrite-percentage or, without a server:",
			Command:  "rdbtool aof rewrite " + j.arguments(source) + " -o compact/",
		}
		if len(log.undoable()) > 0 {
			f.Cure = "Decide on the flush first, since a rewrite in place makes it final. This keeps the original:"
		}
		for _, key := range log.MostWritten {
			f.Examples = append(f.Examples, key.Name)
		}
		findings = append(findings, f)
	}
	return findings
}

func (j judge) aofName(source *Source) string {
	if len(j.sources) == 1 {
		return "the AOF"
	}
	return fmt.Sprintf("source %d", slices.Index(j.sources, source)+1)
}

func (judge) arguments(sources ...*Source) string {
	if len(sources) > 1 {
		return "SOURCE..."
	}
	return display.Path(sources[0].Name)
}

// expireCommand formats an EXPIRE for a shell. A name that cannot safely stand there is left for the user to fill in.
func expireCommand(key Key, seconds int) string {
	client := "redis-cli"
	if key.DB != 0 {
		client += " -n " + strconv.Itoa(key.DB)
	}
	return fmt.Sprintf("%s EXPIRE %s %d", client, shellKey(key), seconds)
}

// shellKey returns a key's name as a word of a command, or a placeholder if it cannot be typed.
func shellKey(key Key) string {
	const longest = 200
	if name := string(key.Name); len(name) <= longest && display.Escape(name) == name {
		return display.Shell(name)
	}
	return "KEY"
}

func namesOf(keys []Key) []Name {
	names := make([]Name, len(keys))
	for i, key := range keys {
		names[i] = key.Name
	}
	return names
}

// FailOn returns an error that names those of the IDs for which there is a finding, if any.
func (r *Report) FailOn(ids []string) error {
	var found []string
	for _, f := range r.Findings {
		if slices.Contains(ids, f.ID) && !slices.Contains(found, f.ID) {
			found = append(found, f.ID)
		}
	}
	if len(found) == 0 {
		return nil
	}
	return fault.Dataf("found %s", strings.Join(found, ", "))
}
