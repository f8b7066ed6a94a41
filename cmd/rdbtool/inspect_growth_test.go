package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
)

func TestWhatGrew(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	run := func(n int, format string) {
		commands := make([][]string, n)
		for i := range commands {
			commands[i] = strings.Fields(fmt.Sprintf(format, i))
		}
		server.DoAll(commands)
	}
	value := strings.Repeat("v", 200)
	run(300, "SET tenant:1007:doc:%d "+value)
	run(200, "SET tenant:2:doc:%d "+value)
	run(100, "SET legacy:%d "+value)
	run(1000, "RPUSH queue %d")
	old := writeFile(t, scratch(t, "old.rdb"), readFile(t, server.Save()))
	run(900, "SET tenant:1007:doc:%d "+value)
	run(100, "DEL legacy:%d")
	run(40, "SADD feature:%d on")
	run(300, "RPUSH queue %d"+value)
	path := server.Save()
	args := []string{"inspect", path, "--against", old, "--group-by", `^tenant:(\d+):`}

	var r struct {
		Growth struct {
			report.Change
			NewKeys                 int64 `json:"new_keys"`
			VanishedKeys            int64 `json:"vanished_keys"`
			Prefixes, Types, Groups []report.Change
			New                     []report.Change   `json:"new_prefixes"`
			Vanished                []report.Change   `json:"vanished_prefixes"`
			Keys                    []report.GrownKey `json:"keys_that_grew_most"`
		}
	}
	succeed(t, json.Unmarshal([]byte(rdbtool(t, append(args, "--json")...).exits(0).stdout), &r))
	g := r.Growth
	for _, c := range []struct {
		changes []report.Change
		want    []string
	}{
		{g.Prefixes, []string{"tenant:*:doc:* 600", "queue 0", "legacy:* -100", "feature:* 40"}},
		{g.Types, []string{"string 500", "list 0", "set 40"}}, {g.Groups, []string{"1007 600", "2 0"}},
		{g.New, []string{"feature:* 40"}}, {g.Vanished, []string{"legacy:* -100"}},
	} {
		var got []string
		for _, change := range c.changes {
			got = append(got, fmt.Sprint(change.Name, " ", change.KeysChange))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	if g.KeysChange != 540 || g.NewKeys != 640 || g.VanishedKeys != 100 {
		t.Errorf("keys: %+d, %d new, %d vanished", g.KeysChange, g.NewKeys, g.VanishedKeys)
	}
	usage, _ := strconv.ParseFloat(server.Do("EVAL", "return tostring(redis.call('MEMORY', 'USAGE', 'queue', 'SAMPLES', 0))", "0").Text, 64)
	if k := g.Keys[0]; k.Name != "queue" || k.MemoryChange != g.Prefixes[1].MemoryChange || float64(k.Memory) < 0.8*usage || float64(k.Memory) > 1.2*usage {
		t.Errorf("the key that grew most is %+v, and the server counts %v bytes", k, usage)
	}
	rdbtool(t, args...).exits(0).prints("keys +540 (640 new, 100 gone)", "New prefixes", "Vanished prefixes", "Keys that grew most")
	rdbtool(t, "inspect", path, "--against", path).exits(0).prints("memory 0 (0%)", "No prefix has changed")
	rdbtool(t, "inspect", path, "--group-by", `^tenant:(\d+):|^(q)ueue`).exits(0).prints("Groups", "\n  1007 ", "\n  2 ", "\n  q ", "(no match)")
	rdbtool(t, "inspect", path, "--group-by", "tenant").exits(exitTrouble).says("parentheses")
}
