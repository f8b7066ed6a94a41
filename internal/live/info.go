package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/rdbtool/rdbtool/rdb"
)

// Info holds the fields of a server's answer to INFO.
type Info map[string]string

// ReadInfo asks for the default sections of INFO.
func ReadInfo(ctx context.Context, client redis.Cmdable) (Info, error) {
	text, err := client.Info(ctx).Result()
	if err != nil {
		return nil, err
	}
	info := Info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[name] = value
		}
	}
	return info, nil
}

// Info connects and asks for INFO. It refuses a Sentinel, which holds no data.
func (n Node) Info(ctx context.Context) (info Info, err error) {
	err = n.Use(ctx, func(client *redis.Client) error {
		if info, err = ReadInfo(ctx, client); info.mode() == "sentinel" {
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
			if db, err := strconv.Atoi(digits); err == nil {
				dbs = append(dbs, db)
			}
		}
	}
	slices.Sort(dbs)
	return dbs
}

func hungUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }
