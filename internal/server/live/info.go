package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/rdb"
)

const modulePrefix = "module:"

// Info holds the fields of a server's answer to INFO.
type Info map[string]string

// ParseInfo reads an answer to INFO. A section's heading is a field with no value, and a module is named "module:NAME".
func ParseInfo(text string) Info {
	info := Info{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		if module, ok := strings.CutPrefix(value, "name="); ok && name == "module" {
			module, _, _ = strings.Cut(module, ",")
			name = modulePrefix + module
		}
		info[name] = value
	}
	return info
}

// ErrNoInfo is the cause of a failure of [Node.Info] that a proxy would give: it hangs up, or does not know INFO.
var ErrNoInfo = errors.New("no answer to INFO")

type noInfoError struct{ error }

func (e noInfoError) Error() string {
	return fmt.Sprintf("%v (%v); if it is a proxy, name the servers behind it", ErrNoInfo, e.error)
}

func (e noInfoError) Unwrap() []error { return []error{e.error, ErrNoInfo} }

// Info connects and asks for INFO. It refuses a Sentinel, which holds no data.
func (n Node) Info(ctx context.Context) (info Info, err error) {
	err = n.Use(ctx, func(conn *Conn) error {
		r, err := conn.Do("INFO")
		info = ParseInfo(string(r.Text))
		if r.IsUnknownCommand() || hungUp(err) {
			return noInfoError{err}
		}
		if info.mode() == "sentinel" {
			return fmt.Errorf("this is a Sentinel; use redis+sentinel://%s/NAME", n)
		}
		return err
	})
	return info, err
}

// Int returns a field that is a number, or 0.
func (i Info) Int(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64)
	return n
}

// Release returns the server's fork and its release, such as "7.2.11".
func (i Info) Release() (rdb.Fork, string) {
	if release, ok := i["valkey_version"]; ok {
		return rdb.Valkey, release
	}
	return rdb.Redis, i["redis_version"]
}

// Target returns the release line of the server.
func (i Info) Target() (rdb.Target, error) {
	fork, release := i.Release()
	target, ok := rdb.ServerTarget(fork, release)
	if !ok {
		return target, fmt.Errorf("the server is %v %q, and the oldest that rdbtool knows is %v", fork, release, rdb.Targets()[0])
	}
	return target, nil
}

func (i Info) mode() string { return i["redis_mode"] + i["server_mode"] }

// InCluster reports whether the server is a node of a cluster.
func (i Info) InCluster() bool { return i["cluster_enabled"] == "1" }

// IsPrimary reports whether the server takes writes rather than follows another.
func (i Info) IsPrimary() bool { return i["role"] == "master" }

// IsCutOff reports whether the server is a replica with no link to its primary, so that its data is old or none.
func (i Info) IsCutOff() bool { return i["master_link_status"] == "down" }

// Databases returns the databases that hold keys, in order.
func (i Info) Databases() []int {
	var dbs []int
	for name := range i {
		if digits, ok := strings.CutPrefix(name, "db"); ok {
			if db, err := strconv.Atoi(digits); err == nil && db >= 0 {
				dbs = append(dbs, db)
			}
		}
	}
	slices.Sort(dbs)
	return dbs
}

// ListsDatabases reports whether [Info.Databases] can be trusted. A proxy may leave that section out.
func (i Info) ListsDatabases() bool {
	_, ok := i["# Keyspace"]
	return ok
}

// Part returns a number from a field of the form "a=1,b=2", or 0.
func (i Info) Part(field, name string) int64 {
	for part := range strings.SplitSeq(i[field], ",") {
		if digits, ok := strings.CutPrefix(part, name+"="); ok {
			n, _ := strconv.ParseInt(digits, 10, 64)
			return n
		}
	}
	return 0
}

// Modules returns the names of the server's modules, in order.
func (i Info) Modules() []string {
	var names []string
	for field := range i {
		if name, ok := strings.CutPrefix(field, modulePrefix); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Room returns the bytes that are free under maxmemory, if there is such a limit.
func (i Info) Room() (free int64, limited bool) {
	limit := i.Int("maxmemory")
	return max(limit-i.Int("used_memory")+i.Int("mem_not_counted_for_evict"), 0), limit > 0
}
