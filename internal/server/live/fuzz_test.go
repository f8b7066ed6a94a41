package live

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/checksum"
)

// None of these connects to an address that a reply names.

func bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

func answering(answer []byte) *Conn { return newConn(cannedSocket{answer: bytes.NewReader(answer)}) }

func unreachedNode(t *testing.T) Node {
	e, err := ParseURL("redis://127.0.0.1:1", Options{Addresses: AddressMap{{host: "a"}: {host: "b"}}})
	if err != nil {
		t.Fatal(err)
	}
	return e.tcpNode(e.addrs[0], login{})
}

func FuzzInfo(f *testing.F) {
	f.Add("# Server\r\nredis_version:7.4.7\r\nrole:master\r\nconnected_slaves:1\r\nslave0:ip=a,port=7,state=online\r\n" +
		"module:name=bf,ver=1\r\nmaxmemory:9\r\n# Keyspace\r\ndb3:keys=1,expires=0\r\n")
	f.Add("valkey_version:9.1.0\r\nconnected_slaves:9000000000000000000\r\ndb-1:keys=1\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		info := ParseInfo(text)
		_, _ = info.Target()
		_ = info.Modules()
		if free, _ := info.Room(); free < 0 {
			t.Errorf("%d bytes are free", free)
		}
		for _, db := range info.Databases() {
			if db < 0 {
				t.Errorf("database %d", db)
			}
		}
		if replicas := unreachedNode(t).listedReplicas(info); len(replicas) > strings.Count(text, "slave") {
			t.Errorf("%d replicas", len(replicas))
		}
	})
}

func FuzzClusterAndSentinelReplies(f *testing.F) {
	member := "*4\r\n" + bulk("10.0.0.1") + ":7000\r\n" + bulk("id") + "*2\r\n" + bulk("hostname") + bulk("a")
	for _, seed := range []string{
		"*2\r\n*3\r\n:0\r\n:99\r\n" + member + "*4\r\n:100\r\n:16383\r\n" + member + member,
		"*1\r\n*3\r\n:-5\r\n:99999\r\n" + member,
		bulk("id 10.0.0.1:7000@17000 myself,master - 0 0 1 connected 0-16383 [5->-other]\n"),
		bulk("cluster_slot_migration_active_tasks:1\r\n"), "*1\r\n*2\r\n" + bulk("state") + bulk("snapshotting"),
		"*2\r\n" + bulk("10.0.0.1") + bulk("6379"), "*-1\r\n", "-NOPERM no\r\n", "+OK\r\n", "$90000000000\r\nx", "*90000000000\r\n:1\r\n",
		strings.Repeat("*1\r\n", 100),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, answer []byte) {
		node := unreachedNode(t)
		_ = node.confirmID(answering(answer), "id")
		_, _ = valkeyMigrates(answering(answer))
		_, _ = redisMigrates(answering(answer))
		if err := answering(answer).logIn(login{password: secret}); err != nil && strings.Contains(err.Error(), secret) {
			t.Error(err)
		}
		reply, err := answering(answer).Do("CLUSTER", "SLOTS")
		if err != nil {
			return
		}
		_, _ = node.endpoint.namedPrimary(node, reply)
		shards, _ := node.shardsOf(reply)
		for _, shard := range shards {
			_ = shard.Primary()
			for _, slots := range shard.Slots {
				if slots.First < 0 || slots.First > slots.Last || slots.Last >= checksum.Slots {
					t.Errorf("the slots %v", slots)
				}
			}
		}
	})
}

func FuzzURL(f *testing.F) {
	f.Add("redis://user:", "@host:6379/0")
	f.Add("redis+sentinel://:", "@a:1,[::1]:2/name")
	f.Add("unix://:", "@/run/redis.sock")
	f.Fuzz(func(t *testing.T, before, after string) {
		if _, err := ParseURL(before+secret+after, Options{}); err != nil && strings.Contains(err.Error(), secret) {
			t.Error(err)
		}
	})
}
