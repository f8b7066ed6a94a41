package restore

import (
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

// memoryMargin, in percent, covers the error of the estimate. See docs/inspecting.md.
const memoryMargin = 3

// admit fails unless the shard can meet the need.
func (sh *shard) admit(n *need, target rdb.Target, options Options) error {
	for _, db := range slices.Sorted(maps.Keys(n.databases)) {
		if r, err := sh.link.trySelect(db); err != nil {
			return err
		} else if r.Failed() {
			return sh.refusal(NoSuchDatabase, "has no database %d for %s: %s", db, display.Count(n.databases[db].keys, "key"), r.Failure)
		}
	}
	switch {
	case n.argument.size > sh.maxArgument:
		return sh.refusal(Other, "takes no more than %s at once, and %s needs %s; raise its proto-max-bulk-len",
			display.Size(sh.maxArgument), n.argument.key, display.Size(n.argument.size))
	case n.command.size > sh.maxCommand:
		return sh.refusal(Other, "takes no more than %s at once, and %s needs %s; raise its client-query-buffer-limit",
			display.Size(sh.maxCommand), n.command.key, display.Size(n.command.size))
	}
	if sh.hidesEvictions() && !options.AllowEviction && len(n.databases) > 0 {
		return sh.refusal(UnknownRoom, "is a proxy whose servers run no scripts, so nothing shows whether they would evict keys to make room")
	}
	if sh.hasMemoryLimit() && !options.AllowEviction && len(n.databases) > 0 {
		if err := sh.admitMemory(n, target); err != nil {
			return err
		}
	}
	return sh.tryWrites(n, options)
}

func (sh *shard) admitMemory(n *need, target rdb.Target) error {
	needed := max(n.memory, 0) + n.largest
	for _, c := range n.databases {
		needed += memory.Tables(target, c.keys, c.expiring)
	}
	needed += needed * memoryMargin / 100
	free, _ := sh.info.Room()
	if needed <= free {
		return nil
	}
	outcome := "evict keys"
	if sh.info["maxmemory_policy"] == "noeviction" {
		outcome = "refuse the rest"
	}
	return sh.refusal(NoRoom, "has %s free under its maxmemory of %s, and the data needs about %s: it would %s",
		display.Size(free), display.Size(sh.info.Int("maxmemory")), display.Size(needed), outcome)
}

func setProbe(key string) []string     { return []string{"SET", key, "", "NX", "XX"} }
func restoreProbe(key string) []string { return []string{"RESTORE", key, "-1", ""} }

// tryWrites finds out whether the server takes writes from this user now.
func (sh *shard) tryWrites(n *need, options Options) error {
	var probes [][]string
	if n.anOther != nil {
		probes = append(probes, restoreProbe(string(n.anOther)))
	}
	if n.aString != nil {
		probes = append(probes, setProbe(string(n.aString)))
	}
	if n.aHuge != nil {
		// These change nothing, since no key has the name.
		name, rename := string(sh.partialName(n.aHuge)), "RENAMENX"
		if options.OnConflict == Replace {
			rename = "RENAME"
		}
		for _, probe := range [][]string{{"PEXPIRE", name, "1"}, {"PERSIST", name}, {rename, name, string(n.aHuge)}} {
			if failure, err := complaint(sh.link.askAbout(n.aHuge, probe...)); err != nil {
				return err
			} else if failure != "" {
				return sh.refusal(Other, "does not take %s: %s", probe[0], failure)
			}
		}
	}
	for _, probe := range probes {
		if failure, err := complaint(sh.link.Ask(probe...)); err != nil {
			return err
		} else if failure != "" {
			return sh.refusal(Other, "does not take %s: %s", probe[0], failure)
		}
	}
	if err := sh.tryPlainCommands(n); err != nil || n.aString == nil || sh.info.InCluster() || sh.proxy != nil {
		return err
	}
	failure, err := complaint(sh.link.Ask(groupCommand(options), string(n.aString), "", string(n.aString)))
	sh.takesGroups = failure == ""
	return err
}

// complaint judges the reply to a write whose arguments are wrong, so that it changes nothing. A
// server looks at them last: any other complaint would stop a true write too.
func complaint(r live.Reply, err error) (failure string, _ error) {
	if r.FailedWith("BUSYKEY") || r.FailedWith("ERR") && !r.IsUnknownCommand() {
		return "", err
	}
	return r.Failure, err
}
